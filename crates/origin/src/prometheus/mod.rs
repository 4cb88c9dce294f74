//! A server with Prometheus's API as the origin.

mod api;
mod book;
mod fingerprint;
mod foreign;
mod head;
mod head_demand;
mod pinned;
mod recheck;
mod recipe;
mod report;
mod setup;
mod track;
mod upkeep;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use panewise_engine::{Clock, Route};
use panewise_model::{Duration, Grid, Steps, Timestamp, View};
use panewise_promql::Query;
use parking_lot::{Mutex, MutexGuard};

pub use self::book::Lane;
use self::book::{Book, Fetch};
use self::head::Head;
pub use self::head::Sent;
pub use self::pinned::Pinned;
use self::recipe::Recipe;
use crate::{Connection, OriginError, Tally, Upstream};

/// A range query.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub text: &'a str,
    pub query: &'a Arc<Query>,
    pub steps: Steps,
}

/// What the same panel would ask for at another range.
pub struct Zoom {
    pub text: String,
    pub query: Arc<Query>,
    pub grid: Grid,
    pub range: Duration,
}

pub struct Prometheus {
    pub upstream: Upstream,
    pub tally: Tally,
    book: Mutex<Book>,
    head: OnceLock<Head>,
    clock: Arc<dyn Clock>,
}

impl Prometheus {
    pub fn new(connection: Connection, clock: Arc<dyn Clock>) -> Result<Self, OriginError> {
        let upstream = Upstream::new(connection, api::PROBE)?;
        Ok(Self {
            upstream,
            tally: Tally::default(),
            book: Mutex::default(),
            head: OnceLock::new(),
            clock,
        })
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        let mut book = self.book.lock();
        book.follow(self.upstream.term());
        book
    }

    /// Only step views count. Each is filled once requests show that it pays.
    pub fn set_views(&self, views: Vec<View>, memory_budget: u64) {
        let mut book = self.book();
        book.memory_budget = Some(usize::try_from(memory_budget).unwrap_or(usize::MAX));
        book.set_views(views);
    }

    /// Whether queries that read the metric have come lately, and none of them often enough for upkeep.
    pub fn is_seldom_read(&self, metric: &str) -> bool {
        let (book, now) = (self.book(), self.clock.now());
        let mut readers = book.seen.values().filter(|seen| seen.reads(metric, now)).peekable();
        readers.peek().is_some() && readers.all(|seen| !seen.demand.repeats(now))
    }

    pub fn memory_bytes(&self) -> usize {
        self.book().heap_bytes()
    }

    /// Counts the request as demand, and pins its answer if views hold that within its bounds.
    ///
    /// If `may_wait`, slots that they lack are fetched first, where that is much less work for the
    /// origin than the request itself.
    pub async fn answer(&self, asked: &Asked<'_>, may_wait: bool) -> Option<Pinned> {
        if let Some(seen) = self.book().seen(asked) {
            seen.demand.note_read(self.clock.now(), asked.steps);
        }
        let recipe = match self.pin(asked) {
            Ok(pinned) => return Some(pinned),
            Err(recipe) => recipe.filter(|_| may_wait)?,
        };
        let turns = self.book().worth_completing(asked, &recipe, self.clock.now())?;
        for (part, turn) in recipe.parts().into_iter().zip(turns) {
            let _turn = turn.lock().await;
            let slots = self.book().tracks.get(&part.track)?.lacking(part.span(), self.clock.now());
            if let Some(slots) = slots {
                self.fetch(Fetch { track: part.track.clone(), slots }).await.ok()?;
            }
        }
        self.pin(asked).ok().map(|pinned| pinned.by_route(Route::Mixed))
    }

    /// Fails with the recipe that is kept up for the request, if there is one.
    fn pin(&self, asked: &Asked<'_>) -> Result<Pinned, Option<Recipe>> {
        let mut book = self.book();
        let (now, strikes) = (self.clock.now(), book.seen(asked).ok_or(None)?.strikes);
        let mut kept_up = None;
        for recipe in book.recipes(asked, strikes, now).0 {
            match Pinned::new(asked, recipe, &book.tracks, now) {
                Ok(mut pinned) => {
                    let audits = &mut book.seen(asked).ok_or(None)?.audits;
                    audits.note_answer();
                    pinned.wants_audit = audits.is_due();
                    return Ok(pinned);
                }
                Err(recipe) => {
                    kept_up = kept_up.filter(|it| !book.is_declined(it)).or(Some(recipe))
                }
            }
        }
        Err(kept_up)
    }

    /// How long the origin took to answer the request itself.
    pub fn note_origin_time(&self, asked: &Asked<'_>, took: std::time::Duration) {
        if let Some(seen) = self.book().seen(asked) {
            seen.demand.note_origin_time(took.as_secs_f64());
        }
    }

    /// They are filled ahead, as far as a small part of what the query spares the origin goes.
    pub fn note_zooms(&self, asked: &Asked<'_>, mut zooms: Vec<Zoom>) {
        zooms.sort_by_key(|zoom| zoom.range);
        if let Some(seen) = self.book().seen(asked) {
            seen.zooms = zooms;
        }
    }

    /// Takes the outcome of comparing an answer with the origin's. A mismatch withdraws its range.
    pub fn note_audit(&self, asked: &Asked<'_>, matched: bool) {
        self.tally.audits.fetch_add(1, Ordering::Relaxed);
        self.tally.mismatches.fetch_add((!matched).into(), Ordering::Relaxed);
        let mut book = self.book();
        let Some(seen) = book.seen(asked) else { return };
        let strikes = seen.strikes;
        seen.note_audit(matched);
        for recipe in book.recipes(asked, strikes, self.clock.now()).0.iter().filter(|_| !matched) {
            for part in recipe.parts() {
                if let Some(track) = book.tracks.get_mut(&part.track) {
                    track.freshness.withdraw(part.span());
                }
            }
        }
    }

    /// Steps after this may rightly differ between an answer and a later one of the origin's.
    pub fn settled_until(as_of: Timestamp) -> Timestamp {
        as_of - crate::freshness::UNSETTLED
    }
}
