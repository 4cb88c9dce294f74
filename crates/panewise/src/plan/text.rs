//! A plan, written for a person.

use std::fmt;

use panewise_model::Duration;
use panewise_model::workload::ByteSize;
use panewise_planner::{Plan, PlannedLeaf, PlannedQuery, PlannedView, Supply};

const SECONDS_A_MONTH: f64 = 30.0 * 86_400.0;
/// A view's further readers are only counted.
const MOST_NAMES: usize = 8;

pub struct Explanation<'a>(pub &'a Plan);

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(plan) = self;
        writeln!(f, "Views ({})", plan.views.len())?;
        plan.views.iter().try_for_each(|view| write_view(f, plan, view))?;
        writeln!(f, "\nQueries ({})", plan.queries.len())?;
        plan.queries.iter().try_for_each(|query| write_query(f, query))?;

        let served = plan.queries.iter().filter(|query| !query.views.is_empty()).count();
        let shared = plan.views.iter().filter(|view| view.readers.len() > 1).count();
        let [memory, disk] = [plan.memory_bytes, plan.disk_bytes].map(ByteSize::from_bytes);
        let [with, without] = [plan.vcpus, plan.vcpus_without_views].map(two_digits);
        writeln!(f, "\nEstimates")?;
        writeln!(
            f,
            "  served         {served} of {}",
            counted(plan.queries.len(), "query", "queries")
        )?;
        writeln!(f, "  shared         {shared} of {}", counted(plan.views.len(), "view", "views"))?;
        writeln!(
            f,
            "  with views     {}: {with} vCPUs, {memory} of memory, {disk} of disk",
            monthly(plan.cost_per_second)
        )?;
        writeln!(
            f,
            "  without views  {}: {without} vCPUs",
            monthly(plan.cost_per_second_without_views)
        )?;
        let candidates = counted(plan.candidates, "candidate", "candidates");
        writeln!(f, "  optimality gap {:.1}%, among {candidates}", plan.optimality_gap * 100.0)
    }
}

pub(super) fn write_view(
    f: &mut fmt::Formatter<'_>,
    plan: &Plan,
    planned: &PlannedView,
) -> fmt::Result {
    let PlannedView { id, view, readers, .. } = planned;
    let (memory, cost) = (ByteSize::from_bytes(planned.memory_bytes), planned.cost_per_second);
    writeln!(f, "  {id:<4} {view}")?;
    writeln!(
        f,
        "       {}, {memory}, {}",
        counted(planned.groups as usize, "group", "groups"),
        monthly(cost)
    )?;
    if let Some(finer) = &planned.filled_from {
        let reach =
            planned.reach_ms.map(|reach| format!(", kept for {}", Duration::from_millis(reach)));
        writeln!(f, "       filled from {finer}{}", reach.unwrap_or_default())?;
    }
    let filled = plan.views.iter().filter(|view| view.filled_from.as_ref() == Some(id));
    let filled: Vec<_> = filled.map(|view| view.id.clone()).collect();
    for (verb, names) in [("fills", &filled), ("read by", readers)] {
        match names.split_at(names.len().min(MOST_NAMES)) {
            ([], _) => {}
            (all, []) => writeln!(f, "       {verb} {}", all.join(", "))?,
            (some, rest) => {
                writeln!(f, "       {verb} {} and {} more", some.join(", "), rest.len())?
            }
        }
    }
    Ok(())
}

fn write_query(f: &mut fmt::Formatter<'_>, query: &PlannedQuery) -> fmt::Result {
    write!(f, "  {}: {} ms a read", query.name, two_digits(query.latency_ms))?;
    if !query.views.is_empty() {
        write!(f, ", {} ms without views", two_digits(query.latency_ms_without_views))?;
    }
    writeln!(f)?;
    for leaf in &query.leaves {
        writeln!(f, "    {} for {}", supply(leaf), leaf.aggregation)?;
    }
    Ok(())
}

pub(super) fn supply(leaf: &PlannedLeaf) -> String {
    let view = leaf.view.as_deref().unwrap_or_default();
    match leaf.supply {
        Supply::View => format!("reads {view}"),
        Supply::ViewAndRawEdges => format!("reads {view} and raw edges"),
        Supply::RawData => "reads raw data".to_owned(),
        Supply::Head => "reads the head".to_owned(),
        Supply::Unavailable => "WILL BE REFUSED: no view and no raw data".to_owned(),
    }
}

pub(super) fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

pub(super) fn monthly(dollars_per_second: f64) -> String {
    format!("${} a month", two_digits(dollars_per_second * SECONDS_A_MONTH))
}

/// With enough decimals for two significant digits.
pub(super) fn two_digits(value: f64) -> String {
    let decimals = if value > 0.0 { (1.0 - value.log10().floor()).max(0.0) } else { 0.0 };
    format!("{value:.0$}", decimals as usize)
}
