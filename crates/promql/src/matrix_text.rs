//! The JSON of a range query's series, in pieces that can be spelled side by side and sent as they come.

use std::borrow::Borrow;
use std::sync::Arc;

use panewise_model::Steps;
use panewise_summary::{ABSENT, is_absent};

use crate::matrix::{Matrix, has_values};
use crate::number::{write_time, write_value};
use crate::reply::{open_series, write_field, write_points};
use crate::spelled::Spelled;

/// A point with a ten-digit time and a seventeen-digit value.
pub const USUAL_POINT_BYTES: usize = 36;
/// A piece stays in the processor's cache until it is sent.
const POINTS_A_PIECE: usize = 1 << 13;

pub struct MatrixText<M = Matrix> {
    steps: Steps,
    series: Series<M>,
}

enum Series<M> {
    /// With the rows that have a value, in the order of their labels.
    Values {
        matrix: M,
        rows: Vec<usize>,
        openings: Vec<Short>,
    },
    Spelled(Arc<Spelled>),
}

impl MatrixText {
    pub(crate) fn spelled(steps: Steps, spelled: Arc<Spelled>) -> Self {
        Self { steps, series: Series::Spelled(spelled) }
    }
}

impl<M: Borrow<Matrix>> MatrixText<M> {
    pub(crate) fn new(steps: Steps, matrix: M) -> Self {
        let all: &Matrix = matrix.borrow();
        let mut rows =
            Vec::from_iter((0..all.labels.len()).filter(|row| has_values(all.row(*row))));
        rows.sort_unstable_by_key(|row| &all.labels[*row]);
        Self { steps, series: Series::Values { matrix, rows, openings: openings(steps) } }
    }

    /// Whether nothing is left but to copy it.
    pub fn is_spelled(&self) -> bool {
        matches!(self.series, Series::Spelled(_))
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.reserve(self.usual_bytes(self.rows()));
        (0..self.pieces()).for_each(|piece| self.write_piece(piece, out));
    }

    fn rows(&self) -> usize {
        match &self.series {
            Series::Values { rows, .. } => rows.len(),
            Series::Spelled(spelled) => spelled.0.len(),
        }
    }

    fn usual_bytes(&self, rows: usize) -> usize {
        rows * (self.steps.count + 2) * USUAL_POINT_BYTES
    }

    fn rows_a_piece(&self) -> usize {
        POINTS_A_PIECE.div_ceil(self.steps.count)
    }

    pub fn pieces(&self) -> usize {
        self.rows().div_ceil(self.rows_a_piece()).max(1)
    }

    /// All pieces in their order make a list.
    pub fn write_piece(&self, piece: usize, out: &mut Vec<u8>) {
        let first = piece * self.rows_a_piece();
        let positions = first..self.rows().min(first + self.rows_a_piece());
        out.reserve(self.usual_bytes(positions.len()));
        out.extend((piece == 0).then_some(b'['));
        for position in positions {
            out.extend((position > 0).then_some(b','));
            self.write_series(position, out);
        }
        out.extend((piece + 1 == self.pieces()).then_some(b']'));
    }

    fn write_series(&self, position: usize, out: &mut Vec<u8>) {
        match &self.series {
            Series::Spelled(spelled) => spelled.write_row(position, out),
            Series::Values { matrix, rows, openings } => {
                let (matrix, row): (&Matrix, _) = (matrix.borrow(), rows[position]);
                open_series(&matrix.labels[row], out);
                if !matrix.histograms.is_empty() {
                    let points = || self.steps.times().zip(matrix.row(row).iter().copied());
                    write_points(points, &matrix.histograms, out);
                    return out.push(b'}');
                }
                write_field("values", out);
                out.push(b'[');
                write_floats(openings, matrix.row(row), out, drop);
            }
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

/// The text of each step's point up to its value.
pub fn openings(steps: Steps) -> Vec<Short> {
    let mut scratch = Vec::new();
    let opening = |time| {
        scratch.clear();
        scratch.push(b'[');
        write_time(time, &mut scratch);
        scratch.extend_from_slice(b",\"");
        Short::new(&scratch)
    };
    steps.times().map(opening).collect()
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
