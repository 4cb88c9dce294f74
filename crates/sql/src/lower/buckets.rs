//! Finds buckets of time within which a group key does not change.
//!
//! The key's value is never derived here: it is evaluated later, at each bucket's start.

use chrono_tz::Tz;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use panewise_model::{Bucket, Duration, Grid};

use super::time_column::{TimeColumn, keeps_instant, number, word};
use crate::functions::{DAY, Division, Step, tick, zone_named, zone_of};

/// A timestamp that is the row's time on a zone's wall clock, plus a shift.
#[derive(Clone, Copy)]
struct Clock {
    wall: Tz,
    shift: i64,
}

/// A number that is the row's time, plus a shift, counted in some unit.
#[derive(Clone, Copy)]
struct Count {
    unit: i64,
    shift: i64,
    rounding: Rounding,
}

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    None,
    Down,
    /// Rounded down to a finer unit, which a further rounding down makes irrelevant.
    Finer,
}

/// Buckets that lie within those of both.
pub fn common(left: Bucket, right: Bucket) -> Bucket {
    use panewise_model::CalendarUnit::{Day, Month, Quarter, Week};
    match (left, right) {
        _ if left == right => left,
        (
            Bucket::Calendar { unit, zone, offset },
            Bucket::Calendar { unit: other, zone: same, .. },
        ) if zone == same => {
            let finer = [Day, Week, Month].into_iter().find(|fine| [unit, other].contains(fine));
            let unit = finer.map_or(Quarter, |unit| if unit == Week { Day } else { unit });
            Bucket::Calendar { unit, zone, offset }
        }
        _ => Bucket::Fixed(left.boundaries().union(right.boundaries())),
    }
}

impl TimeColumn {
    /// Takes a simplified expression that this column decides.
    pub fn bucket_of(&self, expr: &Expr) -> Option<Bucket> {
        if let Some(division) = self.division(expr).or_else(|| self.whole_units(expr)) {
            return Some(self.snap(division.bucket()));
        }
        let mut buckets = Vec::new();
        let visited = expr.apply_children(|child| {
            if child.any_column_refs() {
                buckets.push(self.bucket_of(child));
            }
            Ok(TreeNodeRecursion::Continue)
        });
        visited.ok()?;
        buckets.into_iter().reduce(|left, right| Some(common(left?, right?)))?
    }

    /// Moves boundaries up to instants that the column can hold, which moves no row.
    fn snap(&self, bucket: Bucket) -> Bucket {
        let tick = Duration::from_micros(self.tick);
        match bucket {
            Bucket::Fixed(grid) if grid.step().is_multiple_of(tick) => {
                let phase = (grid.phase().micros() + self.tick - 1) / self.tick;
                Bucket::Fixed(Grid::new(grid.step(), tick * phase))
            }
            Bucket::Calendar { zone: Tz::UTC, .. } => bucket,
            _ if self.tick == DAY => Bucket::Fixed(Grid::new(tick, Duration::ZERO)),
            _ => bucket,
        }
    }

    fn division(&self, expr: &Expr) -> Option<Division> {
        let by_unit = |unit: &str, time: &Expr| {
            Division::of_unit(unit, zone_of(&self.type_of(time)?).ok()?).ok()
        };
        let (mut division, time) = match expr {
            Expr::Column(_) if self.tick == DAY => (by_unit("day", expr)?, expr),
            Expr::Cast(to) if *to.field.data_type() == DataType::Date32 => {
                (by_unit("day", &to.expr)?, &*to.expr)
            }
            Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
                ("date_trunc" | "date_bin" | "time_bucket", [size, time, rest @ ..]) => {
                    let constants = [size].into_iter().chain(rest).map(Expr::as_literal);
                    let constants = constants.collect::<Option<Vec<_>>>()?;
                    (Division::of_call(call.name(), &constants, &self.type_of(time)?).ok()?, time)
                }
                ("date_part", [field, time]) => match word(field)?.as_str() {
                    "dow" | "isodow" | "doy" => (by_unit("day", time)?, time),
                    "week" | "isoyear" => (by_unit("week", time)?, time),
                    unit @ ("year" | "quarter" | "month" | "day" | "hour" | "minute") => {
                        (by_unit(unit, time)?, time)
                    }
                    _ => return None,
                },
                _ => return None,
            },
            _ => return None,
        };
        let Clock { wall, shift } = self.clock(time)?;
        if wall != Tz::UTC {
            division.zone = Some(wall).filter(|_| division.zone == Tz::UTC)?;
        }
        if shift != 0 && matches!(division.step, Step::Months(_)) {
            division.step = Step::Micros(DAY);
        }
        division.origin = division.origin.checked_sub(shift)?;
        Some(division)
    }

    fn clock(&self, expr: &Expr) -> Option<Clock> {
        match expr {
            Expr::Column(_) => Some(Clock { wall: Tz::UTC, shift: 0 }),
            Expr::Cast(to) if keeps_instant(&self.type_of(&to.expr)?, to.field.data_type()) => {
                self.clock(&to.expr)
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Plus | Operator::Minus),
                right,
            }) => {
                let ScalarValue::IntervalMonthDayNano(Some(by)) = right.as_literal()? else {
                    return None;
                };
                let days = i64::from(by.days).checked_mul(DAY).filter(|_| by.months == 0)?;
                let micros = days.checked_add(by.nanoseconds / 1_000)?;
                let micros = if *op == Operator::Plus { micros } else { micros.checked_neg()? };
                let clock = self.clock(left)?;
                Some(Clock { shift: clock.shift.checked_add(micros)?, ..clock })
            }
            Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
                ("timezone", [zone, time]) => {
                    let instant = matches!(self.type_of(time)?, DataType::Timestamp(_, Some(_)));
                    let zone = zone_named(zone.as_literal()?).ok()?;
                    let (from, to) = if instant { (Tz::UTC, zone) } else { (zone, Tz::UTC) };
                    let clock = self.clock(time).filter(|clock| clock.wall == from)?;
                    Some(Clock { wall: to, ..clock })
                }
                ("to_timestamp", [seconds]) => {
                    let count = self.count(seconds).filter(|count| count.unit == 1_000_000)?;
                    Some(Clock { wall: Tz::UTC, shift: count.shift })
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn whole_units(&self, expr: &Expr) -> Option<Division> {
        let count = match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) => match &**right {
                Expr::BinaryExpr(rest) if rest.op == Operator::Modulo && rest.left == *left => {
                    let count =
                        self.count(left).filter(|count| count.rounding == Rounding::Down)?;
                    Count { unit: count.unit.checked_mul(whole(&rest.right)?)?, ..count }
                }
                _ => self.count(expr)?,
            },
            _ => self.count(expr)?,
        };
        let division =
            Division { step: Step::Micros(count.unit), origin: -count.shift, zone: Tz::UTC };
        (count.rounding == Rounding::Down).then_some(division)
    }

    fn count(&self, expr: &Expr) -> Option<Count> {
        let since_epoch = |time, unit, rounding| {
            let clock = self.clock(time).filter(|clock| clock.wall == Tz::UTC)?;
            Some(Count { unit, shift: clock.shift, rounding })
        };
        let floor = |count: Count| Count { rounding: Rounding::Down, ..count };
        match expr {
            Expr::Cast(to) => match (self.type_of(&to.expr)?, to.field.data_type()) {
                (time @ DataType::Timestamp(..), DataType::Int64) => {
                    since_epoch(&to.expr, (tick(&time)? / 1_000).max(1), Rounding::Down)
                        .filter(|_| tick(&time) > Some(1))
                }
                (_, integer) if integer.is_integer() => self.count(&to.expr).map(floor),
                (_, DataType::Float64) => self.count(&to.expr),
                (from, DataType::Decimal128(..)) if from.is_integer() => self.count(&to.expr),
                _ => None,
            },
            Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
                ("date_part", [field, time]) if word(field)? == "epoch" => {
                    since_epoch(time, 1_000_000, Rounding::None)
                }
                ("to_unixtime", [time]) => since_epoch(time, 1_000_000, Rounding::Down),
                ("floor" | "trunc", [inner]) => self.count(inner).map(floor),
                ("round", [inner]) => match self.count(inner)? {
                    count if count.rounding == Rounding::Down => Some(count),
                    count if count.rounding == Rounding::None => Some(floor(Count {
                        shift: count.shift.checked_add(count.unit / 2)?,
                        ..count
                    })),
                    _ => None,
                },
                _ => None,
            },
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (count, by) = (self.count(left)?, whole(right)?);
                let shifted = |by: i64| {
                    let shift = count.shift.checked_add(count.unit.checked_mul(by)?)?;
                    Some(Count { shift, ..count })
                };
                match op {
                    Operator::Divide => {
                        let rounding = match count.rounding {
                            _ if self.type_of(expr)?.is_integer() => Rounding::Down,
                            Rounding::None => Rounding::None,
                            Rounding::Down | Rounding::Finer => Rounding::Finer,
                        };
                        Some(Count { unit: count.unit.checked_mul(by)?, rounding, ..count })
                    }
                    Operator::Multiply if count.unit % by == 0 => match count.rounding {
                        Rounding::None => Some(Count { unit: count.unit / by, ..count }),
                        Rounding::Down | Rounding::Finer => None,
                    },
                    Operator::Plus if count.rounding == Rounding::None => shifted(by),
                    Operator::Minus if count.rounding == Rounding::None => shifted(-by),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

/// A positive whole number.
fn whole(expr: &Expr) -> Option<i64> {
    number(expr)
        .filter(|number| (1.0..1e15).contains(number) && number.fract() == 0.0)
        .map(|n| n as i64)
}
