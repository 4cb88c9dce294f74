//! Time ranges, steps and the variables that follow from them, computed as Grafana does.

use chrono::{Offset, TimeZone};
use panewise_model::Duration;

const DAY_SECS: f64 = 86_400.0;
/// In seconds, longest first. Grafana writes no weeks or months, but reads them.
const UNITS: [(&str, f64); 8] = [
    ("y", 365.0 * DAY_SECS),
    ("M", 30.0 * DAY_SECS),
    ("w", 7.0 * DAY_SECS),
    ("d", DAY_SECS),
    ("h", 3_600.0),
    ("m", 60.0),
    ("s", 1.0),
    ("ms", 0.001),
];
/// In seconds: an interval below the first becomes the second.
#[rustfmt::skip]
const ROUND_INTERVALS: [(f64, f64); 28] = [
    (0.015, 0.01), (0.035, 0.02), (0.075, 0.05), (0.15, 0.1), (0.35, 0.2), (0.75, 0.5), (1.5, 1.0),
    (3.5, 2.0), (7.5, 5.0), (12.5, 10.0), (17.5, 15.0), (25.0, 20.0), (45.0, 30.0), (90.0, 60.0),
    (210.0, 120.0), (450.0, 300.0), (750.0, 600.0), (1_050.0, 900.0), (1_500.0, 1_200.0),
    (2_700.0, 1_800.0), (5_400.0, 3_600.0), (9_000.0, 7_200.0), (16_200.0, 10_800.0),
    (32_400.0, 21_600.0), (DAY_SECS, 43_200.0), (7.0 * DAY_SECS, DAY_SECS),
    (21.0 * DAY_SECS, 7.0 * DAY_SECS), (42.0 * DAY_SECS, 30.0 * DAY_SECS),
];
/// The most points that Prometheus gives.
const SAFE_POINTS: f64 = 11_000.0;

fn from_secs(secs: f64) -> Duration {
    Duration::from_millis((secs * 1e3).round() as i64)
}

fn rounded(secs: f64) -> Duration {
    let round = ROUND_INTERVALS.iter().find(|(below, _)| secs < *below);
    from_secs(round.map_or(UNITS[0].1, |(_, round)| *round))
}

fn unit_secs(name: &str) -> Option<f64> {
    UNITS.iter().find(|(unit, _)| *unit == name).map(|(_, secs)| *secs)
}

/// Takes `30s`, `1.5h`, `1h30m`, a number of seconds, and the `>10s` of old dashboards.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let bare = text.trim().trim_start_matches(['<', '>']);
    let (count, unit) = bare.split_at(bare.find(char::is_alphabetic).unwrap_or(bare.len()));
    let unit = if unit.is_empty() { Some(1.0) } else { unit_secs(unit) };
    let simple = count.parse::<f64>().ok().zip(unit).map(|(count, unit)| from_secs(count * unit));
    let length = simple.or_else(|| bare.parse().ok()).filter(|length| length.millis() > 0);
    length.ok_or_else(|| format!("`{text}` is not an interval"))
}

/// In its longest unit, without the remainder: Grafana writes 90 seconds as `1m`.
pub fn in_one_unit(length: Duration) -> String {
    let mut written = UNITS.iter().filter(|(unit, _)| !matches!(*unit, "M" | "w"));
    let (unit, secs) = written.find(|(_, secs)| length.secs_f64() >= *secs).unwrap_or(&UNITS[7]);
    format!("{}{unit}", length.millis() / from_secs(*secs).millis())
}

/// The length of a time range. One that starts at a boundary, as `now/d` does, is at its longest.
pub fn range(from: &str, to: &str) -> Result<Duration, String> {
    let relative = || Some(from_secs(seconds_ago(from, true)? - seconds_ago(to, false)?));
    let absolute = || {
        let [from, to] = [from, to].map(chrono::DateTime::parse_from_rfc3339);
        Some(Duration::from_millis((to.ok()? - from.ok()?).num_milliseconds()))
    };
    let length = relative().or_else(absolute).filter(|length| *length > Duration::ZERO);
    length.ok_or_else(|| format!("the time range from `{from}` to `{to}` has no fixed length"))
}

fn seconds_ago(time: &str, is_start: bool) -> Option<f64> {
    let time = time.replace(' ', "");
    let (mut rest, mut secs) = (time.strip_prefix("now")?, 0.0);
    while let Some((sign, tail)) = rest.split_at_checked(1) {
        let (term, tail) = tail.split_at(tail.find(['-', '+', '/']).unwrap_or(tail.len()));
        secs += match sign {
            "-" => parse_interval(term).ok()?.secs_f64(),
            "+" => -parse_interval(term).ok()?.secs_f64(),
            "/" => unit_secs(term.trim_start_matches('f'))? * f64::from(is_start),
            _ => return None,
        };
        rest = tail;
    }
    rest.is_empty().then_some(secs)
}

/// Grafana aligns a range query to its step on the viewer's clock, as that is set today.
pub fn phase(zone: chrono_tz::Tz, step: Duration) -> Option<Duration> {
    let ahead = zone.offset_from_utc_datetime(&chrono::Utc::now().naive_utc()).fix();
    let phase = (i64::from(ahead.utc_minus_local()) * 1_000).checked_rem_euclid(step.millis())?;
    (phase != 0).then_some(Duration::from_millis(phase))
}

/// What a panel asks of its data source.
#[derive(Clone, Copy)]
pub struct Resolution {
    pub range: Duration,
    /// Its "Max data points", or else its width in pixels.
    pub points: f64,
    /// Its "Min interval", or else the data source's.
    pub least_interval: Duration,
}

impl Resolution {
    pub fn interval(self) -> Duration {
        rounded(self.range.secs_f64() / self.points).max(self.least_interval)
    }

    /// The step and `$__rate_interval` of a Prometheus query, given its "Min step" and resolution.
    pub fn steps(
        self,
        least_step: Option<&str>,
        scrape_interval: Duration,
        factor: i64,
    ) -> Result<(Duration, Duration), String> {
        let named = least_step.map(|step| step.trim_matches(['$', '{', '}']));
        let fixed = named.filter(|step| !step.starts_with("__") && *step != "0s");
        let fixed = fixed.and(least_step).map(parse_interval).transpose()?;
        let (exact, least) =
            (self.range.secs_f64() / self.points, fixed.unwrap_or(self.interval()));
        let step = if exact < least.secs_f64() { least } else { rounded(exact) };
        let step = step.max(rounded(self.range.secs_f64() / SAFE_POINTS));
        if named == Some("__rate_interval") {
            let step = rate_interval(step, scrape_interval);
            return Ok((step, step));
        }
        let step = step * factor;
        // A query's own "Min step" takes the place of the scrape interval.
        let scrape = match least_step {
            None => scrape_interval,
            Some("0s") => Duration::ZERO,
            Some(_) => fixed.unwrap_or(step),
        };
        Ok((step, rate_interval(self.interval(), scrape)))
    }
}

pub fn rate_interval(interval: Duration, scrape: Duration) -> Duration {
    (interval + scrape).max(scrape * 4)
}

/// Grafana writes a minute of `$__rate_interval` as `1m0s`, by which learning knows the variable.
pub fn down_to_seconds(length: Duration) -> String {
    let text = length.to_string();
    if text.ends_with('s') { text } else { text + "0s" }
}

pub fn built_in(
    range: Duration,
    interval: Duration,
    rate_interval: Duration,
) -> Vec<(&'static str, String)> {
    let range_secs = range.secs_f64().round();
    vec![
        ("__interval", in_one_unit(interval)),
        ("__interval_ms", interval.millis().to_string()),
        ("__rate_interval", down_to_seconds(rate_interval)),
        ("__rate_interval_ms", rate_interval.millis().to_string()),
        ("__range", format!("{range_secs}s")),
        ("__range_s", range_secs.to_string()),
        ("__range_ms", range.millis().to_string()),
    ]
}
