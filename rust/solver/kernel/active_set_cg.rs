//! The primal-dual active-set method (Hintermüller, Ito and Kunisch, 2002), with preconditioned
//! conjugate gradients and mixed-precision iterative refinement.
//!
//! It minimizes aᵀGa/2 - Σ a over a >= 0. Each outer iteration solves z·w = 1 approximately on the
//! *free* members, fixes those with a < 0 at zero, and frees those with z·w < 1.

use super::float32_gram::Float32Gram;
use super::nystrom::NystromPreconditioner;
use super::working_set::WorkingSet;
use crate::numeric::conjugate_gradient::run_conjugate_gradient;
use crate::numeric::vector::{axpy, dot};
use crate::runtime::Budgeted;

/// After this many outer iterations, members are freed only when none is fixed, to prevent cycling.
const UNGUARDED_ITERATIONS: usize = 12;

/// Returns whether it reaches |1 - z·w| <= `tolerance` wherever a > 0 or z·w < 1. If it does not
/// within `max_iterations`, `set` has the coefficients that gave the best bound.
pub fn solve(
    set: &mut WorkingSet<f64>,
    gram: &mut Float32Gram,

    tolerance: f64,
    max_iterations: usize,
) -> Budgeted<bool> {
    gram.update(set)?;
    let mut preconditioner = NystromPreconditioner::new(set)?;
    let (mut a, mut best_bound, mut iterations) = (set.coefficients.clone(), 0.0, 0);
    let (is_coarse, mut is_refined, mut refined_at) = (tolerance > 0.02, true, 1.0);
    let scores = match is_coarse && !set.has_products() {
        true => gram.multiply(set, &a)?,
        false => set.multiply(&a)?,
    };
    let mut violations = to_violations(scores);
    let (mut free, mut target) = (find_free(&a, &violations, 0.0), 0.3f64);
    for outer in 0.. {
        let violation = find_max_error(&violations, &find_free(&a, &violations, 0.0));
        let total: f64 = a.iter().sum();
        // By weak duality this is at most 1/M².
        let bound = total / (total - dot(&a, &violations)) * total;
        let is_solved = violation <= tolerance && bound.is_finite() && (is_refined || is_coarse);
        if is_solved || bound > best_bound && bound.is_finite() {
            best_bound = bound;
            set.coefficients.copy_from_slice(&a);
        }
        if is_solved || iterations >= max_iterations || !total.is_finite() {
            return Ok(is_solved);
        }
        preconditioner.set_free(&free, set.budget.context)?;
        target = target.min(violation / 4.0).max(0.8 * tolerance);
        let (mut error, mut has_negative, old_iterations) = (0.0, false, iterations);
        let is_done = |a: &[f64], violations: &[f64]| {
            (error, iterations) = (find_max_error(violations, &free), iterations + 1);
            has_negative = a.iter().any(|&a| a < 0.0);
            let limit = target / if has_negative { 1.0 } else { 1000.0 };
            error <= limit.max(0.8 * tolerance) || iterations >= max_iterations
        };
        let precondition = |violations: &[f64]| preconditioner.solve(violations);
        let multiply = |direction: &[f64]| gram.multiply(set, direction);
        if !run_conjugate_gradient((&mut a, &mut violations), precondition, multiply, is_done)? {
            return Ok(false);
        }
        (target, iterations) = (target.min(error) / 1.3, iterations.max(old_iterations + 1));
        // The new free set uses the scores from before the projection onto a >= 0.
        let is_guarded = outer >= UNGUARDED_ITERATIONS;
        let is_closed = has_negative && is_guarded;
        let min_violation = if is_closed { f64::MAX } else { 0.8 * tolerance };
        for (slot, is_free) in (0..).zip(find_free(&a, &violations, min_violation)) {
            free[slot] = is_free && (!has_negative || !free[slot] || a[slot] > 0.0);
        }
        let change = Vec::from_iter(a.iter().map(|&a| (-a).max(0.0)));
        axpy(1.0, &change, &mut a);
        // Without stored products, refinement recomputes the kernel, so it is done only as needed.
        is_refined = match set.has_products() {
            true => !is_coarse || is_guarded,
            false => !is_coarse && error <= tolerance.max(refined_at / 1e4),
        };
        if is_refined {
            (violations, refined_at) = (to_violations(set.multiply(&a)?), error);
        } else if has_negative {
            axpy(-1.0, &gram.multiply(set, &change)?, &mut violations);
        }
    }
    unreachable!("each outer iteration counts towards max_iterations")
}

fn to_violations(scores: Vec<f64>) -> Vec<f64> {
    scores.into_iter().map(|score| 1.0 - score).collect()
}

/// Marks the members with a > 0 or 1 - z·w > `min_violation`.
fn find_free(coefficients: &[f64], violations: &[f64], min_violation: f64) -> Vec<bool> {
    let is_free = |(&a, &violation): (&f64, &f64)| a > 0.0 || violation > min_violation;
    coefficients.iter().zip(violations).map(is_free).collect()
}

fn find_max_error(violations: &[f64], free: &[bool]) -> f64 {
    let errors = violations.iter().zip(free).filter(|pair| *pair.1);
    errors.fold(0.0, |max, pair| pair.0.abs().max(max))
}
