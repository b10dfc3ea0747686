//! The finite Newton method (Keerthi and DeCoste, 2005) for the soft margin, or squared-hinge SVM:
//! min F(w) = λ·|w|² + Σ max(0, 1 - z·w)². The minimum is λ/M².
//!
//! F is quadratic while the same rows are *active*, with z·w < 1. Each step minimizes that quadratic
//! by preconditioned conjugate gradients. The duality gap is |∇F/2|²/λ.

use std::ops::Range;

use super::hessian::{Hessian, ScaledProblem, subtract_sorted};
use crate::certify::{Combination, sum_compensated};
use crate::data::{RowSelection, Rows, scan};
use crate::numeric::vector::{self, dot, unit_scale};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Budgeted, Result, WorkBudget, ok_within_budget};

/// The warm start of tall data solves one row in this many.
const SUBSAMPLE_STRIDE: usize = 8;
/// The relative gap to which a warm start is solved. Its sampling error is much larger.
const WARM_START_TOLERANCE: f64 = 0.3;
/// The number of leading active rows from which the change of the active set is estimated.
const COMPARED_ROWS: usize = 1 << 14;
const MAX_STEPS: usize = 400;
const MAX_STALLED_STEPS: usize = 3;

#[derive(Default)]
struct Iterate {
    w: Vec<f64>,
    objective: f64,
    /// -∇F/2 = Σ residual·z - λ·w.
    descent: Vec<f64>,
    active: Vec<u32>,
    has_mistakes: bool,
}

pub struct NewtonCg<'a> {
    problem: ScaledProblem<'a>,
    hessian: Hessian,
    iterate: Iterate,
    /// Whether to stop at the first separator.
    pub stop_at_separator: bool,
    /// Whether a step that is predicted to be the last is taken without evaluating F again.
    pub skip_last_evaluation: bool,
}

/// An estimate of the number of rows that entered or left, as a fraction of the `new` rows.
fn estimate_turnover(old: &[u32], new: &[u32]) -> f64 {
    let limit = |rows: &[u32]| rows.get(COMPARED_ROWS).copied().unwrap_or(u32::MAX);
    let end = limit(old).min(limit(new));
    let [old, new] = [old, new].map(|rows| &rows[..rows.partition_point(|&row| row < end)]);
    (2 * subtract_sorted(new, old).len() + old.len() - new.len()) as f64 / new.len().max(1) as f64
}

impl<'a> NewtonCg<'a> {
    pub fn new(rows: &'a Rows<'a>, slack: f64, budget: &'a WorkBudget<'a>) -> Result<Self> {
        check_allocation::<f64>(12 * rows.dim() + 2 * rows.len(), "the soft margin")?;
        let scale = unit_scale(rows.radius().max(slack.sqrt()));
        let slack = (slack * scale * scale).max(1e-200);
        let mut iterate = Iterate::default();
        iterate.w.resize(rows.dim(), 0.0);
        Ok(Self {
            problem: ScaledProblem {
                rows,
                scale,
                slack,
                budget,
            },
            hessian: Hessian::default(),
            iterate,
            stop_at_separator: false,
            skip_last_evaluation: false,
        })
    }

    pub fn set_weights(&mut self, w: &[f64]) {
        self.iterate.w = w.iter().map(|w| w / self.problem.scale).collect();
    }

    pub fn weights(&self) -> Vec<f64> {
        self.unscale(&self.iterate.w)
    }

    pub fn is_separating(&self) -> bool {
        !self.iterate.has_mistakes
    }

    fn unscale(&self, w: &[f64]) -> Vec<f64> {
        w.iter().map(|w| w * self.problem.scale).collect()
    }

    /// Steps until the margin's relative gap is within `tolerance`, or until stalled or out of budget.
    pub fn minimize(&mut self, tolerance: f64) -> Result<()> {
        if self.iterate.w.iter().all(|&w| w == 0.0) {
            self.warm_start()?;
        }
        ok_within_budget(self.run_steps(tolerance)).map(drop)
    }

    /// Solves an easier problem approximately: a subsample of tall rows, or else a larger slack.
    fn warm_start(&mut self) -> Result<()> {
        let ScaledProblem { rows, slack, .. } = self.problem;
        let (count, mut sample) = (rows.len() / SUBSAMPLE_STRIDE, Vec::new());
        let (rows, slack) = if count >= (2 * rows.dim()).max(256) {
            sample.extend(scan::sample_stratified(rows.len(), count));
            (rows.subset(&mut sample), slack / SUBSAMPLE_STRIDE as f64)
        } else if rows.dim() > 64 && slack < 1e-3 {
            (*rows, (10.0 * slack).max(1e-12))
        } else {
            return Ok(());
        };
        let mut solver = NewtonCg::new(&rows, slack, self.problem.budget)?;
        (solver.problem.scale, solver.problem.slack) = (self.problem.scale, slack);
        (solver.stop_at_separator, solver.skip_last_evaluation) = (self.stop_at_separator, true);
        solver.minimize(WARM_START_TOLERANCE)?;
        self.iterate.w = solver.iterate.w;
        Ok(())
    }

    /// The relative gap between the bounds on the margin, to first order.
    fn estimate_gap(&self) -> f64 {
        let descent = &self.iterate.descent;
        dot(descent, descent) / (2.0 * self.problem.slack * self.iterate.objective)
    }

    fn run_steps(&mut self, tolerance: f64) -> Budgeted<()> {
        self.iterate = self.evaluate_objective(self.iterate.w.clone())?;
        let (mut best_objective, mut best_gap) = (f64::INFINITY, f64::INFINITY);
        let (mut stall_count, mut turnover) = (0, 1.0f64);
        for _ in 0..MAX_STEPS {
            let (objective, gap) = (self.iterate.objective, self.estimate_gap());
            let has_improved = objective < best_objective * (1.0 - 1e-13) || gap < best_gap / 2.0;
            stall_count = if has_improved { 0 } else { stall_count + 1 };
            (best_objective, best_gap) = (objective.min(best_objective), gap.min(best_gap));
            let is_solved = gap <= tolerance || self.stop_at_separator && self.is_separating();
            if is_solved || stall_count == MAX_STALLED_STEPS {
                break;
            }
            // The Newton system is solved only as accurately as the active set is known.
            let (required, iterate) = (0.5 * (tolerance / gap).sqrt(), &mut self.iterate);
            let forcing = turnover.max(required).clamp(1e-4, 0.2);
            let (direction, error) =
                (self.hessian).solve(self.problem, &iterate.active, &iterate.descent, forcing)?;
            if self.skip_last_evaluation && error.max(turnover) <= required.min(0.2) {
                vector::axpy(1.0, &direction, &mut iterate.w);
                break;
            }
            // `estimate_turnover` needs only the leading rows, so the others are freed.
            iterate.active.truncate(COMPARED_ROWS + 1);
            iterate.active.shrink_to_fit();
            let Some(next) = self.take_step(&direction)? else {
                self.iterate = self.evaluate_objective(self.iterate.w.clone())?;
                break;
            };
            turnover = estimate_turnover(&self.iterate.active, &next.active);
            self.iterate = next;
            let expected_gap = (3.0 * error.max(turnover)).powi(2) * gap;
            self.hessian.is_sample_biased |= self.estimate_gap() > expected_gap;
        }
        Ok(())
    }

    /// The full step if it satisfies Armijo's condition, and otherwise an exact line search.
    fn take_step(&self, direction: &[f64]) -> Budgeted<Option<Iterate>> {
        let evaluate_at = |length: f64| {
            let mut w = self.iterate.w.clone();
            vector::axpy(length, direction, &mut w);
            self.evaluate_objective(w)
        };
        let slope = dot(&self.iterate.descent, direction);
        let objective = self.iterate.objective;
        if !(slope > 0.0 && slope.is_finite()) {
            return Ok(None);
        }
        let (full, rounding) = (evaluate_at(1.0)?, 1e-13 * objective);
        if full.objective <= objective - 0.5 * slope + rounding {
            return Ok(Some(full));
        }
        drop(full);
        let next = evaluate_at(self.search_line(direction, slope)?)?;
        Ok((next.objective <= objective + rounding).then_some(next))
    }

    /// The step length in [0, 1] that minimizes F. The derivative of -F/2 starts at `slope`, and is
    /// linear between the breakpoints at which a row's score crosses 1.
    fn search_line(&self, direction: &[f64], mut slope: f64) -> Budgeted<f64> {
        let ScaledProblem { rows, budget, .. } = self.problem;
        let (w, v) = (self.weights(), self.unscale(direction));
        budget.consume(rows.len() * rows.row_length())?;
        let blocks = scan::map_blocks(rows, 1, budget.context, |range| {
            let (mut curvature, mut breakpoints) = (0.0, Vec::new());
            let rates = scan::score_range(rows, range.clone(), &v);
            for (score, rate) in scan::score_range(rows, range, &w).into_iter().zip(rates) {
                curvature += if score < 1.0 { rate * rate } else { 0.0 };
                if (score < 1.0) != (score + rate < 1.0) {
                    breakpoints.push(((1.0 - score) / rate, -rate * rate.abs()));
                }
            }
            Ok((curvature, breakpoints))
        })?;
        let (ridge, mut length) = (self.problem.slack * dot(direction, direction), 0.0);
        let mut curvature: f64 = blocks.iter().map(|block| block.0).sum();
        let mut breakpoints: Vec<_> = blocks.into_iter().flat_map(|block| block.1).collect();
        breakpoints.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (next_length, change) in breakpoints {
            let next_slope = slope - (ridge + curvature) * (next_length - length);
            if next_slope <= 0.0 {
                break;
            }
            (slope, length, curvature) = (next_slope, next_length, (curvature + change).max(0.0));
        }
        Ok((length + slope / (ridge + curvature)).min(1.0))
    }

    fn evaluate_objective(&self, w: Vec<f64>) -> Budgeted<Iterate> {
        let ScaledProblem { rows, budget, .. } = self.problem;
        let (scale, unscaled) = (self.problem.scale, self.unscale(&w));
        budget.consume(rows.len() * rows.row_length() + 4 * rows.dim())?;
        let add_block = |range: Range<usize>, sum: &mut [f64], part: &mut Iterate| {
            let scores = scan::score_range(rows, range.clone(), &unscaled);
            let (active, mut residuals) = scan::find_hinge_residuals(range, &scores);
            part.objective += dot(&residuals, &residuals);
            part.has_mistakes |= residuals.iter().any(|&residual| residual >= 1.0);
            vector::scale(scale, &mut residuals);
            scan::add_rows(rows, &active, &residuals, sum);
            part.active.extend(active);
        };
        let (mut descent, parts) = scan::sum_blocks(rows, rows.len(), budget.context, add_block)?;
        vector::axpy(-self.problem.slack, &w, &mut descent);
        let mut iterate = Iterate {
            objective: self.problem.slack * dot(&w, &w),
            active: Vec::with_capacity(parts.iter().map(|part| part.active.len()).sum()),
            has_mistakes: parts.iter().any(|part| part.has_mistakes),
            descent,
            w,
        };
        for part in parts {
            iterate.objective += part.objective;
            iterate.active.extend(part.active);
        }
        Ok(iterate)
    }

    /// Iterative refinement of the dual coefficients. For a small λ, the last Newton steps are below
    /// the rounding error of w, so they are applied to the hinge residuals directly.
    pub fn refine_dual(&mut self) -> Budgeted<Combination> {
        let ScaledProblem { rows, budget, .. } = self.problem;
        let (mut w, mut step) = (self.iterate.w.clone(), self.weights());
        let mut active = self.iterate.active.clone();
        let mut residuals = vec![1.0; active.len()];
        for iteration in 0..4 {
            budget.consume(16 * active.len() * rows.row_length())?;
            let mut decreases = vec![0.0; active.len()];
            rows.compute_scores(RowSelection::List(&active), &step, &mut decreases);
            vector::axpy(-1.0, &decreases, &mut residuals);
            let pairs = active.into_iter().zip(residuals);
            (active, residuals) = pairs.filter(|pair| pair.1 > 0.0).unzip();
            if iteration < 3 {
                let pairs = Vec::from_iter(active.iter().copied().zip(self.unscale(&residuals)));
                let (mut descent, _) = sum_compensated(rows, &pairs, rows.dim(), budget.context)?;
                vector::axpy(-self.problem.slack, &w, &mut descent);
                let (direction, _) = self.hessian.solve(self.problem, &active, &descent, 1e-6)?;
                vector::axpy(1.0, &direction, &mut w);
                step = self.unscale(&direction);
            }
        }
        let pairs = active.into_iter().zip(residuals);
        Ok(Combination::new(pairs.collect()))
    }
}
