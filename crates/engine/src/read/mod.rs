//! Answers aggregations from views, and from raw data where the views cannot.
//!
//! A read has two halves. Under the lock it pins all that its leaves need, so that they see the
//! same commits. Then, while writes go on, it does the long work.

mod assemble;
mod choose;
mod frequent;
mod metric_answer;
mod metrics;
mod metrics_together;
mod pieces;
mod recorded;
mod samples;
mod sharing;
mod table_answer;
mod tables;
mod together;

use panewise_model::{Aggregation, Filter, Keys, Labels, Source, Span, Steps, Timestamp};
use panewise_summary::{AnySamplesBuf, Histograms, Notes};
use parking_lot::RwLockReadGuard;

pub use self::frequent::FREQUENT_VALUE;
pub use self::recorded::Recorded;
use self::samples::PinnedSamples;
pub(crate) use self::tables::passing_groups;
pub use self::tables::{TableAnswer, TableReading, TableScan};
pub use self::together::Together;
use crate::state::State;
use crate::{Deadline, Engine, ReadError};

/// The most cells or samples that one answer may hold.
const MOST_VALUES: usize = 50_000_000;
const TOO_LARGE: ReadError = ReadError::TooLarge { limit: MOST_VALUES };

/// An aggregation, and the times to evaluate it at.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    pub aggregation: &'a Aggregation,
    pub steps: Steps,
}

impl Leaf<'_> {
    fn windows(&self) -> Vec<Span> {
        self.steps.times().map(|time| self.aggregation.window.at(time)).collect()
    }

    fn after(self, steps: usize) -> Self {
        Self { steps: self.steps.part(steps..self.steps.count), ..self }
    }

    /// From the start of its first window to the end of its last.
    pub fn span(&self) -> Span {
        let window = self.aggregation.window;
        window.at(self.steps.first).hull(window.at(self.steps.last()))
    }
}

/// Some series, over some time.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub source: &'a Source,
    pub filter: &'a Filter,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// In order, and only those with some value.
    pub groups: Vec<Labels>,
    /// For each measure, each group's value at each step, group by group; `ABSENT` for none.
    pub measures: Vec<Vec<f64>>,
    /// What the handles among the values stand for.
    pub histograms: Histograms,
    /// Of the groups that have some, whether or not they have a value.
    pub notes: Vec<(Labels, Notes)>,
}

#[derive(Debug)]
pub struct Reading {
    /// For each leaf.
    pub answers: Vec<Answer>,
    /// For each selection, its series in order, with stale markers.
    pub samples: Vec<Vec<(Labels, AnySamplesBuf)>>,
    pub route: Route,
    /// Whether some leaf was read from a sketch.
    pub approximate: bool,
}

/// What an answer was computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Views and the head.
    Summary,
    /// Views and older raw data.
    Mixed,
    Raw,
}

impl Route {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Summary => "summary",
            Self::Mixed => "mixed",
            Self::Raw => "raw",
        }
    }

    /// The route of an answer with a part from each.
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Mixed }
    }
}

impl Engine {
    /// Evaluates the leaves and copies the selections, all as of the same commit.
    pub fn read(
        &self,
        leaves: &[Leaf<'_>],
        selections: &[Selection<'_>],
    ) -> Result<Reading, ReadError> {
        let pinned = self.snapshot().pin(leaves, selections)?;
        pinned.finish(leaves)
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        let wait = || {
            Deadline::stop_if_brief();
            self.state.read()
        };
        Snapshot { state: self.state.try_read().unwrap_or_else(wait) }
    }
}

/// The data as of one commit. It holds up writes, so a reader pins what it needs and drops it.
pub struct Snapshot<'a> {
    pub(crate) state: RwLockReadGuard<'a, State>,
}

pub struct PinnedRead {
    plans: Vec<Vec<metrics::Plan>>,
    samples: Vec<PinnedSamples>,
    /// `None` if there is nothing to read.
    pub route: Option<Route>,
    unserved: Route,
}

impl Snapshot<'_> {
    pub fn pin(
        &self,
        leaves: &[Leaf<'_>],
        selections: &[Selection<'_>],
    ) -> Result<PinnedRead, ReadError> {
        leaves.iter().try_for_each(check_supported)?;
        let (state, unserved) = (&*self.state, self.state.unserved_route());
        let plans = leaves.iter().map(|leaf| state.plan(leaf)).collect::<Result<Vec<_>, _>>()?;
        let samples = selections.iter().map(|selection| state.pin_samples(selection));
        let routes = plans.iter().flatten().map(|plan| plan.route);
        let route = routes.chain(selections.iter().map(|_| unserved)).reduce(Route::and);
        Ok(PinnedRead { plans, samples: samples.collect::<Result<_, _>>()?, route, unserved })
    }
}

impl PinnedRead {
    /// Takes the leaves that were pinned.
    pub fn finish(self, leaves: &[Leaf<'_>]) -> Result<Reading, ReadError> {
        let Self { plans, samples, route, unserved } = self;
        let approximate = plans.iter().flatten().any(|plan| plan.assembly.reads_sketch());
        let answers =
            leaves.iter().zip(plans).map(|(leaf, plans)| metric_answer::answer(leaf, plans));
        let answers = answers.collect::<Result<_, _>>()?;
        let samples = samples.into_iter().map(PinnedSamples::decode).collect::<Result<_, _>>()?;
        Ok(Reading { answers, samples, route: route.unwrap_or(unserved), approximate })
    }
}

fn check_supported(leaf: &Leaf<'_>) -> Result<(), ReadError> {
    let Aggregation { source, window, bucket, keys, .. } = leaf.aggregation;
    let span = leaf.span();
    let cause = match source {
        _ if leaf.steps.count > MOST_VALUES / 8 => return Err(TOO_LARGE),
        Source::Table(_) => "a table is read as a table",
        Source::Derived(_) => "a derived source is evaluated by its front end",
        _ if bucket.is_some() || window.length_and_offset().is_none() => {
            "a metric is read by a window that slides"
        }
        Source::AnyMetric if *keys != Keys::Series => "series of several metrics cannot be grouped",
        _ if span.start < Timestamp::MIN || span.end > Timestamp::MAX => {
            "the query reaches beyond the range of time"
        }
        _ => return Ok(()),
    };
    Err(ReadError::Unsupported(cause))
}
