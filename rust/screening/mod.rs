//! Screening: proving most rows correct without scoring them from X.
//!
//! A *mistake* is a row whose score is at most the threshold, and a *candidate* is a row that a
//! method cannot prove correct. `Screener` runs one method at a time, chosen by `CostModel`. The
//! choice affects only the running time.

mod cost_model;
mod gram;
mod int16;
mod int8_filter;
mod int8_rows;
mod row_cache;
mod safe_region;
mod screener;
mod sparse;
#[cfg(test)]
mod tests;
mod validation;

use std::ops::Range;
use std::sync::Arc;

use crate::data::{Classes, Rows};
use crate::model::Slack;
use crate::runtime::Context;
pub use int16::Int16Copy;
use safe_region::SafeRegion;
pub use screener::{Screener, WeightsRef, find_slot};
pub use validation::{UpdateLog, ValidationReport};

/// The memory limit of one method.
const SCRATCH_BYTES: usize = 56 << 20;

/// A candidate's index in the selection, and its rounded score if known.
type Candidate = (usize, Option<f64>);
/// The score of a candidate that a bound proves to be a mistake.
const PROVED_MISTAKE: f64 = f64::NEG_INFINITY;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    /// Scores every row from X.
    Plain,
    SafeRegion,
    Gram,
    Sparse,
    Int16,
}

/// Everything that a screening method reads, except the weights.
pub struct TrainingProblem<'a> {
    pub rows: Rows<'a>,
    pub threshold: f64,
    pub slack: Slack,
    pub classes: Option<Classes<'a>>,
    /// Indexed by `Rows::id`.
    pub sample_weights: Option<&'a [f64]>,
    /// Prevents setting up a method too late to amortize it.
    pub max_passes: Option<u64>,
    /// Whether every pass has the same order, or each a new one. Greedy orders have no passes.
    pub is_cyclic: bool,
    pub is_reshuffled: bool,
    pub tuning: Tuning,
    pub context: Context<'a>,
}

impl TrainingProblem<'_> {
    /// The number of weight vectors: one per class, or one for a binary problem.
    pub fn vector_count(&self) -> usize {
        self.classes.map_or(1, |(_, count)| count)
    }

    pub fn has_passes(&self) -> bool {
        self.is_cyclic || self.is_reshuffled
    }

    #[inline(always)]
    pub fn class_of(&self, row: usize) -> usize {
        self.classes
            .map_or(0, |(labels, _)| labels[self.rows.id(row)] as usize)
    }

    #[inline(always)]
    pub fn sample_weight(&self, row: usize) -> f64 {
        self.sample_weights
            .map_or(1.0, |all| all[self.rows.id(row)])
    }
}

/// Parameters that affect only the running time. Tests lower them to reach each path on small inputs.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// Overrides the cost model wherever this method is valid.
    pub forced_method: Option<Method>,
    pub max_int8_rows: usize,
    pub max_sparse_bytes: usize,
    pub min_shift_dim: usize,
    /// Speculation needs rows of this dimension, and this many values in the active set.
    pub min_speculation_dim: usize,
    pub min_speculation_values: usize,
    /// The cutoff is this multiple of the maximum margin among the last `history_len` updates.
    pub cutoff_factor: f32,
    pub history_len: usize,
    pub max_batch_passes: u64,
    pub log_bytes: usize,
    pub validation_tile_rows: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            forced_method: None,
            max_int8_rows: usize::MAX,
            max_sparse_bytes: usize::MAX,
            min_shift_dim: 64,
            min_speculation_dim: 96,
            min_speculation_values: 1 << 20,
            cutoff_factor: 1.4,
            history_len: 4096,
            max_batch_passes: 64,
            log_bytes: 3 << 20,
            validation_tile_rows: 2048,
        }
    }
}

/// A validation shares the int8 rows and margins with the run, and ends before they change.
fn get_exclusive<T: ?Sized>(shared: &mut Arc<T>) -> &mut T {
    Arc::get_mut(shared).expect("no validation is running")
}

/// The first candidate in `rows`. `test` returns the bit masks of the correct rows and of the
/// mistakes in a panel of sixteen.
#[inline(always)]
fn scan_panels(rows: Range<usize>, test: impl Fn(usize) -> [u64; 2]) -> Option<Candidate> {
    let mut lane_mask = u16::MAX << (rows.start % 16);
    for panel in rows.start / 16..rows.end.div_ceil(16) {
        let [correct, mistakes] = test(panel);
        if let Some(lane) = (!correct as u16 & lane_mask).lowest_one() {
            let row = 16 * panel + lane as usize;
            let score = (mistakes >> lane & 1 == 1).then_some(PROVED_MISTAKE);
            return (row < rows.end).then(|| (row - rows.start, score));
        }
        lane_mask = u16::MAX;
    }
    None
}
