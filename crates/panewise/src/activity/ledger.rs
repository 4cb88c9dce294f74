//! An entry for each query of each panel, in bounded memory.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use panewise_model::{Duration, Steps, Timestamp};

use super::caller::{Caller, Panel};
use super::{Answered, Language, Obstacle, Reads, Via};
use crate::learn::REPEATS;

const MOST_ENTRIES: usize = 4_096;
/// Of their texts. What is lowered from a text is in proportion to it.
const MOST_BYTES: usize = 4 << 20;
const LONGEST_TEXT: usize = 16 << 10;
/// A text with literal time bounds, or a title, is this far behind at most.
const EXAMPLE_HOLDS: Duration = Duration::from_mins(1);
const IN_USE: Duration = Duration::from_mins(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueryId(pub u64);

/// One of an entry's requests.
pub struct Example {
    pub language: Language,
    pub text: String,
    /// If not, its text was cut or withheld, and what it reads is unknown.
    pub is_whole: bool,
    pub reads: Reads<'static>,
    pub steps: Steps,
    pub panel: Panel,
    pub is_console: bool,
    pub obstacle: Option<Obstacle>,
    taken: Timestamp,
}

#[derive(Clone)]
pub struct Entry {
    pub id: QueryId,
    /// The same for every panel that asks it.
    query: u64,
    pub example: Arc<Example>,
    pub answers: u64,
    pub accelerated: u64,
    pub with_views: Timings,
    pub repeats_since: Option<Timestamp>,
    // Of the latest answer.
    pub last_seen: Timestamp,
    pub via: Via,
    pub secs: f64,
    pub error_bound: Option<f64>,
}

/// The latest few, in seconds.
#[derive(Clone, Copy, Default)]
pub struct Timings {
    latest: [f64; 5],
    count: usize,
}

impl Timings {
    fn push(&mut self, secs: f64) {
        self.latest[self.count % self.latest.len()] = secs;
        self.count += 1;
    }

    pub fn median(mut self) -> Option<f64> {
        let known = self.count.min(self.latest.len());
        self.latest[..known].sort_unstable_by(f64::total_cmp);
        Some(self.latest[known.checked_sub(1)? / 2])
    }
}

/// How long a query takes without views.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub timings: Timings,
    pub is_measured: bool,
    pub as_of: Timestamp,
}

impl Baseline {
    pub fn new(secs: f64, is_measured: bool, as_of: Timestamp) -> Self {
        Self { timings: Timings { latest: [secs; 5], count: 1 }, is_measured, as_of }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// By [`Language`], then by [`Via`].
    pub answers: [[u64; 4]; 4],
    /// Against estimated baselines, and against measured ones.
    pub saved_secs: [f64; 2],
    /// Replies with a status from 400, and from 500.
    pub failures: [u64; 2],
}

#[derive(Default)]
pub struct Ledger {
    entries: HashMap<QueryId, Entry>,
    text_bytes: usize,
    baselines: HashMap<u64, Baseline>,
    pub totals: Totals,
}

impl Ledger {
    pub fn note(
        &mut self,
        id: QueryId,
        query: u64,
        answered: &Answered<'_>,
        obstacle: Option<Obstacle>,
        caller: &Caller,
        now: Timestamp,
    ) {
        let Answered { language, via, error_bound, .. } = *answered;
        let secs = answered.took.as_secs_f64();
        self.totals.answers[language as usize][via as usize] += 1;
        if self.entries.len() >= MOST_ENTRIES || self.text_bytes >= MOST_BYTES {
            self.forget_some(now);
        }
        if !via.is_accelerated() {
            self.note_baseline(query, secs, now);
        } else if let Some(baseline) = self.baselines.get(&query) {
            let saved = baseline.timings.median().map_or(0.0, |without| without - secs);
            self.totals.saved_secs[usize::from(baseline.is_measured)] += saved.max(0.0);
        }

        let example = || Arc::new(Example::of(answered, obstacle.clone(), caller, now));
        let entry = self.entries.entry(id).or_insert_with(|| {
            let example = example();
            self.text_bytes += example.text.len();
            Entry {
                id,
                query,
                example,
                answers: 0,
                accelerated: 0,
                with_views: Timings::default(),
                repeats_since: None,
                last_seen: now,
                via,
                secs,
                error_bound,
            }
        });
        if entry.via != via || now - entry.example.taken > EXAMPLE_HOLDS {
            let earlier = std::mem::replace(&mut entry.example, example());
            self.text_bytes = self.text_bytes + entry.example.text.len() - earlier.text.len();
        }
        (entry.last_seen, entry.via, entry.secs, entry.error_bound) = (now, via, secs, error_bound);
        entry.answers += 1;
        if entry.answers == u64::from(REPEATS) {
            entry.repeats_since = Some(now);
        }
        if via.is_accelerated() {
            entry.accelerated += 1;
            entry.with_views.push(secs);
        }
    }

    pub fn note_baseline(&mut self, query: u64, secs: f64, now: Timestamp) {
        match self.baselines.get_mut(&query).filter(|known| known.is_measured) {
            Some(known) => {
                known.timings.push(secs);
                known.as_of = now;
            }
            None => self.insert_baseline(query, Baseline::new(secs, true, now)),
        }
    }

    pub fn set_baseline(&mut self, entry: &Entry, baseline: Baseline) {
        let is_better = |known: &Baseline| known.is_measured && !baseline.is_measured;
        if !self.baselines.get(&entry.query).is_some_and(is_better) {
            self.insert_baseline(entry.query, baseline);
        }
    }

    fn insert_baseline(&mut self, query: u64, baseline: Baseline) {
        if self.baselines.len() >= 2 * MOST_ENTRIES {
            let asked: HashSet<_> = self.entries.values().map(|entry| entry.query).collect();
            self.baselines.retain(|query, _| asked.contains(query));
        }
        self.baselines.insert(query, baseline);
    }

    pub fn ids(&self) -> impl Iterator<Item = QueryId> {
        self.entries.keys().copied()
    }

    pub fn get(&self, id: QueryId) -> Option<(Entry, Option<Baseline>)> {
        let entry = self.entries.get(&id)?;
        Some((entry.clone(), self.baselines.get(&entry.query).copied()))
    }

    /// A quarter at a time, so that this is rare. Queries that repeat and are in use go last.
    fn forget_some(&mut self, now: Timestamp) {
        let worth = |entry: &Entry| {
            let repeats = entry.answers > 1 && now - entry.last_seen < IN_USE;
            (repeats, entry.last_seen, entry.id.0)
        };
        let mut ranked = Vec::from_iter(self.entries.values().map(worth));
        let quarter = ranked.len() / 4;
        let (lowest, ..) = ranked.select_nth_unstable(quarter);
        for (.., id) in lowest {
            let forgotten = self.entries.remove(&QueryId(*id));
            self.text_bytes -= forgotten.map_or(0, |entry| entry.example.text.len());
        }
    }
}

impl Example {
    fn of(
        answered: &Answered<'_>,
        obstacle: Option<Obstacle>,
        caller: &Caller,
        taken: Timestamp,
    ) -> Self {
        let Answered { language, text, steps, .. } = *answered;
        let is_whole = (1..=LONGEST_TEXT).contains(&text.len());
        let reads = match &answered.reads {
            _ if !is_whole => Reads::NOTHING,
            Reads::Promql(query) => Reads::Promql(Arc::clone(query)),
            Reads::Leaves(leaves) => Reads::Leaves(Cow::Owned(leaves.to_vec())),
            Reads::Tiles(asked) => Reads::Tiles(Cow::Owned(asked.as_ref().clone())),
        };
        let text = text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned();
        let (panel, is_console) = (caller.panel(), caller.is_console);
        Self { language, text, is_whole, reads, steps, panel, is_console, obstacle, taken }
    }
}
