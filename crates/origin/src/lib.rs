//! Stands in front of another database, the origin, which keeps the raw data.
//!
//! Requests are forwarded as they came, unless views hold all that they need and every part of that
//! is within its freshness bound. Views are filled by the origin's own evaluation, and only for as
//! long as that costs it less than the requests that it is spared.

mod access;
mod audits;
mod backoff;
mod clickhouse;
mod coalesce;
mod demand;
mod elasticsearch;
mod forward;
mod freshness;
mod postgres;
mod prometheus;
mod relayed;
mod report;
mod sql;
pub mod tables;
mod upstream;

pub use access::Identity;
pub use clickhouse::ClickHouse;
pub use elasticsearch::Elasticsearch;
pub use forward::{Forwarded, Payload, end_to_end};
pub use postgres::{Address, Door, Postgres};
pub use prometheus::{Asked, Lane, Pinned, Prometheus, Sent, Zoom};
pub use relayed::{Relayed, Served};
pub use report::{FillRecord, RecentFills, Standing, Tally, count};
pub use reqwest::Url;
pub use upstream::{Connection, Health, OriginError, Upstream};
