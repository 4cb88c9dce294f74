//! What a grouping tells documents apart by, and how a leaf's row gives its values.

use std::sync::Arc;

use panewise_engine::TableAnswer;
use panewise_model::{Aggregation, Key, Keys};

use super::Scope;
use super::rows::MOST_COMBINATIONS;
use super::steps::{Spread, Steps, floor};
use super::subject::Subject;
use crate::date::Rounding;
use crate::error::{Error, Result};
use crate::expr::{Expr, Function};
use crate::mapping::{ANY_LENGTH, Field, Kind};
use crate::script::Script;
use crate::value::{self, Value, address_rank, float_of};

/// A function of each value.
#[derive(Clone)]
pub enum Reshape {
    Same,
    Floor {
        interval: f64,
        offset: f64,
    },
    Round(Rounding),
    Script(String, Script),
    /// Gives a range a value for each bucket that it touches.
    Spread(Spread),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Groups,
    /// Of a `composite`, where documents that `may_lack` a value have a bucket too.
    Source {
        may_lack: bool,
        /// Whether OpenSearch may find its keys by a walk of the field's index.
        is_walked: bool,
    },
    Measured,
}

#[derive(Clone)]
enum Origin {
    Unmapped,
    Bucket,
    Key(Key),
    /// A column and its list.
    Listed([Key; 2]),
}

#[derive(Clone)]
pub struct Dimension {
    origin: Origin,
    kind: Kind,
    longest: usize,
    /// What the leaf leaves to be done.
    reshape: Reshape,
    missing: Option<Value>,
    name: Arc<str>,
    role: Role,
}

/// Each row's values.
pub struct Column {
    values: Vec<Value>,
    ends: Vec<u32>,
}

impl Reshape {
    pub fn of_expr(&self, value: Expr) -> Expr {
        let float = |number: &f64| Expr::Literal(Value::Float(*number));
        match self {
            Self::Same | Self::Spread(_) => value,
            Self::Floor { interval, offset } => {
                Expr::Call(Function::Floor, vec![value, float(interval), float(offset)])
            }
            Self::Script(text, _) => Expr::Call(Function::Script, vec![value, Expr::text(text)]),
            Self::Round(Rounding { interval, zone, offset }) => {
                let [interval, zone] =
                    [interval.to_string(), zone.to_string()].map(|text| Expr::text(&text));
                Expr::Call(Function::Round, vec![value, interval, zone, Expr::integer(*offset)])
            }
        }
    }

    fn of_value(&self, value: Value) -> Value {
        match self {
            Self::Same | Self::Spread(_) => value,
            Self::Floor { interval, offset } => {
                Value::Float(floor(float_of(&value), *interval, *offset))
            }
            Self::Round(rounding) => Value::Integer(rounding.round(float_of(&value) as i64).into()),
            Self::Script(_, script) => Value::Float(script.evaluate(&[float_of(&value)])),
        }
    }
}

impl Scope<'_> {
    /// With one more dimension.
    pub(super) fn grouped_by(&self, subject: &Subject<'_>, reshape: &Reshape, role: Role) -> Self {
        let (mut scope, field) = (self.clone(), self.index.field(subject.name));
        // Without a script, the stand-in for a missing value is treated as any other.
        let stand_in =
            |value| if let Reshape::Script(..) = reshape { value } else { reshape.of_value(value) };
        let (missing, mut left) = (subject.missing.clone().map(stand_in), Reshape::Same);
        let origin = match (field, reshape) {
            (None, _) => Origin::Unmapped,
            (Some(Field { column, list: Some(list), .. }), _) => {
                left = reshape.clone();
                Origin::Listed([column, list].map(|name| name.as_str().into()))
            }
            (Some(field), Reshape::Round(rounding))
                if field.is_time
                    && scope.takes_bucket
                    && !(field.has_undated
                        && (missing.is_some()
                            || matches!(role, Role::Source { may_lack: true, .. }))) =>
            {
                let (bucket, is_finer) = rounding.bucket(scope.span);
                (scope.bucket, scope.takes_bucket) = (Some(bucket), false);
                scope.require_time();
                left = if is_finer { reshape.clone() } else { Reshape::Same };
                Origin::Bucket
            }
            (Some(field), Reshape::Same | Reshape::Spread(_)) if !field.has_undated => {
                left = reshape.clone();
                Origin::Key(field.column.as_str().into())
            }
            (Some(field), _) => Origin::Key(reshape.of_expr(field.value()).key()),
        };
        let kind = match reshape {
            Reshape::Round(_) | Reshape::Spread(Spread { steps: Steps::Dates(_), .. }) => {
                Kind::Date
            }
            Reshape::Script(..) => Kind::Double,
            _ => subject.field.kind,
        };
        let longest = field.map_or(ANY_LENGTH, |field| field.longest);
        scope.dimensions.push(Dimension {
            origin,
            kind,
            longest,
            reshape: left,
            missing,
            name: subject.name.into(),
            role,
        });
        scope
    }
}

impl Dimension {
    pub fn keys(&self) -> &[Key] {
        match &self.origin {
            Origin::Unmapped | Origin::Bucket => &[],
            Origin::Key(key) => std::slice::from_ref(key),
            Origin::Listed(keys) => keys,
        }
    }

    /// Whether each bucket has at most one of a leaf's groups.
    pub fn keeps_groups_apart(&self) -> bool {
        !matches!(self.origin, Origin::Listed(_)) && matches!(self.reshape, Reshape::Same)
    }

    pub fn column(&self, leaf: &Aggregation, answer: &TableAnswer) -> Result<Column> {
        let of_key = |key: &Key| {
            let position = if let Keys::By(keys) = &leaf.keys {
                keys.range::<Key, _>(..key).count()
            } else {
                0
            };
            value::of_array(&answer.keys[position])
        };
        let (only, lists) = match &self.origin {
            Origin::Unmapped => (vec![Value::Null; answer.rows], Vec::new()),
            Origin::Bucket => (
                answer
                    .buckets
                    .iter()
                    .flatten()
                    .map(|start| Value::Integer(start.millis().into()))
                    .collect(),
                Vec::new(),
            ),
            Origin::Key(key) => (of_key(key)?, Vec::new()),
            Origin::Listed([key, list]) => (of_key(key)?, of_key(list)?),
        };
        let mut column = Column {
            values: Vec::with_capacity(answer.rows),
            ends: Vec::with_capacity(answer.rows),
        };
        let mut own = Vec::new();
        for (row, only) in only.iter().enumerate() {
            let list = lists.get(row).unwrap_or(&Value::Null);
            value::each_of(only, list, self.longest, |value| {
                own.push(self.typed(self.reshape.of_value(value)))
            });
            if let Reshape::Spread(spread) = &self.reshape {
                own = spread.keys(&own)?;
                if column.values.len() + own.len() > MOST_COMBINATIONS {
                    return Err(Error::argument(format!(
                        "the ranges of [{}] touch over {MOST_COMBINATIONS} buckets in all: widen the interval",
                        self.name
                    )));
                }
            }
            own.extend(
                self.missing.clone().filter(|_| own.is_empty()).map(|value| self.typed(value)),
            );
            if own.len() > 1 {
                self.settle_repeats(&mut own)?;
            }
            column.values.append(&mut own);
            column.ends.push(column.values.len() as u32);
        }
        Ok(column)
    }

    /// Lucene keeps a document's strings as a set, and its numbers as a list. Metrics and `composite`
    /// take that list as it is, except that a walk of the index meets a document once for each key.
    fn settle_repeats(&self, values: &mut Vec<Value>) -> Result<()> {
        values.sort();
        match self.role {
            role if role == Role::Groups || !self.kind.is_numeric() => values.dedup(),
            Role::Source { is_walked: true, .. } if values.array_windows().any(|[a, b]| a == b) => {
                return Err(Error::argument(format!(
                    "a document repeats a key of [{}], the first source of a [composite], and OpenSearch \
                     counts it once or each time depending on its plan: set [missing_bucket], or put \
                     another source first",
                    self.name
                )));
            }
            _ => {}
        }
        Ok(())
    }

    /// An integer and a double cannot be compared, so all values must be of one of them.
    fn typed(&self, value: Value) -> Value {
        match (self.kind, value) {
            (Kind::Float | Kind::Double, Value::Integer(integer)) => Value::Float(integer as f64),
            (Kind::Ip, Value::Text(text)) => {
                address_rank(&text).map_or(Value::Null, Value::Integer)
            }
            (_, value) => value,
        }
    }
}

impl Column {
    #[inline]
    pub fn get(&self, row: usize) -> &[Value] {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.values[start as usize..self.ends[row] as usize]
    }
}
