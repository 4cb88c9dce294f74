//! `panewise plan`: plans a workload offline and explains the plan.

mod graphviz;
mod stages;
mod text;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use miette::{Context, IntoDiagnostic, miette};
use panewise_model::workload::Workload;
use panewise_planner::{Stages, Statistics};

use crate::workload::{Planned, WorkloadText};
pub use graphviz::Graphviz;
pub use stages::QueryStages;
pub use text::Explanation;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The workload, in YAML or JSON
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Show what each stage of planning did for one query
    #[arg(long, value_name = "NAME", group = "form")]
    query: Option<String>,
    /// Write the plan as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Write the plan as a Graphviz graph, for `dot -Tsvg`
    #[arg(long, visible_alias = "dot", group = "form")]
    graphviz: bool,
    /// Write the JSON Schema of workload files instead
    #[arg(long, exclusive = true)]
    schema: bool,
}

pub fn run(args: Args) -> miette::Result<()> {
    let Some(file) = args.file else { return print(&Workload::json_schema()) };
    let WorkloadText { file_name, text } = WorkloadText::read(&file)?;
    let planned = Planned::parse(&file_name, &text)?;
    print(&match args.query {
        Some(name) => explain_query(&planned, &name)?,
        None if args.json => serde_json::to_string_pretty(&planned.plan).into_diagnostic()? + "\n",
        None if args.graphviz => Graphviz(&planned.plan).to_string(),
        None => Explanation(&planned.plan).to_string(),
    })
}

/// What each stage of planning did for a declared query.
pub fn explain_query(planned: &Planned, name: &str) -> miette::Result<String> {
    let (statistics, deployment) =
        (Statistics::from(&planned.workload), &planned.workload.deployment);
    let stages = Stages::run(&planned.queries, &statistics, deployment, &[]).into_diagnostic()?;
    let unknown =
        || miette!(help = "`panewise plan` lists the queries", "no query is named `{name}`");
    let leaves = stages.trace(name).ok_or_else(unknown)?;
    Ok(QueryStages { name, plan: &planned.plan, leaves: &leaves }.to_string())
}

fn print(output: &str) -> miette::Result<()> {
    match std::io::stdout().write_all(output.as_bytes()) {
        // A pager or `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.into_diagnostic().wrap_err("cannot write the plan"),
    }
}
