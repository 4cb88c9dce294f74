//! Every answer equals the origin's, whatever happens to either side.

use std::thread::sleep;
use std::time::{Duration as Elapsed, Instant};

use anyhow::{Context, Result, ensure};
use panewise_model::Duration;

use super::board::Board;
use super::live::Live;
use super::{Args, counter, front_of};
use crate::programs::Programs;
use crate::system::System;

const HISTORY: Duration = Duration::from_mins(65);
/// A cheap panel may never pay for its upkeep, so after this long most panels are enough.
const PATIENCE: Elapsed = Elapsed::from_secs(75);
const LONGEST_STAGE: Elapsed = Elapsed::from_secs(300);

/// Loads the board until views have answered every range panel in each of two loads.
pub fn until_served(
    stage: &str,
    board: &Board,
    front: &System,
    origin: Option<(&System, &Live)>,
) -> Result<()> {
    let (mut client, mut origin) =
        (front.client(), origin.map(|(system, live)| (system.client(), live)));
    let (started, mut served_after) = (Instant::now(), None);
    for loads in 1.. {
        let origin = origin.as_mut().map(|(client, live)| (client, *live));
        let began = started.elapsed();
        let forwarded =
            board.load(&mut client, origin).with_context(|| stage.to_owned())?.forwarded;
        match served_after {
            Some((after, loads)) if forwarded.is_empty() => {
                println!("{stage:<28} all from views after {after:>5.1} s, at load {loads}");
                break;
            }
            _ if started.elapsed() > PATIENCE
                && (1..=board.0.len() / 4).contains(&forwarded.len()) =>
            {
                println!("{stage:<28} all from views but {}", forwarded.join(", "));
                break;
            }
            _ => served_after = forwarded.is_empty().then_some((began.as_secs_f64(), loads)),
        }
        ensure!(
            started.elapsed() < LONGEST_STAGE,
            "{stage}: still forwarded: {}\n{}",
            forwarded.join(", "),
            front.process.log()?
        );
        sleep(Elapsed::from_secs(1));
    }
    Ok(())
}

pub fn run(args: &Args, size: usize, programs: &Programs) -> Result<()> {
    let board = Board::of(args)?;
    let (mut first, mut second) =
        (System::prometheus(programs, "")?, System::prometheus(programs, "")?);
    let first_live = Live::start(&first, args, args.seed, size, HISTORY)?;
    let second_live = Live::start(&second, args, args.seed + 1, size, HISTORY)?;
    let mut front = front_of(&[&first, &second], programs)?;
    println!("{} panels, each compared with the origin at every load", board.0.len());

    let of_first = Some((&first, &first_live));
    until_served("Learning", &board, &front, of_first)?;
    until_served("Another value of a variable", &board.with_other_variable(), &front, of_first)?;
    let zoomed = board.zoomed(Duration::from_mins(360), Duration::from_mins(1));
    until_served("A zoom", &zoomed, &front, of_first)?;
    ensure_no_mismatch(&front)?;
    front.restart_into("")?;
    until_served("Panewise restarts", &board, &front, of_first)?;

    // Alone with one replica, or the other would take over.
    let alone = front_of(&[&second], programs)?;
    until_served("Learning again", &board, &alone, Some((&second, &second_live)))?;
    first.process.kill()?;
    // Until the failure is noticed, answers are still the first replica's, within their bound.
    board.load(&mut front.client(), None).map(drop)?;
    sleep(Elapsed::from_secs(2));
    until_served("A failover", &board, &front, Some((&second, &second_live)))?;
    ensure_no_mismatch(&front)?;
    second.restart_into("")?;
    until_served("Prometheus restarts", &board, &alone, Some((&second, &second_live)))?;
    ensure_no_mismatch(&alone)
}

fn ensure_no_mismatch(front: &System) -> Result<()> {
    let (audits, mismatches) =
        (counter(front, "audits_total")?, counter(front, "mismatches_total")?);
    ensure!(audits > 0.0 && mismatches == 0.0, "{mismatches} of {audits} audits found a mismatch");
    Ok(())
}
