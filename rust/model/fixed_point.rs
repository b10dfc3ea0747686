//! Int16 fixed-point quantization of rows and weights, scored sixteen rows at a time.
//!
//! With n ≥ |z| and W ≥ |w|, round S·z/n to integers c and S·w/W to integers k. Each has a rounding
//! error of norm at most √dim/2, so by the Cauchy-Schwarz inequality
//!
//! ```text
//! |c·k - S²·z·w/(n·W)|  ≤  S·√dim + dim/4.
//! ```
//!
//! A row's margin is c·k minus its threshold on the same scale. Beyond that bound it has the sign of
//! z·w - t. If a scale is out of float32's range, the margin is NaN and decides nothing.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, i16x32, i32x8, i32x16, i64x8, prelude::*};

use super::{PADDING, Slack};
use crate::data::{RowSelection, Rows};
use crate::numeric::gemm::{ROUNDER, add_pair_products, reduce_pair_sums};
use crate::runtime::simd;
use crate::vectorised;

/// The number of rows in a panel, which is stored column-major.
pub const LANES: usize = 16;
/// Up to this dimension, c·k fits an int32.
pub const MAX_DIM: usize = 1 << 16;
pub const S: f64 = 32000.0;

/// The right side of the inequality. The term 0.02 covers the rounding of a margin near zero.
pub fn bound_quantization_error(dim: usize) -> f64 {
    S * ((dim as f64).sqrt() + 0.02) + dim as f64 / 4.0
}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct CacheLine<T = [i32; LANES]>(pub T);

pub struct FixedPointRows {
    /// The number of coordinate pairs, and so of cache lines per panel.
    pairs: usize,
    /// Each holds two coordinates of each row of a panel.
    lines: Vec<CacheLine>,
    /// Each row's threshold, times S/(n·radius).
    thresholds: Vec<[f32; LANES]>,
    pub error_bound: f32,
}

#[derive(Default)]
pub struct FixedPointWeights {
    pairs: Vec<[i32; PADDING / 2]>,
    /// S·radius/W.
    scale: f32,
}

impl FixedPointWeights {
    /// `w` is padded and has |w| ≤ `norm`. `radius` bounds the norms of the rows.
    #[inline(always)]
    pub fn quantize<V: Simd>(&mut self, simd: V, w: &[f64], norm: f64, radius: f64) {
        let factor = S / norm.max(1e-6 * radius);
        self.pairs.resize(w.len() / PADDING, [0; PADDING / 2]);
        for (pairs, w) in self.pairs.iter_mut().zip(w.as_chunks().0) {
            *pairs = quantize_block(simd, w, factor).into();
        }
        let is_in_range = radius < 1e150 && factor * radius > 1e-15;
        self.scale = (factor * if is_in_range { radius } else { f64::NAN }) as f32;
    }
}

impl FixedPointRows {
    pub fn estimate_bytes(rows: usize, dim: usize) -> usize {
        rows.next_multiple_of(LANES) * (2 * dim + 6)
    }

    /// Lanes past the last row have an infinite margin.
    pub fn new(rows: &Rows, range: Range<usize>, threshold: f64, slack: &Slack) -> Self {
        let (dim, panels) = (rows.dim(), range.len().div_ceil(LANES));
        let mut fixed = Self {
            pairs: dim.div_ceil(2),
            lines: Vec::with_capacity(panels * dim.div_ceil(2)),
            thresholds: vec![[f32::NEG_INFINITY; LANES]; panels],
            error_bound: bound_quantization_error(dim) as f32,
        };
        let stride = dim.next_multiple_of(2 * LANES);
        let mut values = vec![0.0; LANES * stride];
        for x in values.chunks_mut(stride) {
            x[rows.feature_count()..dim].fill(1.0);
        }
        vectorised!(simd::active_level(), simd => for first in range.clone().step_by(LANES) {
            let (mut indices, mut factors) = ([0; LANES], [0.0; LANES]);
            let count = LANES.min(range.end - first);
            for (lane, row) in (first..first + count).enumerate() {
                indices[lane] = rows.matrix_index(row) as u32;
                factors[lane] = rows.label(row) * S / rows.norm(row);
                fixed.set_threshold(rows, row, row - range.start, threshold, slack);
            }
            rows.matrix().read_rows(RowSelection::List(&indices[..count]), &mut values, stride);
            let upcoming = (first + LANES..range.end).take(LANES);
            upcoming.for_each(|row| rows.prefetch_row(row));
            fixed.push_panel(simd, &values, factors);
        });
        fixed
    }

    /// Quantizes the consecutive rows of `values`, each with its factor, and appends them as a panel.
    #[inline(always)]
    fn push_panel<V: Simd>(&mut self, simd: V, values: &[f64], factors: [f64; LANES]) {
        let (blocks, _) = values.as_chunks::<PADDING>();
        let stride = blocks.len() / LANES;
        for first in (0..self.pairs).step_by(LANES) {
            let mut square = [i32x16::splat(simd, 0); LANES];
            for lane in 0..LANES {
                let x = &blocks[lane * stride + 2 * first / PADDING..][..2];
                let factor = factors[lane];
                square[lane] = quantize_block(simd, &x[0], factor)
                    .combine(quantize_block(simd, &x[1], factor));
            }
            // Four perfect shuffles transpose the square.
            for _ in 0..4 {
                let old = square;
                for pair in 0..LANES / 2 {
                    (square[2 * pair], square[2 * pair + 1]) =
                        old[pair].interleave(old[pair + LANES / 2]);
                }
            }
            let used = &square[..LANES.min(self.pairs - first)];
            self.lines
                .extend(used.iter().map(|&line| CacheLine(line.into())));
        }
    }

    /// Stores the scaled `threshold - slack.score_term(row)` at `index`.
    #[inline(always)]
    pub fn set_threshold(
        &mut self,
        rows: &Rows,
        row: usize,
        index: usize,
        threshold: f64,
        slack: &Slack,
    ) {
        let offset = threshold - slack.score_term(row);
        self.thresholds[index / LANES][index % LANES] = match offset {
            // The rounded slack term must not overflow, or cancel most of the threshold.
            _ if offset.is_infinite() || offset.abs() < 1e-6 * threshold => f32::NAN,
            0.0 => 0.0,
            _ => (offset / rows.norm(row) / rows.radius() * S).clamp(-1e30, 1e30) as f32,
        };
    }

    pub fn panel_count(&self) -> usize {
        self.thresholds.len()
    }

    /// The margins of `P` panels from `first`, under each of `K` weight vectors.
    #[inline(always)]
    pub fn compute_margins<V: Simd, const P: usize, const K: usize>(
        &self,
        simd: V,
        first: usize,
        weights: [&FixedPointWeights; K],
    ) -> [[f32x16<V>; P]; K] {
        let (pairs, zero) = (self.pairs, [i32x16::splat(simd, 0); 2]);
        let lines = &self.lines[first * pairs..][..P * pairs];
        let mut k = [&[][..]; K];
        for index in 0..K {
            k[index] = &weights[index].pairs.as_flattened()[..pairs];
        }
        // A single accumulator would be latency-bound, so four are used.
        let (mut sums, mut pair) = ([[[zero; P]; K]; 4], 0);
        // SAFETY: each pair is below `pairs`.
        unsafe {
            while P * K == 1 && pair + 4 <= pairs {
                for sums in &mut sums {
                    add_pair(simd, sums, lines, k, pairs, pair);
                    pair += 1;
                }
            }
            for pair in pair..pairs {
                add_pair(simd, &mut sums[0], lines, k, pairs, pair);
            }
        }
        let mut margins = [[f32x16::splat(simd, 0.0); P]; K];
        for index in 0..K {
            for panel in 0..P {
                let mut product = i32x16::splat(simd, 0);
                for sums in &sums {
                    product += reduce_pair_sums(sums[index][panel]);
                }
                let thresholds = f32x16::simd_from(simd, self.thresholds[first + panel]);
                margins[index][panel] =
                    thresholds.mul_add(-weights[index].scale, product.to_float::<f32x16<V>>());
            }
        }
        margins
    }
}

/// # Safety
/// Each of `k`, and each of the `P` panels in `lines`, has `pairs` entries, and `pair < pairs`.
#[inline(always)]
unsafe fn add_pair<V: Simd, const P: usize, const K: usize>(
    simd: V,
    sums: &mut [[[i32x16<V>; 2]; P]; K],
    lines: &[CacheLine],
    k: [&[i32]; K],
    pairs: usize,
    pair: usize,
) {
    for (sums, k) in sums.iter_mut().zip(k) {
        for (panel, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the caller's contract.
            let c = unsafe { i32x16::simd_from(simd, lines.get_unchecked(panel * pairs + pair).0) };
            // SAFETY: the caller's contract.
            let k = unsafe { i32x16::splat(simd, *k.get_unchecked(pair)) };
            *sum = add_pair_products(c.bitcast::<i16x32<V>>(), k.bitcast(), *sum);
        }
    }
}

/// Rounds factor·x to int16, which it must fit, and packs the values in pairs.
#[inline(always)]
fn quantize_block<V: Simd>(simd: V, x: &[f64; PADDING], factor: f64) -> i32x8<V> {
    let low = f64x8::from_slice(simd, &x[..8]).mul_add(factor, ROUNDER);
    let high = f64x8::from_slice(simd, &x[8..]).mul_add(factor, ROUNDER);
    let (low, high) = low.bitcast::<i64x8<V>>().narrow(high.bitcast()).split();
    low.narrow(high).bitcast()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{OwnedRows, norm_upper_bound};
    use crate::model::Weights;
    use crate::runtime::CallState;
    use crate::testing::Random;

    /// The coordinates of z and w are nearly equal and round up by almost 1/2, so the Cauchy-Schwarz
    /// inequality is nearly tight for both, and the errors add.
    #[test]
    fn the_error_bound_is_tight_when_all_roundings_have_one_sign() {
        let (call_state, mut max_ratio) = (CallState::uninterruptible(1), 0f64);
        for seed in 0..200 {
            let (random, dim) = (&mut Random(seed), [300, 1000, 1001][seed as usize % 3]);
            let create_vector = |random: &mut Random| {
                let middle = (S / (dim as f64).sqrt()).floor() - 1.0;
                let mut x =
                    Vec::from_iter((1..dim).map(|_| middle + 0.501 + 1e-3 * random.draw_uniform()));
                x.push((S * S - x.iter().map(|x| x * x).sum::<f64>()).sqrt());
                x
            };
            let (z, w) = (
                create_vector(random),
                Weights::from_floats(&create_vector(random)).unwrap(),
            );
            let label = if seed % 2 == 0 { 1 } else { -1 };
            let data = OwnedRows::new(z, vec![label], false, &call_state.context()).unwrap();
            let (rows, norm) = (data.rows(), norm_upper_bound(w.floats()));
            // A row's norm is stored rounded up, so the roundings have one sign only for some seeds.
            let threshold = [0.0, S * S * random.draw_uniform()][random.draw_index(2)];
            let fixed = FixedPointRows::new(&rows, 0..1, threshold, &Slack::default());
            let mut k = FixedPointWeights::default();
            let margin = vectorised!(simd::active_level(), simd => {
                k.quantize(simd, w.padded(), norm, rows.radius());
                fixed.compute_margins::<_, 1, 1>(simd, 0, [&k])[0][0].as_slice()[0]
            });
            let exact = (rows.score(0, w.floats()) - threshold) * S * S / (rows.norm(0) * norm);
            max_ratio =
                max_ratio.max((f64::from(margin) - exact).abs() / f64::from(fixed.error_bound));
        }
        assert!((0.98..1.0).contains(&max_ratio), "{max_ratio}");
    }
}
