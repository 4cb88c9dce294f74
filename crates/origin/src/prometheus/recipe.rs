//! Which tracks a request reads, and how their values make its leaves.
//!
//! An origin gives finished values, not states. Sums, counts, minima and maxima can be rolled up
//! from those, and an average from a sum and a count; any other is read only as it was grouped.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use panewise_engine::Leaf;
use panewise_model::{
    Aggregation, Duration, Edges, Filter, Keys, Layout, Predicate, Read, SeriesFunction, Source,
    Span, Statistic, Steps, Test, View, Window, merges_groups, serves,
};
use panewise_promql::view_expression;

use super::fingerprint::Selector;
use super::track::TrackId;

/// A read of one track.
pub struct Part {
    pub track: TrackId,
    aggregation: Box<Aggregation>,
    steps: Steps,
}

pub enum Way {
    Direct(Part),
    /// A sum over a count.
    Average([Part; 2]),
}

pub enum Recipe {
    /// A way for each leaf. Panewise evaluates the remainder.
    Leaves(Vec<Way>),
    /// The origin's own value of the whole query.
    Whole(Part),
}

impl Part {
    fn new(
        track: TrackId,
        leaf: (Filter, Keys, Duration),
        statistic: Statistic,
        steps: Steps,
    ) -> Self {
        let (filter, keys, offset) = leaf;
        let aggregation = Aggregation {
            source: Source::Derived(Arc::clone(&track.source)),
            filter,
            window: Window::trailing(TrackId::WINDOW, offset),
            bucket: None,
            per_series: Some(SeriesFunction::Latest),
            keys,
            measures: vec![statistic.into()],
        };
        Self { track, aggregation: Box::new(aggregation), steps }
    }

    pub fn leaf(&self) -> Leaf<'_> {
        Leaf { aggregation: &self.aggregation, steps: self.steps }
    }

    /// From the first slot that it reads to the last.
    pub fn span(&self) -> Span {
        let slot = |time| self.aggregation.window.at(time).last();
        Span::inclusive(slot(self.steps.first), slot(self.steps.last()))
    }
}

impl Way {
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::Direct(part) => std::slice::from_ref(part),
            Self::Average(parts) => parts,
        }
    }
}

impl Recipe {
    pub fn whole(text: &str, steps: Steps) -> Self {
        let track = TrackId::new(text.to_owned(), steps.grid());
        let all_series = (Filter::default(), Keys::Series, Duration::ZERO);
        Self::Whole(Part::new(track, all_series, Statistic::Value, steps))
    }

    pub fn parts(&self) -> Vec<&Part> {
        match self {
            Self::Leaves(ways) => ways.iter().flat_map(Way::parts).collect(),
            Self::Whole(part) => vec![part],
        }
    }
}

/// Reads both from one track, so that no series can come or go between their fetches.
fn average(sum: Part, count: Part) -> Way {
    const HALF: &str = "panewise_half";
    let halves = [("sum", sum), ("count", count)];
    let labelled = halves.each_ref().map(|(half, part)| {
        format!(r#"label_replace({}, "{HALF}", "{half}", "", "")"#, part.track.source.expression)
    });
    let TrackId { grid, samples, .. } = halves[0].1.track.clone();
    let both = TrackId { samples, ..TrackId::new(labelled.join(" or "), grid) };
    Way::Average(halves.map(|(half, mut part)| {
        let Aggregation { source, filter, keys, .. } = &mut *part.aggregation;
        *source = Source::Derived(Arc::clone(&both.source));
        let is_this_half = Predicate::Key(HALF.into(), Test::Equals(half.to_owned()));
        *filter = filter.predicates().cloned().chain([is_this_half]).collect();
        if let Keys::Without(dropped) = keys {
            dropped.insert(HALF.into());
        }
        Part { track: both.clone(), ..part }
    }))
}

/// The views of one plan.
#[derive(Default)]
pub struct Views {
    pub all: Vec<View>,
    /// By a view's position and what is asked of its groups.
    tracks: HashMap<(usize, Statistic), Option<TrackId>>,
}

impl Views {
    pub fn new(all: Vec<View>) -> Self {
        Self { all, tracks: HashMap::default() }
    }

    pub fn recipe(&mut self, leaves: &[Leaf<'_>]) -> Option<Recipe> {
        leaves.iter().map(|leaf| self.way(leaf)).collect::<Option<_>>().map(Recipe::Leaves)
    }

    /// Through the view that holds the least besides the leaf.
    fn way(&mut self, leaf: &Leaf<'_>) -> Option<Way> {
        let mut serving: Vec<_> = (self.all.iter().enumerate())
            .filter(|(_, view)| matches!(view.layout, Layout::Steps { .. }))
            .filter_map(|(position, view)| {
                Some((
                    position,
                    serves(view, leaf.aggregation, leaf.steps.into(), Edges::Refused).ok()?,
                ))
            })
            .collect();
        serving.sort_by_key(|(position, read)| {
            let view = &self.all[*position];
            let keys = if let Keys::By(keys) = &view.keys { keys.len() } else { usize::MAX };
            (keys, read.residual.predicates().count(), Reverse(view.layout.grid().step()))
        });
        serving.into_iter().find_map(|(position, read)| self.way_through(position, read, leaf))
    }

    fn way_through(&mut self, position: usize, read: Read, leaf: &Leaf<'_>) -> Option<Way> {
        let (view, Aggregation { keys, window, measures, .. }) =
            (&self.all[position], leaf.aggregation);
        // The origin's functions drop these labels before a filter here could see them.
        if read.residual.tests().any(|(label, _)| label.as_str().starts_with("__")) {
            return None;
        }
        let (_, offset) = window.length_and_offset()?;
        let has_each_series = view.keys == Keys::Series && view.layout.per_series().is_some();
        let merges = merges_groups(&view.keys, keys, &read.residual);
        let mut part = |recorded: Statistic, combined: Statistic| {
            let track = self.tracks.entry((position, recorded)).or_insert_with(|| {
                let track = TrackId::new(view_expression(view, recorded)?, view.layout.grid());
                Some(TrackId { samples: Selector::of_view(view), ..track })
            });
            let reader = (read.residual.clone(), keys.clone(), offset);
            Some(Part::new(track.clone()?, reader, combined, leaf.steps))
        };
        use Statistic::{Avg, Count, Max, Min, Sum, Value};
        Some(Way::Direct(match measures.first()?.statistic {
            statistic if has_each_series => part(Value, statistic)?,
            statistic @ (Sum | Min | Max) => part(statistic, statistic)?,
            Count => part(Count, Sum)?,
            // The greatest of one value is that value, whatever it is.
            finished if !merges => part(finished, Max)?,
            Avg => return Some(average(part(Sum, Sum)?, part(Count, Sum)?)),
            _ => return None,
        }))
    }
}
