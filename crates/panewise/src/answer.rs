//! A PromQL answer read back from its JSON, so that two systems' answers can be compared.

use std::collections::BTreeMap;

use panewise_model::{Labels, Timestamp};
use serde::Deserialize;

/// How far two exact answers may differ, relative to their size, by the order of their sums.
pub const TOLERANCE: f64 = 1e-9;
/// Below this size the tolerance stops shrinking: a difference of equal sums is only near zero.
const SMALLEST_SCALE: f64 = 1e-3;

/// Names a native histogram's count, its sum or one of its buckets.
const PART_LABEL: &str = "__histogram__";

/// The points of each series. A scalar has no labels, and a histogram is a series for each part.
#[derive(Clone, Debug, Default)]
pub struct Answer(pub BTreeMap<Labels, Vec<(Timestamp, f64)>>);

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the reply is not a PromQL result: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a value is not a number: {0}")]
    Value(#[from] std::num::ParseFloatError),
    #[error("the series {0} comes twice")]
    Repeated(Labels),
}

#[derive(Debug, thiserror::Error)]
pub enum Difference {
    #[error("the series {0} is missing")]
    Missing(Labels),
    #[error("the series {0} should not be there")]
    Extra(Labels),
    #[error("{labels} has a point at {time} in only one of the answers")]
    Point { labels: Labels, time: Timestamp },
    #[error("{labels} at {time} is {found}, not {expected}")]
    Value { labels: Labels, time: Timestamp, found: f64, expected: f64 },
}

#[derive(Deserialize)]
struct Envelope {
    data: Data,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar(Point),
    Vector(Vec<Series>),
    Matrix(Vec<Series>),
}

type Point = (f64, String);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Series {
    metric: BTreeMap<String, String>,
    value: Option<Point>,
    values: Vec<Point>,
    histogram: Option<(f64, Histogram)>,
    histograms: Vec<(f64, Histogram)>,
}

#[derive(Deserialize)]
struct Histogram {
    count: String,
    sum: String,
    /// Which of its bounds each holds, its bounds, and its count.
    #[serde(default)]
    buckets: Vec<(u8, String, String, String)>,
}

impl Histogram {
    fn parts(self) -> impl Iterator<Item = (String, String)> {
        let buckets = self.buckets.into_iter().map(|(rule, lower, upper, count)| {
            let open = if matches!(rule, 1 | 3) { '[' } else { '(' };
            let close = if matches!(rule, 0 | 3) { ']' } else { ')' };
            (format!("{open}{lower},{upper}{close}"), count)
        });
        [("count".to_owned(), self.count), ("sum".to_owned(), self.sum)].into_iter().chain(buckets)
    }
}

impl Answer {
    /// Reads a whole reply of the HTTP API.
    pub fn from_reply(json: &[u8]) -> Result<Self, Unreadable> {
        Self::read(serde_json::from_slice::<Envelope>(json)?.data)
    }

    /// Reads a reply's `data` object.
    pub fn from_data(json: &[u8]) -> Result<Self, Unreadable> {
        Self::read(serde_json::from_slice(json)?)
    }

    fn read(data: Data) -> Result<Self, Unreadable> {
        let all_series = match data {
            Data::Scalar(point) => vec![Series { value: Some(point), ..Series::default() }],
            Data::Vector(series) | Data::Matrix(series) => series,
        };
        let mut answer = Self::default();
        for Series { metric, value, values, histogram, histograms } in all_series {
            let labels = Labels::from_pairs(metric.iter().map(|(k, v)| (k.as_str(), v.as_str())));
            let point = |(secs, value): Point| -> Result<_, Unreadable> {
                Ok((Timestamp::from_millis((secs * 1e3).round() as i64), value.parse()?))
            };
            for (secs, histogram) in histogram.into_iter().chain(histograms) {
                for (part, value) in histogram.parts() {
                    let points = answer.0.entry(labels.with(PART_LABEL, &part)).or_default();
                    points.push(point((secs, value))?);
                }
            }
            let points: Vec<_> =
                value.into_iter().chain(values).map(point).collect::<Result<_, _>>()?;
            if !points.is_empty() && answer.0.insert(labels.clone(), points).is_some() {
                return Err(Unreadable::Repeated(labels));
            }
        }
        Ok(answer)
    }

    /// Passes if both have the same series and times, and values within a relative `tolerance`.
    pub fn compare(&self, expected: &Self, tolerance: f64) -> Result<(), Difference> {
        if let Some(labels) = self.0.keys().find(|labels| !expected.0.contains_key(*labels)) {
            return Err(Difference::Extra(labels.clone()));
        }
        for (labels, expected) in &expected.0 {
            let found = self.0.get(labels).ok_or_else(|| Difference::Missing(labels.clone()))?;
            let unpaired = |time| Difference::Point { labels: labels.clone(), time };
            for (&(time, found), &(expected_time, expected)) in found.iter().zip(expected) {
                if time != expected_time {
                    return Err(unpaired(time.min(expected_time)));
                }
                if !is_close(found, expected, tolerance) {
                    return Err(Difference::Value {
                        labels: labels.clone(),
                        time,
                        found,
                        expected,
                    });
                }
            }
            if let Some((time, _)) = found.get(expected.len()).or(expected.get(found.len())) {
                return Err(unpaired(*time));
            }
        }
        Ok(())
    }
}

fn is_close(a: f64, b: f64, tolerance: f64) -> bool {
    if a.is_finite() && b.is_finite() {
        (a - b).abs() <= tolerance * a.abs().max(b.abs()).max(SMALLEST_SCALE)
    } else {
        a == b || (a.is_nan() && b.is_nan())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matrix(job: &str, values: &str) -> Answer {
        let series = format!(r#"{{"metric":{{"job":"{job}"}},"values":[{values}]}}"#);
        let data = format!(r#"{{"resultType":"matrix","result":[{series}]}}"#);
        Answer::from_data(data.as_bytes()).unwrap()
    }

    #[test]
    fn only_rounding_is_forgiven() {
        let expected = matrix("a", r#"[1,"5"],[2,"NaN"],[3,"+Inf"]"#);
        let rounded = matrix("a", r#"[1,"5.000000000001"],[2,"NaN"],[3,"+Inf"]"#);
        rounded.compare(&expected, TOLERANCE).unwrap();
        for different in [
            matrix("b", r#"[1,"5"],[2,"NaN"],[3,"+Inf"]"#),
            matrix("a", r#"[1,"5.0000001"],[2,"NaN"],[3,"+Inf"]"#),
            matrix("a", r#"[1.001,"5"],[2,"NaN"],[3,"+Inf"]"#),
            matrix("a", r#"[1,"5"],[2,"0"],[3,"+Inf"]"#),
            matrix("a", r#"[1,"5"],[2,"NaN"],[3,"1e308"]"#),
            matrix("a", r#"[1,"5"],[2,"NaN"]"#),
            Answer::default(),
        ] {
            assert!(different.compare(&expected, TOLERANCE).is_err(), "{different:?}");
            assert!(expected.compare(&different, TOLERANCE).is_err(), "{different:?}");
        }
    }
}
