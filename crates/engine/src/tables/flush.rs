//! How a checkpoint turns a table's pieces into files, while rows go on being deleted from them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt32Array;
use panewise_model::{Duration, Grid, Span, Timestamp};

use super::dead::Dead;
use super::definition::TableDefinition;
use super::file::{File, PAGE_ROWS};
use super::identity::Extent;
use super::joined::Joined;
use super::piece::{Body, Piece};
use super::rows::PART_ROWS;
use super::run::positions;
use crate::StorageError;
use crate::parallel::{self, Lane};

const MOST_FILE_ROWS: usize = 8 * PART_ROWS;
/// A file ends with a day, unless it would have fewer rows than this.
const LEAST_FILE_ROWS: usize = PART_ROWS / 2;
/// Whole pages, and few enough to be encoded while they are still in the cache.
const GATHERED_ROWS: usize = 2 * PAGE_ROWS;
/// Only files up to this size are joined with newer rows.
const MOST_JOINED_BYTES: usize = 16 << 20;
/// How many files one checkpoint rewrites because a third of their rows are dead.
const MOST_PURGED_FILES: usize = 2;

/// Where the rows of the new files came from. Pieces are named by their former positions.
#[derive(Default)]
pub struct Moves {
    /// The first files are these pieces, unchanged.
    kept: Vec<usize>,
    /// The others were cut from these, laid end to end and put in `order`.
    joined: Vec<usize>,
    dead_rows: usize,
    order: Option<UInt32Array>,
    cuts: Vec<Range<usize>>,
}

impl Moves {
    /// Deletes from the new `files` what has been deleted from the `former` pieces meanwhile.
    pub fn carry_deletions(&self, former: &[Piece], files: &mut [Piece]) {
        let (kept, written) = files.split_at_mut(self.kept.len());
        for (file, position) in kept.iter_mut().zip(&self.kept) {
            file.dead = former[*position].dead.clone();
        }
        let dead = dead_of(former, &self.joined);
        if dead.count() > self.dead_rows {
            let origin = |row| self.order.as_ref().map_or(row, |order| order.value(row) as usize);
            for (file, cut) in written.iter_mut().zip(&self.cuts) {
                file.dead
                    .extend((0..cut.len()).filter(|row| dead.contains(origin(cut.start + row))));
            }
        }
    }
}

fn dead_of(pieces: &[Piece], chosen: &[usize]) -> Dead {
    Dead::joined(chosen.iter().map(|position| (&pieces[*position].dead, pieces[*position].len())))
}

/// Turns the pieces in memory into files, joined with the small ones that are no larger, so that a
/// row is rewritten only a few times. Drops the pieces that have nothing alive in `retained`.
pub fn flush(
    definition: &TableDefinition,
    pieces: &[Piece],
    retained: Span,
) -> Result<(Vec<Piece>, Moves), StorageError> {
    let counts = |at: &usize| {
        pieces[*at].span().overlaps(retained) && pieces[*at].dead.count() < pieces[*at].len()
    };
    let (mut kept, mut joined): (Vec<_>, Vec<_>) =
        (0..pieces.len()).filter(counts).partition(|at| matches!(pieces[*at].body, Body::File(_)));
    let read =
        |at: usize| pieces[at].stored(definition, 0..pieces[at].len(), &definition.all_columns());
    let mut batches = joined.iter().map(|at| read(*at)).collect::<Result<Vec<_>, _>>()?;
    let mut rows: usize = joined.iter().map(|at| pieces[*at].len()).sum();
    let mut purged = 0;
    for place in (0..kept.len()).rev() {
        let piece = &pieces[kept[place]];
        let is_small = place + 1 == kept.len()
            && piece.len() <= 2 * rows
            && piece.len() + rows <= MOST_FILE_ROWS
            && matches!(&piece.body, Body::File(file) if file.blob.len() <= MOST_JOINED_BYTES);
        let is_wasteful = purged < MOST_PURGED_FILES && 3 * piece.dead.count() >= piece.len();
        // A damaged file is left alone, or it would fail every checkpoint.
        if let Some(Ok(earlier)) = (is_small || is_wasteful).then(|| read(kept[place])) {
            (rows, purged) = (rows + piece.len(), purged + usize::from(!is_small));
            batches.insert(0, earlier);
            joined.insert(0, kept.remove(place));
        }
    }
    let mut files: Vec<_> = kept.iter().map(|at| pieces[*at].clone()).collect();
    let dead = dead_of(pieces, &joined);
    let all = Joined::of(definition, batches, &dead)?;
    let cuts = cut(&all.times, retained);
    let written =
        parallel::map(Lane::Bulk, rows, cuts.clone(), |rows| write(definition, &all, rows));
    files.extend(written.into_iter().collect::<Result<Vec<_>, _>>()?);
    Ok((files, Moves { kept, joined, dead_rows: dead.count(), order: all.order, cuts }))
}

fn write(
    definition: &TableDefinition,
    all: &Joined,
    rows: Range<usize>,
) -> Result<Piece, StorageError> {
    let mut extents = Vec::new();
    let batches = rows.clone().step_by(GATHERED_ROWS).map(|start| {
        let batch = all.gather(start..rows.end.min(start + GATHERED_ROWS))?;
        extents.extend(Extent::of_key(definition, &batch));
        Ok(batch)
    });
    let file = File::write(definition, &all.times[rows.clone()], batches)?;
    Ok(Piece::new(Body::File(Arc::new(file)), extents.into_iter().reduce(Extent::hull)))
}

fn cut(times: &[i64], retained: Span) -> Vec<Range<usize>> {
    let days = Grid::new(Duration::from_mins(1440), Duration::ZERO);
    let (mut rest, mut cuts) = (positions(times, retained), Vec::new());
    while !rest.is_empty() {
        let day = days
            .slot(Timestamp::from_micros(times[(rest.start + LEAST_FILE_ROWS).min(rest.end) - 1]));
        let end = positions(times, Span::before(days.point(day + 1)))
            .end
            .min(rest.start + MOST_FILE_ROWS)
            .min(rest.end);
        cuts.push(std::mem::replace(&mut rest.start, end)..end);
    }
    cuts
}
