//! Rechecks recent history by fingerprints, where that costs the origin less than fetching it anew.

use panewise_model::{Duration, Span, Steps, Timestamp};

use super::Prometheus;
use super::book::Book;
use super::fingerprint::Selector;
use super::track::{FEW_SLOTS, Upkeep};
use crate::OriginError;
use crate::freshness::RECENT;

const SHORTEST_LEAD: Duration = Duration::from_secs(10);
const LONGEST_LEAD: Duration = Duration::from_secs(30);

impl Book {
    /// Tells each fingerprint what is wanted of it, and each track what its rechecks then cost.
    pub(super) fn review_fingerprints(&mut self, now: Timestamp) {
        let mut earlier = std::mem::take(&mut self.fingerprints);
        let recent = Span::new(now - RECENT, now);
        for (id, track) in &self.tracks {
            let Some((selector, window)) = &id.samples else { continue };
            let fingerprint = self.fingerprints.entry(selector.clone()).or_insert_with(|| {
                let mut known = earlier.remove(selector).unwrap_or_default();
                (known.wanted, known.spared_secs) = (Span::EMPTY, 0.0);
                known
            });
            let slots = track.wanted_slots(recent);
            if slots > 2 * FEW_SLOTS {
                fingerprint.spared_secs += track.fetch_secs(slots);
                for wanted in
                    track.want.slots.within(recent).filter(|_| track.upkeep != Upkeep::None)
                {
                    fingerprint.wanted =
                        fingerprint.wanted.hull(Span::new(wanted.start - *window, wanted.end));
                }
            }
        }
        for (id, track) in &mut self.tracks {
            let fingerprint = id.samples.as_ref().and_then(|(it, _)| self.fingerprints.get(it));
            track.recheck_share = fingerprint.and_then(|it| it.cost_share(now));
        }
    }

    /// Early enough for all checks, and for the fetches of what they cannot vouch for.
    fn next_check(&self, now: Timestamp) -> Option<(Selector, Steps)> {
        let secs: f64 = self.fingerprints.values().filter_map(|it| it.secs).sum();
        let lead = (SHORTEST_LEAD + Duration::from_millis((secs * 2e3) as i64)).min(LONGEST_LEAD);
        self.fingerprints
            .iter()
            .find_map(|(selector, it)| Some((selector.clone(), it.due(now, lead)?)))
    }

    /// Counts as fetched at `checked` each slot whose samples have not changed since its fetch.
    fn renew(&mut self, selector: &Selector, checked: Timestamp) {
        let Some(fingerprint) = self.fingerprints.get(selector) else { return };
        for (id, track) in &mut self.tracks {
            let Some((_, window)) = id.samples.as_ref().filter(|(it, _)| it == selector) else {
                continue;
            };
            for slot in id.grid.slots_within(fingerprint.wanted) {
                let time = id.grid.point(slot);
                // To Prometheus 2 a window holds its start.
                let since = fingerprint.unchanged_since(Span::inclusive(time - *window, time));
                if since
                    .zip(track.freshness.as_of(time))
                    .is_some_and(|(since, as_of)| since <= as_of && as_of < checked)
                {
                    track.freshness.record(id.grid.span(slot..slot + 1), checked);
                }
            }
            track.checked = checked;
        }
    }
}

impl Prometheus {
    /// Says whether a check was due.
    pub(super) async fn check_next(&self) -> bool {
        let (term, now) = (self.upstream.term(), self.clock.now());
        let Some((selector, steps)) = self.book().next_check(now) else { return false };
        let ask = async || {
            let unnamed = || OriginError::Unusable("the series cannot be named".into());
            let [count, sum] = selector.count_and_sum().ok_or_else(unnamed)?;
            Ok::<_, OriginError>([
                self.ask_range(term, &count, steps).await?.values,
                self.ask_range(term, &sum, steps).await?.values,
            ])
        };
        let answers = ask().await;
        let mut book = self.book();
        let is_current = book.term == term;
        let Some(fingerprint) = book.fingerprints.get_mut(&selector).filter(|_| is_current) else {
            return true;
        };
        match answers {
            Ok(answers) => {
                fingerprint.record(steps, answers, Span::new(now, self.clock.now()));
                book.renew(&selector, now);
            }
            Err(error) => {
                tracing::debug!("history is fetched anew, since it cannot be checked: {error}");
                fingerprint.back_off(now);
            }
        }
        true
    }
}
