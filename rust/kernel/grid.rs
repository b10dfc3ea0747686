//! Detects rows on an integer grid, such as 8-bit images, whose dot products are exact in int16.
//!
//! Write each centered row as x = q·c + e, with integers c and u = 2^-53. If |e| ≤ (d/4 + 1)·u·|x|
//! for every row, then the rounded q²·(c·c') is within (d/2 + 5)·u·|x|·|x'| of x·x'. That is below
//! the error bound of a float64 dot product, so no other bound changes.

use super::FeatureSpace;
use crate::data::{Matrix, RowSelection};
use crate::numeric::{gemm::ROUNDER, vector};
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// Returns q, if the centered `sample` suggests one that holds for all rows of `matrices`.
pub fn find_grid_step(
    space: &FeatureSpace,
    sample: &[f64],
    matrices: &[&dyn Matrix],
    context: &Context,
) -> Result<Option<f64>> {
    let d = matrices[0].column_count();
    // With fewer features or rows, the conversion costs more than the products save.
    if !(32..1 << 16).contains(&d) || matrices.iter().any(|matrix| matrix.row_count() < 128) {
        return Ok(None);
    }
    let nonzero = sample.iter().map(|x| x.abs()).filter(|&x| x > 0.0);
    let (min, max) = (nonzero.fold(1e100, f64::min), vector::max_abs(sample));
    // The least entry is a difference with a large relative error, unless it is an integer.
    let refined = max / (max / min).round();
    let step = if min.fract() == 0.0 { min } else { refined };
    let mut is_valid = step > 1e-100 && step < 1e100 && is_on_grid(sample, d, step);
    for matrix in matrices {
        let (n, tile_len) = (matrix.row_count(), (1 << 16) / d);
        let starts = (0..if is_valid { n } else { 0 }).step_by(tile_len);
        let tiles = context.parallel_map(starts, n * d / 4, |start| {
            let rows = RowSelection::Range(start..n.min(start + tile_len));
            Ok(is_on_grid(&space.read_centered(*matrix, rows)?, d, step))
        })?;
        is_valid &= !tiles.contains(&false);
    }
    Ok(is_valid.then_some(step))
}

/// Whether each row meets the bound on |e|, and has |c| < 32,000 so that c·c' fits an int32.
fn is_on_grid(values: &[f64], d: usize, step: f64) -> bool {
    let (factor, tolerance, mut errors) =
        (step.recip(), d as f64 * f64::EPSILON / 8.0, vec![0.0; d]);
    vectorised!(simd::active_level(), simd => {
        for x in values.chunks(d) {
            for (error, x) in errors.iter_mut().zip(x) {
                *error = (x - (x * factor + ROUNDER - ROUNDER) * step) * factor;
            }
            let square = vector::dot_simd(simd, x, x) * factor * factor;
            let is_exact = vector::dot_simd(simd, &errors, &errors) <= tolerance * tolerance * square;
            if !(is_exact && square < 1e9 && (square > 0.5 || x.iter().all(|&x| x == 0.0))) {
                return false;
            }
        }
        true
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_on_the_grid_only_within_both_limits() {
        let check = |first: f64, second: f64| {
            let mut x = [0.0; 64];
            (x[0], x[1]) = (first / 256.0, second / 256.0);
            is_on_grid(&x, 64, 1.0 / 256.0)
        };
        let max_error = 100.0 * 16.0 * f64::EPSILON / 2.0;
        assert!(check(100.0, 0.99 * max_error) && !check(100.0, 1.01 * max_error));
        assert!(check(31_000.0, 0.0) && !check(32_768.0, 0.0));
        assert!(check(0.0, 0.0) && !check(1e-200, 0.0));
    }
}
