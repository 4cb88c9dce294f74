//! Finds the first hits in a search's order.

use std::cmp::Ordering;
use std::sync::Arc;

use panewise_engine::{Part, TableScan};
use serde_json::Value as Json;

use super::criterion::{Criterion, POSITION, SCORE};
use super::read;
use crate::aggs::Scope;
use crate::error::{Error, Result};
use crate::expr::Expr;
use crate::mapping::{Index, UNDATED};
use crate::object::{MOST_CRITERIA, Object, only_member};
use crate::value::Value;
use crate::writer::Writer;

/// Ties go by the order of storage.
pub struct Sort<'a> {
    criteria: Vec<Criterion<'a>>,
    after: Option<Vec<Value>>,
}

pub struct Hit {
    keys: Vec<Value>,
    pub scope: usize,
    pub part: usize,
    pub row: usize,
}

impl<'a> Sort<'a> {
    pub fn of(search: Object<'a>, indices: &[Arc<Index>]) -> Result<Self> {
        let mut named: Vec<(&str, &Json)> = Vec::new();
        for json in search.short_list("sort", MOST_CRITERIA)? {
            match (json.as_str(), json.as_object()) {
                (Some(name), _) => named.push((name, &Json::Null)),
                // Grafana puts its time and the tie-break into one object.
                (_, Some(pair)) if pair.len() == 2 && pair.contains_key(POSITION) => {
                    let start = named.len();
                    named.extend(pair.iter().map(|(name, options)| (name.as_str(), options)));
                    named[start..].sort_by_key(|(name, _)| *name == POSITION);
                }
                _ => named.push(only_member("sort", json)?),
            }
        }
        let criteria =
            named.into_iter().map(|(name, options)| Criterion::of(name, options, indices));
        let mut criteria = criteria.collect::<Result<Vec<_>>>()?;
        if matches!(criteria.as_slice(), [only] if only.is_best_first()) {
            criteria.clear();
        }
        let after = search.read("search_after", |json| {
            let values = json
                .as_array()
                .filter(|values| !values.is_empty() && values.len() == criteria.len())?;
            criteria.iter().zip(values).map(|(criterion, json)| criterion.read(json)).collect()
        })?;
        Ok(Self { criteria, after })
    }

    pub fn has_scores(&self) -> bool {
        self.criteria.is_empty() || self.criteria.iter().any(|criterion| criterion.name == SCORE)
    }

    pub fn is_best_first(&self) -> bool {
        self.criteria.first().is_none_or(Criterion::is_best_first)
    }

    /// The hit's member `sort`.
    pub fn write(&self, hit: &Hit, out: &mut Writer) {
        if !self.criteria.is_empty() {
            out.key("sort").raw("[");
            for (criterion, key) in self.criteria.iter().zip(&hit.keys) {
                criterion.write(key, out.item());
            }
            out.raw("]");
        }
    }

    pub fn best(
        &self,
        wanted: usize,
        scopes: &[Scope<'_>],
        scans: &[TableScan],
    ) -> Result<Vec<Hit>> {
        let (mut best, mut first_row) = (Vec::<Hit>::new(), 0);
        for (position, (scope, scan)) in scopes.iter().zip(scans).enumerate() {
            let test = Expr::all(scope.tests.iter().cloned());
            let program = test.compile().ok_or_else(|| Error::query(&test))?;
            let fields = Vec::from_iter(
                self.criteria.iter().map(|criterion| scope.index.field(criterion.name)),
            );
            let mut columns = test.columns();
            columns.extend(fields.iter().flatten().flat_map(|field| {
                field.list.as_deref().into_iter().chain([&*field.column, UNDATED])
            }));
            let is_by_time =
                matches!(fields.first(), Some(Some(field)) if field.is_time && !field.has_undated);
            let numbered = scan.parts.iter().enumerate().map(|(number, part)| {
                first_row += part.rows();
                (number, part, first_row - part.rows())
            });
            let mut parts = Vec::from_iter(numbered);
            if is_by_time && self.criteria[0].descends {
                parts.reverse();
            }
            for (number, part, first_row) in parts {
                let worst = best.last().filter(|_| best.len() == wanted).map(|hit| &hit.keys);
                if worst.is_some_and(|worst| {
                    self.criteria.is_empty() || is_by_time && self.comes_after(part, &worst[0])
                }) {
                    continue;
                }
                let batch = read(scope.index, part, &columns)?;
                let values = self.criteria.iter().zip(&fields);
                let values =
                    values.map(|(criterion, field)| criterion.values(*field, &batch, first_row));
                let values = values.collect::<Result<Vec<_>>>()?;
                let keys = |row: usize| values.iter().map(move |values| &values[row]);
                let mut rows = Vec::from_iter(Expr::passing(&program, &batch)?.set_indices());
                rows.retain(|row| {
                    self.after.as_ref().is_none_or(|after| self.compare(keys(*row), after).is_gt())
                        && worst.is_none_or(|worst| self.compare(keys(*row), worst).is_le())
                });
                if rows.len() > wanted {
                    rows.select_nth_unstable_by(wanted, |a, b| {
                        self.compare(keys(*a), keys(*b)).then(a.cmp(b))
                    });
                    rows.truncate(wanted);
                }
                best.extend(rows.into_iter().map(|row| Hit {
                    keys: keys(row).cloned().collect(),
                    scope: position,
                    part: number,
                    row,
                }));
                best.sort_by(|a, b| {
                    self.compare(&a.keys, &b.keys)
                        .then((a.scope, a.part, a.row).cmp(&(b.scope, b.part, b.row)))
                });
                best.truncate(wanted);
            }
        }
        Ok(best)
    }

    /// Whether all the rows of a part do, in a sort that starts with their time.
    fn comes_after(&self, part: &Part, time: &Value) -> bool {
        let by_time = &self.criteria[0];
        let first = if by_time.descends { part.span().last() } else { part.span().start };
        by_time.compare(&Value::Integer(first.millis().into()), time).is_gt()
    }

    #[inline]
    fn compare<'b, 'c>(
        &self,
        a: impl IntoIterator<Item = &'b Value>,
        b: impl IntoIterator<Item = &'c Value>,
    ) -> Ordering {
        let pairs = self.criteria.iter().zip(a.into_iter().zip(b));
        let mut orders = pairs.map(|(criterion, (a, b))| criterion.compare(a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
