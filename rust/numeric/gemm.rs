//! A matrix product with one prepacked factor, for kernel values and multiclass scores.
//!
//! A general GEMM packs both factors on each call, which for a few rows takes longer than the
//! multiplication. Here one factor is packed once, into *panels* of rows stored feature by feature.

use fearless_simd::prelude::*;

use crate::runtime::allocation::try_filled;
use crate::runtime::{Result, simd};
use crate::vectorised;

/// The number of rows in a float64 panel. A panel of 32-bit elements has twice as many.
pub const WIDTH: usize = 16;
/// The number of rows of the other factor in a register tile.
pub const DEPTH: usize = 6;

/// A sum of products, which may be held in two parts.
type Sum<T, S> = [<T as Scalar>::Vector<S>; 2];

pub trait Scalar: SimdElement + Default {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    fn multiply_add<S: Simd>(factors: [Self::Vector<S>; 2], sum: Sum<Self, S>) -> Sum<Self, S>;

    #[inline(always)]
    fn reduce_sum<S: Simd>(sum: Sum<Self, S>) -> Self::Vector<S> {
        sum[0]
    }
}

impl Scalar for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn multiply_add<S: Simd>([a, b]: [S::f64s; 2], sum: Sum<f64, S>) -> Sum<f64, S> {
        [a.mul_add(b, sum[0]), sum[1]]
    }
}

/// Two consecutive int16 features.
impl Scalar for i32 {
    type Vector<S: Simd> = S::i32s;

    #[inline(always)]
    fn multiply_add<S: Simd>([a, b]: [S::i32s; 2], sum: Sum<i32, S>) -> Sum<i32, S> {
        add_pair_products::<S, S::i16s, _>(a.bitcast(), b.bitcast(), sum)
    }

    #[inline(always)]
    fn reduce_sum<S: Simd>(sum: Sum<i32, S>) -> S::i32s {
        reduce_pair_sums(sum)
    }
}

/// Adds the products of `a` and `b` to one sum per pair of lanes, which must not overflow. On 128-bit
/// instruction sets it is faster to add the two of a pair last, so the sums have two parts.
#[inline(always)]
pub fn add_pair_products<S, V, W>(a: V, b: V, [low, high]: [W; 2]) -> [W; 2]
where
    S: Simd,
    V: SimdIntWiden<S, Element = i16, Widened = W>,
    W: SimdInt<S, Element = i32>,
{
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = a.token().level().as_avx512() {
        use fearless_simd::{i16x32, i32x16};
        let a = i16x32::from_slice(simd, a.as_slice()).into();
        let b = i16x32::from_slice(simd, b.as_slice()).into();
        let sum = i32x16::from_slice(simd, low.as_slice()).into();
        // SAFETY: the token implies VNNI. The compiler would split the wrapping form into two steps.
        let sum = unsafe { std::arch::x86_64::_mm512_dpwssds_epi32(sum, a, b) };
        let sum = i32x16::simd_from(simd, sum);
        return [W::from_slice(low.token(), sum.as_slice()), high];
    }
    if S::i32s::LEN > 4 {
        return [low + a.pairwise_dot_product(b), high];
    }
    let products = a.widening_mul(b);
    [low + products.0, high + products.1]
}

#[inline(always)]
pub fn reduce_pair_sums<S: Simd, W: SimdInt<S>>([low, high]: [W; 2]) -> W {
    match S::i32s::LEN > 4 {
        true => low,
        false => low.unzip_low(high) + low.unzip_high(high),
    }
}

/// Adding this constant leaves the nearest integer in the low bits of a float64.
pub const ROUNDER: f64 = (3u64 << 51) as f64;

/// Rounds each factor·x to int16, which it must fit, and writes the values in pairs.
pub fn quantize_pairs(x: &[f64], factor: f64, out: &mut [i32]) {
    let (pairs, last) = x.as_chunks();
    let round = move |x: f64| (x * factor + ROUNDER).to_bits() as i32 & 0xffff;
    vectorised!(simd::active_level(), _simd => for (out, &[low, high]) in out.iter_mut().zip(pairs) {
        *out = round(low) | round(high) << 16;
    });
    last.iter().for_each(|&x| out[pairs.len()] = round(x));
}

/// One feature of a panel's `W` rows.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Line<T = f64, const W: usize = WIDTH>([T; W]);

/// Packs row-major `values` with `d` features. The last panel is padded with zeros.
pub fn pack_panels<T: Scalar, const W: usize>(values: &[T], d: usize) -> Result<Vec<Line<T, W>>> {
    let count = values.len().div_ceil(W * d) * d;
    let mut lines = try_filled(Line([T::default(); W]), count, "a block of rows")?;
    for (rows, panel) in values.chunks(W * d).zip(lines.chunks_mut(d)) {
        for start in (0..d).step_by(128) {
            for (lane, x) in rows.chunks(d).enumerate() {
                let pairs = panel[start..].iter_mut().zip(&x[start..]).take(128);
                pairs.for_each(|(line, &x)| line.0[lane] = x);
            }
        }
    }
    Ok(lines)
}

/// Writes the row-major dot products between `rows` and the first `count` rows of `panels`.
pub fn multiply_panels<T: Scalar, const W: usize>(
    rows: &[T],
    panels: &[Line<T, W>],
    d: usize,
    count: usize,
    out: &mut [T],
) {
    vectorised!(simd::active_level(), simd => multiply_simd(simd, rows, panels, d, count, out))
}

#[inline(always)]
fn multiply_simd<S: Simd, T: Scalar, const W: usize>(
    simd: S,
    rows: &[T],
    panels: &[Line<T, W>],
    d: usize,
    count: usize,
    out: &mut [T],
) {
    let (row_count, width) = (rows.len() / d, 2 * T::Vector::<S>::LEN);
    // Each panel stays in the CPU cache while all rows pass.
    for start in (0..count).step_by(width) {
        let (panel, lane) = (&panels[start / W * d..][..d], (start % W).min(W - width));
        let (mut first, len) = (0, width.min(count - start));
        while first < row_count {
            let rows = &rows[first * d..];
            let out = (&mut out[first * count + start..], count, len);
            first += match row_count - first {
                1 => multiply_tile::<_, T, W, 1>(simd, rows, panel, lane, out),
                2 => multiply_tile::<_, T, W, 2>(simd, rows, panel, lane, out),
                3..DEPTH => multiply_tile::<_, T, W, 3>(simd, rows, panel, lane, out),
                _ => multiply_tile::<_, T, W, DEPTH>(simd, rows, panel, lane, out),
            };
        }
    }
}

/// Multiplies the first `R` rows by two vectors of `panel`, from `lane`. Writes `count` products
/// for each row, `stride` apart, and returns `R`.
#[inline(always)]
fn multiply_tile<S: Simd, T: Scalar, const W: usize, const R: usize>(
    simd: S,
    rows: &[T],
    panel: &[Line<T, W>],
    lane: usize,
    (out, stride, count): (&mut [T], usize, usize),
) -> usize {
    let (len, d, mut x) = (T::Vector::<S>::LEN, panel.len(), [rows; R]);
    for (r, x) in x.iter_mut().enumerate() {
        *x = &rows[r * d..][..d];
    }
    let mut sums = [[[T::Vector::<S>::splat(simd, T::default()); 2]; 2]; R];
    for j in 0..d {
        let low = T::Vector::<S>::from_slice(simd, &panel[j].0[lane..][..len]);
        let high = T::Vector::<S>::from_slice(simd, &panel[j].0[lane + len..][..len]);
        for r in 0..R {
            let x = T::Vector::<S>::splat(simd, x[r][j]);
            sums[r][0] = T::multiply_add::<S>([low, x], sums[r][0]);
            sums[r][1] = T::multiply_add::<S>([high, x], sums[r][1]);
        }
    }
    // Without this copy, the compiler stores every accumulator in each iteration above.
    let mut products = [[T::default(); W]; R];
    for r in 0..R {
        T::reduce_sum::<S>(sums[r][0]).store_slice(&mut products[r][..len]);
        T::reduce_sum::<S>(sums[r][1]).store_slice(&mut products[r][len..2 * len]);
    }
    for (r, products) in products.iter().enumerate() {
        match count < 2 * len {
            true => out[r * stride..][..count].copy_from_slice(&products[..count]),
            false => out[r * stride..][..2 * len].copy_from_slice(&products[..2 * len]),
        }
    }
    R
}
