//! Without the lock: merges a plan's cells into an answer, one group at a time, inside the cache.

use panewise_model::{Span, StateKind, Statistic};
use panewise_summary::{Cells, is_absent};

use super::choose::{Plan, Scanned};
use super::{Answer, Leaf, MOST_VALUES, TOO_LARGE};
use crate::ReadError;
use crate::index::Id;
use crate::parallel::Lane;
use crate::views::tile::Tile;

/// Takes a plan for each metric that the leaf reads.
pub fn answer(leaf: &Leaf<'_>, plans: Vec<Plan>) -> Result<Answer, ReadError> {
    let (steps, several_metrics) = (leaf.steps.count, plans.len() > 1);
    let cells =
        plans.iter().map(|plan| plan.rollup.outputs.len()).sum::<usize>().saturating_mul(steps);
    if cells > MOST_VALUES {
        return Err(TOO_LARGE);
    }
    let measures = leaf.aggregation.measures.iter().map(|_| Vec::with_capacity(cells)).collect();
    let mut answer = Answer { groups: Vec::new(), measures };
    for plan in &plans {
        append(leaf, plan, &mut answer)?;
    }
    if several_metrics {
        let mut order: Vec<_> = (0..answer.groups.len()).collect();
        order.sort_by_key(|row| &answer.groups[*row]);
        for values in &mut answer.measures {
            *values =
                order.iter().flat_map(|row| &values[row * steps..][..steps]).copied().collect();
        }
        answer.groups.sort();
    }
    Ok(answer)
}

fn append(leaf: &Leaf<'_>, plan: &Plan, answer: &mut Answer) -> Result<(), ReadError> {
    let finished;
    let scanned = match &plan.scanned {
        Scanned::Done(tile) => tile,
        Scanned::Pending(scan) => {
            finished = scan.run(Lane::Bulk)?;
            &finished
        }
    };
    let stored = plan.pieces.pages.values().map(|page| Ok(&**page.tile(&plan.kinds)?));
    let tiles = stored.chain([Ok(scanned)]).collect::<Result<Vec<_>, ReadError>>()?;
    let windows: Vec<_> = leaf.windows().collect();
    let measures = leaf.aggregation.measures.iter().zip(&plan.states);
    let mut rows: Vec<_> =
        measures.map(|(measure, state)| Row::new(leaf, plan, measure.statistic, *state)).collect();
    let mut reader =
        GroupReader { leaf, plan, tiles, windows, starts: Vec::new(), values: Vec::new() };

    for sources in plan.rollup.sources.chunk_by(|a, b| a.0 == b.0) {
        for (_, group) in sources {
            reader.merge_group(*group, &mut rows);
        }
        let start = answer.groups.len() * leaf.steps.count;
        for (row, values) in rows.iter_mut().zip(&mut answer.measures) {
            row.cells.finish(row.statistic, values);
            row.cells.clear(0..leaf.steps.count);
        }
        if answer
            .measures
            .iter()
            .all(|values| values[start..].iter().all(|value| is_absent(*value)))
        {
            answer.measures.iter_mut().for_each(|values| values.truncate(start));
        } else {
            answer.groups.push(plan.rollup.outputs[sources[0].0 as usize].clone());
        }
    }
    Ok(())
}

/// One measure of the group that is being assembled, at every step.
struct Row {
    statistic: Statistic,
    /// The position of its state in the tiles.
    state: usize,
    cells: Cells,
    /// One series' merged panes, where a per-series function is still to be applied.
    series_cells: Option<Cells>,
}

impl Row {
    fn new(leaf: &Leaf<'_>, plan: &Plan, statistic: Statistic, state: usize) -> Self {
        let (stored, steps) = (plan.kinds[state], leaf.steps.count);
        let by_series = plan.in_panes && leaf.aggregation.per_series.is_some();
        let kind = if by_series || stored == StateKind::Value { statistic.state() } else { stored };
        Self {
            statistic,
            state,
            cells: Cells::new(kind, steps),
            series_cells: by_series.then(|| Cells::new(stored, steps)),
        }
    }
}

struct GroupReader<'a> {
    leaf: &'a Leaf<'a>,
    plan: &'a Plan,
    /// The pages' tiles, then the scan's.
    tiles: Vec<&'a Tile>,
    windows: Vec<Span>,
    /// Where the current group starts in each tile.
    starts: Vec<Option<usize>>,
    values: Vec<f64>,
}

impl GroupReader<'_> {
    fn merge_group(&mut self, group: Id, rows: &mut [Row]) {
        self.starts.clear();
        self.starts.extend(self.tiles.iter().map(|tile| tile.row(group)));
        for row in rows {
            let target = row.series_cells.as_mut().unwrap_or(&mut row.cells);
            for run in &self.plan.pieces.runs {
                let tile = run.page.unwrap_or(self.tiles.len() - 1);
                let Some(start) = self.starts[tile] else { continue };
                let (source, cells) = (
                    &self.tiles[tile].columns[row.state],
                    start + run.slots.start..start + run.slots.end,
                );
                if self.plan.in_panes {
                    target.reduce(run.step, source, cells);
                } else {
                    target.merge(run.step, source, cells);
                }
            }
            if let (Some(panes), Some(function)) =
                (&mut row.series_cells, self.leaf.aggregation.per_series)
            {
                self.values.clear();
                panes.finish_panes(function, &self.windows, &mut self.values);
                panes.clear(0..self.windows.len());
                row.cells.add_values(0, &self.values);
            }
        }
    }
}
