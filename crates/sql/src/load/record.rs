//! Text files as lines, and the rows of cells that both text formats yield.

use std::io::BufRead;
use std::ops::Range;

use super::fault::Fault;

pub const MAX_ROW_BYTES: usize = 16 << 20;
pub const MAX_COLUMNS: usize = 1_600;

/// Lines that end in LF, CRLF or CR.
pub struct Lines<R> {
    input: R,
    bytes: Vec<u8>,
    /// Of the line read last.
    pub number: usize,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, bytes: Vec::new(), number: 0 }
    }

    /// The line's number and its text, which always has a line end.
    pub fn read(&mut self) -> Result<Option<(usize, &str)>, Fault> {
        self.bytes.clear();
        self.number += 1;
        loop {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                if self.bytes.is_empty() {
                    return Ok(None);
                }
                self.bytes.push(b'\n');
                break;
            }
            let end = memchr::memchr2(b'\n', b'\r', available);
            let taken = end.map_or(available.len(), |end| end + 1);
            self.bytes.extend_from_slice(&available[..taken]);
            self.input.consume(taken);
            if self.bytes.len() > MAX_ROW_BYTES {
                return Err(Fault::at(self.number, "the line is longer than 16 MiB"));
            }
            if end.is_some() {
                break;
            }
        }
        if self.bytes.ends_with(b"\r") && self.input.fill_buf()?.starts_with(b"\n") {
            self.bytes.push(b'\n');
            self.input.consume(1);
        }
        let text = str::from_utf8(&self.bytes).map_err(|_| {
            Fault::at(self.number, "this is not UTF-8 text; save the file as UTF-8")
        })?;
        Ok(Some((self.number, text.strip_prefix('\u{feff}').unwrap_or(text))))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Delimited text, where only the spelling tells the type.
    Untyped,
    JsonString,
    /// A JSON number or boolean.
    JsonLiteral,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub origin: Origin,
}

#[derive(Clone, Default)]
pub struct Record {
    /// The line on which it starts.
    pub line: usize,
    text: String,
    cells: Vec<Option<(Range<usize>, Origin)>>,
}

impl Record {
    pub fn start(&mut self, line: usize) {
        self.line = line;
        self.text.clear();
        self.cells.clear();
    }

    pub fn set(&mut self, column: usize, cell: Option<Cell<'_>>) {
        if self.cells.len() <= column {
            self.cells.resize(column + 1, None);
        }
        self.cells[column] = cell.map(|Cell { text, origin }| {
            self.text.push_str(text);
            (self.text.len() - text.len()..self.text.len(), origin)
        });
    }

    pub fn get(&self, column: usize) -> Option<Cell<'_>> {
        let (range, origin) = self.cells.get(column)?.clone()?;
        Some(Cell { text: &self.text[range], origin })
    }

    /// The number of cells, empty ones included.
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The number of cells up to the last that is filled.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(Option::is_some).map_or(0, |last| last + 1)
    }

    pub fn filled(&self) -> impl Iterator<Item = (usize, Cell<'_>)> {
        (0..self.width()).filter_map(|column| Some((column, self.get(column)?)))
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Whether both fill the same columns with the same texts.
    pub fn has_cells_of(&self, other: &Self) -> bool {
        let agrees = |column| {
            self.get(column).map(|cell| cell.text) == other.get(column).map(|cell| cell.text)
        };
        self.text == other.text && (0..self.width()).all(agrees)
    }
}

pub trait Records {
    /// Fills `record` with the next row of data, if there is one.
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault>;
    /// The columns' headings so far; a column without one has an empty heading or lies beyond them.
    fn headings(&self) -> &[String];
}
