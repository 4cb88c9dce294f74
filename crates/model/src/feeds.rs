//! The rule that says whether one view can be filled from another's cells.

use crate::serves::{require, selects};
use crate::{Filter, Layout, Reason, State, StateKind, View};

/// How to roll a finer view up into a coarser one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RollUp {
    /// The predicates that are still to be applied, to the finer view's groups.
    pub residual: Filter,
    /// For each state of the coarser view, its position in the finer one.
    pub states: Vec<usize>,
}

/// Whether merging cells of `finer` gives just the cells that `coarser` would fold from raw data.
pub fn feeds(finer: &View, coarser: &View) -> Result<RollUp, Reason> {
    match (finer.layout, coarser.layout) {
        (Layout::Panes { width: narrow, closed }, Layout::Panes { width, closed: wanted }) => {
            require(width.is_multiple_of(narrow), Reason::PanesOffInterval)?;
            require(closed == wanted, Reason::PanesOffPhase)?;
        }
        (
            Layout::Steps { grid: dense, window, per_series },
            Layout::Steps { grid, window: wanted_window, per_series: wanted_function },
        ) => {
            require(per_series == wanted_function, Reason::OtherFunction)?;
            require(window == wanted_window, Reason::OtherWindow)?;
            require(grid.step().is_multiple_of(dense.step()), Reason::StepsOffInterval)?;
            require(dense.contains(grid.point(0)), Reason::StepsOffPhase)?;
        }
        _ => return Err(Reason::OtherWindow),
    }
    require(finer.keys.rolls_up_to(&coarser.keys), Reason::KeysTooCoarse)?;
    let position = |state: &State| {
        // Plain values fold into other states, but not into one another.
        let merges = state.kind.merges_across_keys() && state.kind != StateKind::Value;
        let merges = merges || finer.keys == coarser.keys;
        let position = finer.states.iter().position(|kept| kept == state);
        let position = position.ok_or(Reason::StateMissing)?;
        require(merges, Reason::StateDoesNotMerge).map(|()| position)
    };
    let states = coarser.states.iter().map(position).collect::<Result<_, _>>()?;
    let residual = selects(finer, &coarser.source, &coarser.filter, &coarser.keys)?;
    Ok(RollUp { residual, states })
}
