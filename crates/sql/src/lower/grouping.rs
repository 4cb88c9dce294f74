//! Turns group keys and grouping sets into leaves.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::powerset;
use datafusion::logical_expr::{Expr, ExprSchemable, GroupingSet, ident, lit};
use panewise_model::{Aggregation, Bucket, Filter, Key, Keys, Source, Window};

use super::canonical::key_of;
use super::measures::{self, Measures, is_storable};
use super::time_column::TimeColumn;
use super::{Leaf, buckets};
use crate::catalog::Table;
use crate::environment::Environment;

/// What a group key is made from.
pub enum GroupKey {
    Constant(Expr),
    Stored(Key, DataType),
    Time(Expr, Bucket, DataType),
}

impl GroupKey {
    pub fn of(expr: Expr, table: &Table, environment: &Environment) -> Option<Self> {
        let expr = environment.simplify(expr, &table.columns).ok()?;
        let kind = expr.get_type(&*table.columns).ok()?;
        if !expr.any_column_refs() {
            return Some(Self::Constant(expr));
        }
        let time = TimeColumn::of(table).filter(|time| time.decides(&expr));
        if let Some(bucket) = time.and_then(|time| time.bucket_of(&expr)) {
            return Some(Self::Time(expr, bucket, kind));
        }
        let key = key_of(&expr, &table.columns)?;
        (is_storable(&kind) && !kind.is_floating()).then_some(Self::Stored(key, kind))
    }
}

/// The leaf of one grouping set, and each key over its columns; NULL for one outside the set.
pub fn leaf(
    table: &Table,
    filter: &Filter,
    keys: Vec<Option<&GroupKey>>,
    measures: &Measures<'_>,
    environment: &Environment,
) -> Option<(Leaf, Vec<Expr>)> {
    let (mut stored, mut timed, mut outputs) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (position, key) in keys.iter().enumerate() {
        let field = |kind: &DataType| Field::new(format!("key{position}"), kind.clone(), true);
        outputs.push(match key {
            None => lit(ScalarValue::Null),
            Some(GroupKey::Constant(value)) => value.clone(),
            Some(GroupKey::Stored(key, kind)) => {
                ident(stored.entry(key.clone()).or_insert_with(|| field(kind)).name())
            }
            Some(GroupKey::Time(expr, bucket, kind)) => {
                timed.push((field(kind), expr, *bucket));
                ident(field(kind).name())
            }
        });
    }
    let bucket = timed.iter().map(|(_, _, bucket)| *bucket).reduce(buckets::common);
    let time_keys = match TimeColumn::of(table).filter(|_| bucket.is_some()) {
        Some(time) => {
            let exprs =
                timed.iter().map(|(_, expr, _)| environment.compile(expr, &time.schema).ok());
            let exprs = exprs.collect::<Option<_>>()?;
            Some((time, exprs))
        }
        None => None,
    };
    let aggregation = Aggregation {
        source: Source::Table(table.name.clone()),
        filter: filter.clone(),
        window: Window::UNBOUNDED,
        bucket,
        per_series: None,
        keys: Keys::By(stored.keys().cloned().collect()),
        measures: measures.list.keys().cloned().collect(),
    };
    let values = measures.list.values().enumerate();
    let values = values.map(|(at, kind)| Field::new(measures::column_name(at), kind.clone(), true));
    let fields = stored.into_values().chain(timed.into_iter().map(|(field, _, _)| field));
    let schema = Arc::new(Schema::new(fields.chain(values).collect::<Vec<_>>()));
    let always_one_row = keys.iter().all(Option::is_none);
    Some((Leaf { aggregation, schema, time_keys, always_one_row }, outputs))
}

/// For each grouping set, which of all the keys it has.
pub fn masks(sets: &GroupingSet, all: &[&Expr]) -> Option<Vec<Vec<bool>>> {
    const MOST_SETS: usize = 64;
    let sets: Vec<Vec<&Expr>> = match sets {
        GroupingSet::GroupingSets(sets) => sets.iter().map(|set| set.iter().collect()).collect(),
        GroupingSet::Rollup(keys) => {
            (0..=keys.len()).map(|kept| keys[..kept].iter().collect()).collect()
        }
        GroupingSet::Cube(keys) if keys.len() <= MOST_SETS.ilog2() as usize => {
            powerset(keys).ok()?
        }
        GroupingSet::Cube(_) => return None,
    };
    let mask = |set: &Vec<&Expr>| all.iter().map(|key| set.contains(key)).collect();
    let masks: Vec<Vec<bool>> = sets.iter().map(mask).collect();
    // A repeated set would need an ordinal in its identifier, which has a bit for each key.
    let repeats = || (1..masks.len()).any(|set| masks[..set].contains(&masks[set]));
    (masks.len() <= MOST_SETS && all.len() < 64 && !repeats()).then_some(masks)
}
