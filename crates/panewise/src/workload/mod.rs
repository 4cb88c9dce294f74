//! A workload file, read, checked, lowered and planned.

mod check;
mod mistake;

use std::collections::HashMap;

use panewise_engine::Settings;
use panewise_model::View;
use panewise_model::workload::{DeclaredQuery, Workload};
use panewise_planner::{Plan, PlanError, Statistics};
use panewise_promql::Query;

use mistake::{Mistake, Place};

pub struct Planned {
    pub workload: Workload,
    pub plan: Plan,
    /// By name: each query's position in the workload, and its lowered form.
    lowered: HashMap<String, (usize, Query)>,
}

impl Planned {
    /// Takes YAML or JSON. An error points at its line in `text`, under `file_name`.
    pub fn parse(file_name: &str, text: &str) -> miette::Result<Self> {
        // Left in, a byte order mark would shift every span.
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let workload: Option<Workload> = serde_saphyr::from_str(text)
            .map_err(|error| mistake::unreadable(&error, file_name, text))?;
        Self::new(workload.unwrap_or_default()).map_err(|mistake| mistake.report(file_name, text))
    }

    fn new(workload: Workload) -> Result<Self, Mistake> {
        check::check(&workload)?;
        let mut lowered = HashMap::new();
        let mut queries = Vec::new();
        for (position, declared) in workload.queries.iter().enumerate() {
            let query = lower(position, declared)?;
            queries.push(panewise_planner::Query {
                name: declared.name.clone(),
                leaves: query.readers(declared.schedule()),
                every: declared.every,
                points: declared.points(),
                max_latency: declared.max_latency,
            });
            lowered.insert(declared.name.clone(), (position, query));
        }
        let statistics = Statistics::from(&workload);
        let plan = panewise_planner::plan(&queries, &statistics, &workload.deployment);
        let plan = plan.map_err(|error| {
            let position = lowered.get(error.query()).map_or(0, |(position, _)| *position);
            let key =
                if matches!(error, PlanError::TooSlow { .. }) { "max_latency" } else { "name" };
            Mistake::new(Place::Query(position, key), &error).help(error.fix())
        })?;
        Ok(Self { workload, plan, lowered })
    }

    pub fn views(&self) -> Vec<View> {
        self.plan.views.iter().map(|planned| planned.view.clone()).collect()
    }

    pub fn settings(&self) -> Settings {
        let deployment = &self.workload.deployment;
        Settings {
            raw_data_retained: deployment.raw_data_retained,
            retention: deployment.retention,
            lateness: deployment.lateness,
            memory_budget: deployment.memory_budget.bytes(),
            ..Settings::default()
        }
    }

    pub fn query(&self, name: &str) -> Option<(&DeclaredQuery, &Query)> {
        let (position, query) = self.lowered.get(name)?;
        Some((self.workload.queries.get(*position)?, query))
    }
}

fn lower(position: usize, declared: &DeclaredQuery) -> Result<Query, Mistake> {
    let mistake = |key, problem: &str| {
        Mistake::new(Place::Query(position, key), format!("query `{}`: {problem}", declared.name))
    };
    match (&declared.promql, &declared.sql, &declared.elastic) {
        (Some(text), None, None) => {
            Query::parse(text).map_err(|error| mistake("promql", &error.to_string()))
        }
        (None, Some(_), None) => Err(mistake("sql", "SQL queries are not supported yet")),
        (None, None, Some(_)) => {
            Err(mistake("elastic", "Elasticsearch queries are not supported yet"))
        }
        _ => Err(mistake("name", "it needs exactly one of `promql`, `sql` and `elastic`")),
    }
}
