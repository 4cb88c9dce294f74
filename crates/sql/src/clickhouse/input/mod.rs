//! Reads the data of an insert, and brings it to the table's columns.

mod columnar;
mod delimited;
mod fields;
mod json;
mod native;
mod target;
mod values;

use bytes::Bytes;

pub use self::target::Target;
use super::Context;
use super::format::Format;
use crate::Error;

/// The most that a request may hold once it is decompressed or decoded.
pub const MAX_DECODED_BYTES: usize = 1 << 30;

pub fn too_large() -> Error {
    Error::Limit(format!("the data unpacks to over {MAX_DECODED_BYTES} bytes; send it in parts"))
}

pub async fn read(
    format: Format,
    data: Bytes,
    target: &mut Target,
    context: &Context<'_>,
) -> Result<(), Error> {
    match format {
        Format::Values => values::read(&data, target, context).await,
        _ if data.is_empty() => Ok(()),
        Format::TabSeparated(header) => delimited::tab_separated(&data, header, target),
        Format::Csv(header) => delimited::csv(&data, header, target),
        Format::JsonEachRow => json::read(&data, target),
        Format::Native => native::read(&data, target),
        Format::Parquet | Format::Arrow | Format::ArrowStream => {
            columnar::read(format, data, target)
        }
        Format::Json | Format::JsonCompact => {
            Err(Error::Unsupported("JSON is a format for results; insert JSONEachRow".into()))
        }
    }
}
