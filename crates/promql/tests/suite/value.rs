//! A sample's value as the scripts write it, and when two are close enough.

use panewise_summary::{CUSTOM_SCHEMA, Hint, Histogram, HistogramParts};

/// promqltest's own, since its scripts give about seven digits.
const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Debug)]
pub enum Value {
    Float(f64),
    /// An expectation without a hint takes any.
    Histogram(HistogramParts, Option<Hint>),
}

impl From<Histogram<'_>> for Value {
    fn from(histogram: Histogram<'_>) -> Self {
        let parts = HistogramParts {
            count: histogram.count,
            sum: histogram.sum,
            is_gauge: histogram.is_gauge(),
            schema: histogram.schema.into(),
            zero_threshold: histogram.zero_threshold,
            zero_count: histogram.zero_count(),
            positive: histogram.positive().collect(),
            negative: histogram.negative().collect(),
            custom_bounds: histogram.bounds.to_vec(),
        };
        Self::Histogram(parts, Some(histogram.hint))
    }
}

impl Value {
    pub fn float(&self) -> f64 {
        if let Self::Float(float) = self { *float } else { panic!("{self:?} is no float") }
    }

    /// What stands between `{{` and `}}`, such as `schema:1 count:3 buckets:[1 2]`.
    pub fn histogram(mut text: &str) -> Self {
        let (mut parts, mut hint, mut offsets) = (HistogramParts::default(), None, [0, 0]);
        let mut sides = [Vec::new(), Vec::new()];
        while let Some((name, rest)) = text.split_once(':') {
            let (rest, end) = rest.strip_prefix('[').map_or((rest, ' '), |list| (list, ']'));
            let value;
            (value, text) = rest.split_once(end).unwrap_or((rest, ""));
            let list = || value.split_whitespace().map(|item| item.parse().unwrap()).collect();
            match name.trim() {
                "schema" => parts.schema = value.parse().unwrap(),
                "count" => parts.count = value.parse().unwrap(),
                "sum" => parts.sum = value.parse().unwrap(),
                "z_bucket" => parts.zero_count = value.parse().unwrap(),
                "z_bucket_w" => parts.zero_threshold = value.parse().unwrap(),
                "custom_values" => parts.custom_bounds = list(),
                "buckets" => sides[0] = list(),
                "n_buckets" => sides[1] = list(),
                "offset" => offsets[0] = value.parse().unwrap(),
                "n_offset" => offsets[1] = value.parse().unwrap(),
                "counter_reset_hint" => hint = Some(named_hint(value)),
                other => panic!("a histogram has no {other}"),
            }
        }
        [parts.positive, parts.negative] = [0, 1].map(|side| {
            (offsets[side]..).zip(sides[side].clone()).filter(|(_, count)| *count != 0.0).collect()
        });
        parts.is_gauge = hint == Some(Hint::Gauge);
        Self::Histogram(parts, hint)
    }

    /// A classic histogram's bounds and cumulative counts, as custom buckets.
    pub fn from_classic(
        mut buckets: Vec<(f64, f64)>,
        count: Option<f64>,
        sum: f64,
    ) -> Option<Self> {
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        buckets.dedup_by_key(|(bound, _)| *bound);
        let count = count.or(buckets.last().map(|(_, count)| *count))?;
        if buckets.last().is_none_or(|(bound, _)| bound.is_finite()) {
            buckets.push((f64::INFINITY, count));
        }
        let mut below = 0.0;
        let own = buckets.iter().map(|(_, count)| count - std::mem::replace(&mut below, *count));
        let parts = HistogramParts {
            count,
            sum,
            schema: CUSTOM_SCHEMA.into(),
            positive: (0..).zip(own).collect(),
            custom_bounds: buckets[..buckets.len() - 1].iter().map(|(bound, _)| *bound).collect(),
            ..HistogramParts::default()
        };
        parts.build().is_ok().then_some(Self::Histogram(parts, None))
    }

    pub fn plus(&self, sign: f64, increment: &Self) -> Self {
        match (self, increment) {
            (Self::Float(value), Self::Float(increment)) => Self::Float(value + sign * increment),
            (Self::Histogram(parts, hint), Self::Histogram(increment, _)) => {
                let (mut sum, mut increment) = (parts.build().unwrap(), increment.build().unwrap());
                increment.multiply(sign);
                sum.add(increment.borrowed()).unwrap();
                let Self::Histogram(sum, _) = sum.borrowed().into() else { unreachable!() };
                Self::Histogram(HistogramParts { is_gauge: parts.is_gauge, ..sum }, *hint)
            }
            _ => panic!("cannot add {increment:?} to {self:?}"),
        }
    }

    pub fn admits(&self, found: &Self) -> bool {
        match (self, found) {
            (Self::Float(a), Self::Float(b)) => close(*a, *b),
            (Self::Histogram(a, hint), Self::Histogram(b, found_hint)) => {
                let layout =
                    |h: &HistogramParts| (h.schema, h.zero_threshold, h.custom_bounds.clone());
                let totals = |h: &HistogramParts| [h.count, h.sum, h.zero_count];
                let same_buckets = |a: &[(i32, f64)], b: &[(i32, f64)]| {
                    a.len() == b.len()
                        && a.iter().zip(b).all(|(a, b)| a.0 == b.0 && close(a.1, b.1))
                };
                (hint.is_none() || hint == found_hint)
                    && layout(a) == layout(b)
                    && totals(a).into_iter().zip(totals(b)).all(|(a, b)| close(a, b))
                    && same_buckets(&a.positive, &b.positive)
                    && same_buckets(&a.negative, &b.negative)
            }
            _ => false,
        }
    }
}

fn named_hint(name: &str) -> Hint {
    match name {
        "gauge" => Hint::Gauge,
        "reset" => Hint::Reset,
        "not_reset" => Hint::NotReset,
        _ => Hint::Unknown,
    }
}

fn close(a: f64, b: f64) -> bool {
    a == b
        || (a.is_nan() && b.is_nan())
        || (a / 2.0 - b / 2.0).abs() < TOLERANCE * (a / 2.0 + b / 2.0).abs()
}
