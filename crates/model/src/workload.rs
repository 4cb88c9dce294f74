//! The workload file: how Panewise is deployed, what its data is like, and what will be asked.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::Duration;
pub use crate::workload_query::{AccuracyTarget, DeclaredQuery, Dialect, ElasticSearch};

/// How Panewise is deployed, what its data is like, and what will be asked.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    #[serde(deserialize_with = "default_if_empty")]
    #[schemars(with = "Option<Deployment>")]
    pub deployment: Deployment,
    #[serde(deserialize_with = "default_if_empty")]
    #[schemars(with = "Option<Metrics>")]
    pub metrics: Metrics,
    #[serde(deserialize_with = "default_if_empty")]
    #[schemars(with = "Option<Vec<Table>>")]
    pub tables: Vec<Table>,
    #[serde(deserialize_with = "default_if_empty")]
    #[schemars(with = "Option<Vec<DeclaredQuery>>")]
    pub queries: Vec<DeclaredQuery>,
}

/// A section whose lines are all commented out is null.
fn default_if_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deployment {
    /// Without raw data there are only views and the recent head.
    pub raw_data_retained: bool,
    /// How long data is kept.
    pub retention: Duration,
    /// How far a sample may trail the newest one and still find its series in the head.
    pub lateness: Duration,
    /// The planner keeps the estimated memory of its views under this.
    pub memory_budget: ByteSize,
    pub cost_model: CostModel,
    pub prices: Prices,
}

impl Default for Deployment {
    fn default() -> Self {
        Self {
            raw_data_retained: true,
            retention: Duration::from_mins(15 * 1440),
            lateness: Duration::from_mins(10),
            memory_budget: ByteSize::from_bytes(2 << 30),
            cost_model: CostModel::default(),
            prices: Prices::default(),
        }
    }
}

/// A price list for CPU, memory and disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum CostModel {
    #[default]
    #[serde(rename = "aws-fargate-us-east-1")]
    AwsFargateUsEast1,
}

/// Dollars a second. Each one that is given replaces that of the cost model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    #[schemars(range(min = 0, max = 1))]
    pub vcpu: Option<f64>,
    #[schemars(range(min = 0, max = 1))]
    pub memory_gib: Option<f64>,
    #[schemars(range(min = 0, max = 1))]
    pub disk_gib: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    /// The time between a series' samples.
    pub scrape_interval: Duration,
    /// By metric name.
    #[serde(deserialize_with = "default_if_empty")]
    #[schemars(with = "Option<BTreeMap<String, MetricStatistics>>")]
    pub statistics: BTreeMap<String, MetricStatistics>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { scrape_interval: Duration::from_secs(15), statistics: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MetricStatistics {
    pub series: Option<u64>,
    /// If it differs from that of the other metrics.
    pub scrape_interval: Option<Duration>,
    /// The number of values of each label.
    pub distinct: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub name: String,
    pub time_column: Option<String>,
    /// Each column's type, in the table's order.
    #[serde(default)]
    pub columns: IndexMap<String, String>,
    #[serde(default)]
    pub statistics: TableStatistics,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TableStatistics {
    pub rows_per_second: Option<f64>,
    /// The number of values of each column.
    pub distinct: BTreeMap<String, u64>,
}

/// An amount of memory, written as `512MiB`, `2GB` or a number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ByteSize(u64);

impl ByteSize {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a size: write a number with a unit (MiB, GiB, TiB, MB, GB, TB), as in 2GiB")]
pub struct InvalidByteSize(String);

impl TryFrom<String> for ByteSize {
    type Error = InvalidByteSize;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.as_u64())).map_err(|_| InvalidByteSize(text))
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).fmt(f)
    }
}
