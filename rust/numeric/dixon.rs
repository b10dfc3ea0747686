//! Exact solution of a linear system A·x = b by p-adic lifting (Dixon, 1982).
//!
//! A is factored once modulo a prime p. Each base-p digit of x then takes machine arithmetic only.
//! Rational reconstruction recovers x once p^digits > 2·H², where H is Hadamard's bound.

use std::collections::BTreeMap;

use dashu_int::IBig;
use dashu_int::ops::{BitTest, DivRem, RemEuclid};

use super::{Dyadic, DyadicExt};
use crate::runtime::{Budgeted, WorkBudget};

/// A prime near 2^50 with no pattern in its bits. The sum of 2^26 products of digits fits an i128.
const PRIME: i64 = 987_654_321_012_353;
const DIGIT_BITS: usize = 49;
/// The maximum number of coefficients in one system.
pub const MAX_COEFFICIENTS: usize = 1 << 22;
/// The cost of an integer multiply-add, in float64 multiply-adds.
pub const WORD_COST: usize = 4;

fn dot(a: &[i64], b: &[i64]) -> i128 {
    let multiply = |(&a, &b): (&i64, &i64)| i128::from(a) * i128::from(b);
    a.iter().zip(b).map(multiply).sum()
}

fn reduce_mod(value: i128) -> i64 {
    value.rem_euclid(PRIME.into()) as i64
}

fn multiply_mod(a: i64, b: i64) -> i64 {
    reduce_mod(i128::from(a) * i128::from(b))
}

/// The inverse modulo `PRIME`, by the extended Euclidean algorithm.
fn invert_mod(value: i64) -> i64 {
    let (mut old, mut new) = ((PRIME, 0), (value, 1));
    while new.0 != 0 {
        let quotient = old.0 / new.0;
        (old, new) = (new, (old.0 - quotient * new.0, old.1 - quotient * new.1));
    }
    old.1
}

/// An equation scaled to integers. `digits[t]` holds digit t of each coefficient, then of b.
struct Equation {
    digits: Vec<Vec<i64>>,
    bit_len: usize,
}

impl Equation {
    fn new(terms: Vec<Dyadic>) -> Self {
        let nonzero = terms.iter().filter(|term| !term.is_zero());
        let min_exponent = nonzero.map(Dyadic::exponent).min().unwrap_or(0);
        let (mut digits, mut bit_len) = (vec![vec![0; terms.len()]], 0);
        for (index, term) in terms.into_iter().enumerate() {
            let (significand, exponent) = term.into_parts();
            let mut quotient = significand << (exponent - min_exponent).max(0) as usize;
            bit_len = bit_len.max(quotient.bit_len());
            let mut level = 0;
            while !quotient.is_zero() {
                if level == digits.len() {
                    digits.push(vec![0; digits[0].len()]);
                }
                (quotient, digits[level][index]) = quotient.div_rem(PRIME);
                level += 1;
            }
        }
        Self { digits, bit_len }
    }
}

/// LU factors modulo `PRIME`. Row i holds L before the diagonal, then U with its diagonal inverted.
struct ModularLu(Vec<Vec<i64>>);

impl ModularLu {
    /// Moves `k` independent equations to the front and factors them. `None` if the rank is less.
    fn new(equations: &mut [Equation], k: usize, budget: &WorkBudget) -> Budgeted<Option<Self>> {
        let mut rows = Vec::from_iter(equations.iter().map(|row| row.digits[0].clone()));
        for j in 0..k {
            budget.consume(WORD_COST * rows.len() * (j + 20))?;
            let mut upper_column = Vec::with_capacity(j);
            for (i, row) in rows.iter_mut().enumerate() {
                row[j] = reduce_mod(i128::from(row[j]) - dot(row, &upper_column));
                upper_column.extend((i < j).then_some(row[j]));
            }
            let Some(pivot) = (j..rows.len()).find(|&i| rows[i][j] != 0) else {
                return Ok(None);
            };
            rows.swap(j, pivot);
            equations.swap(j, pivot);
            let inverse = invert_mod(rows[j][j]);
            rows[j][j] = inverse;
            (rows[j + 1..].iter_mut()).for_each(|row| row[j] = multiply_mod(row[j], inverse));
        }
        rows.truncate(k);
        Ok(Some(Self(rows)))
    }

    fn solve(&self, b: &[i128]) -> Vec<i64> {
        let mut x = Vec::with_capacity(self.0.len());
        for (row, b) in self.0.iter().zip(b) {
            x.push(reduce_mod(b - dot(row, &x)));
        }
        for (i, row) in self.0.iter().enumerate().rev() {
            let residual = i128::from(x[i]) - dot(&row[i + 1..], &x[i + 1..]);
            x[i] = multiply_mod(reduce_mod(residual), row[i]);
        }
        x
    }
}

/// Integer coefficients, the first positive, whose combination of the sparse `columns` is zero.
/// `None` unless they are unique up to a factor.
pub fn find_null_vector(
    columns: &[&[(usize, Dyadic)]],
    budget: &WorkBudget,
) -> Budgeted<Option<Vec<IBig>>> {
    let (count, mut equations) = (columns.len(), BTreeMap::new());
    let zeros = || vec![Dyadic::zero(); count + 1];
    for (unknown, column) in columns.iter().enumerate() {
        for (index, value) in *column {
            equations.entry(index).or_insert_with(zeros)[unknown] = value.clone();
            if equations.len() * count > MAX_COEFFICIENTS {
                return Ok(None);
            }
        }
    }
    let mut normalization = zeros();
    (normalization[0], normalization[count]) = (Dyadic::one(), Dyadic::one());
    solve_exactly(
        [normalization].into_iter().chain(equations.into_values()),
        budget,
    )
}

/// A positive integer multiple of the solution. Each equation lists its coefficients and then its
/// right-hand side, and the system may be overdetermined. `None` if there is no unique solution,
/// or, with a probability of about 2^-50, if `PRIME` divides the determinant.
pub fn solve_exactly(
    equations: impl Iterator<Item = Vec<Dyadic>>,
    budget: &WorkBudget,
) -> Budgeted<Option<Vec<IBig>>> {
    let mut system = Vec::new();
    for terms in equations {
        budget.consume(200 * terms.len())?;
        system.push(Equation::new(terms));
    }

    let k = system[0].digits[0].len() - 1;
    let Some(factors) = ModularLu::new(&mut system, k, budget)? else {
        return Ok(None);
    };
    // By Cramer's rule and Hadamard's inequality, no numerator or denominator has more bits.
    let norm_bits = |equation: &Equation| equation.bit_len + 1 + (k + 1).ilog2() as usize / 2;
    let max_bits: usize = system[..k].iter().map(norm_bits).sum();
    let digit_count = (2 * max_bits + 2).div_ceil(DIGIT_BITS);
    let level_count: usize = system.iter().map(|equation| equation.digits.len()).sum();
    let digit_cost = WORD_COST * (k + 20) * (k + level_count);
    let (mut digits, mut carries) = (Vec::<Vec<i64>>::new(), vec![0i128; system.len()]);
    for level in 0..digit_count {
        budget.consume(digit_cost)?;
        for (carry, equation) in carries.iter_mut().zip(&system) {
            *carry += (equation.digits.get(level)).map_or(0, |row| i128::from(row[k]));
            let earlier = equation.digits[1..].iter().zip(digits.iter().rev());
            *carry -= earlier.map(|(a, x)| dot(a, x)).sum::<i128>();
        }
        let digit = factors.solve(&carries);
        for (carry, equation) in carries.iter_mut().zip(&system) {
            let residual = *carry - dot(&equation.digits[0], &digit);
            *carry = residual / i128::from(PRIME);
            if *carry * i128::from(PRIME) != residual {
                return Ok(None);
            }
        }
        digits.push(digit);
        if level == 0 {
            budget.check_remaining(digit_count * (digit_cost + WORD_COST * k * digit_count))?;
        }
    }
    reconstruct_rationals(&digits, max_bits, budget).map(Some)
}

/// The fractions with these p-adic `digits` whose numerators and denominators have at most
/// `max_bits` bits, multiplied by their common denominator.
fn reconstruct_rationals(
    digits: &[Vec<i64>],
    max_bits: usize,
    budget: &WorkBudget,
) -> Budgeted<Vec<IBig>> {
    let modulus = IBig::from(PRIME).pow(digits.len());
    let (mut numerators, mut denominator) = (Vec::<IBig>::new(), IBig::ONE);
    for j in 0..digits[0].len() {
        budget.consume(WORD_COST * digits.len() * (digits.len() + 50))?;
        let horner_step = |high: IBig, digit: &Vec<i64>| high * PRIME + digit[j];
        let scaled = digits.iter().rev().fold(IBig::ZERO, horner_step) * &denominator;
        // The extended Euclidean algorithm, stopped halfway. Only the first unknown takes long.
        let mut old = (modulus.clone(), IBig::ZERO);
        let mut new = (IBig::from(scaled.rem_euclid(&modulus)), IBig::ONE);
        while new.0.bit_len() > max_bits {
            budget.consume(WORD_COST * (digits.len() + 50))?;
            let (quotient, remainder) = old.0.div_rem(&new.0);
            let next = (remainder, old.1 - quotient * &new.1);
            old = std::mem::replace(&mut new, next);
        }
        let sign = new.1.signum();
        let (numerator, factor) = (new.0 * &sign, new.1 * sign);
        if !factor.is_one() {
            numerators.iter_mut().for_each(|value| *value *= &factor);
            denominator *= factor;
        }
        numerators.push(numerator);
    }
    Ok(numerators)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::to_dyadic;
    use crate::runtime::CallState;

    fn solve(equations: &[[f64; 3]]) -> Option<Vec<IBig>> {
        let state = CallState::uninterruptible(1);
        let context = state.context();
        let equations = equations.iter().map(|row| row.map(to_dyadic).to_vec());
        solve_exactly(equations, &WorkBudget::new(&context, u64::MAX, 0)).unwrap()
    }

    #[test]
    fn solves_a_consistent_overdetermined_system() {
        // The solution is (1/3, -2/7).
        let solution = solve(&[[0.0, 3.5, -1.0], [3.0, 7.0, -1.0], [0.75, 0.0, 0.25]]);
        assert_eq!(solution, Some(vec![7.into(), (-6).into()]));
    }

    #[test]
    fn solves_for_coefficients_of_many_digits() {
        let solution = solve(&[[2f64.powi(400), 0.0, 1.0], [0.0, 1.0, 3.0]]);
        assert_eq!(solution, Some(vec![IBig::ONE, IBig::from(3) << 400]));
    }

    #[test]
    fn rejects_singular_and_inconsistent_systems() {
        assert_eq!(solve(&[[1.0, 2.0, 3.0], [2.0, 4.0, 6.0]]), None);
        let inconsistent = [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0], [1.0, 1.0, 3.0]];
        assert_eq!(solve(&inconsistent), None);
    }
}
