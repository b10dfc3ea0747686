//! What the drivers share: the best verified bounds, and the stage runner.

use super::Margin;
use crate::certify::{Combination, Infeasibility, LowerBound, UpperBound};
use crate::runtime::Result;

/// The best verified bounds on the margin M so far.
pub struct MarginBounds {
    /// `None` until the rows are known to be separable.
    pub lower: Option<LowerBound>,
    pub upper: UpperBound,
    /// It proves M = 0, whatever `upper` is.
    pub infeasibility: Option<Infeasibility>,
    /// The coefficients of `infeasibility`, or else an unverified estimate of the optimal ones.
    pub support: Combination,
}

impl MarginBounds {
    /// Trivial bounds, unless the rows are infeasible.
    pub fn new(infeasibility: Option<Infeasibility>) -> Self {
        let combination = infeasibility.as_ref().map(Infeasibility::combination);
        Self {
            lower: None,
            upper: UpperBound::infinite(),
            support: combination.cloned().unwrap_or_default(),
            infeasibility,
        }
    }

    pub fn lower_value(&self) -> f64 {
        self.lower.as_ref().map_or(0.0, LowerBound::value)
    }

    /// The weights of the lower bound.
    pub fn weights(&self) -> Option<&[f64]> {
        self.lower.as_ref().map(|bound| &bound.weights[..])
    }

    pub fn update_lower(&mut self, bound: Option<LowerBound>) {
        if bound.as_ref().map(LowerBound::value) > self.lower.as_ref().map(LowerBound::value) {
            self.lower = bound;
        }
    }

    pub fn update_upper(&mut self, bound: UpperBound) {
        if bound.value() < self.upper.value() {
            self.upper = bound;
        }
    }

    /// Whether the rows are known to be separable, or known not to be.
    pub fn is_decided(&self) -> bool {
        self.lower.is_some() || self.infeasibility.is_some()
    }

    /// Whether (upper - lower)/lower is within `tolerance`, or the rows are infeasible.
    pub fn is_converged(&self, tolerance: f64) -> bool {
        self.infeasibility.is_some() || self.upper.value() <= self.lower_value() * (1.0 + tolerance)
    }

    pub fn into_margin(self) -> Margin {
        let lower = self.lower_value();
        let (upper, combination) = match self.infeasibility {
            Some(_) => (0.0, self.support),
            None => (self.upper.value(), self.upper.combination),
        };
        Margin {
            lower,
            upper,
            weights: self.lower.map(|bound| bound.weights),
            representable: true,
            combination,
            total_shortfall: 0.0,
        }
    }
}

/// One method of a driver. It runs a solver and passes the candidate to `certify`.
pub type Stage<D> = fn(&mut D) -> Result<()>;

/// Runs a fallback chain of stages, ordered from the cheapest, until `is_finished`.
pub fn run_stages<D>(driver: &mut D, is_finished: fn(&D) -> bool, all: &[Stage<D>]) -> Result<()> {
    for stage in all {
        if !is_finished(driver) {
            stage(driver)?;
        }
    }
    Ok(())
}
