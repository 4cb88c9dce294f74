//! Divisions of time, written as the `date_bin` and `date_trunc` that views can serve.

use chrono_tz::Tz;

use super::cast::cast;
use super::function::{Found, Function};
use super::time::{duration, from_wall, midnight, wall};
use super::value::{Form, Value, as_kind};
use crate::Error;
use crate::clickhouse::calendar::{DAY, SECOND, Unit, tick};
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::{Kind, Type};

/// `floor(time / width) * factor`; a time has its width as the factor.
pub fn steps(time: &str, width: i64, factor: i64, ty: Type) -> Value {
    let bin = format!("date_bin({}, {time})", duration(width));
    let text = if ty.kind.is_temporal() {
        bin.clone()
    } else {
        let micros = Value::new(bin.clone(), Kind::Time { digits: None, zone: None }).int64();
        as_kind(&format!("{micros} / {width} * {factor}"), &ty.kind)
    };
    Value {
        text,
        ty,
        form: Form::Steps { time: time.to_owned(), width, factor },
        bucket: Some(bin),
    }
}

pub fn floor(time: &Value, width: i64) -> Value {
    match &time.form {
        Form::Constant(Literal::Integer(micros)) => {
            let start = micros - micros.rem_euclid(width.into());
            Value {
                ty: time.ty.clone(),
                ..Value::constant(Literal::Integer(start), time.kind().clone())
            }
        }
        Form::Steps { width: own, .. } if own % width == 0 => time.clone(),
        Form::Steps { time: inner, width: own, .. } if width % own == 0 => {
            steps(inner, width, width, time.ty.clone())
        }
        _ => steps(&time.text, width, width, time.ty.clone()),
    }
}

/// The whole ticks from the epoch to a time.
pub fn ticks_of(time: &Value, tick: i64, ty: Type) -> Value {
    if let (Form::Plain, Some(_)) = (&time.form, &time.bucket) {
        return Value::new(as_kind(&format!("{} / {tick}", time.int64()), &ty.kind), ty)
            .mapping(time);
    }
    match floor(time, tick).form {
        Form::Steps { time, width, .. } => steps(&time, width, width / tick, ty),
        _ => {
            let ticks = time.integer().unwrap_or(0).div_euclid(tick.into());
            Value { ty: ty.clone(), ..Value::constant(Literal::Integer(ticks), ty.kind) }
        }
    }
}

/// The start of the hour, day, week, month, quarter or year.
fn truncate(time: &Value, unit: Unit, zone: Tz) -> Value {
    if unit == Unit::Day && zone == Tz::UTC {
        return floor(time, DAY);
    }
    let inner = match &time.form {
        Form::Steps { time, width: SECOND, .. } => time,
        _ => &time.text,
    };
    let unit = format!("{unit:?}").to_ascii_lowercase();
    let bucket = format!("date_trunc('{unit}', {inner}, '{zone}')");
    Value { bucket: Some(bucket.clone()), ..Value::new(bucket, time.ty.clone()) }
}

/// The date on which a bucket starts.
fn first_day(start: &Value, zone: Tz) -> Value {
    let text = as_kind(&wall(&start.text, zone), &Kind::DATE);
    Value::new(text, Kind::DATE.or_null(start.ty.nullable)).mapping(start)
}

pub fn day_of(time: &Value, zone: Tz) -> Value {
    let form = Form::Day { time: time.text.clone(), zone };
    first_day(&truncate(time, Unit::Day, zone), zone).with_form(form)
}

pub fn function(function: &Function<'_>) -> Found {
    let named = |name| match name {
        "fiveminute" | "fiveminutes" => Some((5, Unit::Minute)),
        "tenminutes" => Some((10, Unit::Minute)),
        "fifteenminutes" => Some((15, Unit::Minute)),
        _ => Unit::named(name).map(|unit| (1, unit)),
    };
    let (time, rest, (count, unit)) = match (function.name, function.arguments) {
        ("date_trunc" | "datetrunc", [unit, time, rest @ ..]) => {
            let Some(unit) = unit.string().and_then(Unit::named) else { return Ok(None) };
            (time, rest, (1, unit))
        }
        ("tomonday", [time, rest @ ..]) => (time, rest, (1, Unit::Week)),
        ("timeslot", [time, rest @ ..]) => (time, rest, (30, Unit::Minute)),
        ("tostartofweek", [_, mode, ..]) if mode.count().is_none() => return Ok(None),
        ("tostartofweek", [time, mode, rest @ ..]) if mode.count().is_some_and(|m| m % 2 == 1) => {
            (time, rest, (1, Unit::Week))
        }
        ("tostartofweek", [time, rest @ ..]) if time.kind().is_temporal() => {
            let zone = function.zone_of(time, rest.get(1..).unwrap_or_default())?;
            let day = day_number(time, zone.unwrap_or(function.zone));
            let sunday = as_kind(&format!("{day} - (({day} + 4) % 7 + 7) % 7"), &Kind::DATE);
            return Ok(Some(function.gives(sunday, Kind::DATE)));
        }
        (name, [time, rest @ ..])
            if let Some(width) = name.strip_prefix("tostartof").and_then(named) =>
        {
            (time, rest, width)
        }
        _ => return Ok(None),
    };
    let zone = function.zone_of(time, rest)?;
    let truncates = function.name.starts_with("date");
    let kind = match *time.kind() {
        Kind::Time { digits: Some(_), .. } | Kind::Date { wide: true }
            if truncates && unit >= Unit::Week =>
        {
            Kind::Date { wide: true }
        }
        Kind::Time { digits: Some(_), .. } if truncates && unit >= Unit::Second => {
            Kind::Time { digits: Some(0), zone }
        }
        Kind::Time { digits, .. } if unit <= Unit::Second => Kind::Time { digits, zone },
        _ if unit >= Unit::Week => Kind::DATE,
        _ => Kind::Time { digits: None, zone },
    };
    start(time, count, unit, kind, zone.unwrap_or(function.zone))
}

pub fn of_interval(function: &Function<'_>) -> Found {
    let ("tostartofinterval", [time, interval, rest @ ..]) = (function.name, function.arguments)
    else {
        return Ok(None);
    };
    let Form::Interval(count, unit) = &interval.form else { return Ok(None) };
    let count = count.count().filter(|count| (1..=i64::from(u32::MAX)).contains(count));
    let count =
        count.ok_or_else(|| Error::Invalid("the interval must be a positive constant".into()))?;
    let zone = function.zone_of(time, rest)?;
    let kind = match *time.kind() {
        Kind::Time { digits, .. } => Kind::Time { digits, zone },
        ref date => date.clone(),
    };
    start(time, count, *unit, kind, zone.unwrap_or(function.zone))
}

fn day_number(time: &Value, zone: Tz) -> String {
    if let Kind::Time { .. } = time.kind() { day_of(time, zone).int64() } else { time.int64() }
}

/// The start of the bucket that holds a date or time, as a value of `kind`.
fn start(time: &Value, count: i64, unit: Unit, kind: Kind, zone: Tz) -> Found {
    let ty = kind.or_null(time.ty.nullable);
    let width = unit.micros().and_then(|micros| micros.checked_mul(count));
    let (time, zone) = match (time.kind(), &time.form, &ty.kind) {
        (Kind::Time { .. }, ..) => (time.clone(), zone),
        _ if unit < Unit::Day || !time.kind().is_temporal() => return Ok(None),
        (_, Form::Day { time: inner, zone }, Kind::Date { .. }) => {
            (Value::new(inner.clone(), Kind::INSTANT.or_null(ty.nullable)), *zone)
        }
        _ => (cast(time, &Kind::INSTANT, zone)?, zone),
    };
    let start = match (unit, count, width) {
        (Unit::Microsecond | Unit::Millisecond, _, Some(width)) => {
            let Kind::Time { digits, .. } = ty.kind else { return Ok(None) };
            if digits.is_none() || width % tick(digits) != 0 {
                return Ok(None);
            }
            floor(&time, width)
        }
        (Unit::Second | Unit::Minute, _, Some(width)) => floor(&time, width),
        (Unit::Hour, _, Some(width)) if zone == Tz::UTC && DAY % width == 0 => floor(&time, width),
        (Unit::Hour, 2.., Some(width)) if DAY % width == 0 => {
            let bucket = format!("time_bucket({}, {}, '{zone}')", duration(width), time.text);
            Value { bucket: Some(bucket.clone()), ..Value::new(bucket, ty.clone()) }
        }
        (Unit::Hour, 2.., Some(width)) => {
            let shown = Value::new(wall(&time.text, zone), Kind::INSTANT).int64();
            let start = format!("{shown} - ({shown} % {DAY} + {DAY}) % {DAY} % {width}");
            Value::new(from_wall(&as_kind(&start, &Kind::INSTANT), zone), ty.clone())
        }
        (Unit::Day, _, Some(width)) if zone == Tz::UTC => floor(&time, width),
        (_, 1, _) => truncate(&time, unit, zone),
        (Unit::Day, ..) => {
            let day = day_number(&time, zone);
            let first = as_kind(&format!("{day} - {day} % {count}"), &Kind::DATE);
            Value::new(midnight(&first, zone), ty.clone())
        }
        (Unit::Month, 3, _) => truncate(&time, Unit::Quarter, zone),
        (Unit::Month, 12, _) | (Unit::Quarter, 4, _) => truncate(&time, Unit::Year, zone),
        _ => return Err(Error::unsupported(format!("an interval of {count} {unit:?}s"))),
    };
    let start = if let Kind::Date { .. } = ty.kind { first_day(&start, zone) } else { start };
    Ok(Some(Value { ty, ..start }))
}
