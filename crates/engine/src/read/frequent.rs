//! The most frequent of a group's samples, as series: one for each value, holding its counts.

use std::collections::BTreeMap;

use panewise_model::Labels;
use panewise_summary::{ABSENT, Cells};

use super::{Answer, MOST_VALUES, TOO_LARGE};
use crate::ReadError;

/// The label that holds the value, spelled as PromQL spells it.
pub const FREQUENT_VALUE: &str = "__value__";

#[derive(Default)]
pub struct FrequentSeries {
    rows: BTreeMap<Labels, Vec<f64>>,
    is_too_large: bool,
}

impl FrequentSeries {
    /// Takes a cell for each step.
    pub fn add(&mut self, group: &Labels, cells: &Cells, k: u32) {
        for (step, value, count) in cells.frequent_samples(k) {
            self.is_too_large |= self.rows.len().saturating_mul(cells.len()) > MOST_VALUES;
            if self.is_too_large {
                return;
            }
            let text = if value == f64::INFINITY { "+Inf".into() } else { value.to_string() };
            let row = self.rows.entry(group.with(FREQUENT_VALUE, &text.replace("inf", "Inf")));
            row.or_insert_with(|| vec![ABSENT; cells.len()])[step] = count as f64;
        }
    }

    /// Takes the answer that has the groups' notes.
    pub fn replace(self, answer: Answer) -> Result<Answer, ReadError> {
        let (groups, rows): (_, Vec<_>) = self.rows.into_iter().unzip();
        let answer = Answer { groups, measures: vec![rows.concat()], ..answer };
        if self.is_too_large { Err(TOO_LARGE) } else { Ok(answer) }
    }
}
