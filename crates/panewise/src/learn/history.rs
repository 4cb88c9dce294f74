//! Every pattern that has been seen lately, in bounded memory, and its file.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use panewise_engine::Route;
use panewise_model::{Aggregation, Duration, Edges, Schedule, Timestamp, View, serves};
use panewise_planner::Plan;

use super::inbox::Seen;
use super::lowering::Lowering;
use super::pattern::{Language, Leaves, Pattern, REPEATS, Variant, identify, without_bounds};
use crate::saved;
use crate::workload::Planned;

/// Past this many sightings of a variant, one more changes nothing that is planned.
pub const BUSY: u32 = 10;
/// A view on a finer grid would outgrow the samples.
const SHORTEST_STEP: Duration = Duration::from_secs(1);
const FORGOTTEN_AFTER: Duration = Duration::from_mins(30 * 24 * 60);
const MAX_VARIANTS: usize = 8_192;
const MAX_VARIANTS_OF_PATTERN: usize = 256;
const MAX_TEXT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct History(pub BTreeMap<u64, Pattern>);

/// The running plan's views.
pub struct Views<'a> {
    declared: Vec<&'a View>,
    /// Those that no declared query reads.
    learned: Vec<&'a View>,
    raw_data_retained: bool,
}

impl History {
    /// Says whether the plan may have to change.
    pub fn note(
        &mut self,
        seen: Seen,
        views: &Views<'_>,
        promql: &Lowering,
        now: Timestamp,
    ) -> bool {
        let Seen { text, sql_leaves, count, slow_count, steps, took, route } = seen;
        let (language, at) =
            (if sql_leaves.is_some() { Language::Sql } else { Language::Promql }, steps.into());
        let readers: Leaves = match sql_leaves {
            Some(leaves) => leaves.into_iter().map(|leaf| (leaf, at)).collect(),
            None => promql.readers(&text, at),
        };
        let grid = if let Schedule::Every(grid) = at { Some(grid) } else { None };
        if readers.is_empty() || grid.is_some_and(|grid| grid.step() < SHORTEST_STEP) {
            return false;
        }
        let timeless = |(leaf, _): &(Aggregation, Schedule)| match language {
            Language::Promql => leaf.clone(),
            Language::Sql => without_bounds(leaf.clone(), steps.first),
        };
        let leaves = Vec::from_iter(readers.iter().map(timeless));
        let (pattern_id, variant_id) = identify(language, &leaves, grid);
        let known = self.0.get(&pattern_id).and_then(|pattern| pattern.variants.get(&variant_id));
        let needs = match known {
            Some(variant) if variant.needs >= BUSY => 0,
            _ => views.needs(&readers, route, count, slow_count),
        };
        if known.is_none() && needs == 0 {
            return false;
        }

        let pattern = self.0.entry(pattern_id).or_insert_with(|| Pattern {
            language,
            rhythm: Default::default(),
            variants: BTreeMap::new(),
            lifting: Default::default(),
            took,
        });
        let before = (pattern.rhythm.grid, pattern.rhythm.range);
        pattern.rhythm.note(steps, count, now);
        if language == Language::Sql {
            // Its bounds are in its text, so the times of its requests say nothing.
            pattern.rhythm.grid = None;
        }
        if slow_count > 0 && route != Route::Summary {
            pattern.took = took;
        }
        let new = Variant { text, leaves, sightings: 0, needs: 0, first_seen: now, last_seen: now };
        let variant = pattern.variants.entry(variant_id).or_insert(new);
        let is_news = needs > 0
            || variant.sightings < BUSY
            || now - variant.last_seen > Duration::from_mins(60);
        variant.sightings = variant.sightings.saturating_add(count);
        variant.needs = variant.needs.saturating_add(needs);
        variant.last_seen = now;
        is_news || before != (pattern.rhythm.grid, pattern.rhythm.range)
    }

    /// Forgets what is long gone, and then what was least needed and longest ago, down to the limits.
    pub fn trim(&mut self, now: Timestamp) {
        let mut ranked = Vec::new();
        for (pattern_id, pattern) in &self.0 {
            ranked.extend(pattern.variants.iter().map(|(id, variant)| {
                let repeats = variant.needs >= REPEATS;
                (repeats, variant.last_seen, *pattern_id, *id, variant.text.len())
            }));
        }
        ranked.sort_unstable();
        let (mut kept, mut bytes, mut of_pattern) = (0, 0, BTreeMap::<u64, usize>::new());
        for (repeats, last_seen, pattern_id, id, length) in ranked.into_iter().rev() {
            // A quarter of each limit is left to newcomers, or they could never come to repeat.
            let within =
                |used: usize, limit: usize| used < if repeats { limit / 4 * 3 } else { limit };
            let siblings = of_pattern.entry(pattern_id).or_default();
            if within(kept, MAX_VARIANTS)
                && within(bytes, MAX_TEXT_BYTES)
                && within(*siblings, MAX_VARIANTS_OF_PATTERN)
                && now - last_seen < FORGOTTEN_AFTER
            {
                (kept, bytes, *siblings) = (kept + 1, bytes + length, *siblings + 1);
            } else if let Some(pattern) = self.0.get_mut(&pattern_id) {
                pattern.variants.remove(&id);
            }
        }
        self.0.retain(|_, pattern| !pattern.variants.is_empty());
    }

    pub fn save(&self, path: &Path, now: Timestamp) -> io::Result<()> {
        let bytes = postcard::to_stdvec(&(now, Vec::from_iter(self.0.values())));
        saved::write(path, &bytes.map_err(io::Error::other)?)
    }

    /// The time for which the server was down is not time in which a query went unasked.
    pub fn load(path: &Path, now: Timestamp) -> io::Result<Self> {
        let Some(bytes) = saved::read(path)? else { return Ok(Self::default()) };
        let mut history = Self::default();
        let (saved_at, patterns): (Timestamp, Vec<Pattern>) =
            postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        let down_for = now - saved_at;
        // Another build may hash differently.
        for mut pattern in patterns {
            let grid = pattern.rhythm.grid.filter(|_| pattern.rhythm.range > Duration::ZERO);
            let mut pattern_id = None;
            for mut variant in std::mem::take(&mut pattern.variants).into_values() {
                variant.first_seen = variant.first_seen + down_for;
                variant.last_seen = variant.last_seen + down_for;
                let (id, variant_id) = identify(pattern.language, &variant.leaves, grid);
                pattern.variants.insert(variant_id, variant);
                pattern_id = Some(id);
            }
            history.0.extend(pattern_id.map(|id| (id, pattern)));
        }
        Ok(history)
    }
}

impl<'a> Views<'a> {
    pub fn of(plan: &'a Plan, workload: &Planned) -> Self {
        let (mut declared, mut learned) = (Vec::new(), Vec::new());
        for planned in &plan.views {
            let is_declared = planned.readers.iter().any(|name| workload.query(name).is_some());
            if is_declared { &mut declared } else { &mut learned }.push(&planned.view);
        }
        Self {
            declared,
            learned,
            raw_data_retained: workload.workload.deployment.raw_data_retained,
        }
    }

    /// How many of a query's sightings speak for a learned view.
    fn needs(&self, readers: &Leaves, route: Route, count: u32, slow_count: u32) -> u32 {
        let served_by = |views: &[&View]| {
            let has_view = |(leaf, at): &&(Aggregation, Schedule)| {
                views.iter().any(|view| serves(view, leaf, *at, Edges::FromRawData).is_ok())
            };
            readers.iter().filter(has_view).count()
        };
        match served_by(&self.declared) {
            declared if declared == readers.len() => 0,
            // It is quick only while the view stays, whoever that was made for.
            _ if served_by(&self.learned) > 0 => count,
            // Without raw data, that is also the route of a scan of the head.
            declared if route == Route::Summary && (declared > 0 || self.raw_data_retained) => 0,
            _ => slow_count,
        }
    }
}
