//! A request's hold on the tracks that answer it, which needs no lock.

use std::sync::Arc;

use foldhash::HashMap;
use panewise_engine::{Answer, Recorded, Route};
use panewise_model::{Steps, Timestamp};
use panewise_promql::{Error, Query, Reply};
use panewise_summary::is_absent;

use super::Asked;
use super::recipe::{Part, Recipe, Way};
use super::track::{Track, TrackId};
use crate::freshness::UNSETTLED;

pub struct Pinned {
    query: Arc<Query>,
    steps: Steps,
    recipe: Recipe,
    /// For each part.
    recorded: Vec<Recorded>,
    route: Route,
    /// The answer holds all new data that the origin had at this time.
    pub as_of: Timestamp,
    /// Whether it is this answer's turn to be compared with the origin's.
    pub wants_audit: bool,
}

impl Pinned {
    /// Gives the recipe back if some slot is missing or past its bound.
    pub(super) fn new(
        asked: &Asked<'_>,
        recipe: Recipe,
        tracks: &HashMap<TrackId, Track>,
        now: Timestamp,
    ) -> Result<Self, Recipe> {
        // Parts that had settled when they were fetched lack no new data, and so count last.
        let mut as_of = (true, now);
        let pin = |part: &Part| {
            let track = tracks
                .get(&part.track)
                .filter(|track| track.lacking(part.span(), now).is_none())?;
            let fetched = track.freshness.as_of(part.span().last())?;
            as_of = as_of.min((part.span().last() < fetched - UNSETTLED, fetched));
            track.recording.pin(&part.leaf()).filter(|recorded| recorded.holes.is_empty())
        };
        let recorded = recipe.parts().into_iter().map(pin).collect::<Option<_>>();
        let may_overflow = |way: &Way| matches!(way, Way::Average([sum, _]) if tracks.get(&sum.track).is_some_and(|track| track.has_huge_values));
        match (recorded, &recipe) {
            (_, Recipe::Leaves(ways)) if ways.iter().any(may_overflow) => Err(recipe),
            (None, _) => Err(recipe),
            (Some(recorded), _) => {
                let (query, steps, route) = (Arc::clone(asked.query), asked.steps, Route::Summary);
                Ok(Self {
                    query,
                    steps,
                    recipe,
                    recorded,
                    route,
                    as_of: as_of.1,
                    wants_audit: false,
                })
            }
        }
    }

    pub(super) fn by_route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// An error is the origin's to word, so the request is then forwarded.
    pub fn evaluate(self) -> Result<Reply, Error> {
        let parts = self.recipe.parts().into_iter().zip(self.recorded);
        let answers = parts.map(|(part, recorded)| recorded.answer(&part.leaf()));
        let mut answers = answers.collect::<Result<Vec<_>, _>>()?;
        let Recipe::Leaves(ways) = &self.recipe else {
            return Ok(Reply::of_series(self.steps, answers.swap_remove(0), self.route));
        };
        let mut answers = answers.into_iter();
        let leaves = ways.iter().filter_map(|way| match way {
            Way::Direct(_) => answers.next(),
            Way::Average(_) => Some(average(answers.next()?, &answers.next()?)),
        });
        self.query.range_above(self.steps, leaves.collect(), self.route)
    }
}

/// Both come from the same fetches, so they have the same groups and gaps.
fn average(mut sums: Answer, counts: &Answer) -> Answer {
    for (sum, count) in sums.measures[0].iter_mut().zip(&counts.measures[0]) {
        *sum = if is_absent(*sum) { *sum } else { *sum / count };
    }
    sums
}
