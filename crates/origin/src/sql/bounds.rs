//! The times that a comparison of a column passes, known only to within a margin.
//!
//! The comparison itself still goes to the origin with the edges, so neither its strictness nor any
//! rounding matters here.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use panewise_model::{Duration, Span, Timestamp};

use super::tokens::{Kind, Token, Tokens};

/// Every type of time that is taken can hold these, with their margins.
const PLAUSIBLE: Span =
    Span::new(Timestamp::from_secs(86_400), Timestamp::from_secs(4_000_000_000));
/// How far inside a bound tiles begin.
const FIXED_MARGIN: Duration = Duration::from_secs(1);
const CLOCK_MARGIN: Duration = Duration::from_secs(5);
const CLOCKS: &str = "now now64 transaction_timestamp statement_timestamp";
const FROM_SECONDS: &str = "to_timestamp toDateTime toDateTime64 fromUnixTimestamp";
const FROM_TICKS: [(&str, f64); 3] = [
    ("fromUnixTimestamp64Milli", 1e3),
    ("fromUnixTimestamp64Micro", 1e6),
    ("fromUnixTimestamp64Nano", 1e9),
];
const UNITS: [(&str, i64); 5] = [
    ("s sec secs second seconds", 1),
    ("min mins minute minutes", 60),
    ("h hour hours", 3_600),
    ("d day days", 86_400),
    ("w week weeks", 604_800),
];

#[derive(Clone, Copy)]
pub struct Bounds {
    pub inner: Span,
    pub assumes_utc: bool,
}

#[derive(Clone, Copy)]
struct Moment {
    time: Timestamp,
    margin: Duration,
    assumes_utc: bool,
}

impl Bounds {
    /// Takes what follows the column.
    pub fn of(test: Tokens<'_>, now: Timestamp) -> Option<Self> {
        let (operator, rest) = test.split_first()?;
        let read = |tokens| moment(tokens, now).filter(|it| PLAUSIBLE.contains(it.time)).map(Some);
        let (first, last) = match () {
            () if operator.is("> >=") => (read(rest)?, None),
            () if operator.is("< <=") => (None, read(rest)?),
            () if operator.is("between") => {
                let and = rest.iter().position(|token| token.is("and"))?;
                (read(&rest[..and])?, read(&rest[and + 1..])?)
            }
            () => return None,
        };
        // Whole seconds, which every literal can hold.
        let secs = |time: Timestamp| time.millis() / 1_000;
        let inner = Span::new(
            first.map_or(Timestamp::MIN, |it| Timestamp::from_secs(secs(it.time + it.margin) + 1)),
            last.map_or(Timestamp::MAX, |it| Timestamp::from_secs(secs(it.time - it.margin))),
        );
        let assumes_utc = first.iter().chain(&last).any(|moment| moment.assumes_utc);
        Some(Self { inner, assumes_utc })
    }
}

fn moment(tokens: Tokens<'_>, now: Timestamp) -> Option<Moment> {
    if let Some(sign) = tokens.iter().rposition(|token| token.is("+ -")) {
        // No chain is this long, and each link takes a frame of the stack.
        let before = moment(tokens.get(..sign).filter(|it| it.len() < 32)?, now)?;
        let (length, counts_days) = interval(&tokens[sign + 1..])?;
        let time = if tokens[sign].is("+") { before.time + length } else { before.time - length };
        return Some(Moment { time, assumes_utc: before.assumes_utc || counts_days, ..before });
    }
    let clock = Moment { time: now, margin: CLOCK_MARGIN, assumes_utc: false };
    let typed = |moment: Moment, kind: &Token<'_>| {
        let assumes_utc = moment.assumes_utc || kind.is("timestamp");
        kind.is("timestamp timestamptz").then_some(Moment { assumes_utc, ..moment })
    };
    match tokens {
        [only] if only.kind == Kind::Round => moment(&only.inner, now),
        [only] if only.kind == Kind::Text => written(only.content()),
        [only] if only.is("current_timestamp") => Some(clock),
        [value @ .., cast, kind] if cast.is("::") && value.len() <= 2 => {
            typed(moment(value, now)?, kind)
        }
        [kind, text] if text.kind == Kind::Text => typed(written(text.content())?, kind),
        // Days would be counted in that zone.
        [name, call]
            if call.inner.iter().skip(usize::from(!name.is(CLOCKS))).any(is_other_zone) =>
        {
            None
        }
        [name, call] if call.kind == Kind::Round && name.is(CLOCKS) => Some(clock),
        [name, call] if call.kind == Kind::Round => {
            let (first, rest) = call.inner.split_first()?;
            let is_alone =
                rest.first().is_none_or(|next| next.is(",") && name.is("toDateTime toDateTime64"));
            let ticks =
                FROM_TICKS.iter().find(|(known, _)| name.is(known)).map(|(_, ticks)| *ticks);
            let ticks = ticks.or(name.is(FROM_SECONDS).then_some(1.0)).filter(|_| is_alone)?;
            match first.kind {
                Kind::Number => Some(fixed(first.text().parse::<f64>().ok()? / ticks, false)),
                Kind::Text if name.is("toDateTime toDateTime64") => {
                    written(first.content()).filter(|it| it.assumes_utc)
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn is_other_zone(argument: &Token<'_>) -> bool {
    argument.kind != Kind::Number && !argument.is(",") && argument.text() != "'UTC'"
}

fn fixed(secs: f64, assumes_utc: bool) -> Moment {
    Moment { time: Timestamp::from_micros((secs * 1e6) as i64), margin: FIXED_MARGIN, assumes_utc }
}

/// Another offset than zero would be ignored beside a column without a zone, so it is not taken.
fn written(text: &str) -> Option<Moment> {
    let universal = ["Z", "+00:00", "+00"].iter().find_map(|zone| text.strip_suffix(zone));
    let time = local_time(universal.unwrap_or(text))?;
    Some(fixed(time.secs_f64(), universal.is_none()))
}

/// An ISO date with a four-digit year and perhaps a time of day, as if it were in UTC.
pub fn local_time(text: &str) -> Option<Timestamp> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00:00"));
    let date = NaiveDate::parse_from_str(date, "%Y-%m-%d").ok().filter(|_| date.len() == 10)?;
    let time = NaiveTime::parse_from_str(time, "%H:%M:%S%.f").ok()?;
    Some(Timestamp::from_micros(NaiveDateTime::new(date, time).and_utc().timestamp_micros()))
}

/// With whether it counts days, whose length depends on the zone.
fn interval(tokens: Tokens<'_>) -> Option<(Duration, bool)> {
    let text = match tokens {
        [word, text] if word.is("interval") && text.kind == Kind::Text => text.content().to_owned(),
        [text, cast, word] if cast.is("::") && word.is("interval") && text.kind == Kind::Text => {
            // Only PostgreSQL has this form, and only there is this no month.
            let text = text.content();
            text.strip_suffix('m').map_or(text.to_owned(), |count| format!("{count}min"))
        }
        [word, count, unit] if word.is("interval") => {
            format!("{} {}", count.text().trim_matches('\''), unit.text())
        }
        _ => return None,
    };
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let is_unit = |name: &str| name.eq_ignore_ascii_case(unit.trim());
    let (_, secs) = UNITS.iter().find(|(names, _)| names.split(' ').any(is_unit))?;
    Some((Duration::from_secs(*secs) * count.parse().ok()?, *secs >= 86_400))
}
