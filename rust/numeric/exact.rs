//! Exact arithmetic: a Kulisch accumulator for dot products, and dyadic rationals for the rest.

use std::cmp::Ordering;

use dashu_int::{IBig, ops::BitTest};

use super::{Element, Term};

/// The exponent of the smallest product of two float64 values.
const MIN_EXPONENT: i32 = -2148;
/// The number of 32-bit limbs that reach the largest such product.
const LIMB_COUNT: usize = 132;

/// A fixed-point sum wide enough for up to 2^31 products of float64 values or 64-bit integers.
#[derive(Clone)]
pub struct ExactSum {
    /// Limb k has weight 2^(32k + `MIN_EXPONENT`). Its high bits hold unpropagated carries.
    limbs: [i128; LIMB_COUNT],
    /// Limbs outside `low..high` are zero.
    low: usize,
    high: usize,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self {
            limbs: [0; LIMB_COUNT],
            low: LIMB_COUNT,
            high: 0,
        }
    }
}

impl ExactSum {
    pub fn add_product(&mut self, a: Term, b: Term) {
        let product = u128::from(a.magnitude) * u128::from(b.magnitude);
        if product == 0 {
            return;
        }
        let bit = (a.exponent + b.exponent - MIN_EXPONENT) as usize;
        let (index, shift, is_positive) = (bit / 32, bit % 32, a.negative == b.negative);
        for (index, half) in [(index, product as u64), (index + 2, (product >> 64) as u64)] {
            let half = i128::from(half) << shift;
            self.limbs[index] += if is_positive { half } else { -half };
        }
        self.low = self.low.min(index);
        self.high = self.high.max(index + 3);
    }

    pub fn add(&mut self, term: Term) {
        self.add_product(term, Term::ONE);
    }

    fn used_limbs(&self) -> &[i128] {
        self.limbs.get(self.low..self.high).unwrap_or_default()
    }

    pub fn is_at_most(mut self, bound: f64) -> bool {
        self.add((-bound).to_term());
        self.sign().is_le()
    }

    /// Compares the sum with zero.
    pub fn sign(&self) -> Ordering {
        let (mut carry, mut remainder) = (0i128, false);
        for limb in self.used_limbs() {
            carry += limb;
            remainder |= carry as u32 != 0;
            carry >>= 32;
        }
        carry.cmp(&0).then(remainder.cmp(&false))
    }

    pub fn to_exact(&self) -> Dyadic {
        let limbs = self.used_limbs().iter().rev();
        let significand = limbs.fold(IBig::ZERO, |high, &limb| (high << 32) + limb);
        Dyadic::new(significand, 32 * self.low as isize + MIN_EXPONENT as isize)
    }
}

/// significand·2^exponent, with an odd or zero significand. `+`, `-` and `*` are exact.
pub type Dyadic = dashu_float::Repr<2>;

impl From<Term> for Dyadic {
    fn from(term: Term) -> Self {
        let magnitude = i128::from(term.magnitude);
        let significand = if term.negative { -magnitude } else { magnitude };
        Self::new(significand.into(), term.exponent as isize)
    }
}

/// Converts a finite float64 exactly.
pub fn to_dyadic(value: f64) -> Dyadic {
    value.to_term().into()
}

pub trait DyadicExt {
    fn is_zero(&self) -> bool;

    /// Returns self·factor + addend.
    fn mul_add(&self, factor: f64, addend: f64) -> Self;

    /// Returns self·2^bits.
    fn mul_pow2(&self, bits: isize) -> Self;

    fn pow(&self, degree: u32) -> Self;

    /// The least k with |self| < 2^k, or `None` for zero.
    fn top_bit(&self) -> Option<isize>;

    /// Rounds to within one ulp or to infinity. Only zero gives zero, so the sign is exact.
    fn to_float(&self) -> f64;
}

impl DyadicExt for Dyadic {
    fn is_zero(&self) -> bool {
        self.significand().is_zero()
    }

    fn mul_add(&self, factor: f64, addend: f64) -> Self {
        self * to_dyadic(factor) + to_dyadic(addend)
    }

    fn mul_pow2(&self, bits: isize) -> Self {
        Self::new(self.significand().clone(), self.exponent() + bits)
    }

    fn pow(&self, degree: u32) -> Self {
        let significand = self.significand().pow(degree as usize);
        Self::new(significand, self.exponent() * degree as isize)
    }

    fn top_bit(&self) -> Option<isize> {
        (!self.is_zero()).then(|| self.exponent() + self.significand().bit_len() as isize)
    }

    fn to_float(&self) -> f64 {
        let excess = self.significand().bit_len().saturating_sub(100);
        let head = (self.significand() >> excess).to_f64().value();
        let exponent = (self.exponent() + excess as isize).clamp(-2000, 2000);
        let power = |exponent: isize| f64::from_bits(((1023 + exponent) as u64) << 52);
        let value = head * power(exponent / 2) * power(exponent - exponent / 2);
        match value == 0.0 && head != 0.0 {
            true => f64::from_bits(1).copysign(head),
            false => value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_dot(pairs: &[(f64, f64)]) -> ExactSum {
        let mut sum = ExactSum::default();
        for (a, b) in pairs {
            sum.add_product(a.to_term(), b.to_term());
        }
        sum
    }

    #[test]
    fn the_least_product_survives_the_greatest() {
        let (tiny, huge) = (f64::from_bits(1), f64::MAX);
        let sum = compute_dot(&[(huge, huge), (-tiny, tiny), (huge, -huge)]);
        assert_eq!(sum.sign(), Ordering::Less);
        assert_eq!(sum.to_exact().to_float(), -tiny);
        assert_eq!(
            compute_dot(&[(huge, huge)]).to_exact().to_float(),
            f64::INFINITY
        );
    }

    #[test]
    fn all_zeros_compare_equal() {
        let zeros = [
            -Dyadic::zero(),
            to_dyadic(-0.0),
            Dyadic::zero().mul_pow2(-1),
            to_dyadic(-3.0).mul_add(0.0, 0.0),
        ];
        for zero in zeros {
            assert_eq!(zero.cmp(&Dyadic::zero()), Ordering::Equal);
            assert!(to_dyadic(-1e-320) < zero && zero < to_dyadic(1e-320));
            assert_eq!(zero.to_float().to_bits(), 0);
        }
    }

    #[test]
    fn cancellation_leaves_the_true_value() {
        let sum = compute_dot(&[(1e16, 1.0), (0.5, 3.0), (1e16, -1.0)]);
        assert_eq!(sum.to_exact().to_float(), 1.5);
        assert_eq!(
            compute_dot(&[(0.1, 3.0), (-3.0, 0.1)]).sign(),
            Ordering::Equal
        );
        assert_eq!(compute_dot(&[]).to_exact().to_float(), 0.0);
    }
}
