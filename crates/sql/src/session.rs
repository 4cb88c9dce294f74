//! What a statement's meaning depends on, besides its text and the tables.

use chrono_tz::Tz;
use panewise_model::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dialect {
    #[default]
    Postgres,
    ClickHouse,
}

#[derive(Clone, Copy, Debug)]
pub struct Session {
    pub dialect: Dialect,
    /// The value of `now()`.
    pub now: Timestamp,
    pub time_zone: Tz,
}

impl Session {
    /// A session in UTC.
    pub fn new(dialect: Dialect, now: Timestamp) -> Self {
        Self { dialect, now, time_zone: Tz::UTC }
    }
}
