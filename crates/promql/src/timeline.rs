//! When each part of a query is evaluated, given the steps of a request.

use panewise_model::{Duration, Grid, Schedule, Span, Steps, Timestamp, Window};

use crate::Failure;

const MAX_STEPS: usize = 5_000_000;

/// The `@` modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum At {
    Start,
    End,
    Time(Timestamp),
}

impl At {
    pub fn time(self, request: Steps) -> Timestamp {
        match self {
            Self::Start => request.first,
            Self::End => request.last(),
            Self::Time(time) => time,
        }
    }
}

/// The `[length] offset … @ …` of a selector or a subquery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reach {
    pub length: Duration,
    pub offset: Duration,
    pub at: Option<At>,
}

impl Reach {
    pub fn window(self, time: Timestamp, request: Steps) -> Span {
        let time = self.at.map_or(time, |at| at.time(request));
        Window::trailing(self.length, self.offset).at(time)
    }

    /// Everything that the windows of `steps` lie in.
    pub fn span(self, steps: Steps, request: Steps) -> Span {
        self.window(steps.first, request).hull(self.window(steps.last(), request))
    }

    /// The multiples of `step` at which a subquery runs; `None` if its windows hold none.
    pub fn subquery_steps(self, step: Duration, steps: Steps, request: Steps) -> Option<Steps> {
        let span = self.span(steps, request);
        let grid = Grid::new(step, Duration::ZERO);
        let inner = Steps::between(grid.point(grid.next_slot(span.start)), span.last(), step);
        (inner.count > 0).then_some(inner)
    }
}

/// A construct that evaluates what it encloses at other times than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    Pin(At),
    Subquery { reach: Reach, step: Duration },
}

/// The shifts around a part of a query, outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Timeline(pub Vec<Shift>);

impl Timeline {
    /// `None` if the part is never evaluated.
    pub fn steps(&self, request: Steps) -> Result<Option<Steps>, Failure> {
        let steps = self.0.iter().try_fold(request, |steps, shift| match *shift {
            Shift::Pin(at) => Some(Steps::at(at.time(request))),
            Shift::Subquery { reach, step } => reach.subquery_steps(step, steps, request),
        });
        steps.map(bounded).transpose()
    }

    pub fn schedule(&self, request: Schedule) -> Schedule {
        match self.0.last() {
            None | Some(Shift::Pin(At::Start | At::End)) => request,
            Some(Shift::Pin(At::Time(time))) => Schedule::Once(*time),
            Some(Shift::Subquery { step, .. }) => Schedule::Every(Grid::new(*step, Duration::ZERO)),
        }
    }
}

pub fn bounded(steps: Steps) -> Result<Steps, Failure> {
    if steps.count > MAX_STEPS {
        return Err(Failure::TooManySteps { limit: MAX_STEPS });
    }
    Ok(steps)
}
