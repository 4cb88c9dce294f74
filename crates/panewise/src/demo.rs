//! The `demo` command: a dashboard's panels with and without views, then live data.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use miette::{IntoDiagnostic, ensure};
use panewise_engine::{Batch, Engine, Route};
use panewise_model::Steps;

use crate::answer::{Answer, TOLERANCE};
use crate::http::{self, Server, Shutdown};
use crate::service::{Service, WorkloadText};
use crate::synthetic::{
    Fleet, PANEL_RANGE, PANELS, Panel, SCRAPE_INTERVAL, WARM_UP, dashboard_steps,
    dashboard_workload,
};

const SEED: u64 = 1;
/// As many as two cores load and query in a few seconds.
const INSTANCES: usize = if cfg!(debug_assertions) { 6 } else { 300 };
const TIMINGS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    http: http::Options,
}

pub fn run(args: Args) -> miette::Result<()> {
    let server = Server::bind(&args.http)?;
    let shutdown = server.shutdown();
    let dir = tempfile::Builder::new().prefix("panewise-demo-").tempdir().into_diagnostic()?;
    let workload = WorkloadText { file_name: "demo.yaml".to_owned(), text: dashboard_workload() };
    let service = Service::open(&dir.path().join("accelerated"), Some(workload))?;
    let mut fleet = Fleet::new(SEED, INSTANCES, service.engine.now() - PANEL_RANGE - WARM_UP);
    {
        let raw_dir = tempfile::tempdir_in(dir.path()).into_diagnostic()?;
        let raw = Service::open(raw_dir.path(), None)?;
        load_history(&mut fleet, [&*raw.engine, &*service.engine], &shutdown)?;
        if shutdown.is_requested() {
            return Ok(());
        }
        compare_panels(&raw, &service, dashboard_steps(fleet.clock()))?;
    }

    let address = server.address();
    let Panel { name, promql } = PANELS[0];
    println!(
        "\nListening on http://{address}\n\
         New samples keep coming. Use that address as a Prometheus data source, or try:\n\n  \
         curl -i http://{address}/api/v1/query --data-urlencode 'query={promql}'\n  \
         curl -i http://{address}/panewise/v1/queries/{name}\n\n\
         Ctrl-C stops the demo and removes its data."
    );
    std::thread::scope(|scope| {
        let (_running, feeding) = mpsc::channel();
        let fed = Arc::clone(&service);
        scope.spawn(move || feed(fleet, &fed.engine, &feeding));
        server.run(&service)
    })
}

fn is_due(fleet: &Fleet, engine: &Engine) -> bool {
    fleet.clock() + SCRAPE_INTERVAL <= engine.now()
}

fn scrape_into(fleet: &mut Fleet, engines: &[&Engine]) -> miette::Result<()> {
    for body in fleet.scrape(1).connections.into_iter().flatten() {
        for engine in engines {
            let batch = Batch::from_remote_write(body.clone()).into_diagnostic()?;
            engine.write(batch).into_diagnostic()?;
        }
    }
    Ok(())
}

fn load_history(fleet: &mut Fleet, engines: [&Engine; 2], stop: &Shutdown) -> miette::Result<()> {
    let history = PANEL_RANGE + WARM_UP;
    println!(
        "Loading {history} of {} series into two engines, one with views and one without.",
        HumanCount(fleet.series() as u64)
    );
    if cfg!(debug_assertions) {
        println!("This is a debug build with a small fleet; a release build shows the real speed.");
    }
    let style = ProgressStyle::with_template("{wide_bar} {percent}%").into_diagnostic()?;
    let scrapes = history.millis() / SCRAPE_INTERVAL.millis();
    let progress = ProgressBar::new(scrapes.unsigned_abs()).with_style(style);
    while is_due(fleet, engines[0]) && !stop.is_requested() {
        scrape_into(fleet, &engines)?;
        progress.inc(1);
    }
    progress.finish_and_clear();
    engines.iter().try_for_each(|engine| engine.maintain()).into_diagnostic()
}

fn compare_panels(raw: &Service, accelerated: &Service, steps: Steps) -> miette::Result<()> {
    println!(
        "\n{:<12} {:>11} {:>12} {:>8}  {:<8} answers",
        "panel", "raw", "accelerated", "ratio", "route"
    );
    let mut all_agree = true;
    for Panel { name, promql } in PANELS {
        let slow = measure(raw, promql, steps)?;
        let fast = measure(accelerated, promql, steps)?;
        let comparison = fast.answer.compare(&slow.answer, TOLERANCE);
        all_agree &= comparison.is_ok();
        println!(
            "{name:<12} {:>8.2} ms {:>9.2} ms {:>7.1}x  {:<8} {}",
            slow.millis,
            fast.millis,
            slow.millis / fast.millis,
            fast.route.as_str(),
            comparison.map_or_else(|cause| format!("DIFFER: {cause}"), |()| "agree".to_owned()),
        );
    }
    ensure!(all_agree, "the views gave a wrong answer, which is a bug in Panewise");
    Ok(())
}

struct Measured {
    /// The median time from the query's text to the reply's JSON.
    millis: f64,
    route: Route,
    answer: Answer,
}

fn measure(service: &Service, promql: &str, steps: Steps) -> miette::Result<Measured> {
    let (mut json, mut route, mut times) = (Vec::new(), Route::Raw, [Duration::ZERO; TIMINGS]);
    for time in &mut times {
        json.clear();
        let started = Instant::now();
        let query = service.promql.get(promql).into_diagnostic()?;
        let reply = query.range(&service.engine, steps).into_diagnostic()?;
        reply.write_json(&mut json);
        (*time, route) = (started.elapsed(), reply.route);
    }
    times.sort();
    let answer = Answer::from_data(&json).into_diagnostic()?;
    Ok(Measured { millis: times[TIMINGS / 2].as_secs_f64() * 1e3, route, answer })
}

/// Keeps the fleet up with the wall clock until the other end of `running` is dropped.
fn feed(mut fleet: Fleet, engine: &Engine, running: &Receiver<()>) {
    while running.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
        if is_due(&fleet, engine)
            && let Err(error) = scrape_into(&mut fleet, &[engine])
        {
            tracing::error!("a scrape was lost: {error}");
        }
    }
}
