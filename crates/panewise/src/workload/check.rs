//! The rules of a workload that its types do not express.

use std::collections::HashSet;

use panewise_model::Duration;
use panewise_model::workload::{DeclaredQuery, Prices, Workload};

use super::mistake::{Mistake, Place};

/// As in a range query over HTTP.
const MOST_STEPS: u64 = 11_000;

pub(super) fn check(workload: &Workload) -> Result<(), Mistake> {
    let Workload { deployment, metrics, tables: _, queries } = workload;
    let zeros = [
        (Place::Deployment("retention"), deployment.retention == Duration::ZERO),
        (Place::Deployment("memory_budget"), deployment.memory_budget.bytes() == 0),
        (Place::Metrics("scrape_interval"), metrics.scrape_interval == Duration::ZERO),
    ];
    if let Some((place, _)) = zeros.into_iter().find(|(_, is_zero)| *is_zero) {
        return Err(Mistake::new(place, format!("`{}` must be more than zero", place.key())));
    }

    let Prices { vcpu, memory_gib, disk_gib } = deployment.prices;
    if [vcpu, memory_gib, disk_gib].iter().flatten().any(|price| !(0.0..=1.0).contains(price)) {
        let mistake = Mistake::new(Place::Deployment("prices"), "a price must be from 0 to 1");
        return Err(mistake.help("give dollars a second, as in `vcpu: 1.1244e-5`"));
    }

    let mut names = HashSet::new();
    for (position, query) in queries.iter().enumerate() {
        let name = Place::Query(position, "name");
        if query.name.trim().is_empty() {
            return Err(Mistake::new(name, "a query's name cannot be empty"));
        }
        if !names.insert(&query.name) {
            let mistake = Mistake::new(name, format!("two queries are named `{}`", query.name));
            return Err(mistake.help("give each query a name of its own"));
        }
        check_query(position, query)?;
    }
    Ok(())
}

fn check_query(position: usize, query: &DeclaredQuery) -> Result<(), Mistake> {
    let refuse = |key, problem: &str, help: &str| {
        let problem = format!("query `{}`: `{key}` {problem}", query.name);
        Err(Mistake::new(Place::Query(position, key), problem).help(help))
    };
    let lengths = [
        ("every", query.every, "leave it out for a query that is asked once"),
        ("range", query.range, "leave out `range` and `step` for an instant query"),
        ("step", query.step, "leave out `range` and `step` for an instant query"),
        ("max_latency", query.max_latency, "leave it out for no limit"),
    ];
    for (key, length, help) in lengths {
        if length == Some(Duration::ZERO) {
            return refuse(key, "must be more than zero", help);
        }
    }
    for (key, time) in [("every", query.every), ("step", query.step), ("phase", Some(query.phase))]
    {
        if time.is_some_and(|time| !time.is_multiple_of(Duration::from_millis(1))) {
            return refuse(key, "must be whole milliseconds", "queries are evaluated at those");
        }
    }
    match (query.range, query.step) {
        (Some(_), _) if query.promql.is_none() => refuse(
            "range",
            "applies only to `promql`",
            "SQL and searches have their bounds and buckets in their text",
        ),
        (Some(_), None) => refuse("range", "needs a `step`", "add the distance between its points"),
        (None, Some(_)) => refuse("step", "needs a `range`", "add how far back its points go"),
        _ if query.points() - 1 > MOST_STEPS => {
            let problem = format!("cuts the range into more than {MOST_STEPS} steps");
            refuse("step", &problem, "use a longer `step` or a shorter `range`")
        }
        _ if query.dialect.is_some() && query.sql.is_none() => {
            refuse("dialect", "applies only to `sql`", "remove it")
        }
        _ => Ok(()),
    }
}
