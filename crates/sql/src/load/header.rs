//! Finds a delimited file's separator and its header, from its first rows.

use std::collections::HashSet;

use super::delimited::Splitter;
use super::fault::Fault;
use super::moment::Moment;
use super::number::Number;
use super::options::{DecimalMark, Options};
use super::record::Record;

/// The later of two that fit equally well wins: a comma is the likeliest to be part of a value.
const DELIMITERS: [u8; 4] = [b',', b'|', b';', b'\t'];
const SAMPLE_ROWS: usize = 100;
/// How many rows a block of export details above the header may have.
const PREAMBLE_ROWS: usize = 10;

pub struct Layout {
    pub delimiter: u8,
    pub header_line: Option<usize>,
    /// Whether something other than blank lines stands above the header.
    pub has_title: bool,
}

impl Layout {
    pub fn find(start: &[u8], options: &Options) -> Result<Self, Fault> {
        let delimiter = options.delimiter.unwrap_or_else(|| likeliest_delimiter(start));
        if options.header_line.is_some() || !options.columns.is_empty() {
            return Ok(Self { delimiter, header_line: options.header_line, has_title: false });
        }
        let (rows, fault) = sample(start, delimiter);
        if rows.is_empty() {
            return Err(fault.unwrap_or_else(|| Fault::new("the file is empty")));
        }
        let header = header_among(&rows)?;
        Ok(Self { delimiter, header_line: Some(rows[header].line), has_title: header > 0 })
    }
}

/// The rows up to the first fault, which may be no more than the sample's ragged end.
fn sample(start: &[u8], delimiter: u8) -> (Vec<Record>, Option<Fault>) {
    let mut splitter = Splitter::new(start, delimiter);
    let (mut rows, mut record) = (Vec::new(), Record::default());
    while rows.len() < SAMPLE_ROWS {
        match splitter.read(&mut record) {
            Ok(true) => rows.push(record.clone()),
            outcome => return (rows, outcome.err()),
        }
    }
    (rows, None)
}

/// The one that splits the most rows into the same number of cells.
fn likeliest_delimiter(start: &[u8]) -> u8 {
    let fit = |delimiter: u8| {
        let widths: Vec<_> = sample(start, delimiter).0.iter().map(Record::width).collect();
        let rows_of = |width: usize| widths.iter().filter(|other| **other == width).count();
        let fit = widths.iter().filter(|width| **width > 1).map(|&width| (rows_of(width), width));
        let (split, splits_first) = (widths.len() - rows_of(1), widths.first() > Some(&1));
        // A stray separator in a file of one column does not make it two.
        let is_stray =
            !splits_first && (split < 2 || widths.last() == Some(&1) && split < rows_of(1));
        fit.max().filter(|_| !is_stray)
    };
    let fitting = DELIMITERS.into_iter().filter_map(|delimiter| Some((fit(delimiter)?, delimiter)));
    fitting.max_by_key(|(fit, _)| *fit).map_or(b',', |(_, delimiter)| delimiter)
}

/// The header is the first row with a cell above each column that most rows fill. Titles, export
/// details and group names all leave gaps.
fn header_among(rows: &[Record]) -> Result<usize, Fault> {
    let body = &rows[rows.len() / 2..];
    let is_usual = |column: &usize| {
        2 * body.iter().filter(|row| row.get(*column).is_some()).count() > body.len()
    };
    // The first column is exempt: data frames write their index there, without a name.
    let usual: Vec<_> =
        (1..body.iter().map(Record::extent).max().unwrap_or(0)).filter(is_usual).collect();
    let covers = |row: &Record| usual.iter().all(|column| row.get(*column).is_some());
    let first = rows.iter().position(covers).unwrap_or(0);

    // Export details cover a narrow table just as its header does, but a gap sets them apart.
    let after_gap =
        (first + 1..rows.len().saturating_sub(1).min(first + PREAMBLE_ROWS)).find(|&at| {
            let row = &rows[at];
            let follows_gap = row.line > rows[at - 1].line + 1 && !row.has_cells_of(&rows[first]);
            follows_gap && covers(row) && holds_names(row) && !holds_names(&rows[at + 1])
        });
    match (holds_names(&rows[first]), after_gap) {
        (true, None) => Ok(first),
        (false, Some(later)) => Ok(later),
        (true, Some(later)) => {
            let cause = format!(
                "this line or line {} could be the header; choose with --header-line",
                rows[later].line
            );
            Err(Fault::at(rows[first].line, cause))
        }
        // A header that lacks a name or two.
        (false, None)
            if first > 0 && rows[first - 1].extent() > 1 && holds_names(&rows[first - 1]) =>
        {
            Ok(first - 1)
        }
        (false, None) => Err(Fault::at(
            rows[first].line,
            "this looks like data, and no header stands above it; name the columns with \
             --columns a,b,c, or point at the header with --header-line",
        )),
    }
}

/// Years are common as headings, next to at least one word; other numbers and dates are not.
fn holds_names(row: &Record) -> bool {
    let is_year = |text: &str| text.parse().is_ok_and(|year: u16| (1900..=2100).contains(&year));
    let is_value = |text: &str| {
        let is_number = DecimalMark::ALL.iter().any(|mark| Number::parse(text, *mark).is_some());
        is_number || Moment::parse(text, None).is_some()
    };
    let texts = || row.filled().map(|(_, cell)| cell.text);
    let years: HashSet<_> = texts().filter(|text| is_year(text)).collect();
    let values = texts().filter(|text| is_value(text)).count();
    values == 0 || (values == years.len() && values > 1 && values < texts().count())
}
