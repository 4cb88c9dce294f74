//! A search's documents, which always come from raw rows. Nothing is scored.

mod criterion;
mod show;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use panewise_engine::{Part, TableScan};
use serde_json::Value as Json;

use self::criterion::Criterion;
use self::show::Shown;
use crate::aggs::Scope;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::mapping::{Field, Index, Kind, UNDATED};
use crate::object::{Object, only_member};
use crate::value::{self, Value, address_rank};
use crate::writer::Writer;

pub const KEYS: &str =
    "size from sort search_after _source fields docvalue_fields script_fields highlight";
const MOST_HITS: usize = 10_000;

pub struct Hits<'a> {
    from: usize,
    pub size: usize,
    sort: Vec<Criterion<'a>>,
    after: Option<Vec<Value>>,
    shown: Shown<'a>,
}

struct Hit {
    keys: Vec<Value>,
    scope: usize,
    part: usize,
    row: usize,
}

impl<'a> Hits<'a> {
    pub fn of(search: Object<'a>, indices: &[Arc<Index>]) -> Result<Self> {
        let (from, size) =
            (search.count("from", 0)?.unwrap_or(0), search.count("size", 0)?.unwrap_or(10));
        if from.saturating_add(size) > MOST_HITS {
            return Err(Error::argument(format!(
                "Result window is too large, from + size must be less than or equal to: [{MOST_HITS}]"
            )));
        }
        let mut named: Vec<(&str, &Json)> = Vec::new();
        for json in search.list("sort") {
            match (json.as_str(), json.as_object()) {
                (Some(name), _) => named.push((name, &Json::Null)),
                // Grafana puts its time and the tie-break into one object.
                (_, Some(pair)) if pair.len() == 2 && pair.contains_key("_doc") => {
                    named.extend(pair.iter().map(|(name, options)| (name.as_str(), options)));
                    named.sort_by_key(|(name, _)| *name == "_doc");
                }
                _ => named.push(only_member("sort", json)?),
            }
        }
        let sort = named.into_iter().map(|(name, options)| Criterion::of(name, options, indices));
        let sort = sort.collect::<Result<Vec<_>>>()?;
        let after = search.read("search_after", |json| {
            let values = json.as_array().filter(|values| values.len() == sort.len())?;
            sort.iter().zip(values).map(|(criterion, json)| criterion.read(json)).collect()
        })?;
        Ok(Self { from, size, sort, after, shown: Shown::of(search)? })
    }

    /// `max_score` and `hits`. Takes a scan for each scope.
    pub fn write(&self, scopes: &[Scope<'_>], scans: &[TableScan], out: &mut Writer) -> Result<()> {
        let hits = self.find(scopes, scans)?;
        let is_scored =
            self.sort.is_empty() || self.sort.iter().any(|criterion| criterion.name == "_score");
        let score = if is_scored && !hits.is_empty() { "1.0" } else { "null" };
        // Each part is decoded once.
        let mut by_part = Vec::from_iter(hits.iter().enumerate());
        by_part.sort_by_key(|(_, hit)| (hit.scope, hit.part));
        let mut texts = vec![String::new(); hits.len()];
        for group in by_part.chunk_by(|(_, a), (_, b)| (a.scope, a.part) == (b.scope, b.part)) {
            let (scope, part) =
                (&scopes[group[0].1.scope], &scans[group[0].1.scope].parts[group[0].1.part]);
            let batch = read(
                scope.index,
                part,
                &scope
                    .index
                    .table
                    .schema
                    .fields()
                    .iter()
                    .map(|column| column.name().as_str())
                    .collect(),
            )?;
            for (position, hit) in group {
                let mut text = Writer::default();
                self.shown.write(scope, &batch.slice(hit.row, 1), score, text.raw("{"))?;
                if !self.sort.is_empty() {
                    text.key("sort").raw("[");
                    self.sort
                        .iter()
                        .zip(&hit.keys)
                        .for_each(|(criterion, key)| criterion.write(key, text.item()));
                    text.raw("]");
                }
                texts[*position] = text.0 + "}";
            }
        }
        out.key("max_score").raw(score).key("hits").raw("[").raw(&texts.join(",")).raw("]");
        Ok(())
    }

    fn find(&self, scopes: &[Scope<'_>], scans: &[TableScan]) -> Result<Vec<Hit>> {
        let (wanted, mut best, mut keys) = (self.from + self.size, Vec::<Hit>::new(), Vec::new());
        let mut first_row = 0;
        for (position, (scope, scan)) in scopes.iter().zip(scans).enumerate() {
            let test = Expr::all(scope.tests.iter().cloned());
            let program = test.compile().ok_or_else(|| Error::query(&test))?;
            let fields =
                Vec::from_iter(self.sort.iter().map(|criterion| scope.index.field(criterion.name)));
            let mut columns = test.columns();
            columns.extend(fields.iter().flatten().flat_map(|field| {
                field.list.as_deref().into_iter().chain([&*field.column, UNDATED])
            }));
            let by_time = fields
                .first()
                .copied()
                .flatten()
                .filter(|field| field.is_time && !field.has_undated)
                .map(|_| self.sort[0].descends);
            let numbered = scan.parts.iter().enumerate().map(|(number, part)| {
                first_row += part.rows();
                (number, part, first_row - part.rows())
            });
            let mut parts = Vec::from_iter(numbered);
            if by_time == Some(true) {
                parts.reverse();
            }
            for (number, part, first_row) in parts {
                let worst = best.get(wanted - 1).map(|hit| hit.keys.clone());
                // The best time that a row of the part can have.
                let bound = by_time
                    .map(|descends| if descends { part.span().last() } else { part.span().start });
                let is_too_late = |worst: &Vec<Value>| {
                    bound.is_some_and(|time| {
                        self.sort[0]
                            .compare(&Value::Integer(time.millis().into()), &worst[0])
                            .is_gt()
                    })
                };
                if worst.as_ref().is_some_and(|worst| self.sort.is_empty() || is_too_late(worst)) {
                    continue;
                }
                let batch = read(scope.index, part, &columns)?;
                let values = self
                    .sort
                    .iter()
                    .zip(&fields)
                    .map(|(criterion, field)| criterion.values(*field, &batch, first_row));
                let values = values.collect::<Result<Vec<_>>>()?;
                let mut rows = Vec::from_iter(Expr::passing(&program, &batch)?.set_indices());
                rows.retain(|row| {
                    keys.clear();
                    keys.extend(values.iter().map(|values| values[*row].clone()));
                    self.after.as_ref().is_none_or(|after| self.compare(&keys, after).is_gt())
                        && worst.as_ref().is_none_or(|worst| self.compare(&keys, worst).is_le())
                });
                let compare = |a: &usize, b: &usize| {
                    let orders = self
                        .sort
                        .iter()
                        .zip(&values)
                        .map(|(criterion, values)| criterion.compare(&values[*a], &values[*b]));
                    orders.fold(Ordering::Equal, Ordering::then).then(a.cmp(b))
                };
                if rows.len() > wanted {
                    rows.select_nth_unstable_by(wanted, compare);
                    rows.truncate(wanted);
                }
                let hit = |row: usize| Hit {
                    keys: values.iter().map(|values| values[row].clone()).collect(),
                    scope: position,
                    part: number,
                    row,
                };
                best.extend(rows.into_iter().map(hit));
                best.sort_by(|a, b| {
                    self.compare(&a.keys, &b.keys)
                        .then((a.scope, a.part, a.row).cmp(&(b.scope, b.part, b.row)))
                });
                best.truncate(wanted);
            }
        }
        Ok(best.split_off(self.from.min(best.len())))
    }

    fn compare(&self, a: &[Value], b: &[Value]) -> Ordering {
        let orders = self
            .sort
            .iter()
            .zip(a.iter().zip(b))
            .map(|(criterion, (a, b))| criterion.compare(a, b));
        orders.fold(Ordering::Equal, Ordering::then)
    }
}

/// Those of the `columns` that the index has.
fn read(index: &Index, part: &Part, columns: &BTreeSet<&str>) -> Result<RecordBatch> {
    let mut positions = Vec::from_iter(columns.iter().filter_map(|name| index.position(name)));
    positions.sort_unstable();
    let batches = part.read(&positions).collect::<Result<Vec<_>, _>>()?;
    Ok(concat_batches(&Arc::new(index.table.schema.project(&positions)?), &batches)?)
}

/// Visits each row's values of a field. An address is its rank.
fn each_value(
    field: &Field,
    batch: &RecordBatch,
    mut visit: impl FnMut(usize, Value),
) -> Result<()> {
    let only = field.value().compile().ok_or_else(|| Error::query(&field.name))?(batch)?;
    let lists = field
        .list
        .as_ref()
        .and_then(|list| batch.column_by_name(list))
        .map(value::of_array)
        .transpose()?
        .unwrap_or_default();
    for (row, only) in value::of_array(&only)?.iter().enumerate() {
        value::each_of(only, lists.get(row).unwrap_or(&Value::Null), field.longest, |value| {
            match &value {
                Value::Text(text) if field.kind == Kind::Ip => {
                    visit(row, address_rank(text).map_or(Value::Null, Value::Integer))
                }
                _ => visit(row, value),
            }
        });
    }
    Ok(())
}
