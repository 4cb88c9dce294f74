//! Instants, durations and half-open spans, all in whole microseconds.

use std::fmt;
use std::ops::{Add, Mul, Neg, Range, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Microseconds since the Unix epoch. Arithmetic saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Before every instant: about 73,000 years ago, which leaves room to subtract any two.
    pub const MIN: Self = Self(-(1 << 61));
    /// After every instant.
    pub const MAX: Self = Self(1 << 61);
    /// Where data may lie: half the range, so that no window or pane around it leaves the range.
    pub const STORABLE: Span = Span::new(Self(-(1 << 60)), Self(1 << 60));
    pub const EPOCH: Self = Self(0);

    #[inline]
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1_000_000))
    }

    #[inline]
    pub const fn micros(self) -> i64 {
        self.0
    }

    #[inline]
    pub const fn millis(self) -> i64 {
        self.0.div_euclid(1_000)
    }

    #[inline]
    pub fn secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match chrono::DateTime::from_timestamp_micros(self.0) {
            Some(time) => f.write_str(&time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)),
            None => write!(f, "{}", self.secs_f64()),
        }
    }
}

/// A signed length of time. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(i64);

const UNITS: [(&str, i64); 8] = [
    ("y", 365 * 86_400_000_000),
    ("w", 7 * 86_400_000_000),
    ("d", 86_400_000_000),
    ("h", 3_600_000_000),
    ("m", 60_000_000),
    ("s", 1_000_000),
    ("ms", 1_000),
    ("us", 1),
];

impl Duration {
    pub const ZERO: Self = Self(0);
    /// The resolution of time. `(a, b]` is the same span as `[a + TICK, b + TICK)`.
    pub const TICK: Self = Self(1);

    #[inline]
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1_000_000))
    }

    pub const fn from_mins(mins: i64) -> Self {
        Self::from_secs(mins.saturating_mul(60))
    }

    #[inline]
    pub const fn micros(self) -> i64 {
        self.0
    }

    #[inline]
    pub const fn millis(self) -> i64 {
        self.0 / 1_000
    }

    #[inline]
    pub fn secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn is_multiple_of(self, unit: Self) -> bool {
        self.0.checked_rem(unit.0) == Some(0)
    }

    /// The longest duration of which both are multiples.
    pub fn gcd(self, other: Self) -> Self {
        let (mut a, mut b) = (self.0.saturating_abs(), other.0.saturating_abs());
        while b != 0 {
            (a, b) = (b, a % b);
        }
        Self(a)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 <= 0 {
            f.write_str(if self.0 == 0 { "0s" } else { "-" })?;
        }
        let mut rest = self.0.saturating_abs();
        // Years and weeks are read but not written: 15d is clearer than 2w1d.
        for (name, micros) in &UNITS[2..] {
            if rest >= *micros {
                write!(f, "{}{name}", rest / micros)?;
                rest %= micros;
            }
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a duration: write whole numbers with units (ms, s, m, h, d, w, y), as in 1h30m"
)]
pub struct InvalidDuration(String);

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        fn parse(mut rest: &str) -> Option<i64> {
            let mut total = 0i64;
            loop {
                let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
                let tail = tail.trim_start();
                let unit_end = tail.find(|c: char| !c.is_ascii_alphabetic());
                let (unit, tail) = tail.split_at(unit_end.unwrap_or(tail.len()));
                // A capital M is a month in other tools, so it is not taken for minutes.
                let named =
                    |(name, _): &&(&str, i64)| unit != "M" && unit.eq_ignore_ascii_case(name);
                let (_, micros) = UNITS.iter().find(named)?;
                total = total.checked_add(digits.parse::<i64>().ok()?.checked_mul(*micros)?)?;
                rest = tail.trim_start();
                if rest.is_empty() {
                    return Some(total).filter(|total| *total < Timestamp::MAX.0);
                }
            }
        }
        match text.trim() {
            "0" => Ok(Self::ZERO),
            trimmed => parse(trimmed).map(Self).ok_or_else(|| InvalidDuration(text.to_owned())),
        }
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

macro_rules! saturating {
    ($($trait:ident $method:ident $op:ident: $left:ident, $right:ident => $out:ident;)*) => {$(
        impl $trait<$right> for $left {
            type Output = $out;

            #[inline]
            fn $method(self, right: $right) -> $out {
                $out(self.0.$op(right.0))
            }
        }
    )*};
}

saturating! {
    Add add saturating_add: Timestamp, Duration => Timestamp;
    Sub sub saturating_sub: Timestamp, Duration => Timestamp;
    Sub sub saturating_sub: Timestamp, Timestamp => Duration;
    Add add saturating_add: Duration, Duration => Duration;
    Sub sub saturating_sub: Duration, Duration => Duration;
}

impl Mul<i64> for Duration {
    type Output = Self;

    #[inline]
    fn mul(self, times: i64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Neg for Duration {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

/// The instants from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Span {
    pub const ALL: Self = Self::new(Timestamp::MIN, Timestamp::MAX);
    /// Holds nothing, and is the identity of [`Span::hull`].
    pub const EMPTY: Self = Self::new(Timestamp::MAX, Timestamp::MIN);

    #[inline]
    pub const fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end }
    }

    /// `[first, last]`
    #[inline]
    pub fn inclusive(first: Timestamp, last: Timestamp) -> Self {
        Self::new(first, last + Duration::TICK)
    }

    pub const fn before(end: Timestamp) -> Self {
        Self::new(Timestamp::MIN, end)
    }

    pub const fn since(start: Timestamp) -> Self {
        Self::new(start, Timestamp::MAX)
    }

    /// The last instant inside.
    #[inline]
    pub fn last(self) -> Timestamp {
        self.end - Duration::TICK
    }

    #[inline]
    pub fn length(self) -> Duration {
        self.end - self.start
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    #[inline]
    pub fn contains(self, time: Timestamp) -> bool {
        self.start <= time && time < self.end
    }

    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        !self.intersect(other).is_empty()
    }

    /// The shortest span that holds both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// The shortest span that holds them all.
    #[inline]
    pub fn hull_of(spans: impl IntoIterator<Item = Self>) -> Self {
        spans.into_iter().fold(Self::EMPTY, Self::hull)
    }

    /// Whether neither bound of `other` lies beyond its own.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl From<Span> for Range<Timestamp> {
    fn from(span: Span) -> Self {
        span.start..span.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, secs) in [("90s", 90), ("1m30s", 90), (" 1H 30m ", 5400), ("2 w", 1_209_600)] {
            assert_eq!(text.parse(), Ok(Duration::from_secs(secs)), "{text}");
        }
        for text in ["", "15", "1.5h", "-1m", "1M", "m", "5 minutes", "99999999y"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations_print_in_their_largest_units() {
        assert_eq!(Duration::from_millis(135_250).to_string(), "2m15s250ms");
        assert_eq!(Duration::from_mins(-15 * 1440).to_string(), "-15d");
        assert_eq!(Duration::ZERO.to_string(), "0s");
    }
}
