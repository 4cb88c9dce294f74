//! The queries that were answered lately, and the totals since the start: what the console shows.
//!
//! An answer costs a hash of its text and a short lock. Its text is copied about once a minute.

mod caller;
mod ledger;

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use foldhash::quality::RandomState;
use panewise_engine::{Clock, Route, SystemClock};
use panewise_model::{Aggregation, Schedule, Span, Steps};
use panewise_origin::tables;
use panewise_promql::Query;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use serde::Serialize;

pub use self::caller::Caller;
use self::ledger::Ledger;
pub use self::ledger::{Baseline, Entry, QueryId, Totals};

/// In seconds, from an answer out of views to a long scan.
const BUCKETS: [f64; 11] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0];
/// A number with this many digits, in one piece or written as a date, is taken for a time.
const DIGITS_OF_A_TIME: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Promql,
    Sql,
    ClickHouse,
    Elastic,
}

impl Language {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Promql, "promql"),
        (Self::Sql, "sql"),
        (Self::ClickHouse, "clickhouse"),
        (Self::Elastic, "elastic"),
    ];
}

/// A reply's `X-Panewise-Route`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Summary,
    Mixed,
    Raw,
    Origin,
}

impl Via {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Summary, "summary"),
        (Self::Mixed, "mixed"),
        (Self::Raw, "raw"),
        (Self::Origin, "origin"),
    ];

    pub fn is_accelerated(self) -> bool {
        matches!(self, Self::Summary | Self::Mixed)
    }
}

impl From<Route> for Via {
    fn from(route: Route) -> Self {
        match route {
            Route::Summary => Self::Summary,
            Route::Mixed => Self::Mixed,
            Route::Raw => Self::Raw,
        }
    }
}

/// What kept a request from the views before any was looked at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Obstacle {
    Bypassed,
    Alert,
    /// In this header or parameter, from an origin's fills. It may be another tenant's request, so
    /// neither its text nor its panel is kept.
    Differs(String),
    Instant,
    Unsupported,
    /// An origin with tables found nothing in it for tiles.
    NoAggregation,
    NoDirectory,
}

/// What views could answer of a query.
#[derive(Clone)]
pub enum Reads<'a> {
    Promql(Arc<Query>),
    Leaves(Cow<'a, [Aggregation]>),
    /// At an origin with tables.
    Tiles(Cow<'a, tables::Asked>),
}

impl Reads<'_> {
    pub const NOTHING: Reads<'static> = Reads::Leaves(Cow::Borrowed(&[]));

    pub fn readers(&self, steps: Steps) -> Vec<(Aggregation, Schedule)> {
        match self {
            Self::Promql(query) => query.readers(steps.into()),
            Self::Leaves(leaves) => leaves.iter().map(|it| (it.clone(), steps.into())).collect(),
            Self::Tiles(_) => Vec::new(),
        }
    }
}

pub struct Answered<'a> {
    pub language: Language,
    pub text: &'a str,
    pub reads: Reads<'a>,
    /// For SQL and searches, the value of `now`.
    pub steps: Steps,
    pub via: Via,
    pub took: Duration,
    pub error_bound: Option<f64>,
    pub obstacle: Option<Obstacle>,
}

impl Answered<'_> {
    /// What stays the same when a panel is refreshed, but not when it is zoomed.
    fn identify(&self, hasher: &mut impl Hasher) {
        let Self { language, text, steps, .. } = self;
        let range = match &self.reads {
            Reads::Leaves(leaves) if let Some(leaf) = leaves.first() => {
                leaf.window.at(steps.first).intersect(Span::before(steps.first)).length()
            }
            Reads::Tiles(asked) => asked.inner.intersect(Span::before(steps.first)).length(),
            _ => steps.last() - steps.first,
        };
        let step = (steps.count > 1).then_some(steps.step);
        (language, step, range.micros().max(1).ilog2()).hash(hasher);
        match language {
            Language::Promql => text.hash(hasher),
            _ => hash_without_times(text.as_bytes(), hasher),
        }
    }
}

fn hash_without_times(text: &[u8], hasher: &mut impl Hasher) {
    let (mut unhashed, mut at) = (0, 0);
    while let Some(skipped) = text[at..].iter().position(u8::is_ascii_digit) {
        let start = at + skipped;
        let run =
            text[start..].iter().take_while(|it| it.is_ascii_digit() || b"-:.T ".contains(it));
        at = start + run.clone().count();
        if run.filter(|byte| byte.is_ascii_digit()).count() >= DIGITS_OF_A_TIME {
            hasher.write(&text[unhashed..start]);
            unhashed = at;
        }
    }
    hasher.write(&text[unhashed..]);
}

pub type Durations = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

pub struct Activity {
    hasher: RandomState,
    ledger: Mutex<Ledger>,
    /// By route.
    pub durations: Durations,
}

impl Default for Activity {
    fn default() -> Self {
        let durations = Durations::new_with_constructor(|| Histogram::new(BUCKETS));
        // A series that is born with its first value has no rate for that one.
        Via::ALL.iter().for_each(|(_, name)| drop(durations.get_or_create(&[("route", *name)])));
        Self { hasher: RandomState::default(), ledger: Mutex::default(), durations }
    }
}

impl Activity {
    pub fn note(&self, answered: &Answered<'_>) {
        let mut hasher = self.hasher.build_hasher();
        answered.identify(&mut hasher);
        let (query, now, secs) = (hasher.finish(), SystemClock.now(), answered.took.as_secs_f64());
        Caller::with_current(|caller| {
            if caller.is_console && caller.bypasses {
                return self.ledger.lock().note_baseline(query, secs, now);
            }
            let nobody = Caller::default();
            let obstacle =
                answered.obstacle.clone().or(caller.bypasses.then_some(Obstacle::Bypassed));
            let named =
                if matches!(obstacle, Some(Obstacle::Differs(_))) { &nobody } else { caller };
            let id = QueryId(self.hasher.hash_one((query, named.identity(), &obstacle)));
            caller.asked.set(Some(id));
            // Requests without a text have nothing in common, so neither have their times.
            let query = if answered.text.is_empty() { id.0 } else { query };
            self.ledger.lock().note(id, query, answered, obstacle, named, now);
            let (_, route) = Via::ALL[answered.via as usize];
            self.durations.get_or_create(&[("route", route)]).observe(secs);
        });
    }

    pub fn note_failure(&self, is_ours: bool) {
        self.ledger.lock().totals.failures[usize::from(is_ours)] += 1;
    }

    /// For a query that has not been timed without views here.
    pub fn set_baseline(&self, entry: &Entry, baseline: Baseline) {
        self.ledger.lock().set_baseline(entry, baseline);
    }

    /// Forgets the queries and their totals.
    pub fn clear(&self) {
        *self.ledger.lock() = Ledger::default();
    }

    pub fn totals(&self) -> Totals {
        self.ledger.lock().totals
    }

    pub fn entries(&self) -> Vec<(Entry, Option<Baseline>)> {
        let ledger = self.ledger.lock();
        ledger.ids().filter_map(|id| ledger.get(id)).collect()
    }

    pub fn entry(&self, id: QueryId) -> Option<(Entry, Option<Baseline>)> {
        self.ledger.lock().get(id)
    }
}
