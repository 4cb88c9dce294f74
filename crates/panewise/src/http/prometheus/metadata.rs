//! Series, label names and label values, which fill a dashboard's menus.

use axum::response::Response;
use panewise_engine::{Route, Selection};
use panewise_model::{Filter, Source, Span, Timestamp};
use panewise_promql::{parse_selector, write_labels_json};
use serde_json::{Value, json};

use super::Envelope;
use super::params::{self, Params, invalid};
use crate::http::failure::Failure;
use crate::service::Service;

/// Clients choose features by version, so this is the Prometheus whose API is followed.
const API_VERSION: &str = "3.5.0";

pub fn series(service: &Service, params: &Params) -> Result<Response, Failure> {
    params.required("match[]", Ok)?;
    listing(params, |selections| service.engine.series(selections), write_labels_json)
}

pub fn label_names(service: &Service, params: &Params) -> Result<Response, Failure> {
    listing(params, |selections| service.engine.label_names(selections), write_string)
}

pub fn label_values(service: &Service, params: &Params) -> Result<Response, Failure> {
    let name = params.required("name", Ok)?;
    let unescaped = unescape(name);
    let name = unescaped.as_deref().unwrap_or(name);
    listing(params, |selections| service.engine.label_values(name, selections), write_string)
}

pub fn build_info(_: &Service, _: &Params) -> Result<Response, Failure> {
    let info = json!({
        "version": API_VERSION,
        "revision": concat!("panewise-", env!("CARGO_PKG_VERSION")),
        "branch": "",
        "buildUser": "",
        "buildDate": "",
        "goVersion": "",
    });
    Ok(Envelope::success().data(Route::Raw, |out| out.extend(info.to_string().bytes())))
}

fn listing<T>(
    params: &Params,
    find: impl FnOnce(&[Selection<'_>]) -> Vec<T>,
    write: impl Fn(&T, &mut Vec<u8>),
) -> Result<Response, Failure> {
    let limit = params.limit()?.unwrap_or(usize::MAX);
    let span = Span::inclusive(
        params.optional("start", params::bound)?.unwrap_or(Timestamp::MIN),
        params.optional("end", params::bound)?.unwrap_or(Timestamp::MAX),
    );
    let span = span.intersect(Span::ALL);
    let selectors: Result<Vec<_>, _> = params.all("match[]").map(parse_selector).collect();
    let mut selectors = selectors.map_err(|error| invalid("match[]", error))?;
    if selectors.is_empty() {
        selectors.push((Source::AnyMetric, Filter::default()));
    }
    let selections: Vec<_> =
        selectors.iter().map(|(source, filter)| Selection { source, filter, span }).collect();

    let found = find(&selections);
    let mut envelope = Envelope::success();
    if found.len() > limit {
        envelope = envelope.field("warnings", ["results truncated due to limit"]);
    }
    Ok(envelope.data(Route::Raw, |out| {
        out.push(b'[');
        for (index, item) in found.iter().take(limit).enumerate() {
            if index > 0 {
                out.push(b',');
            }
            write(item, out);
        }
        out.push(b']');
    }))
}

fn write_string(text: &impl AsRef<str>, out: &mut Vec<u8>) {
    out.extend(Value::from(text.as_ref()).to_string().bytes());
}

/// Reads the form in which clients put any name in a path: `U__a_2e_b__c` is `a.b_c`.
fn unescape(escaped: &str) -> Option<String> {
    let mut rest = escaped.strip_prefix("U__")?;
    let mut name = String::new();
    while let Some((plain, tail)) = rest.split_once('_') {
        let (code, tail) = tail.split_once('_')?;
        name.push_str(plain);
        name.push(match code {
            "" => '_',
            hex => char::from_u32(u32::from_str_radix(hex, 16).ok()?)?,
        });
        rest = tail;
    }
    Some(name + rest)
}
