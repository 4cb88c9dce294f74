//! One view's tiles: wide ones in the middle of a range, and narrow ones towards its ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use panewise_model::{Coverage, Duration, Grid, Span, Spans, Timestamp};

use super::{Changes, Print, Rows};
use crate::freshness::{Freshness, OLD_BOUND, UNSETTLED_BOUND};

const WIDTH_SECS: [i64; 8] = [10, 60, 600, 3_600, 21_600, 86_400, 8 * 86_400, 64 * 86_400];
/// The edges that are left to the origin are about this small a part of a range.
const FINEST_PARTS: i64 = 1_000;
/// A late row must not cost much of a range.
const FEWEST_PARTS: i64 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub width: Duration,
    pub slot: i64,
}

pub struct Tile {
    pub rows: Arc<Rows>,
    pub print: Print,
    bytes: usize,
    /// When the origin last read its rows.
    read: Timestamp,
}

#[derive(Default)]
pub struct Tiles {
    held: BTreeMap<Place, Tile>,
    levels: BTreeMap<Duration, Level>,
    is_prompt: bool,
}

/// What is known of the tiles of one width.
struct Level {
    /// Dirty where rows may have changed, until fingerprints have told.
    coverage: Coverage,
    /// Each tile holds every change before its time here.
    freshness: Freshness,
}

impl Default for Level {
    fn default() -> Self {
        Self { coverage: Coverage::without(Span::ALL), freshness: Freshness::default() }
    }
}

fn widths() -> impl DoubleEndedIterator<Item = Duration> {
    WIDTH_SECS.into_iter().map(Duration::from_secs)
}

/// Takes what `has` offers of each width's slots, widest first.
fn lay<I: Iterator<Item = Place>>(
    span: Span,
    widths: impl DoubleEndedIterator<Item = Duration>,
    has: impl Fn(Place, Place) -> I,
) -> Vec<Place> {
    let (mut laid, mut covered) = (Vec::new(), Spans::default());
    for width in widths.rev() {
        for gap in covered.gaps(span) {
            let slots = Grid::new(width, Duration::ZERO).slots_within(gap);
            let [first, end] = [slots.start, slots.end.max(slots.start)];
            for place in has(Place { width, slot: first }, Place { width, slot: end }) {
                covered.insert(place.span());
                laid.push(place);
            }
        }
    }
    laid
}

impl Place {
    pub fn span(self) -> Span {
        Grid::new(self.width, Duration::ZERO).span(self.slot..self.slot + 1)
    }

    /// Those that suit `span`, in a request for `length`, and are narrower than `too_wide`.
    pub fn ideal(span: Span, length: Duration, too_wide: Option<Duration>) -> Vec<Self> {
        let finest = widths().rfind(|width| *width * FINEST_PARTS <= length).unwrap_or_default();
        let suits = |width: &Duration| {
            *width >= finest
                && *width * FEWEST_PARTS <= length
                && too_wide.is_none_or(|limit| *width < limit)
        };
        lay(span, widths().filter(suits), |first, end| {
            (first.slot..end.slot).map(move |slot| Self { slot, ..first })
        })
    }
}

/// The places' times, with neighbours joined.
pub fn spans_of(places: &[Place]) -> Vec<Span> {
    Spans::from_iter(places.iter().map(|place| place.span())).within(Span::ALL).collect()
}

impl Tiles {
    pub fn held(&self) -> &BTreeMap<Place, Tile> {
        &self.held
    }

    pub fn insert(&mut self, place: Place, rows: Rows, print: Print, as_of: Timestamp) {
        let bytes = rows.heap_bytes() + size_of::<Tile>();
        self.held.insert(place, Tile { rows: Arc::new(rows), print, bytes, read: as_of });
        self.compare(place, print, as_of);
    }

    /// With the origin's fingerprint. Says whether the tile had to go.
    pub fn compare(&mut self, place: Place, print: Print, as_of: Timestamp) -> bool {
        let Some(tile) = self.held.get_mut(&place) else { return false };
        if tile.print != print {
            self.retain(|other| other != place);
            return true;
        }
        let level = self.levels.entry(place.width).or_default();
        tile.read = as_of;
        level.coverage.mark_complete(place.span());
        level.freshness.record(place.span(), as_of);
        false
    }

    fn retain(&mut self, keeps: impl Fn(Place) -> bool) {
        for (place, _) in self.held.extract_if(.., |place, _| !keeps(*place)) {
            let level = self.levels.entry(place.width).or_default();
            level.coverage.mark_missing(place.span());
            level.freshness.withdraw(place.span());
        }
    }

    pub fn as_of(&self, place: Place) -> Option<Timestamp> {
        self.levels.get(&place.width)?.freshness.as_of(place.span().start)
    }

    fn is_fresh(&self, place: Place, time: Timestamp) -> bool {
        let is_within_bound = |level: &Level| level.freshness.stale(place.span(), time).is_empty();
        match self.as_of(place).map(|as_of| time - as_of) {
            Some(age) if (Duration::ZERO..=UNSETTLED_BOUND).contains(&age) => true,
            _ => !self.is_prompt && self.levels.get(&place.width).is_some_and(is_within_bound),
        }
    }

    /// The tiles inside `span` that are within their bound.
    pub fn cover(&self, span: Span, now: Timestamp) -> Vec<Place> {
        lay(span, widths(), |first, end| {
            self.held
                .range(first..end)
                .map(|(place, _)| *place)
                .filter(|it| self.is_fresh(*it, now))
        })
    }

    /// The tiles to compare, each with its time and whether half of its bound has passed.
    pub fn suspects(&self, now: Timestamp) -> impl Iterator<Item = (Place, Timestamp, bool)> {
        self.held.keys().filter_map(move |place| {
            let is_dirty = self.levels.get(&place.width)?.coverage.dirty().overlaps(place.span());
            let as_of = self.as_of(*place).filter(|_| is_dirty)?;
            Some((*place, as_of, !self.is_fresh(*place, now + (now - as_of) + Duration::TICK)))
        })
    }

    /// `asked` is when the origin was asked for the changes.
    pub fn apply(&mut self, changes: &Changes, asked: Timestamp) {
        self.is_prompt = changes.is_prompt;
        self.retain(|place| !changes.dirty.overlaps(place.span()));
        for (place, tile) in &self.held {
            let (Level { coverage, freshness }, span) =
                (self.levels.entry(place.width).or_default(), place.span());
            // Now and then each is compared anyway, in case a report has missed something.
            let is_overdue = !(Duration::ZERO..OLD_BOUND).contains(&(asked - tile.read));
            if is_overdue || changes.suspect.overlaps(span) {
                coverage.mark_dirty(span);
            }
            let as_of = asked - changes.lag;
            if coverage.is_complete(span) && freshness.as_of(span.start) < Some(as_of) {
                freshness.record(span, as_of);
            }
        }
    }

    /// The widest of the wanted places that have no tile, newest first. Once there are none, the
    /// tiles that are not wanted go.
    pub fn missing(&mut self, wanted: &BTreeSet<Place>, most: usize) -> Vec<Place> {
        let missing = wanted.iter().rev().filter(|place| !self.held.contains_key(place));
        let mut missing = Vec::from_iter(missing.take(most).copied());
        match missing.first().copied() {
            Some(first) => missing.retain(|place| place.width == first.width),
            None => self.retain(|place| wanted.contains(&place)),
        }
        missing
    }

    pub fn heap_bytes(&self) -> usize {
        self.held.values().map(|tile| tile.bytes).sum()
    }
}
