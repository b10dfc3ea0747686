//! The Newton system H·x = b with H = λ·I + Σ z·zᵀ over the active rows, by preconditioned
//! conjugate gradients.
//!
//! The preconditioner is the diagonal of H, or the Cholesky factor of a subsampled or full H. It
//! starts as the best cheap one, and becomes the full factor once the iterations have cost as much.

use std::ops::Range;

use crate::data::gram::{Gram, prefers_sparse_product};
use crate::data::{RowSelection, Rows, scan};
use crate::numeric::cholesky::Cholesky;
use crate::numeric::conjugate_gradient::run_conjugate_gradient;
use crate::numeric::vector::{self, norm};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Budgeted, WorkBudget};

/// A subsample with this many rows per column gains almost one digit per iteration.
const SAMPLE_ROWS_PER_COLUMN: usize = 48;
/// A preconditioner with at most this relative error replaces H.
const MAX_DIRECT_ERROR: f64 = 0.2;
/// A factorization is cheap if it costs at most this many passes over the rows.
const CHEAP_PASS_COUNT: usize = 60;
/// An undamped diagonal would spread the many eigenvalues near λ (Hsia, Chiang and Lin, 2018).
const DAMPING: f64 = 0.1;
/// A smaller pivot, relative to its diagonal entry, is rounding error.
const MIN_PIVOT: f64 = 1e-14;

/// The soft margin of the rows times `scale`, which makes them and √λ at most about 1.
#[derive(Clone, Copy)]
pub struct ScaledProblem<'a> {
    pub rows: &'a Rows<'a>,
    pub scale: f64,
    pub slack: f64,
    pub budget: &'a WorkBudget<'a>,
}

#[derive(Default)]
pub struct Hessian {
    /// The mean square of each column, for the diagonal preconditioner.
    mean_squares: Vec<f64>,
    /// The Gram matrix of the `sample`, which has one active row in `stride`, and its factor. A
    /// `stride` of zero selects the diagonal preconditioner.
    gram: Option<Gram>,
    factor: Option<Cholesky>,
    sample: Vec<u32>,
    stride: usize,
    iteration_work: usize,
    /// Whether a subsample has proved unrepresentative, as it does if some columns are rare.
    pub is_sample_biased: bool,
}

/// The set difference of two ascending slices.
pub fn subtract_sorted(a: &[u32], b: &[u32]) -> Vec<u32> {
    let (mut difference, mut i, mut j) = (Vec::new(), 0, 0);
    while let (Some(&a), Some(&b)) = (a.get(i), b.get(j)) {
        difference.extend((a < b).then_some(a));
        (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
    }
    difference.extend(&a[i..]);
    difference
}

impl ScaledProblem<'_> {
    fn estimate_pass_work(&self, row_count: usize) -> usize {
        let is_very_sparse = prefers_sparse_product(self.rows);
        let entry_cost = 1 + usize::from(self.rows.is_sparse()) + 2 * usize::from(is_very_sparse);
        row_count * (entry_cost * self.rows.row_length() + 16) + 8 * self.rows.dim()
    }

    /// The work of the first factorization and of those that typically follow it.
    fn estimate_factor_work(&self, row_count: usize) -> usize {
        match self.rows.dim() <= self.budget.support_limit {
            true => {
                row_count * Gram::row_cost(self.rows) + 4 * Cholesky::estimate_work(self.rows.dim())
            }
            false => usize::MAX,
        }
    }

    /// H·v.
    fn multiply_hessian(&self, active: &[u32], v: &[f64]) -> Budgeted<Vec<f64>> {
        let (rows, scale, budget) = (self.rows, self.scale, self.budget);
        budget.consume(self.estimate_pass_work(active.len()))?;
        let scaled: Vec<f64> = v.iter().map(|v| scale * v).collect();
        let add_block = |range: Range<usize>, sum: &mut [f64], (): &mut ()| {
            let (mut steps, selected) = (vec![0.0; range.len()], &active[range]);
            rows.compute_scores(RowSelection::List(selected), &scaled, &mut steps);
            vector::scale(scale, &mut steps);
            scan::add_rows(rows, selected, &steps, sum);
        };
        let (mut product, _) = scan::sum_blocks(rows, active.len(), budget.context, add_block)?;
        vector::axpy(self.slack, v, &mut product);
        Ok(product)
    }
}

impl Hessian {
    /// Returns x and its estimated relative residual, which is within `tolerance` unless an
    /// iteration limit is reached.
    pub fn solve(
        &mut self,
        problem: ScaledProblem,
        active: &[u32],
        b: &[f64],
        tolerance: f64,
    ) -> Budgeted<(Vec<f64>, f64)> {
        let (count, factor_work) = (active.len(), problem.estimate_factor_work(active.len()));
        let should_factor = |stride, work| stride != 1 && work > factor_work;
        let is_new = self.stride == 0 && self.mean_squares.is_empty();
        if is_new || should_factor(self.stride, self.iteration_work) {
            self.select_preconditioner(problem, count)?;
        }
        let error = self.update_factor(problem, active)?;
        let precondition = |b: &[f64]| {
            let (mut x, slack, weight) = (b.to_vec(), problem.slack, DAMPING * count as f64);
            match &self.factor {
                Some(factor) => factor.solve(&mut x),
                None => (x.iter_mut().zip(&self.mean_squares))
                    .for_each(|(x, square)| *x /= slack + weight * square),
            }
            x
        };
        // An iteration costs as much as a Newton step, which also updates the active set.
        if error <= tolerance || error <= MAX_DIRECT_ERROR && tolerance > 1e-5 {
            return Ok((precondition(b), error));
        }
        let (mut x, mut residual) = (vec![0.0; b.len()], b.to_vec());
        let (mut steps, max_residual) = (
            1..(20 + 2 * b.len().min(count)).min(500),
            tolerance * norm(b),
        );
        let is_done = |_: &[f64], residual: &[f64]| {
            self.iteration_work += problem.estimate_pass_work(count);
            let is_slow = steps.next().is_none() || should_factor(self.stride, self.iteration_work);
            is_slow || norm(residual) <= max_residual
        };
        let multiply = |v: &[f64]| problem.multiply_hessian(active, v);
        run_conjugate_gradient((&mut x, &mut residual), precondition, multiply, is_done)?;
        Ok((x, norm(&residual) / norm(b)))
    }

    fn select_preconditioner(
        &mut self,
        problem: ScaledProblem,
        active_count: usize,
    ) -> Budgeted<()> {
        let (rows, pass_work) = (problem.rows, problem.estimate_pass_work(problem.rows.len()));
        let sample_len =
            (pass_work / Gram::row_cost(rows)).max(SAMPLE_ROWS_PER_COLUMN * rows.dim());
        self.stride = match prefers_sparse_product(rows) || self.iteration_work > 0 {
            true => 1,
            false => (active_count / sample_len.max(1 << 12)).max(1),
        };
        (self.gram, self.factor) = (None, None);
        let factor_work = problem.estimate_factor_work(active_count / self.stride);
        if self.iteration_work == 0 && factor_work > CHEAP_PASS_COUNT * pass_work {
            let count = if rows.is_sparse() { rows.len() } else { 64 };
            let sample = scan::sample_stratified(rows.len(), count);
            let mut squares = try_filled(0.0, rows.dim(), "the soft margin")?;
            for &row in &sample {
                problem.budget.consume(rows.row_length())?;
                rows.for_each_entry(row as usize, |j, z| {
                    squares[j] += (problem.scale * z).powi(2)
                });
            }
            vector::scale(1.0 / sample.len() as f64, &mut squares);
            (self.mean_squares, self.stride) = (squares, 0);
        }
        Ok(())
    }

    /// Updates the factor for the `active` rows. Returns the preconditioner's estimated relative error.
    fn update_factor(&mut self, problem: ScaledProblem, active: &[u32]) -> Budgeted<f64> {
        let (rows, budget, weight) = (problem.rows, problem.budget, self.stride as f64);
        let Some(max_hash) = u32::MAX.checked_div(self.stride as u32) else {
            return Ok(1.0);
        };
        let is_sampled = |row: &u32| row.wrapping_mul(0x9e37_79b9) <= max_hash;
        let sample: Vec<u32> = active.iter().copied().filter(is_sampled).collect();
        let mut added = subtract_sorted(&sample, &self.sample);
        let mut removed = subtract_sorted(&self.sample, &sample);
        if self.gram.is_none() || added.len() + removed.len() > sample.len() {
            (self.gram, self.factor) = (None, None);
            self.gram = Some(Gram::zeros(rows.dim())?);
            (added, removed) = (sample.clone(), Vec::new());
        }
        let change_count = added.len() + removed.len();
        if let Some(gram) = &mut self.gram
            && (change_count > 0 || self.factor.is_none())
        {
            let work = change_count * Gram::row_cost(rows) + Cholesky::estimate_work(rows.dim());
            budget.consume(work)?;
            (self.sample, self.factor) = (sample, None);
            gram.accumulate(rows, &added, (weight, problem.scale), budget.context)?;
            gram.accumulate(rows, &removed, (-weight, problem.scale), budget.context)?;
            self.factor = Some(gram.factorize(&|_| problem.slack, MIN_PIVOT, budget.context)?);
        }
        let variance = (1.0 - 1.0 / weight) * rows.dim() as f64 / self.sample.len() as f64;
        let is_regular = (self.factor.iter()).all(|factor| factor.dependent_columns.is_empty());
        Ok(match is_regular {
            true if self.stride == 1 => 0.0,
            true if !self.is_sample_biased => variance.sqrt(),
            _ => 1.0,
        })
    }
}
