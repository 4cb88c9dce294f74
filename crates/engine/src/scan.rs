//! Folds raw samples into states: the one operation behind upkeep, repair, backfill and raw reads.

use panewise_model::{SeriesFunction, Span, Spans, StateKind, prefetch};
use panewise_summary::{
    ABSENT, AnyEvaluator, AnySamples, AnySamplesBuf, Evaluator, Finisher, Histograms, Parted,
    SamplesBuf,
};

use crate::StorageError;
use crate::index::Id;
use crate::parallel::{self, Lane};
use crate::raw::block::{self, Block};
use crate::raw::partition::Partition;
use crate::state::RawData;
use crate::views::kept::KeptView;
use crate::views::tile::Tile;

/// About how many floats a histogram is worth, in memory and in time.
pub const HISTOGRAM_WEIGHT: usize = 32;

/// A series, and the group that it falls into.
#[derive(Clone, Copy)]
pub struct Member {
    pub series: Id,
    pub group: Id,
}

/// Some series of one partition, over some time.
pub struct Extract<'a> {
    members: Vec<Member>,
    span: Span,
    blocks: Vec<Block>,
    tails: Tails<'a>,
}

enum Tails<'a> {
    Borrowed(&'a Partition),
    /// The members' tails end to end, and where each starts and the last ends.
    Copied(AnySamplesBuf, Vec<usize>),
}

impl<'a> Extract<'a> {
    /// One for each shard, given its members.
    pub fn all(raw: RawData<'a>, members: Vec<Vec<Member>>, windows: &[Span]) -> Vec<Self> {
        let span = Span::hull_of(windows.iter().copied()).intersect(raw.timeline.raw());
        let wanted: Spans = windows.iter().map(|window| window.intersect(span)).collect();
        let extracts = raw.partitions().zip(members).map(|(partition, members)| Self {
            members,
            span,
            blocks: partition
                .blocks
                .iter()
                .filter(|block| wanted.overlaps(block.span))
                .cloned()
                .collect(),
            tails: Tails::Borrowed(partition),
        });
        extracts.collect()
    }

    /// A copy that later writes do not change, and that needs no lock.
    pub fn detach(self) -> Extract<'static> {
        let (mut copy, mut bounds) = (AnySamplesBuf::default(), vec![0]);
        for position in 0..self.members.len() {
            copy.append(self.tail(position).within(self.span));
            bounds.push(copy.samples.times.len());
        }
        Extract {
            members: self.members,
            span: self.span,
            blocks: self.blocks,
            tails: Tails::Copied(copy, bounds),
        }
    }

    /// For a pass through the members in order.
    #[inline]
    fn tail(&self, position: usize) -> AnySamples<'_> {
        match &self.tails {
            Tails::Borrowed(partition) => {
                let ahead = |steps: usize| self.members.get(position + steps).map(|it| it.series);
                partition.expect_read(ahead(prefetch::AHEAD), ahead(2 * prefetch::AHEAD));
                partition.tail(self.members[position].series)
            }
            Tails::Copied(AnySamplesBuf { samples, histograms }, bounds) => {
                let samples = samples.borrowed().slice(bounds[position]..bounds[position + 1]);
                AnySamples { samples, histograms }
            }
        }
    }

    fn may_have_histograms(&self) -> bool {
        let in_tails = match &self.tails {
            Tails::Borrowed(partition) => &partition.histograms,
            Tails::Copied(copy, _) => &copy.histograms,
        };
        !in_tails.is_empty() || self.blocks.iter().any(|block| block.has_histograms)
    }

    /// Visits each member that has samples.
    #[inline]
    pub fn visit<E: From<StorageError>>(
        &self,
        mut visit: impl FnMut(Id, AnySamples<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (blocks, mut buffer) = (block::readers(&self.blocks)?, AnySamplesBuf::default());
        for (position, member) in self.members.iter().enumerate() {
            crate::Deadline::check_in(position);
            let samples =
                block::gather(&blocks, member.series, self.tail(position), self.span, &mut buffer)?;
            if !samples.samples.is_empty() {
                visit(member.group, samples)?;
            }
        }
        Ok(())
    }
}

/// Produces a tile with a column for each window and a row for each group that has samples.
pub struct Scan<'a> {
    extracts: Vec<Extract<'a>>,
    windows: Vec<Span>,
    per_series: Option<SeriesFunction>,
    kinds: Vec<StateKind>,
    /// The states of other series, which need no scan.
    known: Option<Tile>,
}

impl<'a> Scan<'a> {
    /// Takes each shard's members.
    pub fn new(
        raw: RawData<'a>,
        members: Vec<Vec<Member>>,
        windows: Vec<Span>,
        per_series: Option<SeriesFunction>,
        kinds: Vec<StateKind>,
    ) -> Self {
        Self {
            extracts: Extract::all(raw, members, &windows),
            windows,
            per_series,
            kinds,
            known: None,
        }
    }

    /// Of the `chosen` groups of a view, or of all. The tile may have rows for others too.
    pub fn of_view(
        raw: RawData<'a>,
        view: &KeptView,
        chosen: Option<impl ExactSizeIterator<Item = Id>>,
        windows: Vec<Span>,
        kinds: Vec<StateKind>,
    ) -> Self {
        // Recent values are folded for every group, which does not pay for the sake of a few.
        let most_groups = chosen.as_ref().is_none_or(|chosen| view.groups.are_many(chosen.len()));
        let recent =
            view.recent.step(&windows, raw.timeline.expired_before).filter(|_| most_groups);
        let span = Span::hull_of(windows.iter().copied());
        let known = |shard| recent.map_or(&[][..], |step| step.known(shard));
        let members = view.groups.members(raw, span, chosen, known);
        let scan = Self::new(raw, members, windows, view.definition.layout.per_series(), kinds);
        Self { known: recent.map(|step| step.fold(&view.groups, &mergeable(&scan.kinds))), ..scan }
    }

    pub fn detach(self) -> Scan<'static> {
        let Self { extracts, windows, per_series, kinds, known } = self;
        Scan {
            extracts: extracts.into_iter().map(Extract::detach).collect(),
            windows,
            per_series,
            kinds,
            known,
        }
    }

    /// How many cells or single values it will hold, if its members fall into this many groups.
    pub fn size(&self, groups: usize) -> usize {
        let keeps_values =
            mergeable(&self.kinds).into_iter().any(|kind| kind.is_sketch() || kind.lists_values());
        let cells =
            if keeps_values { usize::MAX } else { groups.saturating_mul(self.windows.len()) };
        let weight = if self.extracts.iter().any(Extract::may_have_histograms) {
            HISTOGRAM_WEIGHT
        } else {
            1
        };
        self.series_windows().min(cells).saturating_mul(weight)
    }

    pub fn series_windows(&self) -> usize {
        self.extracts
            .iter()
            .map(|extract| extract.members.len())
            .sum::<usize>()
            .saturating_mul(self.windows.len())
    }

    pub fn reads_blocks(&self) -> bool {
        self.extracts
            .iter()
            .any(|extract| !extract.blocks.is_empty() && !extract.members.is_empty())
    }

    pub fn run(self, lane: Lane) -> Result<Tile, StorageError> {
        let partial_kinds = mergeable(&self.kinds);
        let extracts = self.extracts.iter().collect();
        let partials = parallel::map(lane, self.series_windows(), extracts, |extract| {
            self.fold(extract, &partial_kinds)
        });

        let mut partials = self.known.map(Ok).into_iter().chain(partials);
        let mut tile =
            partials.next().unwrap_or_else(|| Ok(Tile::new(&partial_kinds, self.windows.len())))?;
        for partial in partials {
            tile.absorb(0, &partial?, 0..self.windows.len(), |_| true);
        }
        tile.finish_quantiles(&self.kinds);
        Ok(tile)
    }

    fn fold(&self, extract: &Extract<'_>, kinds: &[StateKind]) -> Result<Tile, StorageError> {
        let mut tile = Tile::new(kinds, self.windows.len());
        let (mut evaluator, mut live) = (Evaluator::default(), SamplesBuf::default());
        let mut values = vec![ABSENT; self.windows.len()];
        let mut scratch = HistogramScratch::default();
        extract.visit(|group, any| {
            let (row, samples) = (tile.row_or_new(group), any.samples);
            if any.has_histograms() {
                self.fold_histograms(any, &mut tile, row, &mut values, &mut scratch);
            } else if let Some(function) = self.per_series {
                evaluator.evaluate(function, samples, &self.windows, &mut values);
                tile.columns.iter_mut().for_each(|cells| cells.add_values(row, &values));
            } else {
                let samples = samples.live(&mut live);
                tile.columns
                    .iter_mut()
                    .for_each(|cells| cells.add_samples(row, samples, &self.windows));
            }
            Ok::<_, StorageError>(())
        })?;
        Ok(tile)
    }

    #[inline(never)]
    fn fold_histograms(
        &self,
        samples: AnySamples<'_>,
        tile: &mut Tile,
        row: usize,
        values: &mut [f64],
        HistogramScratch { evaluator, results, parted }: &mut HistogramScratch,
    ) {
        let (columns, windows) = (tile.columns.iter_mut(), &self.windows);
        let Some(function) = self.per_series else {
            return columns.for_each(|cells| cells.add_any_samples(row, samples, windows, parted));
        };
        results.clear();
        evaluator.evaluate(function, samples, windows, values, &mut Finisher::new(results));
        for cells in columns {
            cells.add_any_values(row, values, results);
            cells.add_notes(row, &evaluator.notes);
        }
    }
}

#[derive(Default)]
struct HistogramScratch {
    evaluator: AnyEvaluator,
    results: Histograms,
    parted: Parted,
}

/// A finished quantile cannot merge, so its values are gathered first.
pub fn mergeable(kinds: &[StateKind]) -> Vec<StateKind> {
    let gathered = |kind: &StateKind| {
        if matches!(kind, StateKind::Quantile(_)) { StateKind::Values } else { *kind }
    };
    kinds.iter().map(gathered).collect()
}
