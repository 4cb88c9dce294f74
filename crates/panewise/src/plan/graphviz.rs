//! A plan as a graph in the DOT language: sources, the views that they fill, and their readers.

use std::collections::BTreeSet;
use std::fmt;

use panewise_model::workload::ByteSize;
use panewise_planner::{Plan, Supply};

use super::text::{counted, monthly};

pub struct Graphviz<'a>(pub &'a Plan);

impl fmt::Display for Graphviz<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(plan) = self;
        writeln!(f, "digraph plan {{\n  rankdir=LR;\n  node [shape=box];")?;
        let leaves = plan.queries.iter().flat_map(|query| &query.leaves);
        let sources: BTreeSet<_> = leaves.map(|leaf| &leaf.source).collect();
        let source = |name: &str| quoted(&format!("source {name}"));
        for name in sources {
            writeln!(f, "  {} [label={}, shape=cylinder];", source(name), quoted(name))?;
        }
        for planned in &plan.views {
            let (id, memory) = (&planned.id, ByteSize::from_bytes(planned.memory_bytes));
            let (groups, cost) =
                (counted(planned.groups as usize, "group", "groups"), planned.cost_per_second);
            let label = format!("{id}\n{}\n{groups}, {memory}, {}", planned.view, monthly(cost));
            let from = planned.filled_from.clone().unwrap_or_else(|| source(&planned.shape.source));
            writeln!(f, "  {id} [label={}];\n  {from} -> {id};", quoted(&label))?;
        }
        for (number, query) in (1..).zip(&plan.queries) {
            writeln!(f, "  q{number} [label={}, shape=ellipse];", quoted(&query.name))?;
            query.views.iter().try_for_each(|view| writeln!(f, "  {view} -> q{number};"))?;
            let scanned = query.leaves.iter().filter(|leaf| leaf.supply != Supply::View);
            for name in scanned.map(|leaf| &leaf.source).collect::<BTreeSet<_>>() {
                writeln!(f, "  {} -> q{number} [style=dashed];", source(name))?;
            }
        }
        writeln!(f, "}}")
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
