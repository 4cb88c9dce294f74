//! A search's leaves as aggregations of the origin's own, and its reply from their buckets.
//!
//! Each level of the search has its own nest of buckets, so a document with several values counts
//! just where the origin would count it.

use panewise_elastic::{Remote, RemoteLeaf, RemoteRow};
use panewise_model::{Accuracy, Span, Statistic, Timestamp};
use serde_json::{Value as Json, json};

use super::distinct;
use super::edges::Recent;
use super::search::{FLAG, Plain, ROUNDED};
use crate::tables::{
    Comparable, Key, Number, ROUNDED_BITS, Result, Rows, Selection, State, unsuited, unusable,
};

pub const MOST_TERMS: usize = 10_000;

pub struct Plan {
    pub selection: Selection,
    /// The fields whose values lead the keys in tiles, and their types.
    pub lifted: (Vec<String>, Vec<Comparable>),
    /// Those whose mappings it relies on.
    pub fields: Vec<String>,
    /// The search without its query.
    pub template: Json,
    pub error_bound: Option<f64>,
    pub recent: Recent,
    remote: Remote,
    leaves: Vec<RemoteLeaf>,
    /// An aggregation for each leaf, named by its position.
    pub aggs: Json,
}

pub fn range_test(selection: &Selection, span: Span) -> Json {
    let end = (span.end < Timestamp::MAX).then(|| span.end.millis());
    let bounds = json!({"gte": span.start.millis(), "lt": end, "format": "epoch_millis"});
    match span.is_empty() {
        true => json!({"match_none": {}}),
        false => json!({"range": {&selection.source.time: bounds}}),
    }
}

/// A search for no hits, over the selection at those times.
pub fn search_at(selection: &Selection, spans: &[Span], aggs: &Json) -> String {
    let range = |span: &Span| range_test(selection, *span);
    let times = match spans {
        [] => json!({"match_none": {}}),
        _ => {
            json!({"bool": {"should": Vec::from_iter(spans.iter().map(range)), "minimum_should_match": 1}})
        }
    };
    let tests = selection.tests.iter().map(|test| test.text.as_str());
    let wholes = selection.wholes.iter().map(|whole| whole.text.as_str());
    let tests = tests.chain(wholes).flat_map(|text| [",", text]);
    let filter = String::from_iter([selection.filter.as_str()].into_iter().chain(tests));
    format!(
        r#"{{"size":0,"track_total_hits":false,"query":{{"bool":{{"filter":[{times},{filter}]}}}},"aggs":{aggs}}}"#
    )
}

/// Its aggregations, unless a shard is missing from them. `terminated_early` is only about hits.
pub fn whole(reply: &Json) -> Result<&Json> {
    let shards = &reply["_shards"];
    let is_whole = reply["timed_out"] == false
        && shards["failed"] == 0
        && shards["successful"] == shards["total"];
    reply.get("aggregations").filter(|_| is_whole).ok_or_else(|| {
        unusable(format!("it is partial: {shards:.300}", shards = shards.to_string()))
    })
}

impl Plan {
    /// `fields` has the definitions of those of `plain`.
    pub fn new(
        selection: &Selection,
        lifted: (Vec<String>, Vec<Comparable>),
        template: Json,
        plain: &Plain,
        mut fields: Vec<(String, Json)>,
    ) -> Result<Self> {
        let names = fields.iter().map(|(name, _)| name).chain(&lifted.0).cloned().collect();
        let is_number = |definition: &Json| {
            !matches!(definition["type"].as_str(), Some("keyword" | "date" | "ip" | "boolean"))
        };
        let numbers = fields.iter().filter(|(_, definition)| is_number(definition));
        let rounded = Vec::from_iter(
            numbers.map(|(name, _)| (format!("{ROUNDED}{name}"), json!({"type": "double"}))),
        );
        if !plain.rounded.iter().all(|name| rounded.iter().any(|(known, _)| known == name)) {
            return Err(unsuited("it has percentiles of what is no number"));
        }
        fields.extend(rounded);
        fields.extend(
            (0..plain.flags.len()).map(|at| (format!("{FLAG}{at}"), json!({"type": "boolean"}))),
        );
        let remote = Remote::new(&fields);
        let leaves = remote.leaves(&plain.body).map_err(|error| unsuited(error.to_string()))?;
        let aggs = leaves
            .iter()
            .enumerate()
            .map(|(at, leaf)| Some((at.to_string(), nest(leaf, &plain.flags)?)));
        let aggs =
            aggs.collect::<Option<_>>().ok_or_else(|| unsuited("a metric cannot be merged"))?;
        let statistics =
            leaves.iter().flat_map(|leaf| &leaf.measures).map(|(statistic, _)| *statistic);
        let statistics =
            statistics.chain(plain.rounded.first().map(|_| Statistic::Quantile(0.5.into())));
        let errors = statistics.filter_map(|statistic| Accuracy::default_for(statistic).error());
        Ok(Self {
            selection: selection.clone(),
            lifted,
            fields: names,
            template,
            error_bound: errors.reduce(f64::max),
            recent: Recent::default(),
            remote,
            leaves,
            aggs,
        })
    }

    /// Adds the buckets that `holder` has for [`Self::aggs`].
    pub fn read(&self, holder: &Json, rows: &mut Rows) -> Result<()> {
        self.read_after(&[], holder, rows)
    }

    /// With keys that begin with `lifted`.
    pub fn read_after(
        &self,
        lifted: &[Option<Box<str>>],
        holder: &Json,
        rows: &mut Rows,
    ) -> Result<()> {
        self.leaves.iter().enumerate().try_for_each(|(at, leaf)| {
            let name = at.to_string();
            let mut key = [lifted, &[Some(name.as_str().into())]].concat();
            read_bucket(leaf, leaf.groupings.len(), &holder[&name], &mut key, rows)
        })
    }

    pub fn reply(&self, body: Json, now: Timestamp, rows: &Rows) -> Result<String> {
        let mut by_leaf: Vec<Vec<RemoteRow<'_>>> = vec![Vec::new(); self.leaves.len()];
        for (key, states) in rows.iter() {
            let mut texts = key.iter().flatten().map(AsRef::<str>::as_ref);
            let leaf = texts.next().and_then(|at| by_leaf.get_mut(at.parse::<usize>().ok()?));
            let measures = states.iter().map(|state| state.finish(0.0).map(Number::to_f64));
            leaf.into_iter()
                .for_each(|leaf| leaf.push((texts.clone().collect(), measures.clone().collect())));
        }
        let plain = Plain::of(body).ok_or_else(|| unsuited("it cannot be pushed down"))?;
        self.remote.reply(&plain.body, now, &self.leaves, &by_leaf).map_err(unusable)
    }
}

fn metric(statistic: Statistic, field: &str) -> Option<Json> {
    let name = match statistic {
        Statistic::Count => "value_count",
        Statistic::Sum | Statistic::IntegerSum => "sum",
        Statistic::Least => "min",
        Statistic::Greatest => "max",
        Statistic::Distinct => return Some(distinct::aggregation(field)),
        _ => return None,
    };
    Some(json!({name: {"field": field}}))
}

fn nest(leaf: &RemoteLeaf, flags: &[Json]) -> Option<Json> {
    let mut inner = json!({});
    for (at, (statistic, field)) in leaf.measures.iter().enumerate().skip(1) {
        inner[format!("m{at}")] = metric(*statistic, field.as_deref()?)?;
    }
    for (kind, body) in leaf.groupings.iter().rev() {
        let (mut body, mut outer) = (body.clone(), json!({}));
        body["min_doc_count"] = json!(1);
        if *kind == "terms" {
            body["size"] = json!(MOST_TERMS);
        }
        if let Some(field) = body["field"].as_str()?.strip_prefix(ROUNDED).map(str::to_owned) {
            let half = 1_u64 << (ROUNDED_BITS - 1);
            body["script"] = json!(format!(
                "Double.longBitsToDouble((Double.doubleToRawLongBits((double) _value) + {half}L) >> {ROUNDED_BITS} << {ROUNDED_BITS})"
            ));
            outer["values"] = json!({"value_count": {"field": field}});
            body["field"] = json!(field);
        }
        outer["by"] = json!({*kind: body, "aggs": inner});
        inner = outer;
    }
    let flag = |name: &String| flags.get(name.strip_prefix(FLAG)?.parse::<usize>().ok()?);
    let tests = leaf.flags.iter().map(flag).collect::<Option<Vec<_>>>()?;
    Some(json!({"filter": {"bool": {"filter": tests}}, "aggs": inner}))
}

pub fn key_text(key: &Json) -> Box<str> {
    key.as_str().map_or_else(|| key.to_string().into(), Box::from)
}

/// Takes how many levels of buckets lie below this one.
fn read_bucket(
    leaf: &RemoteLeaf,
    levels: usize,
    bucket: &Json,
    key: &mut Vec<Option<Box<str>>>,
    rows: &mut Rows,
) -> Result<()> {
    let count =
        |bucket: &Json| bucket["doc_count"].as_f64().ok_or_else(|| unusable("a count is missing"));
    if levels > 0 {
        let grouping = &bucket["by"];
        let buckets =
            grouping["buckets"].as_array().ok_or_else(|| unusable("buckets are missing"))?;
        if grouping.get("sum_other_doc_count").is_some_and(|others| others != 0) {
            return Err(unsuited(format!("a field has more than {MOST_TERMS} values")));
        }
        // A document counts once in a bucket, however many of its values fall into that.
        if let Some(values) = bucket.get("values")
            && values["value"].as_f64() != Some(buckets.iter().map(count).sum::<Result<_>>()?)
        {
            return Err(unsuited("a document has nearly equal values for percentiles"));
        }
        return buckets.iter().try_for_each(|inner| {
            key.push(Some(key_text(&inner["key"])));
            read_bucket(leaf, levels - 1, inner, key, rows).map(|()| drop(key.pop()))
        });
    }
    let documents = count(bucket)?;
    if documents == 0.0 {
        return Ok(());
    }
    let states = leaf.measures.iter().enumerate().map(|(at, (statistic, _))| {
        let value = match &bucket[format!("m{at}")]["value"] {
            _ if at == 0 => Some(documents),
            shards if *statistic == Statistic::Distinct => {
                return distinct::read(shards).ok_or_else(|| unusable("a sketch cannot be read"));
            }
            Json::Null => None,
            value => Some(value.as_f64().ok_or_else(|| unsuited("a metric is not finite"))?),
        };
        let state = match statistic {
            Statistic::Least => State::Least,
            Statistic::Greatest => State::Greatest,
            _ => State::Sum,
        };
        Ok(state(value.map(Number::Float)))
    });
    rows.add(&Key::from(&key[..]), &states.collect::<Result<Vec<_>>>()?)
}
