//! An instant vector at every step: one dense row for each series.

use foldhash::fast::RandomState;
use foldhash::{HashSet, HashSetExt};
use indexmap::IndexMap;
use panewise_model::{Keys, Labels, LabelsRef, METRIC_NAME, prefetch};
use panewise_summary::{ABSENT, Histograms, is_absent, is_histogram};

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
    /// What the handles among the values stand for.
    pub histograms: Histograms,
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

pub fn has_floats(row: &[f64]) -> bool {
    row.iter().any(|value| !is_absent(*value) && !is_histogram(*value))
}

impl Matrix {
    pub fn of_floats(labels: Vec<Labels>, values: Vec<f64>, width: usize) -> Self {
        Self { labels, values, width, histograms: Histograms::default() }
    }

    pub fn empty(width: usize) -> Self {
        Self::of_floats(Vec::new(), Vec::new(), width)
    }

    /// Empty, with room for `rows`.
    pub fn with_capacity(rows: usize, width: usize) -> Result<Self, Failure> {
        check_size(rows, width)?;
        let values = Vec::with_capacity(rows * width);
        Ok(Self::of_floats(Vec::with_capacity(rows), values, width))
    }

    pub fn unlabelled(values: Vec<f64>) -> Self {
        let width = values.len();
        Self::of_floats(vec![Labels::default()], values, width)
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

    /// Replaces each value that is there with a float, given its step.
    #[inline]
    pub fn map(&mut self, function: impl Fn(f64, usize) -> f64) {
        self.histograms = Histograms::default();
        for row in self.rows_mut() {
            for (step, value) in row.iter_mut().enumerate() {
                *value = if is_absent(*value) { ABSENT } else { function(*value, step) };
            }
        }
    }

    /// Says whether there were any.
    pub fn drop_histograms(&mut self) -> bool {
        let mut found = false;
        if !std::mem::take(&mut self.histograms).is_empty() {
            for value in self.values.iter_mut().filter(|value| is_histogram(**value)) {
                (*value, found) = (ABSENT, true);
            }
        }
        found
    }

    /// Moves the histograms to a matrix of their own, which has only the rows with some.
    pub fn split_off_histograms(&mut self) -> Self {
        let mut moved = Self::empty(self.width);
        let rows = self.labels.iter().zip(self.values.chunks_exact_mut(self.width));
        for (labels, row) in rows.take_while(|_| !self.histograms.is_empty()) {
            if row.iter().any(|value| is_histogram(*value)) {
                moved.labels.push(labels.clone());
                moved.values.extend(row.iter_mut().map(|value| {
                    if is_histogram(*value) { std::mem::replace(value, ABSENT) } else { ABSENT }
                }));
            }
        }
        Self { histograms: std::mem::take(&mut self.histograms), ..moved }
    }

    /// Adds the rows of `other`, whatever their labels.
    pub fn append(&mut self, mut other: Self) -> Result<(), Failure> {
        check_size(self.labels.len() + other.labels.len(), self.width)?;
        self.histograms.adopt_all(&mut other.values, &other.histograms);
        self.labels.append(&mut other.labels);
        self.values.append(&mut other.values);
        Ok(())
    }

    /// These rows, in this order.
    pub fn select(self, rows: &[usize]) -> Self {
        let mut values = Vec::with_capacity(rows.len() * self.width);
        rows.iter().for_each(|row| values.extend_from_slice(self.row(*row)));
        let labels = rows.iter().map(|row| self.labels[*row].clone()).collect();
        Self { labels, values, ..self }
    }

    pub fn groups(&self, keys: &Keys) -> Groups {
        let mut groups = Groups::default();
        let mut buffer = String::new();
        for (row, labels) in prefetch::each(&self.labels).enumerate() {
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

    pub fn has_equal_labels(&self) -> bool {
        let mut seen = HashSet::with_capacity(self.labels.len());
        !prefetch::each(&self.labels).all(|labels| seen.insert(labels))
    }

    /// Joins rows with equal labels, which is an error only where two have a value at one step.
    pub fn merge_equal_labels(self) -> Result<Self, Failure> {
        if !self.has_equal_labels() {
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
        Ok(Self { histograms: self.histograms, ..merged })
    }

    pub fn without_name(mut self) -> Result<Self, Failure> {
        // Rows that lose the same labels stay apart.
        let (mut buffer, mut first_lost, mut may_meet) = (String::new(), None, false);
        for row in 0..self.labels.len() {
            prefetch::labels(self.labels.get(row + prefetch::AHEAD));
            let labels = &mut self.labels[row];
            // Names are in order, and these begin with an underscore.
            let early =
                labels.iter().take_while(|(name, _)| name.as_bytes().first() <= Some(&b'_'));
            let lost = LabelsRef::encode(early.filter(|(name, _)| names_metric(name)), &mut buffer);
            may_meet |= first_lost.get_or_insert_with(|| lost.to_labels()).borrowed() != lost;
            if !buffer.is_empty() {
                let kept =
                    labels.borrowed().retain(usize::MAX, |it| !names_metric(it), &mut buffer);
                *labels = kept.to_labels();
            }
        }
        if may_meet { self.merge_equal_labels() } else { Ok(self) }
    }
}
