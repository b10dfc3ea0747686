//! The dual active-set method (Goldfarb and Idnani, 1983) for the quadratic program
//! min |v|² subject to z·v >= target for every row z of the working set.
//!
//! Between steps v = Σ multiplier·z over the *support*, whose rows are independent and meet their
//! targets exactly, and every multiplier is >= 0. Each step adds one violated row. With a free
//! intercept, the last coordinate of v is not penalized, and that of Σ multiplier·z is zero.

use super::Termination;
use super::working_set::WorkingSet;
use crate::data::scan::{ScoredRow, compare_scores, keep_lowest};
use crate::numeric::cholesky::IncrementalCholesky;
use crate::numeric::vector::{self, dot, max_abs};
use crate::runtime::Budgeted;
use crate::runtime::allocation::check_allocation;

const EPSILON: f64 = f64::EPSILON;

#[derive(Default)]
pub struct GoldfarbIdnani {
    /// Slots of the working set.
    pub support: Vec<u32>,
    pub multipliers: Vec<f64>,
    pub v: Vec<f64>,
    pub step_count: usize,
    /// Rounding can make the method cycle on ill-conditioned rows.
    max_steps: usize,
    free_intercept: bool,
    factor: IncrementalCholesky,
}

/// `vector` = Σ coefficient·z over the support + `residual`, which is orthogonal to the support.
#[derive(Default)]
struct Projection {
    vector: Vec<f64>,
    /// The projection, in the orthonormal basis of the Cholesky factor.
    coordinates: Vec<f64>,
    coefficients: Vec<f64>,
    residual: Vec<f64>,
    /// |residual|², or zero if it is within rounding error.
    squared_distance: f64,
}

impl GoldfarbIdnani {
    pub fn new(dim: usize, free_intercept: bool, max_steps: usize) -> Self {
        Self {
            v: vec![0.0; dim],
            max_steps,
            free_intercept,
            ..Self::default()
        }
    }

    /// Steps until no row violates its target by a relative error above `tolerance`. After
    /// `Infeasible`, the support and multipliers form a combination that is nearly zero.
    pub fn solve(&mut self, set: &WorkingSet, tolerance: f64) -> Budgeted<Termination> {
        let mut row = Projection::default();
        row.vector.resize(set.dim(), 0.0);
        // A row whose violation is within rounding error is skipped until the next step.
        let mut skipped_at = vec![usize::MAX; set.len()];
        loop {
            (self.support.iter()).for_each(|&slot| skipped_at[slot as usize] = self.step_count);
            let scores = set.compute_scores(None, &self.v)?;
            let mut violated: Vec<ScoredRow> = Vec::new();
            for (slot, (score, target)) in scores.iter().zip(&set.targets).enumerate() {
                if score - target < -tolerance * target && skipped_at[slot] != self.step_count {
                    violated.push((score - target, slot as u32));
                }
            }
            if violated.is_empty() {
                return Ok(Termination::Separated);
            }
            // Partial pricing: between full scans, only the most violated rows are scored.
            keep_lowest(&mut violated, 8 + self.support.len() / 4);
            let cutoff = (violated.iter()).fold(f64::MIN, |max, entry| entry.0.max(max)) / 2.0;
            while let Some((excess, slot)) = violated.iter().copied().min_by(compare_scores)
                && excess <= cutoff
            {
                let is_full = self.support.len() > set.budget.support_limit;
                if is_full || self.step_count >= self.max_steps {
                    return Ok(Termination::Stalled);
                }
                violated.retain(|entry| entry.1 != slot);
                set.read_rows(&[slot], &mut row.vector);
                let violation = set.targets[slot as usize] - dot(&row.vector, &self.v);
                if violation <= self.estimate_score_error(&row.vector) {
                    skipped_at[slot as usize] = self.step_count;
                    continue;
                }
                if let Some(end) = self.add_row(set, (violation, slot), &mut row)? {
                    return Ok(end);
                }
                let slots: Vec<u32> = violated.iter().map(|entry| entry.1).collect();
                let scores = set.compute_scores(Some(&slots), &self.v)?;
                for (entry, score) in violated.iter_mut().zip(scores) {
                    entry.0 = score - set.targets[entry.1 as usize];
                }
            }
        }
    }

    /// The (multiplier, slot) pairs.
    pub fn list_support(&self) -> Vec<ScoredRow> {
        Vec::from_iter(self.multipliers.iter().copied().zip(self.support.clone()))
    }

    fn estimate_score_error(&self, row: &[f64]) -> f64 {
        4.0 * EPSILON * vector::abs_dot(row, &self.v)
    }

    /// Raises the multiplier of `slot` until the row meets its target. Each support row whose
    /// multiplier reaches zero is dropped. Returns a termination if the row cannot be added.
    fn add_row(
        &mut self,
        set: &WorkingSet,
        (mut violation, slot): ScoredRow,
        row: &mut Projection,
    ) -> Budgeted<Option<Termination>> {
        self.step_count += 1;
        let (bias, mut new_multiplier) = (set.dim() - 1, 0.0);
        row.coordinates = self.compute_coordinates(set, &row.vector)?;
        loop {
            self.complete_projection(set, row)?;
            if self.free_intercept && self.support.is_empty() {
                self.v[bias] += violation / row.vector[bias];
                break;
            }
            // Along the residual, the support's scores are constant and the row's rises at `rate`.
            let (mut rate, is_independent) = (row.squared_distance, row.squared_distance > 0.0);
            if self.free_intercept && is_independent {
                let mut axis = Projection::default();
                axis.vector.extend((0..=bias).map(|j| f64::from(j == bias)));
                axis.coordinates = self.compute_coordinates(set, &axis.vector)?;
                self.complete_projection(set, &mut axis)?;
                let shift = row.residual[bias] / dot(&axis.coordinates, &axis.coordinates);
                rate += shift * row.residual[bias];
                vector::axpy(shift, &axis.residual, &mut row.residual);
                vector::axpy(shift, &axis.coefficients, &mut row.coefficients);
            }
            let negligible = 1e-13 * max_abs(&row.coefficients) * f64::from(!is_independent);
            // The ratio test.
            let (mut step, mut leaving) = (violation.max(0.0) / rate, None);
            for (index, &decrease) in row.coefficients.iter().enumerate() {
                if decrease > negligible && self.multipliers[index] / decrease < step {
                    (step, leaving) = (self.multipliers[index] / decrease, Some(index));
                }
            }
            if !is_independent && leaving.is_none() {
                let negated = row.coefficients.iter().map(|value| (-value).max(0.0));
                self.multipliers = negated.chain([1.0]).collect();
                self.support.push(slot);
                return Ok(Some(Termination::Infeasible));
            }
            if !step.is_finite() {
                return Ok(Some(Termination::Stalled));
            }
            if is_independent {
                vector::axpy(step, &row.residual, &mut self.v);
                violation -= step * rate;
            }
            for (multiplier, decrease) in self.multipliers.iter_mut().zip(&row.coefficients) {
                *multiplier = (*multiplier - step * decrease).max(0.0);
            }
            new_multiplier += step;
            let Some(index) = leaving else { break };
            self.remove_row(index, &mut row.coordinates);
        }
        if self.support.len() % 64 == 63 {
            check_allocation::<f64>(400 * self.support.len(), "the support")?;
        }
        (self.factor).append(&row.coordinates, row.squared_distance.sqrt());
        self.support.push(slot);
        self.multipliers.push(new_multiplier);
        Ok(None)
    }

    fn remove_row(&mut self, index: usize, coordinates: &mut Vec<f64>) {
        self.factor.remove(index, coordinates);
        self.support.remove(index);
        self.multipliers.remove(index);
    }

    /// The coordinates of the projection of `vector` on the span of the support.
    fn compute_coordinates(&self, set: &WorkingSet, vector: &[f64]) -> Budgeted<Vec<f64>> {
        let mut coordinates = set.compute_scores(Some(&self.support), vector)?;
        self.factor.solve_lower(&mut coordinates);
        Ok(coordinates)
    }

    /// Computes the other fields from `p.coordinates`. Iterative refinement restores the digits that
    /// a nearly dependent support loses (Björck's corrected seminormal equations).
    fn complete_projection(&self, set: &WorkingSet, p: &mut Projection) -> Budgeted<()> {
        let (budget, spans_all) = (set.budget, self.support.len() == set.dim());
        p.residual.clone_from(&p.vector);
        p.coefficients = vec![0.0; self.support.len()];
        let mut correction = p.coordinates.clone();
        for iteration in 0..10 {
            budget.consume(correction.len().pow(2) + 4 * set.dim())?;
            self.factor.solve_upper(&mut correction);
            vector::axpy(1.0, &correction, &mut p.coefficients);
            set.add_rows(&self.support, &correction, -1.0, &mut p.residual)?;
            let square = dot(&p.residual, &p.residual);
            p.squared_distance = square;
            // The rounding error in a coordinate of the residual, relative to that column's scale.
            let noise = 8.0 * EPSILON * (1.0 + p.coefficients.iter().map(|c| c.abs()).sum::<f64>());
            if square <= (noise * set.min_column_scale).powi(2) {
                break;
            }
            // For an orthogonal residual, residual·vector = |residual|².
            let is_orthogonal = || (dot(&p.residual, &p.vector) - square).abs() <= 1e-9 * square;
            if iteration == 0 && !spans_all && square > noise && is_orthogonal() {
                return Ok(());
            }
            correction = set.compute_scores(Some(&self.support), &p.residual)?;
            let abs_sum = set.estimate_abs_dot(&p.residual);
            if !spans_all && max_abs(&correction) <= (1e-9 * square).max(8.0 * EPSILON * abs_sum) {
                if square > noise * abs_sum {
                    return Ok(());
                }
                break;
            }
            self.factor.solve_lower(&mut correction);
            vector::axpy(1.0, &correction, &mut p.coordinates);
        }
        p.squared_distance = 0.0;
        Ok(())
    }

    /// Solves the KKT system: the changes of the multipliers and of the intercept that raise the
    /// support's scores by `increases`.
    fn solve_kkt(&self, set: &WorkingSet, mut increases: Vec<f64>) -> (Vec<f64>, f64) {
        self.factor.solve_lower(&mut increases);
        let mut intercept = 0.0;
        if self.free_intercept && !self.support.is_empty() {
            let mut biases = Vec::from_iter(self.support.iter().map(|&slot| set.bias(slot)));
            self.factor.solve_lower(&mut biases);
            intercept = dot(&biases, &increases) / dot(&biases, &biases);
            vector::axpy(-intercept, &biases, &mut increases);
        }
        self.factor.solve_upper(&mut increases);
        (increases, intercept)
    }

    fn gather_targets(&self, set: &WorkingSet) -> Vec<f64> {
        Vec::from_iter(self.support.iter().map(|&slot| set.targets[slot as usize]))
    }

    /// Iterative refinement of v, which removes the accumulated error in the support's scores.
    pub fn refine_solution(&mut self, set: &WorkingSet) -> Budgeted<()> {
        let (mut targets, budget) = (self.gather_targets(set), set.budget);
        // The lowest score sets the margin, so a row with a large rounding error gets a higher target.
        let max_error = EPSILON * vector::norm(&self.v);
        if targets.iter().any(|target| max_error > 1e-11 * target) {
            let (mut row, mut errors) = (vec![0.0; set.dim()], Vec::new());
            for &slot in &self.support {
                budget.consume(4 * set.dim())?;
                set.read_rows(&[slot], &mut row);
                errors.push(self.estimate_score_error(&row));
            }
            let mean_error = dot(&self.multipliers, &errors) / dot(&self.multipliers, &targets);
            for (target, error) in targets.iter_mut().zip(errors) {
                *target += (error - 4.0 * mean_error * *target).max(0.0);
            }
        }
        // Residuals need not decrease monotonically, so progress is measured by |change of v|².
        let mut squared_step = f64::INFINITY;
        for _ in 0..10 {
            let scores = set.compute_scores(Some(&self.support), &self.v)?;
            let residuals = Vec::from_iter(targets.iter().zip(scores).map(|(t, score)| t - score));
            if (residuals.iter().zip(&targets)).all(|(r, t)| r.abs() <= 64.0 * EPSILON * t) {
                break;
            }
            let (changes, intercept) = self.solve_kkt(set, residuals.clone());
            let previous = std::mem::replace(&mut squared_step, dot(&changes, &residuals).abs());
            if squared_step > previous / 4.0 {
                break;
            }
            set.add_rows(&self.support, &changes, 1.0, &mut self.v)?;
            self.v[set.dim() - 1] += intercept;
            for (multiplier, change) in self.multipliers.iter_mut().zip(changes) {
                *multiplier = (*multiplier + change).max(0.0);
            }
        }
        Ok(())
    }

    /// Starts from `initial` (multiplier, slot) pairs in descending order. The clearly independent
    /// rows are factored in blocks, which is much faster than one step for each.
    pub fn warm_start(&mut self, set: &WorkingSet, mut initial: Vec<ScoredRow>) -> Budgeted<()> {
        let (budget, max_rank) = (set.budget, set.dim().min(set.budget.support_limit));
        if set.reads_in_blocks() && initial.len() <= max_rank {
            initial.sort_unstable_by_key(|entry| entry.1);
        }
        for chunk in initial.chunks(((1 << 20) / set.dim()).clamp(1, 96)) {
            if self.support.len() == max_rank {
                break;
            }
            let slots: Vec<u32> = chunk.iter().map(|entry| entry.1).collect();
            let scratch_len = 3 * slots.len() * set.dim();
            check_allocation::<f64>(400 * self.support.len() + scratch_len, "the support")?;
            let products = set.multiply_rows(&slots, &self.support)?;
            let (old_len, mut accepted) = (self.support.len(), Vec::new());
            for (index, row) in products.chunks(old_len + chunk.len()).enumerate() {
                budget.consume(row.len().pow(2) / 2)?;
                let mut column = row[..old_len].to_vec();
                column.extend(accepted.iter().map(|earlier| row[old_len + earlier]));
                let pivot = self.factor.reduce_column(&mut column, row[old_len + index]);
                if pivot > 1e-6 && self.support.len() < max_rank {
                    self.factor.append(&column, pivot.sqrt());
                    self.support.push(chunk[index].1);
                    self.multipliers.push(chunk[index].0);
                    accepted.push(index);
                }
            }
        }
        // Moves toward the multipliers that meet the targets, and drops each that reaches zero.
        loop {
            budget.consume(2 * self.support.len().pow(2))?;
            let (optimal, intercept) = self.solve_kkt(set, self.gather_targets(set));
            let pairs = self.multipliers.iter().zip(&optimal).zip(0..);
            let blocking = pairs.filter(|((_, optimal), _)| **optimal < 0.0);
            let ratios = blocking.map(|((old, new), index)| (old / (old - new), index));
            let Some((step, index)) = ratios.min_by(compare_scores) else {
                set.add_rows(&self.support, &optimal, 1.0, &mut self.v)?;
                self.v[set.dim() - 1] += intercept;
                self.multipliers = optimal;
                return self.refine_solution(set);
            };
            for (multiplier, optimal) in self.multipliers.iter_mut().zip(&optimal) {
                *multiplier = (*multiplier + step * (optimal - *multiplier)).max(0.0);
            }
            self.remove_row(index as usize, &mut vec![0.0; optimal.len()]);
        }
    }
}
