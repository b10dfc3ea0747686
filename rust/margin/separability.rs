//! The stages of the hard-margin driver that end with a separator or a Farkas certificate.

use super::bounds::{MarginBounds, run_stages};
use super::compact::CompactRows;
use super::hard::{HardMarginDriver, bound_margin};
use crate::certify::{self, Combination, FarkasCheck, Infeasibility};
use crate::data::Rows;
use crate::data::feature_transform::{ColumnResidual, FeatureTransform};
use crate::data::scan::sample_stratified;
use crate::runtime::{Result, WorkBudget, ok_within_budget};
use crate::solver::constraint_generation::{copies_working_set, is_very_sparse};
use crate::solver::{Objective, wolfe};

/// The work limit of exact arithmetic for a verdict, in multiply-adds.
const EXACT_WORK: u64 = 100_000_000_000;
/// From this many rows, exact arithmetic on a margin at the level of rounding error is slow.
const MIN_DEGENERATE_ROWS: usize = 128;

/// The rows from which a `FeatureTransform` estimates column scales.
pub fn sample_for_scaling(rows: &Rows) -> Vec<u32> {
    sample_stratified(rows.len(), 32)
}

/// Bounds that decide separability. Their weights are of no use, since they omit empty columns.
pub fn decide_rows(rows: &Rows, budget: &WorkBudget) -> Result<MarginBounds> {
    let compact = CompactRows::new(rows, budget.context)?;
    bound_margin(&compact.rows(), Objective::Separator, budget)
}

impl<'a> HardMarginDriver<'a> {
    /// Finds a separator if there is none yet. Later stages run only if they have one to improve.
    pub fn decide_separability(&mut self) -> Result<()> {
        let stages = [
            Self::find_first_candidate,
            Self::check_equal_means,
            Self::restart_with_residuals,
            Self::restart_from_support,
            |driver: &mut Self| driver.solve_exactly(EXACT_WORK),
        ];
        run_stages(
            self,
            |driver| driver.is_final || driver.bounds.is_decided(),
            &stages,
        )?;
        self.is_final |= self.objective == Objective::Separator;
        Ok(())
    }

    fn standardize_on_sample(&self) -> Result<FeatureTransform<'a>> {
        let sample = sample_for_scaling(self.rows);
        FeatureTransform::standardize(self.rows, &sample, Vec::new(), self.budget.context)
    }

    /// Whether the column scales differ so much that the solver would be slow without a transform.
    pub fn is_badly_scaled(&self) -> Result<bool> {
        let transform = self.standardize_on_sample()?;
        let is_copied = copies_working_set(self.rows, self.budget);
        Ok(match (is_very_sparse(self.rows), is_copied) {
            (false, _) => transform.estimate_condition() > 300.0,
            (true, true) => transform.estimate_condition() > 3000.0,
            // Among very many columns, only unusually large ones slow the solver.
            (true, false) => transform.estimate_outlier_ratio() > 100.0,
        })
    }

    /// Rows that are read in place are much faster without a transform.
    fn find_first_candidate(&mut self) -> Result<()> {
        let Self { rows, budget, .. } = *self;
        match is_very_sparse(rows) {
            _ if !self.bounds.support.rows.is_empty() => Ok(()),
            true if self.is_badly_scaled()? => self.solve_standardized(),
            false if copies_working_set(rows, budget) => self.solve_standardized(),
            _ => self.run_solver(&FeatureTransform::identity(rows), Objective::Separator, &[]),
        }
    }

    /// If the class means are equal within rounding error, any margin is at that level too. No
    /// float64 solver finds it, and exact arithmetic needs every row.
    fn check_equal_means(&mut self) -> Result<()> {
        let (rows, context) = (self.rows, self.budget.context);
        if !(MIN_DEGENERATE_ROWS..=rows.dim()).contains(&rows.len()) {
            return Ok(());
        }
        let uniform = Combination::new((0..rows.len() as u32).map(|row| (row, 1.0)).collect());
        let balanced = uniform.balance_classes(rows);
        let bound = certify::certify_upper_bound(rows, balanced, false, context)?;
        if bound.value() <= 1e-14 * rows.radius() {
            self.update_upper(&bound.combination)?;
            self.bounds.support = bound.combination;
            // The bounds on a margin are already tight, so only a verdict gets the full work limit.
            let is_verdict = self.objective == Objective::Separator;
            self.solve_exactly(EXACT_WORK / if is_verdict { 1 } else { 50 })?;
        }
        Ok(())
    }

    /// Restarts with each nearly dependent column replaced by its residual.
    fn restart_with_residuals(&mut self) -> Result<()> {
        let Self { rows, budget, .. } = *self;
        if rows.len() > rows.dim() && rows.dim() > 4 && copies_working_set(rows, budget) {
            let sample = sample_stratified(rows.len(), rows.dim() * 5 / 4 + 16);
            let residuals = certify::find_dependent_columns(rows, &sample, budget);
            if let Some(residuals) = ok_within_budget(residuals)?.filter(|found| !found.is_empty())
            {
                self.residuals = residuals;
            }
        }
        self.restart_from_support()
    }

    /// Restarts with the columns standardized on the last support. On the smallest problems exact
    /// arithmetic is as fast, so they skip this.
    fn restart_from_support(&mut self) -> Result<()> {
        match self.rows.len().min(self.rows.dim()) > 4 {
            true => self.solve_standardized(),
            false => Ok(()),
        }
    }

    fn solve_standardized(&mut self) -> Result<()> {
        let (Self { rows, budget, .. }, support) = (&*self, &self.bounds.support.rows);
        // Past the support limit only coordinate descent runs, and a restart helps it only if the
        // columns are badly scaled.
        if support.len() > budget.support_limit + 1
            && (self.has_standardized || self.standardize_on_sample()?.estimate_condition() < 16.0)
        {
            self.is_final = true;
            return Ok(());
        }
        let (is_copied, residuals) = (copies_working_set(rows, budget), self.residuals.clone());
        let sample = [&sample_for_scaling(rows)[..], support].concat();
        let transform = match is_very_sparse(rows) && !is_copied && residuals.is_empty() {
            true => FeatureTransform::equilibrate(rows, budget.context)?,
            false => FeatureTransform::standardize(rows, &sample, residuals, budget.context)?,
        };
        let initial_rows = (self.has_standardized || is_copied).then(|| support.clone());
        self.has_standardized = true;
        self.run_solver(
            &transform,
            Objective::Separator,
            &initial_rows.unwrap_or_default(),
        )
    }
}

/// Seeks a Farkas certificate on the rows of `candidate`, in float64 and then exactly. If columns
/// are dependent on those rows, stores their `residuals` for the solver's next restart.
pub fn prove_infeasible(
    rows: &Rows,
    candidate: &Combination,
    residuals: &mut Vec<ColumnResidual>,
    budget: &WorkBudget,
) -> Result<Option<Infeasibility>> {
    // Coefficients at the level of rounding error are treated as zero.
    let term_norm = |(row, a): (u32, f64)| a * rows.norm(row as usize);
    let cutoff = 1e-11 * candidate.pairs().map(term_norm).fold(0.0, f64::max);
    let pairs = candidate.pairs().filter(|&pair| term_norm(pair) > cutoff);
    let candidate = Combination::new(pairs.collect());
    loop {
        match ok_within_budget(certify::check_farkas(rows, &candidate, residuals, budget))? {
            Some(FarkasCheck::Proved(certificate)) => return Ok(Some(certificate)),
            Some(FarkasCheck::Dependent(found)) if !found.is_empty() => *residuals = found,
            _ => break,
        }
    }
    let solve = || wolfe::solve_farkas_system(rows, &candidate.rows, budget);
    Ok(ok_within_budget(budget.run_with_limit(EXACT_WORK, solve))?.flatten())
}
