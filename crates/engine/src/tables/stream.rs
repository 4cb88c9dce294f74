//! Batches in Arrow's stream format, as the log, changelogs and stored schemas hold them.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Some batches, or no bytes for none.
#[derive(Default, Serialize, Deserialize)]
pub struct Stream(ByteBuf);

impl Stream {
    pub fn of(batches: &[RecordBatch]) -> Result<Self, ArrowError> {
        let Some(first) = batches.first() else { return Ok(Self::default()) };
        Ok(Self(encode(first.schema_ref(), batches)?.into()))
    }

    pub fn decode(&self) -> Result<Vec<RecordBatch>, ArrowError> {
        if self.0.is_empty() { Ok(Vec::new()) } else { Ok(decode(&self.0)?.1) }
    }
}

pub fn encode(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>, ArrowError> {
    let size = |array: &Arc<dyn Array>| {
        array.to_data().get_slice_memory_size().unwrap_or(0) + array.len() / 8 + 256
    };
    let bytes: usize = batches.iter().flat_map(RecordBatch::columns).map(size).sum();
    let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes + 4_096), schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.into_inner()
}

pub fn decode(bytes: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    let reader = StreamReader::try_new(bytes, None)?;
    Ok((reader.schema(), reader.collect::<Result<_, _>>()?))
}
