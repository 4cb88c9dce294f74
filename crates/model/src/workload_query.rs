//! One query of a workload file, and when it is asked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Accuracy, Duration, Grid, Real, Schedule};

/// A valid one has exactly one of `promql`, `sql` and `elastic`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredQuery {
    pub name: String,
    pub promql: Option<String>,
    pub sql: Option<String>,
    pub dialect: Option<Dialect>,
    pub elastic: Option<ElasticSearch>,
    /// The labels or columns whose tests change between requests, as a dashboard's variables do.
    #[serde(default)]
    pub varying: Vec<String>,
    /// How often it is read. Without it, it is asked once.
    pub every: Option<Duration>,
    /// Shifts the evaluation times, which are counted from the Unix epoch.
    #[serde(default)]
    pub phase: Duration,
    /// With `step`, it makes a range query.
    pub range: Option<Duration>,
    pub step: Option<Duration>,
    pub accuracy: Option<AccuracyTarget>,
    /// A limit on the estimated time of one read.
    pub max_latency: Option<Duration>,
}

impl DeclaredQuery {
    /// Where its evaluation times lie. An instant query asked once may come at any millisecond.
    pub fn schedule(&self) -> Schedule {
        let step = self.step.or(self.every).unwrap_or(Duration::from_millis(1));
        Schedule::Every(Grid::new(step, self.phase))
    }

    /// The number of evaluation times in one read.
    pub fn points(&self) -> u64 {
        let steps = self.range.zip(self.step);
        let steps = steps.and_then(|(range, step)| range.micros().checked_div(step.micros()));
        steps.map_or(0, i64::unsigned_abs) + 1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Postgres,
    ClickHouse,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ElasticSearch {
    pub index: String,
    pub body: serde_json::Value,
}

/// The error that a query's answer may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "AccuracyFields")]
#[schemars(with = "AccuracyFields")]
pub struct AccuracyTarget(pub Accuracy);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AccuracyFields {
    relative_error: Option<Fraction>,
    rank_error: Option<Fraction>,
    failure_probability: Option<Fraction>,
}

impl TryFrom<AccuracyFields> for AccuracyTarget {
    type Error = &'static str;

    fn try_from(fields: AccuracyFields) -> Result<Self, Self::Error> {
        let failure_probability = fields.failure_probability.map(|Fraction(value)| value);
        Ok(Self(match (fields.relative_error, fields.rank_error) {
            (Some(Fraction(error)), None) => Accuracy::Relative { error, failure_probability },
            (None, Some(Fraction(error))) => Accuracy::Rank { error, failure_probability },
            _ => return Err("`accuracy` needs exactly one of `relative_error` and `rank_error`"),
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(with = "f64", extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
struct Fraction(Real);

impl TryFrom<f64> for Fraction {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if value > 0.0 && value < 1.0 {
            Ok(Self(value.into()))
        } else {
            Err(format!("{value} is not between 0 and 1: write 1% as 0.01"))
        }
    }
}
