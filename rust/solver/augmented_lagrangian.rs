//! The semismooth Newton augmented Lagrangian method (Rockafellar, 1976; Li, Sun and Toh, 2018) for
//! the multiclass soft margin, which is Crammer and Singer's SVM with a squared loss:
//!
//! ```text
//! min |W|² + Σ ξ²/λ  subject to  ξ_row >= 1 - (W_class - W_rival)·z  for every row and rival
//! ```
//!
//! The minimum is 1/M². The maximum over rivals is not smooth, so each outer iteration adds the
//! proximal term μ·|a - a₀|² to the dual, and minimizes the resulting smooth primal over a working
//! set of constraints by Newton's method. The center a₀ is each constraint's `previous`.

use super::rival_set::{Constraint, RivalSet, is_same_row, solve_row};
use super::{Candidate, Termination};
use crate::certify::Combination;
use crate::data::gram::Gram;
use crate::numeric::cholesky::Cholesky;
use crate::numeric::conjugate_gradient::run_conjugate_gradient;
use crate::numeric::vector::{self, dot};
use crate::runtime::{Budgeted, Result, ok_within_budget};

/// A scan adds the rivals whose violation is within this of the largest.
const SCAN_WINDOW: f64 = 0.3;
const MAX_OUTER_ITERATIONS: usize = 100;
const MAX_NEWTON_STEPS: usize = 30;
const MAX_CG_STEPS: usize = 200;
/// The maximum number of entries in the block-Jacobi preconditioner, which take 128 MB.
const MAX_FACTOR_ENTRIES: usize = 1 << 24;

struct AugmentedLagrangian<'a> {
    set: RivalSet<'a>,
    /// μ.
    proximal_weight: f64,
    /// A Cholesky factor for each class, and the work of conjugate gradients since they were built.
    factors: Vec<Cholesky>,
    iteration_work: usize,
}

/// Continues from `set`, whose relative `gap` is given, until that is within `tolerance`. The
/// candidate is for the vectors with slack coordinates, and is `Stalled` if the budget ran out.
pub fn solve_multiclass(set: RivalSet, mut gap: f64, tolerance: f64) -> Result<Candidate> {
    let (lifted, slack, mean_square) = (set.lifted, set.slack, set.compute_mean_square());
    let mut solver = AugmentedLagrangian {
        set,
        proximal_weight: (4.0 * slack).max(0.01 * mean_square).min(4.0 * mean_square),
        factors: Vec::new(),
        iteration_work: 0,
    };
    let (mut termination, mut best_objective, mut weights) =
        (Termination::Separated, f64::NAN, Vec::new());
    for iteration in 0.. {
        let objective = solver.set.compute_primal(&solver.set.residuals);
        if objective < best_objective || iteration == 0 {
            (best_objective, weights) = (objective, solver.set.weights.clone());
            weights.extend(solver.set.residuals.iter().map(|xi| xi / slack.sqrt()));
        }
        if gap <= tolerance || gap.is_nan() || iteration == MAX_OUTER_ITERATIONS {
            break;
        }
        let Some(next_gap) = ok_within_budget(solver.run_outer_iteration())? else {
            termination = Termination::Stalled;
            break;
        };
        gap = next_gap;
    }
    let to_pair = |c: &Constraint| (lifted.index_vector(c.row, c.rival), c.multiplier);
    Ok(Candidate {
        termination,
        weights,
        combination: Combination::new(solver.set.constraints.iter().map(to_pair).collect()),
    })
}

impl AugmentedLagrangian<'_> {
    /// Solves one proximal subproblem and rescans. Returns the margin's relative gap.
    fn run_outer_iteration(&mut self) -> Budgeted<f64> {
        let mut w = self.set.weights.clone();
        let (point, set) = (self.minimize_subproblem(&mut w)?, &mut self.set);
        set.weights = w;
        let get_residual =
            |group: &[Constraint]| group.iter().fold(0.0, |max, c| c.violation.max(max));
        let residuals = Vec::from_iter(set.constraints.chunk_by(is_same_row).map(get_residual));
        let restricted_gap = set.compute_gap(&point, &residuals);
        (set.constraints.iter_mut()).for_each(|c| c.previous = c.multiplier);
        set.scan_rows(SCAN_WINDOW)?;
        let gap = set.compute_gap(&point, &set.residuals);
        // A smaller μ converges faster, but is useless while constraints are missing.
        if restricted_gap > 0.3 * gap {
            self.proximal_weight *= 0.4;
        }
        Ok(gap)
    }

    /// Newton's method on `w`. Returns Σ a·vector, which equals `w` at the minimum.
    fn minimize_subproblem(&mut self, w: &mut [f64]) -> Budgeted<Vec<f64>> {
        self.update_multipliers(&vec![0.0; self.set.constraints.len()], 0.0);
        let mut step_count = 0;
        loop {
            let is_active = |c: &Constraint| c.multiplier > 0.0;
            let active = Vec::from_iter(self.set.constraints.iter().copied().filter(is_active));
            let mut point = vec![0.0; w.len()];
            let multipliers = Vec::from_iter(active.iter().map(|c| c.multiplier));
            self.set.add_vectors(&active, &multipliers, &mut point)?;
            let mut descent = point.clone();
            vector::axpy(-1.0, w, &mut descent);
            // Rockafellar's criterion: the gradient is small beside the change of the multipliers.
            let get_change = |c: &Constraint| (c.multiplier - c.previous).powi(2);
            let change: f64 = self.set.constraints.iter().map(get_change).sum();
            let cutoff = self.proximal_weight * change + 1e-26 * dot(w, w);
            let is_solved = step_count > 0 && dot(&descent, &descent) <= cutoff;
            if is_solved || step_count == MAX_NEWTON_STEPS || !cutoff.is_finite() {
                return Ok(point);
            }
            let direction = self.solve_newton_system(&active, &descent)?;
            let rates = self.set.score_vectors(&self.set.constraints, &direction)?;
            let length = self.search_line(w, &direction, &rates, dot(&descent, &direction));
            vector::axpy(length, &direction, w);
            for (constraint, rate) in self.set.constraints.iter_mut().zip(rates) {
                constraint.violation -= length * rate;
            }
            step_count += 1;
        }
    }

    /// Sets a = max(0, a₀ + (violation - ξ)/μ) with ξ = λ·Σ_rival a, for the violations after a step
    /// of `length` at these `rates`. Returns Σ a·rate.
    fn update_multipliers(&mut self, rates: &[f64], length: f64) -> f64 {
        let (slack, mu, mut rates, mut total) = (self.set.slack, self.proximal_weight, rates, 0.0);
        for group in self.set.constraints.chunk_by_mut(is_same_row) {
            let group_rates = rates.split_off(..group.len()).unwrap_or_default();
            for (c, rate) in group.iter_mut().zip(group_rates) {
                c.multiplier = c.violation - length * rate + mu * c.previous;
            }
            solve_row(group, slack, mu);
            let terms = group.iter().zip(group_rates);
            total += terms.map(|(c, rate)| c.multiplier * rate).sum::<f64>();
        }
        total
    }

    /// A step length in (0, 1] near the minimum, by regula falsi on the derivative, which starts at
    /// -`slope`. Leaves the multipliers at that length.
    fn search_line(&mut self, w: &[f64], direction: &[f64], rates: &[f64], slope: f64) -> f64 {
        let (offset, curvature) = (dot(w, direction), dot(direction, direction));
        // The (length, derivative) pairs below and above the minimum.
        let (mut bracket, mut length) = ([(0.0, -slope), (1.0, 0.0)], 1.0);
        for iteration in 0..=12 {
            let derivative = offset + length * curvature - self.update_multipliers(rates, length);
            let is_accepted = derivative.abs() <= 0.1 * slope || length == 1.0 && derivative < 0.0;
            if is_accepted || iteration == 12 {
                break;
            }
            bracket[usize::from(derivative > 0.0)] = (length, derivative);
            let [low, high] = bracket;
            length = low.0 + (high.0 - low.0) * (low.1 / (low.1 - high.1)).clamp(0.1, 0.9);
        }
        length
    }

    /// Preconditioned conjugate gradients, to a relative residual of 0.1.
    fn solve_newton_system(&mut self, active: &[Constraint], b: &[f64]) -> Budgeted<Vec<f64>> {
        let (slack, mu) = (self.set.slack, self.proximal_weight);
        self.update_preconditioner(active)?;
        let multiply = |direction: &[f64]| {
            // The generalized Jacobian of a row's m multipliers is (I - λ·11ᵀ/(μ + λ·m))/μ.
            let mut changes = self.set.score_vectors(active, direction)?;
            let (mut remaining, mut product) = (&mut changes[..], direction.to_vec());
            for count in active.chunk_by(is_same_row).map(<[_]>::len) {
                let group = remaining.split_off_mut(..count).unwrap_or_default();
                let shift = slack * group.iter().sum::<f64>() / (mu + slack * count as f64);
                (group.iter_mut()).for_each(|change| *change = (*change - shift) / mu);
            }
            self.set.add_vectors(active, &changes, &mut product)?;
            Ok(product)
        };
        let (mut x, cutoff, mut step_count) = (vec![0.0; b.len()], 0.01 * dot(b, b), 0);
        let is_done = |_: &[f64], residual: &[f64]| {
            step_count += 1;
            step_count == MAX_CG_STEPS || dot(residual, residual) <= cutoff
        };
        let precondition = |residual: &[f64]| self.apply_preconditioner(residual);
        run_conjugate_gradient((&mut x, &mut b.to_vec()), precondition, multiply, is_done)?;
        self.iteration_work += 2 * step_count * self.set.estimate_pass_work(active);
        Ok(x)
    }

    /// Factors each class's diagonal block of the Hessian, once the iterations have cost as much.
    fn update_preconditioner(&mut self, active: &[Constraint]) -> Budgeted<()> {
        let (rows, class_count) = (&self.set.lifted.rows, self.set.lifted.class_count());
        let (context, dim) = (self.set.budget.context, rows.dim());
        if dim.saturating_mul(dim * class_count) > MAX_FACTOR_ENTRIES {
            return Ok(());
        }
        let work =
            2 * active.len() * Gram::row_cost(rows) + class_count * Cholesky::estimate_work(dim);
        if self.iteration_work < work {
            return Ok(());
        }
        // The rows of each class's block, apart from and with a tie between rivals.
        let mut members = vec![[Vec::new(), Vec::new()]; class_count];
        for group in active.chunk_by(is_same_row) {
            members[self.set.lifted.class_of(group[0].row as usize)][0].push(group[0].row);
            (group.iter())
                .for_each(|c| members[c.rival as usize][usize::from(group.len() > 1)].push(c.row));
        }
        let (slack, mu) = (self.set.slack, self.proximal_weight);
        let weights = [1.0 / (mu + slack), (1.0 - slack / (mu + 2.0 * slack)) / mu];
        self.set.budget.consume(work)?;
        (self.factors, self.iteration_work) = (Vec::new(), 0);
        for lists in members {
            let mut gram = Gram::zeros(dim)?;
            for (list, weight) in lists.iter().zip(weights) {
                gram.accumulate(rows, list, (weight, 1.0), context)?;
            }
            self.factors.push(gram.factorize(&|_| 1.0, 1e-14, context)?);
        }
        Ok(())
    }

    /// Block Jacobi. The mean over the classes changes no constraint, so it is projected out.
    fn apply_preconditioner(&self, residual: &[f64]) -> Vec<f64> {
        let (mut x, dim) = (residual.to_vec(), self.set.lifted.rows.dim());
        (self.factors.iter().zip(x.chunks_mut(dim))).for_each(|(factor, x)| factor.solve(x));
        let (mut mean, weight) = (vec![0.0; dim], 1.0 / self.set.lifted.class_count() as f64);
        (x.chunks(dim)).for_each(|block| vector::axpy(weight, block, &mut mean));
        (x.chunks_mut(dim)).for_each(|block| vector::axpy(-1.0, &mean, block));
        x
    }
}
