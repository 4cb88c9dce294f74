//! The one-minute views that a ClickHouse user would write for the panels, and how they are read.

use panewise::synthetic::{EventPanel, with_bounds};
use panewise_model::{Duration, Grid, Timestamp};

/// Each view's name, keys and states.
const VIEWS: [(&str, &str, &str); 4] = [
    (
        "by_service",
        "region, service",
        "sumSimpleState(toUInt64(1)) AS requests, \
         sumSimpleState(toUInt64(status >= 500)) AS failures, sumSimpleState(latency) AS waited",
    ),
    ("latencies", "region", "quantileState(0.99)(latency) AS p99"),
    ("users", "service", "uniqState(user_id) AS seen"),
    ("by_route", "route", "sumSimpleState(toUInt64(bytes)) AS sent"),
];

/// Creates each view, fills it from the stored rows and has later inserts keep it up.
pub fn statements() -> impl Iterator<Item = String> {
    VIEWS.into_iter().flat_map(|(name, keys, states)| {
        let select = format!(
            "SELECT toStartOfMinute(ts) AS minute, {keys}, {states} FROM events \
             GROUP BY minute, {keys}"
        );
        [
            format!(
                "CREATE TABLE {name} ENGINE = AggregatingMergeTree ORDER BY (minute, {keys}) \
                 EMPTY AS {select}"
            ),
            format!("INSERT INTO {name} {select}"),
            format!("CREATE MATERIALIZED VIEW {name}_upkeep TO {name} AS {select}"),
        ]
    })
}

/// What stands in each view's query for a part of a panel's.
const READS: [(&str, &str, &str); 6] = [
    ("countIf(status >= 500) / count()", "sum(failures) / sum(requests)", "by_service"),
    ("count()", "sum(requests)", "by_service"),
    ("avg(latency)", "sum(waited) / sum(requests)", "by_service"),
    ("quantile(0.99)(latency)", "quantileMerge(0.99)(p99)", "latencies"),
    ("uniq(user_id)", "uniqMerge(seen)", "users"),
    ("sum(bytes)", "sum(sent)", "by_route"),
];

pub fn query(panel: &EventPanel, last: Timestamp) -> String {
    let sql = by_minutes(panel, last);
    let read = |sql: String, (raw, merged, view): &(&str, &str, &str)| match sql.contains(raw) {
        true => sql.replace(raw, merged).replace("FROM events", &format!("FROM {view}")),
        false => sql,
    };
    READS.iter().fold(sql, read).replace("(ts)", "(minute)").replace(" ts ", " minute ")
}

/// The views cannot start within a minute, so the range is widened to the start of it.
pub fn by_minutes(panel: &EventPanel, last: Timestamp) -> String {
    let first = Grid::new(Duration::from_mins(1), Duration::ZERO).floor(last - panel.range);
    with_bounds(panel.template, first, last)
}
