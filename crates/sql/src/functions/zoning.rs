//! Moves times into and out of zones. Arrow fails in an hour that the clock skips or repeats.

use chrono_tz::Tz;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast, lit};

use super::typing::wrap;
use super::{Typing, time, zone_of};

impl Typing {
    /// Reads text, or a wall clock, in a zone.
    pub(super) fn add_zone(self, time: &mut Expr, given: &DataType, zone: Tz) {
        match given {
            _ if zone == Tz::UTC => {}
            DataType::Timestamp(_, None) => wrap(time, |time| self.at_time_zone(time, zone)),
            text if text.is_string() => {
                wrap(time, |text| time::to_timestamp(zone).call(vec![text]))
            }
            _ => {}
        }
    }

    /// Days and months are added on the wall clock, and the rest to the instant.
    pub(super) fn move_wall_clock(
        self,
        time: &Expr,
        op: Operator,
        by: &Expr,
        schema: &DFSchema,
    ) -> Option<Expr> {
        let zone = zone_of(&time.get_type(schema).ok()?).ok().filter(|zone| *zone != Tz::UTC)?;
        let ScalarValue::IntervalMonthDayNano(Some(by)) = by.as_literal()? else { return None };
        let moved = |time, months, days, nanos| match (months, days, nanos) {
            (0, 0, 0) => time,
            _ => binary_expr(time, op, lit(ScalarValue::new_interval_mdn(months, days, nanos))),
        };
        (by.months != 0 || by.days != 0).then(|| {
            let wall = moved(self.at_time_zone(time.clone(), zone), by.months, by.days, 0);
            moved(self.at_time_zone(wall, zone), 0, 0, by.nanoseconds)
        })
    }

    fn at_time_zone(self, time: Expr, zone: Tz) -> Expr {
        time::timezone(self.zone).call(vec![lit(zone.name()), time])
    }

    /// Keeps the wall clock, where a cast would keep that of UTC.
    pub(super) fn drop_zone(self, time: &mut Expr, given: &DataType) -> Result<()> {
        let DataType::Timestamp(unit, _) = given else { return Ok(()) };
        match zone_of(given)? {
            Tz::UTC => wrap(time, |time| cast(time, DataType::Timestamp(*unit, None))),
            zone => wrap(time, |time| self.at_time_zone(time, zone)),
        }
        Ok(())
    }
}
