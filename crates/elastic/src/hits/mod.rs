//! A search's documents, which always come from raw rows. Nothing is scored.

mod criterion;
mod highlight;
mod show;
mod sort;
mod source;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use panewise_engine::{Part, TableScan};

use self::show::Shown;
use self::sort::Sort;
use crate::aggs::Scope;
use crate::error::{Error, Result};
use crate::mapping::{Field, Index, Kind};
use crate::object::Object;
use crate::value::{self, Value, address_rank};
use crate::writer::{Writer, check_reply_size};

pub const KEYS: &str =
    "size from sort search_after _source fields docvalue_fields script_fields highlight";
const MOST_HITS: usize = 10_000;
/// In each list of fields' names.
const MOST_PATTERNS: usize = 1_000;

pub struct Hits<'a> {
    from: usize,
    pub size: usize,
    sort: Sort<'a>,
    shown: Shown<'a>,
}

impl<'a> Hits<'a> {
    pub fn of(search: Object<'a>, indices: &[Arc<Index>], now: i64) -> Result<Self> {
        let (from, size) =
            (search.count("from", 0)?.unwrap_or(0), search.count("size", 0)?.unwrap_or(10));
        if from.saturating_add(size) > MOST_HITS {
            return Err(Error::argument(format!(
                "Result window is too large, from + size must be less than or equal to: [{MOST_HITS}]"
            )));
        }
        if from > 0 && search.get("search_after").is_some() {
            return Err(Error::argument("[from] must be 0 when [search_after] is used"));
        }
        Ok(Self { from, size, sort: Sort::of(search, indices)?, shown: Shown::of(search, now)? })
    }

    /// `max_score` and `hits`. Takes a scan for each scope, unless its `size` is 0.
    pub fn write(&self, scopes: &[Scope<'_>], scans: &[TableScan], out: &mut Writer) -> Result<()> {
        let best = self.sort.best(self.from + self.size, scopes, scans)?;
        let score = |is_known| if is_known { "1.0" } else { "null" };
        let hits = best.get(self.from..).unwrap_or_default();
        let (mut texts, mut bytes) = (vec![String::new(); hits.len()], 0);
        // Each part is decoded once.
        let mut by_part = Vec::from_iter(hits.iter().enumerate());
        by_part.sort_by_key(|(_, hit)| (hit.scope, hit.part));
        for of_scope in by_part.chunk_by(|(_, a), (_, b)| a.scope == b.scope) {
            let scope = of_scope[0].1.scope;
            let (index, parts) = (scopes[scope].index, &scans[scope].parts);
            let layout = self.shown.layout(index)?;
            let columns: BTreeSet<_> =
                index.table.schema.fields().iter().map(|column| column.name().as_str()).collect();
            for of_part in of_scope.chunk_by(|(_, a), (_, b)| a.part == b.part) {
                let batch = read(index, &parts[of_part[0].1.part], &columns)?;
                for (position, hit) in of_part {
                    let mut text = Writer::default();
                    let row = batch.slice(hit.row, 1);
                    layout.write(&row, score(self.sort.has_scores()), text.raw("{"))?;
                    self.sort.write(hit, &mut text);
                    bytes += text.0.len();
                    check_reply_size(bytes)?;
                    texts[*position] = text.0 + "}";
                }
            }
        }
        out.key("max_score").raw(score(self.sort.is_best_first() && !best.is_empty()));
        out.key("hits").raw("[");
        texts.into_iter().for_each(|text| _ = out.item().raw(&text));
        out.raw("]");
        Ok(())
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
