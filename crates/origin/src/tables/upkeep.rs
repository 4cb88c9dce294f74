//! Follows changes, compares fingerprints, fills tiles and audits them: one request at a time.
//!
//! That order is what keeps tiles right. No report of a change can arrive while a fill is under way,
//! so a change that a fill has missed is always reported after its tile is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use panewise_model::{Duration, Span, Timestamp};

use super::tiles::{Place, spans_of};
use super::variables::Narrowing;
use super::view::View;
use super::{Query, Result, Rows, Selection, Source, System, Tables};
use crate::audits::Audits;
use crate::freshness::UNSETTLED_BOUND;
use crate::{FillRecord, OriginError, count};

const ROUND: std::time::Duration = std::time::Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Checks, and then fills, are begun for this long in a round.
const TURN: std::time::Duration = std::time::Duration::from_millis(1_500);
const QUICK_FILL_SECS: f64 = 0.5;
const MOST_TILES_AT_ONCE: usize = 64;
const TILES_A_CHECK: usize = 12;
/// Of what views spare, this much goes into finding changes sooner than their bound asks.
const EAGER_SHARE: f64 = 0.02;

/// What upkeep remembers between rounds.
pub struct Memory<S: System> {
    sources: HashMap<Source, Watched<S::Watch>>,
    /// When each selection may next be checked ahead of its bound.
    eager: HashMap<Selection, Timestamp>,
    last_round: Option<Timestamp>,
}

#[derive(Default)]
struct Watched<W> {
    watch: W,
    /// `None` while the origin does not tell.
    schema: Option<String>,
    polled: Timestamp,
}

impl<S: System> Default for Memory<S> {
    fn default() -> Self {
        Self { sources: HashMap::default(), eager: HashMap::default(), last_round: None }
    }
}

impl<S: System> Tables<S> {
    pub async fn keep_up(&self) {
        let mut memory = Memory::default();
        loop {
            if self.round(&mut memory).await {
                tokio::time::sleep(ROUND).await;
            }
        }
    }

    /// Says whether it got to every view.
    pub async fn round(&self, memory: &mut Memory<S>) -> bool {
        let (mut queries, unmeasured) = (self.tidy(memory), self.unmeasured());
        let mut sources = HashSet::from_iter(queries.iter().map(|query| &query.selection.source));
        sources.extend(unmeasured.as_ref().map(|it| &it.source));
        for source in sources {
            self.poll(source, memory.sources.entry(source.clone()).or_default()).await;
        }
        queries.retain(|query| memory.sources[&query.selection.source].schema.is_some());
        if let Some(unmeasured) = unmeasured {
            let is_followed = memory.sources[&unmeasured.source].schema.is_some();
            self.measure_column(unmeasured, is_followed).await;
        }

        let started = Instant::now();
        for selection in HashSet::from_iter(queries.iter().map(|query| &query.selection)) {
            self.recheck(selection, memory.eager.entry(selection.clone()).or_default(), started)
                .await;
        }
        let started = Instant::now();
        while let Some(query) = queries.pop().filter(|_| started.elapsed() < TURN) {
            match self.advance(&query).await {
                Ok(true) => queries.insert(0, query),
                Ok(false) => {}
                Err(error) => self.fail(&error, |failed| *failed == query),
            }
        }
        started.elapsed() < TURN
    }

    /// Returns the queries that may cost the origin something, with the most credit last.
    fn tidy(&self, memory: &mut Memory<S>) -> Vec<Query> {
        let (mut views, now) = (self.views.lock(), self.now());
        views.retain(|_, view| view.tidy(now));
        let selections = HashSet::from_iter(views.keys().map(|query| &query.selection));
        let sources = HashSet::from_iter(selections.iter().map(|selection| &selection.source));
        memory.sources.retain(|source, _| sources.contains(source));
        memory.eager.retain(|selection, _| selections.contains(selection));

        let elapsed = memory.last_round.replace(now).map_or(0.0, |last| (now - last).secs_f64());
        let mut used = Vec::from_iter(views.iter_mut().filter(|(_, view)| view.is_in_use(now)));
        let share = self.budget.allowance * elapsed.max(0.0) / used.len().max(1) as f64;
        used.iter_mut().for_each(|(_, view)| view.earn(share));
        used.retain(|(_, view)| view.may_spend(now));
        used.sort_by(|a, b| a.1.credit.total_cmp(&b.1.credit));
        used.into_iter().map(|(query, _)| query.clone()).collect()
    }

    fn each_view(&self, is_meant: impl Fn(&Query) -> bool, work: impl FnMut(&mut View<S::Plan>)) {
        let mut views = self.views.lock();
        views.iter_mut().filter(|(query, _)| is_meant(query)).map(|(_, view)| view).for_each(work);
    }

    /// The views that are in use share the time that it takes.
    pub(super) async fn paid<T>(
        &self,
        by: impl Fn(&Query) -> bool,
        work: impl Future<Output = T>,
    ) -> (T, f64) {
        let started = Instant::now();
        let outcome = work.await;
        let (took, now, mut payers) = (started.elapsed(), self.now(), 0.0);
        self.tally.upkeep_micros.fetch_add(took.as_micros() as u64, Ordering::Relaxed);
        self.each_view(&by, |view| payers += f64::from(view.is_in_use(now)));
        self.each_view(&by, |view| {
            if view.is_in_use(now) {
                view.credit -= took.as_secs_f64() / f64::max(payers, 1.0);
            }
        });
        (outcome, took.as_secs_f64())
    }

    fn fail(&self, error: &OriginError, is_meant: impl Fn(&Query) -> bool) {
        let (mut views, now) = (self.views.lock(), self.now());
        for (query, view) in views.iter_mut().filter(|(query, _)| is_meant(query)) {
            if let OriginError::Unsuited(cause) = error {
                if view.give_up(now, cause) {
                    tracing::info!("{:?} is forwarded, since {cause}", query.to_string());
                }
            } else {
                count(&self.tally.failures);
                tracing::warn!("the view for {:?} must wait, since {error}", query.to_string());
                view.backoff.fail(now);
            }
        }
    }

    async fn poll(&self, source: &Source, watched: &mut Watched<S::Watch>) {
        let (asked, reads) = (self.now(), |query: &Query| query.selection.source == *source);
        if watched.schema.is_some()
            && (Duration::ZERO..POLL_INTERVAL).contains(&(asked - watched.polled))
        {
            return;
        }
        let changes = self.paid(reads, self.system.changes(source, &mut watched.watch)).await.0;
        let known = watched.schema.take();
        match changes {
            Ok(changes) => {
                // After a failure, the origin may be another one than before.
                if known.as_ref() != Some(&changes.schema) {
                    self.each_view(reads, View::reset);
                }
                self.each_view(reads, |view| view.tiles.apply(&changes, asked));
                (watched.schema, watched.polled) = (Some(changes.schema), asked);
            }
            Err(error @ OriginError::Unsuited(_)) => self.fail(&error, reads),
            Err(error) if known.is_some() => {
                tracing::warn!("{} is not followed: {error}", source.table)
            }
            Err(_) => count(&self.tally.failures),
        }
    }

    /// Checks the suspect tiles that near their bound, and as many others as `eager` allows.
    async fn recheck(&self, selection: &Selection, eager: &mut Timestamp, started: Instant) {
        let (begun, reads) = (self.now(), |query: &Query| query.selection == *selection);
        let (mut suspects, mut spared) = (BTreeMap::new(), 0.0);
        self.each_view(reads, |view| {
            spared += view.spared(begun);
            let found = view.tiles.suspects(begun).filter(|_| view.may_spend(begun));
            for (place, own_as_of, is_due) in found {
                let (due, as_of) = suspects.entry(place).or_insert((false, own_as_of));
                (*due, *as_of) = (*due || is_due, own_as_of.min(*as_of));
            }
        });
        let is_eager = begun >= *eager;
        let mut places =
            Vec::from_iter(suspects.into_iter().filter(|(_, (due, _))| *due || is_eager));
        places.sort_by_key(|(place, (due, as_of))| (!*due, *as_of, *place));
        let rate = spared * EAGER_SHARE + self.budget.allowance / 2.0;
        for some in places.chunks(TILES_A_CHECK).take_while(|_| started.elapsed() < TURN) {
            let some = Vec::from_iter(some.iter().map(|(place, _)| *place));
            let (outcome, secs) = self.paid(reads, self.check(selection, &some)).await;
            *eager = begun.max(*eager) + Duration::from_millis((1e3 * secs / rate).min(6e5) as i64);
            if let Err(error) = outcome {
                return self.fail(&error, reads);
            }
        }
    }

    /// Drops the tiles whose rows have changed, and says whether there were any.
    async fn check(&self, selection: &Selection, places: &[Place]) -> Result<bool> {
        let mut has_changed = false;
        for width in BTreeSet::from_iter(places.iter().map(|place| place.width)) {
            let places = Vec::from_iter(places.iter().copied().filter(|it| it.width == width));
            let as_of = self.now();
            count(&self.tally.checks);
            let prints = self.system.prints(selection, &spans_of(&places), width).await?;
            let compare = |view: &mut View<_>| {
                for place in &places {
                    let print = prints.get(&place.slot).copied().unwrap_or_default();
                    has_changed |= view.tiles.compare(*place, print, as_of);
                }
            };
            self.each_view(|query| query.selection == *selection, compare);
        }
        Ok(has_changed)
    }

    /// Plans, confirms, fills or audits. Says whether there may be more to do.
    async fn advance(&self, query: &Query) -> Result<bool> {
        let (now, is_own) = (self.now(), |other: &Query| other == query);
        let next = self.with_view(query, |view| {
            let missing = view.tiles.missing(&view.wanted(now), view.tiles_at_once);
            let is_due = view.audits.is_due();
            let is_confirmed = (Duration::ZERO..UNSETTLED_BOUND).contains(&(now - view.confirmed));
            view.may_spend(now).then(|| (view.plan.clone(), is_confirmed, missing, is_due))
        });
        match next.flatten() {
            Some((None, ..)) => {
                let plan = self.paid(is_own, self.system.plan(query)).await.0?;
                self.with_view(query, |view| {
                    (view.plan, view.confirmed) = (Some(Arc::new(plan)), now)
                });
            }
            // The edges rely on it too, and a change in them leads to no fill.
            Some((Some(plan), false, ..)) => {
                self.paid(is_own, self.system.confirm(&plan)).await.0?;
                self.with_view(query, |view| view.confirmed = now);
            }
            Some((Some(plan), _, missing, _)) if !missing.is_empty() => {
                self.fill(query, &plan, &missing).await?;
            }
            Some((Some(plan), .., true)) => {
                self.paid(is_own, self.audit(query, &plan)).await.0?;
                return Ok(false);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn fill(&self, query: &Query, plan: &S::Plan, places: &[Place]) -> Result<()> {
        let (as_of, width, spans) = (self.now(), places[0].width, spans_of(places));
        count(&self.tally.fills);
        let (filled, secs) =
            self.paid(|it| it == query, self.system.fill(plan, &spans, width)).await;
        self.tally.recent_fills.note(FillRecord {
            at: as_of,
            expression: query.to_string(),
            slots: Span::hull_of(spans.iter().copied()),
            took: std::time::Duration::from_secs_f64(secs),
            error: filled.as_ref().err().map(ToString::to_string),
        });
        let store = |view: &mut View<_>| {
            let mut filled = match filled {
                Ok(filled) => filled,
                Err(error) => {
                    // It may have been too much at once.
                    if let (OriginError::Unusable(_) | OriginError::Refused { .. }, [_]) =
                        (&error, places)
                    {
                        view.too_wide = Some(width);
                    }
                    view.tiles_at_once = places.len().div_ceil(2);
                    return Err(error);
                }
            };
            let most = if secs < QUICK_FILL_SECS {
                view.tiles_at_once.max(places.len() * 3)
            } else {
                places.len()
            };
            view.tiles_at_once = most.min(MOST_TILES_AT_ONCE);
            for place in places {
                let (rows, print) = filled.remove(&place.slot).unwrap_or_default();
                view.tiles.insert(*place, rows, print, as_of);
            }
            Ok(())
        };
        self.with_view(query, store).transpose()?;
        if self.memory_bytes() > self.budget.memory_bytes {
            let mut views = self.views.lock();
            if let Some((query, view)) =
                views.iter_mut().max_by_key(|(_, it)| it.tiles.heap_bytes())
            {
                tracing::info!(
                    "{:?} is forwarded, since views take too much memory",
                    query.to_string()
                );
                view.give_up(as_of, "views take too much memory");
            }
        }
        Ok(())
    }

    async fn audit(&self, query: &Query, plan: &S::Plan) -> Result<()> {
        let sample = self.with_view(query, |view| {
            let places = view.sample(self.now());
            let tiles = places.iter().map(|place| Arc::clone(&view.tiles.held()[place].rows));
            (tiles.collect::<Vec<_>>(), places, view.last_selection.clone())
        });
        let Some((tiles, places, last)) = sample.filter(|(tiles, ..)| !tiles.is_empty()) else {
            return Ok(());
        };
        let mut narrowed = last.iter().chain([&query.selection]).filter_map(|selection| {
            Some((selection, Narrowing::of::<S>(plan, &query.lifted, selection)?))
        });
        let Some((selection, narrowing)) = narrowed.next() else { return Ok(()) };
        let rows = Rows::merged(&tiles, &narrowing)?;
        count(&self.tally.audits);
        let audits = match self.system.audit(plan, selection, &spans_of(&places), rows).await? {
            None => Audits::MATCHED,
            Some(_) if self.check(&query.selection, &places).await? => Audits::INCONCLUSIVE,
            Some(difference) => {
                count(&self.tally.mismatches);
                tracing::warn!("the view for {:?} is withdrawn: {difference}", query.to_string());
                self.with_view(query, |view| {
                    // A new index may have mapped a field otherwise than the plan knows.
                    (view.plan, view.tiles, view.audits) = Default::default();
                    view.backoff.fail(self.now());
                });
                return Ok(());
            }
        };
        self.with_view(query, |view| view.audits = audits);
        Ok(())
    }
}
