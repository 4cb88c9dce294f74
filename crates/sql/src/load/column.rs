//! Turns cells into a column of a given type.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use datafusion::arrow::array::{
    ArrayRef, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder, StringBuilder,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};

use super::evidence::{is_missing, is_null};
use super::fault::{Fault, quoted};
use super::moment::Moment;
use super::number::{Number, plain_integer};
use super::options::{DateOrder, DecimalMark, Epoch, Options};
use super::record::{Cell, Origin};
use super::survey::Survey;
use crate::conform::MAX_LENGTH;
use crate::functions::DAY;

/// 1970-01-01 as a spreadsheet counts days.
const SPREADSHEET_EPOCH_DAY: f64 = 25_569.0;

enum Values {
    Booleans(BooleanBuilder),
    /// Integers too, so that one exact conversion serves all widths.
    Exact {
        values: Decimal128Builder,
        scale: i8,
        range: (i128, i128),
        mark: DecimalMark,
    },
    Floats {
        values: Float64Builder,
        mark: DecimalMark,
    },
    /// Counts of `micros` since the epoch.
    Times {
        values: Int64Builder,
        micros: i64,
        order: DateOrder,
        zone: Option<Tz>,
    },
    /// With the most characters that a value may have.
    Texts(StringBuilder, usize),
}

pub struct Column<'a> {
    pub source: usize,
    field: FieldRef,
    values: Values,
    options: &'a Options,
}

impl<'a> Column<'a> {
    pub fn new(
        field: &FieldRef,
        source: usize,
        survey: &Survey,
        options: &'a Options,
    ) -> Result<Self, Fault> {
        let mark = || survey.decimal_mark(source, options);
        let exact = |scale, range| {
            mark().map(|mark| Values::Exact {
                values: Decimal128Builder::new(),
                scale,
                range,
                mark,
            })
        };
        let times = |micros, zone| {
            let order = survey.date_order(source, options);
            order.map(|order| Values::Times { values: Int64Builder::new(), micros, order, zone })
        };
        let bits = 8 * field.data_type().primitive_width().unwrap_or(0);
        let values = match field.data_type() {
            DataType::Boolean => Values::Booleans(BooleanBuilder::new()),
            signed if signed.is_signed_integer() => {
                exact(0, (-1 << (bits - 1), (1 << (bits - 1)) - 1))?
            }
            unsigned if unsigned.is_unsigned_integer() => exact(0, (0, (1 << bits) - 1))?,
            DataType::Decimal128(precision, scale) => {
                let largest = 10_i128.saturating_pow((*precision).into()) - 1;
                exact(*scale, (-largest, largest))?
            }
            float if float.is_floating() => {
                Values::Floats { values: Float64Builder::new(), mark: mark()? }
            }
            DataType::Date32 => times(DAY, None)?,
            DataType::Timestamp(unit, zone) => {
                let micros = match unit {
                    TimeUnit::Second => 1_000_000,
                    TimeUnit::Millisecond => 1_000,
                    TimeUnit::Microsecond | TimeUnit::Nanosecond => 1,
                };
                times(micros, options.time_zone.or_else(|| zone.as_ref()?.parse().ok()))?
            }
            _ => {
                let most = field.metadata().get(MAX_LENGTH).and_then(|most| most.parse().ok());
                Values::Texts(StringBuilder::new(), most.unwrap_or(usize::MAX))
            }
        };
        Ok(Self { source, field: Arc::clone(field), values, options })
    }

    pub fn push(&mut self, line: usize, cell: Option<Cell<'_>>) -> Result<(), Fault> {
        let is_text = matches!(self.values, Values::Texts(..));
        let is_value = |cell: &Cell<'_>| {
            !is_null(*cell, self.options) && (is_text || !is_missing(cell.text.trim()))
        };
        let outcome = match cell.filter(is_value) {
            Some(cell) => {
                self.push_value(cell).map_err(|cause| format!("{} {cause}", quoted(cell.text)))
            }
            None if self.field.is_nullable() => {
                self.push_null();
                Ok(())
            }
            None => Err("a value is missing, and the column cannot be NULL".to_owned()),
        };
        outcome.map_err(|cause| Fault::at(line, cause).in_column(self.field.name()))
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.append_null(),
            Values::Exact { values, .. } => values.append_null(),
            Values::Floats { values, .. } => values.append_null(),
            Values::Times { values, .. } => values.append_null(),
            Values::Texts(values, _) => values.append_null(),
        }
    }

    fn push_value(&mut self, cell: Cell<'_>) -> Result<(), &'static str> {
        const OUT_OF_RANGE: &str = "is beyond the range of the column's type";
        let text = cell.text.trim();
        let number = |mark| {
            let mark = if cell.origin == Origin::JsonLiteral { DecimalMark::Point } else { mark };
            Number::parse(text, mark).ok_or("is not a number; --null reads it as NULL")
        };
        match &mut self.values {
            Values::Booleans(values) => {
                values.append_value(boolean(text).ok_or("is not true or false")?)
            }
            Values::Exact { values, scale, range, mark } => {
                let (value, is_exact) = match plain_integer(text).filter(|_| *scale == 0) {
                    Some(value) => (value.into(), true),
                    None => number(*mark)?.scaled((*scale).into()).ok_or(OUT_OF_RANGE)?,
                };
                if !is_exact {
                    return Err("has more decimal places than the column keeps");
                }
                if !(range.0..=range.1).contains(&value) {
                    return Err(OUT_OF_RANGE);
                }
                values.append_value(value);
            }
            Values::Floats { values, mark } => {
                let value = number(*mark)?.float().ok_or(OUT_OF_RANGE)?;
                let is_narrow = *self.field.data_type() == DataType::Float32;
                if is_narrow && value.is_finite() && (value as f32).is_infinite() {
                    return Err(OUT_OF_RANGE);
                }
                values.append_value(value);
            }
            Values::Times { values, micros, order, zone } => {
                let instant = instant(text, *order, *zone, self.options)?;
                if *micros == DAY && instant % DAY != 0 {
                    return Err("has a time of day, and the column holds dates");
                }
                values.append_value(instant.div_euclid(*micros));
            }
            Values::Texts(_, most)
                if cell.text.len() > *most && cell.text.chars().count() > *most =>
            {
                return Err("is longer than the column allows");
            }
            Values::Texts(values, _) => values.append_value(cell.text),
        }
        Ok(())
    }

    /// Takes the values pushed since the last call.
    pub fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let values: ArrayRef = match &mut self.values {
            Values::Booleans(values) => Arc::new(values.finish()),
            Values::Exact { values, scale, .. } => {
                Arc::new(values.finish().with_precision_and_scale(38, *scale)?)
            }
            Values::Floats { values, .. } => Arc::new(values.finish()),
            Values::Times { values, .. } => Arc::new(values.finish()),
            Values::Texts(values, _) => Arc::new(values.finish()),
        };
        Ok(cast(&values, self.field.data_type())?)
    }
}

fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_any(["true", "t", "yes", "y", "1"]);
    (is_true || is_any(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// In microseconds since the epoch.
fn instant(
    text: &str,
    order: DateOrder,
    zone: Option<Tz>,
    options: &Options,
) -> Result<i64, &'static str> {
    const NOT_A_TIME: &str = "is not a date or a time";
    let Some(moment) = Moment::parse(text, options.date_order) else {
        let number = DecimalMark::ALL.into_iter().find_map(|mark| Number::parse(text, mark));
        let number = number.ok_or(NOT_A_TIME)?;
        return match options.epoch {
            Some(epoch) => counted(&number, epoch, zone)?
                .ok_or("lies outside the years 1 to 9999; check --epoch"),
            None => {
                let date =
                    NaiveDate::parse_from_str(text, "%Y%m%d").ok().filter(|_| text.len() == 8);
                let unit =
                    "is a number; say what it counts with --epoch s, ms, us, ns or spreadsheet";
                local(date.ok_or(unit)?.into(), zone)
            }
        };
    };
    let date = moment.date(order).ok_or("is not a date in the order that --date-order gives")?;
    let time = date.and_time(moment.time.unwrap_or(NaiveTime::MIN));
    match moment.offset {
        Some(offset) => Ok((time - offset).and_utc().timestamp_micros()),
        None => local(time, zone),
    }
}

fn local(time: NaiveDateTime, zone: Option<Tz>) -> Result<i64, &'static str> {
    let Some(zone) = zone else { return Ok(time.and_utc().timestamp_micros()) };
    let instant =
        zone.from_local_datetime(&time).single().map(|instant| instant.timestamp_micros());
    instant.ok_or("is skipped or comes twice when the zone's clocks change; write its offset")
}

fn counted(
    number: &Number<'_>,
    epoch: Epoch,
    zone: Option<Tz>,
) -> Result<Option<i64>, &'static str> {
    const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;
    let scaled = |scale| i64::try_from(number.scaled(scale)?.0).ok();
    let micros = match epoch {
        Epoch::Seconds => scaled(6),
        Epoch::Millis => scaled(3),
        Epoch::Micros => scaled(0),
        Epoch::Nanos => scaled(-3),
        Epoch::Spreadsheet => {
            // A spreadsheet's fraction of a day is good to the millisecond at best.
            let days = number.float().filter(|days| days.is_finite());
            let millis =
                days.map(|days| ((days - SPREADSHEET_EPOCH_DAY) * 86_400e3).round() as i64);
            let time = millis.and_then(|millis| {
                DateTime::UNIX_EPOCH.checked_add_signed(TimeDelta::try_milliseconds(millis)?)
            });
            time.map(|time| local(time.naive_utc(), zone)).transpose()?
        }
    };
    Ok(micros.filter(|micros| YEARS_1_TO_9999.contains(micros)))
}
