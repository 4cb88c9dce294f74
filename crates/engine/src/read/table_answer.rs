//! The long half of a read of a table: raw rows are folded, merged with stored panes, and finished.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use indexmap::IndexSet;
use panewise_model::{Labels, Measure, Span, StateKind, Statistic, Timestamp};
use panewise_summary::Scalar;

use super::tables::Plan;
use super::{Leaf, MOST_VALUES, TOO_LARGE, TableAnswer};
use crate::index::Id;
use crate::parallel::{self, Lane};
use crate::tables::columns::{key_array, to_array};
use crate::tables::expressions::Compiled;
use crate::tables::fold::{Chunk, Fold, Partial};
use crate::views::regroup::Rollup;
use crate::views::tile::Tile;
use crate::{Part, ReadError};

/// The groups that a read folds itself are numbered from here, apart from the view's.
const FIRST_FOLDED_GROUP: Id = 1 << 31;

/// For fewer rows a piece, finding its ends takes longer than decoding all times.
const LEAST_CUT_ROWS: usize = 1 << 14;

/// What the groupings of one pass may hold together. Read alone, a larger one can spill to disk.
const MOST_BYTES: usize = 1 << 30;
/// A tile has a cell for every group and piece, which does not pay once they outnumber the rows.
const CELLS_BEYOND_ROWS: usize = 1 << 16;
const MOST_CELLS: usize = 1 << 22;
/// Each part spells out its groups' labels. With 100,000 of them, a query alone is nine times quicker.
const MOST_GROUPS: usize = 1 << 14;

/// A tile with a slot for each raw piece, and the labels of its groups.
pub(super) struct Folded {
    pub tile: Tile,
    pub groups: IndexSet<Labels, foldhash::fast::RandomState>,
}

/// What one fold may hold, if its reader has another way to a larger answer.
#[derive(Clone, Copy)]
pub(super) struct Room {
    cells: usize,
    groups: usize,
    bytes: usize,
}

impl Room {
    /// For so many rows, if there are so many `sharing` the memory.
    pub fn of(parts: &[Part], sharing: usize) -> Self {
        let rows: usize = parts.iter().map(Part::rows).sum();
        let cells = (rows + CELLS_BEYOND_ROWS).min(MOST_CELLS);
        Self { cells, groups: MOST_GROUPS, bytes: MOST_BYTES / sharing }
    }
}

impl Folded {
    fn add(&mut self, partial: &Partial, most_groups: usize) -> Result<(), ReadError> {
        let number = |labels: &Labels| self.groups.insert_full(labels.clone()).0 as Id;
        let ids: Vec<_> =
            partial.groups.iter().map(number).map(|id| FIRST_FOLDED_GROUP + id).collect();
        if self.groups.len() > most_groups {
            return Err(TOO_LARGE);
        }
        self.tile.add(partial, 0..partial.cells.len(), &ids, 0);
        Ok(())
    }
}

/// Runs each fold into its own pieces, which are in order, and decodes each part once for all.
/// A fold that fails or outgrows the `room` stops, and the others go on.
pub(super) fn fold_parts(
    parts: &[Part],
    folds: &[(&Fold, &[Span])],
    room: Option<Room>,
) -> Result<Vec<Result<Folded, ReadError>>, ReadError> {
    let columns: BTreeSet<_> = folds.iter().flat_map(|(fold, _)| &fold.columns).copied().collect();
    let columns = Vec::from_iter(columns);
    let run = |chunk: &mut Chunk<'_>, (fold, pieces): &(&Fold, &[Span])| {
        let locate = |time| {
            let piece = pieces.partition_point(|piece| piece.end <= time).min(pieces.len() - 1);
            (piece as i64, pieces[piece].end)
        };
        let ends = pieces.first().zip(pieces.last());
        match chunk.cut_to(ends.map_or(Span::EMPTY, |(first, last)| first.hull(*last))) {
            Some(mut some) => fold.run(&mut some, locate),
            None => fold.run(chunk, locate),
        }
    };
    let empty = folds.iter().map(|(fold, pieces)| {
        let kinds: Vec<_> = fold.states.iter().map(|(kind, _)| *kind).collect();
        Ok(Folded { tile: Tile::new(&kinds, pieces.len()), groups: IndexSet::default() })
    });
    let mut all: Vec<_> = empty.collect();
    // The first parts mostly show which folds will not fit.
    let (first, rest) = parts.split_at(parts.len().min(room.map_or(0, |_| 2)));
    let (cells, groups) = room.map_or((MOST_VALUES, usize::MAX), |room| (room.cells, room.groups));
    // A few parts at a time, so that a long hole does not hold all its partial states at once.
    for parts in first.chunks(2).chain(rest.chunks((32 / folds.len().max(1)).max(4))) {
        let rows = parts.iter().map(Part::rows).sum();
        let running: Vec<_> = (0..folds.len()).filter(|fold| all[*fold].is_ok()).collect();
        if running.is_empty() {
            break;
        }
        let partials = parallel::map(Lane::Bulk, rows, parts.iter().collect(), |part| {
            crate::Deadline::check();
            if let [(fold, pieces)] = folds
                && let Some(partials) = fold_by_pieces(part, fold, pieces)?
            {
                return Ok(Vec::from_iter(partials.into_iter().map(|partial| (0, partial))));
            }
            let mut chunk = part.chunk(&columns)?;
            let partials = running.iter().map(|fold| (*fold, run(&mut chunk, &folds[*fold])));
            Ok::<_, ReadError>(partials.collect())
        });
        for partials in partials {
            for (fold, partial) in partials? {
                let Ok(folded) = &mut all[fold] else { continue };
                let most_groups = groups.min(cells / folds[fold].1.len().max(1));
                let added = partial.map_err(Into::into).and_then(|it| folded.add(&it, most_groups));
                if let Err(error) = added {
                    all[fold] = Err(error);
                }
            }
        }
        let is_over =
            |folded: &Folded| room.is_some_and(|room| folded.tile.heap_bytes() > room.bytes);
        for outcome in all.iter_mut().filter(|outcome| outcome.as_ref().is_ok_and(is_over)) {
            *outcome = Err(TOO_LARGE);
        }
    }
    Ok(all)
}

/// A long part that has rows of only a few pieces is cut at their ends, so that its times are never
/// decoded. `None` for any other.
fn fold_by_pieces(
    part: &Part,
    fold: &Fold,
    pieces: &[Span],
) -> Result<Option<Vec<Result<Partial, ArrowError>>>, ReadError> {
    let span = part.span();
    let touched = pieces.partition_point(|piece| piece.end <= span.start)
        ..pieces.partition_point(|piece| piece.start < span.end);
    if fold.reads_times || part.rows() < touched.len().max(1) * LEAST_CUT_ROWS {
        return Ok(None);
    }
    let columns = fold.columns.iter().copied().filter(|it| Some(*it) != part.time_column());
    let (columns, mut partials) = (Vec::from_iter(columns), Vec::new());
    for piece in touched {
        let rows = part.cut_to(pieces[piece])?;
        if rows.rows() > 0 {
            partials.push(fold.run(&mut rows.chunk(&columns)?, |_| (piece as i64, Timestamp::MAX)));
        }
    }
    Ok(Some(partials))
}

/// One measure's results.
#[derive(Clone, Default)]
struct Finished {
    /// One for each row. For a list, its length.
    values: Vec<Scalar>,
    /// The lists, end to end.
    items: Vec<Scalar>,
    /// One for each bucket of the group at hand.
    of_group: Vec<Scalar>,
}

impl Plan {
    pub(super) fn answer(
        self,
        leaf: &Leaf<'_>,
        room: Option<Room>,
    ) -> Result<TableAnswer, ReadError> {
        let fold = (&self.fold, self.assembly.pieces.raw.as_slice());
        let Folded { mut tile, groups } = fold_parts(&self.parts, &[fold], room)?.swap_remove(0)?;
        self.check_size()?;
        self.salvage.merge_into(&mut tile, &self.assembly.kinds, &self.assembly.states)?;
        self.finish(leaf, &tile, groups.into_iter())
    }

    fn check_size(&self) -> Result<(), ReadError> {
        let values = self.assembly.rollup.outputs.len().saturating_mul(self.windows.len());
        if values > MOST_VALUES { Err(TOO_LARGE) } else { Ok(()) }
    }

    /// Takes the answer's group for each of the tile's.
    pub(super) fn finish(
        mut self,
        leaf: &Leaf<'_>,
        folded: &Tile,
        groups: impl ExactSizeIterator<Item = Labels>,
    ) -> Result<TableAnswer, ReadError> {
        self.assembly.pieces.merge_stretch(&self.assembly.kinds)?;
        if groups.len() > 0 {
            self.assembly.rollup =
                Arc::new(Rollup::joined(&self.assembly.rollup, (FIRST_FOLDED_GROUP..).zip(groups)));
        }
        self.check_size()?;

        let measures = || leaf.aggregation.measures.iter().zip(self.columns.iter().copied());
        let (mut groups, mut buckets) = (Vec::new(), Vec::new());
        let mut finished = vec![Finished::default(); self.columns.len()];
        self.assembly.each_group(leaf.aggregation, &self.windows, folded, |group, rows| {
            let rows = rows.into_slice();
            for ((measure, column), finished) in measures().zip(&mut finished) {
                finished.of_group.clear();
                rows[column].finish_scalars(measure.statistic, &mut finished.of_group);
                rows[column].finish_items(measure.statistic, &mut finished.items);
            }
            for bucket in 0..self.windows.len() {
                if finished.iter().any(|finished| !finished.of_group[bucket].is_null()) {
                    groups.push(group);
                    buckets.extend(self.starts.get(bucket));
                    for Finished { values, of_group, .. } in &mut finished {
                        values.push(std::mem::take(&mut of_group[bucket]));
                    }
                }
            }
        })?;

        let keys = self.fold.keys.iter();
        let keys = keys.map(|key| key_array(groups.iter().copied(), &key.key, &key.data_type));
        let arrays = measures().zip(&finished).map(|((measure, column), finished)| {
            finished.array(measure.statistic, self.fold.states[column].1.as_ref())
        });
        let estimates = |measure: &Measure, kind: StateKind| !kind.yields(measure.statistic);
        Ok(TableAnswer {
            keys: keys.collect::<Result<_, _>>()?,
            buckets: leaf.aggregation.bucket.map(|_| buckets),
            measures: arrays.collect::<Result<_, _>>()?,
            rows: groups.len(),
            approximate: measures()
                .any(|(measure, column)| estimates(measure, self.states[column].kind)),
        })
    }
}

impl Finished {
    fn array(&self, statistic: Statistic, input: Option<&Compiled>) -> Result<ArrayRef, ReadError> {
        use Statistic as S;
        let data_type = match (statistic, input) {
            (S::Count | S::Distinct, _) => DataType::Int64,
            (S::IntegerSum, _) => {
                let fits = |sum: &Scalar| {
                    sum.is_null()
                        || matches!(sum, Scalar::Integer(sum) if sum.unsigned_abs() < 10u128.pow(38))
                };
                let all_fit = self.values.iter().all(fits);
                all_fit.then_some(DataType::Decimal128(38, 0)).ok_or(ReadError::Overflow)?
            }
            (S::Least | S::Greatest | S::Earliest(_) | S::Newest(_), Some(input)) => {
                input.data_type.clone()
            }
            (S::Frequent(_), Some(input)) => return self.lists(&input.data_type),
            _ => DataType::Float64,
        };
        Ok(to_array(self.values.iter().map(Scalar::borrowed), &data_type)?)
    }

    fn lists(&self, item_type: &DataType) -> Result<ArrayRef, ReadError> {
        if self.items.len() > MOST_VALUES {
            return Err(TOO_LARGE);
        }
        let length = |value: &Scalar| if let Scalar::Integer(n) = value { *n as usize } else { 0 };
        Ok(Arc::new(ListArray::try_new(
            Field::new_list_field(item_type.clone(), true).into(),
            OffsetBuffer::from_lengths(self.values.iter().map(length)),
            to_array(self.items.iter().map(Scalar::borrowed), item_type)?,
            Some(self.values.iter().map(|value| !value.is_null()).collect()),
        )?))
    }
}
