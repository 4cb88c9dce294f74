//! Writes results in ClickHouse's formats.

mod cell;
mod columnar;
mod native;
mod text;

use chrono_tz::Tz;
use datafusion::arrow::array::RecordBatch;

pub use self::cell::{Style, cells, quote, write_float};
use super::format::Format;
use super::types::Type;
use crate::{Error, Rows};

#[derive(Clone, Copy)]
pub struct Options {
    /// For times whose type names no zone.
    pub zone: Tz,
    pub quote_64_bit_integers: bool,
    /// The version of the Native format that the client reads.
    pub revision: u64,
}

/// A result whose arrays have exactly the Arrow types of its columns.
struct Table<'a> {
    names: Vec<&'a str>,
    types: Vec<Type>,
    batches: &'a [RecordBatch],
}

pub fn write(rows: &Rows, format: Format, options: Options) -> Result<Vec<u8>, Error> {
    let fields = rows.schema.fields();
    let table = Table {
        names: fields.iter().map(|field| field.name().as_str()).collect(),
        types: fields.iter().map(|field| Type::of(field)).collect::<Result<_, _>>()?,
        batches: &rows.batches,
    };
    let mut out = Vec::new();
    match format {
        Format::TabSeparated(header) => {
            text::delimited(&table, header, Style::Escaped, options, &mut out)
        }
        Format::Csv(header) => text::delimited(&table, header, Style::Csv, options, &mut out),
        Format::Json => text::json(&table, true, options, &mut out),
        Format::JsonCompact => text::json(&table, false, options, &mut out),
        Format::JsonEachRow => text::json_each_row(&table, options, &mut out),
        Format::Values => text::values(&table, options, &mut out),
        Format::Native => native::write(&table, options.revision, &mut out)?,
        Format::Parquet => columnar::parquet(&table, options.zone, &mut out)?,
        Format::Arrow => columnar::arrow(&table, true, options.zone, &mut out)?,
        Format::ArrowStream => columnar::arrow(&table, false, options.zone, &mut out)?,
    }
    Ok(out)
}
