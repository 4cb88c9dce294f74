//! The JSON of a range query's series, in pieces that can be spelled side by side and sent as they come.

use std::borrow::Borrow;

use panewise_model::{Labels, Steps, Timestamp, prefetch};
use panewise_summary::{ABSENT, is_absent};

use crate::matrix::{Matrix, has_values};
use crate::number::{write_time, write_value};
use crate::reply::{open_series, write_field, write_points};
use crate::spellings::{Rows, Spellings};

/// A point with a ten-digit time and a seventeen-digit value.
pub const USUAL_POINT_BYTES: usize = 36;
/// A piece stays in the processor's cache until it is sent.
const POINTS_A_PIECE: usize = 1 << 13;

pub struct MatrixText<M = Matrix> {
    matrix: M,
    steps: Steps,
    /// Those with a value, in the order of their labels.
    rows: Vec<usize>,
    openings: Vec<Short>,
    /// The text of each of `rows`, and whether an earlier reply has spelled most of it.
    kept: Option<(Rows, bool)>,
}

impl<M: Borrow<Matrix>> MatrixText<M> {
    pub(crate) fn new(steps: Steps, matrix: M) -> Self {
        let all: &Matrix = matrix.borrow();
        let mut rows =
            Vec::from_iter((0..all.labels.len()).filter(|row| has_values(all.row(*row))));
        rows.sort_unstable_by_key(|row| &all.labels[*row]);
        let mut scratch = Vec::new();
        let openings = steps.times().map(|time| opening(time, &mut scratch)).collect();
        Self { matrix, steps, rows, openings, kept: None }
    }

    pub(crate) fn reusing(self, spellings: &Spellings, query: &str) -> Self {
        let matrix: &Matrix = self.matrix.borrow();
        let series = self.rows.iter().map(|row| &matrix.labels[*row]);
        let rows = || spellings.rows(query, self.steps, series);
        Self { kept: matrix.histograms.is_empty().then(rows).flatten(), ..self }
    }

    /// Whether little is left but to copy it.
    pub fn is_mostly_spelled(&self) -> bool {
        matches!(self.kept, Some((_, true)))
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.reserve(self.usual_bytes(self.rows.len()));
        (0..self.pieces()).for_each(|piece| self.write_piece(piece, out));
    }

    fn usual_bytes(&self, rows: usize) -> usize {
        rows * (self.steps.count + 2) * USUAL_POINT_BYTES
    }

    fn rows_a_piece(&self) -> usize {
        POINTS_A_PIECE.div_ceil(self.steps.count)
    }

    pub fn pieces(&self) -> usize {
        self.rows.len().div_ceil(self.rows_a_piece()).max(1)
    }

    /// All pieces in their order make a list.
    pub fn write_piece(&self, piece: usize, out: &mut Vec<u8>) {
        let matrix: &Matrix = self.matrix.borrow();
        let rows = self
            .rows
            .iter()
            .enumerate()
            .skip(piece * self.rows_a_piece())
            .take(self.rows_a_piece());
        out.reserve(self.usual_bytes(rows.len()));
        out.extend((piece == 0).then_some(b'['));
        for (position, row) in rows {
            out.extend((position > 0).then_some(b','));
            self.write_series(position, &matrix.labels[*row], matrix.row(*row), out);
        }
        out.extend((piece + 1 == self.pieces()).then_some(b']'));
    }

    fn write_series(&self, position: usize, labels: &Labels, values: &[f64], out: &mut Vec<u8>) {
        let Self { matrix, steps, openings, kept, rows: _ } = self;
        let histograms = &matrix.borrow().histograms;
        if let Some((rows, _)) = kept {
            if let Some((_, later)) = rows.get(position + 2) {
                prefetch::start(&**later);
            }
            if let Some(next) = rows.get(position + 1).and_then(|(_, next)| next.try_lock()) {
                next.expect();
            }
            rows[position].1.lock().write(
                labels,
                steps.grid().slot(steps.first),
                values,
                openings,
                out,
            );
        } else if histograms.is_empty() {
            open_series(labels, out);
            write_field("values", out);
            out.push(b'[');
            write_floats(openings, values, out, drop);
        } else {
            open_series(labels, out);
            write_points(|| steps.times().zip(values.iter().copied()), histograms, out);
            return out.push(b'}');
        }
        out.pop();
        out.extend_from_slice(b"]}");
    }
}

/// Each point with a comma. After each value, absent or not, `note_end` gets the length of `out`.
#[inline]
pub fn write_floats(
    openings: &[Short],
    row: &[f64],
    out: &mut Vec<u8>,
    mut note_end: impl FnMut(usize),
) {
    // Many series keep their value, whose text is then copied.
    let (mut previous, mut spelled, mut repeated) = (ABSENT, 0..0, None);
    for (opening, value) in openings.iter().zip(row) {
        if !is_absent(*value) {
            opening.write(out);
            if value.to_bits() == previous.to_bits() {
                repeated.get_or_insert_with(|| Short::new(&out[spelled.clone()])).write(out);
            } else {
                let start = out.len();
                write_value(*value, out);
                out.extend_from_slice(b"\"],");
                (previous, spelled, repeated) = (*value, start..out.len(), None);
            }
        }
        note_end(out.len());
    }
}

/// The text of a point up to its value.
fn opening(time: Timestamp, scratch: &mut Vec<u8>) -> Short {
    scratch.clear();
    scratch.push(b'[');
    write_time(time, scratch);
    scratch.extend_from_slice(b",\"");
    Short::new(scratch)
}

/// Half a point's text, padded so that copying it takes no call.
pub struct Short {
    padded: [u8; 32],
    length: usize,
}

impl Short {
    fn new(text: &[u8]) -> Self {
        let mut padded = [0; 32];
        padded[..text.len()].copy_from_slice(text);
        Self { padded, length: text.len() }
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.padded);
        out.truncate(end);
    }
}
