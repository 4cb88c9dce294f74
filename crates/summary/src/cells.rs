//! A column of states of one kind. The kind is matched once for each run of cells.

use std::ops::Range;

use panewise_model::{SeriesFunction, Span, StateKind, Statistic, Timestamp, prefetch};

use crate::cell::{Cell, Count, Max, Min, Value, to_bytes};
use crate::counter::Counter;
use crate::extremes::Extreme;
use crate::histogram::HistogramColumn;
use crate::integer_sum::IntegerSum;
use crate::moments::Moments;
use crate::quantile::Values;
use crate::sum::Sum;
use crate::{ABSENT, Distinct, Frequent, Input, Quantiles, Rows, Samples, Scalar, is_absent};

#[derive(Clone, Debug)]
pub struct Cells {
    pub(crate) kind: StateKind,
    column: Column,
    pub(crate) histograms: HistogramColumn,
}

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
    IntegerSum(Vec<IntegerSum>),
    Least(Vec<Extreme<false, false>>),
    Greatest(Vec<Extreme<true, false>>),
    Earliest(Vec<Extreme<false, true>>),
    Newest(Vec<Extreme<true, true>>),
    Distinct(Vec<Distinct>),
    Quantiles(Vec<Quantiles>),
    Frequent(Vec<Frequent>),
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
            ($(Column::IntegerSum($cells),)+) => $body,
            ($(Column::Least($cells),)+) => $body,
            ($(Column::Greatest($cells),)+) => $body,
            ($(Column::Earliest($cells),)+) => $body,
            ($(Column::Newest($cells),)+) => $body,
            ($(Column::Distinct($cells),)+) => $body,
            ($(Column::Quantiles($cells),)+) => $body,
            ($(Column::Frequent($cells),)+) => $body,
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
        let column = match kind {
            StateKind::Value | StateKind::Quantile(_) => Column::Value(Vec::new()),
            StateKind::Count => Column::Count(Vec::new()),
            StateKind::Sum => Column::Sum(Vec::new()),
            StateKind::Min => Column::Min(Vec::new()),
            StateKind::Max => Column::Max(Vec::new()),
            StateKind::Moments => Column::Moments(Vec::new()),
            StateKind::Values => Column::Values(Vec::new()),
            StateKind::Counter => Column::Counter(Vec::new()),
            StateKind::IntegerSum => Column::IntegerSum(Vec::new()),
            StateKind::Least => Column::Least(Vec::new()),
            StateKind::Greatest => Column::Greatest(Vec::new()),
            StateKind::Earliest(_) => Column::Earliest(Vec::new()),
            StateKind::Newest(_) => Column::Newest(Vec::new()),
            StateKind::Distinct | StateKind::HyperLogLog { .. } => Column::Distinct(Vec::new()),
            StateKind::DdSketch { .. } | StateKind::Kll { .. } => Column::Quantiles(Vec::new()),
            StateKind::Frequencies | StateKind::FrequentItems { .. } => {
                Column::Frequent(Vec::new())
            }
        };
        let mut cells = Self { kind, column, histograms: HistogramColumn::default() };
        cells.resize(len);
        cells
    }

    /// A column of [`StateKind::Value`].
    pub fn from_values(values: Vec<f64>) -> Self {
        Self {
            kind: StateKind::Value,
            column: Column::Value(bytemuck::allocation::cast_vec(values)),
            histograms: HistogramColumn::default(),
        }
    }

    /// Replaces each state by its statistic.
    pub fn finish_in_place(&mut self, statistic: Statistic) {
        let mut values = Vec::with_capacity(self.len());
        self.finish(statistic, &mut values);
        let histograms = std::mem::take(&mut self.histograms);
        *self = Self { histograms, ..Self::from_values(values) };
    }

    pub fn len(&self) -> usize {
        each!(&self.column => |cells| cells.len())
    }

    /// Hints that some cells will be read soon.
    #[inline]
    pub fn expect(&self, cells: Range<usize>) {
        each!(&self.column => |all| prefetch::start(&all[cells]));
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn resize(&mut self, len: usize) {
        self.histograms.truncate(len);
        each!(&mut self.column => |cells| cells.resize_with(len, || Cell::empty(self.kind)));
    }

    #[inline]
    pub fn clear(&mut self, range: Range<usize>) {
        self.histograms.clear(range.clone());
        each!(&mut self.column => |cells| cells[range].fill_with(|| Cell::empty(self.kind)));
    }

    /// Adds each value that is not absent to its own cell, from `at` on.
    #[inline]
    pub fn add_values(&mut self, at: usize, values: &[f64]) {
        each!(&mut self.column => |cells| {
            for (cell, value) in cells[at..at + values.len()].iter_mut().zip(values) {
                if !is_absent(*value) {
                    Cell::add(cell, *value);
                }
            }
        });
    }

    /// Adds each value that is not absent to the cell that `places` gives for it, if there is one.
    pub fn scatter_values(&mut self, places: &[u32], values: &[f64]) {
        each!(&mut self.column => |cells| {
            for (place, value) in places.iter().zip(values).filter(|(_, value)| !is_absent(**value)) {
                if let Some(cell) = cells.get_mut(*place as usize) {
                    Cell::add(cell, *value);
                }
            }
        });
    }

    /// Adds each window's samples, which hold no stale marker, to its own cell, from `at` on.
    pub fn add_samples(&mut self, at: usize, samples: Samples<'_>, windows: &[Span]) {
        each!(&mut self.column => |cells| {
            let mut cursor = samples.cursor();
            for (cell, window) in cells[at..at + windows.len()].iter_mut().zip(windows) {
                cell.add_samples(samples.slice(cursor.range(*window)));
            }
        });
    }

    pub fn add_rows(&mut self, rows: Rows<'_>) {
        each!(&mut self.column => |cells| match rows.input {
            Input::Nulls => add_each(cells, rows, std::iter::repeat(Scalar::Null)),
            Input::Floats(floats) => add_each(cells, rows, floats.iter().map(|float| Scalar::Float(*float))),
            Input::Integers(integers) => add_each(cells, rows, integers.iter().map(|integer| Scalar::Integer((*integer).into()))),
            Input::Decimals(decimals) => add_each(cells, rows, decimals.iter().map(|decimal| Scalar::Integer(*decimal))),
            Input::Texts(texts) => add_each(cells, rows, texts.iter().map(|text| Scalar::Text(*text))),
        });
    }

    /// Merges each cell of `range` into its own cell, from `at` on. Plain values go into any kind.
    #[inline]
    pub fn merge(&mut self, at: usize, source: &Self, range: Range<usize>) {
        self.histograms.merge(self.kind, &source.histograms, range.clone(), |cell| at + cell);
        if let Column::Value(values) = &source.column {
            return self.add_values(at, bytemuck::cast_slice(&values[range]));
        }
        each!(&mut self.column, &source.column => |cells, source| {
            let targets = &mut cells[at..at + range.len()];
            targets.iter_mut().zip(&source[range]).for_each(|(cell, later)| cell.merge(later));
        });
    }

    /// As [`Self::merge`], into cells that have seen nothing, for which a copy will do.
    #[inline]
    pub fn merge_into_empty(&mut self, at: usize, source: &Self, range: Range<usize>) {
        if std::mem::discriminant(&self.column) != std::mem::discriminant(&source.column) {
            return self.merge(at, source, range);
        }
        self.histograms.merge(self.kind, &source.histograms, range.clone(), |cell| at + cell);
        each!(&mut self.column, &source.column => |cells, source| cells[at..at + range.len()].clone_from_slice(&source[range]));
    }

    /// Merges each cell of `range` into the one that `places` gives for it.
    pub fn scatter(&mut self, places: &[usize], source: &Self, range: Range<usize>) {
        self.histograms.merge(self.kind, &source.histograms, range.clone(), |cell| places[cell]);
        each!(&mut self.column, &source.column => |cells, source| {
            places.iter().zip(&source[range]).for_each(|(place, later)| cells[*place].merge(later));
        });
    }

    /// The inverse of [`Self::scatter`]. Returns the places whose states could not undo it.
    pub fn retract(&mut self, places: &[usize], source: &Self, range: Range<usize>) -> Vec<usize> {
        each!(&mut self.column, &source.column => |cells, source| {
            let pairs = places.iter().zip(&source[range]);
            pairs.filter(|(place, gone)| !cells[**place].retract(gone)).map(|(place, _)| *place).collect()
        })
    }

    /// Merges all cells of `range`, in order, into the one at `at`.
    #[inline]
    pub fn reduce(&mut self, at: usize, source: &Self, range: Range<usize>) {
        self.histograms.merge(self.kind, &source.histograms, range.clone(), |_| at);
        each!(&mut self.column, &source.column => |cells, source| {
            let cell = &mut cells[at];
            source[range].iter().for_each(|later| cell.merge(later));
        });
    }

    /// Appends each cell's statistic to `out`, or [`ABSENT`] where it has seen nothing.
    pub fn finish(&mut self, statistic: Statistic, out: &mut Vec<f64>) {
        each!(&mut self.column => |cells| out.extend(cells.iter_mut().map(|cell| cell.finish(statistic))));
    }

    /// As [`Self::finish`], for the states of table columns.
    pub fn finish_scalars(&mut self, statistic: Statistic, out: &mut Vec<Scalar>) {
        each!(&mut self.column => |cells| out.extend(cells.iter_mut().map(|cell| cell.finish_scalar(statistic))));
    }

    /// For a statistic that is a list, which [`Self::finish_scalars`] gives the lengths of: appends
    /// each cell's items.
    pub fn finish_items(&self, statistic: Statistic, out: &mut Vec<Scalar>) {
        if let (Column::Frequent(cells), Statistic::Frequent(k)) = (&self.column, statistic) {
            out.extend(cells.iter().flat_map(|cell| cell.top(k)).map(|(item, _)| item.clone()));
        }
    }

    /// Of cells of samples: each one's position with each of its `k` most frequent, and their counts.
    pub fn frequent_samples(&self, k: u32) -> impl Iterator<Item = (usize, f64, u64)> {
        let cells = if let Column::Frequent(cells) = &self.column { &cells[..] } else { &[] };
        cells.iter().enumerate().flat_map(move |(position, cell)| {
            let top = cell.top(k).into_iter();
            top.filter_map(move |(value, count)| Some((position, value.as_sample()?, count.max(1))))
        })
    }

    /// Appends `function`'s value for each window, given that window's merged panes of one series.
    pub fn finish_panes(&mut self, function: SeriesFunction, windows: &[Span], out: &mut Vec<f64>) {
        match (&self.column, function) {
            (_, SeriesFunction::OverTime(statistic)) => self.finish(statistic, out),
            (Column::Counter(cells), _) => {
                out.extend(
                    cells.iter().zip(windows).map(|(cell, window)| cell.apply(function, *window)),
                );
            }
            _ => out.extend(windows.iter().map(|_| ABSENT)),
        }
    }

    /// The time of the last float that a counter has seen.
    pub(crate) fn last_time(&self, at: usize) -> Option<Timestamp> {
        if let Column::Counter(cells) = &self.column { cells[at].last_time() } else { None }
    }

    pub fn heap_bytes(&self) -> usize {
        self.histograms.heap_bytes()
            + each!(&self.column => |cells| size_of_val(cells.as_slice()) + cells.iter().map(Cell::heap_bytes).sum::<usize>())
    }

    /// The histograms, which take one byte if there are none, and then the states.
    pub fn encode(&self, into: &mut Vec<u8>) {
        into.extend(to_bytes(&self.histograms));
        each!(&self.column => |cells| Cell::encode(cells, into));
    }

    pub fn decode(kind: StateKind, bytes: &[u8]) -> Result<Self, Malformed> {
        let (histograms, bytes) = postcard::take_from_bytes(bytes).map_err(|_| Malformed)?;
        let mut decoded = Self { histograms, ..Self::new(kind, 0) };
        each!(&mut decoded.column => |cells| *cells = Cell::decode(bytes).ok_or(Malformed)?);
        if decoded.histograms.len() > decoded.len() { Err(Malformed) } else { Ok(decoded) }
    }
}

#[inline]
fn add_each<'a>(
    cells: &mut [impl Cell],
    rows: Rows<'_>,
    values: impl Iterator<Item = Scalar<&'a str>>,
) {
    for ((position, time), value) in rows.cells.iter().zip(rows.micros).zip(values) {
        if let Some(cell) = cells.get_mut(*position as usize) {
            cell.add_scalar(Timestamp::from_micros(*time), value);
        }
    }
}
