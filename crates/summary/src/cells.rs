//! A column of states of one kind. The kind is matched once for each run of cells.

use std::ops::Range;

use panewise_model::{SeriesFunction, Span, StateKind, Statistic};

use crate::cell::{Cell, Count, Max, Min, Value};
use crate::counter::Counter;
use crate::moments::Moments;
use crate::quantile::Values;
use crate::sum::Sum;
use crate::{ABSENT, Samples, is_absent};

#[derive(Clone, Debug)]
pub struct Cells(Column);

#[derive(Clone, Debug)]
enum Column {
    Value(Vec<Value>),
    Count(Vec<Count>),
    Sum(Vec<Sum>),
    Min(Vec<Min>),
    Max(Vec<Max>),
    Moments(Vec<Moments>),
    Values(Vec<Values>),
    Counter(Vec<Counter>),
}

/// Runs `$body` on the cells of one column, or of two columns of the same kind.
macro_rules! each {
    ($($column:expr),+ => |$($cells:ident),+| $body:expr) => {
        match ($($column,)+) {
            ($(Column::Value($cells),)+) => $body,
            ($(Column::Count($cells),)+) => $body,
            ($(Column::Sum($cells),)+) => $body,
            ($(Column::Min($cells),)+) => $body,
            ($(Column::Max($cells),)+) => $body,
            ($(Column::Moments($cells),)+) => $body,
            ($(Column::Values($cells),)+) => $body,
            ($(Column::Counter($cells),)+) => $body,
            #[allow(unreachable_patterns)]
            _ => unreachable!("states of different kinds never meet"),
        }
    };
}

#[derive(Debug)]
pub struct Malformed;

impl Cells {
    /// `len` cells that have seen nothing.
    pub fn new(kind: StateKind, len: usize) -> Self {
        let mut cells = Self(match kind {
            StateKind::Value | StateKind::Quantile(_) => Column::Value(Vec::new()),
            StateKind::Count => Column::Count(Vec::new()),
            StateKind::Sum => Column::Sum(Vec::new()),
            StateKind::Min => Column::Min(Vec::new()),
            StateKind::Max => Column::Max(Vec::new()),
            StateKind::Moments => Column::Moments(Vec::new()),
            StateKind::Values => Column::Values(Vec::new()),
            StateKind::Counter => Column::Counter(Vec::new()),
        });
        cells.resize(len);
        cells
    }

    /// A column of [`StateKind::Value`].
    pub fn from_values(values: Vec<f64>) -> Self {
        Self(Column::Value(bytemuck::allocation::cast_vec(values)))
    }

    pub fn len(&self) -> usize {
        each!(&self.0 => |cells| cells.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn resize(&mut self, len: usize) {
        each!(&mut self.0 => |cells| cells.resize_with(len, Default::default));
    }

    pub fn shrink_to_fit(&mut self) {
        each!(&mut self.0 => |cells| cells.shrink_to_fit());
    }

    #[inline]
    pub fn clear(&mut self, range: Range<usize>) {
        each!(&mut self.0 => |cells| cells[range].fill_with(Default::default));
    }

    /// Adds each value that is not absent to its own cell, from `at` on.
    #[inline]
    pub fn add_values(&mut self, at: usize, values: &[f64]) {
        each!(&mut self.0 => |cells| {
            for (cell, value) in cells[at..at + values.len()].iter_mut().zip(values) {
                if !is_absent(*value) {
                    cell.add(*value);
                }
            }
        });
    }

    /// Adds each window's samples, which hold no stale marker, to its own cell, from `at` on.
    pub fn add_samples(&mut self, at: usize, samples: Samples<'_>, windows: &[Span]) {
        each!(&mut self.0 => |cells| {
            for (cell, range) in cells[at..at + windows.len()].iter_mut().zip(samples.ranges(windows)) {
                cell.add_samples(samples.slice(range));
            }
        });
    }

    /// Merges each cell of `range` into its own cell, from `at` on. Plain values go into any kind.
    #[inline]
    pub fn merge(&mut self, at: usize, source: &Self, range: Range<usize>) {
        if let Column::Value(values) = &source.0 {
            return self.add_values(at, bytemuck::cast_slice(&values[range]));
        }
        each!(&mut self.0, &source.0 => |cells, source| {
            let targets = &mut cells[at..at + range.len()];
            targets.iter_mut().zip(&source[range]).for_each(|(cell, later)| cell.merge(later));
        });
    }

    /// Merges all cells of `range`, in order, into the one at `at`.
    #[inline]
    pub fn reduce(&mut self, at: usize, source: &Self, range: Range<usize>) {
        each!(&mut self.0, &source.0 => |cells, source| {
            let cell = &mut cells[at];
            source[range].iter().for_each(|later| cell.merge(later));
        });
    }

    /// Appends each cell's statistic to `out`, or [`ABSENT`] where it has seen nothing.
    pub fn finish(&mut self, statistic: Statistic, out: &mut Vec<f64>) {
        each!(&mut self.0 => |cells| out.extend(cells.iter_mut().map(|cell| cell.finish(statistic))));
    }

    /// Appends `function`'s value for each window, given that window's merged panes of one series.
    pub fn finish_panes(&mut self, function: SeriesFunction, windows: &[Span], out: &mut Vec<f64>) {
        match (&self.0, function) {
            (_, SeriesFunction::OverTime(statistic)) => self.finish(statistic, out),
            (Column::Counter(cells), _) => {
                out.extend(
                    cells.iter().zip(windows).map(|(cell, window)| cell.apply(function, *window)),
                );
            }
            _ => out.extend(windows.iter().map(|_| ABSENT)),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let inner = match &self.0 {
            Column::Values(cells) => cells.iter().map(|values| values.0.capacity() * 8).sum(),
            _ => 0,
        };
        inner + each!(&self.0 => |cells| size_of_val(cells.as_slice()))
    }

    pub fn encode(&self, into: &mut Vec<u8>) {
        each!(&self.0 => |cells| Cell::encode(cells, into));
    }

    pub fn decode(kind: StateKind, bytes: &[u8]) -> Result<Self, Malformed> {
        let mut decoded = Self::new(kind, 0);
        each!(&mut decoded.0 => |cells| *cells = Cell::decode(bytes).ok_or(Malformed)?);
        Ok(decoded)
    }
}
