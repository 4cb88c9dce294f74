//! One query's demand, its tiles, and its account of the origin's time.

use std::collections::BTreeSet;
use std::sync::Arc;

use panewise_model::{Duration, Span, Spans, Steps, Timestamp};

use super::tiles::{Place, Tiles};
use super::{Asked, Outcome, Pinned};
use crate::Standing;
use crate::demand::Demand;
use crate::freshness::{OLD_BOUND, UNSETTLED};

const MOST_RANGES: usize = 6;
const MOST_GAPS: usize = 16;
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
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
pub const AUDIT_INTERVAL: u32 = 100;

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
    pub tiles: Tiles,
    ranges: Vec<Range>,
    /// The origin's seconds that it has spared and not spent.
    pub credit: f64,
    /// Answers since the last audit. There are none before the first.
    pub unaudited: Option<u32>,
    pub tiles_at_once: usize,
    /// The origin could not fill one tile of this width. It is tried again after an hour.
    pub too_wide: Option<Duration>,
    /// Why it was last given up.
    refusal: Option<String>,
    pause: Duration,
    resumes: Timestamp,
}

impl<P> Default for View<P> {
    fn default() -> Self {
        Self {
            plan: None,
            tiles: Tiles::default(),
            ranges: Vec::new(),
            credit: 0.0,
            unaudited: None,
            tiles_at_once: 1,
            too_wide: None,
            refusal: None,
            pause: Duration::ZERO,
            resumes: Timestamp::MIN,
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

    pub fn pin(&mut self, asked: &Asked, now: Timestamp) -> Option<Pinned<P>> {
        let range = self.range(asked.inner, now);
        (range.span, range.asked) = (asked.inner, now);
        range.demand.note_read(now, Steps::at(now));
        let reads_per_second = range.demand.reads_per_second(now);
        let pays = range.gain() > 0.0 || self.credit > 0.0;
        let plan = self.plan.clone().filter(|_| pays && now >= self.resumes)?;

        let places = self.tiles.cover(asked.inner, now);
        let covered = Spans::from_iter(places.iter().map(|place| place.span()));
        let length = places.iter().fold(Duration::ZERO, |all, place| all + place.width);
        let gaps = covered.gaps(Span::ALL);
        if length * 2 < until(asked.inner, now).length() || gaps.len() > MOST_GAPS {
            return None;
        }
        let tiles = places.iter().map(|place| &self.tiles.held[place]);
        let as_of = tiles.clone().map(|tile| tile.as_of).min()?;
        let first = places.iter().min_by_key(|place| place.span().start)?;
        let first_rows = self.tiles.held[first].print.rows() as f64;
        self.unaudited = Some(self.unaudited?.saturating_add(1));
        Some(Pinned {
            plan,
            tiles: tiles.map(|tile| Arc::clone(&tile.rows)).collect(),
            gaps,
            as_of,
            reads_per_second,
            first_rows_per_second: first_rows / first.width.secs_f64(),
        })
    }

    pub fn note(&mut self, asked: &Asked, outcome: Outcome, now: Timestamp) {
        let range = self.range(asked.inner, now);
        let earned = match outcome {
            Outcome::Failed => return self.back_off(now),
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
        self.earn(earned);
    }

    pub fn earn(&mut self, secs: f64) {
        let costs = self.ranges.iter().filter_map(|range| range.demand.origin_secs());
        self.credit = (self.credit + secs).min((costs.sum::<f64>() * MOST_CREDIT).max(1.0));
    }

    /// Says whether it is still asked for at all.
    pub fn tidy(&mut self, now: Timestamp) -> bool {
        self.too_wide.take_if(|_| now - self.resumes > OLD_BOUND);
        self.ranges.retain_mut(|range| range.demand.forget_old(now));
        !self.ranges.is_empty()
    }

    fn repeating(&self, now: Timestamp) -> impl Iterator<Item = &Range> {
        self.ranges.iter().filter(move |range| range.demand.repeats(now))
    }

    pub fn is_in_use(&self, now: Timestamp) -> bool {
        now >= self.resumes && self.repeating(now).next().is_some()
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
            _ if now < self.resumes => Standing::Paused,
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

    pub fn back_off(&mut self, now: Timestamp) {
        // A failure long after the last one starts afresh.
        let last = if now - self.resumes > LONGEST_PAUSE { Duration::ZERO } else { self.pause };
        self.pause = (last * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.resumes = self.resumes.max(now + self.pause);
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
        let (pause, resumes) = (self.pause, self.resumes);
        self.reset();
        (self.pause, self.resumes, self.refusal) = (pause, resumes, Some(cause.to_owned()));
        self.back_off(now);
        self.pause == SHORTEST_PAUSE
    }
}
