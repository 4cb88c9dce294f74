//! What a statement's meaning depends on, besides its text and the tables.

use chrono_tz::Tz;
use panewise_model::{Right, Timestamp};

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
    pub right: Right,
}

impl Session {
    /// A session in UTC that may write.
    pub fn new(dialect: Dialect, now: Timestamp) -> Self {
        Self { dialect, now, time_zone: Tz::UTC, right: Right::Write }
    }
}
