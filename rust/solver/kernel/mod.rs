//! The working-set (decomposition) method for the kernel SVM dual (Osuna, Freund and Girosi, 1997).
//!
//! It maximizes Σ a - |w|²/2 over a >= 0, where w = Σ a·z. At the optimum every z·w >= 1, with
//! equality where a > 0. Each round solves the problem on a working set, then adds the vectors
//! with the lowest scores.

mod active_set_cg;
mod float32_gram;
mod lawson_hanson;
mod nystrom;
mod pricing;
mod standardize;
#[cfg(test)]
mod tests;
mod working_set;

use self::float32_gram::Float32Gram;
use self::lawson_hanson::LawsonHanson;
use self::pricing::PartialPricing;
use self::working_set::{Precision, WorkingSet};
use super::Termination;
use crate::certify::kernel::{FeatureVectors, Terms};
use crate::data::scan::{keep_lowest, sample_stratified};
use crate::numeric::DoubleDouble;
use crate::runtime::{Budgeted, Result, WorkBudget, ok_within_budget};

/// Up to this size of the working set, Lawson-Hanson is faster than conjugate gradients.
const SMALL_SET: usize = 400;
const MAX_STALLED_ROUNDS: usize = 10;

#[derive(Clone)]
pub struct KernelCandidate {
    pub termination: Termination,
    pub terms: Vec<(u32, DoubleDouble)>,
}

/// Solves a working set to a tolerance. It also returns the tolerance that it reached.
type Subsolver<'a, T> = &'a mut dyn FnMut(&mut WorkingSet<T>, f64) -> Budgeted<(Termination, f64)>;

#[derive(Clone, Copy)]
pub struct KernelSolver<'a> {
    pub vectors: &'a FeatureVectors<'a>,
    /// The bytes for the working set's Gram matrix. Its Cholesky factor may take as many.
    pub memory_limit: usize,
    /// The bytes for the float32 Gram matrix that replaces both in a larger working set.
    pub float32_memory_limit: usize,
    /// The largest violation 1 - z·w at convergence.
    pub tolerance: f64,
    /// A margin below this fraction of the support's norms is reported as infeasible.
    pub min_margin: f64,
    pub budget: &'a WorkBudget<'a>,
}

impl KernelSolver<'_> {
    /// Uses conjugate gradients on a large working set for as long as they converge quickly.
    pub fn solve_float64(&self) -> Result<KernelCandidate> {
        let (mut active_set, mut gram, mut min_cg_len) = (LawsonHanson::default(), None, SMALL_SET);
        self.solve(&[], &mut |set: &mut WorkingSet<f64>, tolerance| {
            let can_factor = set.has_products() && set.len() <= self.budget.support_limit;
            if !can_factor || set.len() > min_cg_len {
                active_set = LawsonHanson::default();
                let limit = if can_factor { 50 + set.len() / 4 } else { 2000 };
                let create_gram = || Float32Gram::new(self.float32_memory_limit);
                match active_set_cg::solve(
                    set,
                    gram.get_or_insert_with(create_gram),
                    tolerance,
                    limit,
                )? {
                    true => return Ok((Termination::Separated, tolerance)),
                    false if !can_factor => return Ok((Termination::Stalled, tolerance)),
                    false => (gram, min_cg_len) = (None, 2 * set.len()),
                }
            }
            active_set.solve(set, tolerance, self.min_margin)
        })
    }

    /// Continues from `start` in double-double, by Lawson-Hanson alone.
    pub fn solve_double_double(&self, start: &Terms) -> Result<KernelCandidate> {
        let mut active_set = LawsonHanson::<DoubleDouble>::default();
        self.solve(start, &mut |set, tolerance| match set.has_products() {
            true => active_set.solve(set, tolerance, self.min_margin),
            false => Ok((Termination::Stalled, tolerance)),
        })
    }

    fn solve<T: Precision>(&self, start: &Terms, step: Subsolver<T>) -> Result<KernelCandidate> {
        let mut set = WorkingSet::new(self);
        let termination = ok_within_budget(self.run_rounds(&mut set, start, step))?;
        Ok(KernelCandidate {
            termination: termination.unwrap_or(Termination::Stalled),
            terms: set.to_terms(&set.coefficients),
        })
    }

    fn run_rounds<T: Precision>(
        &self,
        set: &mut WorkingSet<T>,
        start: &Terms,
        subsolver: Subsolver<T>,
    ) -> Budgeted<Termination> {
        let to_term = |vector: u32| (vector, DoubleDouble::default());
        let mut entering = start.to_vec();
        if start.is_empty() {
            let sample = sample_stratified(self.vectors.count(), 64);
            entering.extend(sample.into_iter().map(to_term));
        }

        let mut pricing = PartialPricing::default();
        let (mut violation, mut best_total, mut stall_count) = (1.0f64, 0.0, 0);
        while stall_count < MAX_STALLED_ROUNDS {
            set.extend(&entering)?;
            // A working set that lacks part of the support needs only an approximate solution.
            let tolerance = (violation.min(1.0) / 8.0).min(violation * violation);
            let (termination, tolerance) = subsolver(set, tolerance.max(self.tolerance))?;
            if termination != Termination::Separated {
                return Ok(termination);
            }

            shrink_working_set(set)?;
            let total: f64 = set.coefficients.iter().map(|a| a.to_f64()).sum();
            stall_count = (stall_count + 1) * usize::from(total <= best_total || total.is_nan());
            best_total = total.max(best_total);
            let free_slots = set.capacity.checked_sub(set.len()).filter(|&n| n >= 32);
            // Without slack, many violators of a large set leave again, which slows conjugate gradients.
            let is_cautious = self.vectors.slack == 0.0 && set.len() > 1000;
            let count = (32 + set.len() / (1 + usize::from(is_cautious)))
                .min(free_slots.unwrap_or(usize::MAX));
            let is_final = tolerance <= self.tolerance;
            let violators = pricing.select_entering(set, count, tolerance, is_final)?;
            if violators.is_empty() && is_final {
                return Ok(Termination::Separated);
            }
            entering = violators.iter().map(|scored| to_term(scored.1)).collect();
            violation = violators.first().map_or(0.0, |scored| 1.0 - scored.0);
            // Approximate solutions can overestimate Σ a, so a stall first tightens the tolerance.
            if stall_count >= MAX_STALLED_ROUNDS / 2 {
                (violation, best_total) = (0.0, if is_final { best_total } else { 0.0 });
            }
        }
        Ok(Termination::Stalled)
    }
}

/// Removes members with a = 0, except those with the lowest scores, which often re-enter.
fn shrink_working_set<T: Precision>(set: &mut WorkingSet<T>) -> Budgeted<()> {
    let inactive = Vec::from_iter((0..set.len()).filter(|&slot| !set.is_active(slot)));
    let (is_large, mut retained) = (set.len() > SMALL_SET && T::COST == 1, Vec::new());
    let is_at_capacity = set.len() + 32 > set.capacity && set.has_products();
    if is_large && 16 * inactive.len() <= set.len() && !is_at_capacity {
        return Ok(());
    }
    if !is_large && 3 * set.len() <= 2 * set.capacity {
        let scores = set.multiply(&set.coefficients)?;
        retained.extend(inactive.iter().map(|&i| (scores[i].to_f64(), i as u32)));
        keep_lowest(&mut retained, 1 + (set.len() - inactive.len()) / 2);
    }
    set.remove_inactive(&retained);
    Ok(())
}
