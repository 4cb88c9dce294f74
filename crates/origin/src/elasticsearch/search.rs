//! Takes a search apart: its times, its query, which stays the origin's business, and its aggregations.

use std::collections::BTreeSet;

use panewise_model::{Duration, Span, Timestamp};
use serde_json::{Value as Json, json};

use super::test;
use crate::sql::local_time;
use crate::tables::{Asked, Query, Selection, Source, Whole};

pub const FLAG: &str = "panewise.flag.";
pub const ROUNDED: &str = "panewise.rounded.";
/// Whether one of these matches depends on the document alone.
const PLAIN_QUERIES: &str = "match_all match_none term terms range exists ids prefix wildcard regexp \
    match match_phrase multi_match query_string simple_query_string";
/// These look into other documents, or at which terms the index has.
const LOOKING_AROUND: &str =
    "path fuzziness rewrite max_expansions phrase_prefix bool_prefix cutoff_frequency";
const METRICS: &str = "avg sum min max value_count stats percentiles cardinality";
const PIPELINES: &str = "derivative cumulative_sum serial_diff moving_fn bucket_script";

pub fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// A search that views may answer.
pub struct Search {
    pub asked: Asked,
    /// With neither query nor times.
    pub body: Json,
    /// With its indices, as a workload would declare it.
    pub written: String,
}

/// A body's aggregations in terms of fields alone.
#[derive(Default)]
pub struct Plain {
    pub body: Json,
    pub fields: BTreeSet<String>,
    /// The queries that the flags stand for.
    pub flags: Vec<Json>,
    /// The fields that stand for the rounded values of others.
    pub rounded: Vec<String>,
}

impl Search {
    pub fn of(indices: &str, mut body: Json, now: Timestamp) -> Option<Self> {
        let written = format!(r#"{{"index":{},"body":{body}}}"#, Json::from(indices));
        let members = body.as_object_mut()?;
        let mut query = members.remove("query")?;
        let is_known =
            members.keys().all(|key| is_among(key, "size aggs aggregations track_total_hits"));
        let is_local =
            indices.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.,*@".contains(&byte));
        if !is_known || !is_local || indices.starts_with("..") || body["size"] != 0 {
            return None;
        }
        let (mut time, mut span) = (None, Span::ALL);
        take_times(&mut query, now, &mut time, &mut span);
        let source = Source { table: indices.to_owned(), time: time.filter(|_| is_plain(&query))? };
        let mut template = body.clone();
        each_aggregation(&mut template, &mut |_, body| {
            body.as_object_mut()?.retain(|key, _| !is_among(key, "extended_bounds hard_bounds"));
            Some(())
        })?;
        let mut selection = Selection::untested(source, String::new());
        take_tests(&mut query, &mut selection);
        selection.filter = query.to_string();
        let query =
            Query { selection, text: template.to_string(), assumes_utc: false, lifted: Vec::new() };
        let is_bounded = span.start >= Timestamp::EPOCH && !span.is_empty();
        is_bounded.then_some(Self { asked: Asked::new(query, span), body, written })
    }
}

/// Each range of the time field that every document must pass gives way to a test that all do.
fn take_times(query: &mut Json, now: Timestamp, time: &mut Option<String>, span: &mut Span) {
    let range = query.get("range").and_then(only).filter(|_| only(query).is_some());
    if let Some((field, bounds)) = range
        && time.as_ref().is_none_or(|time| time == field)
        && let Some(found) = times(bounds, now)
    {
        (*time, *span) = (Some(field.clone()), span.intersect(found));
        *query = json!({"match_all": {}});
    }
    each_conjunct(query, &mut |inner| take_times(inner, now, time, span));
}

/// The same for the tests that a variable may have written.
fn take_tests(query: &mut Json, selection: &mut Selection) {
    if let Some(found) = test::read(query) {
        // Lucene's syntax matches nothing if none of its clauses has a word left.
        if query.get("query_string").is_some() {
            let columns = found.iter().map(|test| test.column.clone()).collect();
            selection.wholes.push(Whole { columns, text: query.to_string() });
        }
        selection.tests.extend(found);
        *query = json!({"match_all": {}});
    }
    each_conjunct(query, &mut |inner| take_tests(inner, selection));
}

fn each_conjunct(query: &mut Json, visit: &mut dyn FnMut(&mut Json)) {
    for path in ["/bool/filter", "/bool/must"] {
        match query.pointer_mut(path) {
            Some(Json::Array(all)) => all.iter_mut().for_each(&mut *visit),
            Some(one) => visit(one),
            None => {}
        }
    }
}

pub fn only(object: &Json) -> Option<(&String, &Json)> {
    object.as_object().filter(|members| members.len() == 1)?.iter().next()
}

fn times(bounds: &Json, now: Timestamp) -> Option<Span> {
    let format = bounds.get("format").map_or(Some(""), Json::as_str)?;
    let mut ends = [None; 2];
    for (key, value) in bounds.as_object()?.iter().filter(|(key, _)| *key != "format") {
        let (end, is_after) = match key.as_str() {
            "gte" => (0, false),
            "gt" => (0, true),
            "lt" => (1, false),
            "lte" => (1, true),
            _ => return None,
        };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let time = match (text.strip_prefix("now"), format) {
            (Some(""), _) => now,
            (Some(math), _) => {
                let length =
                    math.strip_prefix('-').filter(|it| it.ends_with(['s', 'm', 'h', 'd', 'w']))?;
                length[..length.len() - 1].parse::<u32>().ok()?;
                now - length.parse::<Duration>().ok()?
            }
            (None, "epoch_millis") => {
                Timestamp::from_millis(text.parse::<u64>().ok()?.try_into().ok()?)
            }
            // What a date leaves out is rounded up for some bounds.
            (None, "" | "strict_date_optional_time")
                if text.contains('T') && (text.len() == 24 || !is_after) =>
            {
                local_time(text.strip_suffix('Z')?)?
            }
            _ => return None,
        };
        let time = Timestamp::from_millis(time.millis()) + Duration::from_millis(is_after.into());
        if ends[end].replace(time.min(Timestamp::MAX)).is_some() {
            return None;
        }
    }
    ends[0]
        .or(ends[1])
        .map(|_| Span::new(ends[0].unwrap_or(Timestamp::MIN), ends[1].unwrap_or(Timestamp::MAX)))
}

fn is_plain(query: &Json) -> bool {
    match only(query) {
        Some((kind, Json::Object(members))) if kind == "bool" => {
            members.iter().all(|(key, value)| match value {
                _ if !is_among(key, "filter must must_not should") => true,
                Json::Array(all) => all.iter().all(is_plain),
                one => is_plain(one),
            })
        }
        Some((kind, body)) => is_among(kind, PLAIN_QUERIES) && is_steady(body, 0),
        None => false,
    }
}

/// A key at the top may be a field's name, and so anything.
fn is_steady(json: &Json, depth: usize) -> bool {
    match json {
        Json::String(text) => {
            let mut words = text.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
            !text.contains('~')
                && !words.any(|word| is_among(word, "now phrase_prefix bool_prefix"))
        }
        Json::Array(items) => items.iter().all(|item| is_steady(item, depth + 1)),
        Json::Object(members) => members.iter().all(|(key, value)| {
            (!is_among(key, LOOKING_AROUND) || (depth == 0 && key == "path"))
                && is_steady(value, depth + 1)
        }),
        _ => true,
    }
}

/// Visits each one's type and body.
pub fn each_aggregation(
    holder: &mut Json,
    visit: &mut impl FnMut(&str, &mut Json) -> Option<()>,
) -> Option<()> {
    let inner =
        holder.as_object_mut()?.iter_mut().filter(|(key, _)| is_among(key, "aggs aggregations"));
    for (_, aggregations) in inner {
        for aggregation in aggregations.as_object_mut()?.values_mut() {
            let own = aggregation.as_object_mut()?.iter_mut();
            own.filter(|(key, _)| !is_among(key, "aggs aggregations meta"))
                .try_for_each(|(kind, body)| visit(kind, body))?;
            each_aggregation(aggregation, visit)?;
        }
    }
    Some(())
}

impl Plain {
    /// `None` if an aggregation's buckets cannot be added up across time, or only the origin can
    /// tell them.
    pub fn of(mut body: Json) -> Option<Self> {
        let mut plain = Self::default();
        each_aggregation(&mut body, &mut |kind, body| plain.simplify(kind, body))?;
        Some(Self { body, ..plain })
    }

    fn simplify(&mut self, kind: &str, body: &mut Json) -> Option<()> {
        match kind {
            "filter" => return self.flag(body),
            "filters" => {
                return match only(body).is_some().then(|| body.get_mut("filters"))?? {
                    Json::Object(named) => {
                        named.values_mut().try_for_each(|query| self.flag(query))
                    }
                    listed => {
                        listed.as_array_mut()?.iter_mut().try_for_each(|query| self.flag(query))
                    }
                };
            }
            _ if is_among(kind, PIPELINES) => return Some(()),
            // These would list the terms of documents at any time.
            "terms"
                if body.get("min_doc_count").is_some_and(|least| least == 0 || least == "0") =>
            {
                return None;
            }
            "terms" | "histogram" | "date_histogram" => {}
            _ => is_among(kind, METRICS).then_some(())?,
        }
        let is_direct = !body
            .as_object()?
            .keys()
            .any(|key| is_among(key, "missing script value_type hdr precision_threshold"));
        let field = body["field"].as_str().filter(|_| is_direct)?.to_owned();
        if kind == "percentiles" {
            self.rounded.push(format!("{ROUNDED}{field}"));
            body["field"] = json!(self.rounded.last());
        }
        self.fields.insert(field);
        Some(())
    }

    fn flag(&mut self, query: &mut Json) -> Option<()> {
        let test = json!({"term": {format!("{FLAG}{}", self.flags.len()): true}});
        is_plain(query).then(|| self.flags.push(std::mem::replace(query, test)))
    }
}
