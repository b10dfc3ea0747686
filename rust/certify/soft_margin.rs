//! Primal and dual bounds on the soft margin. For any w and any coefficients a >= 0,
//!
//! ```text
//! 1/√(|w|² + Σ max(0, 1 - z·w)²/λ)  <=  M  <=  √(|Σ a·z|² + λ·|a|²) / Σ a
//! ```

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lower_bound::bound_score_below;
use super::{Combination, LowerBound, MIN_SUBNORMAL, NullSpace, UpperBound, certify_upper_bound};
use crate::data::{Rows, norm_upper_bound, scan};
use crate::numeric::vector::{self, dot, norm};
use crate::numeric::{round_down, round_up, rounding_error};
use crate::runtime::allocation::{try_collect, try_reserve};
use crate::runtime::{Context, Result};

/// An absolute error of this size in every score changes the lower bound by about this fraction.
const SCORE_TOLERANCE: f64 = 2e-8;

#[derive(Default)]
struct ResidualSums {
    /// The number of positive hinge residuals, and Σ residual·|z|.
    count: usize,
    weighted_norms: f64,
    /// The number of positive upper bounds on residuals, and the sum of their squares.
    bound_count: usize,
    bound_squares: f64,
}

fn bound_norm(values: &[f64]) -> f64 {
    round_up(norm(values), values.len() / 2 + 4)
}

/// Both bounds from `w` in one pass, with its hinge residuals as the dual coefficients. Also
/// returns the sum of those residuals.
pub fn certify_soft_bounds(
    rows: &Rows,
    slack: f64,
    w: &[f64],
    context: &Context,
) -> Result<(Option<LowerBound>, UpperBound, f64)> {
    // The threads write the residuals to one array, whose allocation is reused for the result.
    let cells = try_collect((0..rows.len()).map(|_| AtomicU64::new(0)), "the residuals")?;
    let is_finite = w.iter().all(|w| w.is_finite());
    let w_norm = is_finite.then(|| norm_upper_bound(w));
    let error = rounding_error(
        w_norm.unwrap_or(f64::INFINITY) * rows.radius(),
        rows.dim(),
        false,
    );
    let add_block = |range: std::ops::Range<usize>, sum: &mut [f64], sums: &mut ResidualSums| {
        let (scores, mut squares) = (scan::score_range(rows, range.clone(), w), 0.0);
        for (row, &score) in range.clone().zip(&scores) {
            // `error` has enough margin to cover the rounding of these two operations.
            let mut bound = (1.0 - score) + error;
            if error > SCORE_TOLERANCE && is_finite && (bound > 0.0 || bound.is_nan()) {
                bound = 1.0 - bound_score_below(rows, row, w, SCORE_TOLERANCE);
            }
            squares += bound.max(0.0).powi(2);
            sums.bound_count += usize::from(bound > 0.0);
        }
        let (violated, residuals) = scan::find_hinge_residuals(range, &scores);
        scan::add_rows(rows, &violated, &residuals, sum);
        sums.bound_squares += squares;
        sums.count += violated.len();
        for (row, residual) in violated.into_iter().zip(residuals) {
            sums.weighted_norms += residual * rows.norm(row as usize);
            cells[row as usize].store(residual.to_bits(), Relaxed);
        }
    };
    let (point, parts) = scan::sum_blocks(rows, rows.len(), context, add_block)?;
    let count: usize = parts.iter().map(|part| part.count).sum();
    let bound_count: usize = parts.iter().map(|part| part.bound_count).sum();

    let squares = parts.iter().map(|part| part.bound_squares).sum();
    let squares = round_up(squares, bound_count + 2) + bound_count as f64 * MIN_SUBNORMAL;
    let penalty = if bound_count > 0 { squares.sqrt() } else { 0.0 } / slack.sqrt();
    let value = round_down(bound_norm(&[bound_norm(w), penalty]).recip(), 3);
    let weights = w.to_vec();
    let lower = (is_finite && value > 0.0).then_some(LowerBound { value, weights });

    let to_float = |cell: AtomicU64| f64::from_bits(cell.into_inner());
    let (mut support, mut a) = (Vec::new(), Vec::from_iter(cells.into_iter().map(to_float)));
    try_reserve(&mut support, count, "the residuals")?;
    support.extend((0..rows.len() as u32).filter(|&row| a[row as usize] > 0.0));
    a.retain(|&residual| residual > 0.0);
    a.shrink_to_fit();
    // A sum of k products errs by under (k + 2)·2^-52 of their absolute sum, plus k underflows.
    let abs_sum: f64 = parts.iter().map(|part| part.weighted_norms).sum();
    let underflow = (count * rows.dim()) as f64 * MIN_SUBNORMAL;
    let error = (count + 2) as f64 * f64::EPSILON * abs_sum + underflow;
    let total: f64 = a.iter().sum();
    let hard_bound = round_up((bound_norm(&point) + error) / total, count + 2);
    let upper = add_slack_term(hard_bound, &a, slack);
    vector::scale(total.recip(), &mut a);
    let (rows, coefficients) = (support, a);
    let upper = UpperBound::new(upper, Combination { rows, coefficients });
    Ok((lower, upper, total))
}

/// The upper bound from any `combination` of distinct rows, with a compensated sum.
pub fn certify_soft_upper_bound(
    rows: &Rows,
    slack: f64,
    combination: Combination,
    context: &Context,
) -> Result<UpperBound> {
    if !combination.rows.is_sorted_by(|a, b| a < b) {
        return Ok(UpperBound::infinite());
    }
    let hard = certify_upper_bound(rows, combination, false, context)?;
    let value = add_slack_term(hard.value, &hard.combination.coefficients, slack);
    Ok(UpperBound::new(value, hard.combination))
}

/// The upper bound from the exact coefficients with Σ a·z = 0 whose existence `null_space` verified.
pub fn certify_near_infeasible(null_space: &NullSpace, slack: f64) -> UpperBound {
    let Some((certificate, distance)) = &null_space.certificate else {
        return UpperBound::infinite();
    };
    let a = &certificate.0.coefficients;
    let sum_error = round_up(distance * (a.len() as f64).sqrt(), 2);
    let total = (round_down(a.iter().sum(), a.len()) - sum_error).max(0.0);
    let value = round_up((bound_norm(a) + distance) / total * slack.sqrt(), 3);
    UpperBound::new(value, certificate.0.clone())
}

/// An upper bound on √(`hard_bound`² + λ·|a|²/(Σ a)²), if the squares of `a` do not overflow.
fn add_slack_term(hard_bound: f64, a: &[f64], slack: f64) -> f64 {
    let ratio = (dot(a, a) + f64::MIN_POSITIVE).sqrt() / a.iter().sum::<f64>();
    bound_norm(&[hard_bound, round_up(ratio * slack.sqrt(), a.len() + 3)])
}
