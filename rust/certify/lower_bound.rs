//! The primal lower bound: for any weights w, M >= min z·w / |w|.

use super::upper_bound::{add_product, has_long_dense_rows};
use super::{LowerBound, MIN_SUBNORMAL, bound_norm_exactly};
use crate::data::{RowSelection, Rows, norm_upper_bound, scan};
use crate::model::Weights;
use crate::numeric::{
    DoubleDouble, DyadicExt, Element, ExactSum, round_down, round_up, rounding_error, vector,
};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

const LANES: usize = 16;

/// The correctly rounded a·b, or `None` unless Dot2 (Ogita, Rump and Oishi, 2005) determines it.
/// Before its last rounding, the error of Dot2 is below (n·2^-52)²·Σ|a·b|, plus 5n underflows.
fn dot_correctly_rounded(a: &[[f64; LANES]], b: &[[f64; LANES]]) -> Option<f64> {
    let mut sums = [[0.0; LANES]; 3];
    vectorised!(simd::active_level(), _simd => {
        let [high, low, abs_sum] = &mut sums;
        for (a, b) in a.iter().zip(b) {
            (0..LANES).for_each(|k| add_product(a[k], b[k], &mut high[k], &mut low[k], &mut abs_sum[k]));
        }
    });
    let (mut high, mut low, mut abs_sum) = (0.0, sums[1].iter().sum(), sums[2].iter().sum());
    (sums[0].iter()).for_each(|&x| add_product(x, 1.0, &mut high, &mut low, &mut abs_sum));
    let sum = DoubleDouble::two_sum(high, low);
    let n = (a.len() + 2 * LANES) as f64;
    let error = (n * f64::EPSILON).powi(2) * abs_sum + 8.0 * n * LANES as f64 * MIN_SUBNORMAL;
    let radius = sum.low.abs() + 2.0 * error;
    let is_determined = sum.high + radius == sum.high && sum.high - radius == sum.high;
    (is_determined && sum.high.is_finite()).then_some(sum.high)
}

/// A lower bound on z·w from its exact value.
fn bound_score_exactly(rows: &Rows, row: usize, w: &[f64]) -> f64 {
    let mut sum = ExactSum::default();
    rows.for_each_term(row, |j, z| sum.add_product(z, w[j].to_term()));
    round_down(sum.to_exact().to_float(), 1)
}

/// The rounded z·w, and an error bound from Σ |z_j·w_j|.
fn score_with_error(rows: &Rows, row: usize, w: &[f64]) -> (f64, f64) {
    let ((score, abs_sum), mut term_count) = (rows.score_with_abs_sum(row, w), rows.dim());
    if rows.is_sparse() {
        term_count = 0;
        rows.for_each_entry(row, |_, _| term_count += 1);
    }
    (score, rounding_error(abs_sum, term_count, false))
}

/// A lower bound on z·w that is within about `tolerance` of it.
pub(super) fn bound_score_below(rows: &Rows, row: usize, w: &[f64], tolerance: f64) -> f64 {
    match score_with_error(rows, row, w) {
        (score, error) if error <= tolerance => round_down(score - error, 1),
        _ => bound_score_exactly(rows, row, w),
    }
}

/// Whether the exact z·w is positive for every row.
pub fn is_separator(rows: &Rows, w: &[f64], context: &Context) -> Result<bool> {
    if !w.iter().all(|w| w.is_finite()) {
        return Ok(false);
    }
    let weights = Weights::from_floats(w)?;
    let blocks = scan::map_blocks(rows, 1, context, |range| {
        let mut scored = range.clone().zip(scan::score_range(rows, range, w));
        Ok(scored.all(|(row, score)| !weights.is_mistake(rows, row, score, 0.0)))
    })?;
    Ok(!blocks.contains(&false))
}

/// Lower bounds on min z·w over the negative and the positive rows if `by_class`, and otherwise over
/// all rows in the first entry. The rows of `support`, and any others whose rounding error could
/// matter, are summed exactly.
fn bound_minima(
    rows: &Rows,
    w: &[f64],
    by_class: bool,
    support: &[u32],
    context: &Context,
) -> Result<[f64; 2]> {
    let class = |row: usize| usize::from(by_class && rows.label(row) > 0.0);
    let mut minima = [f64::INFINITY; 2];
    // Long dense rows are copied, padded with zeros, for the vectorized dot product.
    let padded_len = usize::from(has_long_dense_rows(rows)) * rows.dim().next_multiple_of(LANES);
    let mut z = try_filled(0.0, padded_len, "a row")?;
    let padded_w = Vec::from_iter((0..padded_len).map(|j| w.get(j).copied().unwrap_or(0.0)));
    for row in support.iter().map(|&row| row as usize) {
        if rows.row_length() > 64 {
            context.check_cancelled()?;
        }
        let mut score = None;
        if padded_len > 0 {
            rows.read_rows(RowSelection::Range(row..row + 1), &mut z, padded_len);
            score = dot_correctly_rounded(z.as_chunks().0, padded_w.as_chunks().0);
        }
        let bound = score.map_or_else(|| bound_score_exactly(rows, row, w), |x| round_down(x, 1));
        minima[class(row)] = minima[class(row)].min(bound);
    }
    let error = rounding_error(rows.radius() * norm_upper_bound(w), rows.dim(), false);
    let find_cutoff = |min: [f64; 2]| round_up(min[0].max(min[usize::from(by_class)]) + error, 1);
    let blocks = scan::map_blocks(rows, 1, context, |range| {
        let (mut minima, mut cutoff) = (minima, find_cutoff(minima));
        for (row, score) in range.clone().zip(scan::score_range(rows, range, w)) {
            if score >= cutoff && error.is_finite() {
                continue;
            }
            let (min, mut bound) = (minima[class(row)], round_down(score - error, 1));
            if bound >= min && error.is_finite() || support.binary_search(&(row as u32)).is_ok() {
                continue;
            }
            // A relative error below 1e-10 is accepted, so that ties need no exact sum.
            let is_significant = |error: f64| error.is_nan() || error >= 1e-10 * score.abs();
            if is_significant(error) || !error.is_finite() {
                let (score, error) = score_with_error(rows, row, w);
                bound = round_down(score - error, 1);
                if !error.is_finite() || is_significant(error) && bound < min {
                    bound = bound_score_exactly(rows, row, w);
                }
            }
            minima[class(row)] = min.min(bound);
            cutoff = find_cutoff(minima);
        }
        Ok(minima)
    })?;
    Ok((blocks.iter()).fold(minima, |a, b| [a[0].min(b[0]), a[1].min(b[1])]))
}

/// The margin of `weights`, which are normalized, or `None` unless it is positive. With a
/// `free_intercept` the norm excludes the intercept, which is moved midway between the classes.
pub fn certify_lower_bound(
    rows: &Rows,
    mut weights: Vec<f64>,
    free_intercept: bool,
    support: &[u32],
    context: &Context,
) -> Result<Option<LowerBound>> {
    let penalized = rows.dim() - usize::from(free_intercept);
    vector::normalize_by_prefix(&mut weights, penalized);
    if !weights.iter().all(|w| w.is_finite()) || weights[..penalized].iter().all(|&w| w == 0.0) {
        return Ok(None);
    }
    let [negative, positive] = bound_minima(rows, &weights, free_intercept, support, context)?;
    let mut min_score = negative;
    if free_intercept {
        min_score = round_down(negative / 2.0 + positive / 2.0, 1);
        weights[penalized] += negative / 2.0 - positive / 2.0;
    }
    let value = round_down(min_score / bound_norm_exactly(&weights[..penalized]), 1);
    Ok((value > 0.0).then_some(LowerBound { value, weights }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compensated_dot_is_correctly_rounded_or_undetermined() {
        let dot = |terms: &[f64]| {
            let a = Vec::from_iter(terms.iter().map(|&x| [x; LANES]));
            dot_correctly_rounded(&a, &vec![[1.0 / LANES as f64; LANES]; a.len()])
        };
        assert_eq!(dot(&[1e8, 0.1, -1e8]), Some(0.1));
        // The low part loses the second small term, so the computed sum would be 1, not 1.5.
        assert_eq!(dot(&[1e60, 1e30, 0.5, -1e30, -1e60, 1.0]), None);
        assert_eq!(dot(&[f64::MAX; 2 * LANES]), None);
    }
}
