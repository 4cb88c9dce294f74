//! Random series, queries and times: Panewise, with views and without, must equal Prometheus.

mod native;
mod queries;
mod series;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use panewise::answer::TOLERANCE;
use panewise_engine::{Clock, SystemClock};
use panewise_model::{Duration, Grid, Span, Steps};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use self::queries::Declared;
use crate::client::{Client, Reply};
use crate::programs::Programs;
use crate::system::System;

const PROMETHEUS_CONFIG: &str = "storage: {tsdb: {out_of_order_time_window: 1d}}";
const HISTORY: Duration = Duration::from_mins(30);
/// Queries run after each part of the writes, so that late samples change what was already read.
const STAGES: usize = 3;
/// Of the requests that keep to their declared schedule. Below it, views are hardly tested.
const LEAST_SUMMARY_SHARE: f64 = 0.5;
const MISMATCHES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The seed of the first trial; each further trial takes the next number
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 8)]
    trials: u32,
    /// Queries in each trial's workload
    #[arg(long, default_value_t = 30)]
    queries: usize,
}

#[derive(Default)]
struct Tally {
    requests: usize,
    not_empty: usize,
    annotated: usize,
    scheduled: usize,
    scheduled_from_summaries: usize,
    mismatches: usize,
}

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let mut tally = Tally::default();
    for seed in (0..args.trials).map(|trial| args.seed.wrapping_add(trial.into())) {
        trial(seed, args.queries, programs, &mut tally).with_context(|| format!("seed {seed}"))?;
    }
    let Tally { requests, not_empty, annotated, scheduled, scheduled_from_summaries, mismatches } =
        tally;
    println!(
        "{requests} requests, {not_empty} with a result, {annotated} with warnings or infos, \
         {mismatches} mismatches; {scheduled_from_summaries} of the {scheduled} on schedule had route summary"
    );
    ensure!(mismatches == 0, "Panewise disagrees with Prometheus");
    ensure!(2 * not_empty > requests, "too few answers had a result to compare");
    let share = scheduled_from_summaries as f64 / scheduled as f64;
    ensure!(share >= LEAST_SUMMARY_SHARE, "too few answers came from views");
    Ok(())
}

fn trial(seed: u64, query_count: usize, programs: &Programs, tally: &mut Tally) -> Result<()> {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    // On a round hour, every grid meets the samples in the same way whenever a seed is run.
    let hours = Grid::new(Duration::from_mins(60), Duration::ZERO);
    let start = hours.floor(SystemClock.now() - HISTORY * 2);
    let requests = series::requests(Span::new(start, start + HISTORY), random);
    let declared: Vec<_> = (0..query_count).map(|_| Declared::random(random)).collect();
    let workload = queries::workload(&declared, random);

    let prometheus = System::prometheus_with(
        programs,
        PROMETHEUS_CONFIG,
        &["--enable-feature=native-histograms"],
    )?;
    let without_views = System::panewise(programs, "")?;
    // Views that come only with the crash must be backfilled.
    let has_views_at_first = random.random_bool(0.7);
    let mut with_views =
        System::panewise(programs, if has_views_at_first { &workload } else { "" })?;

    for (stage, requests) in requests.chunks(requests.len().div_ceil(STAGES)).enumerate() {
        let mut written = Span::new(start, start);
        for system in [&prometheus, &without_views, &with_views] {
            let mut client = system.client();
            for (sent, body) in requests {
                client.write(body).with_context(|| format!("writing at {sent}"))?;
                written.end = (*sent).min(start + HISTORY);
            }
        }
        if (stage == 0 && !has_views_at_first) || random.random_bool(0.2) {
            with_views.crash_into(&workload)?;
        }
        let mut clients = [&prometheus, &without_views, &with_views].map(System::client);
        for query in &declared {
            for (steps, is_scheduled) in query.random_requests(written, random) {
                let from_summaries = ask(&mut clients, seed, &query.promql, steps, tally)?;
                tally.scheduled += usize::from(is_scheduled);
                tally.scheduled_from_summaries += usize::from(is_scheduled && from_summaries);
            }
        }
    }
    Ok(())
}

/// Counts and shows any mismatch, and tells whether the views alone gave their side's answer.
fn ask(
    [prometheus, without_views, with_views]: &mut [Client; 3],
    seed: u64,
    promql: &str,
    steps: Steps,
    tally: &mut Tally,
) -> Result<bool> {
    let reply = prometheus.query(promql, steps, &[])?;
    let expected = reply.answer().with_context(|| format!("Prometheus refuses {promql}"))?;
    let expected_annotations = annotations(&reply)?;
    tally.annotated += usize::from(!expected_annotations.is_empty());
    tally.requests += 1;
    tally.not_empty += usize::from(!expected.0.is_empty());
    let mut check = |side: &str, reply: &Reply<'_>| {
        let outcome = reply.answer().and_then(|found| {
            found.compare(&expected, TOLERANCE)?;
            let found = annotations(reply)?;
            ensure!(found == expected_annotations, "{found:?}, not {expected_annotations:?}");
            Ok(())
        });
        let Err(mismatch) = outcome else { return };
        tally.mismatches += 1;
        if tally.mismatches <= MISMATCHES_SHOWN {
            let Steps { first, step, count } = steps;
            println!("seed {seed}, {side}, {count} points from {first} by {step}: {promql}");
            println!("    {mismatch}");
        }
    };
    check("without views", &without_views.query(promql, steps, &[])?);
    let reply = with_views.query(promql, steps, &[])?;
    check("with views", &reply);
    Ok(reply.is_from_summaries())
}

/// The warnings and infos. Prometheus 3.5 lacks one of them, and still spells out an empty name.
fn annotations(reply: &Reply<'_>) -> Result<BTreeSet<String>> {
    let envelope = reply.json()?;
    let lists = ["warnings", "infos"].into_iter().filter_map(|field| envelope[field].as_array());
    let lines = lists.flatten().filter_map(|line| line.as_str());
    let lines = lines.filter(|line| !line.contains("conflicting counter resets"));
    Ok(lines.map(|line| line.replace(r#" for metric name """#, "")).collect())
}

fn pick<T: Copy>(choices: &[T], random: &mut impl rand::Rng) -> T {
    choices[random.random_range(..choices.len())]
}
