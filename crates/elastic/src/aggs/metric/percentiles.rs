//! Percentiles of values with their counts.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::object::Object;
use crate::value::{Value, float_of};

type Counts<'a> = BTreeMap<&'a Value, u64>;

/// As [`panewise_model::Statistic::MidQuantile`] is.
pub fn percentile(values: &Counts<'_>, count: f64, percent: f64) -> f64 {
    let rank = (percent / 100.0 * count - 0.5).min(count - 1.0).max(0.0);
    let [below, above] = [rank.floor(), rank.ceil()].map(|rank| at_rank(values, rank));
    below + (above - below) * rank.fract()
}

/// Ranks count from zero.
fn at_rank(values: &Counts<'_>, rank: f64) -> f64 {
    let mut passed = 0;
    let found = values.iter().find(|(_, count)| {
        passed += **count;
        passed > rank as u64
    });
    found.map_or(f64::NAN, |(value, _)| float_of(value))
}

/// Takes the options of `percentiles`.
pub fn hdr_digits(options: Object<'_>) -> Result<Option<u32>> {
    const KEY: &str = "number_of_significant_value_digits";
    let Some(hdr) = options.get("hdr") else { return Ok(None) };
    let hdr = Object::of("hdr", hdr, KEY)?;
    match hdr.integer(KEY)? {
        _ if options.has("tdigest") => {
            Err(Error::argument("[percentiles] takes either [hdr] or [tdigest]"))
        }
        None if hdr.has(KEY) => Err(hdr.invalid(KEY)),
        None => Ok(Some(3)),
        Some(digits @ 0..=5) => Ok(Some(digits as u32)),
        Some(_) => Err(Error::argument("[numberOfSignificantValueDigits] must be between 0 and 5")),
    }
}

/// What an HdrHistogram reports: the top of the bin with the nearest rank. Each power of two has the
/// same number of bins, and a top lies one of the narrowest below the next bin.
pub fn hdr_percentiles(values: &Counts<'_>, percents: &[f64], digits: u32) -> Result<Vec<f64>> {
    let least = values.keys().map(|value| float_of(value)).find(|value| *value != 0.0);
    if least.is_some_and(|least| least < 0.0) {
        return Err(Error::argument("[hdr] percentiles cannot take negative values"));
    }
    let bins = f64::from(10_u32.pow(digits).next_power_of_two());
    let width = |value: f64| f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()) / bins;
    let count = values.values().sum::<u64>() as f64;
    let of = |percent: &f64| {
        let value = at_rank(values, (percent / 100.0 * count).round() - 1.0);
        let Some(least) = least.filter(|_| value.is_normal()) else { return value };
        let bottom = (value / width(value)).floor() * width(value);
        if *percent == 0.0 { bottom } else { bottom + width(value) - width(least) }
    };
    Ok(percents.iter().map(of).collect())
}
