//! The plan, what each view holds, and what has been done to keep them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;

use panewise_engine::{Clock, Refresh, SystemClock, ViewReport};
use panewise_model::{Span, Spans, Timestamp, View};
use panewise_origin::{FillRecord, tables};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Console, Subject};

const MOST_EVENTS: usize = 200;
/// Of one kind in a timeline; older ones are left out.
const MOST_SPANS: usize = 200;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kept {
    View(View),
    /// At an origin with tables, each query has its own.
    Tiles(tables::Query),
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::View(view) => view.fmt(f),
            Self::Tiles(query) => query.fmt(f),
        }
    }
}

#[derive(Clone, Serialize)]
struct Event {
    time: i64,
    view: String,
    what: &'static str,
    secs: Option<f64>,
    detail: Option<String>,
    error: Option<String>,
}

/// The comings and goings of views, as far as they show from one sample to the next.
#[derive(Default)]
pub struct Journal {
    /// With whether each has been complete.
    known: HashMap<Kept, bool>,
    events: VecDeque<Event>,
}

impl Journal {
    pub fn follow(&mut self, reports: &[ViewReport<Kept>], now: Timestamp) {
        let mut earlier = std::mem::take(&mut self.known);
        for ViewReport { view, wanted, complete, .. } in reports {
            let is_complete = !wanted.is_empty()
                && wanted.within(Span::ALL).all(|span| complete.gaps(span).is_empty());
            let was_complete = earlier.remove(view);
            match was_complete {
                None => self.note(view, "added", now),
                Some(false) if is_complete => self.note(view, "backfilled", now),
                Some(_) => {}
            }
            self.known.insert(view.clone(), is_complete || was_complete == Some(true));
        }
        earlier.keys().for_each(|view| self.note(view, "dropped", now));
    }

    fn note(&mut self, view: &Kept, what: &'static str, now: Timestamp) {
        let (time, view) = (now.millis(), view.to_string());
        self.events.truncate(MOST_EVENTS - 1);
        self.events.push_front(Event { time, view, what, secs: None, detail: None, error: None });
    }
}

impl From<(String, Refresh)> for Event {
    fn from((view, refresh): (String, Refresh)) -> Self {
        let Refresh { rows_read, rows_written, reason, error, .. } = refresh;
        let reason = reason.map(|reason| format!("; {reason}")).unwrap_or_default();
        Self {
            time: refresh.at.millis(),
            view,
            what: if refresh.is_complete { "complete refresh" } else { "incremental refresh" },
            secs: Some(refresh.took.secs_f64()),
            detail: Some(format!("{rows_read} rows read, {rows_written} written{reason}")),
            error,
        }
    }
}

impl From<FillRecord> for Event {
    fn from(FillRecord { at, expression, slots, took, error }: FillRecord) -> Self {
        Self {
            time: at.millis(),
            view: expression,
            what: "fill",
            secs: Some(took.as_secs_f64()),
            detail: Some(format!("{} of data", slots.length())),
            error,
        }
    }
}

impl Console {
    pub fn views(&self) -> Value {
        let plan = self.service().map(|service| service.replanner.plan()).unwrap_or_default();
        let planned: HashMap<_, _> = plan.views.iter().map(|it| (&it.view, &it.id)).collect();
        let views = Vec::from_iter(self.view_reports().iter().map(|report| {
            let (id, shape) = match &report.view {
                Kept::View(view) => (planned.get(view), json!(panewise_planner::Shape::from(view))),
                Kept::Tiles(query) => (None, json!({"source": query.selection.source.table})),
            };
            json!({
                "id": id,
                "view": report.view.to_string(),
                "shape": shape,
                "wanted": millis(&report.wanted),
                "complete": millis(&report.complete),
                "outdated": millis(&report.outdated),
                "lag_secs": report.lag().secs_f64(),
                "is_kept_up": report.is_kept_up,
                "groups": report.groups,
                "memory_bytes": report.memory_bytes,
            })
        }));
        let refreshes = self.service().map(|it| it.engine.refreshes()).unwrap_or_default();
        let fills = match &self.subject {
            Subject::Standalone(_) => Vec::new(),
            Subject::InFront(front) => front.origin.tally.recent_fills.list(),
            Subject::BeforeTables { origin, .. } => origin.tally().recent_fills.list(),
        };
        let mut events = Vec::from(self.journal.lock().events.clone());
        events.extend(refreshes.into_iter().map(Event::from));
        events.extend(fills.into_iter().map(Event::from));
        events.sort_by_key(|event| std::cmp::Reverse(event.time));
        events.truncate(MOST_EVENTS);
        json!({"now": SystemClock.now().millis(), "views": views, "events": events})
    }

    /// With the text of each of its queries, and the wording of each reason for a refusal.
    pub fn plan(&self) -> Value {
        let plan = self.service().map(|service| service.replanner.plan()).unwrap_or_default();
        let mut texts = BTreeMap::new();
        if let Some(service) = self.service() {
            texts.extend(service.learned_texts());
            for query in &service.replanner.declared().workload.queries {
                let search = || query.elastic.as_ref().map(|search| json!(search).to_string());
                let text = query.promql.clone().or_else(|| query.sql.clone()).or_else(search);
                texts.extend(text.map(|text| (query.name.clone(), text)));
            }
        }
        let rejections = plan.queries.iter().flat_map(|query| &query.rejected);
        let reasons: BTreeMap<_, _> =
            rejections.map(|it| (it.reason, it.reason.to_string())).collect();
        json!({"plan": plan, "texts": texts, "reasons": reasons})
    }
}

fn millis(spans: &Spans) -> Vec<[i64; 2]> {
    let newest = spans.within(Span::ALL).rev().take(MOST_SPANS);
    newest.map(|span| [span.start.millis(), span.end.millis()]).collect()
}
