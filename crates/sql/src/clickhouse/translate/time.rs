//! The clock, the parts of a time, and arithmetic on dates and times.

use chrono_tz::Tz;

use super::bucket::{day_of, steps, ticks_of};
use super::cast::cast;
use super::function::{Found, Function};
use super::value::{Form, Value, as_kind};
use crate::Error;
use crate::clickhouse::calendar::{DAY, SECOND, Unit, has_whole_hours, tick};
use crate::clickhouse::syntax::Literal;
use crate::clickhouse::types::Kind;

pub fn duration(micros: i64) -> String {
    if micros % SECOND == 0 {
        format!("INTERVAL '{} seconds'", micros / SECOND)
    } else {
        format!("INTERVAL '{micros} microseconds'")
    }
}

/// What the zone's clocks show, as a time in UTC.
pub fn wall(time: &str, zone: Tz) -> String {
    if zone == Tz::UTC { time.to_owned() } else { format!("clickhouse_to_wall({time}, '{zone}')") }
}

pub fn from_wall(wall: &str, zone: Tz) -> String {
    if zone == Tz::UTC {
        wall.to_owned()
    } else {
        format!("clickhouse_from_wall({wall}, '{zone}')")
    }
}

pub fn midnight(date: &str, zone: Tz) -> String {
    from_wall(&as_kind(date, &Kind::INSTANT), zone)
}

fn wall_of(value: &Value, zone: Tz) -> Option<String> {
    match value.kind() {
        Kind::Time { .. } => Some(wall(&value.text, zone)),
        Kind::Date { .. } => Some(midnight(&value.text, Tz::UTC)),
        _ => None,
    }
}

/// Each gives an unsigned number of so many bits; `{part}` is that part of the wall clock.
const PARTS: [(&str, u8, &str); 13] = [
    ("toyear", 16, "{year}"),
    ("toquarter", 8, "{quarter}"),
    ("tomonth", 8, "{month}"),
    ("todayofmonth", 8, "{day}"),
    ("todayofyear", 16, "{doy}"),
    ("todayofweek", 8, "({dow} + 6) % 7 + 1"),
    ("toisoweek", 8, "{week}"),
    ("tohour", 8, "{hour}"),
    ("tominute", 8, "{minute}"),
    ("tosecond", 8, "{millisecond} / 1000"),
    ("tomillisecond", 16, "{millisecond} % 1000"),
    ("toyyyymm", 32, "{year} * 100 + {month}"),
    ("toyyyymmdd", 32, "{year} * 10000 + {month} * 100 + {day}"),
];

fn parts(template: &str, wall: &str) -> String {
    let pieces = template.split(['{', '}']).enumerate().map(|(at, piece)| match at % 2 {
        0 => piece.to_owned(),
        _ => as_kind(&format!("date_part('{piece}', {wall})"), &Kind::INT64),
    });
    pieces.collect()
}

pub fn function(function: &Function<'_>) -> Found {
    let (name, zone) = (function.name, function.zone);
    let now = |digits, rest| {
        let now = Value::new("now()".into(), Kind::INSTANT);
        let kind = Kind::time(digits, function.zone_of(&now, rest)?)?;
        Ok::<_, Error>(Value { ty: kind.into(), ..now })
    };
    let unit_after = |prefix| name.strip_prefix(prefix).and_then(Unit::named);
    let digits_after = |prefix| match name.strip_prefix(prefix)? {
        "second" => Some(0),
        "milli" => Some(3),
        "micro" => Some(6),
        _ => None,
    };
    Ok(Some(match (name, function.arguments) {
        ("now", rest) => now(None, rest)?,
        ("now64", []) => now(Some(3), &[])?,
        ("now64", [digits, rest @ ..]) if digits.count().is_some() => now(digits.integer(), rest)?,
        ("today", []) => day_of(&now(None, &[])?, zone).with_form(Form::Plain),
        ("yesterday", []) => {
            let one = Value::literal(Literal::Integer(1));
            return add(&day_of(&now(None, &[])?, zone), -1, &one, Unit::Day, zone);
        }
        ("totimezone", [time, named]) if let Kind::Time { digits, .. } = *time.kind() => {
            let zone = function.zone_of(time, std::slice::from_ref(named))?;
            cast(time, &Kind::Time { digits, zone }, function.zone)?
        }
        ("plus" | "minus", [time, count]) | ("plus", [count, time])
            if time.kind().is_temporal() && count.kind().integer().is_some() =>
        {
            let unit = if let Kind::Date { .. } = time.kind() { Unit::Day } else { Unit::Second };
            return add(time, if name == "plus" { 1 } else { -1 }, count, unit, zone);
        }
        ("minus", [later, earlier]) => {
            let (each, kind) = match (later.kind(), earlier.kind()) {
                (Kind::Date { .. }, Kind::Date { .. }) => {
                    (1, Kind::Integer { signed: true, bits: 32 })
                }
                (Kind::Time { digits: None, .. }, Kind::Time { digits: None, .. }) => {
                    (SECOND, Kind::Integer { signed: true, bits: 32 })
                }
                _ => return Ok(None),
            };
            let difference = format!("({} - {}) / {each}", later.int64(), earlier.int64());
            function.gives(as_kind(&difference, &kind), kind)
        }
        ("datediff" | "date_diff", [unit, from, to, rest @ ..]) => {
            let named = |time| Ok::<_, Error>(function.zone_of(time, rest)?.unwrap_or(zone));
            let unit = unit.string().and_then(Unit::named);
            let (from_zone, to_zone) = (named(from)?, named(to)?);
            let unit = unit.filter(|unit| *unit != Unit::Hour || from_zone == to_zone);
            let numbers = unit
                .and_then(|unit| ordinal(to, unit, to_zone).zip(ordinal(from, unit, from_zone)));
            let Some((to, from)) = numbers else { return Ok(None) };
            function.gives(format!("({to} - {from})"), Kind::INT64)
        }
        (_, [count])
            if let Some(unit) = unit_after("tointerval")
                && count.kind().integer().is_some() =>
        {
            Value::new(count.int64(), Kind::INT64)
                .with_form(Form::Interval(count.clone().into(), unit))
        }
        (_, [time, count]) if let Some(unit) = unit_after("add") => {
            return add(time, 1, count, unit, zone);
        }
        (_, [time, count]) if let Some(unit) = unit_after("subtract") => {
            return add(time, -1, count, unit, zone);
        }
        (_, [time])
            if let (Some(digits), Kind::Time { .. }) =
                (digits_after("tounixtimestamp64"), time.kind()) =>
        {
            ticks_of(time, tick(Some(digits)), Kind::INT64.or_null(time.ty.nullable))
        }
        (_, [ticks, rest @ ..])
            if let Some(digits) = digits_after("fromunixtimestamp64")
                && ticks.kind().integer().is_some() =>
        {
            let kind = Kind::Time { digits: Some(digits), zone: function.zone_of(ticks, rest)? };
            let tick = tick(Some(digits));
            match (ticks.count().and_then(|count| count.checked_mul(tick)), &ticks.form) {
                (Some(micros), _) => Value::constant(Literal::Integer(micros.into()), kind),
                (_, Form::Steps { time, width, factor })
                    if factor.checked_mul(tick) == Some(*width) =>
                {
                    steps(time, *width, *width, kind.or_null(ticks.ty.nullable))
                }
                _ => function.gives(as_kind(&ticks.int64(), &kind), kind),
            }
        }
        (_, [time, rest @ ..])
            if let Some((_, bits, template)) = PARTS.iter().find(|part| part.0 == name) =>
        {
            let zone = function.zone_of(time, rest)?.unwrap_or(zone);
            let Some(wall) = wall_of(time, zone) else { return Ok(None) };
            let kind = Kind::unsigned(*bits);
            function.gives(as_kind(&parts(template, &wall), &kind), kind)
        }
        _ => return Ok(None),
    }))
}

/// The number of the unit that holds a time, so that a difference counts the boundaries crossed.
fn ordinal(time: &Value, unit: Unit, zone: Tz) -> Option<String> {
    let wall = wall_of(time, zone)?;
    // The shift, by whole weeks, makes the division round down before 1970 too.
    let whole =
        |micros: String, width: i64| format!("(({micros} + {}) / {width})", 40_000 * 7 * DAY);
    Some(match (unit, unit.micros()) {
        (_, None) => {
            format!("(({}) / {})", parts("{year} * 12 + {month} - 1", &wall), unit.months())
        }
        // Weeks start on Monday, and the epoch on a Thursday.
        (Unit::Day | Unit::Week, Some(width)) => {
            whole(format!("{} + {}", Value::new(wall, Kind::INSTANT).int64(), 3 * DAY), width)
        }
        (Unit::Hour, _) if !has_whole_hours(zone) => return None,
        (_, Some(width)) => whole(cast(time, &Kind::INSTANT, zone).ok()?.int64(), width),
    })
}

pub fn with_interval(function: &Function<'_>) -> Found {
    let (time, sign, interval) = match (function.name, function.arguments) {
        ("plus", [interval, time]) if time.kind().is_temporal() => (time, 1, interval),
        ("plus" | "dateadd" | "date_add", [time, interval]) => (time, 1, interval),
        ("minus" | "datesub" | "date_sub", [time, interval]) => (time, -1, interval),
        _ => return Ok(None),
    };
    let Form::Interval(count, unit) = &interval.form else { return Ok(None) };
    add(time, sign, count, *unit, function.zone)
}

/// Days and longer units move the wall clock; shorter ones move the instant.
fn add(time: &Value, sign: i64, count: &Value, unit: Unit, zone: Tz) -> Found {
    if count.kind().integer().is_none() {
        return Ok(None);
    }
    let (zone, nullable) =
        (time.kind().zone().unwrap_or(zone), time.ty.nullable || count.ty.nullable);
    let time = match (time.kind(), unit.micros()) {
        (Kind::Date { .. }, Some(micros)) if micros >= DAY => {
            let days = format!("{} + {} * ({})", time.int64(), count.int64(), sign * micros / DAY);
            let ty = time.kind().clone().or_null(nullable);
            return Ok(Some(Value::new(as_kind(&days, &Kind::DATE), ty)));
        }
        (Kind::Date { .. }, Some(SECOND..)) => cast(time, &Kind::time(None, None)?, zone)?,
        (Kind::Time { digits, zone: own }, Some(micros)) if micros < tick(*digits) => {
            let kind = Kind::time(Some(if micros == 1 { 6 } else { 3 }), *own)?;
            Value::new(as_kind(&time.text, &kind), kind)
        }
        (Kind::Date { .. }, None) | (Kind::Time { .. }, _) => time.clone(),
        _ => return Ok(None),
    };
    let is_date = matches!(time.kind(), Kind::Date { .. });
    let zone = if unit < Unit::Day || is_date { Tz::UTC } else { zone };
    let (start, operator) = (wall(&time.text, zone), if sign > 0 { '+' } else { '-' });
    let size =
        count.count().and_then(|count| count.checked_mul(unit.micros().unwrap_or(unit.months())));
    let moved = match (size, unit.micros()) {
        (Some(size), Some(_))
            if let (Some(micros), Tz::UTC, false) = (time.integer(), zone, nullable) =>
        {
            let moved = (micros + i128::from(sign) * i128::from(size))
                .clamp(i64::MIN.into(), i64::MAX.into());
            return Ok(Some(Value::constant(Literal::Integer(moved), time.ty.kind)));
        }
        (Some(size), Some(_)) => format!("({start} {operator} {})", duration(size)),
        (Some(months), None) => format!("({start} {operator} INTERVAL '{months} months')"),
        (None, Some(micros)) => {
            let start = Value::new(start, Kind::INSTANT).int64();
            as_kind(&format!("{start} {operator} {} * {micros}", count.int64()), &Kind::INSTANT)
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(Value::new(from_wall(&moved, zone), time.ty.kind.or_null(nullable))))
}
