//! All that is known about one origin: who asks for what, and which tracks hold it. No I/O.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use panewise_engine::StorageError;
use panewise_model::{Duration, Grid, Steps, Timestamp, View};
use panewise_promql::{Query, Subqueries};

use super::api::Dialect;
use super::fingerprint::{Fingerprint, Selector};
use super::recipe::{Part, Recipe, Views};
use super::track::{FEW_SLOTS, Track, TrackId, Turn, Upkeep, Want};
use super::{Asked, Zoom, foreign};
use crate::audits::Audits;
use crate::demand::Demand;
use crate::freshness::{OLD_BOUND, RECENT, UNSETTLED, UNSETTLED_BOUND};
use crate::upstream::Term;

pub const MOST_QUERIES: usize = 4_096;
pub const LONGEST_QUERY: usize = 16 << 10;
/// A query that no plan has a view for by then is recorded whole.
const PLANNING_TIME: Duration = Duration::from_secs(15);
/// The part of a core that upkeep may take beyond what it spares, so that cheap queries gain too.
pub const FREE_SHARE: f64 = 0.01;
/// The part of what a query spares the origin that may go into its zooms.
const ZOOM_SHARE: f64 = 0.02;
/// Zooms are extended by this much at a time.
const ZOOM_STRIDE: Duration = Duration::from_mins(15);
/// One mismatch can be a change at the origin. After two the recipe is given up.
const STRIKES: u8 = 2;

/// The upkeep runs one fetch at a time in each, so that a long fill never delays new data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Tail,
    History,
}

pub struct Fetch {
    pub track: TrackId,
    pub slots: Range<i64>,
}

pub struct Seen {
    query: Arc<Query>,
    pub demand: Demand,
    repeats_since: Option<Timestamp>,
    /// The same panel at other ranges, shortest first.
    pub zooms: Vec<Zoom>,
    /// Mismatches in a row.
    pub strikes: u8,
    pub audits: Audits,
}

impl Seen {
    pub fn reads(&self, metric: &str, now: Timestamp) -> bool {
        self.query.inputs(Steps::at(now)).iter().flatten().any(|input| input.metric == metric)
    }

    pub fn note_audit(&mut self, matched: bool) {
        // A match forgives one mismatch, but does not bring back a recipe that was given up.
        self.strikes =
            if matched { self.strikes / STRIKES * STRIKES } else { self.strikes.saturating_add(1) };
        self.audits = if matched { Audits::MATCHED } else { Audits::default() };
    }
}

#[derive(Default)]
pub struct Book {
    pub memory_budget: Option<usize>,
    pub term: Term,
    pub dialect: Option<(Dialect, Timestamp)>,
    /// The current plan's, then the one's before, which answer until the new ones are filled.
    views: [Views; 2],
    pub seen: HashMap<(String, Grid), Seen>,
    pub tracks: HashMap<TrackId, Track>,
    pub fingerprints: HashMap<Selector, Fingerprint>,
}

impl Book {
    /// Replicas scrape at their own times, so their values never mix.
    pub fn follow(&mut self, term: Term) {
        if term > self.term {
            (self.term, self.dialect) = (term, None);
            self.tracks.clear();
            self.fingerprints.clear();
        }
    }

    pub fn set_views(&mut self, views: Vec<View>) {
        if self.views[0].all != views {
            self.views = [Views::new(views), std::mem::take(&mut self.views[0])];
        }
    }

    /// `None` once there are too many.
    pub fn seen(&mut self, asked: &Asked<'_>) -> Option<&mut Seen> {
        let key = (asked.text.to_owned(), asked.steps.grid());
        let has_room = self.seen.len() < MOST_QUERIES && asked.text.len() <= LONGEST_QUERY;
        (has_room || self.seen.contains_key(&key)).then(|| {
            self.seen.entry(key).or_insert_with(|| Seen {
                query: Arc::clone(asked.query),
                demand: Demand::default(),
                repeats_since: None,
                zooms: Vec::new(),
                strikes: 0,
                audits: Audits::default(),
            })
        })
    }

    /// The ways to answer from tracks. The first is the one to keep up, and the flag says whether
    /// that may start at once.
    pub fn recipes(
        &mut self,
        asked: &Asked<'_>,
        strikes: u8,
        now: Timestamp,
    ) -> (Vec<Recipe>, bool) {
        let Some((dialect, _)) = self.dialect else { return (Vec::new(), false) };
        let Asked { text, query, steps } = *asked;
        let remainder_is_the_same = match (dialect, query.subqueries()) {
            (Dialect::Foreign, _) | (_, Subqueries::WithDefaultStep) => false,
            (Dialect::OlderEngine, Subqueries::WithSteps) => false,
            _ => strikes < STRIKES,
        };
        let leaves =
            query.leaves(steps).filter(|leaves| remainder_is_the_same && !leaves.is_empty());
        let mut recipes: Vec<_> = (leaves.iter())
            .flat_map(|leaves| self.views.each_mut().map(|views| views.recipe(leaves)))
            .flatten()
            .collect();
        let awaits_a_plan = leaves.is_some() && recipes.is_empty();
        let keeps_its_steps = dialect != Dialect::Foreign || foreign::can_be_recorded(steps, now);
        if query.is_step_local() && keeps_its_steps && strikes < 2 * STRIKES {
            recipes.push(Recipe::whole(text, steps));
        }
        (recipes, !awaits_a_plan)
    }

    /// Works out anew what each track is wanted for, and how much upkeep that pays for.
    pub fn review(&mut self, now: Timestamp) -> Result<(), StorageError> {
        self.tracks.values_mut().for_each(|track| track.want = Want::default());
        let mut seen = std::mem::take(&mut self.seen);
        seen.retain(|_, seen| seen.demand.forget_old(now));
        for ((text, _), seen) in &mut seen {
            self.add_wants(text, seen, now);
        }
        self.seen = seen;

        // Their cost decides the upkeep, and then the upkeep decides their ranges.
        self.review_fingerprints(now);
        let repeating = self.tracks.values().filter(|track| track.want.repeats).count();
        let mut idle = Vec::new();
        for (id, track) in &mut self.tracks {
            track.choose_upkeep(now, FREE_SHARE / repeating.max(1) as f64);
            idle.extend((!track.tidy(now)?).then(|| id.clone()));
        }
        idle.iter().for_each(|id| drop(self.tracks.remove(id)));
        self.review_fingerprints(now);
        while self.memory_budget.is_some_and(|budget| self.heap_bytes() > budget) {
            let holding =
                self.tracks.values_mut().filter(|track| track.recording.group_count() > 0);
            let Some(largest) = holding.max_by_key(|track| track.recording.heap_bytes()) else {
                break;
            };
            largest.evict(now);
        }
        Ok(())
    }

    fn add_wants(&mut self, text: &str, seen: &mut Seen, now: Timestamp) {
        let repeats = seen.demand.repeats(now);
        seen.repeats_since = repeats.then(|| seen.repeats_since.unwrap_or(now));
        let has_waited = seen.repeats_since.is_some_and(|since| now - since >= PLANNING_TIME);
        let secs = seen.demand.origin_secs().unwrap_or(0.0);
        let spared = secs * seen.demand.reads_per_second(now);
        let expected = seen.demand.expected(now);
        for (position, steps) in expected.iter().copied().enumerate() {
            let asked = Asked { text, query: &seen.query, steps };
            let (recipes, is_settled) = self.recipes(&asked, seen.strikes, now);
            if let Some(recipe) = recipes.first().filter(|_| is_settled || has_waited) {
                let spared = if position == 0 { spared } else { 0.0 };
                // A view of all values of a variable may not pay where one of the query alone does.
                let alone = recipes[1..]
                    .last()
                    .filter(|it| matches!(it, Recipe::Whole(_)) && self.is_declined(recipe));
                for recipe in [recipe].into_iter().chain(alone) {
                    self.want(recipe, repeats, secs / steps.count as f64, spared);
                }
            }
        }

        // Only the part that is rechecked hourly: a zoom fetches its last two hours itself.
        let Some(steps) = expected.first().filter(|_| has_waited) else { return };
        let secs_per_second = secs / (steps.step * steps.count as i64).secs_f64();
        let end = Grid::new(ZOOM_STRIDE, Duration::ZERO).floor(now - RECENT);
        let mut allowance = spared * ZOOM_SHARE;
        for Zoom { text, query, grid, range } in &seen.zooms {
            let steps = Steps::between(grid.floor(now - *range) - grid.step(), end, grid.step());
            let secs_per_slot = secs_per_second * grid.step().secs_f64();
            let renewal = secs_per_slot * steps.count as f64 / OLD_BOUND.secs_f64();
            if renewal <= allowance && steps.count > 1 {
                allowance -= renewal;
                if let Some(recipe) =
                    self.recipes(&Asked { text, query, steps }, seen.strikes, now).0.first()
                {
                    self.want(recipe, true, secs_per_slot, renewal * 2.0);
                }
            }
        }
    }

    /// Whether the last review found some track of it not worth any upkeep.
    pub fn is_declined(&self, recipe: &Recipe) -> bool {
        let mut tracks = recipe.parts().into_iter().filter_map(|part| self.tracks.get(&part.track));
        tracks.any(|track| track.is_declined)
    }

    /// A query that does not repeat adds to what a track spares, but not to what it holds.
    fn want(&mut self, recipe: &Recipe, repeats: bool, secs_per_slot: f64, spared: f64) {
        let parts = recipe.parts();
        let share = 1.0 / parts.len() as f64;
        for part in parts {
            if repeats && !self.tracks.contains_key(&part.track) {
                self.tracks.insert(part.track.clone(), Track::new(&part.track));
            }
            let Some(Track { want, .. }) = self.tracks.get_mut(&part.track) else { continue };
            want.spared += spared * share;
            if repeats {
                want.repeats = true;
                want.slots.insert(part.span());
                want.secs_per_slot = want.secs_per_slot.max(secs_per_slot * share);
            }
        }
    }

    /// Each part's turn to fetch, if what the tracks lack costs under half of what the request does.
    pub fn worth_completing(
        &mut self,
        asked: &Asked<'_>,
        recipe: &Recipe,
        now: Timestamp,
    ) -> Option<Vec<Turn>> {
        let mut allowed_secs =
            self.seen(asked)?.demand.origin_secs().unwrap_or(f64::INFINITY) / 2.0;
        let turn = |part: &Part| {
            let track = self.tracks.get(&part.track).filter(|track| !track.freshness.is_empty())?;
            if let Some(slots) = track.lacking(part.span(), now) {
                let count = slots.end - slots.start;
                allowed_secs -= track.fetch_secs(count);
                let is_small = count <= FEW_SLOTS
                    || part.track.grid.step() * count * 2 <= part.span().length();
                (is_small && allowed_secs > 0.0 && !track.is_paused(now)).then_some(())?;
            }
            Some(Arc::clone(&track.turn))
        };
        recipe.parts().into_iter().map(turn).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        self.tracks.values().map(|track| track.recording.heap_bytes()).sum()
    }

    /// Of the fetches that are due, that of the track whose slots are oldest.
    pub fn next_fetch(&self, lane: Lane, now: Timestamp) -> Option<Fetch> {
        // A slot that has just settled is fetched once more by the tail, and only then is history.
        let settled = now - UNSETTLED - UNSETTLED_BOUND;
        let working = self.tracks.iter().filter(|(_, track)| !track.is_paused(now));
        let tails = working.clone().filter(|(_, track)| track.upkeep == Upkeep::Whole);
        let tail_secs = tails.map(|(_, track)| track.fetch_secs(0)).fold(0.0, f64::max);
        let due = working.filter_map(|(id, track)| {
            let slots = match (lane, track.upkeep) {
                (_, Upkeep::None) | (Lane::Tail, Upkeep::History) => None,
                (Lane::Tail, _) => track.due_tail(settled, now, tail_secs),
                (Lane::History, Upkeep::Whole) => track.due_history(settled, now),
                // Requests fetch a few of the newest slots anyway.
                (Lane::History, Upkeep::History) => {
                    let newest = (id.grid.step() * (FEW_SLOTS / 2)).min(UNSETTLED * 2);
                    track.due_history(settled - newest, now)
                }
            }?;
            // What was never fetched comes last, as no answer depends on it yet.
            let as_of = track.freshness.as_of(id.grid.point(slots.start)).unwrap_or(Timestamp::MAX);
            Some(((as_of, std::cmp::Reverse(track.want.spared.to_bits())), id, slots))
        });
        let (_, track, slots) = due.min_by_key(|(urgency, ..)| *urgency)?;
        Some(Fetch { track: track.clone(), slots })
    }
}

impl Fetch {
    pub fn steps(&self) -> Steps {
        let (grid, count) = (self.track.grid, (self.slots.end - self.slots.start) as usize);
        Steps { first: grid.point(self.slots.start), step: grid.step(), count }
    }
}
