//! Int16 quantization of dense rows: every row is scored, at two bytes per coordinate. It suits runs
//! with too many mistakes for safe screening. `model/fixed_point.rs` has the error bound.

use std::ops::Range;

use fearless_simd::{Level, prelude::*};

use super::{Candidate, SCRATCH_BYTES, TrainingProblem, scan_panels};
use crate::data::Rows;
use crate::model::Weights;
use crate::model::fixed_point::{FixedPointRows, FixedPointWeights, LANES, MAX_DIM};
use crate::runtime::{allocation::check_allocation, simd};
use crate::vectorised;

pub struct Int16Copy {
    level: Level,
    rows: FixedPointRows,
    weights: FixedPointWeights,
}

impl Int16Copy {
    pub fn is_feasible(rows: &Rows) -> bool {
        let bytes = FixedPointRows::estimate_bytes(rows.len(), rows.dim());
        !rows.is_sparse() && rows.dim() <= MAX_DIM / 4 && bytes <= SCRATCH_BYTES / 2
    }

    /// `None` if the allocation would fail.
    pub fn new(problem: &TrainingProblem, weights: &Weights) -> Option<Self> {
        let (rows, slack) = (&problem.rows, &problem.slack);
        let bytes = FixedPointRows::estimate_bytes(rows.len() + 4 * LANES, rows.dim());
        check_allocation::<u8>(bytes, "a copy").ok()?;
        let mut copy = Self {
            level: simd::active_level(),
            rows: FixedPointRows::new(rows, 0..rows.len(), problem.threshold, slack),
            weights: FixedPointWeights::default(),
        };
        copy.quantize_weights(rows, weights);
        Some(copy)
    }

    #[inline(always)]
    fn quantize_weights(&mut self, rows: &Rows, weights: &Weights) {
        let (w, norm, radius) = (weights.padded(), weights.norm_bound(), rows.radius());
        vectorised!(self.level, simd => self.weights.quantize(simd, w, norm, radius));
    }

    #[inline(always)]
    pub fn apply_update(&mut self, problem: &TrainingProblem, row: usize, weights: &Weights) {
        let (rows, threshold, slack) = (&problem.rows, problem.threshold, &problem.slack);
        self.quantize_weights(rows, weights);
        if slack.value > 0.0 {
            self.rows.set_threshold(rows, row, row, threshold, slack);
        }
    }

    #[inline(always)]
    pub fn find_candidate(&self, rows: Range<usize>) -> Option<Candidate> {
        let error_bound = self.rows.error_bound;
        vectorised!(self.level, simd => scan_panels(rows, #[inline(always)] |panel| {
            let [[margins]] = self.rows.compute_margins::<_, 1, 1>(simd, panel, [&self.weights]);
            [margins.simd_gt(error_bound).to_bitmask(), margins.simd_lt(-error_bound).to_bitmask()]
        }))
    }
}
