//! Who is asking. It travels with the request's task, so that no front end has to pass it along.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use panewise_engine::without_views;
use panewise_model::header::BYPASS;
use serde::Serialize;

use super::QueryId;

/// What Grafana sends with a panel's queries. Older releases leave out the titles.
const NAMING: [HeaderName; 4] = [
    HeaderName::from_static("x-dashboard-uid"),
    HeaderName::from_static("x-panel-id"),
    HeaderName::from_static("x-dashboard-title"),
    HeaderName::from_static("x-panel-title"),
];
const CONSOLE: HeaderName = HeaderName::from_static("x-panewise-console");
const LONGEST_NAME: usize = 120;

tokio::task_local! {
    static CALLER: Caller;
}

#[derive(Default)]
pub struct Caller {
    names: [Option<HeaderValue>; 4],
    pub is_console: bool,
    pub bypasses: bool,
    pub(super) asked: Cell<Option<QueryId>>,
}

#[derive(Clone, Default, Serialize)]
pub struct Panel {
    pub dashboard_uid: Option<String>,
    pub panel_id: Option<String>,
    pub dashboard: Option<String>,
    pub panel: Option<String>,
}

impl Caller {
    /// From the console's requests it takes what a browser adds unasked, which would make them
    /// differ from an origin's fills.
    pub fn of(headers: &mut HeaderMap) -> Self {
        let is_console = headers.remove(CONSOLE).is_some();
        if is_console {
            let is_unasked = |name: &&HeaderName| {
                name.as_str().starts_with("sec-ch-")
                    || ["cookie", "dnt", "sec-gpc", "te"].contains(&name.as_str())
            };
            for name in Vec::from_iter(headers.keys().filter(is_unasked).cloned()) {
                headers.remove(name);
            }
        }
        let names = NAMING.map(|name| headers.get(name).filter(|it| !it.is_empty()).cloned());
        Self { names, is_console, bypasses: headers.contains_key(BYPASS), asked: Cell::new(None) }
    }

    /// Runs the request on its behalf. Also returns the last query that was answered meanwhile.
    pub async fn attend<T>(self, request: impl Future<Output = T>) -> (T, Option<QueryId>) {
        let bypasses = self.bypasses;
        let attended = async move {
            let mut request = pin!(request);
            let output = poll_fn(|context| match bypasses {
                true => without_views(|| request.as_mut().poll(context)),
                false => request.as_mut().poll(context),
            });
            (output.await, CALLER.with(|caller| caller.asked.get()))
        };
        CALLER.scope(self, attended).await
    }

    /// Whether a panel or the console is asking, and nothing has been noted of its request.
    pub fn is_unnoted() -> bool {
        let is_known =
            |caller: &Self| caller.is_console || caller.names.iter().any(Option::is_some);
        CALLER.try_with(|caller| is_known(caller) && caller.asked.get().is_none()).unwrap_or(false)
    }

    /// Outside an HTTP request, the caller is nobody in particular.
    pub(super) fn with_current(look: impl Fn(&Self)) {
        if CALLER.try_with(&look).is_err() {
            look(&Self::default());
        }
    }

    pub(super) fn identity(&self) -> impl std::hash::Hash {
        (&self.names[..2], self.is_console)
    }

    pub(super) fn panel(&self) -> Panel {
        let [dashboard_uid, panel_id, dashboard, panel] =
            self.names.each_ref().map(|name| name.as_ref().map(|name| readable(name.as_bytes())));
        Panel { dashboard_uid, panel_id, dashboard, panel }
    }
}

/// Grafana percent-encodes what is not ASCII. Before it did, titles came in Latin-1.
fn readable(bytes: &[u8]) -> String {
    let decoded = percent_encoding::percent_decode(bytes).decode_utf8();
    let text = decoded.unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect());
    text.chars().take(LONGEST_NAME).collect()
}
