//! One view for all values of a dashboard's variables, where the plan has made them keys.

use std::collections::BTreeMap;

use foldhash::HashMap;
use panewise_model::workload::TableStatistics;
use panewise_model::{Duration, Edges, Keys, Schedule, Span, Timestamp, View, serves};

use super::{Asked, Query, Selection, Source, System, Tables, unsuited};

/// A measurement reads no more rows.
pub const SAMPLED_ROWS: u64 = 100_000;
const MEASUREMENT_HOLDS: Duration = Duration::from_mins(6 * 60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(1);
/// Of the origin's time, this much may go into measuring a column in vain.
const FAILING_SHARE: f64 = 0.01;

/// Of one column, in a sample of rows.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub rows_per_second: f64,
    pub distinct: u64,
}

/// A column whose tests differ between requests, and times that one of those has read.
pub struct Unmeasured {
    pub source: Source,
    column: String,
    span: Span,
}

#[derive(Default)]
pub struct Variables {
    /// Those of the plan's views that have keys.
    views: Vec<View>,
    /// By table and column, with the time until which each holds.
    measured: BTreeMap<(String, String), (Option<Measurement>, Timestamp)>,
}

/// For each lifted column, the texts that pass in a tile; `None` if it is not tested.
#[derive(Default)]
pub struct Narrowing(pub Vec<Option<Vec<String>>>);

impl Narrowing {
    /// `None` if only the origin can tell which values pass some test.
    pub fn of<S: System>(plan: &S::Plan, lifted: &[String], wanted: &Selection) -> Option<Self> {
        let mut passing = vec![None::<Vec<String>>; lifted.len()];
        for test in &wanted.tests {
            let Some(position) = lifted.iter().position(|it| *it == test.column) else { continue };
            let texts = test.values.iter().map(|value| S::key_text(plan, position, value));
            let mut texts = texts.collect::<Option<Vec<_>>>()?;
            texts.sort_unstable();
            if let Some(earlier) = &passing[position] {
                texts.retain(|text| earlier.binary_search(text).is_ok());
            }
            passing[position] = Some(texts);
        }
        Some(Self(passing))
    }

    pub fn passes(&self, key: &[Option<Box<str>>]) -> bool {
        self.0.iter().zip(key).all(|(passing, value)| match (passing, value) {
            (Some(texts), Some(value)) => texts.binary_search_by(|it| (**it).cmp(value)).is_ok(),
            (passing, _) => passing.is_none(),
        })
    }
}

impl<S: System> Tables<S> {
    pub fn set_views(&self, views: impl Iterator<Item = View>) {
        self.variables.lock().views = views.filter(|view| view.keys != Keys::by([])).collect();
    }

    /// Of the columns that requests test against differing values.
    pub fn statistics(&self, table: &str) -> Option<TableStatistics> {
        let mut statistics = None::<TableStatistics>;
        for ((of, column), (measurement, _)) in &self.variables.lock().measured {
            if let Some(measurement) = measurement.filter(|_| of == table) {
                let statistics = statistics.get_or_insert_default();
                statistics.rows_per_second = Some(measurement.rows_per_second);
                statistics.distinct.insert(column.clone(), measurement.distinct);
            }
        }
        statistics
    }

    pub(super) fn shared_query(&self, asked: &Asked) -> Option<Query> {
        let variables = self.variables.lock();
        let leaf = (!variables.views.is_empty()).then(|| asked.leaf())?;
        let at = Schedule::Once(self.now());
        let mut views = variables.views.iter();
        let view = views.find(|view| serves(view, &leaf, at, Edges::FromRawData).is_ok())?;
        let Keys::By(keys) = &view.keys else { return None };
        Some(asked.query.lifting(keys.iter().map(ToString::to_string).collect()))
    }

    /// What is not followed can have no view, and may be a view of the origin's that no limit makes cheap.
    pub(super) async fn measure_column(&self, unmeasured: Unmeasured, is_followed: bool) {
        let Unmeasured { source, column, span } = unmeasured;
        let reads = |query: &Query| query.selection.source == source;
        let (found, secs) = match is_followed {
            true => self.paid(reads, self.system.measure(&source, &column, span)).await,
            false => (Err(unsuited("its table is not followed")), 0.0),
        };
        let found = found.inspect_err(|error| tracing::debug!("cannot measure {column}: {error}"));
        let pause = Duration::from_millis((1e3 * secs / FAILING_SHARE) as i64);
        let holds = if found.is_ok() { MEASUREMENT_HOLDS } else { pause.max(PAUSE_AFTER_FAILURE) };
        let entry = (found.ok(), self.now() + holds);
        self.variables.lock().measured.insert((source.table, column), entry);
    }

    /// Only views with credit count, so requests that the origin refuses cost it nothing more.
    pub(super) fn unmeasured(&self) -> Option<Unmeasured> {
        let (views, now) = (self.views.lock(), self.now());
        let measured = &mut self.variables.lock().measured;
        measured.retain(|_, (_, until)| now < *until);
        let mut first_alike = HashMap::default();
        views.iter().filter(|(_, view)| view.credit > 0.0).find_map(|(query, view)| {
            let Selection { source, filter, tests, .. } = &query.selection;
            let others = *first_alike.entry((&query.text, source, filter)).or_insert(tests);
            let differing = tests.iter().filter(|test| !others.contains(test));
            let differing = differing.chain(others.iter().filter(|test| !tests.contains(test)));
            let mut columns = differing.map(|test| &test.column).chain(&query.lifted);
            let column = columns
                .find(|it| !measured.contains_key(&(source.table.clone(), (*it).clone())))?;
            let span = view.latest_span(now)?;
            Some(Unmeasured { source: source.clone(), column: column.clone(), span })
        })
    }
}
