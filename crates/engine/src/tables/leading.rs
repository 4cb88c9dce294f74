//! Finds the rows that come first by one column of numbers, without decoding any other column.

use arrow::array::{Array, AsArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Float64Type};
use panewise_model::Span;

use super::file::PAGE_ROWS;
use super::rows::Part;
use crate::parallel::{self, Lane};
use crate::{Deadline, StorageError, TableScan};

impl TableScan {
    /// The first `count` rows and their ties, so that every other row comes after all of them.
    ///
    /// `None` if they are too many to be worth picking out, or if there is a NaN, whose place
    /// depends on the dialect.
    pub fn leading(
        &self,
        column: usize,
        order: SortOptions,
        count: usize,
    ) -> Result<Option<Self>, StorageError> {
        let rows = self.parts.iter().map(Part::rows).sum::<usize>();
        // Each costs a page of every column.
        let most = rows / (2 * PAGE_ROWS);
        if !(1..=most).contains(&count) {
            return Ok(None);
        }
        let of_parts = parallel::map(Lane::Bulk, rows, self.parts.iter().collect(), |part| {
            Deadline::check();
            let part = part.cut_to(Span::ALL)?;
            let best = best_of(&part, column, order, Best::new(count, most))?;
            Ok::<_, StorageError>(best.map(|best| (part, best)))
        });
        let of_parts = of_parts.into_iter().collect::<Result<Option<Vec<_>>, _>>()?;
        let pick = |of_parts: Vec<(Part, Best<usize>)>| {
            let mut all = Best::new(count, most);
            for (part, best) in &of_parts {
                best.rows.iter().try_for_each(|(rank, row)| all.offer(*rank, (part, *row)))?;
            }
            all.prune()?;
            let parts = all.rows.iter().map(|(_, (part, row))| part.row(*row)).collect();
            Some(Self { schema: self.schema.clone(), parts, view_parts: Vec::new() })
        };
        Ok(of_parts.and_then(pick))
    }
}

fn best_of(
    part: &Part,
    column: usize,
    order: SortOptions,
    mut best: Best<usize>,
) -> Result<Option<Best<usize>>, StorageError> {
    // Rounding to floats can only add ties.
    let values = cast(&part.stored(column)?, &DataType::Float64)?;
    let values = values.as_primitive::<Float64Type>();
    let sign = if order.descending { 1.0 } else { -1.0 };
    let of_null = if order.nulls_first { f64::INFINITY } else { f64::NEG_INFINITY };
    let mut offer = |(row, rank): (usize, f64)| match rank < best.least || !part.is_alive(row) {
        true => Some(()),
        false => best.offer(rank, row),
    };
    let outcome = if values.null_count() == 0 {
        values.values().iter().map(|value| value * sign).enumerate().try_for_each(&mut offer)
    } else {
        let ranks = values.iter().map(|value| value.map_or(of_null, |value| value * sign));
        ranks.enumerate().try_for_each(&mut offer)
    };
    Ok(outcome.map(|()| best))
}

/// Every row so far whose rank is at least `least`. At least `count` have such a rank, or all.
struct Best<Row> {
    count: usize,
    most: usize,
    least: f64,
    /// How many `rows` the last pruning left.
    kept: usize,
    rows: Vec<(f64, Row)>,
}

impl<Row> Best<Row> {
    fn new(count: usize, most: usize) -> Self {
        Self { count, most, least: f64::NEG_INFINITY, kept: count, rows: Vec::new() }
    }

    #[inline(never)]
    fn offer(&mut self, rank: f64, row: Row) -> Option<()> {
        if rank.partial_cmp(&self.least)?.is_ge() {
            self.rows.push((rank, row));
        }
        if self.rows.len() > 2 * self.kept { self.prune() } else { Some(()) }
    }

    fn prune(&mut self) -> Option<()> {
        if self.rows.len() > self.count {
            let by_rank = |a: &(f64, Row), b: &(f64, Row)| b.0.total_cmp(&a.0);
            self.least = self.rows.select_nth_unstable_by(self.count - 1, by_rank).1.0;
            self.rows.retain(|(rank, _)| *rank >= self.least);
        }
        self.kept = self.rows.len();
        (self.kept <= self.most).then_some(())
    }
}
