//! The driver for margins and separability with a kernel: presolve, solve in float64, and if that
//! certifies too little, continue in double-double and on standardized columns.

use super::bounds::{MarginBounds, Stage, run_stages};
use super::separability::decide_rows;
use super::{Effort, Margin, MarginProblem, SUPPORT_LIMIT, Separability};
use crate::certify::kernel::{
    DistinctRows, FeatureVectors, KernelBounds, Terms, certify_bounds, certify_exactly,
    certify_monomials, certify_radius,
};
use crate::certify::{Combination, Infeasibility};
use crate::data::{LiftedRows, Matrix, Rows};
use crate::kernel::{FeatureSpace, Kernel, KernelCache};
use crate::numeric::{DoubleDouble, round_down};
use crate::runtime::{Context, Error, Result, WorkBudget, ok_within_budget};
use crate::solver::Termination;
use crate::solver::kernel::{KernelCandidate, KernelSolver};

/// The relative gap at which the bounds on a margin have converged.
const MAX_GAP: f64 = 0.99e-6;
/// The limits in multiply-adds on the float64 solver and on each other step, and on both in training.
const WORK_LIMITS: (u64, u64) = (3e12 as u64, 2e10 as u64);
const TRAINING_WORK: u64 = 1e10 as u64;
/// Without slack, overlapping classes make the float64 solver's work cubic in the rows. It stops at
/// the work of this many kernel values.
const HARD_MARGIN_VALUES: u64 = 4e9 as u64;
const MIN_MEMORY: usize = 32 << 20;
/// For rows up to this length, computing a kernel value is faster than allocating memory for it.
const SHORT_ROW: usize = 12;
/// Below this M/D, the mistake bound is 10,000 times the largest default limit on mistakes.
const MIN_REACHABLE_MARGIN: f64 = 1e-6;
/// Below this M/D, even double-double does not reach `MAX_GAP`.
const MIN_MEASURABLE_MARGIN: f64 = 1e-11;

pub struct KernelDriver<'a> {
    solver: KernelSolver<'a>,
    distinct: &'a DistinctRows,
    /// At 1, any separator is sufficient.
    max_gap: f64,
    is_training: bool,
    work_limits: (u64, u64),
    float64_candidate: KernelCandidate,
    bounds: KernelBounds,
    /// Its indices are those of the original rows.
    infeasibility: Option<Infeasibility>,
}

impl MarginProblem<'_> {
    /// Runs `task` on a driver for the margin or, given its `effort`, for a verdict.
    pub(super) fn run_kernel_driver<T>(
        &self,
        space: &FeatureSpace,
        effort: Option<Effort>,
        context: &Context,
        task: fn(&mut KernelDriver) -> Result<T>,
    ) -> Result<T> {
        let (LiftedRows { rows, classes, .. }, slack) = (self.lifted, self.slack);
        let is_training = effort == Some(Effort::Training);
        let (count, limit) = (self.lifted.row_count(), i32::MAX);
        if count > limit as usize {
            let message = format!("rows times rival classes is {count}; the limit is {limit}");
            return Err(Error::Invalid(message));
        }
        let distinct = &DistinctRows::new(&rows, classes, slack, context)?;
        let mut indices = distinct.indices.clone();
        let rows = rows.subset(&mut indices);
        // The cache, the working set's Gram matrix and its factor share the memory limit.
        let memory = self.memory_limit.max(MIN_MEMORY);
        let cache_memory = memory / 3 * 2 * usize::from(rows.row_length() > SHORT_ROW);
        let is_hard_rbf = matches!(space.kernel, Kernel::Rbf { .. }) && slack == 0.0;
        let solver = KernelSolver {
            vectors: &FeatureVectors {
                lifted: LiftedRows::new(&rows, classes),
                slack,
                copy_counts: &distinct.counts,
                cache: KernelCache::new(space, &rows, cache_memory, context)?,
            },
            memory_limit: memory / 5,
            float32_memory_limit: memory / 5 * 4 - cache_memory / 8 * 7,
            tolerance: effort.map_or(MAX_GAP / 4.0, |_| 0.4),
            min_margin: MIN_MEASURABLE_MARGIN * f64::from(is_hard_rbf),
            budget: &WorkBudget::new(context, u64::MAX, 2 * SUPPORT_LIMIT),
        };
        let hard_limit = HARD_MARGIN_VALUES.saturating_mul(solver.vectors.value_cost() as u64);
        let work_limits = match (is_training, slack > 0.0) {
            (true, _) => (TRAINING_WORK, TRAINING_WORK),
            (_, true) => WORK_LIMITS,
            _ => (hard_limit.min(WORK_LIMITS.0), WORK_LIMITS.1),
        };
        let (termination, terms) = (Termination::Stalled, Vec::new());
        task(&mut KernelDriver {
            solver,
            distinct,
            max_gap: effort.map_or(MAX_GAP, |_| 1.0),
            is_training,
            work_limits,
            float64_candidate: KernelCandidate { termination, terms },
            bounds: KernelBounds::TRIVIAL,
            infeasibility: distinct.infeasibility.clone(),
        })
    }
}

impl KernelDriver<'_> {
    const STAGES: [Stage<Self>; 5] = [
        Self::presolve_linear,
        Self::solve_float64,
        |driver| driver.certify_infeasibility(&driver.float64_candidate.clone(), 32),
        Self::solve_double_double,
        Self::solve_standardized,
    ];

    pub fn compute_margin(&mut self) -> Result<(Margin, (f64, f64))> {
        let radius = certify_radius(self.solver.vectors, self.solver.budget.context)?;
        self.run_stages(&Self::STAGES)?;
        Ok((self.create_margin(radius.1)?, radius))
    }

    /// In training, separable rows are `TooThin` if their margin is too small for a run to converge.
    pub fn decide(&mut self) -> Result<(Separability, f64)> {
        let is_known = self.is_known_separable();
        match is_known {
            false => self.run_stages(&Self::STAGES)?,
            true if self.is_training => self.run_stages(&[Self::solve_float64])?,
            true => {}
        }
        let (radius, _) = certify_radius(self.solver.vectors, self.solver.budget.context)?;
        let (lower, upper) = self.bounds.interval();
        let is_solved = self.float64_candidate.termination == Termination::Separated;
        let is_unreachable = !is_solved && upper <= MIN_REACHABLE_MARGIN * radius;
        let verdict = match is_known || lower > 0.0 {
            _ if self.infeasibility.is_some() => Separability::Inseparable,
            true if !(is_unreachable && self.is_training) => Separability::Separable,
            _ if is_unreachable => Separability::TooThin,
            _ => Separability::Unknown,
        };
        Ok((verdict, (radius / upper).powi(2)))
    }

    fn run_stages(&mut self, stages: &[Stage<Self>]) -> Result<()> {
        let is_finished = |d: &Self| d.infeasibility.is_some() || d.bounds.is_converged(d.max_gap);
        run_stages(self, is_finished, stages)
    }

    fn run_step<T>(&self, step: impl FnOnce() -> T) -> T {
        self.solver.budget.run_with_limit(self.work_limits.1, step)
    }

    /// Slack separates any rows, and the RBF feature vectors of distinct rows are independent.
    fn is_known_separable(&self) -> bool {
        let vectors = self.solver.vectors;
        vectors.slack > 0.0 || matches!(vectors.kernel(), Kernel::Rbf { .. })
    }

    fn set_infeasibility(&mut self, certificate: Option<Infeasibility>) {
        let rivals = self.solver.vectors.rival_count() as u32;
        let restore = |v: u32| self.distinct.indices[(v / rivals) as usize] * rivals + v % rivals;
        self.infeasibility = certificate.map(|certificate| certificate.map_rows(restore));
    }

    /// Degree 1 only rescales the coordinates of (x, 1), so the linear driver applies.
    fn presolve_linear(&mut self) -> Result<()> {
        let (vectors, budget) = (self.solver.vectors, self.solver.budget);
        if let Kernel::Polynomial { degree, coef0, .. } = vectors.kernel()
            && (degree, vectors.slack) == (1, 0.0)
            && (vectors.rows().has_bias() || coef0 == 0.0)
        {
            let decide = |rows: &Rows| self.run_step(|| decide_rows(rows, budget));
            let bounds = vectors.lifted.with_rows(budget.context, decide)?;
            self.set_infeasibility(bounds.infeasibility);
        }
        Ok(())
    }

    fn solve_float64(&mut self) -> Result<()> {
        let (solver, limit) = (self.solver, self.work_limits.0);
        self.float64_candidate =
            (solver.budget).run_with_limit(limit, || solver.solve_float64())?;
        self.update_bounds(&self.float64_candidate.terms.clone())
    }

    fn solve_double_double(&mut self) -> Result<()> {
        let start = &self.float64_candidate.terms;
        // The factorization alone would exceed the limit.
        if 2 * (start.len() as u64).pow(3) > self.work_limits.1 {
            return Ok(());
        }
        let candidate = self.run_step(|| self.solver.solve_double_double(start))?;
        self.certify_infeasibility(&candidate, 1024)?;
        match self.infeasibility {
            Some(_) => Ok(()),
            None => self.update_bounds(&candidate.terms),
        }
    }

    fn solve_standardized(&mut self) -> Result<()> {
        if self.may_be_infeasible(&self.float64_candidate)
            && let Some(candidate) = self.run_step(|| self.solver.solve_standardized())?
        {
            self.certify_infeasibility(&candidate, 1024)?;
        }
        Ok(())
    }

    fn update_bounds(&mut self, terms: &Terms) -> Result<()> {
        let (vectors, budget) = (self.solver.vectors, self.solver.budget);
        // Certifying in double-double may cost as much as a few scans.
        let scan_work = terms.len() * vectors.count() * vectors.value_cost();
        let limit = self.work_limits.1.saturating_add(10 * scan_work as u64);
        let certify = || certify_bounds(vectors, terms, self.max_gap, budget);
        let bounds = budget.run_with_limit(limit, certify)?;
        let get_rank = |(lower, upper): (f64, f64)| (lower / upper, -upper);
        if get_rank(bounds.interval()) > get_rank(self.bounds.interval()) {
            self.bounds = bounds;
        }
        Ok(())
    }

    fn may_be_infeasible(&self, candidate: &KernelCandidate) -> bool {
        let is_separable = self.is_known_separable() || self.bounds.interval().0 > 0.0;
        candidate.termination == Termination::Infeasible && !is_separable
    }

    /// Tries float64, then exact arithmetic if the candidate has at most `max_exact` vectors.
    fn certify_infeasibility(&mut self, result: &KernelCandidate, max_exact: usize) -> Result<()> {
        let (vectors, budget) = (self.solver.vectors, self.solver.budget);
        let mut pairs = Vec::from_iter(result.terms.iter().map(|&(vector, a)| (vector, a.high)));
        pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let members = Vec::from_iter(pairs.iter().rev().map(|pair| pair.0));
        let certify = || match certify_monomials(vectors, &pairs, budget)? {
            None if (1..=max_exact).contains(&pairs.len()) => {
                certify_exactly(vectors, &members, budget)
            }
            certificate => Ok(certificate),
        };
        if self.may_be_infeasible(result) {
            self.set_infeasibility(ok_within_budget(self.run_step(certify))?.flatten());
        }
        Ok(())
    }

    fn create_margin(&mut self, radius: f64) -> Result<Margin> {
        if self.infeasibility.is_some() {
            return Ok(MarginBounds::new(self.infeasibility.take()).into_margin());
        }
        let (vectors, budget, terms) =
            (self.solver.vectors, self.solver.budget, &self.bounds.terms);
        let ((lower, upper), slack) = (self.bounds.interval(), vectors.slack);
        // The slack coordinates alone give a margin of √(λ/n).
        let slack_margin = round_down(slack.sqrt() / (self.distinct.sets.len() as f64).sqrt(), 3);
        let has_separator = lower > 0.0 && lower >= slack_margin;
        let norm = has_separator.then_some(self.bounds.norm);
        let scale = DoubleDouble::from(norm.map_or(0.0, f64::recip));
        let unit = Vec::from_iter(terms.iter().map(|&(v, a)| (v, (a * scale).high.into())));
        let certify_unit = || certify_bounds(vectors, &unit, 1.0, budget);
        let is_separable = lower > 0.0 || self.is_known_separable();
        // Rounding the coefficients changes a score by at most 2^-53·D·Σ a·|z|.
        let representable = slack > 0.0
            || !is_separable
            || lower > f64::EPSILON * vectors.sum_norms(&unit) * radius
            || lower > 0.0 && self.run_step(certify_unit)?.is_converged(1.0);
        // With slack, copies of a row share its coefficient equally. Otherwise the first has it all.
        let (rivals, mut pairs, mut weights) = (vectors.rival_count() as u32, vec![], vec![]);
        for (&set, row) in self.distinct.sets.iter().zip(0..) {
            let count = self.distinct.counts[set as usize];
            let count = if slack > 0.0 { count } else { 1 };
            if slack > 0.0 || self.distinct.indices[set as usize] == row {
                let [start, end] =
                    [set, set + 1].map(|i| terms.partition_point(|t| t.0 < i * rivals));
                for (&(vector, a), (_, weight)) in terms[start..end].iter().zip(&unit[start..]) {
                    pairs.push((row * rivals + vector % rivals, a.high / f64::from(count)));
                    weights.push(weight.high / f64::from(count));
                }
            }
        }
        Ok(Margin {
            lower: lower.max(slack_margin),
            upper,
            weights: is_separable.then_some(weights),
            representable,
            total_shortfall: terms.iter().map(|term| term.1.high * slack).sum(),
            combination: Combination::new(pairs),
        })
    }
}
