//! The driver for the hard margin. Its stages in `separability` reach a verdict, and those here
//! close the gap between the bounds.

use super::bounds::{MarginBounds, run_stages};
use super::presolve::run_presolve;
use super::separability::{prove_infeasible, sample_for_scaling};
use crate::certify::{self, Combination, Optimality};
use crate::data::feature_transform::{ColumnResidual, FeatureTransform};
use crate::data::{Rows, scan};
use crate::numeric::vector;
use crate::runtime::{Result, WorkBudget, ok_within_budget};
use crate::solver::constraint_generation::{copies_working_set, is_very_sparse, solve_hard_margin};
use crate::solver::newton_cg::NewtonCg;
use crate::solver::{Candidate, Objective, Termination, row_space, wolfe};

/// The relative gap at which the bounds have converged.
const TOLERANCE: f64 = 1e-9;
/// The work limit of exact arithmetic, for each factor of 10 by which the gap exceeds `TOLERANCE`.
const WORK_PER_DIGIT: f64 = 1e9;

pub fn has_both_classes(rows: &Rows) -> bool {
    (1..rows.len()).any(|row| rows.label(row) != rows.label(0))
}

/// For `Objective::Separator`, it stops at the first separator.
pub fn bound_margin(rows: &Rows, target: Objective, budget: &WorkBudget) -> Result<MarginBounds> {
    let bounds = run_presolve(rows, budget)?;
    match bounds.is_decided() && (bounds.lower.is_none() || target == Objective::Separator) {
        true => Ok(bounds),
        false => run_driver(rows, target, budget),
    }
}

/// `bound_margin` without presolve.
pub fn run_driver(rows: &Rows, objective: Objective, budget: &WorkBudget) -> Result<MarginBounds> {
    let mut driver = HardMarginDriver {
        rows,
        objective,
        budget,
        bounds: MarginBounds::new(None),
        residuals: Vec::new(),
        has_standardized: false,
        should_restart: true,
        is_final: false,
    };
    let stages = [
        HardMarginDriver::solve_wide_rows,
        HardMarginDriver::run_cold_start,
        HardMarginDriver::decide_separability,
        HardMarginDriver::restart_from_separator,
        HardMarginDriver::follow_slack_path,
        HardMarginDriver::close_gap_exactly,
    ];
    let first = if objective == Objective::Separator {
        2
    } else {
        0
    };
    run_stages(&mut driver, HardMarginDriver::is_finished, &stages[first..])?;
    Ok(driver.bounds)
}

pub struct HardMarginDriver<'a> {
    pub rows: &'a Rows<'a>,
    pub objective: Objective,
    pub budget: &'a WorkBudget<'a>,
    pub bounds: MarginBounds,
    /// The replacements of the columns that were found to be dependent.
    pub residuals: Vec<ColumnResidual>,
    pub has_standardized: bool,
    /// False if a restart would end at the same candidate.
    should_restart: bool,
    /// Whether no later stage can improve the bounds.
    pub is_final: bool,
}

impl<'a> HardMarginDriver<'a> {
    fn is_finished(&self) -> bool {
        self.is_final || self.bounds.is_converged(TOLERANCE)
    }

    /// The Gram matrix squares the condition number, so the bounds are kept only if they converge.
    fn solve_wide_rows(&mut self) -> Result<()> {
        if row_space::suits_row_space(self.rows) {
            let transform = self.create_transform();
            let result = row_space::solve_in_row_space(&transform, self.objective, self.budget);
            let candidate = ok_within_budget(result)?;
            if let Some(candidate) = candidate.filter(|c| c.termination != Termination::Infeasible)
            {
                self.update_bounds(candidate)?;
            }
            if !self.bounds.is_converged(TOLERANCE) {
                self.bounds = MarginBounds::new(None);
            }
        }
        Ok(())
    }

    /// Skipped for many badly scaled columns, where the solver needs a warm start.
    fn run_cold_start(&mut self) -> Result<()> {
        let Self { rows, budget, .. } = *self;
        let can_standardize = copies_working_set(rows, budget) || is_very_sparse(rows);
        if rows.dim().min(rows.len()) > 40 && can_standardize && self.is_badly_scaled()? {
            return Ok(());
        }
        self.run_solver(&self.create_transform(), self.objective, &[])
    }

    /// Restarts the solver from the rows with the lowest scores under the best separator.
    fn restart_from_separator(&mut self) -> Result<()> {
        let Self { rows, budget, .. } = *self;
        if !self.should_restart || self.bounds.support.rows.len() > budget.support_limit {
            return Ok(());
        }
        let (w, count) = (
            self.bounds.weights().unwrap_or_default(),
            2 * rows.dim() + 16,
        );
        let lowest = scan::find_lowest(&FeatureTransform::identity(rows), w, count, 1, budget);
        let lowest = Vec::from_iter(
            ok_within_budget(lowest)?
                .iter()
                .flatten()
                .map(|pair| pair.1),
        );
        self.run_solver(&self.create_transform(), self.objective, &lowest)?;
        // A very large bias coordinate approximates a free intercept, with different rounding
        // errors. The ordinary one is that large where every |x| is far below 1.
        let is_nearly_free = self.has_free_intercept() || rows.radius() < 1.001;
        if !self.is_finished() && is_nearly_free && rows.has_bias() && has_both_classes(rows) {
            let (sample, center) = (sample_for_scaling(rows), copies_working_set(rows, budget));
            let transform = FeatureTransform::rescale_bias(rows, &sample, 1e6, center);
            self.run_solver(&transform, Objective::Margin, &lowest)?;
        }
        Ok(())
    }

    /// For a support that is too large to factor, solves the soft margin with λ → 0. Newton's
    /// method is far less sensitive to column scales than coordinate descent.
    fn follow_slack_path(&mut self) -> Result<()> {
        let Self { rows, budget, .. } = *self;
        let (support_len, mut w) = (self.bounds.support.rows.len(), vec![0.0; rows.dim()]);
        let mut slack = self.bounds.upper.value().powi(2) * support_len as f64;
        let gap = |bounds: &MarginBounds| bounds.upper.value() - bounds.lower_value();
        let mut may_improve = support_len > budget.support_limit;
        budget.run_with_limit(10 * WORK_PER_DIGIT as u64, || {
            while may_improve
                && !self.bounds.is_converged(1e-6)
                && budget.check_remaining(0).is_ok()
            {
                let (mut newton, old_gap) =
                    (NewtonCg::new(rows, slack, budget)?, gap(&self.bounds));
                newton.set_weights(&w);
                newton.minimize(1e-8)?;
                w = newton.weights();
                self.update_lower(w.clone(), &[])?;
                let (_, bound, _) = certify::certify_soft_bounds(rows, slack, &w, budget.context)?;
                self.update_upper(&bound.combination)?;
                may_improve =
                    (gap(&self.bounds) < old_gap || !newton.is_separating()) && slack >= 1e-200;
                slack /= 100.0;
            }
            Ok(())
        })
    }

    fn close_gap_exactly(&mut self) -> Result<()> {
        let gap = self.bounds.upper.value() / self.bounds.lower_value() - 1.0;
        self.solve_exactly(((gap / TOLERANCE).log10().clamp(1.0, 10.0) * WORK_PER_DIGIT) as u64)
    }

    /// Runs Wolfe's algorithm, and prefers the bounds that its rounded vectors attain. The exact
    /// lower bound is used if no rounded vector separates, and the upper if rounding loses 0.1%.
    pub fn solve_exactly(&mut self, work_limit: u64) -> Result<()> {
        let (Self { rows, budget, .. }, support) = (&*self, &self.bounds.support.rows);
        let solve = || wolfe::solve_margin_exactly(rows, self.objective, support, budget);
        let outcome = ok_within_budget(budget.run_with_limit(work_limit, solve))?;
        self.is_final = true;
        let Some(Optimality::Optimal(mut lower, upper)) = outcome else {
            if let Some(Optimality::Infeasible(certificate)) = outcome {
                self.bounds = MarginBounds::new(Some(certificate));
            }
            return Ok(());
        };
        self.normalize_weights(&mut lower.weights);
        self.update_lower(lower.weights.clone(), &upper.combination.rows)?;
        self.update_upper(&upper.combination)?;
        // A small multiple of any verified separator corrects the rows that rounding misclassifies.
        if let Some(separator) = self.bounds.lower.clone() {
            for fraction in [1e-14, 1e-11, 1e-8, 1e-5, 1e-2] {
                if self.bounds.lower_value() < lower.value() * (1.0 - 10.0 * fraction) {
                    let mut w = lower.weights.clone();
                    vector::axpy(fraction, &separator.weights, &mut w);
                    self.update_lower(w, &upper.combination.rows)?;
                }
            }
        }
        self.bounds.lower.get_or_insert(lower);
        self.bounds.support = upper.combination.clone();
        if self.bounds.upper.value() > upper.value() * 1.001 {
            self.bounds.upper = upper;
        }
        Ok(())
    }

    fn has_free_intercept(&self) -> bool {
        self.objective == Objective::SvmMargin
    }

    fn normalize_weights(&self, w: &mut [f64]) {
        vector::normalize_by_prefix(w, w.len() - usize::from(self.has_free_intercept()));
    }

    /// A transform that preserves the norm in the objective.
    fn create_transform(&self) -> FeatureTransform<'a> {
        let center = copies_working_set(self.rows, self.budget) && !is_very_sparse(self.rows);
        match self.has_free_intercept() {
            true => FeatureTransform::rescale_bias(
                self.rows,
                &sample_for_scaling(self.rows),
                0.25,
                center,
            ),
            false => FeatureTransform::identity(self.rows),
        }
    }

    /// Runs the solver for `objective` from the `initial` rows, and verifies its candidate.
    pub fn run_solver(
        &mut self,
        transform: &FeatureTransform,
        objective: Objective,
        initial: &[u32],
    ) -> Result<()> {
        let was_decided = self.bounds.is_decided();
        let result = solve_hard_margin(transform, objective, initial, self.budget);
        let Some(candidate) = ok_within_budget(result)? else {
            self.is_final = !was_decided;
            return Ok(());
        };
        let is_solved = candidate.termination == Termination::Separated;
        self.should_restart = !is_solved || objective != Objective::Margin;
        if is_solved || !was_decided {
            self.bounds.support = candidate.combination.clone();
        }
        if candidate.termination != Termination::Infeasible {
            self.update_bounds(candidate)?;
        } else if !was_decided {
            let support = &candidate.combination;
            match prove_infeasible(self.rows, support, &mut self.residuals, self.budget)? {
                None => self.update_upper(support)?,
                certificate => self.bounds = MarginBounds::new(certificate),
            }
        }
        Ok(())
    }

    fn update_bounds(&mut self, candidate: Candidate) -> Result<()> {
        let is_verdict = self.objective == Objective::Separator;
        let support = if is_verdict {
            &[][..]
        } else {
            &candidate.combination.rows
        };
        self.update_lower(candidate.weights.clone(), support)?;
        // A lower bound that penalizes the intercept also holds for a free intercept.
        if self.has_free_intercept() && self.bounds.lower.is_none() {
            let (w, context) = (candidate.weights, self.budget.context);
            let mut bound = certify::certify_lower_bound(self.rows, w, false, &[], context)?;
            (bound.iter_mut()).for_each(|bound| self.normalize_weights(&mut bound.weights));
            self.bounds.lower = bound;
        }
        self.update_upper(&candidate.combination)
    }

    fn update_lower(&mut self, w: Vec<f64>, support: &[u32]) -> Result<()> {
        let (is_free, context) = (self.has_free_intercept(), self.budget.context);
        let bound = certify::certify_lower_bound(self.rows, w, is_free, support, context)?;
        self.bounds.update_lower(bound);
        Ok(())
    }

    /// Certifies `combination` unless the intercept is free, and then with its classes balanced.
    pub fn update_upper(&mut self, combination: &Combination) -> Result<()> {
        let (rows, context) = (self.rows, self.budget.context);
        let has_verdict = self.objective == Objective::Separator && self.bounds.is_decided();
        for (balance, applies) in [(false, !self.has_free_intercept()), (true, rows.has_bias())] {
            if applies && !has_verdict && !self.bounds.is_converged(TOLERANCE) {
                let a = if balance {
                    combination.balance_classes(rows)
                } else {
                    combination.clone()
                };
                self.bounds
                    .update_upper(certify::certify_upper_bound(rows, a, balance, context)?);
            }
        }
        Ok(())
    }
}
