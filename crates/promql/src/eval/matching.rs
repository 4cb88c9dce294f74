//! Operators between two vectors.
//!
//! Series are paired once, by their labels. Whether a pairing is ambiguous is decided at each
//! step, since a series that ends may be followed by another that matches the same way.

use std::ops::Range;

use panewise_model::{Key, Keys, Labels, prefetch};
use panewise_summary::{ABSENT, is_absent};

use super::Evaluated;
use super::mixed_operator::MixedOperation;
use crate::Failure;
use crate::annotation::Annotations;
use crate::matrix::{Groups, Matrix, has_values, names_metric};
use crate::tree::{Matching, Operator, SetOperator, Side};

impl Matching {
    pub(super) fn apply(
        &self,
        left: &Matrix,
        right: &Matrix,
        annotations: &mut Annotations,
    ) -> Evaluated {
        let many_is_right = matches!(self.group, Some((Side::Right, _)));
        let (many, one) = if many_is_right { (right, left) } else { (left, right) };
        let partners = one.groups(&self.on);
        check_unique(one, &partners, many, if many_is_right { "left" } else { "right" })?;

        // One row for each pair, holding its left values and, beside them, its right ones.
        let mut pairs = Matrix::with_capacity(many.labels.len(), many.width)?;
        let mut right_rows = Vec::new();
        let mut pairs_of_group = vec![Vec::new(); partners.len()];
        let extents: Vec<_> = one.rows().map(extent).collect();
        let (mut buffer, mut scratch) = (String::new(), String::new());
        for (labels, row) in prefetch::each(&many.labels).zip(many.rows()) {
            let found = partners.get_full(&self.on.project(labels, &mut buffer));
            let Some((group, _, candidates)) = found else { continue };
            for &partner in candidates {
                let other = one.row(partner);
                let meet = |step: usize| !is_absent(row[step]) && !is_absent(other[step]);
                if !extents[partner].clone().any(meet) {
                    continue;
                }
                let (left, right) = if many_is_right { (other, row) } else { (row, other) };
                pairs_of_group[group].push(right_rows.len());
                right_rows.push(right);
                let out =
                    pairs.push(self.result_labels(labels, &one.labels[partner], &mut scratch))?;
                for ((out, left), right) in out.iter_mut().zip(left).zip(right) {
                    *out = if is_absent(*right) { ABSENT } else { *left };
                }
            }
        }

        let has_equal_labels = pairs.has_equal_labels();
        self.check_unambiguous(&pairs, &pairs_of_group, has_equal_labels)?;
        let (mut rows, operands) =
            (pairs.rows_mut().zip(right_rows), [&left.histograms, &right.histograms]);
        let mut mixed = MixedOperation::new(self.operator, operands, annotations, self.site);
        match &mut mixed {
            Some(mixed) => rows.try_for_each(|(left, right)| mixed.apply(left, right))?,
            None => rows.by_ref().for_each(|(left, right)| self.operator.apply(left, right)),
        }
        drop(rows);
        pairs.histograms = mixed.map(|mixed| mixed.results).unwrap_or_default();
        let pairs = if has_equal_labels { pairs.merge_equal_labels()? } else { pairs };
        if matches!(self.operator, Operator::Test(_)) { pairs.without_name() } else { Ok(pairs) }
    }

    fn result_labels(&self, many: &Labels, one: &Labels, buffer: &mut String) -> Labels {
        let compares = self.operator.keeps_name() || matches!(self.operator, Operator::Test(_));
        let kept = |name: &str| match (&self.group, &self.on) {
            _ if names_metric(name) && !compares => false,
            (None, Keys::Without(ignored)) => !ignored.contains(name),
            (None, on) => on.keeps(name),
            (Some(_), _) => true,
        };
        let own = many.borrowed().retain(usize::MAX, kept, buffer);
        let mut taken = self.group.iter().flat_map(|(_, taken)| taken).map(Key::as_str);
        let Some(first) = taken.next() else { return own.to_labels() };
        taken.fold(own.with(first, one.get(first)), |labels, name| labels.with(name, one.get(name)))
    }

    /// Comparisons have not yet filtered the pairs, so that the error does not depend on values.
    fn check_unambiguous(
        &self,
        pairs: &Matrix,
        of_group: &[Vec<usize>],
        has_equal_labels: bool,
    ) -> Result<(), Failure> {
        let overlap = |rows: &Vec<usize>| pairs.overlap(rows, |_| true).is_some();
        match self.group {
            None if of_group.iter().any(overlap) => Err(Failure::ManyToOne),
            Some(_) if has_equal_labels && pairs.groups(&Keys::Series).values().any(overlap) => {
                Err(Failure::AmbiguousGrouping)
            }
            _ => Ok(()),
        }
    }
}

/// The "one" side may repeat a group only at steps where the other side is wholly empty.
fn check_unique(
    one: &Matrix,
    groups: &Groups,
    many: &Matrix,
    side: &'static str,
) -> Result<(), Failure> {
    if groups.len() == one.labels.len() {
        return Ok(());
    }
    let present = many.presence(0..many.labels.len());
    for (group, rows) in groups {
        if let Some(rows) = one.overlap(rows, |step| present[step]) {
            let [first, second] = rows.map(|row| one.labels[row].clone());
            return Err(Failure::ManyToMany { group: group.clone(), side, first, second });
        }
    }
    Ok(())
}

/// The steps from a row's first value to its last.
fn extent(row: &[f64]) -> Range<usize> {
    let start = row.iter().position(|value| !is_absent(*value)).unwrap_or(0);
    start..row.iter().rposition(|value| !is_absent(*value)).map_or(0, |last| last + 1)
}

impl SetOperator {
    pub(super) fn apply(self, on: &Keys, mut left: Matrix, mut right: Matrix) -> Evaluated {
        match self {
            Self::And => keep_where(&mut left, on, &right, true),
            Self::Unless => keep_where(&mut left, on, &right, false),
            Self::Or => {
                keep_where(&mut right, on, &left, false);
                left.append(right)?;
                return left.merge_equal_labels();
            }
        }
        Ok(left)
    }
}

type Starts = indexmap::IndexMap<Labels, usize, foldhash::fast::RandomState>;

/// Keeps the values that have a match in `other` at their step, or those that have none.
fn keep_where(matrix: &mut Matrix, on: &Keys, other: &Matrix, matched: bool) {
    let (width, mut buffer) = (matrix.width, String::new());
    // For each group of `other`, its presence at each step. The first is for no group at all.
    let (mut starts, mut present) = (Starts::default(), vec![false; width]);
    for (labels, row) in
        prefetch::each(&other.labels).zip(other.rows()).filter(|(_, row)| has_values(row))
    {
        let group = on.project(labels, &mut buffer);
        let start = starts.get(&group).copied().unwrap_or_else(|| {
            let start = present.len();
            present.resize(start + width, false);
            starts.insert(group.to_labels(), start);
            start
        });
        for (present, value) in present[start..].iter_mut().zip(row) {
            *present |= !is_absent(*value);
        }
    }
    for (labels, row) in prefetch::each(&matrix.labels).zip(matrix.values.chunks_exact_mut(width)) {
        let start = starts.get(&on.project(labels, &mut buffer)).copied().unwrap_or(0);
        for (value, present) in row.iter_mut().zip(&present[start..]) {
            *value = if *present == matched { *value } else { ABSENT };
        }
    }
}
