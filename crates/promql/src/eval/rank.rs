//! Ordering by value: `sort`, `topk` and `bottomk`. Of equal values, the earlier row comes first.

use panewise_model::Keys;
use panewise_summary::is_absent;

use super::Evaluated;
use crate::Failure;
use crate::matrix::Matrix;
use crate::tree::Order;

impl Order {
    /// An integer that is smaller for the value that comes first.
    #[inline]
    fn key(self, value: f64) -> i64 {
        // Adding zero makes -0 equal to 0.
        let ascending = if self == Self::Ascending { value + 0.0 } else { 0.0 - value };
        let bits = ascending.to_bits() as i64;
        if value.is_nan() { i64::MAX } else { bits ^ ((bits >> 63) & i64::MAX) }
    }

    /// Only floats at a single step have an order.
    pub(super) fn sort(self, mut input: Matrix) -> Matrix {
        input.drop_histograms();
        if input.width > 1 {
            return input;
        }
        let mut rows: Vec<_> = (0..input.labels.len()).collect();
        rows.sort_by_key(|row| self.key(input.values[*row]));
        input.select(&rows)
    }

    /// Keeps, at each step, the first `limits[step]` values of each group.
    pub(super) fn first(self, input: &Matrix, keys: &Keys, limits: &[f64]) -> Evaluated {
        for &limit in limits {
            if limit.is_nan() {
                return Err(Failure::ParameterIsNan);
            } else if limit >= i64::MAX as f64 {
                return Err(Failure::ParameterOverflows(limit));
            }
        }
        let mut out = Matrix::empty(input.width);
        let mut out_rows = vec![None; input.labels.len()];
        let mut ranked: Vec<(i64, usize)> = Vec::new();
        for rows in input.groups(keys).values() {
            for (step, limit) in limits.iter().map(|limit| *limit as usize).enumerate() {
                let value = |row: usize| input.values[row * input.width + step];
                let present = rows.iter().filter(|row| !is_absent(value(**row)));
                ranked.clear();
                ranked.extend(present.map(|row| (self.key(value(*row)), *row)));
                if limit < ranked.len() {
                    ranked.select_nth_unstable(limit);
                    ranked.truncate(limit);
                }
                if input.width == 1 {
                    ranked.sort_unstable();
                }
                for &(_, row) in &ranked {
                    let out_row = *out_rows[row].get_or_insert(out.labels.len());
                    if out_row == out.labels.len() {
                        out.push(input.labels[row].clone())?;
                    }
                    out.row_mut(out_row)[step] = value(row);
                }
            }
        }
        Ok(out)
    }
}
