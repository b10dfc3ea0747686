//! Floating-point filters: exact signs from rounded scores and a forward error bound.
//!
//! A rounded score decides a sign only if its magnitude exceeds its error bound. Callers try the
//! Cauchy-Schwarz bound first, then the row's Σ |z_j·w_j|, and finally exact arithmetic.

use std::cmp::Ordering;

/// Integer arithmetic in float64 is exact below this limit, 2^53.
pub const EXACT_INTEGER_LIMIT: f64 = (1u64 << 53) as f64;

/// An error bound for a float64 dot product of `terms` products, summed in any order, with or
/// without FMA. `abs_sum` is the rounded Σ |z_j·w_j|, or an upper bound on it.
///
/// With u = 2^-53, a product passes through at most `terms` roundings, and two more if its factors
/// were 64-bit integers, so the first-order error is at most (terms + 2)·u·abs_sum. Twice that
/// covers the higher orders and the rounding of `abs_sum`. An underflow loses under 2^-1074.
/// If all factors are `integer_valued` and `abs_sum` is below 2^53, every partial sum is exact.
#[inline(always)]
pub fn rounding_error(abs_sum: f64, terms: usize, integer_valued: bool) -> f64 {
    if integer_valued && abs_sum < EXACT_INTEGER_LIMIT {
        0.0
    } else if abs_sum < 1e307 {
        f64::from(terms as u32 + 2) * f64::EPSILON * abs_sum + f64::MIN_POSITIVE
    } else {
        f64::INFINITY
    }
}

/// Whether the exact value of `excess` is at most zero, or `None` if its bound `error` leaves that
/// undecided. Rounding is monotone, so the subtraction that produced `excess` affects neither test.
#[inline(always)]
pub fn is_at_most_zero(excess: f64, error: f64) -> Option<bool> {
    if excess < -error {
        Some(true)
    } else if excess > error {
        Some(false)
    } else {
        (error == 0.0).then_some(true)
    }
}

/// The class other than `except` with the maximum exact score; ties go to the lowest index.
/// `error` bounds the error of a difference of two `scores`, and `compare` compares two exactly.
#[inline(always)]
pub fn exact_argmax(
    scores: &[f64],
    except: Option<usize>,
    error: f64,
    compare: impl Fn(usize, usize) -> Ordering,
) -> usize {
    let (max, mut best) = (max_score(scores, except), None);
    for (class, score) in scores.iter().enumerate() {
        let is_dominated = score - max < -error;
        let beats = |best| error != 0.0 && compare(class, best).is_gt();
        if !is_dominated && Some(class) != except && best.is_none_or(beats) {
            best = Some(class);
        }
    }
    best.expect("the greatest score does not trail")
}

/// The maximum rounded score over the classes other than `except`.
#[inline(always)]
pub fn max_score(scores: &[f64], except: Option<usize>) -> f64 {
    let mut max = f64::NEG_INFINITY;
    for (class, &score) in scores.iter().enumerate() {
        let score = if Some(class) == except {
            f64::MIN
        } else {
            score
        };
        max = if score > max { score } else { max };
    }
    max
}
