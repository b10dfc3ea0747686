//! Gram matrix caching, as in the dual perceptron (Aizerman, Braverman and Rozonoer, 1964): with few
//! rows, an update adjusts every score without a dot product.
//!
//! Each row's z·w - t is stored as an integer number of units. An update by z' adds the cached and
//! rounded products step·z·z' to these scores, with an error of half a unit. `refresh_scores` checks
//! that a dot product and the rounding of w each add under an eighth. So after m updates
//!
//! ```text
//! |score - (z·w - t)/unit|  <  1 + m.
//! ```
//!
//! Scores start clamped to ±2^30 and change by at most 2^29 before the next refresh, so a clamped
//! score never changes sign.

use std::ops::Range;

use fearless_simd::{Level, i32x16, prelude::*};

use super::{Candidate, PROVED_MISTAKE, TrainingProblem, scan_panels};
use crate::data::{RowSelection, Rows};
use crate::model::{Weights, fixed_point::CacheLine};
use crate::numeric::gemm::ROUNDER;
use crate::numeric::rounding_error;
use crate::runtime::simd;
use crate::vectorised;

/// The products of this many rows take 16 MiB.
pub const MAX_ROWS: usize = 2048;
pub const REFRESH_INTERVAL: i32 = 512;
/// The number of units in the maximum step·z·z'.
const UNITS_PER_PRODUCT: f64 = (1 << 20) as f64;
const MAX_SCORE: f64 = (1 << 30) as f64;

pub struct GramCache {
    level: Level,
    max_step: f64,
    slack: f64,
    unit: f64,
    scores: Vec<CacheLine>,
    /// For each row that has been updated, step·z·z' with every row.
    products: Vec<Vec<CacheLine>>,
    error_bound: i32,
}

impl GramCache {
    pub fn new(problem: &TrainingProblem) -> Self {
        let (rows, slack) = (&problem.rows, problem.slack.value);
        let max_step = (0..rows.len()).fold(0.0, |max, row| problem.sample_weight(row).max(max));
        Self {
            level: simd::active_level(),
            max_step,
            slack,
            unit: (rows.radius().powi(2) + slack) * max_step / UNITS_PER_PRODUCT,
            scores: Vec::new(),
            products: vec![Vec::new(); rows.len()],
            error_bound: 0,
        }
    }

    /// Each row's (z·w - offset)·factor as an integer, in panels of sixteen.
    fn quantize_scores(
        rows: &Rows,
        w: &[f64],
        offset: impl Fn(usize) -> f64,
        factor: f64,
    ) -> Vec<CacheLine> {
        let mut scores = vec![0.0; rows.len().next_multiple_of(16)];
        rows.compute_scores(RowSelection::Range(0..rows.len()), w, &mut scores);
        for (row, score) in scores.iter_mut().enumerate() {
            *score = ((*score - offset(row)) * factor).clamp(-MAX_SCORE, MAX_SCORE) + ROUNDER;
        }
        let to_line = |scores: &[f64; 16]| CacheLine(scores.map(|score| score.to_bits() as i32));
        scores.as_chunks().0.iter().map(to_line).collect()
    }

    /// Recomputes the scores, and returns whether their error bound holds.
    pub fn refresh_scores(&mut self, problem: &TrainingProblem, weights: &Weights) -> bool {
        let (rows, slack) = (&problem.rows, &problem.slack);
        let max_growth = f64::from(REFRESH_INTERVAL) * self.max_step * rows.radius();
        let max_score = (weights.norm_bound() + max_growth) * rows.radius() + slack.max_term;
        let is_valid = (1e-200..1e200).contains(&self.unit)
            && (1e-100..1e100).contains(&self.max_step)
            && rounding_error(max_score, rows.dim(), false) < self.unit / 8.0;
        if is_valid {
            let (w, factor) = (weights.floats(), self.unit.recip());
            let offset = |row| problem.threshold - slack.score_term(row);
            self.scores = Self::quantize_scores(rows, w, offset, factor);
            self.error_bound = 1;
        }
        is_valid
    }

    #[cold]
    fn cache_products(&mut self, rows: &Rows, row: usize, step: f64) {
        let mut z = vec![0.0; rows.dim()];
        rows.read_rows(RowSelection::Range(row..row + 1), &mut z, rows.dim());
        let offset = |other| if other == row { -self.slack } else { 0.0 };
        self.products[row] = Self::quantize_scores(rows, &z, offset, step / self.unit);
    }

    /// Returns false once `refresh_scores` is due.
    #[inline(always)]
    pub fn apply_update(&mut self, rows: &Rows, row: usize, step: f64) -> bool {
        if self.products[row].is_empty() {
            self.cache_products(rows, row, step);
        }
        let (scores, products) = (&mut self.scores[..], &self.products[row][..]);
        vectorised!(self.level, simd => {
            for (scores, products) in scores.iter_mut().zip(products) {
                let products = i32x16::simd_from(simd, products.0);
                scores.0 = (i32x16::simd_from(simd, scores.0) + products).into();
            }
        });
        self.error_bound += 1;
        self.error_bound <= REFRESH_INTERVAL
    }

    pub fn append_candidates(&self, rows: Range<usize>, out: &mut Vec<u32>) {
        vectorised!(self.level, simd => for panel in rows.start / 16..rows.end.div_ceil(16) {
            let mut mask = i32x16::simd_from(simd, self.scores[panel].0).simd_lt(self.error_bound).to_bitmask();
            while let Some(row) = mask.lowest_one().map(|lane| 16 * panel + lane as usize) {
                rows.contains(&row).then(|| out.push(row as u32));
                mask &= mask - 1;
            }
        })
    }

    #[inline(always)]
    pub fn find_candidate(&self, rows: RowSelection) -> Option<Candidate> {
        let error_bound = self.error_bound;
        let RowSelection::Range(rows) = rows else {
            let scores = rows.iter().map(|row| self.scores[row / 16].0[row % 16]);
            let (index, score) = scores.enumerate().find(|&(_, score)| score < error_bound)?;
            return Some((index, (score <= -error_bound).then_some(PROVED_MISTAKE)));
        };
        vectorised!(self.level, simd => scan_panels(rows, #[inline(always)] |panel| {
            let scores = i32x16::simd_from(simd, self.scores[panel].0);
            [scores.simd_ge(error_bound).to_bitmask(), scores.simd_le(-error_bound).to_bitmask()]
        }))
    }
}
