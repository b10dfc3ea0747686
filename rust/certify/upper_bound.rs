//! The upper bound by weak duality: for any coefficients a >= 0, M <= |Σ a·z| / Σ a.

use super::combination::{Combination, compute_imbalance};
use super::{MIN_SUBNORMAL, UpperBound, bound_norm_exactly, exact_dot};
use crate::data::feature_transform::has_wide_integers;
use crate::data::{RowSelection, Rows};
use crate::numeric::{DoubleDouble, DyadicExt, round_down, round_up, vector};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// If `balance`, the first row of the lighter class receives the difference between the classes'
/// totals. The biases then cancel exactly, so the bound also holds for a free intercept.
pub fn certify_upper_bound(
    rows: &Rows,
    combination: Combination,
    balance: bool,
    context: &Context,
) -> Result<UpperBound> {
    let mut pairs: Vec<(u32, f64)> = combination.pairs().collect();
    while balance
        && let excess = compute_imbalance(rows, pairs.iter().copied())
        && excess != 0.0
    {
        // Rounding the difference down keeps every coefficient positive.
        let correction = excess.abs().next_down().max(MIN_SUBNORMAL);
        match (pairs.iter()).find(|pair| rows.label(pair.0 as usize) * excess < 0.0) {
            Some(&(row, _)) => pairs.push((row, correction)),
            None => return Ok(UpperBound::infinite()),
        }
    }
    let penalized = rows.dim() - usize::from(balance);
    let (point, error) = sum_compensated(rows, &pairs, penalized, context)?;
    let total = exact_dot(pairs.iter().map(|pair| (pair.1, 1.0))).to_float();
    let (total, is_convex) = (round_down(total, 1), pairs.iter().all(|pair| pair.1 >= 0.0));
    if !point.iter().all(|x| x.is_finite()) || total <= 0.0 || !is_convex {
        return Ok(UpperBound::infinite());
    }
    let value = round_up((bound_norm_exactly(&point) + error) / total, 3);
    Ok(UpperBound::new(value, combination))
}

/// The first `dim` coordinates of Σ a·z over the `pairs` (row, a), and a bound on the norm of their
/// error beyond one rounding each.
///
/// This is Dot2 (Ogita, Rump and Oishi, 2005). The error of a sum of k products is below 2^-53 of
/// the sum, plus (k·2^-52)²·Σ|product|, plus 5k underflows.
pub fn sum_compensated(
    rows: &Rows,
    pairs: &[(u32, f64)],
    dim: usize,
    context: &Context,
) -> Result<(Vec<f64>, f64)> {
    let zeros = || try_filled(0.0, dim, "a sum of rows");
    let (mut high, mut low, mut abs_sums) = (zeros()?, zeros()?, zeros()?);
    let (mut z, mut product_count) = (Vec::new(), 0);
    for (index, &(row, a)) in pairs.iter().enumerate() {
        if rows.row_length() > 64 || index % 4096 == 4095 {
            context.check_cancelled()?;
        }
        let (row, mut add_entry) = (row as usize, |j: usize, z: f64| {
            if j < dim {
                add_product(a, z, &mut high[j], &mut low[j], &mut abs_sums[j]);
                product_count += usize::from(z != 0.0);
            }
        });
        if has_wide_integers(rows) {
            rows.for_each_term(row, |j, z| {
                add_entry(j, (z.to_integer() >> 32 << 32) as f64);
                add_entry(j, (z.to_integer() as u32).into());
            });
        } else if has_long_dense_rows(rows) {
            z.resize(rows.dim(), 0.0);
            rows.read_rows(RowSelection::Range(row..row + 1), &mut z, rows.dim());
            vectorised!(simd::active_level(), _simd => {
                for (((&z, high), low), sum) in z.iter().zip(&mut high).zip(&mut low).zip(&mut abs_sums) {
                    add_product(a, z, high, low, sum);
                }
                product_count += z[..dim].iter().filter(|&&z| z != 0.0).count();
            });
        } else {
            rows.for_each_entry(row, add_entry);
        }
    }
    let relative_error = (2.0 * pairs.len() as f64 * f64::EPSILON).powi(2);
    let underflow = 6.0 * product_count as f64 * MIN_SUBNORMAL;
    vector::axpy(1.0, &low, &mut high);
    let error = relative_error * abs_sums.iter().sum::<f64>() + underflow;
    Ok((high, error))
}

/// Whether copying a row for a vectorized loop is faster than visiting its entries.
pub(super) fn has_long_dense_rows(rows: &Rows) -> bool {
    !rows.is_sparse() && rows.dim() >= 32 && !has_wide_integers(rows)
}

/// One step of Dot2: `high` + `low` += a·b.
#[inline(always)]
pub(super) fn add_product(a: f64, b: f64, high: &mut f64, low: &mut f64, abs_sum: &mut f64) {
    let product = DoubleDouble::two_product(a, b);
    let sum = DoubleDouble::two_sum(*high, product.high);
    (*high, *low) = (sum.high, *low + (sum.low + product.low));
    *abs_sum += product.high.abs();
}
