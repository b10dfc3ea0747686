//! Novikoff's bound B = (D² + 2t)/M², for a radius D, a threshold t and a margin M.

use crate::data::Rows;
use crate::numeric::{EXACT_INTEGER_LIMIT, round_down, round_up};

/// The condition under which adding a row to the weights is exact.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Updates {
    /// Always: the weights are integers, or counts.
    Exact,
    /// While the weights are below 2^53, since the rows are integers stored as floats.
    IntegerValued,
    Rounded,
}

impl Updates {
    pub fn from_rows(rows: &Rows) -> Self {
        match (rows.is_integer(), rows.is_integer_valued()) {
            (true, _) => Self::Exact,
            (false, true) => Self::IntegerValued,
            (false, false) => Self::Rounded,
        }
    }
}

/// B within four roundings. Dividing first keeps every term in range if B is, and B is at least 1,
/// so a term that underflows is far below one rounding.
fn approximate_bound(radius: f64, threshold: f64, margin: f64) -> f64 {
    (radius / margin).powi(2) + 2.0 * (threshold / margin / margin)
}

/// A lower bound on B, from a lower bound on D and an upper bound on M. Infinite if `margin` is 0.
pub fn lower_mistake_bound(radius: f64, threshold: f64, margin: f64) -> f64 {
    match margin > 0.0 {
        true => round_down(approximate_bound(radius, threshold, margin), 2).max(0.0),
        false => f64::INFINITY,
    }
}

/// An upper bound on B and on any run's mistakes, from an upper bound on D and a lower bound on M.
///
/// Updates that round make at most B/(1 - 5·2^-53·B) mistakes, as docs/theory.md proves.
/// Integer-valued updates are exact if |w| <= (D² + 2t)/M = B·M stays below 2^53.
pub fn upper_mistake_bound(radius: f64, threshold: f64, margin: f64, updates: Updates) -> f64 {
    let bound = round_up(approximate_bound(radius, threshold, margin), 2);
    let max_norm = round_up(bound * margin, 1);
    if updates == Updates::Exact
        || updates == Updates::IntegerValued && max_norm < EXACT_INTEGER_LIMIT
    {
        return bound;
    }
    let denominator = round_down(1.0 - round_up(5.0 * bound / EXACT_INTEGER_LIMIT, 1), 1);
    round_up(bound / denominator.max(0.0), 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_scale_overflows_a_bound_that_is_in_range() {
        for scale in [1e-150, 1.0, 1e103, 1e153] {
            let (radius, threshold) = (3.0 * scale, 96.0 * scale * scale);
            let upper = upper_mistake_bound(radius, threshold, scale, Updates::Rounded);
            let lower = lower_mistake_bound(radius, threshold, scale);
            assert!(201.0 - 1e-9 < lower && lower < upper && upper < 201.0 + 1e-9);
        }
    }

    #[test]
    fn only_updates_that_may_round_get_an_allowance() {
        let excess =
            |radius: f64, updates| upper_mistake_bound(radius, 0.0, 1.0, updates) / radius.powi(2);
        assert!(excess(1e6, Updates::IntegerValued) < 1.0 + 1e-14);
        assert!((1.0005..1.0006).contains(&excess(1e6, Updates::Rounded)));
        assert!(excess(1e9, Updates::Exact) < 1.0 + 1e-14);
        assert_eq!(excess(1e9, Updates::IntegerValued), f64::INFINITY);
    }

    #[test]
    fn without_a_margin_there_is_no_bound() {
        for updates in [Updates::Exact, Updates::Rounded] {
            assert_eq!(upper_mistake_bound(0.0, 0.0, 0.0, updates), f64::INFINITY);
        }
        assert_eq!(lower_mistake_bound(1.0, 0.0, 0.0), f64::INFINITY);
        assert_eq!(lower_mistake_bound(1.0, 0.0, f64::INFINITY), 0.0);
    }
}
