//! A workload file, read, checked, lowered and planned.

mod check;
mod mistake;
#[cfg_attr(not(feature = "sql"), path = "without_sql.rs")]
mod sql;
mod text;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use panewise_engine::{Settings, TableDefinition};
use panewise_model::workload::{DeclaredQuery, Workload};
use panewise_model::{Source, View};
use panewise_planner::{Plan, PlanError, Statistics};
use panewise_promql::Query;

use mistake::{Mistake, Place};
#[cfg(feature = "sql")]
pub use sql::{dialect, parse_type, sql_query};
pub use text::WorkloadText;

pub type Tables = Vec<(String, TableDefinition)>;

/// A workload that is sound on its own. Its SQL may still depend on a data directory's tables.
pub struct Declared<'a> {
    file_name: &'a str,
    text: &'a str,
    workload: Workload,
    /// For each query.
    promql: Vec<Option<Query>>,
}

pub struct Planned {
    pub workload: Workload,
    /// For the declared statistics. A server's own is [`crate::replan::Replanner::plan`].
    pub plan: Plan,
    pub queries: Vec<panewise_planner::Query>,
    /// The declared tables, as they are to be.
    pub tables: Tables,
    lowered: HashMap<String, Lowered>,
}

pub struct Lowered {
    position: usize,
    /// `None` for SQL and searches, which are lowered against the tables of the moment.
    pub promql: Option<Query>,
    pub sources: Vec<Source>,
}

impl<'a> Declared<'a> {
    /// Takes YAML or JSON. An error points at its line in `text`, under `file_name`.
    pub fn read(file_name: &'a str, text: &'a str) -> miette::Result<Self> {
        // Left in, a byte order mark would shift every span.
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let workload: Option<Workload> = serde_saphyr::from_str(text)
            .map_err(|error| mistake::unreadable(&error, file_name, text))?;
        let workload = workload.unwrap_or_default();
        let queries = workload.queries.iter().enumerate();
        let promql = check::check(&workload)
            .and_then(|()| queries.map(|(position, query)| lower(position, query)).collect())
            .map_err(|mistake| mistake.report(file_name, text))?;
        Ok(Self { file_name, text, workload, promql })
    }

    pub fn queries(&self) -> &[DeclaredQuery] {
        &self.workload.queries
    }

    /// Each query, with its lowered form if it is PromQL.
    pub fn lowered(&self) -> impl Iterator<Item = (&DeclaredQuery, Option<&Query>)> {
        self.workload.queries.iter().zip(self.promql.iter().map(Option::as_ref))
    }

    pub fn settings(&self) -> Settings {
        settings(&self.workload)
    }

    /// For a site that keeps no sketches. An exact answer meets every target.
    pub fn exact(self) -> Self {
        let promql = self.promql.into_iter().map(|query| query.map(Query::into_exact)).collect();
        Self { promql, ..self }
    }

    /// Queries may read the `existing` tables as well as the declared ones.
    pub fn plan(self, existing: Tables) -> miette::Result<Planned> {
        let Self { file_name, text, workload, promql } = self;
        Planned::new(workload, promql, existing).map_err(|mistake| mistake.report(file_name, text))
    }
}

impl Planned {
    pub fn parse(file_name: &str, text: &str) -> miette::Result<Self> {
        Declared::read(file_name, text)?.plan(Vec::new())
    }

    fn new(
        workload: Workload,
        promql: Vec<Option<Query>>,
        mut known: Tables,
    ) -> Result<Self, Mistake> {
        let tables = sql::tables(&workload.tables, &known)?;
        known.retain(|(name, _)| tables.iter().all(|(declared, _)| declared != name));
        known.extend(tables.iter().cloned());

        let (mut lowered, mut queries) = (HashMap::new(), Vec::new());
        let mut sql_leaves = HashMap::new();
        for (position, (declared, promql)) in workload.queries.iter().zip(promql).enumerate() {
            let schedule = declared.schedule();
            let leaves = match &promql {
                Some(query) if workload.deployment.raw_data_retained => query.readers(schedule),
                Some(query) => query.stored_readers(schedule),
                None if let Some(search) = &declared.elastic => {
                    let accuracy = declared.accuracy.map(|target| target.0);
                    let leaves =
                        panewise_elastic::readers(search, &known, accuracy).map_err(|error| {
                            mistake_in(position, declared, "elastic", &error.reason)
                        })?;
                    leaves.into_iter().map(|leaf| (leaf, schedule)).collect()
                }
                None => {
                    // Lowering SQL takes far longer than planning it, and dashboards repeat it.
                    let text = (&declared.sql, declared.dialect, declared.accuracy);
                    let leaves = match sql_leaves.entry(text) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => {
                            new.insert(sql::leaves(declared, &known).map_err(|problem| {
                                mistake_in(position, declared, "sql", &problem)
                            })?)
                        }
                    };
                    leaves.iter().map(|leaf| (leaf.clone(), schedule)).collect()
                }
            };
            let varying: Vec<_> = declared.varying.iter().map(|key| key.as_str().into()).collect();
            let leaves = leaves.into_iter().map(|(leaf, at)| (leaf.with_varying(&varying), at));
            let leaves: Vec<_> = leaves.collect();
            let sources = leaves.iter().map(|(leaf, _)| leaf.source.clone()).collect();
            lowered.insert(declared.name.clone(), Lowered { position, promql, sources });
            queries.push(panewise_planner::Query {
                name: declared.name.clone(),
                leaves,
                every: declared.every,
                points: declared.points(),
                max_latency: declared.max_latency,
            });
        }
        let statistics = Statistics::from(&workload);
        let plan = panewise_planner::plan(&queries, &statistics, &workload.deployment);
        let plan = plan.map_err(|error| {
            let position = lowered.get(error.query()).map_or(0, |query| query.position);
            let key =
                if matches!(error, PlanError::TooSlow { .. }) { "max_latency" } else { "name" };
            Mistake::new(Place::Query(position, key), &error).help(error.fix())
        })?;
        Ok(Self { workload, plan, queries, tables, lowered })
    }

    pub fn settings(&self) -> Settings {
        settings(&self.workload)
    }

    pub fn views(&self) -> Vec<View> {
        self.plan.views.iter().map(|planned| planned.view.clone()).collect()
    }

    /// A query that is declared twice gets the first target in this order: none, or the least error.
    pub fn strictest_first(&self) -> Vec<&DeclaredQuery> {
        let mut queries = Vec::from_iter(&self.workload.queries);
        queries.sort_by_key(|query| Some(query.accuracy?.0.error()?.to_bits()));
        queries
    }

    pub fn query(&self, name: &str) -> Option<(&DeclaredQuery, &Lowered)> {
        let lowered = self.lowered.get(name)?;
        Some((self.workload.queries.get(lowered.position)?, lowered))
    }
}

fn settings(Workload { deployment, .. }: &Workload) -> Settings {
    Settings {
        raw_data_retained: deployment.raw_data_retained,
        retention: deployment.retention,
        lateness: deployment.lateness,
        memory_budget: deployment.memory_budget.bytes(),
        ..Settings::default()
    }
}

fn mistake_in(position: usize, query: &DeclaredQuery, key: &'static str, problem: &str) -> Mistake {
    Mistake::new(Place::Query(position, key), format!("query `{}`: {problem}", query.name))
}

fn lower(position: usize, declared: &DeclaredQuery) -> Result<Option<Query>, Mistake> {
    let mistake = |key, problem: &str| mistake_in(position, declared, key, problem);
    match (&declared.promql, &declared.sql, &declared.elastic) {
        (Some(text), None, None) => {
            let target = declared.accuracy.unwrap_or_default().0;
            Query::parse_within(text, target)
                .map(Some)
                .map_err(|error| mistake("promql", &error.to_string()))
        }
        (None, Some(_), None) | (None, None, Some(_)) => Ok(None),
        _ => Err(mistake("name", "it needs exactly one of `promql`, `sql` and `elastic`")),
    }
}
