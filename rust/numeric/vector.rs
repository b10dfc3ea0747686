//! Arithmetic on float64 vectors and matrices.
//!
//! `dot_simd` and `axpy_simd` split their vectors into chunks from the end. A triangular solve works
//! on shrinking suffixes, so its loads then align with its previous stores (store forwarding).

use fearless_simd::{f64x4, prelude::*};

use crate::runtime::simd;
use crate::vectorised;

#[inline(always)]
pub fn dot_simd<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a16), (b, b16)) = (a.as_rchunks::<16>(), b[..a.len()].as_rchunks::<16>());
    let ((a, a4), (b, b4)) = (a.as_rchunks::<4>(), b.as_rchunks::<4>());
    let mut sums = [f64x4::splat(simd, 0.0); 4];
    for (a, b) in a16.iter().zip(b16) {
        let (a, b) = (a.as_chunks::<4>().0, b.as_chunks::<4>().0);
        for k in 0..4 {
            sums[k] = f64x4::simd_from(simd, a[k]).mul_add(b[k], sums[k]);
        }
    }
    for (&a, &b) in a4.iter().zip(b4) {
        sums[0] = f64x4::simd_from(simd, a).mul_add(b, sums[0]);
    }
    let head: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
    ((sums[1] + sums[2]) + (sums[3] + sums[0])).reduce_sum() + head
}

/// y += step·x.
#[inline(always)]
pub fn axpy_simd<S: Simd>(simd: S, step: f64, x: &[f64], y: &mut [f64]) {
    let ((x, x4), (y, y4)) = (x[..y.len()].as_rchunks::<4>(), y.as_rchunks_mut::<4>());
    x.iter().zip(y).for_each(|(x, y)| *y += step * x);
    for (&x, y) in x4.iter().zip(y4) {
        *y = f64x4::simd_from(simd, x).mul_add(step, *y).into();
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorised!(simd::active_level(), simd => dot_simd(simd, a, b))
}

pub fn axpy(step: f64, x: &[f64], y: &mut [f64]) {
    vectorised!(simd::active_level(), simd => axpy_simd(simd, step, x, y))
}

/// y += sign·Σ multiples[k]·rows[indices[k]], where each row has the length of y. It adds four
/// rows per store of y.
pub fn add_rows(rows: &[f64], indices: &[u32], multiples: &[f64], sign: f64, y: &mut [f64]) {
    let length = y.len();
    let row = |index: u32| rows[index as usize * length..][..length].as_chunks::<4>();
    let ((fours, rest), (steps, last)) = (indices.as_chunks::<4>(), multiples.as_chunks::<4>());
    vectorised!(simd::active_level(), simd => {
        for (four, steps) in fours.iter().zip(steps) {
            let ((y4, y), steps) = (y.as_chunks_mut::<4>(), steps.map(|step| sign * step));
            let x = [row(four[0]), row(four[1]), row(four[2]), row(four[3])];
            for (j, y) in y4.iter_mut().enumerate() {
                let term = |sum, k: usize| f64x4::simd_from(simd, x[k].0[j]).mul_add(steps[k], sum);
                *y = (0..4).fold(f64x4::simd_from(simd, *y), term).into();
            }
            for (j, y) in y.iter_mut().enumerate() {
                *y = (0..4).fold(*y, |sum, k| sum + x[k].1[j] * steps[k]);
            }
        }
        for (&index, step) in rest.iter().zip(last) {
            axpy_simd(simd, sign * step, &rows[index as usize * length..], y);
        }
    })
}

pub fn scale(factor: f64, x: &mut [f64]) {
    vectorised!(simd::active_level(), _simd => x.iter_mut().for_each(|x| *x *= factor))
}

/// Σ |a·b|.
pub fn abs_dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a8, a), (b8, b)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a8.iter().zip(b8) {
        (0..8).for_each(|k| sums[k] += (a[k] * b[k]).abs());
    }
    sums.iter().sum::<f64>() + a.iter().zip(b).map(|(a, b)| (a * b).abs()).sum::<f64>()
}

pub fn max_abs(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |max, x| x.abs().max(max))
}

/// The power of two, clamped to 2^±900, that scales `magnitude` into [1, 2).
pub fn unit_scale(magnitude: f64) -> f64 {
    let exponent = ((magnitude.to_bits() >> 52) as i32 & 0x7ff) - 1023;
    f64::from_bits(((1023 - exponent.clamp(-900, 900)) as u64) << 52)
}

/// The Euclidean norm, with relative error (len + 4)·2^-53 plus one subnormal step, at any scale.
pub fn norm(values: &[f64]) -> f64 {
    let squares = dot(values, values);
    if (1e-280..1e300).contains(&squares) {
        return squares.sqrt();
    }
    let scale = unit_scale(max_abs(values));
    let squares: f64 = values.iter().map(|x| (x * scale).powi(2)).sum();
    squares.sqrt() / scale
}

/// Divides all of `values` by the norm of the first `prefix_len`.
pub fn normalize_by_prefix(values: &mut [f64], prefix_len: usize) {
    let length = norm(&values[..prefix_len]);
    values.iter_mut().for_each(|value| *value /= length);
}

/// The values and the strides of a matrix: entry (i, j) is at i·strides[0] + j·strides[1].
type Strided<'a> = (&'a [f64], [usize; 2]);

/// out = factor·A·B + beta·out, where A is m by k, B is k by n, and `out` has row stride `stride`.
fn gemm(
    [m, k, n]: [usize; 3],
    (factor, a, b): (f64, Strided, Strided),
    (beta, out, stride): (f64, &mut [f64], usize),
) {
    if m.min(k).min(n) == 0 {
        return;
    }
    let check = |(values, [down, across]): Strided, rows: usize, columns: usize| {
        assert!((rows - 1) * down + (columns - 1) * across < values.len());
        (values.as_ptr(), down as isize, across as isize)
    };
    let ((a, ar, ac), (b, br, bc)) = (check(a, m, k), check(b, k, n));
    assert!(n <= stride && (m - 1) * stride + n <= out.len());
    let (out, stride) = (out.as_mut_ptr(), stride as isize);
    // SAFETY: the last entry of each matrix was checked above.
    unsafe { matrixmultiply::dgemm(m, k, n, factor, a, ar, ac, b, br, bc, beta, out, stride, 1) }
}

/// Writes the dot product of row i of `a` and row j of `b` to `out[i * stride + j]`. Each row has
/// `length` entries.
pub fn multiply_transposed(a: &[f64], b: &[f64], length: usize, out: &mut [f64], stride: usize) {
    let shape = [a.len() / length, length, b.len() / length];
    let product = (1.0, (a, [length, 1]), (b, [1, length]));
    gemm(shape, product, (0.0, out, stride));
}

/// Adds factor·Σ z·zᵀ, over the rows z of `rows`, to the columns `first..` of `panel`. `panel` holds
/// the rows `first..` of a `dim` by `dim` matrix.
pub fn add_outer_products(factor: f64, rows: &[f64], dim: usize, first: usize, panel: &mut [f64]) {
    let shape = [panel.len() / dim, rows.len() / dim, dim - first];
    let values = rows.get(first..).unwrap_or_default();
    let product = (factor, (values, [1, dim]), (values, [dim, 1]));
    gemm(shape, product, (1.0, &mut panel[first..], dim));
}
