//! Tells rows apart by the values of some columns.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use panewise_summary::Scalar;
use serde::{Deserialize, Serialize};

use super::columns::Values;
use super::definition::TableDefinition;

/// Each row's values as bytes, which are equal just when the values are.
pub struct Identities(Rows);

impl Identities {
    pub fn of(columns: &[ArrayRef]) -> Result<Self, ArrowError> {
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        RowConverter::new(fields.collect())?.convert_columns(columns).map(Self)
    }

    pub fn of_each(batches: &[RecordBatch]) -> Result<Vec<Self>, ArrowError> {
        batches.iter().map(|batch| Self::of(batch.columns())).collect()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.iter().map(|row| row.data())
    }
}

pub fn hash(identity: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(identity)
}

/// Rows counted by their identity.
pub struct Bag<'a>(HashMap<&'a [u8], usize>);

impl<'a> Bag<'a> {
    pub fn of(rows: &'a [Identities]) -> Self {
        let mut counts = HashMap::default();
        rows.iter().flat_map(Identities::iter).for_each(|row| *counts.entry(row).or_default() += 1);
        Self(counts)
    }

    pub fn without_repeats(mut self) -> Self {
        self.0.values_mut().for_each(|count| *count = 1);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hashes(&self) -> Vec<u64> {
        self.0.keys().map(|identity| hash(identity)).collect()
    }

    /// Takes out one such row, if there is one.
    pub fn take(&mut self, identity: &[u8]) -> bool {
        match self.0.get_mut(identity) {
            None => return false,
            Some(1) => drop(self.0.remove(identity)),
            Some(count) => *count -= 1,
        }
        true
    }
}

/// As `EXCEPT ALL`: each of the `others` cancels one equal row.
pub fn except(
    rows: &[RecordBatch],
    others: &[RecordBatch],
) -> Result<Vec<RecordBatch>, ArrowError> {
    if rows.is_empty() || others.is_empty() {
        return Ok(rows.iter().filter(|batch| batch.num_rows() > 0).cloned().collect());
    }
    let others = Identities::of_each(others)?;
    let (mut others, mut left) = (Bag::of(&others), Vec::new());
    for batch in rows {
        let stays: Vec<_> =
            Identities::of(batch.columns())?.iter().map(|row| !others.take(row)).collect();
        left.push(filter_record_batch(batch, &stays.into())?);
    }
    left.retain(|batch| batch.num_rows() > 0);
    Ok(left)
}

/// The least and the greatest value of a key's leading column. Keys that ascend never lie within
/// an earlier extent, so they are known to be new without an index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Extent(Scalar, Scalar);

impl Extent {
    pub fn of(column: &ArrayRef) -> Option<Self> {
        let values = Values::of(column).ok()?;
        let mut all = (0..column.len()).map(|row| values.get(row));
        let first = all.next()?;
        // One comparison for each key that ascends.
        let (least, greatest) = all.fold((first, first), |(least, greatest), value| {
            if value > greatest { (least, value) } else { (least.min(value), greatest) }
        });
        Some(Self(least.owned(), greatest.owned()))
    }

    /// Takes rows with all the table's columns.
    pub fn of_key(definition: &TableDefinition, rows: &RecordBatch) -> Option<Self> {
        Self::of(rows.column(definition.leading_key()?))
    }

    pub fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0 <= other.1 && other.0 <= self.1
    }
}

/// Leaves out each row whose key comes again later.
pub fn last_of_each_key(
    definition: &TableDefinition,
    batches: &[RecordBatch],
) -> Result<Vec<RecordBatch>, ArrowError> {
    let Some(leading) = definition.leading_key() else { return Ok(batches.to_vec()) };
    let keys = definition.project_each(batches, &definition.changes.unique_key)?;
    if ascends(&definition.project_each(batches, &[leading])?)? {
        return Ok(batches.to_vec());
    }
    let keys = Identities::of_each(&keys)?;
    let mut unseen = Bag::of(&keys).without_repeats();
    let kept = batches.iter().zip(&keys).rev().map(|(batch, keys)| {
        let mut is_last: Vec<_> = keys.iter().rev().map(|key| unseen.take(key)).collect();
        is_last.reverse();
        filter_record_batch(batch, &BooleanArray::from(is_last))
    });
    let mut kept = kept.collect::<Result<Vec<_>, _>>()?;
    kept.reverse();
    Ok(kept)
}

/// Whether the one column rises from each row to the next.
fn ascends(batches: &[RecordBatch]) -> Result<bool, ArrowError> {
    let values = batches.iter().map(|batch| Values::of(batch.column(0)));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    let rows = values.iter().zip(batches);
    let rows = rows.flat_map(|(values, batch)| (0..batch.num_rows()).map(|row| values.get(row)));
    Ok(rows.is_sorted_by(|earlier, later| earlier < later))
}
