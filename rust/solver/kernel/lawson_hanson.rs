//! The Lawson-Hanson active-set method (1974), on the working set's Gram matrix G.
//!
//! It minimizes aᵀGa/2 - Σ a over a >= 0. Between steps each vector of the support has a > 0 and
//! z·w = 1, and the others enter while z·w < 1 - tolerance. Each step costs O(support²), and the
//! number of steps does not depend on the condition number.

use foldhash::HashMap;

use super::Termination;
use super::working_set::{Precision, WorkingSet};
use crate::data::scan::compare_scores;
use crate::numeric::cholesky::IncrementalCholesky;
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Budgeted, simd};
use crate::vectorised;

const MAX_STALLED_STEPS: usize = 12;

#[derive(Default)]
pub struct LawsonHanson<T> {
    /// The support's vectors and, during `solve`, their slots in the working set.
    support: Vec<u32>,
    slots: Vec<usize>,
    cholesky: IncrementalCholesky<T>,
    /// The w with z·w = 1 on the support, in the orthonormal basis of `cholesky`.
    w: Vec<T>,
}

impl<T: Precision> LawsonHanson<T> {
    /// Also returns the tolerance reached: the last digits are cheap, so a small one is tightened.
    pub fn solve(
        &mut self,
        set: &mut WorkingSet<T>,
        tolerance: f64,
        min_margin: f64,
    ) -> Budgeted<(Termination, f64)> {
        let tolerance = if tolerance > 1e-3 { tolerance } else { 1e-11 };
        check_allocation::<T>(set.len().pow(2) - self.w.len().pow(2), "the support")?;
        let slots: HashMap<u32, usize> = set.members.iter().copied().zip(0..).collect();
        self.slots = self.support.iter().map(|vector| slots[vector]).collect();
        if self.support.is_empty() {
            self.factor_active_members(set)?;
        }
        let (mut best_total, mut stall_count) = (0.0, 0);
        loop {
            self.solve_on_support(set)?;
            let (mut total, mut norm_sum) = (0.0, 0.0);
            for &slot in &self.slots {
                let a = set.coefficients[slot].to_f64();
                (total, norm_sum) = (total + a, norm_sum + a * set.get_norm(slot));
            }
            // Here |w|² = `total`, with a rounding error of the order of EPSILON·`norm_sum`².
            if total / norm_sum < (1000.0 * T::EPSILON).max(min_margin * min_margin) * norm_sum {
                return Ok((Termination::Infeasible, tolerance));
            }
            stall_count = (stall_count + 1) * usize::from(total <= best_total || total.is_nan());
            best_total = total.max(best_total);
            if stall_count > MAX_STALLED_STEPS {
                return Ok((Termination::Stalled, tolerance));
            }
            let mut violators = Vec::new();
            for (slot, score) in set.multiply(&set.coefficients)?.iter().enumerate() {
                let (violation, norm) = (1.0 - score.to_f64(), set.get_norm(slot));
                if !set.is_active(slot) && violation > tolerance.max(T::EPSILON * norm_sum * norm) {
                    violators.push((-violation / norm, slot as u32));
                }
            }
            if violators.is_empty() {
                return Ok((Termination::Separated, tolerance));
            }
            violators.sort_unstable_by(compare_scores);
            violators.truncate(1 + self.slots.len() / 16);
            for (rank, (_, slot)) in violators.into_iter().enumerate() {
                if !self.try_append(set, slot as usize, rank == 0)? && rank == 0 {
                    break;
                }
            }
        }
    }

    /// Factors the members with a > 0 by decreasing a, and sets a = 0 for dependent ones.
    fn factor_active_members(&mut self, set: &mut WorkingSet<T>) -> Budgeted<()> {
        let get_key = |slot: usize| (-set.coefficients[slot].to_f64(), slot as u32);
        let mut active = Vec::from_iter((0..set.len()).filter(|&i| set.is_active(i)).map(get_key));
        (set.budget).check_remaining(T::COST * active.len().pow(3) / 6)?;
        active.sort_unstable_by(compare_scores);
        for (_, slot) in active {
            if !self.try_append(set, slot as usize, false)? {
                set.coefficients[slot as usize] = T::default();
            }
        }
        Ok(())
    }

    /// Appends the member if it is independent of the support, and returns whether it is. With
    /// `force` a dependent one enters too, and the next step follows the null vector.
    fn try_append(&mut self, set: &WorkingSet<T>, slot: usize, force: bool) -> Budgeted<bool> {
        (set.budget).consume(T::COST * self.w.len() * (self.w.len() + 40) / 2)?;
        let mut column = Vec::from_iter(self.slots.iter().map(|&i| set.get_product(slot, i)));
        let pivot = (self.cholesky).reduce_column(&mut column, set.get_product(slot, slot));
        let min_pivot = T::EPSILON * set.get_norm(slot).powi(2);
        let is_independent = pivot.to_f64() > 1e4 * min_pivot;
        let is_positive = pivot.to_f64() > min_pivot;
        if is_independent || force {
            let score =
                vectorised!(simd::active_level(), simd => T::dot_simd(simd, &column, &self.w));
            let distance = if is_positive { pivot } else { min_pivot.into() }.sqrt();
            self.cholesky.append(&column, distance);
            self.w.push((T::from(1.0) - score) / distance);
            self.support.push(set.members[slot]);
            self.slots.push(slot);
        }
        Ok(is_independent)
    }

    /// Moves towards the coefficients of `w`, removing each vector whose coefficient reaches zero.
    fn solve_on_support(&mut self, set: &mut WorkingSet<T>) -> Budgeted<()> {
        let clamp = |x: T| if x.to_f64() > 0.0 { x } else { T::default() };
        loop {
            (set.budget).consume(T::COST * self.w.len() * (self.w.len() + 40))?;
            let (mut targets, a) = (self.w.clone(), &mut set.coefficients);
            self.cholesky.solve_upper(&mut targets);
            // The ratio test: the shortest step at which a coefficient becomes zero.
            let mut blocking: Option<(T, usize)> = None;
            for (index, (&slot, &target)) in self.slots.iter().zip(&targets).enumerate() {
                if target.to_f64() <= 0.0 || !target.to_f64().is_finite() {
                    let step = clamp(a[slot] / (a[slot] - target));
                    if blocking.is_none_or(|(min_step, _)| (step - min_step).to_f64() <= 0.0) {
                        blocking = Some((step, index));
                    }
                }
            }
            let pairs = self.slots.iter().zip(targets);
            let Some((step, index)) = blocking else {
                pairs.for_each(|(&slot, target)| a[slot] = target);
                return Ok(());
            };
            for (&slot, target) in pairs.filter(|_| step.to_f64() > 0.0) {
                a[slot] = clamp(a[slot] + step * (target - a[slot]));
            }
            a[self.slots.remove(index)] = T::default();
            self.support.remove(index);
            self.cholesky.remove(index, &mut self.w);
        }
    }
}
