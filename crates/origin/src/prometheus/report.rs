//! What the views hold and why a query is forwarded, for people to look at. It changes nothing.

use panewise_engine::ViewReport;
use panewise_model::{Span, Spans, Timestamp};

use super::book::Fetch;
use super::track::{Track, Upkeep};
use super::{Asked, Prometheus};
use crate::{FillRecord, OriginError, Standing};

impl Prometheus {
    pub fn standing(&self, asked: &Asked<'_>) -> Standing {
        let (mut book, now) = (self.book(), self.clock.now());
        let seen = book.seen.get(&(asked.text.to_owned(), asked.steps.grid()));
        let Some(strikes) = seen.filter(|it| it.demand.repeats(now)).map(|it| it.strikes) else {
            return Standing::NotRepeating;
        };
        let (recipes, _) = book.recipes(asked, strikes, now);
        let Some(recipe) = recipes.iter().find(|it| !book.is_declined(it)).or(recipes.first())
        else {
            return match strikes {
                _ if book.dialect.is_none() => Standing::AwaitingViews,
                0 => Standing::Unrecordable,
                _ => Standing::Mismatched,
            };
        };
        let tracks = recipe.parts().into_iter().map(|part| book.tracks.get(&part.track));
        match tracks.collect::<Option<Vec<_>>>() {
            None => Standing::AwaitingViews,
            Some(tracks) if tracks.iter().any(|track| track.is_paused(now)) => Standing::Paused,
            Some(tracks) if tracks.iter().any(|track| track.upkeep == Upkeep::None) => {
                Standing::NotWorthUpkeep
            }
            Some(_) => Standing::KeptUp,
        }
    }

    /// The seconds that the origin takes to answer it, if it has lately.
    pub fn origin_secs(&self, asked: &Asked<'_>) -> Option<f64> {
        self.book().seen.get(&(asked.text.to_owned(), asked.steps.grid()))?.demand.origin_secs()
    }

    pub fn view_reports(&self) -> Vec<ViewReport> {
        let now = self.clock.now();
        self.book().tracks.values().map(|track| report(track, now)).collect()
    }

    pub(super) fn note_fill(
        &self,
        fetch: &Fetch,
        took: std::time::Duration,
        error: Option<&OriginError>,
    ) {
        self.tally.recent_fills.note(FillRecord {
            at: self.clock.now(),
            expression: fetch.track.source.expression.clone(),
            slots: fetch.track.grid.span(fetch.slots.clone()),
            took,
            error: error.map(ToString::to_string),
        });
    }
}

fn report(track: &Track, now: Timestamp) -> ViewReport {
    let (held, past) = (track.recording.report(), Span::new(Timestamp::EPOCH, now));
    let (grid, stale) = (track.recording.grid(), track.freshness.stale(past, now));
    // A slot is as fresh as its first instant.
    let slots = |span: Span| grid.span(grid.next_slot(span.start)..grid.next_slot(span.end));
    let stale: Spans = stale.within(past).map(slots).collect();
    let complete: Spans = stale.gaps(past).into_iter().collect();
    let outdated = held.complete.within(past).flat_map(|span| stale.within(span)).collect();
    ViewReport {
        wanted: track.want.slots.within(past).collect(),
        complete,
        outdated,
        is_kept_up: track.upkeep == Upkeep::Whole,
        ..held
    }
}
