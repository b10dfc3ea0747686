//! Verified results. Their constructors are private to `certify`, so no solver can produce one.
//! A driver may rewrite their vectors in other coordinates, which leaves the value unchanged.

use super::Combination;
use crate::numeric::{round_down, round_up};

/// A verified `value` <= M, and the primal weights that attain it.
#[derive(Clone)]
pub struct LowerBound {
    pub(super) value: f64,
    pub weights: Vec<f64>,
}

/// A verified `value` >= M, and the dual coefficients that attain it.
#[derive(Clone)]
pub struct UpperBound {
    pub(super) value: f64,
    pub combination: Combination,
}

/// A Farkas certificate: some convex combination of these rows is verified to be exactly zero, so
/// no separator exists. The stored coefficients are that combination's, rounded.
#[derive(Clone)]
pub struct Infeasibility(pub(super) Combination);

impl LowerBound {
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Weakens the bound by one rounding error.
    pub fn round_down(&mut self) {
        self.value = round_down(self.value, 1).max(0.0);
    }
}

impl UpperBound {
    pub fn infinite() -> Self {
        Self::new(f64::INFINITY, Combination::default())
    }

    pub(super) fn new(value: f64, combination: Combination) -> Self {
        Self { value, combination }
    }

    pub fn value(&self) -> f64 {
        self.value
    }

    /// Weakens the bound by one rounding error.
    pub fn round_up(&mut self) {
        self.value = round_up(self.value, 1);
    }
}

impl Infeasibility {
    pub fn combination(&self) -> &Combination {
        &self.0
    }

    /// Extends a certificate for a subset to all rows. Row i of the subset is row `row_index(i)`.
    pub fn map_rows(self, row_index: impl Fn(u32) -> u32) -> Self {
        Self(self.0.map_rows(row_index))
    }
}
