//! Changes that take rows out of a table, and how they reach its changelog and its views.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use panewise_model::{Span, Timestamp};

use super::definition::TableDefinition;
use super::identity::except;
use super::locate::Found;
use super::partition::Partitions;
use super::prepare::Prepared;
use super::run::Run;
use super::table::Table;
use crate::TableError;

/// Changes to one table that happen together or not at all. Rows go before any is inserted.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// Whole rows, as they were read. If one is no longer so, the edit fails with
    /// [`TableError::Conflict`].
    pub remove: Vec<RecordBatch>,
    /// The columns of the unique key, in its order. Keys that no row has are passed over.
    pub delete_keys: Vec<RecordBatch>,
    /// Of several rows with one key, the last counts.
    pub insert: Vec<RecordBatch>,
    /// Whether to fail with [`TableError::DuplicateKey`] where a row would replace another.
    pub only_new_keys: bool,
}

/// All of an [`Edit`] but its new rows.
#[derive(Default)]
pub struct Removal {
    pub rows: Vec<RecordBatch>,
    pub keys: Vec<RecordBatch>,
    pub only_new_keys: bool,
}

impl Table {
    /// Takes new rows that [`Self::fits`], and returns those that went.
    pub fn edit(
        &mut self,
        removal: &Removal,
        prepared: Prepared,
        wall_clock: Timestamp,
        raw_data_retained: bool,
    ) -> Result<Vec<RecordBatch>, TableError> {
        let (compiler, new) = (self.compiler.clone(), prepared.runs());
        let definition = &compiler.definition;
        let found = self.displaced(removal, &new)?;
        let old = Vec::from_iter(Run::of(definition, &found.rows)?);
        let touched = old.iter().chain(&new).map(|run| definition.touched(run));
        let touched = touched.collect::<Result<Vec<_>, _>>()?.concat();
        if touched.is_empty() {
            return Ok(Vec::new());
        }

        let horizon = self.source.timeline.expired_before;
        self.rows.remove(definition, &found);
        self.insert(prepared, wall_clock, raw_data_retained);
        self.changelog.record(definition, &touched, [&old, &new], wall_clock);
        if definition.retention.is_some() {
            let earliest = new.iter().map(|run| run.span().start).fold(horizon, Timestamp::min);
            self.changelog.age(Span::new(earliest, self.source.timeline.expired_before));
        }
        for view in &mut self.source.views {
            match view.offset {
                Some(_) => touched.iter().for_each(|(_, span)| view.fall_behind(*span)),
                None => old.iter().for_each(|run| view.retract_rows(&compiler, run)),
            }
        }
        if !old.is_empty() {
            self.number_linked_groups();
        }
        Ok(found.rows)
    }

    /// The rows that are to be removed, deleted or replaced.
    fn displaced(&self, removal: &Removal, new: &[Run]) -> Result<Found, TableError> {
        let definition = &self.compiler.definition;
        let has_key = !definition.changes.unique_key.is_empty();
        if !has_key && removal.rows.is_empty() && removal.keys.is_empty() {
            return Ok(Found::default());
        }
        let identity = definition.identity();
        let expected = definition.project_each(&removal.rows, &definition.all_columns())?;
        let mut wanted = definition.project_each(&expected, &identity)?;
        wanted.extend(definition.as_keys(&removal.keys)?);
        let named = wanted.len();
        for run in new.iter().filter(|_| has_key) {
            wanted.push(run.batch.project(&identity)?);
        }
        let found = self.rows.find(definition, &wanted, self.source.timeline.retained())?;
        if !except(&expected, &found.rows)?.is_empty() {
            return Err(TableError::Conflict);
        }
        if removal.only_new_keys
            && !except(&definition.project_each(&found.rows, &identity)?, &wanted[..named])?
                .is_empty()
        {
            return Err(TableError::DuplicateKey);
        }
        Ok(found)
    }

    /// Deletes their rows without reading more than the partition column.
    pub fn drop_partitions(&mut self, partitions: &Partitions) -> Result<(), TableError> {
        let spans: Vec<_> = partitions.iter().filter_map(|it| self.changelog.span_of(it)).collect();
        let hull = Span::hull_of(spans.iter().copied());
        self.rows.remove_partitions(&self.compiler.definition, partitions, hull)?;
        partitions.iter().for_each(|partition| self.changelog.drop_partition(partition));
        for view in &mut self.source.views {
            for span in &spans {
                if view.offset.is_some() { view.fall_behind(*span) } else { view.forget(*span) }
            }
        }
        Ok(())
    }
}

impl TableDefinition {
    /// Checks that the batches have the columns of the unique key.
    pub(crate) fn as_keys(&self, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>, ArrowError> {
        let keys = batches.iter().map(|batch| match self.changes.unique_key.as_slice() {
            [] => Err(ArrowError::InvalidArgumentError("the table has no unique key".into())),
            key => RecordBatch::try_new(self.schema.project(key)?.into(), batch.columns().to_vec()),
        });
        keys.collect()
    }
}
