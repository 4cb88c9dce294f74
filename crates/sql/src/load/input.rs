//! A file that can be read more than once, and its format.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::fault::Fault;

const START_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 256 << 10;

pub enum Format {
    Delimited,
    JsonLines,
    Parquet,
}

pub struct Input {
    pub name: String,
    /// As of opening: what a logger appends later is left for another load.
    pub bytes: u64,
    path: PathBuf,
    /// Holds what came from a pipe.
    _copy: Option<NamedTempFile>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let is_standard = path.as_os_str() == "-";
        let name = if is_standard { "standard input".into() } else { path.display().to_string() };
        let copied = |mut pipe: &mut dyn Read| {
            let mut copy = NamedTempFile::new()?;
            io::Result::Ok((io::copy(&mut pipe, &mut copy)?, copy.path().to_owned(), Some(copy)))
        };
        let opened = if is_standard {
            copied(&mut io::stdin())
        } else {
            File::open(path).and_then(|mut file| match file.metadata()? {
                metadata if metadata.is_file() => Ok((metadata.len(), path.to_owned(), None)),
                _ => copied(&mut file),
            })
        };
        let (bytes, path, _copy) = opened.map_err(|error| Fault::new(error).in_file(&name))?;
        Ok(Self { name, bytes, path, _copy })
    }

    pub fn file(&self) -> io::Result<File> {
        File::open(&self.path)
    }

    pub fn reader<'a>(&self, advance: &'a dyn Fn(u64)) -> io::Result<impl BufRead + use<'a>> {
        let counted = Counted { input: self.file()?.take(self.bytes), advance };
        Ok(BufReader::with_capacity(BUFFER_BYTES, counted))
    }

    pub fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.file()?.take(START_BYTES).read_to_end(&mut start)?;
        Ok(start)
    }

    pub fn format(&self, start: &[u8]) -> Result<Format, Fault> {
        let extension = self.path.extension().unwrap_or_default().to_ascii_lowercase();
        let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
        let refusal = match text {
            [] => "the file is empty",
            [b'P', b'A', b'R', b'1', ..] => return Ok(Format::Parquet),
            [b'P', b'K', 3, 4, ..] => "this is a workbook or a ZIP archive; save the sheet as CSV",
            [0x1f, 0x8b, ..] => {
                "the file is compressed; pipe it through zcat, and give - as the file"
            }
            [b'{', ..] | [b'[', b'{' | b'\n' | b'\r', ..] => return Ok(Format::JsonLines),
            _ if extension == "parquet" => return Ok(Format::Parquet),
            _ if ["json", "jsonl", "ndjson"].iter().any(|json| extension == *json) => {
                return Ok(Format::JsonLines);
            }
            _ => return Ok(Format::Delimited),
        };
        Err(Fault::new(refusal))
    }
}

struct Counted<'a, R> {
    input: R,
    advance: &'a dyn Fn(u64),
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|bytes| (self.advance)(*bytes as u64))
    }
}
