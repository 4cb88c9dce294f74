//! A new table's columns, from all of its files.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use indexmap::IndexMap;

use super::fault::Fault;
use super::options::{Options, column_name};
use super::source::Source;

/// The schema and its time column.
pub fn infer(
    sources: &[Source<'_>],
    options: &Options,
    remarks: &mut Vec<Fault>,
) -> Result<(SchemaRef, Option<usize>), Fault> {
    let stated: IndexMap<_, _> =
        options.types.iter().map(|(name, kind)| (column_name(name), kind)).collect();
    let chosen_time = options.time_column.as_deref().map(column_name);
    let mut types: IndexMap<&str, DataType> = IndexMap::new();
    for source in sources {
        for offer in &source.offers {
            let (found, remark) = match stated.get(&offer.name) {
                Some(stated) => (DataType::clone(stated), None),
                None => source.infer(offer, options)?,
            };
            remarks.extend(remark.filter(|_| chosen_time.as_ref() != Some(&offer.name)));
            let known = types.entry(&offer.name).or_insert(DataType::Null);
            *known = common(known, &found).ok_or_else(|| {
                let cause = format!(
                    "this file holds {found}, and an earlier one {known}; choose with --type"
                );
                Fault::new(cause).in_column(&offer.name).in_file(&source.input.name)
            })?;
        }
    }
    if let Some(name) =
        stated.keys().chain(&chosen_time).find(|name| !types.contains_key(name.as_str()))
    {
        return Err(Fault::new("an option names this column, but no file has it").in_column(name));
    }
    if sources.iter().all(|source| source.rows == 0) || types.is_empty() {
        let fault = Fault::new("there are no values to infer a new table's types from");
        return Err(Fault {
            file: sources.first().map(|source| source.input.name.clone()),
            ..fault
        });
    }

    let is_complete = |name: &str| {
        let has_it = |source: &Source<'_>| {
            source.offers.iter().any(|offer| offer.name == name && offer.is_complete)
        };
        sources.iter().all(|source| source.rows == 0 || has_it(source))
    };
    let time_column = match &chosen_time {
        Some(name) => types.get_index_of(name.as_str()),
        // A timestamp goes before a date, which is often only its day or someone's birthday.
        None => (types.iter().enumerate())
            .filter(|(_, (name, kind))| is_time(kind) && is_complete(name))
            .min_by_key(|(_, (_, kind))| **kind == DataType::Date32)
            .map(|(position, _)| position),
    };
    if time_column.is_none() {
        remarks.push(Fault::new(
            "no column has a date or timestamp in every row, so the table has no time column; \
             --time-column names one, and --epoch reads numbers as times",
        ));
    }
    let fields = types.into_iter().enumerate().map(|(position, (name, kind))| {
        let is_time_column = time_column == Some(position);
        let kind = match kind {
            kind if is_time_column && !is_time(&kind) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            DataType::Null => DataType::Utf8,
            kind => kind,
        };
        Field::new(name, kind, !is_time_column)
    });
    Ok((Arc::new(Schema::new(fields.collect::<Vec<_>>())), time_column))
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// The type that holds both files' values.
fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Date32, Float32, Float64, Null, Timestamp, Utf8};
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => Some(time.clone()),
        (Utf8, other) | (other, Utf8) if !is_time(other) => Some(Utf8),
        (Float32, other) | (other, Float32) if other.is_numeric() => Some(Float64),
        _ => binary_numeric_coercion(a, b).filter(|kind| !matches!(kind, DataType::Decimal256(..))),
    }
}
