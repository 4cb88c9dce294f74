//! Functions of time, which count in microseconds and know the session's zone.

use std::sync::Arc;

use chrono::{DateTime, TimeZone};
use chrono_tz::Tz;
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::compute::kernels::numeric::mul;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{
    Result, ScalarValue, exec_datafusion_err, internal_err, plan_datafusion_err, plan_err,
};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, Signature, Volatility,
};

use super::division::offset_at;
use super::{DAY, Division, Function, argument, strict_cast, to_wall};
use crate::Session;

const NAIVE: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

fn zoned(zone: Tz) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(zone.name().into()))
}

pub fn functions(zone: Tz) -> Vec<ScalarUDF> {
    let now = Function {
        name: "now",
        signature: Signature::nullary(Volatility::Stable),
        zone,
        returns: |_, zone| Some(zoned(zone)),
        invoke: |_| internal_err!("now() has no value before a request binds it"),
    };
    let divided = |types: &[DataType], _| match types {
        [_, time @ DataType::Timestamp(..)] | [_, time @ DataType::Timestamp(..), _] => {
            Some(time.clone())
        }
        [_, time] | [_, time, _] if is_time(time) => Some(NAIVE),
        _ => None,
    };
    vec![
        ScalarUDF::from(now).with_aliases(["current_timestamp"]),
        to_timestamp(zone),
        timezone(zone),
        Function::new("date_trunc", divided, |call| floor("date_trunc", call)).into(),
        Function::new("date_bin", divided, |call| floor("date_bin", call)).into(),
        Function::new("time_bucket", divided, |call| floor("time_bucket", call)).into(),
    ]
}

/// The value of a function that reads the clock.
pub fn clock(function: &str, session: &Session) -> Option<ScalarValue> {
    let now = session.now.micros();
    let wall = || to_wall(now, session.time_zone);
    Some(match function {
        "now" => {
            ScalarValue::TimestampMicrosecond(Some(now), Some(session.time_zone.name().into()))
        }
        "current_date" => ScalarValue::Date32(wall()?.div_euclid(DAY).try_into().ok()),
        "current_time" => ScalarValue::Time64Nanosecond(Some(wall()?.rem_euclid(DAY) * 1_000)),
        _ => return None,
    })
}

fn is_time(given: &DataType) -> bool {
    given.is_string()
        || matches!(given, DataType::Timestamp(..) | DataType::Date32 | DataType::Null)
}

/// `2024-03-10 06:00`, with the seconds that Arrow's parser wants; `None` for any other text.
pub fn with_seconds(time: &str) -> Option<String> {
    let (minute, zone) = time.split_at_checked("2024-03-10 06:00".len())?;
    (minute.as_bytes()[13] == b':' && !zone.starts_with(':')).then(|| format!("{minute}:00{zone}"))
}

/// Completes a literal that is about to be read as a timestamp.
pub fn complete_time(literal: &mut ScalarValue) {
    if let Some(time) = literal.try_as_str().flatten().and_then(with_seconds) {
        *literal = time.into();
    }
}

pub fn zone_named(name: &ScalarValue) -> Result<Tz> {
    parse_zone(name.try_as_str().flatten().unwrap_or_default())
}

fn parse_zone(name: &str) -> Result<Tz> {
    if ["utc", "z", "gmt", "+00:00", "etc/utc"].iter().any(|utc| name.eq_ignore_ascii_case(utc)) {
        return Ok(Tz::UTC);
    }
    let any_case = || chrono_tz::TZ_VARIANTS.iter().find(|z| z.name().eq_ignore_ascii_case(name));
    let zone = name.parse().ok().or_else(|| any_case().copied());
    zone.ok_or_else(|| plan_datafusion_err!("'{name}' is not a time zone such as Europe/Paris"))
}

/// UTC for a type that has none.
pub fn zone_of(time: &DataType) -> Result<Tz> {
    match time {
        DataType::Timestamp(_, Some(zone)) => parse_zone(zone),
        _ => Ok(Tz::UTC),
    }
}

/// The nanoseconds between two neighbouring values of a timestamp or date type.
pub fn tick(time: &DataType) -> Option<i64> {
    Some(match time {
        DataType::Date32 => DAY * 1_000,
        DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
        _ => return None,
    })
}

/// Since the epoch, rounded down.
fn micros(times: &ArrayRef) -> Result<Int64Array> {
    let Some(tick) = tick(times.data_type()) else { return micros(&strict_cast(times, &NAIVE)?) };
    let ticks = strict_cast(times, &DataType::Int64)?;
    Ok(match tick {
        1 => ticks.as_primitive::<Int64Type>().unary(|nanos| nanos.div_euclid(1_000)),
        1_000 => ticks.as_primitive().clone(),
        _ => mul(&ticks, &Int64Array::new_scalar(tick / 1_000))?.as_primitive().clone(),
    })
}

/// As a timestamp or date type, rounded down.
pub fn from_micros(micros: Int64Array, time: &DataType) -> Result<ArrayRef> {
    let ticks: ArrayRef = match tick(time) {
        Some(1) => mul(&micros, &Int64Array::new_scalar(1_000))?,
        Some(1_000) | None => Arc::new(micros),
        Some(tick) => Arc::new(micros.unary::<_, Int64Type>(|at| at.div_euclid(tick / 1_000))),
    };
    strict_cast(&ticks, time)
}

fn map_times(call: &ScalarFunctionArgs, map: impl Fn(i64) -> Option<i64>) -> Result<ArrayRef> {
    let checked = |time| map(time).ok_or_else(|| exec_datafusion_err!("timestamp out of range"));
    from_micros(micros(&argument(call, 1)?)?.try_unary(checked)?, call.return_type())
}

/// The arguments around the time, which is the second.
fn constants<'a>(name: &str, call: &'a ScalarFunctionArgs) -> Result<Vec<&'a ScalarValue>> {
    let others = call.args.iter().enumerate().filter(|(position, _)| *position != 1);
    let constant = |(_, arg): (_, &'a ColumnarValue)| match arg {
        ColumnarValue::Scalar(value) => Ok(value),
        ColumnarValue::Array(_) => plan_err!("only the second argument of {name} may vary"),
    };
    others.map(constant).collect()
}

fn floor(name: &str, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let division = Division::of_call(name, &constants(name, call)?, call.return_type())?;
    map_times(call, |time| division.floor(time))
}

/// `AT TIME ZONE`: an instant's wall clock in a zone, or the instant of a wall clock there.
pub fn timezone(zone: Tz) -> ScalarUDF {
    let returns = |types: &[DataType], zone| match types {
        [_, DataType::Timestamp(_, None)] => Some(zoned(zone)),
        [_, time] if is_time(time) => Some(NAIVE),
        _ => None,
    };
    let invoke = |call: &ScalarFunctionArgs| {
        let zone = zone_named(constants("timezone", call)?[0])?;
        if *call.return_type() == NAIVE {
            return map_times(call, |time| to_wall(time, zone));
        }
        map_times(call, |wall| instant_of(wall, zone))
    };
    Function { zone, ..Function::new("timezone", returns, invoke) }.into()
}

/// A time that the clock repeats is the later one; one that it skips has the offset from before.
fn instant_of(wall: i64, zone: Tz) -> Option<i64> {
    match zone.from_local_datetime(&DateTime::from_timestamp_micros(wall)?.naive_utc()).latest() {
        Some(instant) => Some(instant.timestamp_micros()),
        None => Some(wall - offset_at(wall - DAY, zone)?),
    }
}

/// From seconds since the epoch, or from text.
pub fn to_timestamp(zone: Tz) -> ScalarUDF {
    let returns = |types: &[DataType], zone| match types {
        [given] if given.is_numeric() || given.is_null() || given.is_string() => Some(zoned(zone)),
        _ => None,
    };
    Function { zone, ..Function::new("to_timestamp", returns, read_instants) }.into()
}

fn parse_instant(text: &str, zone: Tz) -> Result<i64> {
    // Only a time without an offset can be valid in UTC and not in the zone.
    string_to_datetime(&zone, text).map(|time| time.timestamp_micros()).or_else(|_| {
        let wall = string_to_datetime(&Tz::UTC, text)?.timestamp_micros();
        instant_of(wall, zone).ok_or_else(|| exec_datafusion_err!("timestamp out of range"))
    })
}

fn read_instants(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let seconds = argument(call, 0)?;
    let micros = match seconds.data_type() {
        text if text.is_string() => {
            let (texts, zone) =
                (strict_cast(&seconds, &DataType::Utf8)?, zone_of(call.return_type())?);
            let texts = texts.as_string::<i32>().iter();
            let instants = texts.map(|text| text.map(|text| parse_instant(text, zone)).transpose());
            Arc::new(instants.collect::<Result<Int64Array>>()?)
        }
        integer if integer.is_integer() => {
            mul(&strict_cast(&seconds, &DataType::Int64)?, &Int64Array::new_scalar(1_000_000))?
        }
        _ => {
            let seconds = strict_cast(&seconds, &DataType::Float64)?;
            let seconds = seconds.as_primitive::<Float64Type>();
            let micros = seconds.unary::<_, Float64Type>(|seconds| (seconds * 1e6).round());
            strict_cast(&(Arc::new(micros) as ArrayRef), &DataType::Int64)?
        }
    };
    strict_cast(&micros, call.return_type())
}
