//! The stock functions of `moving_fn`.

use crate::error::{Error, Result};
use crate::script::bare;

pub enum Moving {
    Max,
    Min,
    Sum,
    Average,
    LinearAverage,
    Deviation,
    Exponential { alpha: f64 },
    Holt { alpha: f64, beta: f64 },
    HoltWinters { alpha: f64, beta: f64, gamma: f64, period: usize, multiplies: bool },
}

impl Moving {
    pub fn parse(script: &str) -> Result<Self> {
        let call: String = bare(script).split_whitespace().collect();
        let parse = || {
            let (name, rest) =
                call.strip_prefix("MovingFunctions.")?.strip_suffix(')')?.split_once("(values")?;
            let arguments = Vec::from_iter(rest.split(',').skip(1));
            let number = |text: &str| text.parse().ok();
            Some(match (name, arguments.as_slice()) {
                _ if !rest.is_empty() && !rest.starts_with(',') => return None,
                ("max", []) => Self::Max,
                ("min", []) => Self::Min,
                ("sum", []) => Self::Sum,
                ("unweightedAvg", []) => Self::Average,
                ("linearWeightedAvg", []) => Self::LinearAverage,
                ("stdDev", ["MovingFunctions.unweightedAvg(values)"]) => Self::Deviation,
                ("ewma", [alpha]) => Self::Exponential { alpha: number(alpha)? },
                ("holt", [alpha, beta]) => {
                    Self::Holt { alpha: number(alpha)?, beta: number(beta)? }
                }
                ("holtWinters", [alpha, beta, gamma, period, multiplies]) => Self::HoltWinters {
                    alpha: number(alpha)?,
                    beta: number(beta)?,
                    gamma: number(gamma)?,
                    period: period.parse::<u16>().ok().filter(|period| *period > 0)?.into(),
                    multiplies: multiplies.parse().ok()?,
                },
                _ => return None,
            })
        };
        parse().ok_or_else(|| {
            Error::script(format!("[{script}] is not one call of the MovingFunctions"))
        })
    }

    pub fn apply(&self, window: &[f64]) -> f64 {
        let (values, count) = (|| window.iter().copied(), window.len() as f64);
        let sum = values().fold(0.0, |sum, value| sum + value);
        match *self {
            Self::Sum => sum,
            _ if window.is_empty() => f64::NAN,
            Self::Max => values().fold(f64::NAN, f64::max),
            Self::Min => values().fold(f64::NAN, f64::min),
            Self::Average => sum / count,
            // Elasticsearch's total of the weights starts at one.
            Self::LinearAverage => {
                values().zip(1..).map(|(value, weight)| value * f64::from(weight)).sum::<f64>()
                    / (1.0 + count * (count + 1.0) / 2.0)
            }
            Self::Deviation => {
                (values().map(|value| (value - sum / count).powi(2)).sum::<f64>() / count).sqrt()
            }
            Self::Exponential { alpha } => {
                values().skip(1).fold(window[0], |level, value| blend(alpha, value, level))
            }
            Self::Holt { alpha, beta } => {
                let step = |(level, trend): (f64, f64), value| {
                    let next = blend(alpha, value, level + trend);
                    (next, blend(beta, next - level, trend))
                };
                values().skip(1).fold((window[0], 0.0), step).0
            }
            Self::HoltWinters { alpha, beta, gamma, period, multiplies } => {
                holt_winters(window, [alpha, beta, gamma], period, multiplies)
            }
        }
    }
}

fn blend(weight: f64, new: f64, old: f64) -> f64 {
    weight * new + (1.0 - weight) * old
}

/// It needs two whole periods.
fn holt_winters(
    window: &[f64],
    [alpha, beta, gamma]: [f64; 3],
    period: usize,
    multiplies: bool,
) -> f64 {
    if window.len() < 2 * period {
        return f64::NAN;
    }
    let values =
        Vec::from_iter(window.iter().map(|value| value + if multiplies { 1e-10 } else { 0.0 }));
    let (mut level, mut trend) = (values[..period].iter().sum::<f64>() / period as f64, 0.0);
    let mut seasons = Vec::from_iter(
        values[..period].iter().map(|value| if level == 0.0 { 0.0 } else { value / level }),
    );
    for (position, value) in values.iter().enumerate().skip(period) {
        let (season, expected) = (seasons[position - period], level + trend);
        let next = blend(alpha, if multiplies { value / season } else { value - season }, expected);
        seasons.push(blend(
            gamma,
            if multiplies { value / expected } else { value - (level - trend) },
            season,
        ));
        (level, trend) = (next, blend(beta, next - level, trend));
    }
    let season = seasons[values.len() - period];
    if multiplies { (level + trend) * season } else { level + trend + season }
}
