//! Turns the keys of a table's views and queries into arrays.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, SchemaRef};
use arrow::error::ArrowError;
use foldhash::HashMap;
use panewise_model::{Key, Predicate};
use parking_lot::Mutex;

use super::definition::TableDefinition;

const MOST_CACHED: usize = 4_096;

/// A front end's way to evaluate what the model keeps opaque.
pub trait Expressions: Send + Sync {
    fn compile(&self, text: &str, schema: &SchemaRef) -> Result<Arc<dyn Expression>, String>;
}

pub trait Expression: Send + Sync {
    /// The columns of the schema that it reads, in ascending order.
    fn columns(&self) -> &[usize];

    /// One value for each row of a batch that has just those columns.
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, String>;
}

/// Knows no expression, so keys can only be columns.
pub struct ColumnsOnly;

impl Expressions for ColumnsOnly {
    fn compile(&self, text: &str, _: &SchemaRef) -> Result<Arc<dyn Expression>, String> {
        Err(format!("{text} is not a column"))
    }
}

struct Column([usize; 1]);

impl Expression for Column {
    fn columns(&self) -> &[usize] {
        &self.0
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, String> {
        Ok(Arc::clone(batch.column(0)))
    }
}

#[derive(Clone)]
pub struct Compiled {
    pub key: Key,
    pub data_type: DataType,
    expression: Arc<dyn Expression>,
    /// That of the columns which it reads; `None` if it is a column itself.
    inputs: Option<SchemaRef>,
}

impl Compiled {
    pub fn columns(&self) -> &[usize] {
        self.expression.columns()
    }

    /// The batch has the table's `columns`, among them those that it reads.
    pub fn evaluate(&self, batch: &RecordBatch, columns: &[usize]) -> Result<ArrayRef, ArrowError> {
        let positions: Vec<_> =
            self.columns().iter().filter_map(|column| columns.binary_search(column).ok()).collect();
        let batch = batch.project(&positions)?;
        self.over_dictionary(&batch).map_or_else(|| self.over_rows(batch), Ok)
    }

    /// Of one column of few texts, once for each text. `None` also if it fails, since the text at
    /// fault may be that of no row.
    fn over_dictionary(&self, batch: &RecordBatch) -> Option<ArrayRef> {
        let ([column], Some(inputs)) = (batch.columns(), &self.inputs) else { return None };
        let coded = column.as_dictionary_opt::<Int32Type>()?;
        if coded.null_count() > 0 || coded.values().len() * 4 > coded.len() {
            return None;
        }
        let texts = RecordBatch::try_new(Arc::clone(inputs), vec![Arc::clone(coded.values())]);
        let results = self.expression.evaluate(&texts.ok()?).ok()?;
        match results.data_type() {
            DataType::Utf8 => Some(Arc::new(coded.with_values(results))),
            _ => arrow::compute::take(&results, coded.keys(), None).ok(),
        }
    }

    fn over_rows(&self, mut batch: RecordBatch) -> Result<ArrayRef, ArrowError> {
        // A column may stay a dictionary, but an expression expects the table's own types.
        if let Some(inputs) =
            self.inputs.as_ref().filter(|inputs| inputs.fields() != batch.schema_ref().fields())
        {
            let arrays = batch
                .columns()
                .iter()
                .zip(inputs.fields())
                .map(|(array, field)| arrow::compute::cast(array, field.data_type()));
            batch = RecordBatch::try_new(Arc::clone(inputs), arrays.collect::<Result<_, _>>()?)?;
        }
        self.expression.evaluate(&batch).map_err(ArrowError::ComputeError)
    }

    pub fn test(&self, batch: &RecordBatch, columns: &[usize]) -> Result<BooleanArray, ArrowError> {
        Ok(arrow::compute::cast(&self.evaluate(batch, columns)?, &DataType::Boolean)?
            .as_boolean()
            .clone())
    }
}

/// A table's definition, and the expressions that have been compiled against it.
pub struct Compiler {
    pub definition: TableDefinition,
    expressions: Arc<dyn Expressions>,
    cache: Mutex<HashMap<Key, Compiled>>,
}

impl Compiler {
    pub fn new(definition: TableDefinition, expressions: &Arc<dyn Expressions>) -> Arc<Self> {
        Arc::new(Self { definition, expressions: Arc::clone(expressions), cache: Mutex::default() })
    }

    pub fn compile(&self, key: &Key) -> Result<Compiled, ArrowError> {
        if let Some(known) = self.cache.lock().get(key) {
            return Ok(known.clone());
        }
        let schema = &self.definition.schema;
        let expression = match schema.fields().find(key.as_str()) {
            Some((column, _)) => Arc::new(Column([column])),
            None => {
                self.expressions.compile(key.as_str(), schema).map_err(ArrowError::ComputeError)?
            }
        };
        let no_rows = RecordBatch::new_empty(Arc::new(schema.project(expression.columns())?));
        let data_type =
            expression.evaluate(&no_rows).map_err(ArrowError::ComputeError)?.data_type().clone();
        let inputs = schema.fields().find(key.as_str()).is_none().then(|| no_rows.schema());
        let compiled = Compiled { key: key.clone(), data_type, expression, inputs };
        let mut cache = self.cache.lock();
        if cache.len() >= MOST_CACHED {
            cache.clear();
        }
        cache.insert(key.clone(), compiled.clone());
        Ok(compiled)
    }

    pub fn compile_predicate(&self, predicate: &Predicate) -> Result<Compiled, ArrowError> {
        match predicate {
            Predicate::Opaque { expression, .. } => self.compile(expression),
            Predicate::Key(..) | Predicate::Varies(_) => Err(ArrowError::InvalidArgumentError(
                format!("{predicate} tests a label, not a column"),
            )),
        }
    }
}
