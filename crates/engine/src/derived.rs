//! The views of derived sources: which slots are out of date, and which the front end fills next.

use std::ops::Range;
use std::sync::{Arc, Weak};

use panewise_model::{Duration, Filter, Labels, Source, Span, Spans, Steps, Timestamp, View};
use parking_lot::Mutex;

use crate::read::{Recorded, Snapshot};
use crate::state::State;
use crate::timeline::Timeline;
use crate::{Engine, Leaf, Recording, Route, StorageError, Supply};

/// How many slots a view reaches back until a read asks for more. A panel has about this many.
const USUAL_SLOTS: i64 = 1_500;
/// Bounds the memory and the time of one fill, in series × slots.
const FILL_WORK: usize = 1 << 21;
/// A read that lacks no more than these of the newest slots fills them for all readers.
const FEW_SLOTS: i64 = 8;
/// That is if it reads this share of the view's groups.
const LARGE_SHARE: f64 = 0.3;
/// These views cannot spill, so together they keep to this part of the memory budget.
const BUDGET_DIVISOR: u64 = 4;

#[derive(Default)]
pub struct DerivedViews(Vec<DerivedView>);

struct DerivedView {
    recording: Recording,
    /// The slots behind the clock that reads have asked for, and how many of them memory allows.
    wanted_slots: i64,
    allowed_slots: i64,
    /// For each running fill, the slots that no write has outdated since it started.
    filling: Vec<Weak<Mutex<Spans>>>,
    /// Slots that the expression fails at. They are tried again once a write has changed them.
    unfillable: Spans,
}

/// Slots of a derived source's view for its front end to evaluate.
pub struct Fill {
    pub view: View,
    pub steps: Steps,
    current: Arc<Mutex<Spans>>,
}

impl DerivedViews {
    pub fn set_views(&mut self, views: &[View]) {
        self.0.retain(|kept| views.contains(kept.recording.view()));
        for view in views.iter().filter(|view| matches!(view.source, Source::Derived(_))) {
            if self.find(view).is_none() {
                self.0.push(DerivedView {
                    recording: Recording::new(view.clone()),
                    wanted_slots: USUAL_SLOTS,
                    allowed_slots: i64::MAX,
                    filling: Vec::new(),
                    unfillable: Spans::default(),
                });
            }
        }
    }

    fn find(&mut self, view: &View) -> Option<&mut DerivedView> {
        self.0.iter_mut().find(|kept| kept.recording.view() == view)
    }

    /// After a commit, which also moves the retention's horizon.
    pub fn note(&mut self, metric: &str, written: Span, timeline: &Timeline) {
        for kept in &mut self.0 {
            let view = kept.recording.view();
            if !matches!(&view.source, Source::Derived(derived) if derived.metrics.contains(metric))
            {
                continue;
            }
            let layout = view.layout;
            for changed in [written, timeline.expired()].into_iter().filter(|span| !span.is_empty())
            {
                let slots = layout.slots_reading(changed);
                let span = layout.grid().span(slots.clone());
                kept.recording.withdraw(slots);
                kept.filling.iter().filter_map(Weak::upgrade).for_each(|it| it.lock().remove(span));
                kept.unfillable.remove(span);
            }
        }
    }

    pub fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.0.iter().map(|kept| &kept.recording)
    }

    pub fn heap_bytes(&self) -> usize {
        self.recordings().map(Recording::heap_bytes).sum()
    }
}

/// What a derived source's metrics have in common.
struct Inputs {
    /// The latest of their clocks, and of their horizons.
    clock: Timestamp,
    expired_before: Timestamp,
    first_sample: Timestamp,
    series: usize,
}

impl State {
    /// `None` also for a read that passes the views by.
    fn inputs_of(&self, leaf: &Leaf<'_>) -> Option<Inputs> {
        self.inputs(&leaf.aggregation.source).filter(|_| !crate::views_are_bypassed())
    }

    /// `None` before the first sample.
    fn inputs(&self, source: &Source) -> Option<Inputs> {
        let metrics = self.matching(source, &Filter::default());
        let timelines = || metrics.iter().map(|metric| &self.metrics[*metric].timeline);
        let with_data = timelines().filter(|timeline| !timeline.data.is_empty());
        Some(Inputs {
            first_sample: with_data.map(|timeline| timeline.data.start).min()?,
            clock: timelines().map(|timeline| timeline.clock).max()?,
            expired_before: timelines().map(|timeline| timeline.expired_before).max()?,
            series: metrics.iter().map(|metric| self.raw_data(*metric).series_count()).sum(),
        })
    }
}

impl DerivedView {
    fn kept_slots(&self, inputs: &Inputs) -> Range<i64> {
        let (layout, grid) = (self.recording.view().layout, self.recording.grid());
        let end = grid.slot(inputs.clock) + 1;
        let unexpired = match inputs.expired_before {
            horizon if horizon <= inputs.first_sample => i64::MIN,
            horizon => layout.slots_reading(Span::inclusive(horizon, horizon)).end,
        };
        (end - self.wanted_slots.min(self.allowed_slots)).max(unexpired)..end
    }

    /// The newest slots of `within` that are missing, and that nobody is filling.
    fn next_fill(&mut self, inputs: &Inputs, within: Range<i64>) -> Option<Fill> {
        let grid = self.recording.grid();
        self.filling.retain(|fill| fill.strong_count() > 0);
        let mut barred = self.unfillable.clone();
        for fill in self.filling.iter().filter_map(Weak::upgrade) {
            fill.lock().within(Span::ALL).for_each(|span| barred.insert(span));
        }
        let missing = self.recording.missing().within(grid.span(within));
        let slots = grid.slots_touching(missing.flat_map(|span| barred.gaps(span)).last()?);
        // Before the first sample there is next to nothing to evaluate.
        let series = if grid.point(slots.end) <= inputs.first_sample { 0 } else { inputs.series };
        let count = (FILL_WORK / series.max(1)).clamp(1, (slots.end - slots.start) as usize);
        let first = slots.end - count as i64;
        let current = Arc::new(Mutex::new(Spans::from_iter([grid.span(first..slots.end)])));
        self.filling.push(Arc::downgrade(&current));
        let steps = Steps { first: grid.point(first), step: grid.step(), count };
        Some(Fill { view: self.recording.view().clone(), steps, current })
    }
}

impl DerivedViews {
    /// The view that holds most of the leaf, and what it holds.
    fn pin(&mut self, leaf: &Leaf<'_>) -> Option<(Recorded, &mut DerivedView)> {
        let pinned = self.0.iter_mut().filter_map(|kept| Some((kept.recording.pin(leaf)?, kept)));
        pinned.min_by_key(|(recorded, kept)| (recorded.holes.len(), kept.recording.group_count()))
    }
}

impl Engine {
    /// For each view of a derived source that has work, its next fill.
    pub fn start_fills(&self) -> Result<Vec<Fill>, StorageError> {
        let state = self.state.read();
        let mut views = state.derived.lock();
        let share = state.settings.memory_budget / BUDGET_DIVISOR / views.0.len().max(1) as u64;
        let mut fills = Vec::new();
        for kept in &mut views.0 {
            let Some(inputs) = state.inputs(&kept.recording.view().source) else { continue };
            let grid = kept.recording.grid();
            let crowded = kept.recording.heap_bytes() as u64 > share;
            if let Some(oldest) = kept.recording.oldest().filter(|_| crowded) {
                kept.allowed_slots = (grid.slot(inputs.clock) - grid.slot(oldest)) * 3 / 4;
            }
            let start = grid.point(kept.kept_slots(&inputs).start);
            kept.recording.retain(|tile| tile.end > start)?;
            fills.extend(kept.next_fill(&inputs, kept.kept_slots(&inputs)));
        }
        Ok(fills)
    }

    /// The fill of the few slots that a leaf lacks, if evaluating them for it alone would be much of that work.
    pub fn start_fill_for(&self, leaf: &Leaf<'_>) -> Option<Fill> {
        let state = self.snapshot().state;
        let inputs = state.inputs_of(leaf)?;
        let mut views = state.derived.lock();
        let (Recorded { holes, share, .. }, kept) = views.pin(leaf)?;
        let lacking = Leaf { steps: leaf.steps.part(holes), ..*leaf };
        let grid = kept.recording.grid();
        let slots = |time| leaf.aggregation.window.at(time).last();
        let slots = grid.slots_touching(Span::inclusive(
            slots(lacking.steps.first),
            slots(lacking.steps.last()),
        ));
        let is_worth =
            lacking.steps.count > 0 && slots.end - slots.start <= FEW_SLOTS && share >= LARGE_SHARE;
        // A panel that ends at now mostly ends past the clock.
        let held = kept.kept_slots(&inputs);
        let slots = slots.start.max(held.start)..slots.end.min(held.end + FEW_SLOTS);
        is_worth.then(|| kept.next_fill(&inputs, slots))?
    }

    /// Takes each series' values at the fill's steps, or `None` if they cannot be recorded.
    pub fn finish_fill(
        &self,
        Fill { view, steps, current }: &Fill,
        evaluated: Option<(&[Labels], &[f64])>,
    ) -> Result<(), StorageError> {
        let state = self.state.read();
        let mut views = state.derived.lock();
        // A view that was dropped and added again has not followed the writes for this fill.
        let is_its_own = |kept: &&mut DerivedView| {
            kept.filling.iter().any(|it| it.as_ptr() == Arc::as_ptr(current))
        };
        let Some(kept) = views.find(view).filter(is_its_own) else { return Ok(()) };
        let grid = kept.recording.grid();
        let first_slot = grid.slot(steps.first);
        for span in std::mem::take(&mut *current.lock()).within(Span::ALL) {
            match evaluated {
                Some((series, values)) => {
                    let supply = Supply { first_slot, slots: steps.count, series, values };
                    kept.recording.supply(grid.slots_within(span), supply)?;
                }
                None => kept.unfillable.insert(span),
            }
        }
        Ok(())
    }
}

impl Snapshot<'_> {
    /// What the views hold of a leaf over a derived source, if anything, and the route of an answer
    /// whose holes are evaluated from samples.
    pub fn recorded(&self, leaf: &Leaf<'_>) -> Option<(Recorded, Route)> {
        let state = &*self.state;
        let inputs = state.inputs_of(leaf)?;
        let mut views = state.derived.lock();
        let (recorded, kept) = views.pin(leaf)?;
        let grid = kept.recording.grid();
        let asked = grid.slot(inputs.clock) - grid.slot(leaf.steps.first) + 1;
        // One look far back must not make the view evaluate everything since.
        let spanned = (leaf.steps.last() - leaf.steps.first).micros() / grid.step().micros();
        if asked <= spanned.saturating_mul(2) {
            kept.wanted_slots = kept.wanted_slots.max(asked);
        }
        let head_start = inputs.clock - state.settings.lateness.max(Duration::from_mins(1));
        let route = match &recorded.holes {
            holes if holes.len() == leaf.steps.count => return None,
            holes if holes.is_empty() || leaf.steps.time(holes.start) >= head_start => {
                Route::Summary
            }
            _ => Route::Mixed,
        };
        Some((recorded, route))
    }
}
