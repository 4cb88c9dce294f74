//! A request's parameters, and Prometheus's spellings of times and durations.

use std::fmt::Display;

use axum::RequestPartsExt;
use axum::extract::{RawPathParams, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use panewise_model::{Duration, Timestamp};

use crate::http::admission::Ticket;
use crate::http::failure::{Failure, Kind};

pub const MAX_FORM_BYTES: usize = 1 << 20;
const FORM: &str = "application/x-www-form-urlencoded";
/// What Prometheus's Go client sends for "no bound". RFC 3339 has no such years.
const EARLIEST: &str = "-292273086-05-16T16:47:06Z";
const LATEST: &str = "292277025-08-18T07:12:54.999999999Z";

/// From the path, the form and the query string, in that order of precedence.
pub struct Params(Vec<(String, String)>);

impl Params {
    pub async fn receive(request: Request, ticket: &mut Ticket<'_>) -> Result<Self, Failure> {
        let (mut head, body) = request.into_parts();
        let form = ticket.receive(body, MAX_FORM_BYTES).await?;
        let Self(rest) = Self::of(&head, &form)?;
        let path = head.extract::<RawPathParams>().await;
        let path = path.map_err(|rejection| Failure::new(Kind::Invalid, rejection))?;
        let path = path.iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok(Self(path.chain(rest).collect()))
    }

    /// Without those of the path.
    pub fn of(head: &Parts, form: &[u8]) -> Result<Self, Failure> {
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
        if !form.is_empty() && !media_type.trim().eq_ignore_ascii_case(FORM) {
            return Err(Failure::new(Kind::UnsupportedMedia, format!("the body must be {FORM}")));
        }
        let query = head.uri.query().unwrap_or_default();
        let pairs = form_urlencoded::parse(form).chain(form_urlencoded::parse(query.as_bytes()));
        Ok(Self(pairs.map(|(name, value)| (name.into_owned(), value.into_owned())).collect()))
    }

    pub fn pairs(&self) -> &[(String, String)] {
        &self.0
    }

    /// Those that an origin's fills must share with an instant query, none of which has its time.
    pub fn pairs_but_time(&self) -> Vec<(String, String)> {
        let time = self.0.iter().position(|(name, _)| name == "time");
        let others = self.0.iter().enumerate().filter(|(position, _)| Some(*position) != time);
        others.map(|(_, pair)| pair.clone()).collect()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as none.
    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Result<Option<T>, Failure> {
        let text = self.all(name).next().filter(|text| !text.is_empty());
        text.map(parse).transpose().map_err(|cause| invalid(name, cause))
    }

    pub fn required<'a, T>(
        &'a self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Result<T, Failure> {
        self.optional(name, parse)?.ok_or_else(|| invalid(name, "it is missing"))
    }

    /// How many results are wanted; zero asks for all.
    pub fn limit(&self) -> Result<Option<usize>, Failure> {
        let parse = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a count"));
        Ok(self.optional("limit", parse)?.filter(|limit| *limit > 0))
    }
}

pub fn invalid(name: &str, cause: impl Display) -> Failure {
    Failure::new(Kind::Invalid, format!("invalid parameter {name:?}: {cause}"))
}

/// Unix seconds or RFC 3339, in whole milliseconds. Far times become the ends of time.
pub fn bound(text: &str) -> Result<Timestamp, String> {
    let millis = match (text, text.parse::<f64>()) {
        (EARLIEST, _) => i64::MIN,
        (LATEST, _) => i64::MAX,
        // Prometheus rounds a number to the millisecond, but cuts a date down to it.
        (_, Ok(secs)) if secs.is_finite() => {
            let fraction = (secs.fract() * 1e3).round() as i64;
            (secs as i64).saturating_mul(1_000).saturating_add(fraction)
        }
        _ => chrono::DateTime::parse_from_rfc3339(text)
            .map_err(|_| format!("{text:?} is neither Unix seconds nor an RFC 3339 time"))?
            .timestamp_millis(),
    };
    Ok(Timestamp::from_millis(millis).clamp(Timestamp::MIN, Timestamp::MAX))
}

/// A time to evaluate at, which must be the very time that was asked for.
pub fn time(text: &str) -> Result<Timestamp, String> {
    match bound(text)? {
        Timestamp::MIN | Timestamp::MAX => Err(format!("{text:?} is too far from the present")),
        time => Ok(time),
    }
}

/// Seconds or a duration with units, cut down to whole milliseconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let millis = match text.parse::<f64>().map(|secs| secs * 1e9) {
        Ok(nanos) if nanos.abs() <= i64::MAX as f64 => nanos as i64 / 1_000_000,
        _ => text.parse::<Duration>().map_err(|error| error.to_string())?.millis(),
    };
    Ok(Duration::from_millis(millis))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_and_dates_are_cut_to_the_millisecond() {
        for (text, millis) in [
            ("1700000000", 1_700_000_000_000),
            ("1700000000.0076", 1_700_000_000_008),
            ("1.9996", 2_000),
            ("-1.5", -1_500),
            ("1e3", 1_000_000),
            ("1970-01-01T01:00:01.0079+01:00", 1_007),
        ] {
            assert_eq!(time(text), Ok(Timestamp::from_millis(millis)), "{text}");
        }
        for text in ["now", "NaN", "inf", "1e30", "2024-01-01", LATEST] {
            assert!(time(text).is_err(), "{text}");
        }
        assert_eq!((bound(EARLIEST), bound("1e30")), (Ok(Timestamp::MIN), Ok(Timestamp::MAX)));
    }

    #[test]
    fn durations_are_seconds_or_have_units() {
        for (text, millis) in [("15", 15_000), ("0.0159", 15), ("1m30s", 90_000), ("-1", -1_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["1.5m", "NaN", "1e30", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
