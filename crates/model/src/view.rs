//! The definitions of the summaries that the engine keeps.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Duration, Filter, Grid, Keys, SeriesFunction, Source, Span, State, StateKind};

/// Which end of a pane holds the instant on its boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Closed {
    /// `[a, b)`, as buckets of rows are.
    Start,
    /// `(a, b]`, as windows of samples are.
    End,
}

/// How a view divides time into slots, each of which summarises one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Layout {
    /// Tumbling windows, anchored at the epoch. They merge across keys and across time.
    Panes { width: Duration, closed: Closed },
    /// At each point of the grid, the `window` that ends there. They merge only across keys.
    Steps { grid: Grid, window: Duration, per_series: Option<SeriesFunction> },
}

impl Layout {
    pub fn grid(self) -> Grid {
        match self {
            Self::Panes { width, closed: Closed::Start } => Grid::new(width, Duration::ZERO),
            Self::Panes { width, closed: Closed::End } => Grid::new(width, Duration::TICK),
            Self::Steps { grid, .. } => grid,
        }
    }

    pub fn per_series(self) -> Option<SeriesFunction> {
        match self {
            Self::Panes { .. } => None,
            Self::Steps { per_series, .. } => per_series,
        }
    }

    /// The data that a slot summarises.
    pub fn window(self, slot: i64) -> Span {
        match self {
            Self::Panes { .. } => self.grid().span(slot..slot + 1),
            Self::Steps { grid, window, .. } => {
                let point = grid.point(slot);
                Span::inclusive(point - window + Duration::TICK, point)
            }
        }
    }

    /// The slots whose windows share an instant with `data`, a span that is not empty.
    pub fn slots_reading(self, data: Span) -> Range<i64> {
        match self {
            Self::Panes { .. } => self.grid().slots_touching(data),
            Self::Steps { grid, window, .. } => {
                grid.next_slot(data.start)..grid.next_slot(data.last() + window)
            }
        }
    }

    /// The grids that the view is kept on: its own, then for panes each wider level.
    pub fn levels(self) -> Vec<Grid> {
        const ROUND_MINUTES: [i64; 5] = [1, 10, 60, 360, 1440];
        let wider = |grid: &Grid| {
            let narrow = grid.step();
            let mut round = ROUND_MINUTES.map(Duration::from_mins).into_iter();
            let fitting = round.find(|wide| wide.is_multiple_of(narrow) && *wide >= narrow * 4);
            let width = fitting.filter(|wide| *wide <= narrow * 60).unwrap_or(narrow * 10);
            let wanted = matches!(self, Self::Panes { .. }) && width <= Duration::from_mins(1440);
            wanted.then(|| Grid::new(width, grid.phase()))
        };
        std::iter::successors(Some(self.grid()), wider).collect()
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panes { width, .. } => write!(f, "{width} panes"),
            Self::Steps { grid, window, per_series: Some(function) } => {
                write!(f, "{function} [{window}] {grid}")
            }
            Self::Steps { grid, window, per_series: None } => write!(f, "[{window}] {grid}"),
        }
    }
}

/// One state of each kind, for each group and slot, over the data that passes the filter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct View {
    pub source: Source,
    pub filter: Filter,
    pub keys: Keys,
    pub layout: Layout,
    pub states: Vec<State>,
}

impl View {
    pub fn kinds(&self) -> Vec<StateKind> {
        self.states.iter().map(|state| state.kind).collect()
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, filter, keys, layout, states } = self;
        let states: Vec<_> = states.iter().map(State::to_string).collect();
        write!(f, "{source}{filter}: {layout}, {} {keys}", states.join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widths(width: &str) -> Vec<String> {
        let layout = Layout::Panes { width: width.parse().unwrap(), closed: Closed::End };
        layout.levels().iter().map(|grid| grid.step().to_string()).collect()
    }

    #[test]
    fn wider_levels_are_round_where_they_can_be() {
        assert_eq!(widths("5s"), ["5s", "1m", "10m", "1h", "6h", "1d"]);
        assert_eq!(widths("5m"), ["5m", "1h", "6h", "1d"]);
        assert_eq!(widths("7s"), ["7s", "1m10s", "11m40s", "1h56m40s", "19h26m40s"]);
    }
}
