//! The paths of the API, apart from any HTTP server.

mod documents;
mod filter_path;
mod indices;
mod searches;

use std::borrow::Cow;
use std::str::Utf8Error;

use panewise_engine::Route;
use panewise_model::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};

use crate::catalog::Target;
use crate::error::{Error, Result};
use crate::object::Object;
use crate::search::Found;
use crate::{Elastic, scanner};

/// Clients choose their dialect by it.
const VERSION: &str = "8.11.0";
/// These say how an index is chosen or how long to wait for shards, of which there is just one.
const COMMON: &str = "pretty human error_trace filter_path timeout master_timeout cluster_manager_timeout \
    wait_for_active_shards ignore_unavailable allow_no_indices expand_wildcards ignore_throttled routing";
/// Any other parameter is a flag if it has no value.
const TEXTS: [&str; 5] = ["q", "df", "sort", "fields", "filter_path"];

pub struct Request<'a> {
    pub method: &'a str,
    /// Below the API's root, and still percent-encoded.
    pub path: &'a str,
    pub query: &'a str,
    pub body: &'a [u8],
    pub now: Timestamp,
}

pub struct Reply {
    pub status: u16,
    /// JSON.
    pub body: String,
    pub route: Option<Route>,
    pub error_bound: Option<f64>,
}

/// A request, decoded.
struct Call<'a> {
    method: &'a str,
    index: &'a str,
    target: Target<'a>,
    parameters: Json,
    body: &'a str,
    now: Timestamp,
}

impl Request<'_> {
    /// Whether it may change anything.
    pub fn writes(&self) -> bool {
        let Ok(segments) = segments(self.path) else { return true };
        let is_read = matches!(
            split_index(&Vec::from_iter(segments.iter().map(|segment| &**segment))).1,
            ["_search" | "_msearch" | "_count" | "_field_caps" | "_refresh"]
        );
        !(matches!(self.method, "GET" | "HEAD") || is_read && self.method == "POST")
    }
}

impl Reply {
    fn new(status: u16, body: String) -> Self {
        Self { status, body, route: None, error_bound: None }
    }
}

impl From<Json> for Reply {
    fn from(json: Json) -> Self {
        Self::new(200, json.to_string())
    }
}

impl From<Found> for Reply {
    fn from(Found { reply, route, error_bound, .. }: Found) -> Self {
        Self { status: 200, body: reply.0 + "}", route: Some(route), error_bound }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self::new(error.status, error.to_json().to_string())
    }
}

impl Call<'_> {
    /// `own` lists the parameters beyond those of every path.
    fn parameters(&self, own: &str) -> Result<Object<'_>> {
        Object::of("request", &self.parameters, &format!("{COMMON} {own}"))
            .map_err(|error| Error::argument(error.reason.replace("field", "parameter")))
    }

    /// An empty body is an empty object.
    fn json(&self) -> Result<Json> {
        if self.body.trim().is_empty() { Ok(json!({})) } else { scanner::parse(self.body) }
    }
}

impl Elastic {
    pub fn handle(&self, request: &Request<'_>) -> Reply {
        self.try_handle(request).unwrap_or_else(Reply::from)
    }

    fn try_handle(
        &self,
        Request { method, path, query, body, now }: &Request<'_>,
    ) -> Result<Reply> {
        let not_text = |_| Error::parsing("the request is not UTF-8");
        let segments = segments(path).map_err(not_text)?;
        let segments = Vec::from_iter(segments.iter().map(|segment| &**segment));
        let (index, rest) = split_index(&segments);
        let parameters = form_urlencoded::parse(query.as_bytes()).map(|(key, value)| {
            let is_flag = value.is_empty() && !TEXTS.contains(&&*key);
            (key, if is_flag { "true".into() } else { value })
        });
        let parameters: Json = parameters.collect();
        let options = Object::unchecked("request", &parameters)?;
        options.word("refresh", &["true", "false", "wait_for"])?;
        let target = Target::new(index).with(options)?;
        let body = str::from_utf8(body).map_err(not_text)?.trim_start_matches('\u{feff}');
        let call = Call { method, index, target, parameters, body, now: *now };
        let unknown =
            || Error::argument(format!("no handler found for uri [{path}] and method [{method}]"));
        let mut reply = self.route(&call, rest).ok_or_else(unknown)??;

        let (filter, is_pretty) =
            (call.parameters["filter_path"].as_str(), call.parameters["pretty"] == "true");
        if filter.is_some() || is_pretty {
            let mut json = scanner::parse(&reply.body)?;
            filter.into_iter().for_each(|patterns| filter_path::apply(&mut json, patterns));
            reply.body = if is_pretty { format!("{json:#}\n") } else { json.to_string() };
        }
        Ok(reply)
    }

    fn route(&self, call: &Call<'_>, path: &[&str]) -> Option<Result<Reply>> {
        let has_index = !call.index.is_empty();
        Some(match (call.method, path) {
            ("GET" | "HEAD", []) if !has_index => call.parameters("").map(|_| about().into()),
            ("GET" | "POST", ["_search"]) => self.search_one(call),
            ("GET" | "POST", ["_msearch"]) => self.search_many(call),
            ("GET" | "POST", ["_count"]) => self.count(call),
            ("GET" | "POST", ["_field_caps"]) => self.field_capabilities(call),
            ("GET" | "POST", ["_refresh"]) => self.refresh(call),
            ("GET", ["_cluster", "health"]) if !has_index => self.health(call, ""),
            ("GET", ["_cluster", "health", patterns]) if !has_index => self.health(call, patterns),
            ("PUT", ["_cluster", "settings"]) if !has_index => self.put_settings(call),
            ("GET", ["_mapping"]) | ("GET" | "HEAD", []) => self.mappings(call),
            ("PUT" | "POST", ["_bulk"]) => call
                .parameters("refresh")
                .and_then(|_| Ok(Reply::new(200, self.bulk(call.index, call.body)?))),
            _ if !has_index => return None,
            ("PUT" | "POST", ["_mapping"]) => self.put_mapping(call),
            ("PUT", []) => self.create_index(call),
            ("DELETE", []) => self.delete_indices(call),
            ("GET" | "HEAD", ["_doc", id]) => self.get_document(call, id),
            ("POST", ["_doc"]) => self.write_document(call, "_doc", None),
            ("PUT" | "POST", [verb @ ("_doc" | "_create" | "_update"), id])
            | ("DELETE", [verb @ "_doc", id]) => self.write_document(call, verb, Some(id)),
            _ => return None,
        })
    }
}

fn segments(path: &str) -> Result<Vec<Cow<'_, str>>, Utf8Error> {
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    segments.map(|segment| percent_decode_str(segment).decode_utf8()).collect()
}

fn split_index<'a>(segments: &'a [&'a str]) -> (&'a str, &'a [&'a str]) {
    match segments.split_first() {
        Some((index, rest)) if !index.starts_with('_') || *index == "_all" => (*index, rest),
        _ => ("", segments),
    }
}

fn about() -> Json {
    json!({
        "name": "panewise",
        "cluster_name": "panewise",
        "cluster_uuid": "_na_",
        "version": {
            "number": VERSION,
            "build_flavor": "default",
            "minimum_wire_compatibility_version": "7.17.0",
            "minimum_index_compatibility_version": "7.0.0",
        },
        "tagline": "You Know, for Search",
    })
}
