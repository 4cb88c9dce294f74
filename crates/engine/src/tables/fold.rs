//! Folds rows into states: the one operation behind inserts, backfill and the edges of reads.

use std::borrow::Cow;
use std::rc::Rc;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter_record_batch;
use arrow::error::ArrowError;
use foldhash::HashMap;
use panewise_model::{
    Filter, Grid, Key, Keys, Labels, LabelsRef, Nulls, Span, State, StateKind, Timestamp,
};
use panewise_summary::{Cells, Input, Rows};

use super::columns::Values;
use super::definition::TableDefinition;
use super::expressions::{Compiled, Compiler};
use super::numbering::Numbering;
use super::run::positions;

const SKIPPED: u32 = u32::MAX;

/// The states of some rows, for just the slots and groups in which they fall.
pub struct Partial {
    pub groups: Vec<Labels>,
    /// Each cell's slot, and the position of its group. In the order of the slots.
    pub cells: Vec<(i64, u32)>,
    /// One for each state.
    pub columns: Vec<Cells>,
}

/// Rows in time order, with what the folds of several views have in common worked out once.
pub struct Chunk<'a> {
    definition: &'a TableDefinition,
    batch: RecordBatch,
    /// The table's columns that the batch has, in ascending order.
    columns: Rc<[usize]>,
    times: ScalarBuffer<i64>,
    numberings: HashMap<Key, Rc<Numbering>>,
}

impl<'a> Chunk<'a> {
    pub fn new(
        definition: &'a TableDefinition,
        batch: RecordBatch,
        columns: &[usize],
    ) -> Result<Self, ArrowError> {
        let times = definition.times(&batch, columns)?;
        Ok(Self {
            definition,
            batch,
            columns: columns.into(),
            times,
            numberings: HashMap::default(),
        })
    }

    /// The rows in `span`, unless those are all of them.
    pub fn cut_to(&self, span: Span) -> Option<Self> {
        let rows = positions(&self.times, span);
        let (batch, times) =
            (self.batch.slice(rows.start, rows.len()), self.times.slice(rows.start, rows.len()));
        (rows.len() < self.times.len()).then(|| Self {
            batch,
            times,
            numberings: HashMap::default(),
            columns: Rc::clone(&self.columns),
            ..*self
        })
    }
}

pub struct Fold {
    /// The table's columns that it reads, in ascending order.
    pub columns: Vec<usize>,
    /// Whether it needs more of a row's time than the slot that it falls in.
    pub reads_times: bool,
    filter: Vec<Compiled>,
    pub keys: Vec<Compiled>,
    pub states: Vec<(StateKind, Option<Compiled>)>,
}

impl Fold {
    pub fn new(
        compiler: &Compiler,
        filter: &Filter,
        keys: &Keys,
        states: &[State],
    ) -> Result<Self, ArrowError> {
        let Keys::By(keys) = keys else {
            return Err(ArrowError::InvalidArgumentError(
                "rows are grouped by naming their keys".into(),
            ));
        };
        let filter: Vec<_> = filter
            .predicates()
            .map(|predicate| compiler.compile_predicate(predicate))
            .collect::<Result<_, _>>()?;
        let keys: Vec<_> =
            keys.iter().map(|key| compiler.compile(key)).collect::<Result<_, _>>()?;
        let state = |state: &State| {
            Ok((state.kind, state.input.as_ref().map(|input| compiler.compile(input)).transpose()?))
        };
        let states: Vec<_> = states.iter().map(state).collect::<Result<_, ArrowError>>()?;

        let expressions =
            filter.iter().chain(&keys).chain(states.iter().flat_map(|(_, input)| input));
        let mut columns: Vec<_> = expressions.flat_map(Compiled::columns).copied().collect();
        let time_column = compiler.definition.time_column;
        let is_ordered = |kind| matches!(kind, StateKind::Earliest(_) | StateKind::Newest(_));
        let reads_times = time_column.is_some_and(|time| columns.contains(&time))
            || states.iter().any(|(kind, _)| is_ordered(*kind));
        columns.extend(time_column);
        columns.sort_unstable();
        columns.dedup();
        Ok(Self { columns, reads_times, filter, keys, states })
    }

    pub fn panes(&self, chunk: &mut Chunk<'_>, grid: Grid) -> Result<Partial, ArrowError> {
        self.run(chunk, |time| (grid.slot(time), grid.point(grid.slot(time) + 1)))
    }

    /// `locate` gives the slot that a time falls in, and where that slot ends.
    pub fn run(
        &self,
        chunk: &mut Chunk<'_>,
        locate: impl Fn(Timestamp) -> (i64, Timestamp),
    ) -> Result<Partial, ArrowError> {
        if self.filter.is_empty() {
            self.fold(chunk, &locate)
        } else {
            self.fold(&mut self.apply_filter(chunk)?, &locate)
        }
    }

    fn fold(
        &self,
        chunk: &mut Chunk<'_>,
        locate: &dyn Fn(Timestamp) -> (i64, Timestamp),
    ) -> Result<Partial, ArrowError> {
        let (groups, labels) = self.group(chunk)?;

        let (cells, cell_of_row) = cells_of(&groups, &chunk.times, locate);
        let column = |(kind, input): &(StateKind, Option<Compiled>)| {
            let mut column = Cells::new(*kind, cells.len());
            let rows = Rows { cells: &cell_of_row, micros: &chunk.times, input: Input::Nulls };
            match input {
                Some(input) => add_array(
                    &mut column,
                    *kind,
                    rows,
                    &input.evaluate(&chunk.batch, &chunk.columns)?,
                )?,
                None => column.add_rows(rows),
            }
            Ok(column)
        };
        let columns = self.states.iter().map(column).collect::<Result<_, ArrowError>>()?;
        Ok(Partial { groups: labels, cells, columns })
    }

    /// The rows that pass. Keys and inputs never see the others.
    fn apply_filter<'a>(&self, chunk: &Chunk<'a>) -> Result<Chunk<'a>, ArrowError> {
        let held = chunk.columns.iter().copied().enumerate();
        let (positions, columns): (Vec<_>, Vec<_>) =
            held.filter(|(_, column)| self.columns.contains(column)).unzip();
        let (mut batch, mut failed) = (chunk.batch.project(&positions)?, Vec::new());
        for predicate in &self.filter {
            match predicate.test(&batch, &columns) {
                Ok(passes) => batch = filter_record_batch(&batch, &passes)?,
                // Another predicate may be its guard, as in `b <> 0 AND a / b > 1`.
                Err(_) => failed.push(predicate),
            }
        }
        for predicate in failed {
            batch = filter_record_batch(&batch, &predicate.test(&batch, &columns)?)?;
        }
        Chunk::new(chunk.definition, batch, &columns)
    }

    /// Each row's group, and each group's labels.
    fn group(&self, chunk: &mut Chunk<'_>) -> Result<(Rc<Numbering>, Vec<Labels>), ArrowError> {
        let rows = chunk.batch.num_rows();
        let (mut groups, mut arrays) = (None::<Rc<Numbering>>, Vec::new());
        for key in &self.keys {
            let array = key.evaluate(&chunk.batch, &chunk.columns)?;
            if !chunk.numberings.contains_key(&key.key) {
                // Were a value in a dictionary twice, its two groups would merge by their labels.
                chunk.numberings.insert(key.key.clone(), Rc::new(Numbering::of_array(&array)?));
            }
            let numbering = &chunk.numberings[&key.key];
            groups = Some(
                groups
                    .map_or_else(|| Rc::clone(numbering), |groups| Rc::new(groups.and(numbering))),
            );
            arrays.push(array);
        }
        let groups = groups.unwrap_or_else(|| Rc::new(Numbering::constant(rows)));

        let examples = arrow::array::UInt32Array::from(groups.examples.clone());
        let arrays = arrow::compute::take_arrays(&arrays, &examples, None)?;
        let values = arrays.iter().map(|array| Values::of(array)).collect::<Result<Vec<_>, _>>()?;
        let nulls = Vec::from_iter(arrays.iter().map(|array| array.logical_nulls()));
        let (mut texts, mut buffer) = (vec![String::new(); arrays.len()], String::new());
        let labels = (0..examples.len()).map(|group| {
            for ((text, values), nulls) in texts.iter_mut().zip(&values).zip(&nulls) {
                text.clear();
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(group)) {
                    values.write_label(group, text);
                }
            }
            let pairs =
                self.keys.iter().zip(&texts).map(|(key, text)| (key.key.as_str(), text.as_str()));
            LabelsRef::encode(pairs.filter(|(_, text)| !text.is_empty()), &mut buffer).to_labels()
        });
        let labels = labels.collect();
        Ok((groups, labels))
    }
}

/// The slot and group of each cell, and each row's cell.
fn cells_of<'a>(
    groups: &'a Numbering,
    times: &[i64],
    locate: &dyn Fn(Timestamp) -> (i64, Timestamp),
) -> (Vec<(i64, u32)>, Cow<'a, [u32]>) {
    // Rows come in time order, so each slot is a run, in which a group has one cell.
    let (mut cells, mut cell_of_row) = (Vec::new(), Vec::new());
    let mut cell_of_group = vec![SKIPPED; groups.examples.len()];
    while let Some(time) = times.get(cell_of_row.len()) {
        let (slot, end) = locate(Timestamp::from_micros(*time));
        let (first_row, first_cell) = (cell_of_row.len(), cells.len());
        let rows = times[first_row..].partition_point(|time| *time < end.micros()).max(1);
        if rows == times.len() {
            let cells = (0..groups.examples.len() as u32).map(|group| (slot, group));
            return (cells.collect(), Cow::Borrowed(&groups.codes));
        }
        cell_of_row.reserve(times.len() - first_row);
        cell_of_row.extend(groups.codes[first_row..first_row + rows].iter().map(|group| {
            let cell = &mut cell_of_group[*group as usize];
            if *cell == SKIPPED {
                *cell = cells.len() as u32;
                cells.push((slot, *group));
            }
            *cell
        }));
        cells[first_cell..].iter().for_each(|(_, group)| cell_of_group[*group as usize] = SKIPPED);
    }
    (cells, cell_of_row.into())
}

fn add_array(
    column: &mut Cells,
    kind: StateKind,
    rows: Rows<'_>,
    array: &dyn Array,
) -> Result<(), ArrowError> {
    let values = match kind {
        StateKind::Count => Values::Nulls,
        StateKind::Sum | StateKind::Moments => Values::floats(array)?,
        _ if StateKind::Values.implies(kind) => Values::floats(array)?,
        _ => Values::of(array)?,
    };
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let cells_where = |wanted: bool| match &nulls {
        Some(nulls) => rows
            .cells
            .iter()
            .zip(nulls)
            .map(|(cell, valid)| if valid == wanted { *cell } else { SKIPPED })
            .collect(),
        None => Cow::Borrowed(if wanted { rows.cells } else { &[] }),
    };
    column.add_rows(Rows { cells: &cells_where(true), input: values.input(), ..rows });
    if let StateKind::Earliest(Nulls::Respected) | StateKind::Newest(Nulls::Respected) = kind {
        column.add_rows(Rows { cells: &cells_where(false), ..rows });
    }
    Ok(())
}
