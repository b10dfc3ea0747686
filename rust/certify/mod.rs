//! Verification of solver output. Every bound and verdict here holds despite rounding, for any
//! input vectors. Only this module can construct a `LowerBound`, `UpperBound` or `Infeasibility`.

mod certificate;
mod combination;
mod exact;
mod infeasibility;
pub mod kernel;
mod lower_bound;
mod mistake_bound;
mod null_space;
mod projected_rows;
mod radius;
mod soft_margin;
pub mod sparse_vector;
#[cfg(test)]
mod tests;
mod upper_bound;

pub use certificate::{Infeasibility, LowerBound, UpperBound};
pub use combination::Combination;
pub use exact::{Optimality, certify_infeasible_exactly, check_optimality};
pub use infeasibility::{FarkasCheck, check_farkas, find_dependent_columns, has_positive_solution};
pub use lower_bound::{certify_lower_bound, is_separator};
pub use mistake_bound::{Updates, lower_mistake_bound, upper_mistake_bound};
pub use null_space::{Direction, NullSpace};
pub use projected_rows::ProjectedRows;
pub use radius::certify_radius;
pub use soft_margin::{certify_near_infeasible, certify_soft_bounds, certify_soft_upper_bound};
pub use upper_bound::{certify_upper_bound, sum_compensated};

use crate::numeric::{Dyadic, DyadicExt, Element, ExactSum, round_up, to_dyadic};

/// The least positive float64, which bounds the error of one underflow.
const MIN_SUBNORMAL: f64 = f64::from_bits(1);

/// √(numerator / denominator), within three roundings.
pub fn sqrt_ratio(numerator: &Dyadic, denominator: &Dyadic) -> f64 {
    let split_exponent = |value: &Dyadic| {
        let half = value.top_bit().unwrap_or(0) / 2;
        (value.mul_pow2(-2 * half).to_float(), half)
    };
    let ((a, a_exponent), (b, b_exponent)) =
        (split_exponent(numerator), split_exponent(denominator));
    let root = to_dyadic((a / b).sqrt());
    root.mul_pow2(a_exponent - b_exponent).to_float()
}

pub fn exact_dot(pairs: impl Iterator<Item = (f64, f64)>) -> Dyadic {
    let mut sum = ExactSum::default();
    pairs.for_each(|(a, b)| sum.add_product(a.to_term(), b.to_term()));
    sum.to_exact()
}

/// A tight upper bound on the norm of finite `values`.
fn bound_norm_exactly(values: &[f64]) -> f64 {
    let squares = values.iter().filter(|&&x| x != 0.0).map(|&x| (x, x));
    round_up(sqrt_ratio(&exact_dot(squares), &Dyadic::one()), 3)
}
