//! What a column's values say of its type and spelling.

use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::fault::{Example, Fault};
use super::moment::Moment;
use super::number::{Number, plain_integer};
use super::options::{DateOrder, DecimalMark, Options};
use super::record::{Cell, Origin};

/// These stand for NULL among numbers, times and booleans. Among text they may be meant: NA is Namibia.
const MISSING: [&str; 8] = ["", "na", "n/a", "#n/a", "null", "none", "-", "nat"];

pub fn is_missing(text: &str) -> bool {
    text.len() <= 4 && MISSING.iter().any(|marker| text.eq_ignore_ascii_case(marker))
}

pub fn is_null(cell: Cell<'_>, options: &Options) -> bool {
    cell.origin == Origin::Untyped && cell.text == "\\N"
        || options.nulls.iter().any(|null| null == cell.text)
}

#[derive(Default)]
pub struct Tally {
    pub count: usize,
    pub first: Option<Example>,
}

impl Tally {
    fn add(&mut self, line: usize, value: &str) {
        self.count += 1;
        Example::keep_first(&mut self.first, line, value);
    }
}

#[derive(Default)]
pub struct Evidence {
    booleans: Tally,
    numbers: Tally,
    times: Tally,
    identifiers: usize,
    pub words: Tally,
    /// Words that are a number with a unit or a currency sign.
    quantities: usize,
    spreadsheet_error: Option<Example>,
    has_bare_number: bool,
    /// By [`DecimalMark`]: whether a number has a fraction, and one that rules the mark out.
    has_fraction: [bool; 2],
    pub against_mark: [Option<Example>; 2],
    /// By the [`DecimalMark`] that it holds: a number such as 1.234, which has two readings.
    pub open_number: [Option<Example>; 2],
    /// By [`DateOrder`]: a date that rules the order out.
    pub against_order: [Option<Example>; 3],
    /// By [`DateOrder`]: a date that the other two orders read differently.
    pub open_date: [Option<Example>; 3],
    has_time_of_day: bool,
    zoned: Option<Example>,
    unzoned: Option<Example>,
}

impl Evidence {
    /// Whether the value is a number, a time or a boolean.
    pub fn add(&mut self, line: usize, cell: Cell<'_>, options: &Options) -> bool {
        if plain_integer(cell.text).is_some() {
            self.numbers.add(line, cell.text);
            self.has_bare_number |= cell.origin != Origin::JsonString;
            return true;
        }
        let text = cell.text.trim();
        if is_missing(text) {
            return false;
        }
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            self.booleans.add(line, text);
            return true;
        }
        if self.add_number(line, text, cell.origin, options) || self.add_time(line, text, options) {
            return true;
        }
        self.words.add(line, text);
        self.quantities += usize::from(is_quantity(text));
        if text.starts_with('#') && text.ends_with(['!', '?', '#']) {
            Example::keep_first(&mut self.spreadsheet_error, line, text);
        }
        false
    }

    fn add_number(&mut self, line: usize, text: &str, origin: Origin, options: &Options) -> bool {
        let is_literal = origin == Origin::JsonLiteral;
        let point = Number::parse(text, DecimalMark::Point);
        // 192.168.100.200 is an address, unless the user has said that points group thousands.
        let is_address = || text.matches('.').count() == 3 && !text.contains(',');
        let comma =
            Number::parse(text, if is_literal { DecimalMark::Point } else { DecimalMark::Comma })
                .filter(|_| options.decimal_mark.is_some() || !is_address());
        let Some(either) = point.as_ref().or(comma.as_ref()) else { return false };
        if either.is_identifier() {
            self.identifiers += 1;
        }
        self.numbers.add(line, text);
        self.has_bare_number |= origin != Origin::JsonString;
        if point.is_some() && comma.is_some() && point != comma {
            Example::keep_first(&mut self.open_number[usize::from(text.contains(','))], line, text);
        }
        for (mark, reading) in [point, comma].iter().enumerate() {
            match reading {
                Some(number) => self.has_fraction[mark] |= !number.is_written_whole(),
                None => Example::keep_first(&mut self.against_mark[mark], line, text),
            }
        }
        true
    }

    fn add_time(&mut self, line: usize, text: &str, options: &Options) -> bool {
        let Some(moment) = Moment::parse(text, options.date_order) else { return false };
        self.times.add(line, text);
        let dates = DateOrder::ALL.map(|order| moment.date(order));
        for order in 0..dates.len() {
            if dates[order].is_none() {
                Example::keep_first(&mut self.against_order[order], line, text);
            }
            if dates[(order + 1) % 3] != dates[(order + 2) % 3] {
                Example::keep_first(&mut self.open_date[order], line, text);
            }
        }
        self.has_time_of_day |= moment.time.is_some();
        let seen = if moment.offset.is_some() { &mut self.zoned } else { &mut self.unzoned };
        Example::keep_first(seen, line, text);
        true
    }

    /// The values that are certainly not NULL.
    pub fn values(&self) -> usize {
        self.booleans.count + self.numbers.count + self.times.count + self.words.count
    }

    pub fn holds_numbers(&self) -> bool {
        self.numbers.count > 0 && self.numbers.count == self.values() && self.identifiers == 0
    }

    pub fn is_mostly_numbers(&self) -> bool {
        2 * self.numbers.count > self.values() && self.identifiers == 0
    }

    pub fn holds_times(&self) -> bool {
        self.times.count > 0 && self.times.count == self.values()
    }

    /// The type for a new column, and a remark if it may not be what the user expects. `mark` is
    /// asked only of a column of numbers.
    pub fn infer(
        &self,
        name: &str,
        options: &Options,
        mark: impl FnOnce() -> Result<DecimalMark, Fault>,
    ) -> Result<(DataType, Option<Fault>), Fault> {
        let data_type = if self.values() == 0 {
            DataType::Null
        } else if self.booleans.count == self.values() {
            DataType::Boolean
        } else if self.holds_numbers() && self.has_bare_number {
            if self.has_fraction[mark()? as usize] { DataType::Float64 } else { DataType::Int64 }
        } else if self.holds_times() {
            self.time_type(options)?
        } else {
            return Ok((DataType::Utf8, self.doubt_of_text(name)?));
        };
        Ok((data_type, None))
    }

    fn time_type(&self, options: &Options) -> Result<DataType, Fault> {
        if let (Some(zoned), Some(unzoned), None) = (&self.zoned, &self.unzoned, options.time_zone)
        {
            return Err(
                unzoned.fault(format!("has no zone, but {zoned} has; give one with --time-zone"))
            );
        }
        let zone = (self.zoned.is_some() || options.time_zone.is_some()).then(|| "UTC".into());
        let timestamp = DataType::Timestamp(TimeUnit::Microsecond, zone);
        Ok(if self.has_time_of_day { timestamp } else { DataType::Date32 })
    }

    /// Text loses nothing, so a stray word among numbers is only remarked on. Among dates it would
    /// cost the table its time column.
    fn doubt_of_text(&self, name: &str) -> Result<Option<Fault>, Fault> {
        let name = name.escape_debug();
        let as_text =
            format!("read it as NULL with --null, or keep text with --type {name}=string");
        let stray = |other: &'_ Tally| {
            [&self.words, other, &self.booleans].into_iter().find_map(|tally| tally.first.clone())
        };
        if let Some(stray) = stray(&self.numbers).filter(|_| 2 * self.times.count > self.values()) {
            return Err(stray.fault(format!("is not a date, as the other values are; {as_text}")));
        }
        if let Some(error) = self.spreadsheet_error.as_ref().filter(|_| self.is_mostly_numbers()) {
            return Err(error.fault(format!("is a spreadsheet's error among numbers; {as_text}")));
        }
        let (example, doubt) = if self.holds_numbers() {
            let doubt =
                format!("is in quotes, so the column is text; --type {name}=float64 reads numbers");
            (self.numbers.first.clone(), doubt)
        } else if self.is_mostly_numbers() && self.has_bare_number {
            (
                stray(&self.times),
                "is not a number, so the column is text; --null reads it as NULL".into(),
            )
        } else if 2 * self.quantities > self.values() {
            (self.words.first.clone(), "has a unit beside its number, so the column is text".into())
        } else {
            return Ok(None);
        };
        Ok(example.map(|example| example.fault(doubt)))
    }
}

/// Such as $12.50, 15% or 12 kg.
fn is_quantity(text: &str) -> bool {
    let bare = text.trim_matches(['$', '€', '£', '¥', '%', ' ', '\u{a0}', '-']);
    let bare = match bare.split_once(' ') {
        Some((number, unit)) if unit.len() <= 4 => number,
        _ => bare,
    };
    bare.len() < text.len()
        && DecimalMark::ALL.iter().any(|mark| Number::parse(bare, *mark).is_some())
}
