//! Farkas certificates with many rows, for one step of facial reduction.
//!
//! As λ → 0, the soft margin's hinge residuals tend to coefficients a with Σ a·z = 0. Those cover
//! most of the overlapping rows, and one Cholesky factorization verifies them.

use super::frequent_columns::RowsByRarestColumn;
use crate::certify::sparse_vector::SparseVector;
use crate::certify::{Combination, NullSpace, ProjectedRows, sum_compensated};
use crate::data::scan;
use crate::runtime::{Budgeted, Result, ok_within_budget};
use crate::solver::basis_reduction::make_independent;
use crate::solver::newton_cg::NewtonCg;

/// λ, for rows of about unit norm.
const SLACK: f64 = 1e-9;
/// A smaller hinge residual may be caused by the slack alone.
const MIN_RESIDUAL: f64 = 1e-3;
/// A smaller coefficient, relative to the largest, is treated as zero.
const MIN_COEFFICIENT: f64 = 1e-7;

/// An unverified description of some rows in a `NullSpace`.
pub enum OverlapCandidate {
    /// Coefficients of the directions that separate the rows.
    Separator(SparseVector),
    /// A combination that is nearly zero.
    Overlap(Combination),
    /// There is such a combination, but it has more columns than the support limit.
    TooManyColumns,
}

/// If the overlapping `rows` have too many columns, retries with those that use only frequent ones.
pub fn estimate_overlap(null_space: &NullSpace, rows: &[u32]) -> Budgeted<OverlapCandidate> {
    let (candidate, budget) = (solve_small_slack(null_space, rows)?, null_space.budget);
    let has_many_columns = null_space.directions().len() > budget.support_limit;
    let overlap = match &candidate {
        OverlapCandidate::Overlap(combination) if has_many_columns => &combination.rows,
        _ => return Ok(candidate),
    };
    let projected = ProjectedRows::new(null_space, overlap)?;
    let ranked = RowsByRarestColumn::new(&projected.copy.rows(), budget)?;
    let indices = ranked.sample_rows(budget.support_limit, usize::MAX);
    if indices.len() == overlap.len() {
        return Ok(candidate);
    }
    let subset = Vec::from_iter(indices.iter().map(|&index| overlap[index as usize]));
    Ok(match solve_small_slack(null_space, &subset)? {
        OverlapCandidate::Separator(_) => OverlapCandidate::TooManyColumns,
        candidate => candidate,
    })
}

fn solve_small_slack(null_space: &NullSpace, selected: &[u32]) -> Budgeted<OverlapCandidate> {
    let (projected, budget) = (ProjectedRows::new(null_space, selected)?, null_space.budget);
    let rows = &projected.copy.rows();
    let mut newton = NewtonCg::new(rows, SLACK, budget)?;
    newton.stop_at_separator = true;
    newton.minimize(1.0)?;
    let w = newton.weights();
    if newton.is_separating() {
        let coefficients = projected.to_basis_coefficients(&w);
        return Ok(OverlapCandidate::Separator(coefficients));
    }
    let residuals = scan::score_range(rows, 0..rows.len(), &w).into_iter();
    let pairs = (0..).zip(residuals.map(|score| 1.0 - score));
    let pairs = pairs.filter(|pair| pair.1 > MIN_RESIDUAL).collect();
    let combination = projected.to_combination(selected, pairs);
    Ok(OverlapCandidate::Overlap(combination))
}

/// Projects `candidate` on the coefficients with Σ a·z = 0, drops the rows whose coefficient
/// vanishes, and reduces `null_space` by the result. Returns whether that was verified in budget.
pub fn reduce_by_candidate(null_space: &mut NullSpace, candidate: Combination) -> Result<bool> {
    Ok(ok_within_budget(project_and_reduce(null_space, candidate))? == Some(true))
}

fn project_and_reduce(null_space: &mut NullSpace, mut candidate: Combination) -> Budgeted<bool> {
    let budget = null_space.budget;
    for _ in 0..6 {
        if candidate.rows.is_empty() {
            break;
        }
        let Some((projected, factor)) = make_independent(null_space, &candidate.rows)? else {
            break;
        };
        let mut pairs = projected.to_scaled_pairs(&candidate.coefficients);
        let cutoff = MIN_COEFFICIENT * pairs.iter().fold(0.0, |max, pair| pair.1.max(max));
        let rows = &projected.copy.rows();
        // a ← a - Q·(QᵀQ)⁻¹·Qᵀa, with iterative refinement.
        for _ in 0..3 {
            let (mut residual, _) = sum_compensated(rows, &pairs, rows.dim(), budget.context)?;
            factor.solve(&mut residual);
            let changes = scan::score_range(rows, 0..rows.len(), &residual);
            (pairs.iter_mut().zip(changes)).for_each(|(pair, change)| pair.1 -= change);
        }
        drop(factor);
        pairs.retain(|pair| pair.1 > cutoff);
        let old_len = candidate.rows.len();
        candidate = projected.to_combination(&candidate.rows, pairs);
        if candidate.rows.len() == old_len {
            return null_space.reduce_face(candidate);
        }
    }
    Ok(false)
}
