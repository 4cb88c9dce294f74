//! `_search` and `_msearch`. A search with tiles gives way to one for its edges, unless it shares
//! those of a recent one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, to_bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, header};
use axum::response::Response;
use panewise_elastic::parse_json;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::Elasticsearch;
use super::edges::{Edges, Wanted};
use super::plan::Plan;
use super::search::{Search, is_among};
use crate::relayed::short_body;
use crate::tables::{Outcome, Pinned, Result, Tables, unusable};
use crate::upstream::MOST_REPLY_BYTES;
use crate::{Payload, Relayed, Served};

const MOST_BODY_BYTES: usize = 1 << 20;
/// They spread the work over shards, or decide whether something is an error.
const HARMLESS_OPTIONS: &str = "search_type request_cache ignore_unavailable allow_no_indices \
    max_concurrent_shard_requests max_concurrent_searches batched_reduce_size pre_filter_shard_size \
    allow_partial_search_results ccs_minimize_roundtrips";
/// Of a reply. Official clients refuse a server without the second.
const KEPT_HEADERS: [HeaderName; 2] =
    [header::CONTENT_TYPE, HeaderName::from_static("x-elastic-product")];
const OWN_SHARDS: &str = r#"{"total":1,"successful":1,"skipped":0,"failed":0}"#;

struct Item<'a> {
    /// In an `_msearch`.
    header: Option<&'a str>,
    body: &'a str,
    search: Option<Search>,
    pinned: Option<Pinned<Plan>>,
}

/// What the origin is asked in an item's place.
enum Errand {
    Whole,
    Edges(Wanted),
    None(Arc<Edges>),
}

#[derive(Default)]
struct Fetched {
    headers: Option<HeaderMap>,
    millis: u64,
    /// With the origin's time for each.
    replies: Vec<(Box<RawValue>, Duration)>,
}

#[derive(Deserialize)]
struct Replies {
    took: u64,
    responses: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Timed {
    took: u64,
}

/// The indices that an `_msearch`'s header names; `None` if it asks for more than that.
fn indices_of(header: &str, default: &str) -> Option<String> {
    let header = parse_json(if header.trim().is_empty() { "{}" } else { header }).ok()?;
    let is_harmless =
        header.as_object()?.keys().all(|key| key == "index" || is_among(key, HARMLESS_OPTIONS));
    match header.get("index").filter(|_| is_harmless) {
        None => is_harmless.then(|| default.to_owned()),
        Some(Json::Array(names)) => {
            Some(names.iter().map(Json::as_str).collect::<Option<Vec<_>>>()?.join(","))
        }
        Some(name) => name.as_str().map(str::to_owned),
    }
}

impl Tables<Elasticsearch> {
    pub async fn handle(&self, mut head: Parts, body: Body, may_serve: bool) -> Result<Relayed> {
        let upstream = &self.system.upstream;
        let path =
            percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy().into_owned();
        let (indices, call) =
            path.trim_start_matches('/').split_once('/').unwrap_or(("_all", &path[1..]));
        let may_serve = may_serve
            && matches!(head.method, Method::GET | Method::POST)
            && matches!(call, "_search" | "_msearch")
            && upstream.is_like_fills(&head, HARMLESS_OPTIONS);
        let body = if may_serve { short_body(body, MOST_BODY_BYTES).await? } else { Err(body) };
        let body = match body {
            Ok(whole) => whole,
            Err(unread) => return upstream.pass_on(&head, unread).await,
        };
        let items =
            self.items(indices, call == "_msearch", str::from_utf8(&body).unwrap_or_default());
        if items.iter().any(|item| item.pinned.is_some()) {
            let encoding = head.headers.remove(header::ACCEPT_ENCODING);
            match self.serve(&head, &items).await {
                Ok(relayed) => return Ok(relayed),
                Err(error) => tracing::debug!("a search is forwarded, since {error}"),
            }
            head.headers.extend(encoding.map(|encoding| (header::ACCEPT_ENCODING, encoding)));
        }
        let forwarded = upstream.forward(&head, Payload::Repeatable(body.clone())).await?;
        if let Some(took) = forwarded.time_of_success() {
            for (item, search) in
                items.iter().filter_map(|item| Some((item, item.search.as_ref()?)))
            {
                let forwarded = Outcome::Forwarded(took / items.len() as u32);
                self.observe(&search.written, std::slice::from_ref(&search.asked), forwarded, None);
                self.note(
                    &search.asked,
                    if item.pinned.is_some() { Outcome::Failed } else { forwarded },
                );
            }
        }
        Ok(forwarded.into())
    }

    fn items<'a>(&self, indices: &str, is_many: bool, text: &'a str) -> Vec<Item<'a>> {
        let item = |header: Option<&'a str>, body: &'a str| {
            let indices =
                header.map_or(Some(indices.to_owned()), |header| indices_of(header, indices));
            let mut search = indices
                .filter(|it| !it.is_empty())
                .and_then(|it| Search::of(&it, parse_json(body).ok()?, self.now()));
            let pinned = search.as_mut().and_then(|search| self.pin(&mut search.asked));
            Item { header, body, search, pinned }
        };
        let lines = Vec::from_iter(text.split_terminator('\n'));
        match lines.as_chunks() {
            _ if !is_many => vec![item(None, text)],
            // Servers differ in what they make of an empty first line.
            (pairs, []) if text.ends_with('\n') && !text.starts_with('\n') => {
                pairs.iter().map(|[header, body]| item(Some(header), body)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn errand(&self, head: &Parts, Item { search, pinned, .. }: &Item<'_>) -> Errand {
        let Some((search, pinned)) = search.as_ref().zip(pinned.as_ref()) else {
            return Errand::Whole;
        };
        let wanted = Wanted::new(search.asked.inner, pinned, self.now());
        let suits = |edges: &Edges| edges.accepted.as_ref() == head.headers.get(header::ACCEPT);
        pinned.plan.recent.find(&wanted, suits).map_or(Errand::Edges(wanted), Errand::None)
    }

    /// One request for all the errands, if there are any.
    async fn fetch(&self, head: &Parts, items: &[Item<'_>], errands: &[Errand]) -> Result<Fetched> {
        let lines = items.iter().zip(errands).filter_map(|(item, errand)| {
            let body = match errand {
                Errand::Whole => item.body.to_owned(),
                Errand::Edges(wanted) => wanted.search(&item.pinned.as_ref()?.plan),
                Errand::None(_) => return None,
            };
            Some(item.header.map_or(body.clone(), |header| format!("{header}\n{body}\n")))
        });
        let (lines, started) = (Vec::from_iter(lines), Instant::now());
        if lines.is_empty() {
            return Ok(Fetched::default());
        }
        let forwarded = self.system.upstream.forward_changed(head, None, lines.concat()).await?;
        let (took, (mut head, body)) = (started.elapsed(), forwarded.response.into_parts());
        let body = to_bytes(body, MOST_REPLY_BYTES).await.map_err(unusable)?;
        let replies = match items[0].header {
            Some(_) => serde_json::from_slice(&body),
            None => {
                serde_json::from_slice(&body).map(|it| Replies { took: 0, responses: vec![it] })
            }
        };
        let Replies { took: millis, responses } = replies.map_err(unusable)?;
        let timed = responses.into_iter().map(|reply| {
            let own = serde_json::from_str(reply.get()).ok().filter(|_| lines.len() > 1);
            (reply, own.map_or(took, |Timed { took }| Duration::from_millis(took + 1)))
        });
        head.headers.remove(header::CONTENT_LENGTH);
        Ok(Fetched { headers: Some(head.headers), millis, replies: timed.collect() })
    }

    async fn serve(&self, head: &Parts, items: &[Item<'_>]) -> Result<Relayed> {
        let errands = Vec::from_iter(items.iter().map(|item| self.errand(head, item)));
        let Fetched { mut headers, millis, replies } = self.fetch(head, items, &errands).await?;
        let kept = headers.iter().flatten().filter(|(name, _)| KEPT_HEADERS.contains(name));
        let kept = HeaderMap::from_iter(kept.map(|(name, value)| (name.clone(), value.clone())));
        let (is_many, mut fetched) = (items[0].header.is_some(), replies.into_iter());
        let mut next = || fetched.next().ok_or_else(|| unusable("a search has no reply"));

        let (mut replies, mut outcomes, mut all) = (Vec::new(), Vec::new(), None::<Served>);
        for (Item { search, pinned, .. }, errand) in items.iter().zip(errands) {
            let (search, pinned, edges, took) = match (search, pinned, errand) {
                (Some(search), Some(pinned), Errand::None(edges)) => {
                    (search, pinned, edges, Duration::ZERO)
                }
                (Some(search), Some(pinned), Errand::Edges(wanted)) => {
                    let ((reply, took), accepted) = (next()?, head.headers.get(header::ACCEPT));
                    let reply = parse_json(reply.get()).map_err(unusable)?;
                    let edges = wanted.read(&pinned.plan, &reply, accepted.cloned(), kept.clone());
                    (search, pinned, edges?, took)
                }
                _ => {
                    let (reply, took) = next()?;
                    outcomes.extend(search.as_ref().map(|it| (it, Outcome::Forwarded(took), None)));
                    replies.push(reply.get().to_owned());
                    continue;
                }
            };
            let mut rows = pinned.rows()?;
            edges.add_to(&mut rows, search.asked.inner.start)?;
            let reply = pinned.plan.reply(search.body.clone(), self.now(), &rows)?;
            let mut reply = reply.replacen(OWN_SHARDS, &edges.shards, 1);
            if is_many {
                reply.insert_str(reply.len() - 1, r#","status":200"#);
            }
            replies.push(reply);
            headers.get_or_insert_with(|| edges.headers.clone());
            let as_of = pinned.as_of.min(edges.wanted.as_of);
            let served = Served { as_of, error_bound: pinned.plan.error_bound };
            outcomes.push((search, Outcome::Served(took), served.error_bound));
            all = Some(all.map_or(served, |all| all.and(served)));
        }
        for (search, outcome, error_bound) in outcomes {
            self.note(&search.asked, outcome);
            self.observe(
                &search.written,
                std::slice::from_ref(&search.asked),
                outcome,
                error_bound,
            );
        }
        let mut body = replies.join(",");
        if is_many {
            body = format!(r#"{{"took":{millis},"responses":[{body}]}}"#);
        }
        let mut response = Response::new(body.into());
        *response.headers_mut() = headers.unwrap_or_default();
        Ok(Relayed { response, served: all })
    }
}
