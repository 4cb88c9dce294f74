//! CSV and its relatives, as records.

use std::collections::VecDeque;
use std::io::BufRead;

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::fault::Fault;
use super::header::Layout;
use super::options::Options;
use super::record::{Cell, Lines, MAX_COLUMNS, MAX_ROW_BYTES, Origin, Record, Records};

/// Feeds the parser a line at a time, so that each record knows its true line.
pub struct Splitter<R> {
    lines: Lines<R>,
    parser: csv_core::Reader,
    delimiter: u8,
    field: Vec<u8>,
}

impl<R: BufRead> Splitter<R> {
    pub fn new(input: R, delimiter: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).build();
        Self { lines: Lines::new(input), parser, delimiter, field: Vec::new() }
    }

    /// Passes over lines without parsing them: a title may hold a stray quote.
    fn skip_to(&mut self, line: usize) -> Result<(), Fault> {
        while self.lines.number + 1 < line && self.lines.read()?.is_some() {}
        Ok(())
    }

    /// The next record that has a value.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        while self.read_any(record)? {
            if record.extent() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_any(&mut self, record: &mut Record) -> Result<bool, Fault> {
        record.start(self.lines.number + 1);
        let unclosed = |line| Fault::at(line, "a quote opens in this row and is never closed");
        // `None` between fields.
        let (mut is_quoted, mut length) = (None, 0);
        while let Some((number, line)) = self.lines.read()? {
            if is_quoted.is_none() && line.trim_ascii().is_empty() {
                return Ok(true);
            }
            if is_quoted.is_none() && split_plain(line, self.delimiter, record)? {
                return Ok(true);
            }
            if length > MAX_ROW_BYTES {
                return Err(unclosed(record.line));
            }
            self.field.resize(self.field.len().max(length + line.len()), 0);
            let mut input = line.as_bytes();
            while !input.is_empty() {
                if is_quoted.is_none() {
                    input = &input[input.iter().take_while(|byte| **byte == b' ').count()..];
                    is_quoted = Some(input.starts_with(b"\""));
                }
                let (result, read, written) =
                    self.parser.read_field(input, &mut self.field[length..]);
                (input, length) = (&input[read..], length + written);
                let ReadFieldResult::Field { record_end } = result else { continue };
                let text =
                    str::from_utf8(&self.field[..length]).map_err(|e| Fault::at(number, e))?;
                push(record, if is_quoted == Some(true) { text } else { text.trim() }, number)?;
                (is_quoted, length) = (None, 0);
                if record_end {
                    return Ok(true);
                }
            }
        }
        if is_quoted.is_some() { Err(unclosed(record.line)) } else { Ok(false) }
    }
}

/// Most lines need no parser, since each value is bare or wholly in quotes. Says whether this is one.
fn split_plain(line: &str, delimiter: u8, record: &mut Record) -> Result<bool, Fault> {
    // Spaces that separate may come in runs.
    if delimiter == b' ' || !delimiter.is_ascii() {
        return Ok(false);
    }
    let (line, mut start, mut quotes) = (line.trim_end_matches(['\r', '\n']), 0, 0);
    for end in memchr::memchr2_iter(delimiter, b'"', line.as_bytes()).chain([line.len()]) {
        if line.as_bytes().get(end) == Some(&b'"') {
            quotes += 1;
            continue;
        }
        let text = match (&line.as_bytes()[start..end], std::mem::take(&mut quotes)) {
            ([b'"', .., b'"'], 2) => &line[start + 1..end - 1],
            ([b'!'..=b'~', .., b'!'..=b'~'], 0) => &line[start..end],
            (_, 0) => line[start..end].trim(),
            _ => {
                record.start(record.line);
                return Ok(false);
            }
        };
        push(record, text, record.line)?;
        start = end + 1;
    }
    Ok(true)
}

#[inline]
fn push(record: &mut Record, text: &str, line: usize) -> Result<(), Fault> {
    let cell = (!text.is_empty()).then_some(Cell { text, origin: Origin::Untyped });
    if cell.is_some() && record.width() >= MAX_COLUMNS {
        return Err(Fault::at(line, "the row has more than 1,600 columns"));
    }
    record.set(record.width(), cell);
    Ok(())
}

pub struct Delimited<R> {
    splitter: Splitter<R>,
    header: Option<Record>,
    headings: Vec<String>,
    /// The header's cells, with any empty ones at its end.
    width: usize,
    footer_rows: usize,
    /// Rows that are held back until they are known not to be the footer.
    ahead: VecDeque<Record>,
}

impl<R: BufRead> Delimited<R> {
    pub fn open(input: R, layout: &Layout, options: &Options) -> Result<Self, Fault> {
        let mut splitter = Splitter::new(input, layout.delimiter);
        let (mut header, mut headings) = (None, options.columns.clone());
        let mut width = headings.len();
        if let Some(line) = layout.header_line {
            splitter.skip_to(line)?;
            let mut names = Record::default();
            if !splitter.read(&mut names)? {
                return Err(Fault::at(line, "the file ends before its header"));
            }
            if headings.is_empty() {
                let heading = |column| names.get(column).map_or("", |cell| cell.text).to_owned();
                headings = (0..names.extent()).map(heading).collect();
                width = names.width();
            }
            let mut further_rows = options.header_rows.unwrap_or(1).saturating_sub(1);
            while further_rows > 0 && splitter.read(&mut Record::default())? {
                further_rows -= 1;
            }
            header = Some(names);
        }
        let footer_rows = options.footer_rows.unwrap_or(0);
        Ok(Self { splitter, header, headings, width, footer_rows, ahead: VecDeque::new() })
    }

    /// Files that were joined end to end have one header each.
    fn repeats_header(&self, record: &Record) -> bool {
        self.headings.len() > 1
            && self.header.as_ref().is_some_and(|names| record.has_cells_of(names))
    }

    fn check_width(&self, record: &Record) -> Result<(), Fault> {
        let (found, hint) = if record.width() < self.headings.len() {
            (record.width(), "if the file ends with notes, --footer-rows N leaves them out")
        } else if record.extent() > self.width {
            (record.extent(), "put values that hold the separator in quotes, or give --delimiter")
        } else {
            return Ok(());
        };
        let expected = self.headings.len();
        let cause =
            format!("the header names {expected} columns, but this row has {found}; {hint}");
        Err(Fault::at(record.line, cause))
    }
}

impl<R: BufRead> Records for Delimited<R> {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        while self.splitter.read(record)? {
            if self.repeats_header(record) {
                continue;
            }
            if self.footer_rows == 0 {
                return self.check_width(record).map(|()| true);
            }
            self.ahead.push_back(std::mem::take(record));
            if self.ahead.len() > self.footer_rows {
                *record = self.ahead.pop_front().unwrap_or_default();
                return self.check_width(record).map(|()| true);
            }
        }
        Ok(false)
    }

    fn headings(&self) -> &[String] {
        &self.headings
    }
}
