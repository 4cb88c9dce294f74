//! One aggregation as it was asked for.

use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::object::members;

#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub body: &'a Json,
    pub meta: Option<&'a Json>,
    pub inner: Option<&'a Json>,
}

impl<'a> Asked<'a> {
    pub fn of(name: &'a str, json: &'a Json) -> Result<Self> {
        if name.contains(['[', ']', '>']) {
            return Err(Error::parsing(format!(
                "Invalid aggregation name [{name}]: it cannot have '[', ']' or '>'"
            )));
        }
        let meta = json.get("meta");
        meta.map(|meta| members("meta", meta)).transpose()?;
        let is_type =
            |(key, _): &(&String, _)| !["aggs", "aggregations", "meta"].contains(&key.as_str());
        let mut types = members(name, json)?.iter().filter(is_type);
        match (types.next(), types.next()) {
            (Some((kind, body)), None) => {
                Ok(Self { name, kind, body, meta, inner: inner_of(name, json)? })
            }
            (Some((first, _)), Some((second, _))) => Err(Error::parsing(format!(
                "Found two aggregation type definitions in [{name}]: [{first}] and [{second}]"
            ))),
            _ => Err(Error::parsing(format!("Missing definition for aggregation [{name}]"))),
        }
    }

    /// Of its own text, without the aggregations inside it.
    pub fn bytes(&self) -> usize {
        let parts = self.meta.into_iter().chain([self.body]);
        self.name.len() + parts.map(|json| json.to_string().len()).sum::<usize>()
    }
}

/// The `aggs` or `aggregations` of a search or of an aggregation, unless there are none.
pub fn inner_of<'a>(name: &str, json: &'a Json) -> Result<Option<&'a Json>> {
    match (json.get("aggs"), json.get("aggregations")) {
        (Some(_), Some(_)) => {
            Err(Error::parsing(format!("[{name}] has both [aggs] and [aggregations]")))
        }
        (short, long) => {
            Ok(short.or(long).filter(|aggs| aggs.as_object().is_none_or(|aggs| !aggs.is_empty())))
        }
    }
}
