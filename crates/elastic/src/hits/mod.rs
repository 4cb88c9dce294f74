//! A search's documents, which always come from raw rows. Nothing is scored.

mod show;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use panewise_engine::{Part, TableScan};
use serde_json::Value as Json;

use self::show::Shown;
use crate::aggs::Scope;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::mapping::{Field, Index, Kind, UNDATED};
use crate::object::{Object, items, number_of, only_member};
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

struct Criterion<'a> {
    name: &'a str,
    /// `None` for `_doc` and `_score`.
    kind: Option<Kind>,
    descends: bool,
    missing_first: bool,
    takes_greatest: bool,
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
        for json in search.get("sort").map_or(&[][..], items) {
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

impl<'a> Criterion<'a> {
    fn of(name: &'a str, options: &Json, indices: &[Arc<Index>]) -> Result<Self> {
        let options = if options.is_object() {
            options.clone()
        } else {
            serde_json::json!({"order": options})
        };
        let options = Object::of("sort", &options, "order unmapped_type missing mode")?;
        let mut kinds = Vec::new();
        for index in indices
            .iter()
            .filter(|index| !index.name.is_empty() && !matches!(name, "_doc" | "_score"))
        {
            let unmapped =
                || Error::query(format!("No mapping found for [{name}] in order to sort on"));
            let field = index.values_of(name)?;
            field.map(drop).or(options.get("unmapped_type").map(drop)).ok_or_else(unmapped)?;
            kinds.extend(field.map(|field| field.kind));
        }
        if kinds.iter().any(|kind| kind.data_type() != kinds[0].data_type()) {
            return Err(Error::argument(format!(
                "[{name}] has several types, and cannot be sorted on"
            )));
        }
        let descends = options
            .word("order", &["asc", "desc"])?
            .map_or(name == "_score", |order| order == "desc");
        let missing_first = options.word("missing", &["_first", "_last"])? == Some("_first");
        let takes_greatest =
            options.word("mode", &["min", "max"])?.map_or(descends, |mode| mode == "max");
        Ok(Self { name, kind: kinds.first().copied(), descends, missing_first, takes_greatest })
    }

    fn values(
        &self,
        field: Option<&Field>,
        batch: &RecordBatch,
        first_row: usize,
    ) -> Result<Vec<Value>> {
        let mut values = vec![
            if self.name == "_score" { Value::Float(1.0) } else { Value::Null };
            batch.num_rows()
        ];
        match field {
            Some(field) => each_value(field, batch, |row, value| {
                if values[row].is_null() || (value > values[row]) == self.takes_greatest {
                    values[row] = value;
                }
            })?,
            None if self.name == "_doc" => {
                values = (first_row..first_row + values.len())
                    .map(|row| Value::Integer(row as i128))
                    .collect()
            }
            None => {}
        }
        Ok(values)
    }

    #[inline]
    fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let is_reversed =
            if a.is_null() || b.is_null() { !self.missing_first } else { self.descends };
        if is_reversed { b.cmp(a) } else { a.cmp(b) }
    }

    /// A missing number is the greatest or the least that there is.
    fn write(&self, key: &Value, out: &mut Writer) {
        let is_greatest = self.descends == self.missing_first;
        match (key, self.kind) {
            (Value::Null, Some(Kind::Float | Kind::Double)) => {
                out.float(if is_greatest { f64::INFINITY } else { f64::NEG_INFINITY })
            }
            (Value::Null, Some(kind)) if kind.is_numeric() => {
                out.integer(if is_greatest { i64::MAX } else { i64::MIN })
            }
            (Value::Float(float), Some(Kind::Float)) => out.raw(&format!("{:?}", *float as f32)),
            (Value::Integer(rank), Some(Kind::Ip)) => out.text(&value::address_text(*rank)),
            _ => out.value(key),
        };
    }

    /// The inverse of [`Self::write`].
    fn read(&self, json: &Json) -> Option<Value> {
        Some(match self.kind {
            _ if json.is_null() || json == i64::MAX || json == i64::MIN => Value::Null,
            Some(Kind::Keyword) => Value::Text(json.as_str()?.into()),
            Some(Kind::Ip) => Value::Integer(address_rank(json.as_str()?)?),
            Some(Kind::Float | Kind::Double) if number_of(json)?.is_infinite() => Value::Null,
            Some(Kind::Float) => Value::Float((number_of(json)? as f32).into()),
            _ if self.kind == Some(Kind::Double) || self.name == "_score" => {
                Value::Float(number_of(json)?)
            }
            _ => Value::Integer(crate::object::text_of(json)?.parse().ok()?),
        })
    }
}
