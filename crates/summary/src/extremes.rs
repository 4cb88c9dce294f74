//! States that keep one value of a column of any type.

use panewise_model::{Statistic, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Scalar;
use crate::cell::{Cell, serde_encoding};

/// Keeps the highest or the lowest value, or with `BY_TIME` that of the highest or lowest time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extreme<const HIGHEST: bool, const BY_TIME: bool>(Option<(Timestamp, Scalar)>);

impl<const HIGHEST: bool, const BY_TIME: bool> Cell for Extreme<HIGHEST, BY_TIME> {
    // In a column's loop the value's variant is then known.
    #[inline(always)]
    fn add_scalar(&mut self, time: Timestamp, value: Scalar<&str>) {
        let time = if BY_TIME { time } else { Timestamp::EPOCH };
        let beats = |(kept_time, kept): &(Timestamp, Scalar)| {
            let order = (time, value).cmp(&(*kept_time, kept.borrowed()));
            if HIGHEST { order.is_gt() } else { order.is_lt() }
        };
        if self.0.as_ref().is_none_or(beats) {
            self.0 = Some((time, value.owned()));
        }
    }

    fn merge(&mut self, later: &Self) {
        if let Some((time, value)) = &later.0 {
            self.add_scalar(*time, value.borrowed());
        }
    }

    /// Only values that lost to the kept one can leave.
    fn retract(&mut self, gone: &Self) -> bool {
        match (&self.0, &gone.0) {
            (_, None) => true,
            (Some(kept), Some(gone)) => {
                if HIGHEST {
                    gone < kept
                } else {
                    gone > kept
                }
            }
            (None, Some(_)) => false,
        }
    }

    fn finish_scalar(&mut self, _: Statistic) -> Scalar {
        self.0.clone().map(|(_, value)| value).unwrap_or_default()
    }

    fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |(_, value)| value.heap_bytes())
    }

    serde_encoding!();
}
