//! From the groups that deserve views to the queries that the planner is given.

use std::collections::HashSet;

use panewise_model::workload::Deployment;
use panewise_model::{Duration, Schedule};
use panewise_planner::Query;

use super::history::BUSY;
use super::lowering::Lowering;
use super::pattern::{Group, Language, Leaves};
use super::zooms;

const MAX_QUERIES: usize = 500;
const MAX_ZOOMED_QUERIES: usize = 100;
/// A dashboard is busy once it has been refreshed for this long.
const BUSY_FOR: Duration = Duration::from_mins(1);
/// A zoom is taken to be asked this many times more rarely than its query.
const ZOOM_RARITY: i64 = 1_000;

pub fn name(group: &Group<'_>) -> String {
    format!("learned {:012x}", group.id >> 16)
}

/// Keeps those that would save the most time, in that order. The ones planned before count double.
pub fn rank(groups: &mut Vec<Group<'_>>, planned: &[Query]) {
    let planned: HashSet<_> = planned.iter().map(|query| &query.name).collect();
    groups.sort_by_cached_key(|group| {
        let interval = group.pattern.rhythm.interval().secs_f64();
        let weight = if planned.contains(&name(group)) { 2.0 } else { 1.0 };
        std::cmp::Reverse((weight * group.pattern.took.as_nanos() as f64 / interval) as u64)
    });
    groups.truncate(MAX_QUERIES);
}

/// The ranked groups' own queries, then their zooms.
pub fn queries(groups: &[Group<'_>], deployment: &Deployment, promql: &Lowering) -> Vec<Query> {
    let mut queries = Vec::new();
    for group @ Group { pattern, example, .. } in groups {
        let schedule = pattern.schedule();
        let leaves = match pattern.language {
            Language::Promql => promql.readers(&example.text, schedule),
            Language::Sql => example.leaves.iter().map(|leaf| (leaf.clone(), schedule)).collect(),
        };
        queries.push(query(group, name(group), leaves, schedule, pattern.rhythm.range, 1));
    }
    let is_busy = |group: &&Group<'_>| {
        group.pattern.rhythm.range > Duration::ZERO
            && group.sightings >= BUSY
            && group.last_seen - group.example.first_seen >= BUSY_FOR
    };
    // Without raw data a view is there to stay, which is too much for a guess.
    let busy = groups.iter().filter(is_busy).filter(|_| deployment.raw_data_retained);
    for group @ Group { pattern, example, .. } in busy.take(MAX_ZOOMED_QUERIES) {
        let Some(grid) = pattern.rhythm.grid else { continue };
        for zoom in zooms::of(&example.text, grid, pattern.rhythm.range, deployment.retention) {
            let name = format!("{} at step {}", name(group), zoom.grid.step());
            let schedule = Schedule::Every(zoom.grid);
            let leaves = promql.readers(&zoom.text, schedule);
            queries.push(query(group, name, leaves, schedule, zoom.range, ZOOM_RARITY));
        }
    }
    // Without raw data for the edges, nothing but a view of every millisecond fits a query off any grid.
    let any_time = |(_, at): &(_, Schedule)| at.step() == Duration::from_millis(1);
    queries.retain(|query| deployment.raw_data_retained || !query.leaves.iter().any(any_time));
    queries
}

fn query(
    Group { pattern, .. }: &Group<'_>,
    name: String,
    leaves: Leaves,
    schedule: Schedule,
    range: Duration,
    rarity: i64,
) -> Query {
    Query {
        name,
        leaves: leaves.into_iter().map(|(leaf, at)| (pattern.lifted(&leaf), at)).collect(),
        every: Some(pattern.rhythm.interval() * rarity),
        points: (range.micros() / schedule.step().micros().max(1)).unsigned_abs() + 1,
        max_latency: None,
    }
}
