//! Indexes, updates and deletes documents.

mod bulk;
mod cells;
mod draft;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use foldhash::HashMap;
use panewise_engine::Edit;
use serde_json::Value as Json;

pub use self::bulk::{lines, write_outcome};
use self::draft::Draft;
use crate::error::{Error, Result};
use crate::mapping::{ID, Index, SOURCE, VERSION};
use crate::object::Object;
use crate::{Elastic, scanner};

const MOST_ID_BYTES: usize = 512;

/// For a generated identifier.
pub type IdBuffer = [u8; 20];

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Index,
    Create,
    Update,
    Delete,
}

pub struct Operation<'a> {
    pub action: Action,
    pub id: Option<String>,
    pub source: &'a str,
}

#[derive(Clone, Copy)]
pub struct Done {
    result: &'static str,
    version: i64,
}

/// What became of one index's operations.
pub struct Written {
    pub outcomes: Vec<Result<Done>>,
    first_id: u64,
    salt: u32,
}

/// Generated identifiers ascend, so the engine knows that they are new without looking them up.
pub struct Ids {
    next: AtomicU64,
    /// Keeps them apart from an earlier run's, should the clock have been set back.
    salt: u32,
}

#[derive(Default)]
pub struct Document<'a> {
    pub version: i64,
    /// `None` if there is no such document.
    pub source: Option<Cow<'a, str>>,
    /// Its row in the draft.
    row: Option<usize>,
}

impl Default for Ids {
    fn default() -> Self {
        Self { next: AtomicU64::new(0), salt: rand::random() }
    }
}

impl Action {
    pub fn name(self) -> &'static str {
        ["index", "create", "update", "delete"][self as usize]
    }
}

impl Done {
    pub fn status(self) -> u16 {
        match self.result {
            "created" => 201,
            "not_found" => 404,
            _ => 200,
        }
    }
}

impl Written {
    /// Its own, or 20 hexadecimal digits.
    pub fn id<'a>(
        &self,
        operation: &'a Operation<'_>,
        position: usize,
        buffer: &'a mut IdBuffer,
    ) -> &'a str {
        operation.id.as_deref().unwrap_or_else(|| {
            let (serial, salt) = buffer.split_at_mut(15);
            write_hexadecimal(self.first_id + position as u64, serial);
            write_hexadecimal(self.salt.into(), salt);
            str::from_utf8(buffer).unwrap_or_default()
        })
    }
}

fn write_hexadecimal(mut bits: u64, digits: &mut [u8]) {
    for digit in digits.iter_mut().rev() {
        (*digit, bits) = (b"0123456789abcdef"[bits as usize & 15], bits >> 4);
    }
}

impl Elastic {
    /// In order, with one commit. The index is created if need be.
    pub(crate) fn write(&self, name: &str, operations: &[Operation<'_>]) -> Written {
        self.ids.next.fetch_max(self.engine.now().micros().max(0) as u64 * 16, Ordering::Relaxed);
        let first_id = self.ids.next.fetch_add(operations.len() as u64, Ordering::Relaxed);
        let mut written = Written { outcomes: Vec::new(), first_id, salt: self.ids.salt };
        let _in_turn = operations
            .iter()
            .any(|operation| operation.id.is_some())
            .then(|| self.catalog.documents.lock());
        let shared = self.catalog.mappings.read();
        let mut stored = self.store(name, operations, &mut written, false);
        drop(shared);
        if let Ok(false) = stored {
            let _exclusive = self.catalog.mappings.write();
            stored = self.store(name, operations, &mut written, true);
        }
        if let Err(error) = stored {
            written.outcomes = vec![Err(error); operations.len()];
        }
        written
    }

    /// False, with nothing stored, if the mapping has to change and may not.
    fn store(
        &self,
        name: &str,
        operations: &[Operation<'_>],
        written: &mut Written,
        may_map: bool,
    ) -> Result<bool> {
        let index = self.catalog.get(name);
        if index.is_none() && operations.iter().all(|operation| operation.action == Action::Delete)
        {
            return Err(Error::no_index(name));
        }
        let ids = Vec::from_iter(operations.iter().filter_map(|operation| operation.id.as_deref()));
        let mut documents =
            index.as_ref().map(|index| self.look_up(index, &ids)).transpose()?.unwrap_or_default();
        let mut draft = Draft::new(
            index.as_deref(),
            index.as_ref().is_some_and(|index| self.catalog.is_blank(index)),
            operations,
        );
        let (mut outcomes, mut superseded, mut buffer) =
            (Vec::with_capacity(operations.len()), Vec::new(), IdBuffer::default());
        for (position, operation) in operations.iter().enumerate() {
            let id = written.id(operation, position, &mut buffer);
            outcomes.push(match operation.id {
                None => draft
                    .add(id, operation.source, 1)
                    .map(|()| Done { result: "created", version: 1 }),
                Some(_) => {
                    let document = documents.entry(id.to_owned()).or_default();
                    let (row, outcome) = (document.row, document.apply(id, operation, &mut draft));
                    superseded.extend(row.filter(|row| document.row != Some(*row)));
                    outcome
                }
            });
        }
        written.outcomes = outcomes;

        let (table, mut batch) = draft.finish(self.engine.now().millis())?;
        if batch.num_rows() > 0 && index.as_ref().is_none_or(|index| index.table != table) {
            if !may_map {
                return Ok(false);
            }
            self.catalog.define(name, index.as_deref(), table)?;
        }
        if !superseded.is_empty() {
            let mut stays = vec![true; batch.num_rows()];
            superseded.into_iter().for_each(|row| stays[row] = false);
            batch = filter_record_batch(&batch, &stays.into())?;
        }
        let deleted = documents
            .iter()
            .filter(|(_, document)| document.source.is_none() && document.version > 0);
        let deleted = keys(&Vec::from_iter(deleted.map(|(id, _)| id.as_str())))?;
        let [delete_keys, insert] =
            [deleted, batch].map(|batch| Vec::from_iter((batch.num_rows() > 0).then_some(batch)));
        if !insert.is_empty() || !delete_keys.is_empty() && index.is_some() {
            self.engine.edit(name, &Edit { delete_keys, insert, ..Edit::default() })?;
        }
        Ok(true)
    }

    pub(crate) fn look_up<'a>(
        &self,
        index: &Index,
        ids: &[&str],
    ) -> Result<HashMap<String, Document<'a>>> {
        let mut found = HashMap::default();
        if ids.is_empty() {
            return Ok(found);
        }
        if !index.has_documents() {
            return Err(Error::argument(format!(
                "[{}] was made as a table, and its rows have no [_id]",
                index.name
            )));
        }
        for batch in self.engine.look_up(&index.name, &[keys(ids)?])? {
            let [ids, sources] = [ID, SOURCE].map(|name| {
                batch.column_by_name(name).and_then(|array| array.as_string_opt::<i32>())
            });
            let versions = batch
                .column_by_name(VERSION)
                .and_then(|array| array.as_primitive_opt::<Int64Type>());
            for (row, (id, source)) in
                ids.into_iter().flatten().zip(sources.into_iter().flatten()).enumerate()
            {
                let version = versions
                    .filter(|versions| versions.is_valid(row))
                    .map_or(1, |versions| versions.value(row));
                let source = Some(source.unwrap_or("{}").to_owned().into());
                found.insert(
                    id.unwrap_or_default().to_owned(),
                    Document { version, source, row: None },
                );
            }
        }
        Ok(found)
    }
}

fn keys(ids: &[&str]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([(ID, Arc::new(StringArray::from_iter_values(ids)) as _)])?)
}

impl<'a> Document<'a> {
    fn apply(&mut self, id: &str, operation: &Operation<'a>, draft: &mut Draft) -> Result<Done> {
        if id.is_empty() || id.len() > MOST_ID_BYTES {
            return Err(Error::argument(format!("an [_id] has from 1 to {MOST_ID_BYTES} bytes")));
        }
        let (version, exists) = (self.version + 1, self.source.is_some());
        let source = match operation.action {
            Action::Delete => {
                *self = Self { version, source: None, row: None };
                return Ok(Done { result: if exists { "deleted" } else { "not_found" }, version });
            }
            Action::Create if exists => {
                let reason = format!(
                    "[{id}]: version conflict, document already exists (current version [{}])",
                    self.version
                );
                return Err(Error::new(409, "version_conflict_engine_exception", reason));
            }
            Action::Index | Action::Create => Cow::Borrowed(operation.source),
            Action::Update => match self.updated(id, &scanner::parse(operation.source)?)? {
                Some(source) => source.to_string().into(),
                None => return Ok(Done { result: "noop", version: self.version }),
            },
        };
        draft.add(id, &source, version)?;
        *self = Self { version, source: Some(source), row: Some(draft.rows - 1) };
        Ok(Done { result: if exists { "updated" } else { "created" }, version })
    }

    /// `None` if nothing changes.
    fn updated(&self, id: &str, request: &Json) -> Result<Option<Json>> {
        let update = Object::of("update", request, "doc upsert doc_as_upsert detect_noop")?;
        let changes = update.required("doc")?;
        let Some(source) = &self.source else {
            let new = if update.flag("doc_as_upsert")? == Some(true) {
                Some(changes)
            } else {
                update.get("upsert")
            };
            let missing = || {
                Error::new(404, "document_missing_exception", format!("[{id}]: document missing"))
            };
            return new.cloned().map(Some).ok_or_else(missing);
        };
        let before = scanner::parse(source)?;
        let mut after = before.clone();
        merge(&mut after, changes);
        Ok((after != before || update.flag("detect_noop")? == Some(false)).then_some(after))
    }
}

fn merge(old: &mut Json, changes: &Json) {
    match (old, changes) {
        (Json::Object(old), Json::Object(changes)) => {
            changes
                .iter()
                .for_each(|(key, change)| merge(old.entry(key).or_insert(Json::Null), change));
        }
        (old, _) => *old = changes.clone(),
    }
}
