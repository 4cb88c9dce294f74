//! Dates, which here are milliseconds since 1970: their formats, arithmetic and rounding.

mod format;
mod math;
mod pattern;
mod rounding;
mod zone;

pub use format::DateFormat;
pub use math::{DateParser, duration};
pub use rounding::{Interval, Rounding};
pub use zone::Zone;

/// Dates lie within about 30,000 years of 1970, so that no arithmetic on them overflows.
pub const FARTHEST: i64 = 1_000_000_000_000_000;
const SECOND: i64 = 1_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
