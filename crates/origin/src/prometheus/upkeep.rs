//! The fetches that keep tracks within their bounds, and their pace.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use panewise_engine::Supply;
use panewise_model::{Steps, Timestamp};

use super::api::{Dialect, Rows};
use super::book::Fetch;
use super::track::FEW_SLOTS;
use super::{Lane, Prometheus, foreign};
use crate::OriginError;
use crate::freshness::{RECENT_BOUND, UNSETTLED};
use crate::upstream::Term;

const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_PAUSE: Duration = Duration::from_millis(100);

impl Prometheus {
    /// Runs until it is dropped.
    pub async fn keep_up(&self) {
        let reviewing = async {
            loop {
                self.review().await;
                tokio::time::sleep(REVIEW_INTERVAL).await;
            }
        };
        let watching = async {
            loop {
                tokio::time::sleep(REVIEW_INTERVAL).await;
                self.upstream.fail_over(self.upstream.term()).await;
            }
        };
        let fetching = async |lane| {
            loop {
                let started = Instant::now();
                let has_fetched = self.fetch_next(lane).await;
                // Leaves the origin a gap for other clients, even where it has one query slot.
                tokio::time::sleep(if has_fetched { started.elapsed() / 10 } else { IDLE_PAUSE })
                    .await;
            }
        };
        let advancing = async {
            loop {
                self.advance_head().await;
                tokio::time::sleep(IDLE_PAUSE).await;
            }
        };
        tokio::join!(reviewing, watching, advancing, fetching(Lane::Tail), fetching(Lane::History));
    }

    /// Decides from the latest requests what is to be kept up.
    pub async fn review(&self) {
        let (term, now) = (self.upstream.term(), self.clock.now());
        let needs_dialect = {
            let book = self.book();
            book.seen.values().any(|seen| seen.demand.repeats(now))
                && book.dialect.is_none_or(|(_, asked)| now - asked > RECENT_BOUND)
        };
        if needs_dialect && let Ok(dialect) = self.upstream.dialect(term).await {
            let mut book = self.book();
            if book.term == term {
                book.dialect = Some((dialect, now));
            }
        }
        if let Err(error) = self.book().review(self.clock.now()) {
            tracing::error!("could not tidy the views: {error}");
        }
    }

    /// Says whether a fetch was due.
    pub async fn fetch_next(&self, lane: Lane) -> bool {
        // Before any fetch, so that it can vouch for that.
        if lane == Lane::History && self.check_next().await {
            return true;
        }
        let Some(fetch) = self.book().next_fetch(lane, self.clock.now()) else { return false };
        let turn = self.book().tracks.get(&fetch.track).map(|track| track.turn.clone());
        let _turn = match turn.filter(|_| lane == Lane::Tail) {
            Some(turn) => Some(turn.lock_owned().await),
            None => None,
        };
        // The failure is logged, and the track backs off.
        let _ = self.fetch(fetch).await;
        true
    }

    pub(super) fn secs_since(&self, start: Timestamp) -> f64 {
        (self.clock.now() - start).secs_f64().max(0.0)
    }

    /// A range query of Panewise's own, counted.
    pub(super) async fn ask_range(
        &self,
        term: Term,
        expression: &str,
        steps: Steps,
    ) -> Result<Rows, OriginError> {
        let started = Instant::now();
        let is_foreign = matches!(self.book().dialect, Some((Dialect::Foreign, _)));
        let rows = if is_foreign {
            let asked = foreign::padded(steps, self.clock.now());
            let rows = self.upstream.range(term, expression, asked).await;
            rows.map(|rows| foreign::crop(rows, asked, steps))
        } else {
            self.upstream.range(term, expression, steps).await
        };
        self.tally.fills.fetch_add(1, Ordering::Relaxed);
        self.tally.failures.fetch_add(rows.is_err().into(), Ordering::Relaxed);
        self.tally.upkeep_micros.fetch_add(started.elapsed().as_micros() as u64, Ordering::Relaxed);
        rows
    }

    /// A fetch that fails or may be partial leaves its slots as they were.
    pub(super) async fn fetch(&self, fetch: Fetch) -> Result<(), OriginError> {
        let (term, now) = (self.upstream.term(), self.clock.now());
        let (expression, steps) = (&fetch.track.source.expression, fetch.steps());
        let is_newest = steps.last() >= now - UNSETTLED && steps.count as i64 <= 2 * FEW_SLOTS;
        let from_head = is_newest.then(|| self.rows_from_head(expression, steps)).flatten();
        // The head's cut may not have moved since it gave these slots.
        let from_head = from_head.filter(|(_, cut)| {
            self.book()
                .tracks
                .get(&fetch.track)
                .is_some_and(|track| track.freshness.as_of(steps.last()) < Some(*cut))
        });
        let (rows, as_of, took) = match from_head {
            Some((rows, cut)) => (Ok(rows), cut, None),
            None => {
                (self.ask_range(term, expression, steps).await, now, Some(self.secs_since(now)))
            }
        };
        if let Some(took) = took.map(Duration::from_secs_f64) {
            self.note_fill(&fetch, took, rows.as_ref().err());
            if is_newest {
                self.note_spared_time(expression, took);
            }
        }

        let mut book = self.book();
        let is_current = book.term == term;
        let Some(track) = book.tracks.get_mut(&fetch.track).filter(|_| is_current) else {
            return Ok(());
        };
        let stored = rows.and_then(|rows| {
            let (series, values) = (&rows.series[..], &rows.values[..]);
            let supply =
                Supply { first_slot: fetch.slots.start, slots: steps.count, series, values };
            took.inspect(|took| track.note_fetch(supply, *took, now));
            track.store(supply, as_of).map_err(|error| OriginError::Unusable(error.to_string()))
        });
        if let Err(error) = &stored {
            tracing::warn!("could not fetch {expression}: {error}");
            let was_too_much = !matches!(error, OriginError::Unreachable(_));
            track.back_off(self.clock.now(), was_too_much.then_some(steps.count as i64));
        }
        stored
    }
}
