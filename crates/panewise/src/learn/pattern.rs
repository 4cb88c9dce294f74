//! Queries that differ only in their filters and time bounds, and what is known of them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use panewise_model::{
    Aggregation, Bound, Duration, Filter, Grid, Key, Schedule, Timestamp, Window,
};
use serde::{Deserialize, Serialize};

use super::rhythm::Rhythm;

/// The sightings that make a query worth a view.
pub const REPEATS: u32 = 3;
/// An idle query is kept for this many times as long as it has been known, within the bounds.
const PATIENCE: i64 = 4;
const SHORTEST_IDLE: Duration = Duration::from_mins(60);
const LONGEST_IDLE: Duration = Duration::from_mins(7 * 24 * 60);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    Promql,
    Sql,
}

pub type Leaves = Vec<(Aggregation, Schedule)>;

#[derive(Serialize, Deserialize)]
pub struct Pattern {
    pub language: Language,
    pub rhythm: Rhythm,
    /// By the hash of their filters.
    pub variants: BTreeMap<u64, Variant>,
    pub lifting: Lifting,
    /// Of its latest slow answer.
    pub took: std::time::Duration,
}

/// The keys that the pattern's views keep instead of filtering on them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lifting {
    pub keys: BTreeSet<Key>,
    /// When the planner last found no view with them worth its memory.
    pub refused_at: Option<Timestamp>,
}

/// The pattern with one set of filters.
#[derive(Serialize, Deserialize)]
pub struct Variant {
    pub text: String,
    pub leaves: Vec<Aggregation>,
    pub sightings: u32,
    /// The sightings that were slow, or that relied on a learned view.
    pub needs: u32,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

/// The variants that one set of views would serve, since they differ only in lifted keys.
pub struct Group<'a> {
    pub id: u64,
    pub pattern_id: u64,
    pub pattern: &'a Pattern,
    /// The one that has been known longest.
    pub example: &'a Variant,
    pub sightings: u32,
    needs: u32,
    pub last_seen: Timestamp,
}

impl Pattern {
    /// The groups that deserve views.
    pub fn wanted(&self, pattern_id: u64, now: Timestamp) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::new();
        for variant in self.variants.values() {
            let fixed: Vec<_> =
                variant.leaves.iter().map(|leaf| self.lifted(leaf).filter).collect();
            let id = fingerprint((pattern_id, fixed));
            let last_seen = variant.last_seen;
            let new = Group {
                id,
                pattern_id,
                pattern: self,
                example: variant,
                sightings: 0,
                needs: 0,
                last_seen,
            };
            let group = groups.entry(id).or_insert(new);
            if variant.first_seen < group.example.first_seen {
                group.example = variant;
            }
            group.sightings = group.sightings.saturating_add(variant.sightings);
            group.needs = group.needs.saturating_add(variant.needs);
            group.last_seen = group.last_seen.max(last_seen);
        }
        let is_wanted = |group: &Group<'_>| {
            let known_for = group.last_seen - group.example.first_seen;
            let idle = now - group.last_seen;
            group.needs >= REPEATS
                && idle <= (known_for * PATIENCE).clamp(SHORTEST_IDLE, LONGEST_IDLE)
        };
        groups.into_values().filter(is_wanted).collect()
    }

    pub fn needs(&self) -> u32 {
        self.variants.values().fold(0, |sum, variant| sum.saturating_add(variant.needs))
    }

    pub fn lifted(&self, leaf: &Aggregation) -> Aggregation {
        leaf.clone().with_varying(&Vec::from_iter(self.lifting.keys.iter().cloned()))
    }

    /// Whether views on some grid could serve it whole, or with little raw data at the edges.
    pub fn has_grid(&self) -> bool {
        self.rhythm.grid.is_some() || self.language == Language::Sql
    }

    /// Where the planner is to expect evaluation times.
    pub fn schedule(&self) -> Schedule {
        let any_time = match self.language {
            Language::Promql => Duration::from_millis(1),
            // Rows supply the edges of a window, and half a second of them costs little.
            Language::Sql => Duration::from_secs(1),
        };
        Schedule::Every(self.rhythm.grid.unwrap_or(Grid::new(any_time, Duration::ZERO)))
    }
}

/// The identities of a query's pattern and of its variant. `grid` is a range query's.
pub fn identify(language: Language, leaves: &[Aggregation], grid: Option<Grid>) -> (u64, u64) {
    let unfiltered = |leaf: &Aggregation| Aggregation { filter: Filter::default(), ..leaf.clone() };
    let filters = Vec::from_iter(leaves.iter().map(|leaf| &leaf.filter));
    (
        fingerprint((language, Vec::from_iter(leaves.iter().map(unfiltered)), grid)),
        fingerprint(filters),
    )
}

/// A leaf of one SQL request, with a window that stands for all of about its length.
pub fn without_bounds(leaf: Aggregation, now: Timestamp) -> Aggregation {
    let Some(start) = leaf.window.start.at(now) else {
        return Aggregation { window: Window::UNBOUNDED, ..leaf };
    };
    let length = leaf.window.end.at(now).unwrap_or(now) - start;
    // Rounded in ratio, so that the usual lengths lie well inside their classes.
    let doublings = (length.secs_f64() / 3_600.0).log2().round().clamp(-6.0, 16.0);
    let minutes = if doublings.is_nan() { 1 } else { (60.0 * doublings.exp2()).ceil() as i64 };
    let start = Bound::Relative(-Duration::from_mins(minutes));
    Aggregation { window: Window { start, end: Bound::Relative(Duration::ZERO) }, ..leaf }
}

/// The same from run to run of one build.
fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
