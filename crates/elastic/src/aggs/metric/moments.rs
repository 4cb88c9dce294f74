//! Metrics merged from the parts of a bucket.

#[derive(Clone, Copy)]
pub struct Moments {
    pub count: f64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    /// The sum of the squared deviations from the mean.
    pub spread: f64,
}

impl Moments {
    pub const NONE: Self =
        Self { count: 0.0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY, spread: 0.0 };

    /// Takes a group's measures, each of which may be NULL or not needed.
    #[inline]
    pub fn of([count, sum, min, max, variance]: [Option<f64>; 5]) -> Self {
        let count = count.unwrap_or(0.0);
        Self {
            count,
            sum: sum.unwrap_or(0.0),
            min: min.unwrap_or(Self::NONE.min),
            max: max.unwrap_or(Self::NONE.max),
            spread: variance.unwrap_or(0.0) * count,
        }
    }

    pub fn repeated(value: f64, count: f64) -> Self {
        if count > 0.0 {
            Self { count, sum: value * count, min: value, max: value, spread: 0.0 }
        } else {
            Self::NONE
        }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        if self.count > 0.0 && other.count > 0.0 {
            let distance = self.sum / self.count - other.sum / other.count;
            self.spread +=
                distance * distance * self.count * other.count / (self.count + other.count);
        }
        (self.count, self.sum, self.spread) =
            (self.count + other.count, self.sum + other.sum, self.spread + other.spread);
        // The engine takes a NaN for the greatest number, and Java takes it for both extremes.
        (self.min, self.max) = if self.max.is_nan() || other.max.is_nan() {
            (f64::NAN, f64::NAN)
        } else {
            (self.min.min(other.min), self.max.max(other.max))
        };
    }

    /// In the order of [`super::STATS`].
    pub fn stats(self, sigma: f64) -> Vec<f64> {
        let Self { count, sum, min, max, spread } = self;
        let (mean, variance) = (sum / count, spread / count);
        let sampling = if count > 1.0 { spread / (count - 1.0) } else { f64::NAN };
        let (deviation, sampled) = (variance.sqrt(), sampling.sqrt());
        let mut stats = vec![
            count,
            min,
            max,
            mean,
            sum,
            spread + sum * mean,
            variance,
            variance,
            sampling,
            deviation,
            deviation,
            sampled,
        ];
        stats.extend(
            [deviation, deviation, sampled]
                .iter()
                .flat_map(|width| [mean + sigma * width, mean - sigma * width]),
        );
        stats
    }
}
