//! Materialized views: tables that hold a query's result, with the offsets that it stands for.
//!
//! The engine decides what a refresh reads and commits its outcome. A front end runs the query.

mod refresh;
mod rewrite;

use std::collections::VecDeque;

use panewise_model::{Duration, Grid, Timestamp, View};
use serde::{Deserialize, Serialize};

pub use self::refresh::{Input, Refreshed, Refreshing};
pub use self::rewrite::{Salvage, Through};
use crate::state::State;
use crate::tables::change::Action;
use crate::tables::changelog::Offset;
use crate::{Engine, TableDefinition, TableError};

const REMEMBERED_REFRESHES: usize = 100;
/// How long a view without a schedule waits after a failure, unless it is read.
const RETRY: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Materialized {
    pub query: String,
    pub time_zone: String,
    /// The tables that it reads. [`Method::Rows`] and [`Method::Partitions`] follow the first.
    pub sources: Vec<String>,
    pub cadence: Cadence,
    pub method: Method,
    /// Whether its result can change while its tables do not.
    pub is_volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cadence {
    Continuous,
    Scheduled { every: Duration, starts: Timestamp },
    Manual,
}

/// How a refresh brings it up to date. Those that rebuild say why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    /// These views of the engine answer its query.
    Panes(Vec<View>),
    /// Each row of its table gives at most one of its own.
    Rows,
    /// Each of its partitions depends on just that partition of its first table.
    Partitions(String),
    Whole(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refresh {
    pub at: Timestamp,
    pub took: Duration,
    pub is_complete: bool,
    /// How many partitions it brought up to date, and how many of those it read from the table.
    pub partitions: usize,
    pub rebuilt: usize,
    /// From changelogs and tables.
    pub rows_read: usize,
    pub rows_written: usize,
    pub reason: Option<String>,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Materialization {
    pub definition: Materialized,
    /// One for each source, and when they were its head. `None` before the first refresh.
    offsets: Option<(Vec<Offset>, Timestamp)>,
    refreshes: VecDeque<Refresh>,
}

impl Materialization {
    pub fn new(definition: Materialized) -> Self {
        Self { definition, offsets: None, refreshes: VecDeque::new() }
    }

    fn note(&mut self, refresh: Refresh) {
        self.refreshes.truncate(REMEMBERED_REFRESHES - 1);
        self.refreshes.push_front(refresh);
    }
}

pub struct Status {
    pub name: String,
    pub definition: Materialized,
    /// The moment whose rows it holds.
    pub as_of: Option<Timestamp>,
    /// The partitions of its tables that have changed since.
    pub stale_partitions: usize,
    /// When it should be refreshed unasked.
    pub due: Option<Timestamp>,
    pub last_error: Option<String>,
}

impl Engine {
    /// It is empty until its first refresh.
    pub fn create_materialized(
        &self,
        name: &str,
        table: TableDefinition,
        definition: Materialized,
    ) -> Result<(), TableError> {
        table.check().map_err(TableError::Invalid)?;
        self.alter(name, || Ok(Action::Materialize(table, definition)))
    }

    pub fn drop_materialized(&self, name: &str) -> Result<(), TableError> {
        self.alter(name, || Ok(Action::DropMaterialized))
    }

    pub fn materialized(&self) -> Vec<Status> {
        let state = self.state.read();
        let status = |(name, view): (&String, &Materialization)| {
            let Materialization { definition, offsets, refreshes } = view;
            let offsets_or_none = (0..).map(|at| offsets.as_ref().map(|(all, _)| all[at]));
            let stale = definition.sources.iter().zip(offsets_or_none).map(|(source, offset)| {
                state.tables[source].changelog.changed_since(offset.unwrap_or_default())
            });
            let (stale_partitions, last) = (stale.sum(), refreshes.front());
            let last_error = last.and_then(|last| last.error.clone());
            let tried = last.map_or(Timestamp::EPOCH, |last| last.at);
            let soon = if last_error.is_some() { tried + RETRY } else { tried };
            let due = match definition.cadence {
                _ if offsets.is_none() => Some(soon),
                Cadence::Continuous => (stale_partitions > 0).then_some(soon),
                Cadence::Scheduled { every, starts } => {
                    let times = Grid::new(every, starts - Timestamp::EPOCH);
                    Some(starts.max(times.floor(tried) + every))
                }
                Cadence::Manual => None,
            };
            let (name, as_of) = (name.clone(), offsets.as_ref().map(|(_, at)| *at));
            Status {
                name,
                definition: definition.clone(),
                as_of,
                stale_partitions,
                due,
                last_error,
            }
        };
        state.materialized.iter().map(status).collect()
    }

    /// The last hundred of each materialized view, oldest first.
    pub fn refreshes(&self) -> Vec<(String, Refresh)> {
        let state = self.state.read();
        let all = state.materialized.iter().flat_map(|(name, view)| {
            view.refreshes.iter().rev().map(|refresh| (name.clone(), refresh.clone()))
        });
        all.collect()
    }
}

impl State {
    /// The views that materialized views name, each with whether it has to take every commit.
    pub fn named_views(&self) -> Vec<(View, bool)> {
        let views = self.materialized.values().flat_map(|view| {
            let Materialized { method, cadence, .. } = &view.definition;
            let views = if let Method::Panes(views) = method { views.as_slice() } else { &[] };
            views.iter().map(|view| (view.clone(), *cadence == Cadence::Continuous))
        });
        views.collect()
    }

    pub fn readers_of<'a>(&'a self, table: &'a str) -> impl Iterator<Item = &'a String> {
        let views = self.materialized.iter();
        let views = views.filter(move |(_, it)| it.definition.sources.iter().any(|it| it == table));
        views.map(|(name, _)| name)
    }

    pub fn check_source(&self, name: &str) -> Result<(), TableError> {
        let definition = &self.table(name)?.compiler.definition;
        if self.materialized.contains_key(name)
            || definition.keeps_rows(self.settings.raw_data_retained)
        {
            return Ok(());
        }
        Err(TableError::Invalid(format!(
            "a materialized view cannot read {name}, which keeps no raw rows to rebuild it from; \
             give that a unique key or partitions"
        )))
    }

    pub fn trim_changelogs(&mut self, now: Timestamp) {
        for (name, table) in &mut self.tables {
            let of_results = self.materialized.values().flat_map(|view| {
                let read = view.definition.sources.iter().position(|source| source == name);
                read.map(|at| view.offsets.as_ref().map_or(Offset::default(), |(all, _)| all[at]))
            });
            let of_panes = table.source.views.iter().filter_map(|view| view.offset);
            let slowest = of_results.chain(of_panes).fold(table.changelog.head(), Offset::min);
            let ttl = table.compiler.definition.changes.changelog_ttl;
            let expired = panewise_model::Span::before(table.source.timeline.expired_before);
            table.changelog.trim(slowest, now, ttl, expired);
        }
    }
}
