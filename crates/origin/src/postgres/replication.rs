//! Follows a publication, only to learn which times have changed.
//!
//! The slot is temporary, and the server ends its session once that has been idle for half a
//! minute. So whatever becomes of Panewise, no slot stays behind to hold the log.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::{Buf, Bytes};
use foldhash::HashMap;
use panewise_model::{Duration, Grid, Span, Spans};
use parking_lot::Mutex;
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::Address;
use super::snapshot::Snapshot;
use super::wire::{Session, malformed, take_text};
use crate::sql::{local_time, texts};
use crate::tables::{Changes, Result, unusable};

const CHANGES_AT_ONCE: usize = 50_000;
/// A follower that is further behind than this many reads lets go of its slot.
const MOST_READS: usize = 20;
const RETRY: std::time::Duration = std::time::Duration::from_secs(30);
const SETUP: &str = "SET idle_session_timeout = '30s'; SET tcp_user_timeout = '30s'; \
    SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET statement_timeout = '10s'; \
    SELECT pg_create_logical_replication_slot('panewise_' || pg_backend_pid(), 'pgoutput', true)";

/// What has come for one table since it was last asked for.
#[derive(Default)]
pub struct Followed {
    relations: BTreeSet<u32>,
    time: String,
    /// By transaction. A commit is in the log before queries see it: long before, if it waits for
    /// a synchronous standby.
    unseen: HashMap<u32, Touched>,
    seen: Touched,
}

#[derive(Default)]
struct Touched {
    times: Spans,
    /// Whether a change came without its time.
    is_unplaced: bool,
}

pub struct Follower {
    publication: String,
    session: Option<Session>,
    /// Counts the slots. Nothing is known of the time between two.
    generation: u64,
    retries: Instant,
    tables: Vec<Weak<Mutex<Followed>>>,
}

/// Its columns' names, each with whether it is part of the replica identity.
type Relations = HashMap<u32, Vec<(String, bool)>>;

impl Followed {
    pub fn aim(&mut self, relations: BTreeSet<u32>, time: String) {
        (self.relations, self.time) = (relations, time);
    }

    fn take_in(&mut self, snapshot: &Snapshot) {
        for (_, touched) in self.unseen.extract_if(|id, _| snapshot.sees(*id)) {
            touched.times.within(Span::ALL).for_each(|span| self.seen.times.insert(span));
            self.seen.is_unplaced |= touched.is_unplaced;
        }
    }
}

impl Touched {
    fn note(&mut self, time: Option<&Option<Bytes>>) {
        let read = |text: &Bytes| local_time(str::from_utf8(text).ok()?.trim_end_matches("+00"));
        match time.and_then(Option::as_ref).and_then(read) {
            Some(time) => {
                let grid = Grid::new(Duration::from_secs(10), Duration::ZERO);
                self.times.insert(grid.span(grid.slot(time)..grid.slot(time) + 1));
            }
            None => self.is_unplaced = true,
        }
    }
}

impl Follower {
    pub fn new(publication: String) -> Self {
        Self {
            publication,
            session: None,
            generation: 0,
            retries: Instant::now(),
            tables: Vec::new(),
        }
    }

    /// Adds what it knows of the table, and says whether that includes every insert.
    pub async fn report(
        &mut self,
        address: &Address,
        table: &Arc<Mutex<Followed>>,
        changes: &mut Changes,
    ) -> bool {
        self.tables
            .retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(table));
        self.tables.push(Arc::downgrade(table));
        let had_slot = self.session.is_some();
        if !had_slot && Instant::now() < self.retries {
            return false;
        }
        let relations = table.lock().relations.clone();
        let (has_inserts, has_all) =
            self.follow(address, &relations).await.unwrap_or_else(|error| {
                tracing::warn!("the publication is not followed, and statistics stand in: {error}");
                self.retries = Instant::now() + if had_slot { Default::default() } else { RETRY };
                (false, false)
            });
        let Touched { times, is_unplaced } = std::mem::take(&mut table.lock().seen);
        changes.dirty = times;
        if is_unplaced {
            changes.suspect.insert(Span::ALL);
        }
        changes.is_prompt = has_inserts && has_all;
        if has_inserts {
            changes.schema += &format!(" slot {} {has_all}", self.generation);
        }
        has_inserts
    }

    /// Says whether the publication has all inserts into the relations, and all other changes.
    async fn follow(
        &mut self,
        address: &Address,
        relations: &BTreeSet<u32>,
    ) -> Result<(bool, bool)> {
        let tables = Vec::from_iter(self.tables.iter().filter_map(Weak::upgrade));
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let mut session = Session::open(address).await?;
                session.select(SETUP).await?;
                self.generation += 1;
                // A slot starts only once the transactions before it have ended.
                tables.iter().for_each(|table| table.lock().unseen.clear());
                session
            }
        };
        read_all(&mut session, &self.publication, &tables).await?;
        // It also lists partitions that write no log, and tables in schemas that are closed to us.
        let sql = format!(
            "SELECT pubinsert AND NOT pubviaroot AND '{{{}}}'::oid[] <@ ARRAY(\
                 SELECT c.oid FROM pg_publication_tables t JOIN pg_namespace n ON nspname = schemaname \
                 JOIN pg_class c ON relnamespace = n.oid AND relname = tablename \
                 WHERE t.pubname = p.pubname AND rowfilter IS NULL AND relpersistence = 'p'), \
               pubupdate AND pubdelete, pg_current_snapshot() \
             FROM pg_publication p WHERE pubname = {}",
            Vec::from_iter(relations.iter().map(u32::to_string)).join(","),
            escape_literal(&self.publication)
        );
        let published = session.select(&sql).await?.pop();
        let published = published.ok_or_else(|| unusable("there is no such publication"))?;
        let [has_inserts, has_all, snapshot] = texts(&published);
        let snapshot = Snapshot::parse(snapshot).ok_or_else(malformed)?;
        tables.iter().for_each(|table| table.lock().take_in(&snapshot));
        self.session = Some(session);
        Ok((has_inserts == "t", has_all == "t"))
    }
}

/// Up to the end of the log.
async fn read_all(
    session: &mut Session,
    publication: &str,
    tables: &[Arc<Mutex<Followed>>],
) -> Result<()> {
    let sql = format!(
        "SELECT xid, encode(data, 'hex') FROM pg_logical_slot_get_binary_changes('panewise_' || pg_backend_pid(), \
         NULL, {CHANGES_AT_ONCE}, 'proto_version', '1', 'publication_names', {})",
        escape_literal(&escape_identifier(publication))
    );
    let mut known = Relations::default();
    for _ in 0..MOST_READS {
        let messages = session.select(&sql).await?;
        for [transaction, hex] in messages.iter().map(|row| texts(row)) {
            let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
            let message = (0..hex.len()).step_by(2).map(byte).collect::<Option<Bytes>>();
            let read =
                message.and_then(|it| read(it, transaction.parse().ok()?, &mut known, tables));
            read.ok_or_else(|| unusable("a change cannot be read"))?;
        }
        if messages.len() < CHANGES_AT_ONCE {
            return Ok(());
        }
    }
    Err(unusable("changes come faster than they are read"))
}

/// One message of `pgoutput`. A truncation shows in the catalog.
fn read(
    mut message: Bytes,
    transaction: u32,
    relations: &mut Relations,
    tables: &[Arc<Mutex<Followed>>],
) -> Option<()> {
    let kind = message.try_get_u8().ok()?;
    if !b"RIUD".contains(&kind) {
        return Some(());
    }
    let oid = message.try_get_u32().ok()?;
    if kind == b'R' {
        let _schema_name_and_identity =
            (take_text(&mut message)?, take_text(&mut message)?, message.try_get_u8());
        let count = message.try_get_u16().ok()?;
        let mut column = || {
            let (flags, name) = (message.try_get_u8().ok()?, take_text(&mut message)?);
            message.try_get_u64().ok().map(|_type| (name, flags & 1 == 1))
        };
        relations.insert(oid, (0..count).map(|_| column()).collect::<Option<_>>()?);
        return Some(());
    }
    let mut versions = Vec::new();
    while message.try_get_u8().is_ok() {
        let count = message.try_get_u16().ok()?;
        let mut value = || match message.try_get_u8().ok()? {
            b't' => {
                let length = message.try_get_u32().ok()? as usize;
                (length <= message.len()).then(|| Some(message.split_to(length)))
            }
            _ => Some(None),
        };
        versions.push((0..count).map(|_| value()).collect::<Option<Vec<_>>>()?);
    }
    let columns = relations.get(&oid)?;
    for mut table in
        tables.iter().map(|table| table.lock()).filter(|it| it.relations.contains(&oid))
    {
        let position = columns.iter().position(|(name, _)| *name == table.time);
        let touched = table.unseen.entry(transaction).or_default();
        for version in &versions {
            touched.note(position.and_then(|position| version.get(position)));
        }
        // An update comes without the old row if it leaves the replica identity as it was.
        let keeps_time = position.is_some_and(|position| columns[position].1);
        touched.is_unplaced |= kind == b'U' && versions.len() == 1 && !keeps_time;
    }
    Some(())
}
