//! An instant vector at every step: one dense row for each series.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use panewise_model::{Keys, Labels, METRIC_NAME};
use panewise_summary::{ABSENT, is_absent};

use crate::Failure;

const MAX_POINTS: usize = 50_000_000;

/// The rows of each group, with groups in the order of their first rows.
pub type Groups = IndexMap<Labels, Vec<usize>, RandomState>;

#[derive(Clone, Debug)]
pub struct Matrix {
    pub labels: Vec<Labels>,
    /// `[row × width + step]`, [`ABSENT`] where a series has no value. A row may have none at all.
    pub values: Vec<f64>,
    /// The number of steps; never zero.
    pub width: usize,
}

pub fn check_size(rows: usize, width: usize) -> Result<(), Failure> {
    if rows.saturating_mul(width) > MAX_POINTS {
        return Err(Failure::TooManyPoints { limit: MAX_POINTS });
    }
    Ok(())
}

/// The name, and the labels that Prometheus drops along with it.
pub fn names_metric(label: &str) -> bool {
    matches!(label, METRIC_NAME | "__type__" | "__unit__")
}

/// Whether a row has a value at any step.
pub fn has_values(row: &[f64]) -> bool {
    row.iter().any(|value| !is_absent(*value))
}

impl Matrix {
    pub fn empty(width: usize) -> Self {
        Self { labels: Vec::new(), values: Vec::new(), width }
    }

    /// Empty, with room for `rows`.
    pub fn with_capacity(rows: usize, width: usize) -> Result<Self, Failure> {
        check_size(rows, width)?;
        let values = Vec::with_capacity(rows * width);
        Ok(Self { labels: Vec::with_capacity(rows), values, width })
    }

    pub fn unlabelled(values: Vec<f64>) -> Self {
        Self { labels: vec![Labels::default()], width: values.len(), values }
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.width..][..self.width]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks_exact(self.width)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.values.chunks_exact_mut(self.width)
    }

    /// Adds a row without values.
    pub fn push(&mut self, labels: Labels) -> Result<&mut [f64], Failure> {
        check_size(self.labels.len() + 1, self.width)?;
        self.labels.push(labels);
        let start = self.values.len();
        self.values.resize(start + self.width, ABSENT);
        Ok(&mut self.values[start..])
    }

    /// Replaces each value that is there, given its step.
    #[inline]
    pub fn map(&mut self, function: impl Fn(f64, usize) -> f64) {
        for row in self.rows_mut() {
            for (step, value) in row.iter_mut().enumerate() {
                *value = if is_absent(*value) { ABSENT } else { function(*value, step) };
            }
        }
    }

    /// These rows, in this order.
    pub fn select(&self, rows: &[usize]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * self.width);
        rows.iter().for_each(|row| values.extend_from_slice(self.row(*row)));
        let labels = rows.iter().map(|row| self.labels[*row].clone()).collect();
        Self { labels, values, width: self.width }
    }

    pub fn groups(&self, keys: &Keys) -> Groups {
        let mut groups = Groups::default();
        let mut buffer = String::new();
        for (row, labels) in self.labels.iter().enumerate() {
            let group = keys.project(labels, &mut buffer);
            match groups.get_mut(&group) {
                Some(rows) => rows.push(row),
                None => drop(groups.insert(group.to_labels(), vec![row])),
            }
        }
        groups
    }

    /// For each step, whether any of `rows` has a value.
    pub fn presence(&self, rows: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut present = vec![false; self.width];
        for row in rows {
            for (present, value) in present.iter_mut().zip(self.row(row)) {
                *present |= !is_absent(*value);
            }
        }
        present
    }

    /// Two of `rows` that both have a value at a step that `matters`.
    pub fn overlap(&self, rows: &[usize], matters: impl Fn(usize) -> bool) -> Option<[usize; 2]> {
        if rows.len() < 2 {
            return None;
        }
        let mut holders = vec![None; self.width];
        for &row in rows {
            for (step, (holder, value)) in holders.iter_mut().zip(self.row(row)).enumerate() {
                if !is_absent(*value)
                    && let Some(earlier) = holder.replace(row)
                    && matters(step)
                {
                    return Some([earlier, row]);
                }
            }
        }
        None
    }

    /// Joins rows with equal labels, which is an error only where two have a value at one step.
    pub fn merge_equal_labels(self) -> Result<Self, Failure> {
        if self.labels.iter().collect::<HashSet<_>>().len() == self.labels.len() {
            return Ok(self);
        }
        let groups = self.groups(&Keys::Series);
        let mut merged = Self::with_capacity(groups.len(), self.width)?;
        for (labels, rows) in groups {
            if self.overlap(&rows, |_| true).is_some() {
                return Err(Failure::SameLabels);
            }
            let out = merged.push(labels)?;
            for row in rows {
                for (out, value) in out.iter_mut().zip(self.row(row)) {
                    *out = if is_absent(*value) { *out } else { *value };
                }
            }
        }
        Ok(merged)
    }

    pub fn without_name(mut self) -> Result<Self, Failure> {
        let mut changed = false;
        for labels in &mut self.labels {
            if labels.iter().any(|(name, _)| names_metric(name)) {
                *labels = labels.retain(|name| !names_metric(name));
                changed = true;
            }
        }
        if changed { self.merge_equal_labels() } else { Ok(self) }
    }
}
