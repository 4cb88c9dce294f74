//! One refresh: what it reads is pinned together with the offsets that it will stand for, and its
//! rows are committed together with those offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use panewise_model::{Duration, Span, Spans, Timestamp, View};
use serde::{Deserialize, Serialize};

use super::{Cadence, Materialized, Method, Refresh};
use crate::state::State;
use crate::tables::change::{Action, Change};
use crate::tables::changelog::{Backlog, Expiry, Gap, Offset};
use crate::tables::edit::Removal;
use crate::tables::partition::{Partition, Partitioning, Partitions};
use crate::tables::run::Run;
use crate::tables::stream::Stream;
use crate::tables::table::Table;
use crate::{Engine, Part, ReadError, TableError, TableScan};

/// A reason names this many partitions.
const MOST_NAMED: usize = 8;

/// What to run a materialized view's query over.
pub enum Input {
    /// The tables as they are now, through any view that serves.
    Current,
    /// These rows in the place of each source.
    Pinned(Vec<TableScan>),
}

pub struct Refreshing {
    pub definition: Materialized,
    /// The result over this leaves the materialized view.
    pub old: Option<Input>,
    /// The result over this enters it.
    pub new: Option<Input>,
    name: String,
    started: Instant,
    outcome: Refreshed,
}

/// A refresh, as the log holds it.
#[derive(Serialize, Deserialize)]
pub struct Refreshed {
    record: Refresh,
    from: Option<Vec<Offset>>,
    to: Vec<Offset>,
    /// The partitions of the result that are emptied first; `None` for all.
    cleared: Option<Partitions>,
    old: Stream,
    new: Stream,
}

impl Engine {
    /// Rebuilds all of it if `complete` gives a reason to.
    pub fn start_refresh(
        &self,
        name: &str,
        complete: Option<&str>,
    ) -> Result<Refreshing, ReadError> {
        let (started, now) = (Instant::now(), self.now());
        let mut state = self.state.write();
        state.trim_changelogs(now);
        let view = state.materialized.get(name).ok_or_else(|| not_materialized(name))?;
        let (definition, from) = (view.definition.clone(), view.offsets.clone().map(|(it, _)| it));
        let tables: Vec<_> = definition.sources.iter().map(|name| &state.tables[name]).collect();
        let backlog = |(at, table): (usize, &&Table)| {
            table
                .changelog
                .since(from.as_ref().map_or(Offset::default(), |it| it[at]), Expiry::Told)
        };
        let backlogs: Vec<_> = tables.iter().enumerate().map(backlog).collect();
        let changed = backlogs.iter().map(|it| it.continued.len() + it.rebuilt.len()).sum();
        let is_partitioned = state.table(name)?.compiler.definition.partition_column().is_some();
        let why_whole = match complete {
            Some(reason) => Some(reason.to_owned()),
            None if from.is_none() => Some("it is the first refresh".into()),
            None => why_whole(&definition, &backlogs, is_partitioned),
        };
        let all = tables.iter().map(|table| table.changelog.partitions().count()).sum();
        let is_complete = why_whole.is_some();
        let record = Refresh {
            at: now,
            took: Duration::ZERO,
            is_complete,
            partitions: if is_complete { all } else { changed },
            rebuilt: if is_complete { all } else { 0 },
            rows_read: 0,
            rows_written: 0,
            reason: why_whole,
            error: None,
        };
        let (to, cleared) = (backlogs.iter().map(|it| it.head).collect(), Some(Partitions::new()));
        let (old, new) = Default::default();
        let outcome = Refreshed { record, from, to, cleared, old, new };
        let name = name.to_owned();
        let mut job = Refreshing { definition, old: None, new: None, name, started, outcome };
        let is_current = changed == 0 && !is_complete && !job.definition.is_volatile;

        // Even if its rows are current, a crash may have set its panes back.
        if let Method::Panes(views) = job.definition.method.clone() {
            if !is_current {
                (job.outcome.cleared, job.new) = (None, Some(Input::Current));
            }
            let has_holes = job.catch_up(&mut state, &views);
            drop(state);
            if has_holes {
                job.outcome.record.rows_read += self.fill(&job.definition.sources[0]);
            }
            return Ok(job);
        }
        if is_current {
            return Ok(job);
        }
        let scans = tables.iter().zip(&job.definition.sources);
        let scans = scans.map(|(table, name)| table.scan(name, Span::ALL));
        let mut scans = scans.collect::<Result<Vec<_>, _>>()?;
        if is_complete {
            job.outcome.cleared = None;
            job.read(scans);
            return Ok(job);
        }
        let (table, backlog) = (tables[0], &backlogs[0]);
        let mut rebuilt: Partitions = backlog.rebuilt.keys().cloned().collect();
        job.outcome.record.reason =
            describe(backlog.rebuilt.iter().map(|(it, (gap, _))| (it, *gap)));
        if let Method::Partitions(reason) = &job.definition.method {
            rebuilt.extend(backlog.continued.iter().cloned());
            job.outcome.record.reason = Some(reason.clone());
        }
        let spans: Spans = rebuilt.iter().filter_map(|it| table.changelog.span_of(it)).collect();
        let parts = Vec::from_iter(table.parts_in(spans.within(Span::ALL)));
        let compiler = table.compiler.clone();
        drop(state);

        scans[0].parts = match compiler.definition.changes.partitioning {
            Partitioning::List(_) => {
                let rebuilt = Arc::new(rebuilt.clone());
                parts.into_iter().map(|part| part.only(&rebuilt)).collect()
            }
            _ => parts,
        };
        if let Method::Rows = job.definition.method {
            let part = |run: Option<Run>| Vec::from_iter(run.map(|run| Part::of(&compiler, run)));
            let [old, new] = backlog.net(&compiler.definition)?.map(part);
            scans[0].parts.extend(new);
            job.outcome.record.rows_read += old.iter().map(Part::rows).sum::<usize>();
            job.old = (!old.is_empty())
                .then(|| Input::Pinned(vec![TableScan { parts: old, ..scans[0].clone() }]));
        }
        job.outcome.record.rebuilt = rebuilt.len();
        job.outcome.cleared = Some(if is_partitioned { rebuilt } else { Partitions::new() });
        job.read(scans);
        Ok(job)
    }

    /// Folds the missing panes of a table's views. What is left, the query reads from raw rows.
    fn fill(&self, table: &str) -> usize {
        let _quiet = self.checkpoints.lock();
        let Ok(rows) = self.state.read().table(table).map(|table| table.rows.len()) else {
            return 0;
        };
        let (mut read, mut jobs) = (0, 0);
        // Writes may go on making holes.
        while read + jobs <= 4 * rows
            && let Ok(work @ 1..) = self.backfill_table_once(table)
        {
            (read, jobs) = (read + work - 1, jobs + 1);
        }
        read
    }

    /// Takes the query's results over the old and the new input, with the view's columns, or why
    /// there are none. That is then recorded, and the view keeps its rows and its offsets.
    pub fn finish_refresh(
        &self,
        job: Refreshing,
        results: Result<[Vec<RecordBatch>; 2], String>,
    ) -> Result<(), TableError> {
        let Refreshing { name, started, mut outcome, .. } = job;
        match results {
            Ok([old, new]) => {
                let rows = old.iter().chain(&new).map(RecordBatch::num_rows);
                outcome.record.rows_written = rows.sum();
                (outcome.old, outcome.new) = (Stream::of(&old)?, Stream::of(&new)?);
            }
            Err(error) => outcome.record.error = Some(error),
        }
        outcome.record.took = Duration::from_micros(started.elapsed().as_micros() as i64);
        self.make_room()?;
        let action = Action::Refresh(Box::new(outcome));
        self.commit_change(Change { table: name, action, prepared: None }).map(drop)
    }
}

fn not_materialized(name: &str) -> TableError {
    TableError::Invalid(format!("{name} is not a materialized view"))
}

/// Why a view that has been refreshed before cannot keep any of its rows.
fn why_whole(view: &Materialized, backlogs: &[Backlog], is_partitioned: bool) -> Option<String> {
    let has_changed = |it: &Backlog| !(it.continued.is_empty() && it.rebuilt.is_empty());
    match &view.method {
        Method::Whole(reason) => {
            (view.is_volatile || backlogs.iter().any(has_changed)).then(|| reason.clone())
        }
        Method::Partitions(reason) => {
            let other = backlogs.iter().skip(1).position(has_changed)?;
            Some(format!("{reason}, and {} has changed", view.sources[other + 1]))
        }
        // It cannot tell which of its rows came from a partition, unless that is new to it.
        Method::Rows if !is_partitioned => {
            let gaps = backlogs[0].rebuilt.iter().map(|(partition, (gap, _))| (partition, *gap));
            describe(gaps.filter(|(_, gap)| *gap != Gap::New))
        }
        Method::Rows | Method::Panes(_) => None,
    }
}

fn describe<'a>(gaps: impl Iterator<Item = (&'a Partition, Gap)>) -> Option<String> {
    let mut by_gap = BTreeMap::<_, Vec<_>>::new();
    gaps.for_each(|(partition, gap)| by_gap.entry(gap).or_default().push(partition));
    let sentences = by_gap.into_iter().map(|(gap, partitions)| {
        let mut names: Vec<_> =
            partitions.iter().take(MOST_NAMED).map(|it| it.to_string()).collect();
        if partitions.len() > MOST_NAMED {
            names.push(format!("and {} more", partitions.len() - MOST_NAMED));
        }
        format!("{gap} ({})", names.join(", "))
    });
    sentences.reduce(|all, next| format!("{all}; {next}"))
}

impl Refreshing {
    fn read(&mut self, scans: Vec<TableScan>) {
        let parts = scans.iter().flat_map(|scan| &scan.parts);
        self.outcome.record.rows_read += parts.map(Part::rows).sum::<usize>();
        self.new = Some(Input::Pinned(scans));
    }

    /// Has the engine's views take their changes, and says whether to fill their holes now.
    ///
    /// The query may see later commits than its offsets say. The next refresh then does no harm,
    /// since it replaces all rows.
    fn catch_up(&mut self, state: &mut State, views: &[View]) -> bool {
        let Some(table) = state.tables.get_mut(&self.definition.sources[0]) else { return false };
        let (record, mut rebuilt) = (&mut self.outcome.record, BTreeMap::new());
        let mut has_holes = false;
        for view in table.source.views.iter_mut().filter(|view| views.contains(&view.definition)) {
            let caught_up = view.catch_up(&table.compiler, &table.changelog);
            record.rows_read += caught_up.rows;
            rebuilt.extend(caught_up.rebuilt);
            if record.is_complete && self.outcome.from.is_some() {
                view.forget(table.source.timeline.raw());
            }
            has_holes |= !view.store.get_mut().base().coverage.missing().is_empty();
        }
        table.number_linked_groups();
        if !record.is_complete {
            record.rebuilt = rebuilt.len();
            record.reason = describe(rebuilt.iter().map(|(partition, gap)| (partition, *gap)));
        }
        // A reader may be waiting for a continuous view.
        has_holes && (record.is_complete || self.definition.cadence != Cadence::Continuous)
    }
}

impl State {
    /// Deterministic. If it fails, the view keeps its rows and its offsets.
    pub fn apply_refresh(
        &mut self,
        name: &str,
        refreshed: Refreshed,
        wall_clock: Timestamp,
    ) -> Result<(), TableError> {
        let Refreshed { record, from, to, cleared, old, new } = refreshed;
        let view = self.materialized.get_mut(name).zip(self.tables.get_mut(name));
        let (view, table) = view.ok_or_else(|| not_materialized(name))?;
        if record.error.is_none() {
            let is_same = view.definition.sources.len() == to.len();
            if !is_same || view.offsets.as_ref().map(|(offsets, _)| offsets) != from.as_ref() {
                return Err(TableError::Conflict);
            }
            let removal = Removal { rows: old.decode()?, ..Removal::default() };
            let prepared = table.target().prepare(&new.decode()?).map_err(TableError::Invalid)?;
            let all = || table.changelog.partitions().cloned().collect();
            let (cleared, former) = (cleared.unwrap_or_else(all), table.rows.deletions());
            let (changelog, emptied) = (table.changelog.clone(), table.drop_partitions(&cleared));
            if let Err(error) =
                emptied.and_then(|()| table.edit(&removal, prepared, wall_clock, true))
            {
                table.rows.restore(former);
                table.changelog = changelog;
                return Err(error);
            }
            table.rows.drop_dead_runs();
            view.offsets = Some((to, record.at));
        }
        view.note(record);
        Ok(())
    }
}
