//! What a metric computes, and the options that say so.

use super::percentiles::hdr_digits;
use crate::aggs::Asked;
use crate::error::{Error, Result};
use crate::object::{Object, number_of};
use crate::writer::java_text;

pub const NAMES: [&str; 9] = [
    "avg",
    "sum",
    "min",
    "max",
    "value_count",
    "stats",
    "extended_stats",
    "percentiles",
    "cardinality",
];
/// How many of the first [`STATS`] `stats` has.
pub const BASIC_STATS: usize = 5;
/// From here on, the [`STATS`] are the members of `std_deviation_bounds`.
pub const FIRST_BOUND: usize = 12;
/// Those of `extended_stats`.
pub const STATS: [&str; 18] = [
    "count",
    "min",
    "max",
    "avg",
    "sum",
    "sum_of_squares",
    "variance",
    "variance_population",
    "variance_sampling",
    "std_deviation",
    "std_deviation_population",
    "std_deviation_sampling",
    "upper",
    "lower",
    "upper_population",
    "lower_population",
    "upper_sampling",
    "lower_sampling",
];
const DEFAULT_PERCENTS: [f64; 7] = [1.0, 5.0, 25.0, 50.0, 75.0, 95.0, 99.0];
const MOST_PERCENTS: usize = 1_000;

#[derive(PartialEq)]
pub enum Function {
    Avg,
    Sum,
    Min,
    Max,
    ValueCount,
    Stats,
    ExtendedStats {
        sigma: f64,
    },
    /// With the significant digits of an `hdr`.
    Percentiles {
        percents: Vec<f64>,
        is_keyed: bool,
        digits: Option<u32>,
    },
    Cardinality,
}

impl Function {
    pub(super) fn of(Asked { name, kind, .. }: Asked<'_>, options: Object<'_>) -> Result<Self> {
        let not_negative = |key: &str, number: Option<f64>, shown: fn(f64) -> String| match number {
            Some(number) if number < 0.0 => Err(Error::argument(format!(
                "[{key}] must be greater than or equal to 0. Found [{}] in [{name}]",
                shown(number)
            ))),
            _ => Ok(number),
        };
        Ok(match kind {
            "avg" => Self::Avg,
            "sum" => Self::Sum,
            "min" => Self::Min,
            "max" => Self::Max,
            "value_count" => Self::ValueCount,
            "stats" => Self::Stats,
            "extended_stats" => Self::ExtendedStats {
                sigma: not_negative("sigma", options.number("sigma")?, java_text)?.unwrap_or(2.0),
            },
            "cardinality" => {
                not_negative(
                    "precisionThreshold",
                    options.number("precision_threshold")?,
                    |number| number.to_string(),
                )?;
                Self::Cardinality
            }
            _ => {
                if let Some(tdigest) = options.get("tdigest") {
                    let compression =
                        Object::of("tdigest", tdigest, "compression")?.number("compression")?;
                    not_negative("compression", compression, java_text)?;
                }
                let percent =
                    |json| number_of(json).filter(|percent| (0.0..=100.0).contains(percent));
                let given = options.read("percents", |json| {
                    let list =
                        json.as_array().filter(|list| (1..=MOST_PERCENTS).contains(&list.len()))?;
                    list.iter().map(percent).collect::<Option<Vec<f64>>>()
                })?;
                let mut percents: Vec<f64> = match given {
                    None if options.has("percents") => return Err(options.invalid("percents")),
                    given => given.unwrap_or(DEFAULT_PERCENTS.to_vec()),
                };
                percents.sort_by(f64::total_cmp);
                percents.dedup();
                let (is_keyed, digits) =
                    (options.flag("keyed")?.unwrap_or(true), hdr_digits(options)?);
                Self::Percentiles { percents, is_keyed, digits }
            }
        })
    }

    pub fn is_hdr(&self) -> bool {
        matches!(self, Self::Percentiles { digits: Some(_), .. })
    }
}
