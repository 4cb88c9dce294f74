//! One query's demand, its tiles, and its account of the origin's time.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use panewise_model::{Duration, Span, Spans, Steps, Timestamp};

use super::tiles::{Place, Tiles};
use super::variables::Narrowing;
use super::{Asked, Outcome, Pinned, Selection};
use crate::Standing;
use crate::audits::Audits;
use crate::backoff::Backoff;
use crate::demand::Demand;
use crate::freshness::{OLD_BOUND, UNSETTLED};

const MOST_RANGES: usize = 6;
const MOST_GAPS: usize = 16;
const MOST_DECLINED: usize = 64;
/// Tiles are filled this far ahead of a range that slides.
const LEAD: Duration = Duration::from_secs(15);
/// The first fill and audit are paid in advance: each of a range's first forwarded requests lends
/// so many times its own time.
const ADVANCE: f64 = 3.0;
const MOST_ADVANCES: u32 = 12;
/// In forwarded requests.
const MOST_CREDIT: f64 = 150.0;
/// Of a forwarded request's time, this much may go into trying again.
const TRIAL_SHARE: f64 = 0.05;

/// Requests for about the same times.
struct Range {
    span: Span,
    asked: Timestamp,
    demand: Demand,
    /// When the origin only finished it from tiles.
    served_secs: Option<f64>,
    advances: u32,
}

pub struct View<P> {
    pub plan: Option<Arc<P>>,
    /// When the plan was last seen to hold.
    pub confirmed: Timestamp,
    pub tiles: Tiles,
    ranges: Vec<Range>,
    /// The origin's seconds that it has spared and not spent.
    pub credit: f64,
    /// It gives no answer before the first.
    pub audits: Audits,
    /// That of the latest request that was answered, for audits.
    pub last_selection: Option<Selection>,
    /// The values of its lifted columns that it has failed to answer for.
    declined: HashMap<Selection, Backoff>,
    pub tiles_at_once: usize,
    /// The origin could not fill one tile of this width. It is tried again after an hour.
    pub too_wide: Option<Duration>,
    /// Why it was last given up.
    refusal: Option<String>,
    pub backoff: Backoff,
}

impl<P> Default for View<P> {
    fn default() -> Self {
        Self {
            plan: None,
            confirmed: Timestamp::EPOCH,
            tiles: Tiles::default(),
            ranges: Vec::new(),
            credit: 0.0,
            audits: Audits::default(),
            last_selection: None,
            declined: HashMap::default(),
            tiles_at_once: 1,
            too_wide: None,
            refusal: None,
            backoff: Backoff::default(),
        }
    }
}

fn until(span: Span, end: Timestamp) -> Span {
    span.intersect(Span::before(end))
}

impl Range {
    fn is_like(&self, span: Span, now: Timestamp) -> bool {
        let (own, other) = (until(self.span, now), until(span, now));
        own.intersect(other).length() * 5 >= own.hull(other).length() * 4
    }

    /// The origin's time that each request is spared.
    fn gain(&self) -> f64 {
        self.demand.origin_secs().unwrap_or(0.0) - self.served_secs.unwrap_or(0.0)
    }
}

impl<P> View<P> {
    fn range(&mut self, span: Span, now: Timestamp) -> &mut Range {
        let known = self.ranges.iter().position(|range| range.is_like(span, now));
        let range = known.map(|position| self.ranges.remove(position));
        self.ranges.truncate(MOST_RANGES - 1);
        let demand = Demand::default();
        let new = Range { span, asked: now, demand, served_secs: None, advances: 0 };
        self.ranges.insert(0, range.unwrap_or(new));
        &mut self.ranges[0]
    }

    pub fn pin(
        &mut self,
        asked: &Asked,
        narrow: impl FnOnce(&P) -> Option<Narrowing>,
        now: Timestamp,
    ) -> Option<Pinned<P>> {
        let selection = &asked.query.selection;
        if self.declined.get(selection).is_some_and(|backoff| backoff.is_paused(now)) {
            return None;
        }
        let range = self.range(asked.inner, now);
        (range.span, range.asked) = (asked.inner, now);
        range.demand.note_read(now, Steps::at(now));
        let reads_per_second = range.demand.reads_per_second(now);
        let pays = range.gain() > 0.0 || self.credit > 0.0;
        let plan = self.plan.clone().filter(|_| pays && !self.backoff.is_paused(now))?;
        let narrowing = narrow(&plan).filter(|_| self.audits.has_begun())?;

        let places = self.tiles.cover(asked.inner, now);
        let covered = Spans::from_iter(places.iter().map(|place| place.span()));
        let length = places.iter().fold(Duration::ZERO, |all, place| all + place.width);
        let gaps = covered.gaps(Span::ALL);
        if length * 2 < until(asked.inner, now).length() || gaps.len() > MOST_GAPS {
            return None;
        }
        let tiles = places.iter().map(|place| &self.tiles.held()[place]);
        let as_of = places.iter().map(|place| self.tiles.as_of(*place)).min()??;
        let first = places.iter().min_by_key(|place| place.span().start)?;
        let first_rows = self.tiles.held()[first].print.rows() as f64;
        self.audits.note_answer();
        Some(Pinned {
            plan,
            selection: selection.clone(),
            narrowing,
            tiles: tiles.map(|tile| Arc::clone(&tile.rows)).collect(),
            gaps,
            as_of,
            reads_per_second,
            first_rows_per_second: first_rows / first.width.secs_f64(),
        })
    }

    /// Returns what the request costs the origin without a view, unless it has failed.
    pub fn note(
        &mut self,
        asked: &Asked,
        outcome: Outcome,
        now: Timestamp,
    ) -> Option<std::time::Duration> {
        let range = self.range(asked.inner, now);
        let earned = match outcome {
            Outcome::Failed => {
                self.backoff.fail(now);
                return None;
            }
            Outcome::Forwarded(took) => {
                range.demand.note_origin_time(took.as_secs_f64());
                range.advances = range.advances.saturating_add(1);
                took.as_secs_f64()
                    * if range.advances > MOST_ADVANCES { TRIAL_SHARE } else { ADVANCE }
            }
            Outcome::Served(took) => {
                // A slow answer may only have waited for its turn.
                let secs = took.as_secs_f64();
                let blended = range.served_secs.map_or(secs, |known| known * 0.8 + secs * 0.2);
                range.served_secs = Some(secs.min(blended));
                range.gain()
            }
        };
        let secs = range.demand.origin_secs();
        self.earn(earned);
        if self.last_selection.as_ref() != Some(&asked.query.selection) {
            self.last_selection = Some(asked.query.selection.clone());
        }
        secs.map(std::time::Duration::from_secs_f64)
    }

    /// A value that the origin refuses, or that has nothing to estimate, must not pause the others.
    pub fn decline(&mut self, selection: &Selection, now: Timestamp) {
        if self.declined.len() < MOST_DECLINED || self.declined.contains_key(selection) {
            self.declined.entry(selection.clone()).or_default().fail(now);
        } else {
            self.backoff.fail(now);
        }
    }

    pub fn earn(&mut self, secs: f64) {
        let costs = self.ranges.iter().filter_map(|range| range.demand.origin_secs());
        self.credit = (self.credit + secs).min((costs.sum::<f64>() * MOST_CREDIT).max(1.0));
    }

    /// Says whether it is still asked for at all.
    pub fn tidy(&mut self, now: Timestamp) -> bool {
        self.too_wide.take_if(|_| now - self.backoff.resumes > OLD_BOUND);
        self.declined.retain(|_, backoff| !backoff.is_long_over(now));
        self.ranges.retain_mut(|range| range.demand.forget_old(now));
        !self.ranges.is_empty()
    }

    fn repeating(&self, now: Timestamp) -> impl Iterator<Item = &Range> {
        self.ranges.iter().filter(move |range| range.demand.repeats(now))
    }

    pub fn is_in_use(&self, now: Timestamp) -> bool {
        !self.backoff.is_paused(now) && self.repeating(now).next().is_some()
    }

    pub fn may_spend(&self, now: Timestamp) -> bool {
        self.is_in_use(now) && self.credit > 0.0
    }

    /// The origin's time that it spares, a second.
    pub fn spared(&self, now: Timestamp) -> f64 {
        let of = |range: &Range| range.gain().max(0.0) * range.demand.reads_per_second(now);
        self.repeating(now).map(of).sum()
    }

    /// For its ranges as they were asked, and as they will be if they follow the clock. Rows that
    /// may still be on their way are left to each request.
    pub fn wanted(&self, now: Timestamp) -> BTreeSet<Place> {
        let places = self.repeating(now).flat_map(|Range { span, asked, .. }| {
            [Duration::ZERO, now - *asked, now - *asked + LEAD].into_iter().flat_map(move |shift| {
                let moved = until(Span::new(span.start + shift, span.end + shift), now - UNSETTLED);
                Place::ideal(moved, until(*span, *asked).length(), self.too_wide)
            })
        });
        places.collect()
    }

    /// Those of [`Self::wanted`] that its latest requests could have read.
    pub fn wanted_now(&self, now: Timestamp) -> Vec<Place> {
        let of = |Range { span, asked, .. }: &Range| {
            let settled = until(*span, *asked - UNSETTLED);
            Place::ideal(settled, until(*span, *asked).length(), self.too_wide)
        };
        self.repeating(now).flat_map(of).collect()
    }

    pub fn standing(&self, now: Timestamp) -> Standing {
        match &self.refusal {
            _ if self.repeating(now).next().is_none() => Standing::NotRepeating,
            Some(cause) if self.plan.is_none() => Standing::GivenUp(cause.clone()),
            _ if self.backoff.is_paused(now) => Standing::Paused,
            _ if self.credit <= 0.0 => Standing::NotWorthUpkeep,
            _ if self.plan.is_none() => Standing::AwaitingViews,
            _ => Standing::KeptUp,
        }
    }

    /// The tiles that answer its latest range.
    pub fn sample(&self, now: Timestamp) -> Vec<Place> {
        let latest = self.repeating(now).next();
        latest.map(|range| self.tiles.cover(range.span, now)).unwrap_or_default()
    }

    pub fn latest_span(&self, now: Timestamp) -> Option<Span> {
        self.ranges.first().map(|range| until(range.span, now))
    }

    pub fn reset(&mut self) {
        *self = Self {
            ranges: std::mem::take(&mut self.ranges),
            credit: self.credit,
            ..Self::default()
        };
    }

    /// Its requests are forwarded, for twice as long each time. Says whether that is news.
    pub fn give_up(&mut self, now: Timestamp, cause: &str) -> bool {
        let backoff = self.backoff;
        self.reset();
        (self.backoff, self.refusal) = (backoff, Some(cause.to_owned()));
        self.backoff.fail(now)
    }
}
