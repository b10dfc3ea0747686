//! Exact checks of integer dual coefficients a > 0, through the point p = Σ a·z / Σ a.
//!
//! If p = 0, a is a Farkas certificate. Otherwise M = |p| if z·p >= |p|² for every row z, which is
//! the optimality condition of the minimum-norm point.

use std::collections::BTreeMap;

use dashu_int::IBig;

use super::sparse_vector::{
    SparseVector, count_bits, dot_exactly, find_top_bit, from_integer, read_exact_row,
    round_to_dense, sum_exactly,
};
use super::{Combination, Infeasibility, LowerBound, UpperBound, sqrt_ratio};
use crate::data::feature_transform::FeatureTransform;
use crate::data::{Rows, scan};
use crate::numeric::{Dyadic, DyadicExt, round_down, round_up, rounding_error};
use crate::runtime::{Budgeted, StopReason, WorkBudget};

pub enum Optimality {
    Infeasible(Infeasibility),
    /// The bounds are within three roundings of M. Their rounded vectors may not attain them.
    Optimal(LowerBound, UpperBound),
    /// This row violates the optimality condition.
    Violated(u32),
}

/// A certificate if the coefficients in `pairs` (row, a) are positive and Σ a·z = 0.
pub fn certify_infeasible_exactly(
    rows: &Rows,
    pairs: &[(u32, IBig)],
    budget: &WorkBudget,
) -> Budgeted<Option<Infeasibility>> {
    let is_proved = are_positive(pairs) && sum_rows(rows, pairs, budget)?.is_empty();
    Ok(is_proved.then(|| Infeasibility(to_combination(pairs))))
}

/// With a free `intercept`, given on the scale of the coefficients, both classes must have the
/// same total. Invalid coefficients give `BudgetExhausted`.
pub fn check_optimality(
    rows: &Rows,
    pairs: &[(u32, IBig)],
    intercept: Option<IBig>,
    budget: &WorkBudget,
) -> Budgeted<Optimality> {
    let (point, bias) = (sum_rows(rows, pairs, budget)?, rows.feature_count());
    let is_balanced = point.last().is_none_or(|entry| entry.0 != bias);
    if !are_positive(pairs) || intercept.is_some() && !is_balanced {
        return Err(StopReason::BudgetExhausted);
    } else if point.is_empty() {
        return Ok(Optimality::Infeasible(Infeasibility(to_combination(pairs))));
    }
    // With w = (Σ a)·Σ a·z, the condition is z·w >= `threshold` = |Σ a·z|².
    let total = sum_exactly(pairs.iter().map(|pair| from_integer(pair.1.clone())));
    let threshold = sum_exactly(point.iter().map(|entry| entry.1.pow(2)));
    let entries = (point.into_iter()).chain(intercept.map(|value| (bias, from_integer(value))));
    let w: SparseVector = entries.map(|(j, value)| (j, value * &total)).collect();
    if let Some(row) = find_violated_row(rows, &w, &threshold, budget)? {
        return Ok(Optimality::Violated(row));
    }
    let margin = sqrt_ratio(&threshold, &total.pow(2));
    let (value, weights) = (
        round_down(margin, 3).max(0.0),
        round_to_dense(&w, rows.dim())?,
    );
    let upper = UpperBound::new(round_up(margin, 3), to_combination(pairs));
    Ok(Optimality::Optimal(LowerBound { value, weights }, upper))
}

fn are_positive(pairs: &[(u32, IBig)]) -> bool {
    !pairs.is_empty() && pairs.iter().all(|pair| pair.1 > IBig::ZERO)
}

pub(super) fn to_combination(pairs: &[(u32, IBig)]) -> Combination {
    let to_exact = |(row, a): &(u32, IBig)| (*row as usize, from_integer(a.clone()));
    let exact: SparseVector = pairs.iter().map(to_exact).collect();
    let exponent = -find_top_bit(&exact);
    let round = |(row, a): (usize, Dyadic)| (row as u32, a.mul_pow2(exponent).to_float());
    Combination::new(exact.into_iter().map(round).collect())
}

/// The exact Σ a·z.
fn sum_rows(rows: &Rows, pairs: &[(u32, IBig)], budget: &WorkBudget) -> Budgeted<SparseVector> {
    let mut sums = BTreeMap::<usize, Dyadic>::new();
    for (row, a) in pairs {
        let (z, a) = (read_exact_row(rows, *row), from_integer(a.clone()));
        budget.consume(z.len() * (200 + count_bits(&a) / 4))?;
        for (j, term) in z {
            let sum = sums.entry(j).or_insert_with(Dyadic::zero);
            *sum = &*sum + &a * Dyadic::from(term);
        }
    }
    Ok(sums.into_iter().filter(|sum| !sum.1.is_zero()).collect())
}

/// The score of `row` under rounded weights `w`, and a bound on the error of that score minus a
/// rounded `threshold`, relative to their exact values.
pub(super) fn score_rounded(rows: &Rows, row: usize, w: &[f64], threshold: f64) -> (f64, f64) {
    // The two extra terms cover the rounding of the weights, and `MIN_POSITIVE` their underflow.
    let (score, abs_sum) = rows.score_with_abs_sum(row, w);
    let error = rounding_error(abs_sum + threshold, rows.dim() + 2, false);
    (score, error + f64::MIN_POSITIVE * rows.norm(row))
}

/// A low-scoring row with z·w < `threshold`. A floating-point filter rules out most rows.
fn find_violated_row(
    rows: &Rows,
    w: &SparseVector,
    threshold: &Dyadic,
    budget: &WorkBudget,
) -> Budgeted<Option<u32>> {
    let rounded_w = round_to_dense(w, rows.dim())?;
    let rounded_threshold = threshold.mul_pow2(-find_top_bit(w)).to_float();
    let max_bits = (w.iter()).fold(0, |max, entry| count_bits(&entry.1).max(max));
    let score_if_violated = |row: u32| -> Budgeted<Option<Dyadic>> {
        let z = read_exact_row(rows, row);
        budget.consume(z.len() * (200 + max_bits / 4))?;
        Ok(Some(dot_exactly(&z, w)).filter(|score| score < threshold))
    };
    let lowest = scan::find_lowest(&FeatureTransform::identity(rows), &rounded_w, 1, 1, budget)?;
    if let Some(&(score, row)) = lowest.first()
        && score < -1e-9 * rows.norm(row as usize)
        && score_if_violated(row)?.is_some()
    {
        return Ok(Some(row));
    }
    let mut violated = Vec::new();
    for row in 0..rows.len() {
        budget.consume(2 * rows.row_length() + 100)?;
        let (score, error) = score_rounded(rows, row, &rounded_w, rounded_threshold);
        if score - error > rounded_threshold {
            continue;
        }
        violated.extend(score_if_violated(row as u32)?.map(|score| (score, row as u32)));
        if violated.len() == 64 {
            break;
        }
    }
    Ok(violated.into_iter().min().map(|(_, row)| row))
}
