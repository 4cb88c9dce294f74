//! What each stage of planning did for one query, written for a person.

use std::fmt;

use panewise_model::workload::ByteSize;
use panewise_planner::{LeafTrace, Outcome, Plan, Weighed};

use super::text::{counted, monthly, supply, two_digits, write_view};

/// Further candidates are only counted.
const MOST_ELIGIBLE: usize = 10;
const MOST_FOR_ONE_REASON: usize = 4;

pub struct QueryStages<'a> {
    pub name: &'a str,
    pub plan: &'a Plan,
    pub leaves: &'a [LeafTrace],
}

impl fmt::Display for QueryStages<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Query {}: {}", self.name, counted(self.leaves.len(), "leaf", "leaves"))?;
        self.leaves.iter().try_for_each(|trace| self.write_leaf(f, trace))
    }
}

impl QueryStages<'_> {
    fn write_leaf(&self, f: &mut fmt::Formatter<'_>, trace: &LeafTrace) -> fmt::Result {
        let LeafTrace { leaf, eligible, refused, .. } = trace;
        let refusals: usize = refused.values().map(Vec::len).sum();
        writeln!(f, "\nLeaf {}", leaf.aggregation)?;
        writeln!(
            f,
            "\n1. Candidates: {} near it, of {}",
            eligible.len() + refusals,
            self.plan.candidates
        )?;

        writeln!(f, "\n2. Eligibility: {} eligible, {refusals} refused", eligible.len())?;
        for (reason, views) in refused {
            writeln!(f, "  {reason:?}: {reason}")?;
            views
                .iter()
                .take(MOST_FOR_ONE_REASON)
                .try_for_each(|view| writeln!(f, "    {view}"))?;
            write_rest(f, "    ", views.len(), MOST_FOR_ONE_REASON)?;
        }

        writeln!(f, "\n3. Selection: it {}", supply(leaf))?;
        eligible.iter().take(MOST_ELIGIBLE).try_for_each(|weighed| write_weighed(f, weighed))?;
        write_rest(f, "  ", eligible.len(), MOST_ELIGIBLE)?;
        let (time, cost) = (two_digits(trace.scan_ms), monthly(trace.scan_cost_per_second));
        writeln!(f, "  built at query time, from raw data\n    {time} ms a read, {cost} to read")?;

        let find =
            |id: &Option<String>| self.plan.views.iter().find(|it| Some(&it.id) == id.as_ref());
        let mut views =
            std::iter::successors(find(&leaf.view), |it| find(&it.filled_from)).peekable();
        if views.peek().is_some() {
            writeln!(f, "\nViews")?;
        }
        views.try_for_each(|view| write_view(f, self.plan, view))
    }
}

fn write_weighed(f: &mut fmt::Formatter<'_>, weighed: &Weighed) -> fmt::Result {
    let id = weighed.id.as_deref().unwrap_or_default();
    let outcome = match weighed.outcome {
        Outcome::Read => format!("chosen as {id}"),
        Outcome::KeptForOthers => format!("kept as {id} for others"),
        Outcome::NotChosen => "not chosen".to_owned(),
        Outcome::OverBudget => "over the memory budget".to_owned(),
        Outcome::SlowerThanScan => "slower than raw data".to_owned(),
    };
    let [read, keep] = [weighed.read_cost_per_second, weighed.cost_per_second].map(monthly);
    let (time, memory) = (two_digits(weighed.read_ms), ByteSize::from_bytes(weighed.memory_bytes));
    writeln!(
        f,
        "  {}\n    {outcome}: {time} ms a read, {read} to read, {keep} and {memory} to keep",
        weighed.view
    )
}

fn write_rest(f: &mut fmt::Formatter<'_>, indent: &str, all: usize, shown: usize) -> fmt::Result {
    if all > shown { writeln!(f, "{indent}and {} more", all - shown) } else { Ok(()) }
}
