//! The driver for the soft margin.

use super::bounds::{MarginBounds, Stage};
use super::facial_reduction::reduce_by_candidate;
use super::{Margin, hard};
use crate::certify::{self, Combination, LowerBound, NullSpace, UpperBound};
use crate::data::feature_transform::FeatureTransform;
use crate::data::{Layout, LiftedRows, OwnedRows, Rows, scan};
use crate::numeric::vector;
use crate::runtime::{Budgeted, Context, Result, WorkBudget, ok_within_budget};
use crate::solver::augmented_lagrangian::solve_multiclass;
use crate::solver::newton_cg::NewtonCg;
use crate::solver::rival_set::RivalSet;
use crate::solver::{Objective, Termination, block_descent};

/// The relative gap at which the bounds have converged.
const TOLERANCE: f64 = 1e-6;
/// The solver's tolerance on wide data, where the gap closes long before w is accurate.
const WIDE_TOLERANCE: f64 = 1e-10;
/// The maximum number of rows of tall data that are lifted for the hard-margin driver.
const MAX_LIFTED_ROWS: usize = 2000;
/// The maximum number of entries that are copied for a Farkas certificate.
const MAX_COPIED_ENTRIES: usize = 1 << 22;
/// The work limit of each stage, in multiply-adds, in addition to 1,000 passes over the rows.
const STAGE_WORK: u64 = 100_000_000_000;

/// The weights of the lower bound are the unnormalized w of `certify_soft_bounds`.
struct SoftMarginDriver<'a> {
    rows: &'a Rows<'a>,
    budget: &'a WorkBudget<'a>,
    slack: f64,
    bounds: MarginBounds,
    /// The sum of the hinge residuals behind the upper bound.
    total_residual: f64,
}

/// Whether there are too many columns to factor, and so few rows that they are likely separable.
fn is_wide(rows: &Rows, budget: &WorkBudget) -> bool {
    rows.dim() > budget.support_limit && rows.len() <= 2 * rows.dim()
}

pub fn compute_soft_margin(rows: &Rows, slack: f64, budget: &WorkBudget) -> Result<Margin> {
    let mut driver = SoftMarginDriver {
        rows,
        budget,
        slack,
        bounds: MarginBounds::new(None),
        total_residual: 0.0,
    };
    let [newton, hard, farkas, lifted]: [Stage<SoftMarginDriver>; 4] = [
        SoftMarginDriver::run_newton,
        SoftMarginDriver::solve_without_slack,
        SoftMarginDriver::find_farkas_certificate,
        SoftMarginDriver::solve_lifted_rows,
    ];
    let stages = match slack.sqrt() / rows.radius() {
        // With a tiny slack, the residuals of separable rows are below rounding error.
        ..1e-6 => [hard, newton, farkas, lifted],
        // With a small slack, coordinate descent converges faster than conjugate gradients.
        ..3e-3 if is_wide(rows, budget) => [lifted, newton, hard, farkas],
        _ => [newton, hard, farkas, lifted],
    };
    let work_limit = STAGE_WORK + 1000 * (rows.len() * rows.row_length()) as u64;
    for stage in stages {
        if !driver.is_finished() {
            budget.run_with_limit(work_limit, || stage(&mut driver))?;
        }
    }
    let mut margin = driver.bounds.into_margin();
    let weights = margin.weights.get_or_insert_with(|| vec![0.0; rows.dim()]);
    vector::scale(margin.lower, weights);
    margin.total_shortfall = driver.total_residual;
    Ok(margin)
}

/// The soft margin of `lifted`, which has classes. It is certified as the hard margin of the
/// vectors with slack coordinates, whose driver is the fallback for an extreme `slack`.
pub fn compute_multiclass_margin(
    lifted: LiftedRows,
    slack: f64,
    budget: &WorkBudget,
) -> Result<Margin> {
    let (rows, context) = (lifted.rows, budget.context);
    let entry_count = rows.len() * rows.row_length();
    let work_limit = STAGE_WORK + 100 * (entry_count * lifted.class_count()) as u64;
    let is_small = entry_count <= 1 << 14;
    let tolerance = if is_small { 1e-11 } else { TOLERANCE / 2.0 };
    let contiguous = rows.to_contiguous();
    let rows = contiguous.as_ref().map_or(rows, OwnedRows::rows);
    let lifted = LiftedRows::new(&rows, lifted.classes);
    let solve = |vectors: &Rows| {
        let (mut bounds, mut is_stalled) = (MarginBounds::new(None), false);
        let solve = || {
            let mut set = RivalSet::new(lifted, slack, budget)?;
            // With short rows or few weights per row, ties between rivals favour Newton's method.
            let max_passes = 10 + (400 * set.weights.len() / rows.len()).min(400);
            let max_passes = max_passes * usize::from(rows.dim() > 32);
            let gap = block_descent::solve_soft_margin(&mut set, tolerance, max_passes)?;
            Ok(solve_multiclass(set, gap, tolerance)?)
        };
        if let Some(candidate) = ok_within_budget(budget.run_with_limit(work_limit, solve))? {
            let (w, a) = (candidate.weights, candidate.combination);
            bounds.lower = certify::certify_lower_bound(vectors, w, false, &[], context)?;
            bounds.upper = certify::certify_upper_bound(vectors, a, false, context)?;
            is_stalled = candidate.termination == Termination::Stalled;
        }
        if bounds.lower.is_none() || !bounds.is_converged(TOLERANCE) && !is_stalled {
            let solve = || hard::bound_margin(vectors, Objective::Margin, budget);
            let fallback = budget.run_with_limit(work_limit, solve)?;
            bounds.update_lower(fallback.lower);
            bounds.update_upper(fallback.upper);
        }
        Ok(bounds)
    };
    let mut margin = bound_lifted_margin(lifted, slack, context, &solve)?.into_margin();
    (margin.weights.iter_mut()).for_each(|w| w.truncate(lifted.class_count() * rows.dim()));
    margin.total_shortfall = slack / margin.upper / margin.upper;
    Ok(margin)
}

/// Runs `solve` on the hard margin of the vectors with slack coordinates.
fn bound_lifted_margin(
    mut lifted: LiftedRows,
    slack: f64,
    context: &Context,
    solve: &dyn Fn(&Rows) -> Result<MarginBounds>,
) -> Result<MarginBounds> {
    lifted.root_slack = slack.sqrt();
    let mut bounds = lifted.with_rows(context, solve)?;
    // Rounding √λ changes the norm of every combination, and so M, by at most one rounding.
    bounds.lower.iter_mut().for_each(LowerBound::round_down);
    bounds.upper.round_up();
    Ok(bounds)
}

impl SoftMarginDriver<'_> {
    fn is_finished(&self) -> bool {
        self.bounds.is_converged(TOLERANCE)
    }

    /// Suffices for all but extreme slacks. Coordinate descent runs first where it is faster.
    fn run_newton(&mut self) -> Result<()> {
        let (rows, budget, slack) = (self.rows, self.budget, self.slack);
        let is_large = rows.len() * rows.row_length() > 1 << 18;
        let tolerance = match (is_large, rows.len() > 32 * rows.dim()) {
            (false, _) => 1e-12,
            (true, true) => TOLERANCE / 20.0,
            (true, false) => WIDE_TOLERANCE,
        };
        let mut newton = NewtonCg::new(rows, slack, budget)?;
        if is_large && let Some(w) = ok_within_budget(self.run_descent())?.flatten() {
            newton.set_weights(&w);
            self.update_from_weights(&w)?;
        }
        for skip_last_evaluation in [true, false] {
            if !self.is_finished() && (is_large || !skip_last_evaluation) {
                newton.skip_last_evaluation = skip_last_evaluation;
                newton.minimize(tolerance)?;
                self.update_from_weights(&newton.weights())?;
            }
        }
        if !self.is_finished()
            && let Some(combination) = ok_within_budget(newton.refine_dual())?
        {
            self.update_from_combination(combination)?;
        }
        Ok(())
    }

    /// The weights from coordinate descent, where that is faster: on long rows in a random order.
    fn run_descent(&self) -> Budgeted<Option<Vec<f64>>> {
        let Self { rows, budget, .. } = *self;
        // If Newton's method can factor the Hessian, it finishes quickly from a warm start.
        let can_factor = rows.dim() <= budget.support_limit;
        let (max_rows_per_column, max_passes) = if can_factor { (8, 25) } else { (2, 300) };
        let is_long = rows.dim() >= 256 && rows.len() <= max_rows_per_column * rows.dim();
        // Well-conditioned dense rows need few conjugate-gradient steps, which read them in order.
        let is_easy = !rows.is_sparse() && rows.radius().powi(2) < 30.0 * self.slack;
        if !is_long || is_easy || rows.layout() == Layout::Strided {
            return Ok(None);
        }
        let mut set = RivalSet::new(LiftedRows::new(rows, None), self.slack, budget)?;
        let gap = block_descent::solve_soft_margin(&mut set, WIDE_TOLERANCE / 16.0, max_passes)?;
        Ok((gap < 1.0).then_some(set.weights))
    }

    /// Uses the hard margin's vectors, which are the limit of the soft margin's as λ → 0.
    fn solve_without_slack(&mut self) -> Result<()> {
        let hard = hard::bound_margin(self.rows, Objective::Margin, self.budget)?;
        if let Some(separator) = &hard.lower {
            self.update_from_separator(separator)?;
        }
        self.update_from_combination(hard.into_margin().combination)
    }

    /// For a λ so small that the rounding error in Σ a·z would dominate the upper bound.
    fn find_farkas_certificate(&mut self) -> Result<()> {
        let (rows, budget, slack) = (self.rows, self.budget, self.slack);
        let Some(w) = self.bounds.weights() else {
            return Ok(());
        };
        let (_, bound, _) = certify::certify_soft_bounds(rows, slack, w, budget.context)?;
        if (1..=MAX_COPIED_ENTRIES).contains(&(bound.combination.rows.len() * rows.row_length())) {
            let mut null_space = NullSpace::new(rows, budget)?;
            reduce_by_candidate(&mut null_space, bound.combination)?;
            self.update_upper(certify::certify_near_infeasible(&null_space, slack), None);
        }
        Ok(())
    }

    /// Solves the hard margin of the lowest-scoring rows with their slack coordinates.
    fn solve_lifted_rows(&mut self) -> Result<()> {
        let Self { rows, budget, .. } = *self;
        let (identity, zeros) = (FeatureTransform::identity(rows), vec![0.0; rows.dim()]);
        let w = self.bounds.weights().unwrap_or(&zeros);
        let is_wide = is_wide(rows, budget);
        let count = if is_wide { rows.len() } else { MAX_LIFTED_ROWS };
        let lowest = scan::find_lowest(&identity, w, count, 1, budget);
        let lowest = ok_within_budget(lowest)?.unwrap_or_default();
        let has_all_rows = lowest.len() == rows.len();
        if !has_all_rows && lowest.iter().all(|entry| entry.0 < 1.0) {
            return Ok(());
        }
        let mut indices: Vec<u32> = lowest.iter().map(|entry| entry.1).collect();
        let lifted = LiftedRows::new(&rows.subset(&mut indices), None);
        let solve = |vectors: &Rows| hard::bound_margin(vectors, Objective::Margin, budget);
        let bounds = bound_lifted_margin(lifted, self.slack, budget.context, &solve)?;
        if let Some(mut bound) = bounds.lower {
            let margin = bound.value();
            bound.weights.truncate(rows.dim());
            self.update_from_separator(&bound)?;
            bound.weights.iter_mut().for_each(|w| *w /= margin);
            (self.bounds).update_lower((has_all_rows && margin > 0.0).then_some(bound));
        }
        // The margin of all rows is no larger than that of a subset.
        let mut upper = bounds.upper;
        upper.combination = upper.combination.map_rows(|i| lowest[i as usize].1);
        self.update_upper(upper, None);
        Ok(())
    }

    /// Scales the unit weights of `separator` so that every score exceeds 1 despite rounding.
    fn update_from_separator(&mut self, separator: &LowerBound) -> Result<()> {
        let divisor = separator.value() * (1.0 - TOLERANCE / 10.0);
        let w = Vec::from_iter(separator.weights.iter().map(|w| w / divisor));
        self.update_from_weights(&w)
    }

    fn update_from_weights(&mut self, w: &[f64]) -> Result<()> {
        let (rows, context) = (self.rows, self.budget.context);
        let (lower, upper, total) = certify::certify_soft_bounds(rows, self.slack, w, context)?;
        self.bounds.update_lower(lower);
        self.update_upper(upper, Some(total));
        Ok(())
    }

    fn update_from_combination(&mut self, combination: Combination) -> Result<()> {
        let (rows, context) = (self.rows, self.budget.context);
        let bound = certify::certify_soft_upper_bound(rows, self.slack, combination, context)?;
        self.update_upper(bound, None);
        Ok(())
    }

    /// Without a `total_residual`, uses its value at the optimum, λ/M².
    fn update_upper(&mut self, bound: UpperBound, total_residual: Option<f64>) {
        let total = total_residual.unwrap_or(self.slack / bound.value() / bound.value());
        if bound.value() < self.bounds.upper.value() {
            (self.bounds.upper, self.total_residual) = (bound, total);
        }
    }
}
