//! The `demo` command: dashboards' panels with and without views, then live data.

mod comparison;
#[cfg(feature = "sql")]
mod events;
mod metrics;
mod viewers;

use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use miette::IntoDiagnostic;
use panewise_model::Timestamp;

use crate::http::{self, Server, Shutdown};
use crate::service::Service;
use crate::synthetic::dashboard_workload;
use crate::workload::WorkloadText;

const SEED: u64 = 1;
const FEED_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    http: http::Options,
}

/// Generated data that starts in the past, and the panels that watch it.
trait Scene: Send {
    /// What its history holds.
    fn describe(&self) -> String;
    /// How many writes would bring it up to `now`.
    fn writes_due(&self, now: Timestamp) -> u64;
    fn write(&mut self, now: Timestamp, services: &[&Service]) -> miette::Result<()>;
    fn compare(&self, raw: &Service, accelerated: &Service) -> miette::Result<()>;
    /// Commands for the reader to try.
    fn examples(&self, address: SocketAddr) -> Vec<String>;
}

pub fn run(args: Args) -> miette::Result<()> {
    let server = Server::bind(&args.http)?;
    let shutdown = server.shutdown();
    let dir = tempfile::Builder::new().prefix("panewise-demo-").tempdir().into_diagnostic()?;
    let text = dashboard_workload();
    #[cfg(feature = "sql")]
    let text =
        crate::synthetic::add_searches(&crate::synthetic::add_events(&text, events::ROWS_A_DAY));
    let workload = WorkloadText { file_name: "demo.yaml".to_owned(), text };
    let service = Service::open(&dir.path().join("accelerated"), Some(workload))?;
    let now = service.engine.now();
    let mut scenes: Vec<Box<dyn Scene>> = vec![
        Box::new(metrics::Metrics::until(now)),
        #[cfg(feature = "sql")]
        Box::new(events::Requests::until(now)?),
    ];
    if cfg!(debug_assertions) {
        println!("This is a debug build with little data; a release build shows the real speed.");
    }
    for scene in &mut scenes {
        let raw_dir = tempfile::tempdir_in(dir.path()).into_diagnostic()?;
        let raw = Service::open(raw_dir.path(), None)?;
        for (name, definition) in service.engine.tables() {
            raw.engine.create_table(&name, definition).into_diagnostic()?;
        }
        load_history(&mut **scene, [&raw, &service], &shutdown)?;
        if shutdown.is_requested() {
            return Ok(());
        }
        scene.compare(&raw, &service)?;
    }
    // The comparison was no dashboard's.
    service.activity.clear();

    let (address, url) = (server.address(), server.url());
    let examples: Vec<_> = scenes.iter().flat_map(|scene| scene.examples(address)).collect();
    println!(
        "\nListening on {url}\n\
         Open that address for the console. New data keeps coming, and dashboards keep asking.\n\
         It is also a Prometheus data source, or try:\n\n  {}\n\n\
         Ctrl-C stops the demo and removes its data.",
        examples.join("\n  ")
    );
    std::thread::scope(|scope| {
        let (_running, feeding) = mpsc::channel();
        let service = &service;
        scope.spawn(move || feed(scenes, service, &feeding));
        let (_running, watching) = mpsc::channel();
        scope.spawn(move || {
            if let Err(error) = viewers::watch(service, &watching) {
                tracing::error!("the demo's dashboards have stopped: {error}");
            }
        });
        server.run(service, Default::default())
    })
}

fn load_history(
    scene: &mut dyn Scene,
    services: [&Service; 2],
    stop: &Shutdown,
) -> miette::Result<()> {
    println!("\nLoading {} into two engines, one with views and one without.", scene.describe());
    let style = ProgressStyle::with_template("{wide_bar} {percent}%").into_diagnostic()?;
    let now = services[0].engine.now();
    let writes = scene.writes_due(now);
    let progress = ProgressBar::new(writes).with_style(style);
    for _ in (0..writes).take_while(|_| !stop.is_requested()) {
        scene.write(now, &services)?;
        progress.inc(1);
    }
    progress.finish_and_clear();
    services.iter().try_for_each(|service| service.engine.maintain()).into_diagnostic()
}

/// Keeps the scenes up with the wall clock until the other end of `running` is dropped.
fn feed(mut scenes: Vec<Box<dyn Scene>>, service: &Service, running: &Receiver<()>) {
    while running.recv_timeout(FEED_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let now = service.engine.now();
        for scene in scenes.iter_mut().filter(|scene| scene.writes_due(now) > 0) {
            if let Err(error) = scene.write(now, &[service]) {
                tracing::error!("generated data was lost: {error}");
            }
        }
    }
}
