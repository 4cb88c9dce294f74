//! Parquet and Arrow.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::root_as_message;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{MAX_DECODED_BYTES, Target, too_large};
use crate::clickhouse::format::Format;
use crate::{Error, untrusted};

const BATCH_ROWS: usize = 1 << 16;

fn damaged(format: &str, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the data is not valid {format}: {cause}"))
}

fn add(batch: &RecordBatch, target: &mut Target) -> Result<(), Error> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    target.add_named(batch.num_rows(), names.zip(batch.columns().iter().map(Arc::clone)))
}

pub fn read(format: Format, data: Bytes, target: &mut Target) -> Result<(), Error> {
    let decode = || match format {
        Format::Parquet => parquet(data, target),
        Format::Arrow => arrow_file(&data, target),
        _ => arrow_stream(data, target),
    };
    untrusted::decode(decode, |cause| damaged("in its format", cause))
}

fn parquet(data: Bytes, target: &mut Target) -> Result<(), Error> {
    let file = ParquetRecordBatchReaderBuilder::try_new(data).map_err(|e| damaged("Parquet", e))?;
    let chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
    let size: i128 = chunks.map(|chunk| i128::from(chunk.uncompressed_size()).abs()).sum();
    if size > MAX_DECODED_BYTES as i128 {
        return Err(too_large());
    }
    for batch in file.with_batch_size(BATCH_ROWS).build().map_err(|e| damaged("Parquet", e))? {
        add(&batch.map_err(|e| damaged("Parquet", e))?, target)?;
    }
    Ok(())
}

/// A file is a stream between a padded mark and a footer.
fn arrow_file(data: &Bytes, target: &mut Target) -> Result<(), Error> {
    const MARK: &[u8] = b"ARROW1";
    let stream = || {
        let inside = data.strip_prefix(MARK)?.strip_suffix(MARK)?;
        let (inside, footer) = inside.split_last_chunk()?;
        let end = inside.len().checked_sub(u32::from_le_bytes(*footer) as usize)?;
        inside.get(inside.iter().position(|byte| *byte != 0)?..end)
    };
    let stream = stream().ok_or_else(|| damaged("Arrow", "its mark or footer is missing"))?;
    arrow_stream(data.slice_ref(stream), target)
}

/// The arrays borrow the request's bytes, where those are aligned and not compressed.
fn arrow_stream(data: Bytes, target: &mut Target) -> Result<(), Error> {
    let size =
        unpacked_size(&data).ok_or_else(|| damaged("ArrowStream", "a message is cut short"))?;
    if size > MAX_DECODED_BYTES {
        return Err(too_large());
    }
    let (mut decoder, mut rest) = (StreamDecoder::new(), Buffer::from(data));
    while let Some(batch) = decoder.decode(&mut rest).map_err(|e| damaged("ArrowStream", e))? {
        add(&batch, target)?;
    }
    decoder.finish().map_err(|e| damaged("ArrowStream", e))
}

/// The sizes that compressed buffers claim, which the decoder allocates on trust. It also takes
/// on trust that each buffer lies inside its message, so that is checked on the way.
fn unpacked_size(mut stream: &[u8]) -> Option<usize> {
    let mut size = 0_usize;
    while !stream.is_empty() {
        let (length, rest) =
            stream.strip_prefix(&[0xff; 4]).unwrap_or(stream).split_first_chunk()?;
        let (message, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        if message.is_empty() {
            break;
        }
        let message = root_as_message(message).ok()?;
        let body;
        (body, stream) = rest.split_at_checked(message.bodyLength().try_into().ok()?)?;
        let dictionary = || message.header_as_dictionary_batch()?.data();
        let Some(batch) = message.header_as_record_batch().or_else(dictionary) else { continue };
        for buffer in batch.buffers()? {
            let start = body.get(usize::try_from(buffer.offset()).ok()?..)?;
            let bytes = start.get(..usize::try_from(buffer.length()).ok()?)?;
            if let (Some(_), Some(claim)) = (batch.compression(), bytes.first_chunk()) {
                size = size.saturating_add(i64::from_le_bytes(*claim).try_into().unwrap_or(0));
            }
        }
    }
    Some(size)
}
