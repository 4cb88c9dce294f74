//! The rows of a search's leaves, and the buckets that are built from them.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use panewise_engine::{ReadError, TableAnswer};

use super::dimension::Column;
use super::{Level, Read};
use crate::error::{Error, Result};
use crate::value::{Value, normalised};

/// A key of several values is made for each combination of a document's values.
pub const MOST_COMBINATIONS: usize = 20_000_000;
/// Over all buckets, each of which has every metric and pipeline of its level.
const MOST_RESULTS: usize = 10_000_000;

#[derive(Clone, Copy)]
pub struct Row {
    pub read: u32,
    pub row: u32,
}

#[derive(Default)]
pub struct Bucket {
    pub(super) key: Value,
    /// In its place, for `multi_terms` and `composite`.
    pub(super) keys: Vec<Value>,
    pub count: u64,
    /// One for each child of its level.
    pub(super) outputs: Vec<Output>,
}

pub enum Output {
    /// The reply leaves it out.
    Absent,
    /// The average of no values.
    Null,
    Number(f64),
    Numbers(Vec<f64>),
    /// With the count of the documents in the buckets that were cut off.
    Buckets(Vec<Bucket>, u64),
}

pub enum Fault {
    /// Two finished estimates fell into one bucket, and cannot be merged.
    NeedsValues,
    /// A leaf has more slots than the engine holds, though most may be empty.
    TooLarge(Error),
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ReadError> for Fault {
    fn from(error: ReadError) -> Self {
        let fault =
            if let ReadError::TooLarge { .. } = error { Self::TooLarge } else { Self::Failed };
        fault(error.into())
    }
}

/// One leaf's answer.
#[derive(Default)]
pub struct Answer {
    pub(super) dimensions: Vec<Column>,
    measures: Vec<Float64Array>,
    rows: usize,
    is_aside: bool,
}

pub struct Builder<'a> {
    pub(super) answers: &'a [Answer],
    most_buckets: usize,
    buckets: usize,
    results: usize,
    /// Whether it is inside a bucket that only fills a gap of a histogram.
    pub(super) is_in_gap: bool,
}

/// Rows in the order of their keys.
pub struct Partition<K> {
    keys: Vec<K>,
    rows: Vec<Row>,
}

impl Read {
    pub fn decode(&self, answer: Option<&TableAnswer>) -> Result<Answer> {
        let Some(answer) = answer else { return Ok(Answer::default()) };
        let dimensions =
            self.dimensions.iter().map(|dimension| dimension.column(&self.aggregation, answer));
        let measures = answer.measures.iter().map(|array| {
            let floats = cast(&normalised(array)?, &DataType::Float64)?;
            Ok(floats.as_primitive::<Float64Type>().clone())
        });
        let (dimensions, measures) =
            (dimensions.collect::<Result<_>>()?, measures.collect::<Result<_>>()?);
        Ok(Answer { dimensions, measures, rows: answer.rows, is_aside: self.is_aside })
    }
}

impl Answer {
    #[inline]
    pub(super) fn count(&self, row: usize) -> u64 {
        self.measure(0, row).unwrap_or(0.0) as u64
    }

    #[inline]
    pub(super) fn measure(&self, position: usize, row: usize) -> Option<f64> {
        let measure = &self.measures[position];
        measure.is_valid(row).then(|| measure.value(row))
    }
}

pub fn too_many_buckets(limit: usize) -> Error {
    let reason = format!(
        "Trying to create too many buckets. Must be less than or equal to: [{limit}]. This limit can be set by changing the [search.max_buckets] cluster level setting."
    );
    Error::new(400, "too_many_buckets_exception", reason)
}

impl<'a> Builder<'a> {
    /// Takes an answer for each read.
    pub fn new(answers: &'a [Answer], most_buckets: usize) -> Self {
        Self { answers, most_buckets, buckets: 0, results: 0, is_in_gap: false }
    }

    pub(super) fn all_rows(&self) -> Vec<Row> {
        self.rows_of((0..self.answers.len()).filter(|read| !self.answers[*read].is_aside))
    }

    pub(super) fn rows_of(&self, reads: impl Iterator<Item = usize>) -> Vec<Row> {
        let rows = |read: usize| {
            (0..self.answers[read].rows as u32).map(move |row| Row { read: read as u32, row })
        };
        reads.flat_map(rows).collect()
    }

    pub(super) fn count(&self, level: &Level, rows: &[Row]) -> u64 {
        of_reads(rows, &level.counted)
            .iter()
            .map(|row| self.answers[row.read as usize].count(row.row as usize))
            .sum()
    }

    /// A bucket of the reply, which counts towards the limit.
    pub(super) fn bucket(&mut self, level: &Level, rows: &[Row]) -> Result<Bucket, Fault> {
        self.buckets += 1;
        if self.buckets > self.most_buckets {
            return Err(too_many_buckets(self.most_buckets).into());
        }
        level.bucket(self, rows)
    }

    /// Counts a bucket's outputs towards their limit.
    pub(super) fn keep(&mut self, outputs: &[Output]) -> Result<()> {
        let results =
            |output: &Output| if let Output::Numbers(all) = output { all.len() } else { 1 };
        self.results += outputs.iter().map(results).sum::<usize>();
        if self.results > MOST_RESULTS {
            return Err(Error::argument(format!(
                "the buckets of a reply have at most {MOST_RESULTS} results in all"
            )));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn values(&self, row: Row, dimension: usize) -> &'a [Value] {
        self.answers[row.read as usize].dimensions[dimension].get(row.row as usize)
    }

    /// The level's rows, each under all of its values.
    pub(super) fn partition(
        &self,
        level: &Level,
        rows: &[Row],
        dimension: usize,
    ) -> Partition<&'a Value> {
        let rows = of_reads(rows, &level.reads);
        let mut pairs = Vec::with_capacity(rows.len());
        pairs.extend(
            rows.iter()
                .flat_map(|row| self.values(*row, dimension).iter().map(|value| (value, *row))),
        );
        Partition::of(pairs, Ord::cmp)
    }

    /// The rows, each under all combinations of its values. NULL stands for none where it `may_lack` one.
    pub(super) fn combinations(
        &self,
        rows: &[Row],
        first: usize,
        may_lack: &[bool],
    ) -> Result<Vec<(Vec<&'a Value>, Row)>> {
        static NONE: [Value; 1] = [Value::Null];
        let mut pairs = Vec::from_iter(rows.iter().map(|row| (Vec::new(), *row)));
        // A long key takes the memory of several.
        let most = MOST_COMBINATIONS / (1 + may_lack.len() / 8);
        for (dimension, may_lack) in (first..).zip(may_lack) {
            for (key, row) in std::mem::take(&mut pairs) {
                let values = Some(self.values(row, dimension))
                    .filter(|values| !values.is_empty() || !may_lack);
                pairs.extend(
                    values
                        .unwrap_or(&NONE)
                        .iter()
                        .map(|value| ([&key[..], &[value]].concat(), row)),
                );
                if pairs.len() > most {
                    return Err(too_many_buckets(self.most_buckets));
                }
            }
        }
        Ok(pairs)
    }
}

/// Rows always stay in the order of their reads.
#[inline]
pub fn of_reads<'a>(rows: &'a [Row], reads: &Range<usize>) -> &'a [Row] {
    let position = |read: usize| rows.partition_point(|row| (row.read as usize) < read);
    &rows[position(reads.start)..position(reads.end)]
}

impl<K: PartialEq> Partition<K> {
    pub fn of(mut pairs: Vec<(K, Row)>, order: impl Fn(&K, &K) -> Ordering) -> Self {
        pairs.sort_by(|(a, _), (b, _)| order(a, b));
        let (keys, rows) = pairs.into_iter().unzip();
        Self { keys, rows }
    }

    pub fn groups(&self) -> impl Iterator<Item = (&K, &[Row])> {
        let mut rest = self.rows.as_slice();
        self.keys.chunk_by(|a, b| a == b).map(move |keys| {
            let rows;
            (rows, rest) = rest.split_at(keys.len());
            (&keys[0], rows)
        })
    }
}
