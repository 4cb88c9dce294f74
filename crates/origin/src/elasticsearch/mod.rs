//! Elasticsearch or OpenSearch as the origin.

mod audit;
mod distinct;
mod edges;
mod plan;
mod request;
mod search;
mod test;

use std::collections::{BTreeMap, BTreeSet};

use axum::http::HeaderName;
use panewise_elastic::parse_json;
use panewise_model::{Duration, Span};
use serde_json::{Value as Json, json};

use self::plan::{Plan, search_at, whole};
use self::search::{Plain, is_among};
use crate::tables::{
    Changes, Comparable, Literal, Measurement, Print, Query, Result, Rows, SAMPLED_ROWS, Selection,
    Source, System, unsuited, unusable,
};
use crate::{Connection, OriginError, Upstream};

const FIELD_TYPES: &str = "keyword long integer short byte double float boolean date ip";
const ESSENCE: [&str; 5] =
    ["type", "format", "script", "normalizer", "split_queries_on_whitespace"];
const STATISTICS: &str = "_stats/docs,refresh?level=shards&filter_path=indices.*.uuid,indices.*.shards.*.docs.count,\
    indices.*.shards.*.seq_no.max_seq_no,indices.*.shards.*.refresh.external_total&";
/// Each doubles the aggregations of a fill.
const MOST_LIFTED: usize = 6;
/// A change of an alias's filter or of a role shows in no statistics.
const POLLS_BETWEEN_CHECKS: u64 = 15;

pub struct Elasticsearch {
    pub upstream: Upstream,
}

#[derive(Default)]
pub struct Watch {
    indices: BTreeSet<String>,
    statistics: Json,
    /// How often an index has gone. Another may have come in its place, with other fields.
    losses: u64,
    polls: u64,
}

impl Elasticsearch {
    pub fn new(mut connection: Connection) -> Result<Self> {
        let harmless = ["x-opaque-id", "x-elastic-client-meta"];
        connection.identity.harmless.extend(harmless.map(HeaderName::from_static));
        Ok(Self { upstream: Upstream::new(connection, "/")? })
    }

    /// `call` ends where a parameter can follow.
    async fn ask(&self, source: &Source, call: &str, body: Option<String>) -> Result<Json> {
        let path = format!("/{}/{call}ignore_unavailable=true", source.table);
        let body = body.map(|body| ("application/json", body));
        let reply = self.upstream.send_own(self.upstream.term(), &path, body).await?;
        parse_json(str::from_utf8(&reply).map_err(unusable)?).map_err(unusable)
    }

    async fn search(&self, selection: &Selection, spans: &[Span], aggs: &Json) -> Result<Json> {
        let body = search_at(selection, spans, aggs);
        self.ask(&selection.source, "_search?request_cache=false&", Some(body)).await
    }

    /// The one type and format that each field has in all the indices that map it.
    async fn definitions(
        &self,
        source: &Source,
        fields: &BTreeSet<&String>,
    ) -> Result<Vec<(String, Json)>> {
        let names = Vec::from_iter(fields.iter().map(|name| name.as_str())).join(",");
        let names =
            percent_encoding::utf8_percent_encode(&names, percent_encoding::NON_ALPHANUMERIC);
        let indices = self.ask(source, &format!("_mapping/field/{names}?"), None).await?;
        let definition = |field: &&String| {
            let mappings =
                indices.as_object()?.values().map(|index| &index["mappings"][*field]["mapping"]);
            let mut found = mappings.filter_map(|mapping| mapping.as_object()?.values().next());
            let essence = |it: &Json| Json::from_iter(ESSENCE.map(|key| (key, it[key].clone())));
            let first = essence(found.next()?);
            let is_plain =
                is_among(first["type"].as_str()?, FIELD_TYPES) && first["script"].is_null();
            (is_plain && found.all(|other| essence(other) == first)).then_some(first)
        };
        let lacking =
            |field| unsuited(format!("{field} has no one plain type in {}", source.table));
        fields
            .iter()
            .map(|field| Ok(((*field).clone(), definition(field).ok_or_else(|| lacking(field))?)))
            .collect()
    }

    /// Visits each slot's bucket, which also holds `aggs`.
    async fn slots<T>(
        &self,
        selection: &Selection,
        spans: &[Span],
        width: Duration,
        mut aggs: Json,
        read: impl Fn(&Json, Print) -> Result<T>,
    ) -> Result<BTreeMap<i64, T>> {
        let time = &selection.source.time;
        // Each write gives its document the shard's next number.
        aggs["marks"] = json!({"sum": {"field": "_seq_no"}});
        aggs["times"] = json!({"value_count": {"field": time}});
        let slots = json!({"field": time, "fixed_interval": format!("{}ms", width.millis()), "min_doc_count": 1});
        let reply = self
            .search(selection, spans, &json!({"slots": {"date_histogram": slots, "aggs": aggs}}))
            .await?;
        let buckets = whole(&reply)?["slots"]["buckets"]
            .as_array()
            .ok_or_else(|| unusable("buckets are missing"))?;
        let slot = |bucket: &Json| {
            let numbers = ["/key", "/doc_count", "/times/value", "/marks/value"]
                .map(|path| bucket.pointer(path)?.as_f64());
            let [Some(start), Some(count), Some(times), Some(marks)] = numbers else {
                return Err(unusable("a count is missing"));
            };
            if times != count {
                return Err(unsuited(format!("a document has several values of {time}")));
            }
            let mut print = Print::default();
            print.add(count as i128, marks as i128);
            Ok((start as i64 / width.millis(), read(bucket, print)?))
        };
        buckets.iter().map(slot).collect()
    }
}

/// A keyword's options may change the value that a query asks for.
fn comparable(definition: &Json) -> Option<Comparable> {
    let is_literal =
        definition["normalizer"].is_null() && definition["split_queries_on_whitespace"] != true;
    match definition["type"].as_str()? {
        "keyword" => is_literal.then_some(Comparable::Text),
        kind => is_among(kind, "long integer short byte").then_some(Comparable::Integer),
    }
}

impl System for Elasticsearch {
    type Plan = Plan;
    type Watch = Watch;

    async fn plan(&self, Query { selection, text, lifted, .. }: &Query) -> Result<Plan> {
        let (template, source) = (parse_json(text).map_err(unusable)?, &selection.source);
        let plain = Plain::of(template.clone())
            .ok_or_else(|| unsuited("an aggregation cannot be merged"))?;
        let fields =
            self.definitions(source, &plain.fields.iter().chain([&source.time]).collect()).await?;
        if !fields
            .iter()
            .any(|(name, definition)| *name == source.time && definition["type"] == "date")
        {
            return Err(unsuited(format!("{} is no date", source.time)));
        }
        if lifted.len() > MOST_LIFTED {
            return Err(unsuited(format!("more than {MOST_LIFTED} of its fields vary")));
        }
        let mut kinds = Vec::new();
        for name in lifted {
            let found = self.definitions(source, &[name].into()).await?.pop();
            let kind = found.and_then(|(_, definition)| comparable(&definition));
            kinds.push(kind.ok_or_else(|| unsuited(format!("only the origin can test {name}")))?);
        }
        Plan::new(selection, (lifted.clone(), kinds), template, &plain, fields)
    }

    async fn fill(
        &self,
        plan: &Plan,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, (Rows, Print)>> {
        let read = |bucket: &Json, print| {
            let mut rows = Rows::default();
            let mut add = |inner: &_, key: &[_]| plan.read_after(key, inner, &mut rows);
            test::each_bucket(&plan.lifted.0, bucket, &mut Vec::new(), &mut add)?;
            Ok((rows, print))
        };
        let aggs = test::nest(&plan.lifted.0, plan.aggs.clone());
        let slots = self.slots(&plan.selection, spans, width, aggs, read).await?;
        // An index that came since the plan has mapped its fields before it shows a document.
        self.confirm(plan).await?;
        Ok(slots)
    }

    async fn confirm(&self, plan: &Plan) -> Result<()> {
        self.definitions(&plan.selection.source, &plan.fields.iter().collect()).await.map(drop)
    }

    fn key_text(plan: &Plan, column: usize, value: &Literal) -> Option<String> {
        value.printed(plan.lifted.1[column]).map(str::to_owned)
    }

    async fn measure(&self, source: &Source, column: &str, span: Span) -> Result<Measurement> {
        let all = Selection::untested(source.clone(), json!({"match_all": {}}).to_string());
        let aggs = json!({"values": {"cardinality": {"field": column}}, "times": {"stats": {"field": source.time}}});
        let call = format!("_search?terminate_after={SAMPLED_ROWS}&");
        let reply = self.ask(source, &call, Some(search_at(&all, &[span], &aggs))).await?;
        let found = whole(&reply)?;
        let paths = ["/values/value", "/times/count", "/times/min", "/times/max"];
        let [Some(distinct), Some(rows), Some(first), Some(last)] =
            paths.map(|path| found.pointer(path)?.as_f64())
        else {
            return Err(unusable("it has no documents"));
        };
        Ok(Measurement {
            rows_per_second: rows / ((last - first) / 1e3 + 1.0),
            distinct: distinct as u64,
        })
    }

    async fn prints(
        &self,
        selection: &Selection,
        spans: &[Span],
        width: Duration,
    ) -> Result<BTreeMap<i64, Print>> {
        self.slots(selection, spans, width, json!({}), |_, print| Ok(print)).await
    }

    /// A write shows in the sequence numbers at once, and in searches only with a refresh.
    async fn changes(&self, source: &Source, watch: &mut Watch) -> Result<Changes> {
        let statistics = match self.ask(source, STATISTICS, None).await {
            Err(OriginError::Refused { status, cause })
                if status.is_client_error() && status != 429 =>
            {
                return Err(unsuited(format!(
                    "the statistics of {} cannot be read: {cause}",
                    source.table
                )));
            }
            statistics => statistics?,
        };
        let indices = statistics["indices"].as_object().into_iter().flat_map(|all| all.values());
        let indices: BTreeSet<_> = indices.map(|index| index["uuid"].to_string()).collect();
        watch.losses += u64::from(!watch.indices.is_subset(&indices));
        let mut changes = Changes { schema: watch.losses.to_string(), ..Changes::default() };
        if statistics != watch.statistics || watch.polls.is_multiple_of(POLLS_BETWEEN_CHECKS) {
            changes.suspect.insert(Span::ALL);
        }
        (watch.indices, watch.statistics, watch.polls) = (indices, statistics, watch.polls + 1);
        Ok(changes)
    }

    async fn audit(
        &self,
        plan: &Plan,
        selection: &Selection,
        spans: &[Span],
        rows: Rows,
    ) -> Result<Option<String>> {
        audit::compare(self, plan, selection, spans, &rows).await
    }
}

impl crate::tables::Probed for Elasticsearch {
    async fn health(&self) -> crate::Health {
        self.upstream.health().await
    }
}
