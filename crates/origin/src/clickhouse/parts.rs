//! Tells a MergeTree table's changes from its list of parts.
//!
//! A part holds a range of its partition's block numbers. One that holds just the rows of the known
//! parts in its range is a plain merge. Any other new part is asked for its times.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Grid, Span, Timestamp};

use super::values::literal_text;
use super::{ClickHouse, is_of};
use crate::OriginError;
use crate::sql::{Dialect, texts};
use crate::tables::{Changes, Result, Source, unsuited, unusable};

const ENGINES: [&str; 3] = ["MergeTree", "ReplicatedMergeTree", "SharedMergeTree"];
/// With one of these, a result may be cut short, old, or from other rows.
const BENDING_SETTINGS: &str = "(name LIKE '%overflow_mode%' AND value != 'throw') OR (value NOT IN ('0', '', '{}') \
    AND name IN ('limit', 'offset', 'use_query_cache', 'additional_table_filters', 'additional_result_filter'))";
/// A part may be merged away between its listing and its reading.
const MOST_ATTEMPTS: usize = 3;
const MOST_NEW_PARTS: usize = 2_000;
const SLOT_SECS: i64 = 60;

#[derive(Default)]
pub struct Watch {
    parts: Option<Parts>,
    may_not_list_policies: bool,
}

/// By partition and first block.
type Parts = BTreeMap<(String, i64), Part>;

#[derive(PartialEq)]
struct Part {
    name: String,
    last_block: i64,
    /// That of its last mutation, or else its first block.
    version: i64,
    rows: i64,
    /// When its first row's lifetime ends, or 0.
    expiry: i64,
}

impl Watch {
    pub async fn poll(&mut self, clickhouse: &ClickHouse, source: &Source) -> Result<Changes> {
        let (now, is_mutating, schema) = self.table(clickhouse, source).await?;
        let mut attempts = 0;
        loop {
            let parts = list(clickhouse, source).await?;
            let mut changes =
                Changes { schema: schema.clone(), is_prompt: true, ..Changes::default() };
            attempts += 1;
            match self.parts.as_ref().filter(|_| !is_mutating && attempts <= MOST_ATTEMPTS) {
                None => changes.dirty.insert(Span::ALL),
                Some(known) => {
                    let new = compare(known, &parts, now, &mut changes);
                    if !place(clickhouse, source, &new, &mut changes).await? {
                        continue;
                    }
                }
            }
            self.parts = Some(parts);
            return Ok(changes);
        }
    }

    /// The origin's seconds, whether a mutation is under way, and all that plans depend on.
    async fn table(
        &mut self,
        clickhouse: &ClickHouse,
        source: &Source,
    ) -> Result<(i64, bool, String)> {
        let (is_table, is_its) = (is_of(source, "name")?, is_of(source, "table")?);
        let sql = format!(
            "SELECT toUnixTimestamp64Micro(now64(6)), engine, create_table_query, \
               (SELECT count() FROM system.mutations WHERE {is_its} AND NOT is_done), \
               (SELECT (max(if({BENDING_SETTINGS}, name, '')), sumIf(cityHash64(name, value), changed AND name NOT LIKE 'max_%')) \
                FROM system.settings) AS found, found.1, concat(toString(uuid), timezone(), version()) \
             FROM system.tables WHERE {is_table}"
        );
        let row = clickhouse.select(&sql).await?.pop().unwrap_or_default();
        let [now, engine, definition, mutations, settings, bending, server] = texts(&row);
        let (columns, storage) = definition.split_once(" ENGINE = ").unwrap_or_default();
        let has_policies = !self.may_not_list_policies && {
            let sql =
                format!("SELECT 1 FROM system.row_policies WHERE ({is_its}) OR table = '' LIMIT 1");
            let found = clickhouse.select(&sql).await;
            self.may_not_list_policies = matches!(found, Err(OriginError::Refused { .. }));
            !self.may_not_list_policies && !found?.is_empty()
        };
        let obstacle = match () {
            () if !ENGINES.contains(&engine) => "is no plain MergeTree",
            () if columns.contains(" TTL ") || storage.contains(" GROUP BY ") => {
                "has a TTL that changes values"
            }
            () if has_policies => "has a row policy",
            () if !bending.is_empty() => &format!("is read with the setting {bending}"),
            () => "",
        };
        if !obstacle.is_empty() {
            return Err(unsuited(format!("{} {obstacle}", source.table)));
        }
        let now = Timestamp::from_micros(now.parse().map_err(unusable)?);
        clickhouse.skew_micros.store((now - SystemClock.now()).micros(), Ordering::Relaxed);
        Ok((now.millis() / 1_000, mutations != "0", [definition, settings, server].concat()))
    }
}

async fn list(clickhouse: &ClickHouse, source: &Source) -> Result<Parts> {
    let sql = format!(
        "SELECT name, partition_id, min_block_number, max_block_number, data_version, rows, \
         toUnixTimestamp(delete_ttl_info_min) FROM system.parts WHERE {} AND active",
        is_of(source, "table")?
    );
    let part = |[name, partition, numbers @ ..]: [&str; 7]| {
        let [first_block, last_block, version, rows, expiry] =
            numbers.map(|text| text.parse().ok());
        let part = Part {
            name: name.to_owned(),
            last_block: last_block?,
            version: version?,
            rows: rows?,
            expiry: expiry?,
        };
        Some(((partition.to_owned(), first_block?), part))
    };
    let parts =
        clickhouse.select(&sql).await?.iter().map(|row| part(texts(row))).collect::<Option<_>>();
    parts.ok_or_else(|| unusable("a part's numbers cannot be read"))
}

/// Returns the parts with unknown rows, each with whether it has only such.
fn compare<'a>(
    known: &Parts,
    parts: &'a Parts,
    now: i64,
    changes: &mut Changes,
) -> BTreeMap<&'a str, bool> {
    let (mut new, mut accounted) = (BTreeMap::new(), 0);
    for (key @ (partition, first_block), part) in parts {
        let last = (partition.clone(), part.last_block.max(*first_block));
        let sources = Vec::from_iter(known.range(key..=&last).map(|(_, source)| source));
        accounted += sources.len();
        if sources == [part] {
            continue;
        }
        let rows: i64 = sources.iter().map(|source| source.rows).sum();
        let is_mutated =
            sources.iter().any(|it| it.version < part.version || it.last_block > part.last_block);
        // A lightweight update is a part of its own, which changes the rows of others.
        if is_mutated || partition.starts_with("patch-") {
            changes.dirty.insert(Span::ALL);
            return BTreeMap::new();
        }
        if part.rows < rows || sources.iter().any(|source| (1..=now).contains(&source.expiry)) {
            changes.suspect.insert(Span::ALL);
        }
        if part.rows > 0 && part.rows != rows {
            new.insert(part.name.as_str(), sources.is_empty());
        }
    }
    if accounted < known.len() {
        changes.suspect.insert(Span::ALL);
    }
    new
}

/// Notes the times of the new parts' rows. Says whether it found them all.
async fn place(
    clickhouse: &ClickHouse,
    source: &Source,
    new: &BTreeMap<&str, bool>,
    changes: &mut Changes,
) -> Result<bool> {
    if new.is_empty() || new.len() > MOST_NEW_PARTS {
        return Ok(new.is_empty());
    }
    let sql = format!(
        "SELECT _part, {} AS panewise_slot FROM {} WHERE _part IN ({}) GROUP BY _part, panewise_slot",
        ClickHouse::slot(&source.time, SLOT_SECS),
        source.table,
        Vec::from_iter(new.keys().map(|name| literal_text(name))).join(", ")
    );
    let (table, grid) =
        (clickhouse.select(&sql).await?, Grid::new(Duration::from_secs(SLOT_SECS), Duration::ZERO));
    let mut found = BTreeSet::new();
    for [name, slot] in table.iter().map(|row| texts(row)) {
        found.insert(name);
        if let Ok(slot) = slot.parse::<i64>() {
            let times = if new.get(name) == Some(&true) {
                &mut changes.dirty
            } else {
                &mut changes.suspect
            };
            times.insert(grid.span(slot..slot + 1));
        }
    }
    Ok(found.len() == new.len())
}
