//! Double-double arithmetic (Dekker, 1971), and the trait `Real` for code generic over precision.

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::Simd;

use crate::numeric::{Dyadic, DyadicExt, vector};

/// high + low, where `high` is that sum rounded.
///
/// With u = 2^-53 and no underflow, the error of a + b is at most 4u²·(|a| + |b|), and that of a·b
/// at most 9u²·|a·b|. `EPSILON` is 16u².
#[derive(Debug, Clone, Copy, Default)]
pub struct DoubleDouble {
    pub high: f64,
    pub low: f64,
}

impl DoubleDouble {
    /// a + b exactly.
    #[inline(always)]
    pub fn two_sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let part = high - a;
        let low = (a - (high - part)) + (b - part);
        Self { high, low }
    }

    /// a·b exactly.
    #[inline(always)]
    pub fn two_product(a: f64, b: f64) -> Self {
        let high = a * b;
        let low = a.mul_add(b, -high);
        Self { high, low }
    }

    /// Rounds `value` with a relative error of at most `EPSILON`.
    pub fn from_exact(value: Dyadic) -> Self {
        match value.to_float() {
            high if high.is_finite() => Self::two_sum(high, value.mul_add(1.0, -high).to_float()),
            high => high.into(),
        }
    }
}

impl From<f64> for DoubleDouble {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Neg for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        let (high, low) = (-self.high, -self.low);
        Self { high, low }
    }
}

impl Add for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let Self { high, low } = Self::two_sum(self.high, other.high);
        Self::two_sum(high, low + (self.low + other.low))
    }
}

impl Sub for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let Self { high, low } = Self::two_product(self.high, other.high);
        let cross = self.high.mul_add(other.low, self.low * other.high);
        Self::two_sum(high, low + cross)
    }
}

impl Div for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let first = self.high / other.high;
        Self::two_sum(first, (self - other * first.into()).high / other.high)
    }
}

/// `f64` or `DoubleDouble`.
pub trait Real:
    Copy
    + Default
    + Send
    + Sync
    + From<f64>
    + Into<DoubleDouble>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const EPSILON: f64;

    fn to_f64(self) -> f64;

    fn sqrt(self) -> Self;

    fn dot_simd<S: Simd>(simd: S, a: &[Self], b: &[Self]) -> Self;

    /// y += step·x.
    fn axpy_simd<S: Simd>(simd: S, step: Self, x: &[Self], y: &mut [Self]);

    #[inline(always)]
    fn recip(self) -> Self {
        Self::from(1.0) / self
    }
}

impl Real for f64 {
    const EPSILON: f64 = f64::EPSILON;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }

    #[inline(always)]
    fn dot_simd<S: Simd>(simd: S, a: &[Self], b: &[Self]) -> Self {
        vector::dot_simd(simd, a, b)
    }

    #[inline(always)]
    fn axpy_simd<S: Simd>(simd: S, step: Self, x: &[Self], y: &mut [Self]) {
        vector::axpy_simd(simd, step, x, y);
    }
}

impl Real for DoubleDouble {
    const EPSILON: f64 = 4.0 * f64::EPSILON * f64::EPSILON;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.high
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        let root = self.high.sqrt();
        let residual = self - Self::two_product(root, root);
        Self::two_sum(root, residual.high / (2.0 * root))
    }

    #[inline(always)]
    fn dot_simd<S: Simd>(_: S, a: &[Self], b: &[Self]) -> Self {
        let ((a8, a), (b8, b)) = (a.as_chunks::<8>(), b[..a.len()].as_chunks::<8>());
        let (mut highs, mut lows, mut total) = ([0.0; 8], [0.0; 8], Self::default());
        for (a, b) in a8.iter().zip(b8) {
            for k in 0..8 {
                let (high, low) = (highs[k], lows[k]);
                let sum = Self { high, low } + a[k] * b[k];
                (highs[k], lows[k]) = (sum.high, sum.low);
            }
        }
        for (&a, &b) in a.iter().zip(b) {
            total = total + a * b;
        }
        for (high, low) in highs.into_iter().zip(lows).take(8 * a8.len()) {
            total = total + Self { high, low };
        }
        total
    }

    #[inline(always)]
    fn axpy_simd<S: Simd>(_: S, step: Self, x: &[Self], y: &mut [Self]) {
        for (y, &x) in y.iter_mut().zip(x) {
            *y = *y + step * x;
        }
    }
}
