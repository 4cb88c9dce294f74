//! `panewise plan`: plans a workload offline and explains the plan.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use miette::{Context, IntoDiagnostic};
use panewise_model::workload::{ByteSize, Workload};
use panewise_planner::{Plan, PlannedQuery, PlannedView, Supply};

use crate::service::WorkloadText;
use crate::workload::Planned;

const SECONDS_A_MONTH: f64 = 30.0 * 86_400.0;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The workload, in YAML or JSON
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Write the JSON Schema of workload files instead
    #[arg(long, exclusive = true)]
    schema: bool,
    /// Write the plan as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> miette::Result<()> {
    let Some(file) = args.file else { return print(&Workload::json_schema()) };
    let WorkloadText { file_name, text } = WorkloadText::read(&file)?;
    let plan = Planned::parse(&file_name, &text)?.plan;
    let output = match args.json {
        true => serde_json::to_string_pretty(&plan).into_diagnostic()? + "\n",
        false => Explanation(&plan).to_string(),
    };
    print(&output)
}

fn print(output: &str) -> miette::Result<()> {
    match std::io::stdout().write_all(output.as_bytes()) {
        // A pager or `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.into_diagnostic().wrap_err("cannot write the plan"),
    }
}

/// A plan, written for a person.
pub struct Explanation<'a>(pub &'a Plan);

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(plan) = self;
        writeln!(f, "Views ({})", plan.views.len())?;
        plan.views.iter().try_for_each(|view| write_view(f, view))?;
        writeln!(f, "\nQueries ({})", plan.queries.len())?;
        plan.queries.iter().try_for_each(|query| write_query(f, query))?;
        writeln!(f, "\nEstimates")?;
        writeln!(f, "  with views     {}", monthly(plan.cost_per_second))?;
        writeln!(f, "  without views  {}", monthly(plan.cost_per_second_without_views))?;
        writeln!(f, "  memory         {}", ByteSize::from_bytes(plan.memory_bytes))?;
        writeln!(f, "  optimality gap {:.1}%", plan.optimality_gap * 100.0)
    }
}

fn write_view(f: &mut fmt::Formatter<'_>, planned: &PlannedView) -> fmt::Result {
    let PlannedView { id, view, groups, .. } = planned;
    let (memory, cost) = (ByteSize::from_bytes(planned.memory_bytes), planned.cost_per_second);
    let plural = if *groups == 1 { "" } else { "s" };
    writeln!(f, "  {id:<4} {view}")?;
    writeln!(f, "       {groups} group{plural}, {memory}, {}", monthly(cost))?;
    writeln!(f, "       read by {}", planned.readers.join(", "))
}

fn write_query(f: &mut fmt::Formatter<'_>, query: &PlannedQuery) -> fmt::Result {
    write!(f, "  {}: {} ms a read", query.name, two_digits(query.latency_ms))?;
    if !query.views.is_empty() {
        write!(f, ", {} ms without views", two_digits(query.latency_ms_without_views))?;
    }
    writeln!(f)?;
    for leaf in &query.leaves {
        let view = leaf.view.as_deref().unwrap_or_default();
        let supply = match leaf.supply {
            Supply::View => format!("reads {view}"),
            Supply::ViewAndRawEdges => format!("reads {view} and raw edges"),
            Supply::RawData => "reads raw data".to_owned(),
            Supply::Head => "reads the head".to_owned(),
            Supply::Unavailable => "WILL BE REFUSED: no view and no raw data".to_owned(),
        };
        writeln!(f, "    {supply} for {}", leaf.aggregation)?;
    }
    for rejection in &query.rejected {
        let (view, reason) = (rejection.id.as_ref().unwrap_or(&rejection.view), rejection.reason);
        writeln!(f, "    refused {view}\n      {reason:?}: {reason}")?;
    }
    Ok(())
}

fn monthly(dollars_per_second: f64) -> String {
    format!("${} a month", two_digits(dollars_per_second * SECONDS_A_MONTH))
}

/// With enough decimals for two significant digits.
fn two_digits(value: f64) -> String {
    let decimals = if value > 0.0 { (1.0 - value.log10().floor()).max(0.0) } else { 0.0 };
    format!("{value:.0$}", decimals as usize)
}
