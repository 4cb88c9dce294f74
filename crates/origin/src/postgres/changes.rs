//! What the catalog and the server's counters tell about a table's changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Span, Timestamp};
use parking_lot::Mutex;
use postgres_protocol::escape::escape_literal;

use super::Postgres;
use super::replication::Followed;
use crate::sql::{Dialect, Flavor, name_parts, texts};
use crate::tables::{Changes, Result, Source, unsuited, unusable};

/// A backend that has just reported its counts may keep the next ones this long.
const COUNTER_LAG: Duration = Duration::from_secs(11);

#[derive(Default)]
pub struct Watch {
    /// Of the table and its partitions. Truncating or rewriting one gives it another file.
    files: BTreeSet<String>,
    /// Those that replication does not make needless.
    counters: String,
    /// The backends that were in a transaction at the last poll.
    busy: BTreeSet<String>,
    /// The server's, when the counters were last doubted.
    snapshot: String,
    followed: Arc<Mutex<Followed>>,
}

impl Watch {
    pub async fn poll(&mut self, postgres: &Postgres, source: &Source) -> Result<Changes> {
        let table = format!("to_regclass({})::oid", escape_literal(&source.table));
        let sql = format!(
            "SELECT date_part('epoch', clock_timestamp()), pg_postmaster_start_time(), \
               pg_is_in_recovery() OR NOT current_setting('track_counts')::boolean, \
               concat({table}, (SELECT sum(hashtext(concat(oid, enumlabel))) FROM pg_enum), \
                 (SELECT array_agg((attnum, attname, atttypid, atttypmod, attcollation) ORDER BY attnum) \
                  FROM pg_attribute WHERE attrelid = {table} AND attnum > 0))"
        );
        let server = postgres.select(&sql).await?.pop().unwrap_or_default();
        let [now, started, has_no_counters, columns] = texts(&server);
        let now = Timestamp::from_micros((now.parse::<f64>().map_err(unusable)? * 1e6) as i64);
        postgres.skew_micros.store((now - SystemClock.now()).micros(), Ordering::Relaxed);

        // Queries leave out a partition that is being detached. Before version 14 no column says so.
        let sql = format!(
            "WITH RECURSIVE tree (oid) AS (SELECT {table} \
               UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid \
               WHERE to_jsonb(pg_inherits) ->> 'inhdetachpending' IS DISTINCT FROM 'true') \
             SELECT oid, relkind, relrowsecurity, relfilenode, pg_stat_get_tuples_inserted(oid), \
               concat(pg_stat_get_tuples_updated(oid), '/', pg_stat_get_tuples_deleted(oid)) \
             FROM tree JOIN pg_class USING (oid) ORDER BY oid"
        );
        let relations = postgres.select(&sql).await?;
        let mut relations = Vec::from_iter(relations.iter().map(|row| texts::<6>(row)));
        if relations.is_empty()
            || relations.iter().any(|[_, kind, ..]| !matches!(*kind, "r" | "p" | "m"))
        {
            return Err(unsuited(format!(
                "{} is no table that the server stores itself",
                source.table
            )));
        }
        if relations.iter().any(|[_, _, has_policies, ..]| *has_policies == "t") {
            return Err(unsuited(format!("{} has row-level security", source.table)));
        }
        relations.retain(|[_, kind, ..]| *kind != "p");

        let mut changes = Changes { schema: columns.to_owned(), ..Changes::default() };
        let mut follows_inserts = false;
        if let Some(follower) = &postgres.follower {
            let oids = relations.iter().filter_map(|[oid, ..]| oid.parse().ok()).collect();
            let time = name_parts(&source.time, Flavor::Postgres)?.concat();
            self.followed.lock().aim(oids, time);
            follows_inserts =
                follower.lock().await.report(&postgres.address, &self.followed, &mut changes).await;
        }
        let mut counters = started.to_owned();
        for [oid, _, _, _, inserted, changed] in &relations {
            let kept = [(oid, true), (inserted, !follows_inserts), (changed, !changes.is_prompt)];
            counters.extend(
                kept.into_iter().filter(|(_, is_kept)| *is_kept).flat_map(|(text, _)| [" ", *text]),
            );
        }
        let is_blind = !changes.is_prompt
            && (has_no_counters == "t" || self.may_hide_writes(postgres).await?);
        if std::mem::replace(&mut self.counters, counters) != self.counters || is_blind {
            changes.suspect.insert(Span::ALL);
        }
        let files = relations.iter().map(|[oid, _, _, file, ..]| format!("{oid}/{file}")).collect();
        if !std::mem::replace(&mut self.files, files).is_subset(&self.files) {
            changes.dirty.insert(Span::ALL);
        }
        changes.lag = if changes.is_prompt { Duration::ZERO } else { COUNTER_LAG };
        Ok(changes)
    }

    /// A backend reports its counts only once it is idle. Until then it may commit any number of
    /// transactions, as a procedure does.
    async fn may_hide_writes(&mut self, postgres: &Postgres) -> Result<bool> {
        let sql = "SELECT txid_current_snapshot(), string_agg(pid::text, ' ') \
            FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'virtualxid' \
              AND datname = current_database() AND usesysid IS NOT NULL AND pid <> pg_backend_pid()";
        let row = postgres.select(sql).await?.pop().unwrap_or_default();
        let [snapshot, busy] = texts(&row);
        let busy = busy.split_whitespace().map(str::to_owned).collect();
        let stays_busy = !std::mem::replace(&mut self.busy, busy).is_disjoint(&self.busy);
        Ok(stays_busy && std::mem::replace(&mut self.snapshot, snapshot.to_owned()) != snapshot)
    }
}
