//! A pause in a view's upkeep, which doubles with each failure.

use panewise_model::{Duration, Timestamp};

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_mins(5);

#[derive(Clone, Copy)]
pub struct Backoff {
    pause: Duration,
    pub resumes: Timestamp,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { pause: Duration::ZERO, resumes: Timestamp::MIN }
    }
}

impl Backoff {
    pub fn is_paused(&self, now: Timestamp) -> bool {
        now < self.resumes
    }

    /// Whether the next failure would start afresh.
    pub fn is_long_over(&self, now: Timestamp) -> bool {
        now - self.resumes > LONGEST
    }

    /// Says whether it is the first in a row.
    pub fn fail(&mut self, now: Timestamp) -> bool {
        let last = if self.is_long_over(now) { Duration::ZERO } else { self.pause };
        self.pause = (last * 2).clamp(SHORTEST, LONGEST);
        self.resumes = self.resumes.max(now + self.pause);
        last == Duration::ZERO
    }

    pub fn succeed(&mut self) {
        self.pause = Duration::ZERO;
    }

    pub fn pause_longest(&mut self, now: Timestamp) {
        self.resumes = now + LONGEST;
    }
}
