//! Times the planner and reports its gap, on given workloads, copies of them and generated ones.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use panewise_model::Source;
use panewise_model::workload::{ByteSize, Deployment};
use panewise_planner::{Plan, Statistics};

use super::generated::{Input, SHAPES, generate};

const MOST_GAP: f64 = 0.01;
/// A workload of up to so many queries has a second, and a larger one ten.
const MEDIUM: usize = 1_700;
/// Each workload is planned without a budget, then with these shares of the memory that that took.
const BUDGET_SHARES: [f64; 2] = [0.3, 0.02];

#[derive(clap::Args)]
pub struct Args {
    /// Workload files, planned alone and as copies over renamed sources
    files: Vec<PathBuf>,
    /// The numbers of queries
    #[arg(long, value_delimiter = ',', default_value = "100,1700,10000")]
    sizes: Vec<usize>,
    /// How many workloads to generate of each shape and size
    #[arg(long, default_value_t = 2)]
    seeds: u64,
    /// Fail if a gap is over its target
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    println!(
        "{:<28}{:>8}{:>8}{:>12}{:>7}{:>9}{:>8}",
        "Workload", "queries", "budget", "candidates", "views", "ms", "gap"
    );
    let (mut inputs, mut gaps) = (Vec::new(), Vec::new());
    for file in &args.files {
        let started = Instant::now();
        let planned = super::read_workload(file)?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        gaps.push(report(&name, "its own", &planned.plan, started.elapsed()));
        let statistics = Statistics::from(&planned.workload);
        inputs.push(Input { queries: planned.queries, statistics });
    }
    inputs.retain(|input| !input.queries.is_empty());
    for &size in &args.sizes {
        if !inputs.is_empty() {
            gaps.extend(under_budgets("copies of the files", &copies(&inputs, size))?);
        }
        for (shape, seed) in
            SHAPES.iter().flat_map(|it| (0..args.seeds).map(move |seed| (it, seed)))
        {
            let name = format!("{}, seed {seed}", shape.name);
            gaps.extend(under_budgets(&name, &generate(*shape, size, seed))?);
        }
    }
    let widest = gaps.into_iter().fold(0.0, f64::max);
    println!("\nThe widest gap is {:.2}%", widest * 100.0);
    ensure!(!args.check || widest <= MOST_GAP, "the target is {}%", MOST_GAP * 100.0);
    Ok(())
}

fn under_budgets(name: &str, input: &Input) -> Result<Vec<f64>> {
    let plan = |budget: &str, bytes| {
        let deployment =
            Deployment { memory_budget: ByteSize::from_bytes(bytes), ..Deployment::default() };
        let started = Instant::now();
        let plan = panewise_planner::plan(&input.queries, &input.statistics, &deployment)?;
        anyhow::Ok((report(name, budget, &plan, started.elapsed()), plan.memory_bytes))
    };
    let (gap, wanted) = plan("none", u64::MAX)?;
    let limited = BUDGET_SHARES
        .map(|share| Ok(plan(&format!("{}%", share * 100.0), (wanted as f64 * share) as u64)?.0));
    limited.into_iter().chain([Ok(gap)]).collect()
}

fn report(name: &str, budget: &str, plan: &Plan, time: Duration) -> f64 {
    let (queries, gap) = (plan.queries.len(), plan.optimality_gap);
    let limit = Duration::from_secs(if queries <= MEDIUM { 1 } else { 10 });
    println!(
        "{name:<28}{queries:>8}{budget:>8}{:>12}{:>7}{:>9}{:>7.2}%   {}",
        plan.candidates,
        plan.views.len(),
        time.as_millis(),
        gap * 100.0,
        if time < limit && gap <= MOST_GAP { "met" } else { "MISSED" }
    );
    gap
}

/// The inputs in turn, each time over sources of new names, up to `count` queries.
fn copies(inputs: &[Input], count: usize) -> Input {
    let mut all = Input::default();
    for (copy, Input { queries, statistics }) in inputs.iter().cycle().enumerate() {
        if all.queries.len() >= count {
            break;
        }
        let renamed = |name: &str| format!("{name}_{copy}");
        for (name, known) in &statistics.metrics.statistics {
            let mut known = known.clone();
            known.scrape_interval.get_or_insert(statistics.metrics.scrape_interval);
            all.statistics.metrics.statistics.insert(renamed(name), known);
        }
        let tables = statistics.tables.iter().map(|(name, known)| (renamed(name), known.clone()));
        all.statistics.tables.extend(tables);
        for mut query in queries.iter().take(count - all.queries.len()).cloned() {
            query.name = renamed(&query.name);
            for (leaf, _) in &mut query.leaves {
                if let Source::Metric(name) | Source::Table(name) = &mut leaf.source {
                    *name = renamed(name);
                }
            }
            all.queries.push(query);
        }
    }
    all
}
