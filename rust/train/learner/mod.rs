//! The interface between the rule and the weights under training.
//!
//! The rule is the same whether a row's vector z is y·(x, 1), a pair of classes or a point in a
//! kernel's feature space, with or without slack. A row's *score* is z·w in that space, and the row
//! is a *mistake* if its score is at most the threshold.

mod binary;
mod kernel;
mod multiclass;

use std::cmp::Ordering;
use std::ops::Range;

use crate::data::{RowSelection, Rows};
use crate::model::ModelWeights;
use crate::runtime::Result;
use crate::screening::TrainingProblem;
pub use binary::BinaryLearner;
pub use kernel::KernelLearner;
pub use multiclass::MulticlassLearner;

/// The operations that the orders with passes need.
///
/// The rows that are not screened out are numbered as *slots*, in row order. The numbering is valid
/// until `generation` changes, which only `apply_update` and `end_pass` can cause.
pub trait Learner {
    fn rows(&self) -> &Rows<'_>;

    fn generation(&self) -> u64 {
        0
    }

    /// Each slot's row.
    fn slots(&self) -> RowSelection<'_> {
        RowSelection::Range(0..self.rows().len())
    }

    /// The index in `slots` of the first mistake, decided exactly.
    fn find_mistake(&mut self, slots: RowSelection) -> Result<Option<usize>>;

    /// Determines the update for `row`, where it depends on the weights.
    fn prepare_update(&mut self, _row: usize) -> Result<()> {
        Ok(())
    }

    /// The prepared update, as pairs of a class and the multiple of (x, 1) added to its weights. A
    /// binary problem uses class 0.
    fn update_steps(&self, row: usize) -> impl Iterator<Item = (usize, f64)>;

    fn apply_update(&mut self, row: usize) -> Result<()>;

    fn end_pass(&mut self) -> Result<()> {
        Ok(())
    }

    /// `threshold - score` for the prepared row, rounded identically on every layout and CPU.
    fn compute_loss(&self, _row: usize) -> f64 {
        0.0
    }
}

/// The rows of a range that are not screened out, in order, and their rounded scores.
#[derive(Default)]
pub struct Candidates {
    /// Empty if the candidates are the consecutive rows from `start`.
    rows: Vec<u32>,
    start: usize,
    pub scores: Vec<f64>,
}

impl Candidates {
    #[inline(always)]
    pub fn get_row(&self, index: usize) -> usize {
        let listed = self.rows.get(index);
        listed.map_or(self.start + index, |&row| row as usize)
    }
}

/// The additional operations for orders that compare mistakes.
pub trait ScoredLearner: Learner {
    fn problem(&self) -> &TrainingProblem<'_>;

    /// An upper bound on the error of any rounded score.
    fn error_bound(&self) -> f64;

    /// An upper bound on every |score|.
    fn max_abs_score(&self) -> f64;

    /// Replaces `out` with the candidates among `rows`.
    fn score_candidates(&mut self, rows: Range<usize>, out: &mut Candidates) -> Result<()>;

    /// Decides exactly, given any rounded `score` of the row.
    fn is_mistake(&self, row: usize, score: f64) -> bool;

    /// Compares the exact gain·score + priority of two (row, priority) pairs.
    fn compare_keys(&self, gain: f64, pairs: [(usize, f64); 2]) -> Ordering;

    fn to_model(&self) -> Result<ModelWeights>;
}
