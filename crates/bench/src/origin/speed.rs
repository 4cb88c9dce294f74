//! How much faster a live dashboard refreshes, and what that costs the origin.

use std::thread::sleep;
use std::time::{Duration as Elapsed, Instant};

use anyhow::Result;
use panewise_model::Duration;

use super::board::{Board, Load};
use super::check::until_served;
use super::live::Live;
use super::{Args, counter, front_of};
use crate::client::Client;
use crate::programs::Programs;
use crate::report::{median_millis, print_medians, print_query_targets, print_target};
use crate::system::System;

const HISTORY: Duration = Duration::from_mins(65);
/// Ten viewers who each refresh every 30 s.
pub const BUSY: Elapsed = Elapsed::from_secs(3);
const OCCASIONAL: Elapsed = Elapsed::from_secs(90);
const SCRAPES_ALONE: Elapsed = Elapsed::from_secs(30);

/// Starts a load at each interval, and waits out the last.
pub fn watch(
    board: &Board,
    client: &mut Client,
    loads: u32,
    interval: Elapsed,
) -> Result<Vec<Load>> {
    let started = Instant::now();
    let load = |number| {
        let load = board.load(client, None);
        sleep((interval * number).saturating_sub(started.elapsed()));
        load
    };
    (1..=loads).map(load).collect()
}

pub fn run(args: &Args, size: usize, programs: &Programs) -> Result<()> {
    let (board, origin) = (Board::of(args)?, System::prometheus(programs, "")?);
    eprintln!("Loading {HISTORY} into Prometheus");
    let live = Live::start(&origin, args, args.seed, size, HISTORY)?;
    let cpu_before = origin.process.cpu_seconds()?;
    sleep(SCRAPES_ALONE);
    let ingest_share = (origin.process.cpu_seconds()? - cpu_before) / SCRAPES_ALONE.as_secs_f64();
    // The loads, and the origin's CPU seconds for each, without what its ingest takes.
    let measure = |system: &System, loads, interval| {
        let (started, cpu_before) = (Instant::now(), origin.process.cpu_seconds()?);
        let watched = watch(&board, &mut system.client(), loads, interval)?;
        let cpu = origin.process.cpu_seconds()?
            - cpu_before
            - ingest_share * started.elapsed().as_secs_f64();
        anyhow::Ok((watched, cpu / f64::from(loads)))
    };

    eprintln!("Asking Prometheus directly");
    let (direct, direct_cpu) = measure(&origin, 3, Elapsed::ZERO)?;
    let front = front_of(&[&origin], programs)?;
    let added_millis = forwarding_millis(&front, &origin)?;
    until_served("Learning", &board, &front, None)?;
    eprintln!("Ten viewers");
    watch(&board, &mut front.client(), 10, BUSY)?;
    let loads = (args.watch.secs_f64() / BUSY.as_secs_f64()).ceil() as u32;
    let (busy, busy_cpu) = measure(&front, loads, BUSY)?;
    board.load(&mut front.client(), Some((&mut origin.client(), &live)))?;
    drop(front);
    eprintln!("One occasional viewer");
    let front = front_of(&[&origin], programs)?;
    let (_, occasional_cpu) = measure(&front, 3, OCCASIONAL)?;

    let by_panel = |loads: &[Load]| {
        Vec::from_iter(
            (0..board.0.len())
                .map(|panel| Vec::from_iter(loads.iter().map(|load| load.times[panel]))),
        )
    };
    let (direct_times, busy_times) = (by_panel(&direct), by_panel(&busy));
    let columns = [("Prometheus", &direct_times[..]), ("Panewise", &busy_times[..])];
    print_medians(&Vec::from_iter(board.0.iter().map(|panel| panel.name.as_str())), &columns);
    print_query_targets(&[("Panewise", "Prometheus", 100.0)], &columns);
    print_target("Origin's CPU a refresh, ten viewers", direct_cpu / busy_cpu, 10.0);
    print_target("Origin's CPU a refresh, one occasional viewer", direct_cpu / occasional_cpu, 1.0);
    let forwarded: usize = busy.iter().map(|load| load.forwarded.len()).sum();
    println!(
        "\nCPU seconds a refresh: {direct_cpu:.2} directly, {busy_cpu:.2} with ten viewers, {occasional_cpu:.2} with one"
    );
    println!("Forwarded with ten viewers: {forwarded} of {} requests", busy.len() * board.0.len());
    let (fetches, audits) = (counter(&front, "fetches_total")?, counter(&front, "audits_total")?);
    println!("For the occasional viewer: {fetches} fetches and {audits} audits");
    println!("Forwarding adds {added_millis:.2} ms");
    Ok(())
}

/// The difference of the medians for a query that costs the origin nothing.
fn forwarding_millis(front: &System, origin: &System) -> Result<f64> {
    let mut sides = [front, origin].map(|system| (system.client(), Vec::new()));
    for _ in 0..1_000 {
        for (client, times) in &mut sides {
            let reply = client.get("/api/v1/query", &[("query", "1")])?;
            times.push(reply.successful().and(Ok(reply.elapsed))?);
        }
    }
    Ok(median_millis(&sides[0].1) - median_millis(&sides[1].1))
}
