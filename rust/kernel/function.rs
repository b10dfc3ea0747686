//! The kernel functions and the exponential, vectorized.

use fearless_simd::{Fallback, f64x8, prelude::*, u64x8};

use super::Kernel;
use crate::numeric::gemm::ROUNDER;
use crate::runtime::simd;
use crate::vectorised;

impl Kernel {
    /// Replaces one point's `dots` with kernel values, given its |x|² and those of the other points.
    pub(super) fn transform_dots(self, square: f64, squares: &[f64], dots: &mut [f64]) {
        vectorised!(simd::active_level(), simd => {
            let ((chunks, rest), (others, last)) = (dots.as_chunks_mut(), squares.as_chunks());
            for (chunk, &others) in chunks.iter_mut().zip(others) {
                *chunk = self.transform_lanes(simd, square, [others, *chunk]);
            }
            if !rest.is_empty() {
                let mut padded = [[0.0; 8]; 2];
                padded[0][..rest.len()].copy_from_slice(last);
                padded[1][..rest.len()].copy_from_slice(rest);
                rest.copy_from_slice(&self.transform_lanes(simd, square, padded)[..last.len()]);
            }
        })
    }

    /// `lanes` holds eight squared norms and eight dot products.
    #[inline(always)]
    fn transform_lanes<S: Simd>(self, simd: S, square: f64, lanes: [[f64; 8]; 2]) -> [f64; 8] {
        let squares = f64x8::simd_from(simd, lanes[0]);
        let dots = f64x8::simd_from(simd, lanes[1]);
        match self {
            Self::Rbf { gamma } => exp_neg_simd(dots.mul_add(-2.0, squares + square) * gamma),
            Self::Polynomial {
                degree,
                gamma,
                coef0,
            } => {
                let base = dots.mul_add(gamma, coef0);
                let mut power = base;
                for _ in 1..degree {
                    power *= base;
                }
                power
            }
        }
        .into()
    }
}

/// Returns exp(-r) for r >= 0, with an error of at most 2^-48·exp(-r) + `UNDERFLOW_ERROR`.
pub(super) fn exp_neg(r: f64) -> f64 {
    exp_neg_simd(f64x8::splat(Fallback::new(), r))[0]
}

#[inline(always)]
fn exp_neg_simd<S: Simd>(r: f64x8<S>) -> f64x8<S> {
    // Cody-Waite split of ln 2: multiples of `HIGH` are exact.
    const HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
    const LOW: f64 = 1.908_214_929_270_587_7e-10;
    const TAYLOR: [f64; 14] = {
        let (mut inverses, mut k) = ([1.0; 14], 1);
        while k < 14 {
            inverses[k] = inverses[k - 1] / k as f64;
            k += 1;
        }
        inverses
    };
    let (simd, limit) = (r.simd, f64x8::splat(r.simd, 660.0));
    let r = r.simd_lt(limit).select(r, limit).max(0.0);
    // exp(-r) = exp(t)/2^halvings with |t| < 0.35, where a Taylor polynomial of degree 13 suffices.
    let rounded = r.mul_add(std::f64::consts::LOG2_E, ROUNDER);
    let halvings = rounded - ROUNDER;
    let t = halvings.mul_add(LOW, halvings.mul_sub(HIGH, r));
    let (square, mut even) = (t * t, f64x8::splat(simd, TAYLOR[12]));
    let mut odd = f64x8::splat(simd, TAYLOR[13]);
    for k in (0..6).rev() {
        even = even.mul_add(square, TAYLOR[2 * k]);
        odd = odd.mul_add(square, TAYLOR[2 * k + 1]);
    }
    let power = (u64x8::splat(simd, 1023) - rounded.bitcast::<u64x8<S>>()) << 52;
    odd.mul_add(t, even) * power.bitcast::<f64x8<S>>()
}
