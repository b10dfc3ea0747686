//! Convex combinations of rows: the dual variables of the margin problem. They are not trusted.

use super::{MIN_SUBNORMAL, exact_dot};
use crate::data::Rows;
use crate::numeric::DyadicExt;
use crate::numeric::vector::{self, max_abs, unit_scale};

/// Ascending row indices, with positive dual coefficients that sum to about 1.
#[derive(Clone, Default)]
pub struct Combination {
    pub rows: Vec<u32>,
    pub coefficients: Vec<f64>,
}

impl Combination {
    /// Sorts and normalizes the `pairs` whose coefficient is positive and finite.
    pub fn new(mut pairs: Vec<(u32, f64)>) -> Self {
        pairs.retain(|pair| pair.1 > 0.0 && pair.1.is_finite());
        pairs.sort_unstable_by_key(|pair| pair.0);
        let (rows, mut coefficients): (_, Vec<f64>) = pairs.into_iter().unzip();
        vector::scale(unit_scale(max_abs(&coefficients)), &mut coefficients);
        let total: f64 = coefficients.iter().sum();
        (coefficients.iter_mut()).for_each(|a| *a = (*a / total).max(MIN_SUBNORMAL));
        Self { rows, coefficients }
    }

    /// Rescales the coefficients of each class to sum to 1/2.
    pub fn balance_classes(&self, rows: &Rows) -> Self {
        let class = |row: u32| usize::from(rows.label(row as usize) > 0.0);
        let mut totals = [0.0; 2];
        self.pairs().for_each(|(row, a)| totals[class(row)] += a);
        let rescale = |(row, a)| (row, a / totals[class(row)]);
        let mut balanced = Self::new(self.pairs().map(rescale).collect());
        // The largest coefficient absorbs the rounding error, and the smallest absorbs the remainder.
        let (a, indices) = (&balanced.coefficients, || 0..balanced.rows.len());
        let compare = |&i: &usize, &j: &usize| a[i].total_cmp(&a[j]);
        let extremes = [indices().max_by(compare), indices().min_by(compare)];
        for index in extremes.into_iter().flatten() {
            let label = rows.label(balanced.rows[index] as usize);
            let excess = compute_imbalance(rows, balanced.pairs()) * label;
            if excess.abs() < 1e-3 * balanced.coefficients[index] {
                balanced.coefficients[index] -= excess;
            }
        }
        balanced
    }

    /// Renumbers the rows. `row_index` must be increasing.
    pub fn map_rows(mut self, row_index: impl Fn(u32) -> u32) -> Self {
        self.rows.iter_mut().for_each(|row| *row = row_index(*row));
        self
    }

    pub fn pairs(&self) -> impl Iterator<Item = (u32, f64)> {
        (self.rows.iter().copied()).zip(self.coefficients.iter().copied())
    }
}

/// Σ a·y over the `pairs` (row, a). The result is zero only if the exact sum is.
pub(super) fn compute_imbalance(rows: &Rows, pairs: impl Iterator<Item = (u32, f64)>) -> f64 {
    exact_dot(pairs.map(|(row, a)| (rows.label(row as usize), a))).to_float()
}
