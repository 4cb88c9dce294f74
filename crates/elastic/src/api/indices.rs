//! Indices, their mappings, and the cluster that clients expect around them.

use std::sync::atomic::Ordering;

use serde_json::{Value as Json, json};

use super::{Call, Reply};
use crate::catalog::Target;
use crate::error::{Error, Result};
use crate::mapping::{Declaration, Index};
use crate::object::{Object, strings_of};
use crate::{Elastic, MOST_BUCKETS};

/// They lay an index out, and change no answer.
const SETTINGS: &str = "number_of_shards number_of_routing_shards number_of_replicas \
    auto_expand_replicas refresh_interval codec sort.field sort.order";

impl Elastic {
    pub(super) fn create_index(&self, call: &Call<'_>) -> Result<Reply> {
        call.parameters("")?;
        let body = call.json()?;
        let body = Object::of("create index", &body, "settings mappings")?;
        Object::of("settings", &flattened(body.get("settings")), SETTINGS)?;
        self.catalog.create(
            call.index,
            body.get("mappings").map(Declaration::parse).transpose()?.unwrap_or_default(),
        )?;
        Ok(json!({"acknowledged": true, "shards_acknowledged": true, "index": call.index}).into())
    }

    /// Only by name, since tables of SQL would match a pattern too.
    pub(super) fn delete_indices(&self, call: &Call<'_>) -> Result<Reply> {
        call.parameters("")?;
        if call.index.split(',').any(|name| name.contains('*') || name == "_all") {
            return Err(Error::argument("Wildcard expressions or all indices are not allowed"));
        }
        self.catalog
            .resolve(call.target)?
            .iter()
            .try_for_each(|index| self.catalog.delete(&index.name))?;
        Ok(json!({"acknowledged": true}).into())
    }

    pub(super) fn put_mapping(&self, call: &Call<'_>) -> Result<Reply> {
        call.parameters("")?;
        let more = Declaration::parse(&call.json()?)?;
        self.catalog
            .resolve(call.target)?
            .iter()
            .try_for_each(|index| self.catalog.extend(&index.name, &more))?;
        Ok(json!({"acknowledged": true}).into())
    }

    pub(super) fn mappings(&self, call: &Call<'_>) -> Result<Reply> {
        call.parameters("local")?;
        let indices = self.catalog.resolve(call.target)?;
        Ok(Json::from_iter(
            indices.iter().map(|index| (&index.name, json!({"mappings": index.mappings()}))),
        )
        .into())
    }

    pub(super) fn field_capabilities(&self, call: &Call<'_>) -> Result<Reply> {
        let (parameters, body) = (call.parameters("fields")?, call.json()?);
        let listed = Object::of("field_caps", &body, "fields")?.read("fields", strings_of)?;
        let patterns: Option<Vec<_>> =
            parameters.text("fields")?.map(|list| list.split(',').collect()).or(listed);
        let patterns = patterns.ok_or_else(|| parameters.lacks("fields"))?;
        Ok(Index::field_capabilities(&self.catalog.resolve(call.target)?, &patterns).into())
    }

    /// A write is visible once it is acknowledged, so there is nothing to do.
    pub(super) fn refresh(&self, call: &Call<'_>) -> Result<Reply> {
        call.parameters("")?;
        let shards = self.catalog.resolve(call.target)?.len();
        Ok(json!({"_shards": {"total": shards, "successful": shards, "failed": 0}}).into())
    }

    /// Elasticsearch waits for a named index that is missing, and then times out.
    pub(super) fn health(&self, call: &Call<'_>, patterns: &str) -> Result<Reply> {
        call.parameters(
            "local wait_for_status wait_for_no_relocating_shards wait_for_no_initializing_shards",
        )?;
        let found = self.catalog.resolve(Target::new(patterns));
        let (status, colour) = if found.is_ok() { (200, "green") } else { (408, "red") };
        let shards = found.as_ref().map_or(0, Vec::len);
        let health = json!({
            "cluster_name": "panewise", "status": colour, "timed_out": found.is_err(), "number_of_nodes": 1,
            "number_of_data_nodes": 1, "active_primary_shards": shards, "active_shards": shards,
            "relocating_shards": 0, "initializing_shards": 0, "unassigned_shards": 0,
            "delayed_unassigned_shards": 0, "number_of_pending_tasks": 0, "number_of_in_flight_fetch": 0,
            "task_max_waiting_in_queue_millis": 0, "active_shards_percent_as_number": 100.0,
        });
        Ok(Reply::new(status, health.to_string()))
    }

    pub(super) fn put_settings(&self, call: &Call<'_>) -> Result<Reply> {
        const KEY: &str = "search.max_buckets";
        call.parameters("")?;
        let body = call.json()?;
        let given = flattened(Object::of("settings", &body, "transient")?.get("transient"));
        let settings = Object::of("transient", &given, KEY)?;
        match settings.count(KEY, 0)?.unwrap_or(MOST_BUCKETS) {
            most if most > MOST_BUCKETS => {
                return Err(Error::argument(format!("[{KEY}] is at most {MOST_BUCKETS}")));
            }
            most if settings.has(KEY) => self.most_buckets.store(most, Ordering::Relaxed),
            _ => {}
        }
        Ok(json!({"acknowledged": true, "persistent": {}, "transient": given}).into())
    }
}

/// Settings under their dotted names, without the optional `index.`.
fn flattened(settings: Option<&Json>) -> Json {
    let (mut flat, mut rest) =
        (json!({}), Vec::from_iter(settings.map(|json| (String::new(), json))));
    while let Some((path, json)) = rest.pop() {
        match json.as_object() {
            Some(members) => {
                rest.extend(members.iter().map(|(name, json)| (format!("{path}.{name}"), json)))
            }
            None => {
                flat[path.strip_prefix(".index.").or(path.strip_prefix('.')).unwrap_or("")] =
                    json.clone()
            }
        }
    }
    flat
}
