//! The flags that say how to read the files.

use chrono_tz::Tz;
use panewise_sql::load::{DateOrder, DecimalMark, Epoch, Options};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Flags {
    /// A new table's time column [default: the first without gaps of the timestamps, or else of the dates]
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// A new table's type for a column, such as zip=string or 'price=decimal(12,2)'
    #[arg(long = "type", value_name = "COLUMN=TYPE")]
    types: Vec<String>,
    /// Leave this column of the files out
    #[arg(long, value_name = "COLUMN")]
    skip_column: Vec<String>,
    /// The character between values, or `tab` [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The line that holds the columns' names
    #[arg(long, value_name = "LINE")]
    header_line: Option<usize>,
    /// How many rows the header takes, such as 2 with a row of units
    #[arg(long, value_name = "COUNT")]
    header_rows: Option<usize>,
    /// How many rows to leave out at the end, such as totals
    #[arg(long, value_name = "COUNT")]
    footer_rows: Option<usize>,
    /// The columns' names, for files without a header or in place of --header-line's
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    columns: Vec<String>,
    /// Read this text as NULL, in every column
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// point (1,234.5) or comma (1.234,5)
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
    /// dmy, mdy or ymd, for dates such as 01/02/2024
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The zone of times that state none, such as Europe/Oslo
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<Tz>,
    /// What a number in a time column counts: s, ms, us, ns or spreadsheet
    #[arg(long, value_name = "UNIT")]
    epoch: Option<Epoch>,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\" \r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character other than a space or a quote, or `tab`"),
    }
}

impl Flags {
    pub fn into_options(self) -> miette::Result<Options> {
        let types = self.types.iter().map(|flag| {
            let (column, kind) =
                flag.rsplit_once('=').ok_or_else(|| miette::miette!("--type takes COLUMN=TYPE"))?;
            let kind = crate::workload::parse_type(kind).ok_or_else(|| miette::miette!("--type {flag}: expected a type such as string, int64, float64, decimal(12,2), boolean, date, timestamp or timestamptz"))?;
            Ok((column.to_owned(), kind))
        });
        Ok(Options {
            types: types.collect::<miette::Result<_>>()?,
            time_column: self.time_column,
            skipped_columns: self.skip_column,
            delimiter: self.delimiter,
            header_line: self.header_line,
            header_rows: self.header_rows,
            footer_rows: self.footer_rows,
            columns: self.columns,
            nulls: self.nulls,
            decimal_mark: self.decimal_mark,
            date_order: self.date_order,
            time_zone: self.time_zone,
            epoch: self.epoch,
        })
    }
}
