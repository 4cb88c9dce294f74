//! The ways in beside remote write 1.0, with real senders and references.

mod otlp;
mod pair;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use panewise_model::{Duration, Steps, Timestamp};
use serde_json::Value;

use crate::client::Client;
use crate::programs::Programs;

pub fn run(programs: &Programs) -> Result<()> {
    otlp::run(programs).context("OTLP")?;
    pair::run(programs).context("remote write 2.0 from a pair of senders")
}

/// Each series' floats and histograms as the API spells them, by its labels.
type Stored = BTreeMap<BTreeMap<String, String>, Value>;

fn stored(client: &mut Client, range: Duration, end: Timestamp) -> Result<Stored> {
    let reply = client.query(&format!("{{__name__=~'.+'}}[{range}]"), Steps::at(end), &[])?;
    let mut reply = reply.json()?;
    let series: Vec<Value> = serde_json::from_value(reply["data"]["result"].take())?;
    let by_labels =
        |mut series: Value| Ok((serde_json::from_value(series["metric"].take())?, series));
    series.into_iter().map(by_labels).collect()
}

/// Returns how many series have native histograms.
fn compare(found: &Stored, expected: &Stored) -> Result<usize> {
    let only_in = |a: &Stored, b: &Stored| -> Vec<_> {
        a.keys().filter(|labels| !b.contains_key(*labels)).take(5).cloned().collect()
    };
    let (extra, missing) = (only_in(found, expected), only_in(expected, found));
    ensure!(extra.is_empty() && missing.is_empty(), "extra: {extra:?}\nmissing: {missing:?}");
    for (labels, expected) in expected {
        ensure!(found[labels] == *expected, "{labels:?} has\n{}, not\n{expected}", found[labels]);
    }
    let histograms = expected.values().filter(|series| series.get("histograms").is_some()).count();
    ensure!(histograms < expected.len(), "the peer has no floats");
    println!("  the same samples in {} series, {histograms} of them histograms", expected.len());
    Ok(histograms)
}
