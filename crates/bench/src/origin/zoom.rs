//! What the first sight of a range costs: on a new server, and on one whose dashboard is busy.

use anyhow::Result;
use panewise_model::Duration;

use super::board::Board;
use super::check::until_served;
use super::live::Live;
use super::speed::{BUSY, watch};
use super::{Args, front_of};
use crate::programs::Programs;
use crate::system::System;

const HOUR: Duration = Duration::from_mins(60);
/// With the step in seconds that Grafana picks for a panel 1,000 pixels wide.
const RANGES: [(i64, i64); 3] = [(1, 15), (24, 60), (7 * 24, 600)];

pub fn run(args: &Args, size: usize, programs: &Programs) -> Result<()> {
    let (board, origin) = (Board::of(args)?, System::prometheus(programs, "")?);
    eprintln!("Loading a week into Prometheus");
    let live = Live::start(&origin, args, args.seed, size, HOUR * (7 * 24 + 1))?;
    origin.process.settle()?;
    let boards = RANGES.map(|(hours, secs)| board.zoomed(HOUR * hours, Duration::from_secs(secs)));
    let time = |board: &Board, system: &System| {
        let load = board.load(&mut system.client(), None)?;
        anyhow::Ok((
            load.times.iter().sum::<std::time::Duration>().as_secs_f64() * 1e3,
            load.forwarded.len(),
        ))
    };
    // The first zoom to an hour starts from the day, and the others from the hour.
    let mut first_zooms = Vec::new();
    for (from, others) in [(1, &boards[..1]), (0, &boards[1..])] {
        let front = front_of(&[&origin], programs)?;
        until_served("Learning", &boards[from], &front, None)?;
        watch(
            &boards[from],
            &mut front.client(),
            (args.watch.secs_f64() / BUSY.as_secs_f64()) as u32,
            BUSY,
        )?;
        for board in others {
            first_zooms.push(time(board, &front)?);
            board.load(&mut front.client(), Some((&mut origin.client(), &live)))?;
        }
    }

    let mut rows = Vec::new();
    for ((hours, _), (board, (zoom, forwarded))) in
        RANGES.into_iter().zip(boards.iter().zip(first_zooms))
    {
        let front = front_of(&[&origin], programs)?;
        let (direct, first) = (time(board, &origin)?.0, time(board, &front)?.0);
        until_served("Learning", board, &front, None)?;
        let (range, learned) = ((HOUR * hours).to_string(), time(board, &front)?.0);
        rows.push(format!(
            "{range:<8}{direct:>12.1}{first:>12.1}{zoom:>12.1}{forwarded:>12}{learned:>12.1}"
        ));
    }
    println!(
        "\nms a page  Prometheus  first load  first zoom   forwarded     learned\n{}",
        rows.join("\n")
    );
    Ok(())
}
