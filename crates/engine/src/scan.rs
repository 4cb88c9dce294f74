//! Folds raw samples into states: the one operation behind upkeep, repair, backfill and raw reads.

use panewise_model::{SeriesFunction, Span, Spans, StateKind, Statistic};
use panewise_summary::{ABSENT, AnySamples, AnySamplesBuf, Cells, Evaluator, SamplesBuf};

use crate::StorageError;
use crate::index::Id;
use crate::parallel::{self, Lane};
use crate::raw::block::{self, Block};
use crate::raw::partition::Partition;
use crate::state::RawData;
use crate::views::kept::KeptView;
use crate::views::tile::Tile;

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
        let span =
            windows.iter().copied().fold(Span::EMPTY, Span::hull).intersect(raw.timeline.raw());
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

    #[inline]
    fn tail(&self, position: usize) -> AnySamples<'_> {
        match &self.tails {
            Tails::Borrowed(partition) => partition.tail(self.members[position].series),
            Tails::Copied(AnySamplesBuf { samples, histograms }, bounds) => {
                let samples = samples.borrowed().slice(bounds[position]..bounds[position + 1]);
                AnySamples { samples, histograms }
            }
        }
    }

    /// Visits each member that has samples.
    #[inline]
    pub fn visit<E: From<StorageError>>(
        &self,
        mut visit: impl FnMut(Id, AnySamples<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (blocks, mut buffer) = (block::readers(&self.blocks)?, AnySamplesBuf::default());
        for (position, member) in self.members.iter().enumerate() {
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
        let most_groups =
            chosen.as_ref().is_none_or(|chosen| chosen.len() * 16 >= view.groups.index.len());
        let recent =
            view.recent.step(&windows, raw.timeline.expired_before).filter(|_| most_groups);
        let span = windows.iter().copied().fold(Span::EMPTY, Span::hull);
        let members = view.groups.members(raw, span, chosen, |shard, series| {
            recent.is_some_and(|step| step.knows(shard, series))
        });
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
        let keeps_values = mergeable(&self.kinds).contains(&StateKind::Values);
        self.series_windows().min(if keeps_values {
            usize::MAX
        } else {
            groups.saturating_mul(self.windows.len())
        })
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
            tile.absorb(0, &partial?, |_| true);
        }
        for (cells, kind) in tile.columns.iter_mut().zip(&self.kinds) {
            if let StateKind::Quantile(q) = kind {
                let mut finished = Vec::with_capacity(cells.len());
                cells.finish(Statistic::Quantile(*q), &mut finished);
                *cells = Cells::from_values(finished);
            }
        }
        Ok(tile)
    }

    fn fold(&self, extract: &Extract<'_>, kinds: &[StateKind]) -> Result<Tile, StorageError> {
        let mut tile = Tile::new(kinds, self.windows.len());
        let (mut evaluator, mut live) = (Evaluator::default(), SamplesBuf::default());
        let mut values = vec![ABSENT; self.windows.len()];
        extract.visit(|group, AnySamples { samples, .. }| {
            let row = tile.row_or_new(group);
            if let Some(function) = self.per_series {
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
}

/// A finished quantile cannot merge, so its values are gathered first.
pub fn mergeable(kinds: &[StateKind]) -> Vec<StateKind> {
    let gathered = |kind: &StateKind| {
        if matches!(kind, StateKind::Quantile(_)) { StateKind::Values } else { *kind }
    };
    kinds.iter().map(gathered).collect()
}
