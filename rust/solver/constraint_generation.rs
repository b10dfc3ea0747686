//! Constraint generation for the hard margin: min |v|² subject to z·v >= 1 for every row z. The
//! optimal |v| is 1/M.
//!
//! It solves a working set of a few times `dim` rows, scans X for the most violated rows, swaps
//! those in, and repeats. Coordinate descent finds the support approximately, and the method of
//! Goldfarb and Idnani finishes.

use super::Termination::{Infeasible, Separated, Stalled};
use super::coordinate_descent::{CoordinateDescent, SWEEPS_PER_ROUND};
use super::goldfarb_idnani::GoldfarbIdnani;
use super::working_set::WorkingSet;
use super::{Candidate, Objective, Termination};
use crate::certify::Combination;
use crate::data::feature_transform::FeatureTransform;
use crate::data::scan::{self, ScoredRow};
use crate::data::{Layout, Rows};
use crate::numeric::vector;
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Budgeted, WorkBudget};

/// The relative violation of a target that is accepted at the optimum.
const TOLERANCE: f64 = 1e-11;
/// Below this rank, the active-set method is faster without a warm start.
const MIN_WARM_START_RANK: usize = 56;
/// At this relative violation, coordinate descent has found nearly all of the support.
const WARM_START_TOLERANCE: f64 = 0.05;
/// The limits of coordinate descent on a support that is too large to factor.
const MAX_WORK: usize = 200_000_000_000;
const MAX_ROUNDS: usize = 1 << 10;

/// The number of working-set rows besides the support, and whether they are copied.
fn plan_working_set(rows: &Rows, capacity: usize, budget: &WorkBudget) -> (usize, bool) {
    let (n, dim) = (rows.len(), rows.dim());
    let preferred = (5 * dim).max((n * dim).isqrt() / 2).max(48);
    if dim > budget.support_limit || n <= 2 * preferred && (n <= capacity || n <= 3 * dim) {
        return (n, n <= capacity);
    }
    // Random rows of a strided X are too slow to read in place, so they are copied regardless.
    match capacity.saturating_sub(dim * 3 / 2).min(preferred) {
        size if size >= 2 * dim => (size, true),
        _ if rows.layout() == Layout::Strided => (2 * dim, true),
        _ => (preferred.min(n), false),
    }
}

/// Whether the working set can be copied, which makes a `FeatureTransform` free.
pub fn copies_working_set(rows: &Rows, budget: &WorkBudget) -> bool {
    plan_working_set(rows, WorkingSet::max_copied_rows(rows), budget).1
}

/// Whether the rows are so sparse that they are much faster to read in place, untransformed.
pub fn is_very_sparse(rows: &Rows) -> bool {
    rows.is_sparse() && rows.dim() > 8 * rows.row_length().max(32)
}

/// A restart passes the `initial_rows` of the working set, and gets ten times the step limit.
pub fn solve_hard_margin(
    transform: &FeatureTransform,
    objective: Objective,
    initial_rows: &[u32],
    budget: &WorkBudget,
) -> Budgeted<Candidate> {
    let (rows, dim) = (transform.rows, transform.rows.dim());
    check_allocation::<f64>(12 * dim, "the margin solver")?;
    let in_place =
        is_very_sparse(rows) && transform.preserves_features() && initial_rows.is_empty();
    let capacity = usize::from(!in_place) * WorkingSet::max_copied_rows(rows);
    let (size, is_copied) = plan_working_set(rows, capacity, budget);
    let (rank, is_free) = (rows.len().min(dim), objective == Objective::SvmMargin);
    let is_restart = (1..=2 * budget.support_limit).contains(&initial_rows.len());
    let initial_rows = if is_restart { initial_rows } else { &[] };
    // Small columns leave v poorly determined, and pinned rows keep it from oscillating.
    let is_pinned = is_restart && objective != Objective::Separator;
    let size = if is_pinned { size.min(dim + 48) } else { size };
    let capacity = size
        + if is_restart {
            initial_rows.len() + dim
        } else {
            dim * 3 / 2
        };
    let capacity = usize::from(is_copied) * capacity.min(rows.len());
    let mut solver = ConstraintGeneration::new(
        WorkingSet::new(transform, capacity, budget)?,
        objective,
        size,
    );
    let mut sample = scan::sample_stratified(rows.len(), size);
    if is_pinned {
        (solver.pinned_rows, solver.stride, sample) = (initial_rows, 1, Vec::new());
    }
    solver.refill(&[], [initial_rows, &sample].concat())?;
    let max_steps = (200 + 30 * rank) * if is_restart { 10 } else { 1 };
    let mut active = GoldfarbIdnani::new(dim, is_free, max_steps);
    if !is_restart && rank >= MIN_WARM_START_RANK {
        let mut descent = CoordinateDescent::new(&solver.set, &[], is_free.then_some(0.0))?;
        let candidate = match solver.set.len() == rows.len() {
            true => solver.descend_on_all_rows(&mut descent)?,
            false => solver.descend_with_scans(&mut descent)?,
        };
        match candidate {
            Some(candidate) => return Ok(candidate),
            None => active.warm_start(&solver.set, { descent }.rank_support())?,
        }
    }
    solver.run_active_set(active)
}

struct ConstraintGeneration<'a> {
    set: WorkingSet<'a>,
    objective: Objective,
    /// The relative violation of a target that is accepted.
    tolerance: f64,
    /// The number of rows that a scan returns.
    size: usize,
    /// Rows that never leave the working set.
    pinned_rows: &'a [u32],
    /// The score that replaces 1, chosen so that no target overflows.
    target_scale: Option<f64>,
    /// Early scans read 1/`stride` of the rows.
    stride: usize,
}

impl<'a> ConstraintGeneration<'a> {
    fn new(set: WorkingSet<'a>, objective: Objective, size: usize) -> Self {
        let is_verdict = objective == Objective::Separator;
        Self {
            stride: set.transform.rows.len() / size,
            tolerance: if is_verdict { 0.99 } else { TOLERANCE },
            set,
            objective,
            size,
            pinned_rows: &[],
            target_scale: None,
        }
    }

    /// Moves the rows of the `kept` slots to the first slots, and loads the `new` rows after them.
    fn refill(&mut self, kept: &[u32], mut new: Vec<u32>) -> Budgeted<()> {
        let set = &mut self.set;
        let kept = Vec::from_iter(kept.iter().map(|&slot| set.rows[slot as usize]));
        let members = foldhash::HashSet::from_iter(&kept);
        new.extend(self.pinned_rows);
        new.sort_unstable();
        new.dedup();
        new.retain(|row| !members.contains(row));
        set.load_rows([kept, new].concat())?;
        if self.objective != Objective::Separator {
            let min_norm = || vector::max_abs(&set.scales).recip();
            let target = *self.target_scale.get_or_insert_with(min_norm);
            set.targets = set.scales.iter().map(|scale| target * scale).collect();
        }
        Ok(())
    }

    /// The rows with the lowest scores under `v`, and the largest relative violation.
    fn scan_rows(&mut self, v: &[f64]) -> Budgeted<(Vec<u32>, f64)> {
        let (transform, budget) = (self.set.transform, self.set.budget);
        self.stride = (self.stride / (2 + usize::from(transform.residuals.is_empty()))).max(1);
        let lowest = scan::find_lowest(transform, v, self.size, self.stride, budget)?;
        let target = |row| self.target_scale.unwrap_or_else(|| transform.norm(row));
        let worst = lowest.iter().copied().min_by(scan::compare_scores);
        let violation = worst.map_or(f64::INFINITY, |(score, row)| 1.0 - score / target(row));
        Ok((lowest.iter().map(|entry| entry.1).collect(), violation))
    }

    /// `support` holds (multiplier, slot) pairs.
    fn create_candidate(&self, end: Termination, v: &[f64], support: &[ScoredRow]) -> Candidate {
        let (rows, scales) = (&self.set.rows, &self.set.scales);
        let unscale = |&(a, slot): &ScoredRow| (rows[slot as usize], a * scales[slot as usize]);
        Candidate {
            termination: end,
            weights: self.set.transform.to_original_weights(v),
            combination: Combination::new(support.iter().map(unscale).collect()),
        }
    }

    /// Alternates active-set steps with scans until no row is violated.
    fn run_active_set(&mut self, mut active: GoldfarbIdnani) -> Budgeted<Candidate> {
        let (n, final_tolerance) = (self.set.transform.rows.len(), self.tolerance.min(0.5));
        // A working set that may lack part of the support is solved loosely at first.
        let mut tolerance = final_tolerance.max(if self.set.len() == n { 0.0 } else { 0.1 });
        let mut has_scanned = false;
        let termination = loop {
            let (old_step_count, is_final) = (active.step_count, tolerance == final_tolerance);
            let termination = active.solve(&self.set, tolerance)?;
            if termination != Infeasible && is_final {
                active.refine_solution(&self.set)?;
            }
            let is_unchanged = old_step_count == active.step_count;
            let is_stable = has_scanned && is_unchanged && self.stride == 1;
            if termination != Separated || is_final && (is_stable || self.set.len() == n) {
                break termination;
            }
            let (lowest, violation) = self.scan_rows(&active.v)?;
            if self.stride == 1 && violation <= self.tolerance {
                break termination;
            }
            if self.stride == 1 && (violation < 1.0 || is_unchanged) {
                tolerance = final_tolerance;
            }
            self.refill(&active.support, lowest)?;
            (active.support, has_scanned) = ((0..active.support.len() as u32).collect(), true);
        };
        Ok(self.create_candidate(termination, &active.v, &active.list_support()))
    }

    /// Alternates coordinate descent with scans. `None` means that `descent` is a warm start.
    fn descend_with_scans(
        &mut self,
        descent: &mut CoordinateDescent,
    ) -> Budgeted<Option<Candidate>> {
        // The working set is solved only to a fraction of the violation that the scans find.
        let mut tolerance = 0.5;
        for _ in 0..24 {
            let mut error = f64::INFINITY;
            for _ in 0..=self.set.dim() / SWEEPS_PER_ROUND {
                [error, _] = descent.run_round(&self.set)?;
                if error <= tolerance || descent.is_diverging(&self.set) {
                    break;
                }
            }
            if error > 1.0 {
                break;
            }
            let support = descent.rank_support();
            let (lowest, violation) = self.scan_rows(&descent.v)?;
            if self.stride == 1 {
                if violation <= self.tolerance {
                    return Ok(Some(self.create_candidate(Separated, &descent.v, &support)));
                }
                if tolerance <= WARM_START_TOLERANCE && violation <= 2.0 * error.max(tolerance) {
                    break;
                }
                tolerance = (violation / 10.0).min(tolerance).max(WARM_START_TOLERANCE);
            }
            let kept = support.into_iter().take(self.set.dim() * 3 / 2);
            let (multipliers, slots): (Vec<_>, Vec<_>) = kept.unzip();
            self.refill(&slots, lowest)?;
            *descent = CoordinateDescent::new(&self.set, &multipliers, descent.intercept)?;
        }
        Ok(None)
    }

    /// Runs coordinate descent until it converges. `None` once it has cost as much as a factorization.
    fn descend_on_all_rows(&self, descent: &mut CoordinateDescent) -> Budgeted<Option<Candidate>> {
        let (set, mut work, mut round) = (&self.set, 0, 0usize);
        loop {
            round += 1;
            work += 2 * SWEEPS_PER_ROUND * (descent.active.len() * set.row_cost() + 2 * set.dim());
            let [violation, excess] = descent.run_round(set)?;
            let error = violation.max(excess * f64::from(self.objective != Objective::Separator));
            let (support, diverges) = (descent.rank_support(), descent.is_diverging(set));
            if error <= self.tolerance && !diverges {
                return Ok(Some(self.create_candidate(Separated, &descent.v, &support)));
            }
            let rank = support.len().min(set.dim());
            let can_factor = rank <= set.budget.support_limit;
            let is_stalled = !can_factor && (diverges || work > MAX_WORK || round > MAX_ROUNDS);
            // The multipliers of an infeasible subset grow without bound, so they rank first.
            let count = if is_stalled { 1024 } else { 4 * round };
            let is_due = is_stalled || (diverges || round.is_power_of_two()) && 4 * count < rank;
            if is_due && violation >= 1.0 && (round >= 4 || diverges) {
                let candidate = self.solve_subset(&support[..count.min(support.len())])?;
                if candidate.termination == Infeasible {
                    return Ok(Some(candidate));
                }
            }
            if is_stalled {
                return Ok(Some(self.create_candidate(Stalled, &descent.v, &support)));
            }
            // An inaccurate warm start leaves many active-set steps, so it gets more work.
            let max_ratio = if error < WARM_START_TOLERANCE { 1 } else { 8 };
            let product_cost = set.row_cost() / if set.is_sparse() { 2 } else { 8 };
            let factor_cost = || rank * (rank * (product_cost + rank / 4) + set.dim());
            if can_factor && (diverges || work / (rank / 64).clamp(1, max_ratio) > factor_cost()) {
                return Ok(None);
            }
        }
    }

    /// Seeks a separator of the slots in `support` alone.
    fn solve_subset(&self, support: &[ScoredRow]) -> Budgeted<Candidate> {
        let (set, count) = (&self.set, support.len());
        let subset = WorkingSet::new(
            set.transform,
            count * usize::from(set.copy.is_some()),
            set.budget,
        )?;
        let mut solver = Self::new(subset, self.objective, self.size);
        solver.refill(
            &[],
            Vec::from_iter(support.iter().map(|pair| set.rows[pair.1 as usize])),
        )?;
        let mut active = GoldfarbIdnani::new(set.dim(), false, 4 * count);
        let termination = active.solve(&solver.set, 0.5)?;
        Ok(solver.create_candidate(termination, &active.v, &active.list_support()))
    }
}
