//! Certificates in a kernel's feature space.
//!
//! Any dual coefficients a > 0 give w = Σ a·z, and by weak duality min z·w / |w| <= M <= |w| / Σ a,
//! where |w|² = Σ a·(z·w). So intervals around the scores z·w prove both bounds.

mod duplicates;
mod infeasibility;
#[cfg(test)]
pub mod tests;
mod vectors;

pub use duplicates::DistinctRows;
pub use infeasibility::{certify_exactly, certify_monomials};
pub use vectors::{FeatureVectors, Terms};

use super::sqrt_ratio;
use crate::data::find_longest_row;
use crate::kernel::Kernel;
use crate::numeric::{DoubleDouble, Dyadic, DyadicExt, round_down, round_up};
use crate::runtime::allocation::try_collect;
use crate::runtime::{Context, Result, WorkBudget, ok_within_budget};

/// Verified bounds on the margin M, and the dual coefficients that attain both.
pub struct KernelBounds {
    lower: f64,
    upper: f64,
    /// An upper bound on |w|.
    pub norm: f64,
    pub terms: Vec<(u32, DoubleDouble)>,
}

impl KernelBounds {
    pub const TRIVIAL: Self = Self {
        lower: 0.0,
        upper: f64::INFINITY,
        norm: f64::INFINITY,
        terms: Vec::new(),
    };

    /// `scores` has an interval around each z·w. The last rounding of each bound has 2^-53 to
    /// spare, which covers the rounding in `FeatureVectors::get_slack`.
    fn from_scores(terms: &Terms, scores: &[(f64, f64)]) -> Self {
        let (mut square, mut abs_sum, mut total) = (0.0, 0.0, 0.0);
        for (vector, a) in terms {
            let product = a.high * scores[*vector as usize].1;
            (square, abs_sum, total) = (square + product, abs_sum + product.abs(), total + a.high);
        }
        let roundings = terms.len() + 2;
        let error = roundings as f64 * (f64::EPSILON * abs_sum + 1e-320);
        let norm = round_up(round_up(square + error, 2).sqrt(), 1);
        let min_score = scores.iter().fold(f64::INFINITY, |min, s| min.min(s.0));
        Self {
            lower: round_down(min_score / norm, 1).max(0.0),
            upper: round_up(norm / round_down(total, roundings), 1),
            norm,
            terms: terms.to_vec(),
        }
    }

    /// Returns (lower, upper), with lower <= M <= upper.
    pub fn interval(&self) -> (f64, f64) {
        (self.lower, self.upper)
    }

    /// Whether lower > 0 and (upper - lower)/upper <= `max_gap`.
    pub fn is_converged(&self, max_gap: f64) -> bool {
        self.lower > 0.0 && self.lower >= self.upper * (1.0 - max_gap)
    }
}

/// Returns the bounds that `terms` prove. If float64 leaves a relative gap above `max_gap`, the
/// scores that determine them are recomputed in double-double, as far as `budget` allows.
pub fn certify_bounds(
    vectors: &FeatureVectors,
    terms: &Terms,
    max_gap: f64,
    budget: &WorkBudget,
) -> Result<KernelBounds> {
    let is_valid = |&(vector, a): &(u32, DoubleDouble)| {
        (vector as usize) < vectors.count()
            && a.high * vectors.get_norm(vector) > 1e-290
            && a.high + a.low == a.high
    };
    if terms.is_empty() || !terms.iter().all(is_valid) || !terms.is_sorted_by(|a, b| a.0 < b.0) {
        return Ok(KernelBounds::TRIVIAL);
    }
    // Directed rounding also turns an overflow into the widest interval.
    let to_interval = |(score, error): (f64, f64)| {
        let error = error + 4.0 * f64::EPSILON * score.abs();
        (round_down(score - error, 1), round_up(score + error, 1))
    };
    let (values, errors) = vectors.compute_scores(terms, None, true, budget.context)?;
    let intervals = values.into_iter().zip(errors).map(to_interval);
    let mut scores = try_collect(intervals, "the scores")?;
    let bounds = KernelBounds::from_scores(terms, &scores);
    if bounds.is_converged(max_gap) {
        return Ok(bounds);
    }
    let min_high = scores.iter().fold(f64::INFINITY, |min, s| min.min(s.1));
    let support: Vec<u32> = terms.iter().map(|term| term.0).collect();
    let may_be_min = |vector: u32| min_high > 0.0 && scores[vector as usize].0 < min_high;
    let is_critical = |vector: &u32| may_be_min(*vector) || support.binary_search(vector).is_ok();
    let critical = Vec::from_iter((0..vectors.count() as u32).filter(is_critical));
    for selected in [critical, support] {
        if let Some(refined) = ok_within_budget(vectors.refine_scores(terms, &selected, budget))? {
            for (vector, score) in selected.into_iter().zip(refined) {
                let (old, new) = (scores[vector as usize], to_interval(score));
                scores[vector as usize] = (old.0.max(new.0), old.1.min(new.1));
            }
            break;
        }
    }
    Ok(KernelBounds::from_scores(terms, &scores))
}

/// Returns lower and upper bounds on the radius D = max |z|.
pub fn certify_radius(vectors: &FeatureVectors, context: &Context) -> Result<(f64, f64)> {
    let diagonal = match vectors.kernel() {
        Kernel::Rbf { .. } => Dyadic::one(),
        Kernel::Polynomial {
            degree,
            gamma,
            coef0,
        } => {
            let (_, square) = find_longest_row(vectors.rows(), context)?;
            let square = square.mul_add(1.0, -vectors.bias());
            square.mul_add(gamma, coef0).pow(degree)
        }
    };
    let square = diagonal.mul_add(1.0, vectors.bias());
    let square = square.mul_add(vectors.block_count(), vectors.slack);
    let radius = sqrt_ratio(&square, &Dyadic::one());
    Ok((round_down(radius, 3).max(0.0), round_up(radius, 3)))
}
