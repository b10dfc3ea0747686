//! The driver for complete and quasi-complete separation (Albert and Anderson, 1984).
//!
//! Each facial reduction shrinks the null space, and with it the *remaining* rows, which are nonzero
//! there. This ends with no remaining row, or with a direction that is positive on all of them.
//! Those rows are then the perfectly predicted ones.

use super::Effort;
use super::compact::CompactRows;
use super::facial_reduction::{OverlapCandidate, estimate_overlap, reduce_by_candidate};
use super::hard::bound_margin;
use crate::certify::sparse_vector::{SparseVector, round_to_dense};
use crate::certify::{self, Combination, Direction, NullSpace, ProjectedRows};
use crate::data::gram::prefers_sparse_product;
use crate::data::{LiftedRows, Rows, scan};
use crate::numeric::cholesky::Cholesky;
use crate::numeric::vector::{max_abs, unit_scale};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Budgeted, Context, Result, StopReason, WorkBudget, ok_within_budget};
use crate::solver::basis_reduction::make_independent;
use crate::solver::{Objective, simplex};

/// The work limits of a reduction stage and of the search for dependent columns, in multiply-adds.
const STAGE_WORK: u64 = 100_000_000_000;
const DEPENDENCE_WORK: u64 = 10_000_000_000;
/// Exact pivoting is fast for at most this many rows.
const MAX_PIVOTED_ROWS: usize = 32;

/// The vectors have an entry for each coordinate, with the bias last.
pub struct Separation {
    pub predicted: Vec<u32>,
    pub weights: Vec<f64>,
    pub infinite: Vec<bool>,
    /// `None` past a limit.
    pub independent: Option<Vec<bool>>,
}

/// Finds the perfectly predicted rows, or returns `None` past a limit.
///
/// With classes, the result is that of the lifted vectors, except for `independent`. Adding one
/// vector to every class's block is always a dependence there, so that field is about the rows.
pub fn compute_separation(lifted: LiftedRows, context: &Context) -> Result<Option<Separation>> {
    let budget = &Effort::Full.create_budget(lifted, context);
    let run_task = |rows: &Rows, task: &dyn Fn(SeparationDriver) -> Budgeted<Separation>| {
        let compact = CompactRows::new(rows, context)?;
        let mut result = ok_within_budget(task(SeparationDriver::new(&compact.rows(), budget)?))?;
        if let Some(result) = &mut result {
            compact.expand(&mut result.weights)?;
            compact.expand(&mut result.infinite)?;
            (result.independent.iter_mut()).try_for_each(|flags| compact.expand(flags))?;
        }
        Ok(result)
    };
    let solve = |mut driver: SeparationDriver| {
        let weights = driver.find_direction()?;
        driver.create_result(weights, lifted.classes.is_none())
    };
    let mut result = lifted.with_rows(context, |vectors| run_task(vectors, &solve))?;
    if let Some(result) = result.as_mut().filter(|_| lifted.classes.is_some()) {
        let columns = run_task(&lifted.rows, &|mut driver| {
            driver.update_remaining()?;
            let zeros = vec![0.0; driver.null_space.rows.dim()];
            driver.create_result(zeros, true)
        })?;
        result.independent = columns.and_then(|columns| columns.independent);
    }
    Ok(result)
}

struct SeparationDriver<'a> {
    null_space: NullSpace<'a>,
    remaining: Vec<u32>,
}

impl<'a> SeparationDriver<'a> {
    fn new(rows: &'a Rows, budget: &'a WorkBudget) -> Result<Self> {
        Ok(Self {
            null_space: NullSpace::new(rows, budget)?,
            remaining: try_collect(0..rows.len() as u32, "the row indices")?,
        })
    }

    /// Runs `task` with a limit of `work` plus 2,000 passes over the rows.
    fn run_limited<T>(&mut self, work: u64, task: impl FnOnce(&mut Self) -> T) -> T {
        let NullSpace { rows, budget, .. } = self.null_space;
        let work_limit = work + 2000 * (rows.len() * rows.row_length()) as u64;
        budget.run_with_limit(work_limit, || task(self))
    }

    /// Enough of the remaining rows to represent all of them, in most cases.
    fn sample_remaining(&self) -> Vec<u32> {
        let (rows, direction_count) = (self.null_space.rows, self.null_space.directions().len());
        let entry_count = 1 << if prefers_sparse_product(rows) { 21 } else { 14 };
        let count = (entry_count / rows.row_length()).max(6 * direction_count + 64);
        scan::subsample(&self.remaining, count)
    }

    fn update_remaining(&mut self) -> Budgeted<()> {
        self.remaining = self.null_space.find_nonzero_rows(&self.remaining)?;
        Ok(())
    }

    /// Reduces until a direction separates the remaining rows, and returns it.
    fn find_direction(&mut self) -> Budgeted<Vec<f64>> {
        let NullSpace { rows, budget, .. } = self.null_space;
        let bounds = bound_margin(rows, Objective::Separator, budget)?;
        if let Some(bound) = bounds.lower {
            return Ok(bound.weights);
        } else if !bounds.is_decided() && rows.len().min(rows.dim()) > budget.support_limit {
            return Err(StopReason::BudgetExhausted);
        }
        self.update_remaining()?;
        let (mut overlap, mut sample) = (Some(bounds.support), self.sample_remaining());
        while !self.remaining.is_empty() {
            let Some(coefficients) = self.separate_or_reduce(&sample, overlap.take())? else {
                self.update_remaining()?;
                sample = self.sample_remaining();
                continue;
            };
            let direction = self.null_space.combine_directions(&coefficients)?;
            let violated = (self.null_space).find_violated_rows(&direction, &self.remaining)?;
            if violated.is_empty() {
                return Ok(round_to_dense(&direction, rows.dim())?);
            }
            sample.extend(scan::subsample(&violated, sample.len()));
            sample.sort_unstable();
        }
        Ok(try_filled(0.0, rows.dim(), "the weights")?)
    }

    /// Returns coefficients of the directions that separate the `sample`, or `None` after one facial
    /// reduction. `overlap` is a combination that is nearly zero in the null space, if one is known.
    fn separate_or_reduce(
        &mut self,
        sample: &[u32],
        mut overlap: Option<Combination>,
    ) -> Budgeted<Option<SparseVector>> {
        let (null_space, budget) = (&self.null_space, self.null_space.budget);
        let direction_count = null_space.directions().len();
        if overlap.is_none() {
            let projected = ProjectedRows::new(null_space, sample)?;
            let rows = &projected.copy.rows();
            let bounds = bound_margin(rows, Objective::Separator, budget)?;
            if let Some(bound) = bounds.lower
                && let weights = round_separator(rows, bound.weights, budget.context)?
                && let coefficients = projected.to_basis_coefficients(&weights)
                && let direction = null_space.combine_directions(&coefficients)?
                && null_space
                    .find_violated_rows(&direction, sample)?
                    .is_empty()
            {
                return Ok(Some(coefficients));
            }
            overlap = Some(projected.to_combination(sample, bounds.support.pairs().collect()));
        }
        // A certificate removes about as many directions as it has rows, so large ones go first.
        let overlap = overlap.unwrap_or_default();
        let is_large = 2 * overlap.rows.len() > direction_count.min(budget.support_limit);
        if is_large && self.try_reduction(overlap.clone())? {
            return Ok(None);
        }
        let can_pivot =
            overlap.rows.len() <= MAX_PIVOTED_ROWS && sample.len() <= budget.support_limit;
        let estimate = |driver: &mut Self| estimate_overlap(&driver.null_space, sample);
        let is_reduced = match self.run_limited(STAGE_WORK, estimate)? {
            OverlapCandidate::Overlap(candidate) => self.try_reduction(candidate)?,
            OverlapCandidate::TooManyColumns if !can_pivot => Err(StopReason::BudgetExhausted)?,
            _ => false,
        };
        if is_reduced || !is_large && self.try_reduction(overlap.clone())? {
            return Ok(None);
        }
        let rows = [&self.null_space.find_nonzero_rows(&overlap.rows)?, sample].concat();
        self.run_limited(STAGE_WORK, |driver| {
            // Each pivot adds a digit to every entry of a square matrix.
            budget.check_remaining(overlap.rows.len().min(direction_count).saturating_pow(4))?;
            simplex::solve_feasibility(&mut driver.null_space, &rows)
        })
    }

    fn try_reduction(&mut self, candidate: Combination) -> Result<bool> {
        let reduce = |driver: &mut Self| reduce_by_candidate(&mut driver.null_space, candidate);
        self.run_limited(STAGE_WORK, reduce)
    }

    /// Determines which coordinates are infinite and, if `find_dependent`, which are dependent.
    ///
    /// The dependences are the directions that are zero on all rows. They are what is left after
    /// independent directions have been removed, the sparsest first, until no row remains.
    fn create_result(mut self, weights: Vec<f64>, find_dependent: bool) -> Budgeted<Separation> {
        let predicted = try_collect(self.remaining.iter().copied(), "the row indices")?;
        let NullSpace { rows, budget, .. } = self.null_space;
        self.null_space.sort_by_sparsity()?;
        let nonzero = self.null_space.find_nonzero_directions(&self.remaining)?;
        let factor_work = 8 * Cholesky::estimate_work(rows.dim().min(budget.support_limit)) as u64;
        let mut removed = None;
        let is_needed = find_dependent || nonzero.iter().any(|direction| direction.len() > 1);
        if is_needed && (predicted.len() >= nonzero.len() || predicted.len() <= MAX_PIVOTED_ROWS) {
            let result = self.run_limited(DEPENDENCE_WORK + factor_work, Self::remove_independent);
            removed = ok_within_budget(result)?;
        }
        let mut infinite = try_filled(false, rows.dim(), "the column flags")?;
        let axes = nonzero.iter().filter(|direction| direction.len() == 1);
        let directions = axes.chain(removed.as_ref().unwrap_or(&nonzero));
        (directions.flatten()).for_each(|entry| infinite[entry.0] = true);
        let mut independent = try_filled(true, rows.dim(), "the column flags")?;
        let dependences = self.null_space.directions().iter();
        (dependences.flatten()).for_each(|entry| independent[entry.0] = false);
        Ok(Separation {
            predicted,
            weights,
            infinite,
            independent: removed.map(|_| independent),
        })
    }

    fn remove_independent(&mut self) -> Budgeted<Vec<Direction>> {
        let mut removed = Vec::new();
        while let Some(&row) = self.remaining.first() {
            let (sample, null_space) = (self.sample_remaining(), &mut self.null_space);
            let mut directions = None;
            if sample.len() > MAX_PIVOTED_ROWS && make_independent(null_space, &sample)?.is_some() {
                directions = null_space.remove_independent(&sample)?;
            }
            if directions.is_none() {
                let coordinates = null_space.project_exactly(row)?;
                simplex::apply_pivot(null_space, &coordinates, &coordinates[0])?;
                directions = null_space.remove_independent(&[row])?;
            }
            removed.extend(directions.ok_or(StopReason::BudgetExhausted)?);
            self.update_remaining()?;
        }
        Ok(removed)
    }
}

/// Rounds `weights` to 20 bits if they still separate, so that the direction tends to fit float64.
fn round_separator(rows: &Rows, weights: Vec<f64>, context: &Context) -> Result<Vec<f64>> {
    let scale = unit_scale(max_abs(&weights)) * f64::from(1 << 20);
    let rounded: Vec<f64> = weights.iter().map(|w| (w * scale).round()).collect();
    let is_separator = certify::is_separator(rows, &rounded, context)?;
    Ok(if is_separator { rounded } else { weights })
}
