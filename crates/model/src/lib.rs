//! The vocabulary of Panewise: one form for every query, two kinds of view, and the one rule,
//! [`serves`], that joins them. Nothing here does I/O or knows which language asked.

mod aggregation;
mod bucket;
mod compiled;
mod coverage;
mod estimate;
mod feeds;
mod filter;
mod grid;
pub mod header;
mod keys;
mod labels;
mod measure;
mod pattern;
pub mod prefetch;
mod re2;
mod right;
mod serves;
mod sketch;
mod state;
mod time;
mod view;
mod window;
pub mod workload;
mod workload_query;
mod workload_schema;

pub use aggregation::{Aggregation, Derived, Source};
pub use bucket::{Bucket, CalendarUnit};
pub use compiled::SharedRegex;
pub use coverage::{Coverage, Spans};
pub use estimate::Estimate;
pub use feeds::{RollUp, feeds};
pub use filter::{Filter, Predicate, Test};
pub use grid::{Grid, Schedule, Steps};
pub use keys::{Key, Keys};
pub use labels::{Labels, LabelsRef, METRIC_NAME};
pub use measure::{Accuracy, Measure, Nulls, Real, SeriesFunction, Statistic};
pub use pattern::{InvalidPattern, Pattern, Patterns};
pub use re2::from_re2;
pub use right::Right;
pub use serves::{Edges, Read, Reason, merges_groups, serves};
pub use state::{State, StateKind};
pub use time::{Duration, InvalidDuration, Span, Timestamp};
pub use view::{Closed, Layout, View};
pub use window::{Bound, Window};
