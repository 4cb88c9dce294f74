//! Reads CSV, JSON Lines and Parquet files as a table's rows.
//!
//! Files are read twice: once to learn how they spell their values, and once to convert them. The
//! rows wait in a temporary file, so that none is inserted before all are known to be good.

mod ahead;
mod column;
mod definition;
mod delimited;
mod evidence;
mod fault;
mod header;
mod input;
mod json;
mod moment;
mod number;
mod options;
mod parquet;
mod record;
mod schema;
mod source;
mod survey;

use std::cell::Cell;
use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::CompressionType;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::{IpcWriteOptions, StreamWriter};

pub use self::fault::Fault;
use self::input::Input;
pub use self::options::{DateOrder, DecimalMark, Epoch, Options};
use self::source::Source;

/// A chunk ends at whichever of these it reaches first.
const CHUNK_ROWS: usize = 65_536;
const CHUNK_BYTES: usize = 8 << 20;

/// Rows that have all been checked.
#[derive(Debug)]
pub struct Load {
    pub schema: SchemaRef,
    /// Only of a schema that was inferred.
    pub time_column: Option<usize>,
    pub rows: usize,
    /// Choices made that the user may not expect.
    pub remarks: Vec<Fault>,
    spool: File,
}

impl Load {
    /// Reads the files for the columns of `table`, or else infers columns for them. `-` is standard
    /// input. `progress` hears how many bytes have been read, and how many will be.
    pub fn prepare(
        paths: &[PathBuf],
        table: Option<SchemaRef>,
        options: &Options,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self, Fault> {
        let inputs = paths.iter().map(|path| Input::open(path)).collect::<Result<Vec<_>, _>>()?;
        let (read, total) = (Cell::new(0), 2 * inputs.iter().map(|input| input.bytes).sum::<u64>());
        let advance = |bytes| {
            read.set(read.get() + bytes);
            progress(read.get(), total);
        };
        let mut remarks = Vec::new();
        let sources = inputs.iter().map(|input| {
            Source::survey(input, options, &advance, &mut remarks)
                .map_err(|fault| fault.in_file(&input.name))
        });
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        let (schema, time_column) = match table {
            Some(schema) => (schema, None),
            None => schema::infer(&sources, options, &mut remarks)?,
        };

        let compressed =
            IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
        let file = tempfile::tempfile().map_err(|error| unspoolable(error.into()))?;
        let mut spool =
            StreamWriter::try_new_with_options(file, &schema, compressed).map_err(unspoolable)?;
        let mut rows = 0;
        for source in &sources {
            let mut keep = |chunk: RecordBatch| {
                rows += chunk.num_rows();
                spool.write(&chunk).map_err(unspoolable)
            };
            let converted = source.convert(&schema, options, &advance, &mut keep);
            converted.map_err(|fault| fault.in_file(&source.input.name))?;
        }
        let spool = spool.into_inner().map_err(unspoolable)?;
        Ok(Self { schema, time_column, rows, remarks, spool })
    }

    /// The same files and options always give the same chunks, so a chunk's number can serve in its
    /// deduplication token.
    pub fn chunks(mut self) -> Result<impl Iterator<Item = Result<RecordBatch, Fault>>, Fault> {
        self.spool.rewind()?;
        Ok(StreamReader::try_new_buffered(self.spool, None)?.map(|chunk| Ok(chunk?)))
    }
}

fn unspoolable(error: ArrowError) -> Fault {
    Fault::new(format!("cannot keep the rows in a temporary file (TMPDIR says where): {error}"))
}
