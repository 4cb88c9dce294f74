//! `_bulk` and a dashboard's searches, against a running OpenSearch.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use panewise::synthetic::{DAY, Events, SEARCH_PANELS, compare_searches};
use panewise_model::Timestamp;
use serde_json::{Value, json};

use crate::client::Client;
use crate::process::{settle, wait_until};
use crate::programs::Programs;
use crate::report::{print_medians, print_query_targets, print_target};
use crate::system::System;

const BULK_DOCUMENTS: usize = 5_000;
const WARM_UP_ROUNDS: usize = 3;
/// OpenSearch's own estimates are less accurate than ours, and it states no bound.
const THEIR_ERROR: f64 = 0.05;

#[derive(clap::Args)]
pub struct Args {
    /// The address of an OpenSearch without security, as checks/opensearch.sh starts one
    #[arg(long, env = "OPENSEARCH_ADDRESS", value_name = "ADDR")]
    opensearch: SocketAddr,
    /// The documents of one day
    #[arg(long, default_value_t = 2_000_000)]
    documents: u64,
    /// The timed refreshes of the dashboard
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

struct Side {
    client: Client,
    /// The path of its index.
    index: String,
    times: Vec<Vec<Duration>>,
    from_views: usize,
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let system = System::panewise_with(programs, "", &[])?;
    let index = format!("/panewise-bench-{}", std::process::id());
    let mut ours = Side::new(system.client(), format!("/elastic{index}"))?;
    let mut theirs = Side::new(Client::new(args.opensearch), index)?;
    let outcome = compare(args, &system, &mut ours, &mut theirs);
    theirs.client.request("DELETE", &theirs.index, b"")?.successful()?;
    outcome
}

fn compare(args: &Args, system: &System, ours: &mut Side, theirs: &mut Side) -> Result<()> {
    let start =
        Timestamp::from_millis(std::time::UNIX_EPOCH.elapsed()?.as_millis() as i64) - DAY - DAY;
    let mut events = Events::new(1, args.documents, start);
    let mut copy = events.clone();
    eprintln!("loading");
    let mut node = Client::new(args.opensearch);
    let their_rates = theirs.load(&mut copy, args.documents as usize, || cpu_seconds(&mut node))?;
    let our_rates =
        ours.load(&mut events, args.documents as usize, || system.process.cpu_seconds())?;

    // Each refresh has other bounds, to the millisecond, so no cache of replies can help.
    let mut last = events.newest();
    let mut next_bound = || {
        last = last - panewise_model::Duration::from_millis(10_007);
        last
    };
    let mut raw = Vec::new();
    eprintln!("learning");
    wait_until("every panel is read from views", || {
        ours.refresh(next_bound())?;
        if raw.is_empty() {
            raw = ours.times.clone();
        }
        std::thread::sleep(Duration::from_millis(500));
        Ok(ours.from_views == SEARCH_PANELS.len())
    })?;
    system.process.settle()?;

    eprintln!("searching");
    let bounds =
        Vec::from_iter((0..WARM_UP_ROUNDS + usize::from(args.rounds)).map(|_| next_bound()));
    let (expected, found) = (theirs.time(&bounds)?, ours.time(&bounds)?);
    ensure!(ours.from_views == SEARCH_PANELS.len(), "a panel is no longer read from views");
    for (panel, (found, expected)) in SEARCH_PANELS.iter().cycle().zip(found.iter().zip(&expected))
    {
        let error = if panel.error > 0.0 { panel.error + THEIR_ERROR } else { 0.0 };
        compare_searches(found, expected, error)
            .map_err(Error::msg)
            .with_context(|| format!("{} disagrees", panel.name))?;
    }

    let columns =
        [("OpenSearch", &theirs.times[..]), ("no views", &raw), ("Panewise", &ours.times)];
    print_medians(&SEARCH_PANELS.map(|panel| panel.name), &columns);
    println!();
    let rates =
        ["a CPU-second", "a second"].into_iter().zip(their_rates.into_iter().zip(our_rates));
    for (unit, (theirs, ours)) in rates.clone() {
        println!("Documents {unit} by _bulk: OpenSearch {theirs:.0}, Panewise {ours:.0}");
    }
    print_query_targets(&[("Panewise", "OpenSearch", 50.0)], &columns);
    for (unit, (theirs, ours)) in rates {
        print_target(&format!("_bulk {unit}, Panewise against OpenSearch"), ours / theirs, 10.0);
    }
    Ok(())
}

impl Side {
    fn new(mut client: Client, index: String) -> Result<Self> {
        let types = [
            ("ts", "date"),
            ("region", "keyword"),
            ("service", "keyword"),
            ("route", "keyword"),
            ("status", "short"),
            ("user_id", "integer"),
            ("latency", "double"),
            ("bytes", "integer"),
        ];
        let properties = Value::from_iter(types.map(|(name, kind)| (name, json!({"type": kind}))));
        let body = json!({"settings": {"number_of_shards": 1, "number_of_replicas": 0}, "mappings": {"properties": properties}});
        client.request("PUT", &index, body.to_string().as_bytes())?.successful()?;
        let times = vec![Vec::new(); SEARCH_PANELS.len()];
        Ok(Self { client, index, times, from_views: 0 })
    }

    fn post(&mut self, verb: &str, body: &[u8]) -> Result<crate::client::Reply<'_>> {
        self.client.request("POST", &format!("{}/{verb}", self.index), body)
    }

    /// Returns the documents a CPU-second, with the background work that they cause, and those a
    /// second of waiting for replies.
    fn load(
        &mut self,
        events: &mut Events,
        documents: usize,
        mut cpu_seconds: impl FnMut() -> Result<f64>,
    ) -> Result<[f64; 2]> {
        let (before, mut waited) = (cpu_seconds()?, Duration::ZERO);
        for first in (0..documents).step_by(BULK_DOCUMENTS) {
            let body = bulk(&events.next_batch(BULK_DOCUMENTS.min(documents - first))?)?;
            let reply = self.post("_bulk", body.as_bytes())?;
            let (elapsed, text) = (reply.elapsed, reply.text()?);
            ensure!(text.contains(r#""errors":false"#), "{text:.500}");
            waited += elapsed;
        }
        self.post("_refresh", b"")?.successful()?;
        settle(&mut cpu_seconds)?;
        Ok([cpu_seconds()? - before, waited.as_secs_f64()]
            .map(|seconds| documents as f64 / seconds))
    }

    /// Each panel's `aggregations`.
    fn refresh(&mut self, last: Timestamp) -> Result<Vec<Value>> {
        self.from_views = 0;
        let mut answers = Vec::new();
        for (position, panel) in SEARCH_PANELS.iter().enumerate() {
            let reply = self.post("_search", panel.until(last).to_string().as_bytes())?;
            answers.push(reply.json()?["aggregations"].take());
            let (elapsed, is_served) =
                (reply.elapsed, reply.route.is_some_and(|route| route != "raw"));
            self.times[position].push(elapsed);
            self.from_views += usize::from(is_served);
        }
        Ok(answers)
    }

    fn time(&mut self, bounds: &[Timestamp]) -> Result<Vec<Value>> {
        let mut answers = Vec::new();
        for (round, last) in bounds.iter().enumerate() {
            if round == WARM_UP_ROUNDS {
                self.times.iter_mut().for_each(Vec::clear);
            }
            answers.extend(self.refresh(*last)?);
        }
        Ok(answers)
    }
}

/// As OpenSearch's only node accounts for itself.
fn cpu_seconds(node: &mut Client) -> Result<f64> {
    let stats = node.get("/_nodes/stats/process", &[])?.json()?;
    let node = stats["nodes"].as_object().and_then(|nodes| nodes.values().next());
    let millis = node.and_then(|node| node["process"]["cpu"]["total_in_millis"].as_f64());
    Ok(millis.context("OpenSearch does not tell its CPU time")? / 1e3)
}

/// No generated text needs escaping.
fn bulk(batch: &RecordBatch) -> Result<String> {
    let (options, mut body) = (FormatOptions::default(), String::new());
    let columns = batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    for row in 0..batch.num_rows() {
        let members = batch.schema_ref().fields().iter().zip(&columns).map(|(field, column)| {
            let quote = if field.data_type().is_numeric() { "" } else { "\"" };
            format!("\"{}\":{quote}{}{quote}", field.name(), column.value(row))
        });
        body += &format!("{{\"index\":{{}}}}\n{{{}}}\n", Vec::from_iter(members).join(","));
    }
    Ok(body)
}
