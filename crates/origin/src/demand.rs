//! How often one query is asked, for which times, and what it costs the origin.

use std::collections::VecDeque;

use panewise_model::{Duration, Steps, Timestamp};

use crate::freshness::{UNSETTLED, UNSETTLED_BOUND};

const MEMORY: Duration = Duration::from_mins(5);
const MOST_READS: usize = 64;
const FEWEST_READS: usize = 3;
/// A burst of reads is taken to be spread over this long.
const SHORTEST_SPREAD: Duration = Duration::from_secs(15);
/// History is rechecked each minute, which a viewer who comes less often would never make up for.
const LONGEST_INTERVAL: Duration = Duration::from_secs(75);
const SHORTEST_PAUSE: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Demand {
    /// When each came, oldest first.
    reads: VecDeque<(Timestamp, Steps)>,
    /// Of the latest requests that the origin answered.
    origin_secs: VecDeque<f64>,
}

impl Demand {
    pub fn note_read(&mut self, now: Timestamp, steps: Steps) {
        if self.reads.len() == MOST_READS {
            self.reads.pop_front();
        }
        self.reads.push_back((now, steps));
    }

    pub fn note_origin_time(&mut self, secs: f64) {
        self.origin_secs.truncate(4);
        self.origin_secs.push_front(secs);
    }

    /// The least, since the others also waited for their turn.
    pub fn origin_secs(&self) -> Option<f64> {
        self.origin_secs.iter().copied().reduce(f64::min)
    }

    /// Says whether any read is left.
    pub fn forget_old(&mut self, now: Timestamp) -> bool {
        self.reads.retain(|(time, _)| now - *time <= MEMORY);
        !self.reads.is_empty()
    }

    pub fn reads_per_second(&self, now: Timestamp) -> f64 {
        let spread = |(first, _): &(Timestamp, Steps)| (now - *first).max(SHORTEST_SPREAD);
        self.reads
            .front()
            .map_or(0.0, |first| (self.reads.len() - 1) as f64 / spread(first).secs_f64())
    }

    /// Whether it has come often enough to be expected again, and is not overdue.
    pub fn repeats(&self, now: Timestamp) -> bool {
        let Some(((first, _), (last, _))) = self.reads.front().zip(self.reads.back()) else {
            return false;
        };
        let gaps = self.reads.len() as i64 - 1;
        let is_frequent = |(since, _): &(Timestamp, Steps)| {
            *last - *since <= LONGEST_INTERVAL * (FEWEST_READS as i64 - 1)
        };
        self.reads.iter().nth_back(FEWEST_READS - 1).is_some_and(is_frequent)
            && ((now - *last) * gaps <= (*last - *first) * 2 || now - *last <= SHORTEST_PAUSE)
    }

    /// The steps that requests will ask for until the next fetch, if they go on as they did.
    pub fn expected(&self, now: Timestamp) -> Vec<Steps> {
        let mut expected: Vec<Steps> = Vec::new();
        let last_read = self.reads.back().map_or(now, |(time, _)| *time);
        let current =
            self.reads.iter().rev().take_while(|(time, _)| last_read - *time <= UNSETTLED);
        for (time, steps) in current {
            let follows_the_clock = *time - steps.last() <= steps.step + UNSETTLED;
            let moved = (now - *time).min(now - steps.last()).max(Duration::ZERO);
            let whole_steps =
                |length: Duration| steps.step * (length.micros() / steps.step.micros());
            let steps = if follows_the_clock {
                let last = now + UNSETTLED_BOUND + (steps.last() - *time).max(Duration::ZERO);
                Steps::between(steps.first + whole_steps(moved) - steps.step, last, steps.step)
            } else {
                *steps
            };
            let holds = |wide: &Steps| wide.first <= steps.first && steps.last() <= wide.last();
            if !expected.iter().any(holds) {
                expected.push(steps);
            }
        }
        expected
    }
}
