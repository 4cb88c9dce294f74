//! The stretch of time that an aggregation reads.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Duration, Span, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Bound {
    Absent,
    Absolute(Timestamp),
    /// An offset from the evaluation time; negative for the past.
    Relative(Duration),
}

impl Bound {
    /// One tick later, which turns an open start or a closed end into the canonical form.
    pub fn just_after(self) -> Self {
        match self {
            Self::Absent => Self::Absent,
            Self::Absolute(time) => Self::Absolute(time + Duration::TICK),
            Self::Relative(offset) => Self::Relative(offset + Duration::TICK),
        }
    }

    pub fn at(self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Absent => None,
            Self::Absolute(bound) => Some(bound),
            Self::Relative(offset) => Some(time + offset),
        }
    }
}

/// Always closed at the start and open at the end, so that equal windows compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub start: Bound,
    pub end: Bound,
}

impl Window {
    pub const UNBOUNDED: Self = Self { start: Bound::Absent, end: Bound::Absent };

    /// `(t − offset − length, t − offset]` at evaluation time `t`.
    pub fn trailing(length: Duration, offset: Duration) -> Self {
        Self {
            start: Bound::Relative(-offset - length).just_after(),
            end: Bound::Relative(-offset).just_after(),
        }
    }

    /// The inverse of [`Window::trailing`]: the length and offset of a window that slides.
    pub fn length_and_offset(self) -> Option<(Duration, Duration)> {
        match (self.start, self.end) {
            (Bound::Relative(start), Bound::Relative(end)) => {
                Some((end - start, Duration::TICK - end))
            }
            _ => None,
        }
    }

    pub fn at(self, time: Timestamp) -> Span {
        Span::new(
            self.start.at(time).unwrap_or(Timestamp::MIN),
            self.end.at(time).unwrap_or(Timestamp::MAX),
        )
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bound| match bound {
            Bound::Absent => String::new(),
            Bound::Absolute(time) => time.to_string(),
            Bound::Relative(offset) if offset < Duration::ZERO => format!("now{offset}"),
            Bound::Relative(offset) => format!("now+{offset}"),
        };
        match self.length_and_offset() {
            Some((length, Duration::ZERO)) => write!(f, "[{length}]"),
            Some((length, offset)) if offset.is_multiple_of(Duration::from_millis(1)) => {
                write!(f, "[{length}] offset {offset}")
            }
            _ => write!(f, "[{}..{})", show(self.start), show(self.end)),
        }
    }
}
