//! The number and the sum of some series' samples, stretch by stretch of the last two hours.
//!
//! While those stay as they were, so do the tracks that are computed from the samples. Asking for
//! them costs the origin two passes over the samples, however many tracks and steps read each.

use std::collections::BTreeMap;

use panewise_model::{
    Duration, Filter, Grid, Keys, Layout, SeriesFunction, Source, Span, Statistic, Steps,
    Timestamp, View,
};
use panewise_promql::view_expression;
use panewise_summary::is_absent;

use super::track::blend;
use crate::freshness::{OLD_BOUND, RECENT_BOUND, UNSETTLED};

const STRETCH: Duration = Duration::from_mins(2);
/// Until it is measured, a check is taken to cost this share of the fetches that it replaces.
const USUAL_SHARE: f64 = 0.5;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(5);

/// The series of one metric that pass a filter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector {
    source: Source,
    filter: Filter,
}

impl Selector {
    pub fn of_metric(name: &str) -> Self {
        Self { source: Source::Metric(name.to_owned()), filter: Filter::default() }
    }

    /// With the length of a slot's window. `None` where a stale marker counts, which no function
    /// over a range shows.
    pub fn of_view(view: &View) -> Option<(Self, Duration)> {
        let Layout::Steps { window, per_series, .. } = view.layout else { return None };
        let is_of_range = !per_series.is_some_and(SeriesFunction::reads_stale_markers);
        let selector = Self { source: view.source.clone(), filter: view.filter.clone() };
        (is_of_range && matches!(view.source, Source::Metric(_))).then_some((selector, window))
    }

    /// The query for a statistic of all samples in a window, or of a function's values.
    pub fn expression(
        &self,
        statistic: Statistic,
        keys: Keys,
        window: Duration,
        per_series: Option<SeriesFunction>,
    ) -> Option<String> {
        let Self { source, filter } = self.clone();
        let layout = Layout::Steps { grid: grid(), window, per_series };
        view_expression(&View { source, filter, keys, layout, states: Vec::new() }, statistic)
    }

    /// What a check asks for.
    pub fn count_and_sum(&self) -> Option<[String; 2]> {
        let of = |statistic| self.expression(statistic, Keys::by([]), STRETCH, None);
        Some([of(Statistic::Count)?, of(Statistic::Sum)?])
    }
}

/// Its points end the stretches.
fn grid() -> Grid {
    Grid::new(STRETCH, Duration::ZERO)
}

struct Stretch {
    count_and_sum: [u64; 2],
    /// By this time it had these.
    since: Timestamp,
}

pub struct Fingerprint {
    stretches: BTreeMap<i64, Stretch>,
    /// When the last check started.
    checked: Timestamp,
    pub secs: Option<f64>,
    resumes: Timestamp,
    /// The samples that tracks are wanted for, and the origin's time to fetch those tracks anew.
    pub wanted: Span,
    pub spared_secs: f64,
}

impl Default for Fingerprint {
    fn default() -> Self {
        let never = Timestamp::MIN;
        Self {
            stretches: BTreeMap::new(),
            checked: never,
            secs: None,
            resumes: never,
            wanted: Span::EMPTY,
            spared_secs: 0.0,
        }
    }
}

impl Fingerprint {
    /// What a check costs, as a share of what it replaces; `None` if there are to be none.
    pub fn cost_share(&self, now: Timestamp) -> Option<f64> {
        let measured =
            self.secs.filter(|_| self.spared_secs > 0.0).map(|secs| secs / self.spared_secs);
        Some(measured.unwrap_or(USUAL_SHARE)).filter(|share| *share < 1.0 && now >= self.resumes)
    }

    /// The ends of the stretches to check, if the last check holds for no more than `lead`.
    pub fn due(&self, now: Timestamp, lead: Duration) -> Option<Steps> {
        self.cost_share(now)
            .filter(|_| !self.wanted.is_empty() && now + lead >= self.checked + RECENT_BOUND)?;
        let [first, last] = [self.wanted.start, self.wanted.last()]
            .map(|time| grid().point(grid().next_slot(time)));
        Some(Steps::between(first, last.min(now - UNSETTLED), STRETCH))
            .filter(|steps| steps.count > 0)
    }

    /// Takes the answers to [`Selector::count_and_sum`], and the time that they took.
    pub fn record(&mut self, steps: Steps, [counts, sums]: [Vec<f64>; 2], during: Span) {
        let secs = (during.end - during.start).secs_f64().max(0.0);
        let earlier = std::mem::take(&mut self.stretches);
        for (step, slot) in (grid().slot(steps.first)..).take(steps.count).enumerate() {
            let values = [&counts, &sums]
                .map(|row| row.get(step).copied().filter(|it| !is_absent(*it)).unwrap_or(0.0));
            let count_and_sum = values.map(f64::to_bits);
            // Samples that only change their labels change neither, so trust ends after an hour.
            let same = earlier.get(&slot).filter(|it| {
                it.count_and_sum == count_and_sum && during.end - it.since < OLD_BOUND
            });
            // A sum that is not finite hides every change of a value.
            if values[1].is_finite() {
                let since = same.map_or(during.end, |it| it.since);
                self.stretches.insert(slot, Stretch { count_and_sum, since });
            }
        }
        self.secs = Some(blend(self.secs, secs));
        self.checked = during.start;
    }

    pub fn back_off(&mut self, now: Timestamp) {
        self.resumes = now + PAUSE_AFTER_FAILURE;
    }

    /// From this time to the last check, the samples in `span` stayed as they were.
    pub fn unchanged_since(&self, span: Span) -> Option<Timestamp> {
        let mut slots = grid().next_slot(span.start)..=grid().next_slot(span.last());
        slots.try_fold(Timestamp::MIN, |since, slot| {
            Some(since.max(self.stretches.get(&slot)?.since))
        })
    }
}
