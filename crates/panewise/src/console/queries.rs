//! The queries that were asked, each with its route, its times and its views.

use serde_json::{Value, json};

use super::Console;
use super::reasons::{Candidates, Fit, Judge};
use crate::activity::{Baseline, Entry, QueryId};

/// A list shows only the start of a text.
const LISTED_TEXT: usize = 300;
const MOST_REFUSALS: usize = 4;

impl Console {
    pub fn queries(&self) -> Value {
        let (judge, entries) = (Judge::of(self), self.activity().entries());
        let rows =
            entries.iter().map(|(entry, baseline)| row(&judge, entry, *baseline, LISTED_TEXT));
        Value::Array(rows.collect())
    }

    pub fn query(&self, id: QueryId) -> Option<Value> {
        let (judge, (entry, baseline)) = (Judge::of(self), self.activity().entry(id)?);
        let mut row = row(&judge, &entry, baseline, usize::MAX);
        row["leaves"] = leaves(&judge.views, &entry);
        Some(row)
    }
}

fn row(judge: &Judge<'_>, entry: &Entry, baseline: Option<Baseline>, longest: usize) -> Value {
    let example = &*entry.example;
    let (text, steps) = (&example.text, example.steps);
    json!({
        "id": format!("{:016x}", entry.id.0),
        "source": example.panel,
        "from_console": example.is_console,
        "language": example.language,
        "text": text[..text.floor_char_boundary(longest)],
        "is_whole": example.is_whole,
        "start": steps.first.millis(),
        "end": steps.last().millis(),
        "step": (steps.count > 1).then(|| steps.step.millis()),
        "answers": entry.answers,
        "accelerated": entry.accelerated,
        "last_seen": entry.last_seen.millis(),
        "route": entry.via,
        "secs_with_views": entry.with_views.median(),
        "secs_without_views": baseline.and_then(|baseline| baseline.timings.median()),
        "is_estimate": baseline.is_some_and(|baseline| !baseline.is_measured),
        "error_bound": entry.error_bound,
        "reason": judge.reason(entry),
    })
}

fn leaves(views: &Candidates, Entry { example, .. }: &Entry) -> Value {
    let leaves = example.reads.readers(example.steps).into_iter().map(|(leaf, schedule)| {
        let (view, refused) = match views.fit(&leaf, schedule) {
            Fit::Served { by, .. } => {
                (json!({"id": by.id, "view": by.view.to_string()}), Vec::new())
            }
            Fit::Refused(refusals) => {
                let nearest = refusals.into_iter().take(MOST_REFUSALS).map(|(reason, by)| {
                    json!({"id": by.id, "view": by.view.to_string(), "reason": reason.to_string()})
                });
                (Value::Null, nearest.collect())
            }
        };
        json!({"aggregation": leaf.to_string(), "served_by": view, "refused": refused})
    });
    Value::Array(leaves.collect())
}
