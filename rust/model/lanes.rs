//! The vector loop that scores one row for every class.

use fearless_simd::{f64x4, prelude::*};

use super::class_weights::BIAS_LINE;

/// Writes the bias line plus Σ values[k]·line(k). A line holds `vectors` groups of four classes.
#[inline(always)]
pub fn sum_lines<S: Simd>(
    simd: S,
    table: &[[f64; 4]],
    vectors: usize,
    values: &[f64],
    line: impl Fn(usize) -> usize + Copy,
    out: &mut [f64],
) {
    for (part, out) in out.as_chunks_mut().0.chunks_mut(4).enumerate() {
        let table = &table[4 * part..];
        match out.len() {
            1 => sum_lanes::<S, 1, 4>(simd, table, vectors, values, line, out),
            2 => sum_lanes::<S, 2, 4>(simd, table, vectors, values, line, out),
            3 => sum_lanes::<S, 3, 2>(simd, table, vectors, values, line, out),
            _ => sum_lanes::<S, 4, 2>(simd, table, vectors, values, line, out),
        }
    }
}

/// Computes the first `V` vectors of the result, with `CHAINS` independent accumulators.
#[inline(always)]
fn sum_lanes<S: Simd, const V: usize, const CHAINS: usize>(
    simd: S,
    table: &[[f64; 4]],
    vectors: usize,
    values: &[f64],
    line: impl Fn(usize) -> usize,
    out: &mut [[f64; 4]],
) {
    let mut sums = [[f64x4::splat(simd, 0.0); V]; CHAINS];
    let (groups, rest) = values.as_chunks::<CHAINS>();
    for (group, values) in groups.iter().enumerate() {
        for chain in 0..CHAINS {
            let weights = &table[line(group * CHAINS + chain) * vectors..][..V];
            add_lanes(&mut sums[chain], weights, values[chain]);
        }
    }
    for (k, &x) in rest.iter().enumerate() {
        let weights = &table[line(groups.len() * CHAINS + k) * vectors..][..V];
        add_lanes(&mut sums[0], weights, x);
    }
    for (vector, out) in out[..V].iter_mut().enumerate() {
        let mut sum = f64x4::simd_from(simd, table[BIAS_LINE * vectors + vector]);
        for sums in &sums {
            sum += sums[vector];
        }
        *out = sum.into();
    }
}

#[inline(always)]
fn add_lanes<S: Simd, const V: usize>(sums: &mut [f64x4<S>; V], weights: &[[f64; 4]], x: f64) {
    for (sum, &weights) in sums.iter_mut().zip(weights) {
        *sum = f64x4::simd_from(sum.simd, weights).mul_add(x, *sum);
    }
}
