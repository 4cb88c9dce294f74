//! How often a query is asked, and where its evaluation times lie.

use std::collections::VecDeque;

use panewise_model::{Duration, Grid, Schedule, Steps, Timestamp};
use serde::{Deserialize, Serialize};

const REMEMBERED: usize = 8;
/// Times that share only a finer grid are taken to share none.
const FINEST_INSTANT_GRID: Duration = Duration::from_secs(5);
/// Until a second round has seen the query.
const ASSUMED_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize)]
pub struct Rhythm {
    /// The latest rounds of learning that saw the query, with their sightings.
    rounds: VecDeque<(Timestamp, u32)>,
    /// The latest distinct times of an instant query.
    instants: VecDeque<Timestamp>,
    /// `None` for an instant query that comes at any time, as Grafana's do.
    pub grid: Option<Grid>,
    /// The longest so far; zero for an instant query.
    pub range: Duration,
}

impl Rhythm {
    pub fn note(&mut self, steps: Steps, sightings: u32, now: Timestamp) {
        match self.rounds.back_mut() {
            Some((round, seen)) if *round == now => *seen = seen.saturating_add(sightings),
            _ => remember(&mut self.rounds, (now, sightings)),
        }
        match steps.into() {
            Schedule::Every(grid) => {
                self.grid = Some(grid);
                // An aligned range gains and loses a point as it slides.
                let range = steps.last() - steps.first;
                if range > self.range + grid.step() || self.range == Duration::ZERO {
                    self.range = range;
                }
            }
            Schedule::Once(time) if !self.instants.contains(&time) => {
                remember(&mut self.instants, time);
                self.grid = self.instant_grid();
            }
            Schedule::Once(_) => {}
        }
    }

    /// The usual time between sightings. A median, so that a night's pause does not count.
    pub fn interval(&self) -> Duration {
        let pairs = self.rounds.iter().zip(self.rounds.iter().skip(1));
        let gaps = pairs.map(|((before, _), (after, seen))| (*after - *before, i64::from(*seen)));
        let mut gaps: Vec<_> = gaps.map(|(gap, seen)| gap.millis() / seen.max(1)).collect();
        gaps.sort_unstable();
        let median = gaps.get(gaps.len().saturating_sub(1) / 2);
        median.map_or(ASSUMED_INTERVAL, |millis| Duration::from_millis((*millis).max(1)))
    }

    /// The grid that is known stays while it fits, also among another asker's times.
    fn instant_grid(&self) -> Option<Grid> {
        let times = || self.instants.iter().rev().copied();
        let fits =
            |least| move |grid: &Grid| times().filter(|time| grid.contains(*time)).count() >= least;
        (self.grid.filter(fits(self.instants.len())))
            .or_else(|| grid_through(times()))
            .or_else(|| self.grid.filter(fits(3)))
            .or_else(|| grid_through(times().take(4)))
            .or_else(|| grid_through(times().step_by(2)))
    }
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == REMEMBERED {
        latest.pop_front();
    }
    latest.push_back(item);
}

/// The coarsest grid that holds three or more times.
fn grid_through(mut times: impl ExactSizeIterator<Item = Timestamp>) -> Option<Grid> {
    let first = times.next().filter(|_| times.len() >= 2)?;
    let step = times.fold(Duration::ZERO, |step, time| step.gcd(first - time));
    // A browser's timer may by chance be late by the same milliseconds twice.
    let is_deliberate = step >= FINEST_INSTANT_GRID && step.is_multiple_of(Duration::from_secs(1));
    is_deliberate.then(|| Grid::new(step, first - Timestamp::EPOCH))
}
