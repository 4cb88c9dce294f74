//! What Grafana would send for the same panel at the other usual time ranges.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use panewise_model::{Duration, Grid};
use regex::{Captures, Regex};

use crate::import::{Resolution, down_to_seconds, rate_interval};

const RANGE_HOURS: [i64; 4] = [1, 6, 24, 7 * 24];
/// Of panels in pixels, which decide the step. They are close enough to miss none of Grafana's.
const WIDTHS: [f64; 7] = [500.0, 600.0, 750.0, 900.0, 1_100.0, 1_350.0, 1_600.0];
const DEFAULT_SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const LONGEST_SCRAPE_INTERVAL: Duration = Duration::from_mins(1);
/// Every time zone is a multiple of this away from UTC.
const ZONE_UNIT: Duration = Duration::from_mins(15);

static WINDOW: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\[([0-9hms]+)\]").ok());

pub struct Zoom {
    pub text: String,
    pub grid: Grid,
    pub range: Duration,
}

/// One for each other step, with the longest range that has it, up to `longest`.
pub fn of(text: &str, grid: Grid, range: Duration, longest: Duration) -> Vec<Zoom> {
    let step = grid.step();
    let Some(windows) = WINDOW.as_ref().filter(|_| grid.phase().is_multiple_of(ZONE_UNIT)) else {
        return Vec::new();
    };
    let scrape = windows.captures_iter(text).find_map(|window| scrape_interval(&window[1], step));
    let step_at =
        |range, points, least_interval| Resolution { range, points, least_interval }.interval();
    // A step that no width explains is the panel's least.
    let is_least = step > step_at(range, WIDTHS[0], Duration::ZERO);
    let least = if is_least { step } else { scrape.unwrap_or(DEFAULT_SCRAPE_INTERVAL).min(step) };
    let mut widths =
        Vec::from_iter(WIDTHS.into_iter().filter(|w| step_at(range, *w, least) == step));
    if widths.is_empty() {
        widths.push(range.secs_f64() / step.secs_f64());
    }

    let mut ranges = BTreeMap::new();
    for range in RANGE_HOURS.map(|hours| Duration::from_mins(hours * 60)) {
        let steps = widths.iter().map(|width| (step_at(range, *width, least), range));
        ranges.extend(steps.filter(|(other, _)| *other != step && range <= longest));
    }
    let zoom = |(other, range): (Duration, Duration)| {
        let rewrite = |window: &Captures<'_>| match scrape_interval(&window[1], step) {
            Some(scrape) => format!("[{}]", down_to_seconds(rate_interval(other, scrape))),
            // `$__interval`
            None if window[1].parse() == Ok(step) => format!("[{other}]"),
            None => window[0].to_owned(),
        };
        let text = windows.replace_all(text, rewrite).into_owned();
        Zoom { text, grid: Grid::new(other, grid.phase()), range }
    };
    ranges.into_iter().map(zoom).collect()
}

/// The scrape interval for which this window is `$__rate_interval`, if there is one.
///
/// Grafana spells that down to its seconds, as `1m0s` or `60s`, and people write `1m`.
fn scrape_interval(window: &str, step: Duration) -> Option<Duration> {
    let window: Duration = window.parse().ok().filter(|_| window.ends_with('s'))?;
    let fits = |scrape: &Duration| {
        let is_usual = scrape.is_multiple_of(Duration::from_secs(1))
            && *scrape > Duration::ZERO
            && (*scrape <= LONGEST_SCRAPE_INTERVAL || *scrape == step);
        is_usual && *scrape <= step && rate_interval(step, *scrape) == window
    };
    [window - step, Duration::from_micros(window.micros() / 4)].into_iter().find(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A view of a whole query serves only its own text.
    #[test]
    fn a_window_is_spelled_as_grafana_spells_it() {
        let (step, hour) = (Duration::from_secs(15), Duration::from_mins(60));
        let zooms = of("rate(m[1m0s])", Grid::new(step, Duration::ZERO), hour, hour * 6);
        assert!(!zooms.is_empty());
        assert!(zooms.iter().all(|zoom| zoom.text == "rate(m[1m0s])"));
    }
}
