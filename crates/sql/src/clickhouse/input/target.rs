//! Gathers an insert's rows in the table's own types.

use std::sync::Arc;

use chrono_tz::Tz;
use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, Scalar, StringArray, new_null_array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{cast, is_not_null};
use datafusion::arrow::datatypes::{DataType, SchemaRef};

use super::{MAX_DECODED_BYTES, too_large};
use crate::Error;
use crate::clickhouse::convert::{
    conform, convert_or_null, first_lost, refusal, relabel, within_range,
};
use crate::clickhouse::settings::Settings;
use crate::clickhouse::types::{Kind, Type};

pub struct Target {
    schema: SchemaRef,
    types: Vec<Type>,
    /// The table's columns that the statement lists, or else all of them.
    pub listed: Vec<usize>,
    zone: Tz,
    skips_unknown_fields: bool,
    null_as_default: bool,
    pub batches: Vec<RecordBatch>,
    /// How many the batches hold.
    pub rows: usize,
    bytes: usize,
}

impl Target {
    pub fn new(schema: SchemaRef, names: &[String], settings: &Settings) -> Result<Self, Error> {
        let types =
            schema.fields().iter().map(|field| Type::of(field)).collect::<Result<_, _>>()?;
        let mut listed = Vec::new();
        for name in names {
            match schema.index_of(name) {
                Ok(column) if !listed.contains(&column) => listed.push(column),
                Ok(_) => return Err(Error::Invalid(format!("the column {name} is listed twice"))),
                Err(_) => return Err(Error::Invalid(format!("the table has no column {name}"))),
            }
        }
        if names.is_empty() {
            listed.extend(0..schema.fields().len());
        }
        Ok(Self {
            schema,
            types,
            listed,
            zone: settings.zone,
            skips_unknown_fields: settings.skips_unknown_fields,
            null_as_default: settings.null_as_default,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }

    pub fn name(&self, column: usize) -> &str {
        self.schema.field(column).name()
    }

    pub fn kind(&self, column: usize) -> &Kind {
        &self.types[column].kind
    }

    /// The column that a field of the data fills, or `None` if the field is to be skipped.
    pub fn column_for(&self, field: &str) -> Result<Option<usize>, Error> {
        let column = self.listed.iter().copied().find(|column| self.name(*column) == field);
        if column.is_none() && !self.skips_unknown_fields {
            return Err(Error::Invalid(format!("the insert has no column {field}")));
        }
        Ok(column)
    }

    /// `row` counts from the first one that is not added yet.
    pub fn fault(&self, row: usize, column: Option<usize>, cause: impl std::fmt::Display) -> Error {
        let column = column.map(|column| format!(", column {}", self.name(column)));
        Error::Invalid(format!(
            "row {}{}: {cause}",
            self.rows + row + 1,
            column.unwrap_or_default()
        ))
    }

    pub fn add_named<'a>(
        &mut self,
        rows: usize,
        arrays: impl IntoIterator<Item = (&'a str, ArrayRef)>,
    ) -> Result<(), Error> {
        let mut placed = Vec::new();
        for (name, array) in arrays {
            placed.extend(self.column_for(name)?.map(|column| (column, array)));
        }
        self.add(rows, placed)
    }

    /// Columns that are left out get their defaults.
    pub fn add(&mut self, rows: usize, arrays: Vec<(usize, ArrayRef)>) -> Result<(), Error> {
        if rows == 0 {
            return Ok(());
        }
        if arrays.is_empty() {
            return Err(Error::Invalid("the data has none of the table's columns".into()));
        }
        // A column of NULLs takes no bytes in Arrow, however long it claims to be.
        if rows.saturating_mul(self.types.len()) > MAX_DECODED_BYTES / 4 {
            return Err(too_large());
        }
        let mut given = vec![None; self.types.len()];
        for (column, array) in arrays {
            if given[column].replace(self.converted(column, &array, 0)?).is_some() {
                return Err(self.fault(0, Some(column), "it is given twice"));
            }
        }
        let mut columns = Vec::new();
        for (column, array) in given.into_iter().enumerate() {
            let array = self.with_defaults(column, array, rows)?;
            let stored = self.schema.field(column).data_type();
            // Other dialects' tables may label their instants otherwise.
            columns.push(if array.data_type() == stored {
                array
            } else {
                relabel(&array, stored.clone())?
            });
        }
        let sizes = columns.iter().map(|array| array.to_data().get_slice_memory_size());
        self.bytes += sizes.sum::<Result<usize, _>>()?;
        if self.bytes > MAX_DECODED_BYTES {
            return Err(too_large());
        }
        self.batches.push(RecordBatch::try_new(Arc::clone(&self.schema), columns)?);
        self.rows += rows;
        Ok(())
    }

    /// `first` is the row at which the array starts.
    pub fn converted(
        &self,
        column: usize,
        array: &ArrayRef,
        first: usize,
    ) -> Result<ArrayRef, Error> {
        let to = self.kind(column);
        let mismatch = |cause| self.fault(first, Some(column), cause);
        let array = match array.data_type() {
            DataType::Dictionary(_, values) => {
                return self.converted(column, &cast(array, values)?, first);
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
                let text = cast(array, &DataType::Utf8)?;
                if let Some(row) = first_lost(array, &text) {
                    return Err(self.fault(first + row, Some(column), "the text is not UTF-8"));
                }
                text
            }
            DataType::Date64 => cast(array, &DataType::Date32)?,
            DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => {
                cast(array, &DataType::Decimal128(38, *scale))?
            }
            _ => Arc::clone(array),
        };
        let from = Kind::of(array.data_type()).map_err(|error| mismatch(error.to_string()))?;
        let converted = match (&from, to) {
            (Kind::Time { .. }, Kind::Time { .. }) => conform(&array, to),
            // A number that does not fit is refused rather than wrapped around.
            (
                Kind::Integer { .. } | Kind::Float { .. } | Kind::Decimal { .. },
                Kind::Integer { .. },
            ) => cast(&array, &to.arrow()),
            (Kind::Date { .. } | Kind::Time { .. }, Kind::Integer { .. }) => {
                let whole = convert_or_null(&array, &from, &Kind::INT64, self.zone);
                whole.and_then(|whole| cast(&whole, &to.arrow()))
            }
            _ => convert_or_null(&array, &from, to, self.zone),
        };
        let converted = converted.and_then(|converted| within_range(converted, to));
        let converted = converted.map_err(|error| mismatch(error.to_string()))?;
        match first_lost(&array, &converted) {
            Some(row) => {
                Err(self.fault(first + row, Some(column), refusal(&array, row, &from, to)))
            }
            None => Ok(converted),
        }
    }

    fn with_defaults(
        &self,
        column: usize,
        given: Option<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef, Error> {
        let Type { kind, nullable, low_cardinality: _ } = &self.types[column];
        let is_given = given.is_some();
        let array = given.unwrap_or_else(|| new_null_array(&kind.arrow(), rows));
        if *nullable || array.null_count() == 0 {
            return Ok(array);
        }
        if is_given && !self.null_as_default {
            let row = (0..rows).position(|row| array.is_null(row)).unwrap_or(0);
            return Err(self.fault(row, Some(column), format!("NULL is not a valid {kind}")));
        }
        let zero: ArrayRef =
            Arc::new(StringArray::from(vec![if *kind == Kind::String { "" } else { "0" }]));
        let zero = convert_or_null(&zero, &Kind::String, kind, Tz::UTC)?;
        Ok(zip(&is_not_null(&array)?, &array, &Scalar::new(zero))?)
    }
}
