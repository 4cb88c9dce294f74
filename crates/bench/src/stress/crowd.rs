//! How much slower the slowest answers to fifty clients are while samples come as fast as they can.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use panewise::synthetic::{PANELS, dashboard_steps, dashboard_workload};
use panewise_model::Timestamp;

use super::shape::Shape;
use super::{Args, CONNECTIONS};
use crate::client::send;
use crate::programs::Programs;
use crate::report::print_table;
use crate::system::System;

const CLIENTS: u32 = 50;
/// For each of the two paces.
const SCRAPES: usize = 100;
const IDLE_TIME: Duration = Duration::from_secs(4);
const PACES: [(&str, Duration); 2] =
    [("each 100 ms", Duration::from_millis(100)), ("without a pause", Duration::ZERO)];

pub fn run(args: &Args, programs: &Programs) -> Result<()> {
    let load = Shape::HOUR.generate(args, 2 * SCRAPES as u16);
    let system = System::panewise(programs, &dashboard_workload())?;
    eprintln!("Panewise (process {}): {} samples", system.process.id(), load.samples);
    let mut writers = [(); CONNECTIONS].map(|()| system.client());
    load.history.iter().try_for_each(|scrapes| send(&mut writers, scrapes))?;
    system.process.settle()?;
    let newest = AtomicI64::new(load.history[load.history.len() - 1].end.millis());

    let (mut idle, mut busy) = (Vec::new(), Vec::new());
    for ((pace, pause), live) in PACES.into_iter().zip(load.live.chunks(SCRAPES)) {
        let rest = || {
            std::thread::sleep(IDLE_TIME);
            Ok(())
        };
        idle.extend(figures(pace, beside_clients(&system, &newest, pause, rest)?));
        let started = Instant::now();
        let write = || {
            live.iter().try_for_each(|scrapes| {
                send(&mut writers, scrapes)?;
                newest.store(scrapes.end.millis(), Ordering::Relaxed);
                Ok(())
            })
        };
        busy.extend(figures(pace, beside_clients(&system, &newest, pause, write)?));
        let samples = load.samples / load.history.len() * SCRAPES;
        let rate = samples as f64 / started.elapsed().as_secs_f64();
        println!("Beside clients that ask {pace}, {:.2}M samples came a second", rate / 1e6);
    }
    print_table(&[("Idle", idle), ("During ingest", busy)]);
    Ok(())
}

/// The time of each request that they made during the `work`.
fn beside_clients(
    system: &System,
    newest: &AtomicI64,
    pause: Duration,
    work: impl FnOnce() -> Result<()>,
) -> Result<Vec<Duration>> {
    let is_done = AtomicBool::new(false);
    let ask = |number: u32| {
        let (mut client, mut times) = (system.client(), Vec::new());
        client.get("/-/ready", &[])?;
        std::thread::sleep(pause * number / CLIENTS);
        let panels = PANELS.iter().cycle().skip(number as usize);
        for panel in panels.take_while(|_| !is_done.load(Ordering::Relaxed)) {
            let end = Timestamp::from_millis(newest.load(Ordering::Relaxed));
            let reply = client.query(panel.promql, dashboard_steps(end), &[])?;
            reply.successful()?;
            times.push(reply.elapsed);
            std::thread::sleep(pause.saturating_sub(reply.elapsed));
        }
        anyhow::Ok(times)
    };
    std::thread::scope(|scope| {
        let clients = Vec::from_iter((0..CLIENTS).map(|number| scope.spawn(move || ask(number))));
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        let times = clients.into_iter().map(|it| it.join().map_err(|_| anyhow!("panicked"))?);
        outcome.and(times.collect::<Result<Vec<_>>>().map(|times| times.concat()))
    })
}

fn figures(pace: &str, mut times: Vec<Duration>) -> [(String, f64); 2] {
    times.sort();
    [50, 99].map(|percent| {
        let time = times.get(times.len() * percent / 100).copied().unwrap_or_default();
        (format!("Asking {pace}, p{percent}, ms"), time.as_secs_f64() * 1e3)
    })
}
