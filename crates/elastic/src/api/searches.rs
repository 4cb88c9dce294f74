//! `_search`, `_msearch` and `_count`.

use std::time::Instant;

use panewise_engine::Route;
use serde_json::{Value as Json, json};

use super::{Call, Reply};
use crate::aggs::Style;
use crate::catalog::Target;
use crate::error::{Error, Result};
use crate::object::{Object, members, strings_of};
use crate::search::Search;
use crate::write::lines;
use crate::writer::Writer;
use crate::{Elastic, scanner};

const MOST_SEARCHES: usize = 1_000;
/// Those after the first two spread work over shards, and change no answer.
const PARAMETERS: &str = "typed_keys rest_total_hits_as_int search_type preference request_cache \
    allow_partial_search_results max_concurrent_shard_requests max_concurrent_searches batched_reduce_size \
    pre_filter_shard_size ccs_minimize_roundtrips";
const HEADER_KEYS: &str = "index ignore_unavailable allow_no_indices expand_wildcards search_type \
    preference routing request_cache max_concurrent_shard_requests allow_partial_search_results";
const QUERY_PARAMETERS: &str = "q df default_operator analyze_wildcard lenient";

impl Call<'_> {
    fn search<'a>(&'a self, parameters: Object<'_>, body: &'a Json) -> Result<Search<'a>> {
        Ok(Search {
            style: Style { typed_keys: parameters.flag("typed_keys")? == Some(true) },
            total_as_integer: parameters.flag("rest_total_hits_as_int")? == Some(true),
            ..Search::new(self.target, body, self.now)
        })
    }

    /// Its body, with the query of `q` and its kin.
    fn with_query(&self, parameters: Object<'_>) -> Result<Json> {
        let mut body = self.json()?;
        members("search", &body)?;
        if let Some(text) = parameters.get("q") {
            let [field, operator, lenient] =
                ["df", "default_operator", "lenient"].map(|key| parameters.get(key));
            body["query"] = json!({"query_string": {"query": text, "default_field": field, "default_operator": operator, "lenient": lenient}});
        } else if QUERY_PARAMETERS.split(' ').any(|key| parameters.has(key)) {
            return Err(parameters.lacks("q"));
        }
        Ok(body)
    }
}

impl Elastic {
    pub(super) fn search_one(&self, call: &Call<'_>) -> Result<Reply> {
        let parameters = call.parameters(&format!(
            "{PARAMETERS} {QUERY_PARAMETERS} size from track_total_hits sort"
        ))?;
        let mut body = call.with_query(parameters)?;
        for key in ["size", "from", "track_total_hits"] {
            parameters.get(key).into_iter().for_each(|value| body[key] = value.clone());
        }
        if let Some(list) = parameters.text("sort")? {
            let criteria = list.split(',').filter(|text| !text.is_empty()).map(|text| {
                text.rsplit_once(':').map_or(json!(text), |(name, order)| json!({name: order}))
            });
            // They come after those of the body.
            let own = Object::unchecked("search", &body)?.list("sort").to_vec();
            body["sort"] = own.into_iter().chain(criteria).collect();
        }
        self.search(call.search(parameters, &body)?).map(Reply::from)
    }

    pub(super) fn count(&self, call: &Call<'_>) -> Result<Reply> {
        let parameters = call.parameters(&format!("preference {QUERY_PARAMETERS}"))?;
        let mut body = call.with_query(parameters)?;
        Object::of("count", &body, "query")?;
        body["size"] = json!(0);
        let found = self.search(call.search(parameters, &body)?)?;
        let json = json!({"count": found.count, "_shards": {"total": 1, "successful": 1, "skipped": 0, "failed": 0}});
        Ok(Reply { route: Some(found.route), ..json.into() })
    }

    /// A search that fails has its error in its place.
    pub(super) fn search_many(&self, call: &Call<'_>) -> Result<Reply> {
        let (started, parameters) = (Instant::now(), call.parameters(PARAMETERS)?);
        let lines = Vec::from_iter(lines(call.body.trim_end()).take(2 * MOST_SEARCHES + 2));
        // A blank first line is an empty header, unless it is left over.
        let pairs = match lines.as_rchunks::<2>() {
            ([] | [""], pairs) if (1..=MOST_SEARCHES).contains(&pairs.len()) => pairs,
            _ => {
                return Err(Error::argument(format!(
                    "[_msearch] takes from 1 to {MOST_SEARCHES} searches, each a header line and a body line"
                )));
            }
        };
        let parse = |[header, body]: &[&str; 2]| {
            let header = if header.is_empty() { json!({}) } else { scanner::parse(header)? };
            let header = Object::of("msearch", &header, HEADER_KEYS)?;
            let names = header.read("index", strings_of)?;
            let patterns = names.map_or(call.index.to_owned(), |names| names.join(","));
            Ok((patterns, call.target.with(header)?, scanner::parse(body)?))
        };
        let parsed = pairs.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let searches = parsed.iter().map(|(patterns, target, body)| {
            Ok(Search { target: Target { patterns, ..*target }, ..call.search(parameters, body)? })
        });
        let outcomes = self.search_all(&searches.collect::<Result<Vec<_>>>()?);

        let mut out = Writer::default();
        out.raw("{").key("took").integer(started.elapsed().as_millis()).key("responses").raw("[");
        for outcome in &outcomes {
            match outcome {
                Ok(found) => out.item().raw(&found.reply.0).raw(r#","status":200}"#),
                Err(error) => out.item().json(&error.to_json()),
            };
        }
        let route = outcomes.iter().flatten().map(|found| found.route).reduce(Route::and);
        let error_bound =
            outcomes.iter().flatten().filter_map(|found| found.error_bound).reduce(f64::max);
        Ok(Reply { status: 200, body: out.0 + "]}", route, error_bound })
    }
}
