//! The dual simplex method, in exact arithmetic, for the feasibility problem z·w >= 1 over a
//! `NullSpace`.
//!
//! A *basic* row is nonzero on one direction only, and no two basic rows share a direction.
//! Bland's rule (1977) selects the entering and leaving rows, which prevents cycling.

use crate::certify::NullSpace;
use crate::certify::sparse_vector::{SparseVector, estimate_product_work, from_integer};
use crate::numeric::Dyadic;
use crate::runtime::{Budgeted, StopReason};

/// Changes the basis so that a row with these `coordinates` is positive on the direction of
/// `pivot`, which is one of them, and zero on the others.
pub fn apply_pivot(
    null_space: &mut NullSpace,
    coordinates: &SparseVector,
    (pivot, value): &(usize, Dyadic),
) -> Budgeted<()> {
    let sign = from_integer(value.significand().signum());
    let eliminate =
        |(k, other): &(usize, Dyadic)| vec![(*k, value * &sign), (*pivot, -(other * &sign))];
    let others = coordinates.iter().filter(|entry| entry.0 != *pivot);
    let changes = others.map(eliminate).chain([vec![(*pivot, sign.clone())]]);
    null_space.change_basis(&Vec::from_iter(changes))
}

/// Coefficients of the directions that give all `rows` a positive score, or `None` after a facial
/// reduction by some of them. Earlier rows have priority.
pub fn solve_feasibility(
    null_space: &mut NullSpace,
    rows: &[u32],
) -> Budgeted<Option<SparseVector>> {
    // For each basic row, its index in `rows` and its direction.
    let mut basis: Vec<(usize, usize)> = Vec::new();
    loop {
        // These coefficients give every basic row the score `threshold`.
        let (mut coefficients, mut threshold): (SparseVector, _) = (Vec::new(), Dyadic::one());
        for &(index, k) in &basis {
            let score = null_space.score_exactly(rows[index], &null_space.directions()[k])?;
            let work = coefficients.len() * estimate_product_work(&threshold, &score);
            null_space.budget.consume(work)?;
            (coefficients.iter_mut()).for_each(|entry| entry.1 = &entry.1 * &score);
            coefficients.push((k, threshold.clone()));
            threshold = threshold * score;
        }
        let (w, mut entering) = (null_space.combine_directions(&coefficients)?, 0);
        while entering < rows.len() && null_space.score_exactly(rows[entering], &w)? >= threshold {
            entering += 1;
        }
        if entering == rows.len() {
            return Ok(Some(coefficients));
        }
        let coordinates = null_space.project_exactly(rows[entering])?;
        let basic_index = |k| basis.iter().find(|pair| pair.1 == k).map(|pair| pair.0);
        let is_eligible =
            |(k, value): &&(usize, Dyadic)| basic_index(*k).is_none() || *value > Dyadic::zero();
        let eligible = coordinates.iter().filter(is_eligible);
        let Some(pivot) = eligible.min_by_key(|entry| basic_index(entry.0)) else {
            let basic_rows: Vec<u32> = basis.iter().map(|pair| rows[pair.0]).collect();
            let is_reduced = null_space.reduce_face_exactly(rows[entering], &basic_rows)?;
            return is_reduced
                .then_some(None)
                .ok_or(StopReason::BudgetExhausted);
        };
        apply_pivot(null_space, &coordinates, pivot)?;
        basis.retain(|pair| pair.1 != pivot.0);
        basis.push((entering, pivot.0));
    }
}
