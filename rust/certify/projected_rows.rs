//! A float64 copy of some rows in the basis of a `NullSpace`, and proofs from its Gram matrix.
//!
//! Let Q be the m by k matrix of exact coordinates, with columns of norm 1. Rounding the entries,
//! their products and a Cholesky factorization moves no eigenvalue of QᵀQ by as much as
//! e = k·(m + k + 10)·2^-52. So if QᵀQ - 2e·I factors, no singular value of Q is below √e (Rump,
//! 2006). Any coefficients a are then within |Qᵀa|/√e of coefficients with Qᵀa exactly zero.

use super::sparse_vector::SparseVector;
use super::{Combination, NullSpace, sum_compensated};
use crate::data::gram::Gram;
use crate::data::{OwnedRows, Sparse};
use crate::numeric::cholesky::Cholesky;
use crate::numeric::vector::{max_abs, norm, unit_scale};
use crate::numeric::{DyadicExt, to_dyadic};
use crate::runtime::allocation::{try_filled, try_reserve};
use crate::runtime::{Budgeted, StopReason, WorkBudget};

const ALLOCATION: &str = "the projected rows";

/// A CSR matrix with a column for each direction on which some row is nonzero. Each column and
/// then each row is scaled by a power of two, so that its largest entry is about 1.
pub struct ProjectedRows {
    /// The direction index and the scale of each column.
    pub columns: SparseVector<f64>,
    row_scales: Vec<f64>,
    /// Signed rows without a bias.
    pub copy: OwnedRows,
    /// Whether an entry overflowed or nearly underflowed, so its relative error may exceed 2^-52.
    is_out_of_range: bool,
}

impl ProjectedRows {
    pub fn new(null_space: &NullSpace, rows: &[u32]) -> Budgeted<Self> {
        let zeros = || try_filled(0.0, null_space.directions().len(), ALLOCATION);
        let (mut scratch, mut maxima) = (zeros()?, zeros()?);
        let (mut values, mut indices, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        let (mut starts, mut is_out_of_range) = (try_filled(0, rows.len() + 1, ALLOCATION)?, false);
        for (&row, end) in rows.iter().zip(&mut starts[1..]) {
            null_space.project_rounded(row, &mut scratch, &mut entries)?;
            entries.sort_unstable_by_key(|entry| entry.0);
            try_reserve(&mut values, entries.len(), ALLOCATION)?;
            try_reserve(&mut indices, entries.len(), ALLOCATION)?;
            for &(k, value) in &entries {
                is_out_of_range |= !value.is_normal();
                values.push(value.clamp(f64::MIN, f64::MAX));
                indices.push(k as i32);
                maxima[k] = value.abs().max(maxima[k]);
            }
            *end = values.len() as i64;
        }
        let (mut columns, mut positions) = (Vec::new(), try_filled(0, maxima.len(), ALLOCATION)?);
        for (k, &max) in maxima.iter().enumerate().filter(|entry| *entry.1 > 0.0) {
            positions[k] = columns.len() as i32;
            columns.push((k, unit_scale(max)));
        }
        for (value, index) in values.iter_mut().zip(&mut indices) {
            *index = positions[*index as usize];
            *value *= columns[*index as usize].1;
            is_out_of_range |= value.is_nan() || value.abs() <= 1e-140;
        }
        let mut row_scales = try_filled(1.0, rows.len(), ALLOCATION)?;
        for (scale, &[start, end]) in row_scales.iter_mut().zip(starts.array_windows()) {
            let row = &mut values[start as usize..end as usize];
            if !row.is_empty() {
                *scale = unit_scale(max_abs(row)).max(1.0);
            }
            row.iter_mut().for_each(|value| *value *= *scale);
        }
        let matrix = Box::new(Sparse::new(values, indices, starts, columns.len().max(1)));
        let labels = try_filled(1, rows.len(), ALLOCATION)?;
        let copy = OwnedRows::from_matrix(matrix, labels, false, null_space.budget.context)?;
        Ok(Self {
            columns,
            row_scales,
            copy,
            is_out_of_range,
        })
    }

    /// Converts finite `weights` for this copy to coefficients of the directions.
    pub fn to_basis_coefficients(&self, weights: &[f64]) -> SparseVector {
        let pairs = self.columns.iter().zip(weights);
        (pairs.map(|(&(k, scale), &w)| (k, to_dyadic(scale).mul_add(w, 0.0)))).collect()
    }

    /// Converts coefficients of the original rows, one for each, to pairs for this copy.
    pub fn to_scaled_pairs(&self, coefficients: &[f64]) -> Vec<(u32, f64)> {
        assert!(coefficients.len() == self.row_scales.len());
        let scaled = coefficients.iter().zip(&self.row_scales);
        (0..).zip(scaled.map(|(a, scale)| a / scale)).collect()
    }

    /// Converts `pairs` (index, coefficient) for this copy to a combination of the original `rows`.
    pub fn to_combination(&self, rows: &[u32], mut pairs: Vec<(u32, f64)>) -> Combination {
        for (index, a) in &mut pairs {
            (*index, *a) = (rows[*index as usize], *a * self.row_scales[*index as usize]);
        }
        Combination::new(pairs)
    }

    /// Fails with `BudgetExhausted` if there are more columns than the support limit.
    pub fn compute_gram(&self, budget: &WorkBudget) -> Budgeted<Gram> {
        if self.columns.len() > budget.support_limit {
            return Err(StopReason::BudgetExhausted);
        }
        let rows = &self.copy.rows();
        budget.consume(rows.len() * Gram::row_cost(rows) + Cholesky::estimate_work(rows.dim()))?;
        let (mut gram, all) = (Gram::zeros(rows.dim())?, 0..rows.len() as u32);
        gram.accumulate(rows, &Vec::from_iter(all), (1.0, 1.0), budget.context)?;
        Ok(gram)
    }

    /// A positive lower bound on the least singular value, if there is one, and the Gram matrix.
    pub(super) fn bound_singular_value(
        &self,
        budget: &WorkBudget,
    ) -> Budgeted<Option<(f64, Gram)>> {
        let gram = self.compute_gram(budget)?;
        let (m, k) = (self.row_scales.len(), self.columns.len());
        let error = (k as f64 * (m + k + 10) as f64 * f64::EPSILON).max(1e-11);
        let factor = gram.factorize(&|j| -2.0 * error * gram.diagonal(j), 0.0, budget.context)?;
        let is_proved = !self.is_out_of_range && factor.dependent_columns.is_empty();
        Ok(is_proved.then(|| (error.sqrt(), gram)))
    }

    /// Bounds the distance from `coefficients` of the original rows to positive ones whose
    /// combination is exactly zero. `None` unless those exist and the columns are independent.
    pub(super) fn bound_farkas_distance(
        &self,
        coefficients: &[f64],
        budget: &WorkBudget,
    ) -> Budgeted<Option<f64>> {
        let Some((singular_value, gram)) = self.bound_singular_value(budget)? else {
            return Ok(None);
        };
        let (rows, pairs) = (&self.copy.rows(), self.to_scaled_pairs(coefficients));
        let (mut residual, error) = sum_compensated(rows, &pairs, rows.dim(), budget.context)?;
        for (j, entry) in residual.iter_mut().enumerate() {
            *entry = (entry.abs() + error) / gram.diagonal(j).sqrt();
        }
        // Rounding a unit column changes its product with a by at most 2^-52·|a|. The factor 1.01
        // covers the rounding of this bound.
        let a = Vec::from_iter(pairs.iter().map(|pair| pair.1));
        let rounding = f64::EPSILON * norm(&a) * (residual.len() as f64).sqrt();
        let distance = 1.01 * (norm(&residual) + rounding) / singular_value;
        let is_proved = distance.is_finite() && a.iter().all(|&a| a > distance.max(1e-280));
        Ok(is_proved.then(|| distance * max_abs(&self.row_scales)))
    }
}
