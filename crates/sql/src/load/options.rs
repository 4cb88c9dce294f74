//! What a user can say where a file does not speak for itself.

use std::str::FromStr;

use chrono_tz::Tz;
use datafusion::arrow::datatypes::DataType;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub time_column: Option<String>,
    /// For a new table, the columns whose type is not to be inferred.
    pub types: Vec<(String, DataType)>,
    pub skipped_columns: Vec<String>,
    pub delimiter: Option<u8>,
    pub header_line: Option<usize>,
    /// How many rows the header takes; the first holds the names.
    pub header_rows: Option<usize>,
    pub footer_rows: Option<usize>,
    /// The names for a file without a header.
    pub columns: Vec<String>,
    /// Further spellings of NULL, in every column.
    pub nulls: Vec<String>,
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// The zone of times that state none.
    pub time_zone: Option<Tz>,
    pub epoch: Option<Epoch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

/// What a number in a date or timestamp column counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Epoch {
    Seconds,
    Millis,
    Micros,
    Nanos,
    /// Days since 1899-12-30, in local time.
    Spreadsheet,
}

impl DecimalMark {
    pub(super) const ALL: [Self; 2] = [Self::Point, Self::Comma];
}

impl DateOrder {
    pub(super) const ALL: [Self; 3] = [Self::DayFirst, Self::MonthFirst, Self::YearFirst];
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("expected point or comma"),
        }
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("expected dmy, mdy or ymd"),
        }
    }
}

impl FromStr for Epoch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "s" => Ok(Self::Seconds),
            "ms" => Ok(Self::Millis),
            "us" => Ok(Self::Micros),
            "ns" => Ok(Self::Nanos),
            "spreadsheet" => Ok(Self::Spreadsheet),
            _ => Err("expected s, ms, us, ns or spreadsheet"),
        }
    }
}

/// A heading as SQL can name it without quotes, whatever its letter case and spacing.
pub(super) fn column_name(heading: &str) -> String {
    heading.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}
