//! Directed rounding: rigorous lower and upper bounds from a computed value.

/// An upper bound on the true value, given a relative error of `roundings`·2^-52 plus one subnormal
/// step. An infinite `value` is treated as an overflow, and NaN as unknown.
pub fn round_up(value: f64, roundings: usize) -> f64 {
    let finite = value.clamp(f64::MIN, f64::MAX);
    let raised = finite + finite.abs() * (roundings as f64 * f64::EPSILON);
    match raised.is_nan() {
        true => f64::INFINITY,
        false => raised.next_up().next_up(),
    }
}

/// The corresponding lower bound.
pub fn round_down(value: f64, roundings: usize) -> f64 {
    -round_up(-value, roundings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn non_finite_values_give_conservative_bounds() {
        let infinity = f64::INFINITY;
        for roundings in [0, 3] {
            assert_eq!(round_up(f64::NAN, roundings), infinity);
            assert_eq!(round_down(f64::NAN, roundings), -infinity);
            assert_eq!(round_up(infinity, roundings), infinity);
            assert!((1e308..f64::MAX).contains(&round_down(infinity, roundings)));
            assert!((1e308..f64::MAX).contains(&-round_up(-infinity, roundings)));
        }
    }

    #[test]
    fn bounds_exceed_the_stated_error() {
        assert!(round_up(1.0, 4) > 1.0 + 4.0 * f64::EPSILON);
        assert!(round_down(1.0, 4) < 1.0 - 4.0 * f64::EPSILON);
        assert!(round_up(0.0, 0) > 0.0 && round_down(0.0, 0) < 0.0);
    }
}
