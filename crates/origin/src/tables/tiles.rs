//! One view's tiles: wide ones in the middle of a range, and narrow ones towards its ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use panewise_model::{Duration, Grid, Span, Spans, Timestamp};

use super::{Changes, Print, Rows};
use crate::freshness::{OLD_BOUND, RECENT, RECENT_BOUND, UNSETTLED_BOUND};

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
    /// It holds every change before this.
    pub as_of: Timestamp,
    /// When the origin last read its rows.
    read: Timestamp,
    pub is_suspect: bool,
}

#[derive(Default)]
pub struct Tiles {
    pub held: BTreeMap<Place, Tile>,
    is_prompt: bool,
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

impl Tile {
    pub fn new(rows: Rows, print: Print, as_of: Timestamp) -> Self {
        let bytes = rows.heap_bytes() + size_of::<Self>();
        Self { rows: Arc::new(rows), print, bytes, as_of, read: as_of, is_suspect: false }
    }

    pub fn confirm(&mut self, as_of: Timestamp) {
        (self.as_of, self.read, self.is_suspect) = (as_of, as_of, false);
    }
}

impl Tiles {
    pub fn bound(&self, place: Place, now: Timestamp) -> Duration {
        match place.span().end > now - RECENT {
            _ if self.is_prompt => UNSETTLED_BOUND,
            true => RECENT_BOUND,
            false => OLD_BOUND,
        }
    }

    /// The tiles inside `span` that are within their bound.
    pub fn cover(&self, span: Span, now: Timestamp) -> Vec<Place> {
        // A wall clock that was set back leaves a tile's age unknown.
        let is_fresh = |(place, tile): &(&Place, &Tile)| {
            (Duration::ZERO..=self.bound(**place, now)).contains(&(now - tile.as_of))
        };
        lay(span, widths(), |first, end| {
            self.held.range(first..end).filter(&is_fresh).map(|(place, _)| *place)
        })
    }

    /// `asked` is when the origin was asked for the changes.
    pub fn apply(&mut self, changes: &Changes, asked: Timestamp) {
        self.is_prompt = changes.is_prompt;
        self.held.retain(|place, _| !changes.dirty.overlaps(place.span()));
        for (place, tile) in &mut self.held {
            // Now and then each is compared anyway, in case a report has missed something.
            let is_overdue = !(Duration::ZERO..OLD_BOUND).contains(&(asked - tile.read));
            tile.is_suspect |= is_overdue || changes.suspect.overlaps(place.span());
            if !tile.is_suspect {
                tile.as_of = tile.as_of.max(asked - changes.lag);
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
            None => self.held.retain(|place, _| wanted.contains(place)),
        }
        missing
    }

    pub fn heap_bytes(&self) -> usize {
        self.held.values().map(|tile| tile.bytes).sum()
    }
}
