//! The multiclass perceptron (Duda and Hart, 1973; Crammer and Singer, 2003).
//!
//! A row's *rival* is the other class with the maximum score, and on a tie the lowest. Its vector z
//! has (x, 1) in the block of its label and -(x, 1) in the block of the rival.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Candidates, Learner, ScoredLearner};
use crate::data::{RowSelection, Rows};
use crate::model::{ClassWeights, ModelWeights, ScoredBlock, ScoredRow};
use crate::numeric::{DyadicExt, ExactSum, is_at_most_zero};
use crate::runtime::{Context, Result};
use crate::screening::{Screener, TrainingProblem, WeightsRef};
use crate::train::Settings;

pub struct MulticlassLearner<'a> {
    pub screener: Screener<'a>,
    pub weights: &'a mut ClassWeights,
    error_bound: f64,
    /// Dense rows are scored in blocks while none is screened out, and others one at a time.
    allows_blocks: bool,
    block: ScoredBlock,
    scored_row: ScoredRow,
    /// The row last scored while the weights are unchanged, and whether `block` has its scores.
    last_scored: Option<(usize, bool)>,
    steps: [(usize, f64); 2],
}

impl<'a> MulticlassLearner<'a> {
    /// `settings.classes` must be set.
    pub fn new(
        rows: Rows<'a>,
        weights: &'a mut ClassWeights,
        settings: &Settings<'a>,
        context: Context<'a>,
    ) -> Result<Self> {
        let screener = Screener::new(settings.create_problem(rows, context)?);
        assert_eq!(screener.problem.vector_count(), weights.class_count);
        Ok(Self {
            error_bound: weights.error_bound(&rows, &screener.problem.slack),
            screener,
            weights,
            scored_row: ScoredRow::default(),
            // A block of longer rows would need a fallible allocation.
            allows_blocks: !rows.is_sparse() && rows.len() > 2 && rows.dim() <= 1 << 15,
            block: ScoredBlock::default(),
            last_scored: None,
            steps: [(0, 0.0); 2],
        })
    }

    /// Adds `factor` times the prepared update to `values`, which have the weights' layout.
    #[inline(always)]
    pub fn accumulate_update(&self, factor: f64, values: &mut Vec<f64>) -> Result<()> {
        let update = (self.rows(), &self.scored_row, &self.steps[..]);
        self.weights.accumulate_row(update, factor, values)
    }

    /// The rounded score of `row`. Prefetches the row `upcoming`.
    #[inline(always)]
    fn score_row(&mut self, row: usize, upcoming: usize) -> f64 {
        let (problem, scored) = (&self.screener.problem, &mut self.scored_row);
        self.last_scored = Some((row, false));
        let (rows, label) = (&problem.rows, problem.class_of(row));
        let margin = (self.weights).compute_margin(rows, [row, upcoming], label, scored);
        margin + problem.slack.score_term(row)
    }

    /// The index in `rows` and the rounded score of the first candidate.
    #[inline(always)]
    fn score_next_candidate(&mut self, rows: RowSelection) -> Result<Option<(usize, f64)>> {
        if self.allows_blocks && self.screener.region().is_none() && !rows.is_empty() {
            return Ok(Some((0, self.score_from_block(rows)?)));
        }
        self.block.clear();
        let weights = WeightsRef::Multiclass(self.weights);
        let found = self.screener.find_candidate(&rows, weights, 0.0)?;
        Ok(found.map(|(index, _)| {
            let upcoming = if index == 0 { 3 } else { index };
            let upcoming = rows.get(upcoming.min(rows.len() - 1));
            (index, self.score_row(rows.get(index), upcoming))
        }))
    }

    /// The rounded score of the first of `rows`.
    #[inline(always)]
    fn score_from_block(&mut self, rows: RowSelection) -> Result<f64> {
        let row = rows.get(0);
        self.last_scored = Some((row, true));
        loop {
            let problem = &self.screener.problem;
            if let Some(margin) = self.block.take_margin(row) {
                return Ok(margin + problem.slack.score_term(row));
            }
            let get_label = |row| problem.class_of(row);
            let len = self
                .block
                .fill(self.weights, &problem.rows, rows.clone(), get_label);
            self.screener.cost_model.counters.scanned_slots += len as u64;
            self.screener.poll_cancellation(len)?;
        }
    }

    #[cold]
    fn exact_score(&self, row: usize) -> ExactSum {
        let (problem, label) = (self.problem(), self.problem().class_of(row));
        let mut score = self.weights.exact_margin(&problem.rows, row, label);
        problem.slack.add_exact_term(row, &mut score);
        score
    }
}

impl Learner for MulticlassLearner<'_> {
    #[inline(always)]
    fn rows(&self) -> &Rows<'_> {
        &self.screener.problem.rows
    }

    fn find_mistake(&mut self, rows: RowSelection) -> Result<Option<usize>> {
        let mut from = 0;
        while let Some((index, score)) = self.score_next_candidate(rows.slice(from..rows.len()))? {
            if self.is_mistake(rows.get(from + index), score) {
                return Ok(Some(from + index));
            }
            from += index + 1;
        }
        Ok(None)
    }

    fn prepare_update(&mut self, row: usize) -> Result<()> {
        if self.last_scored == Some((row, true)) {
            let (rows, scored) = (&self.screener.problem.rows, &mut self.scored_row);
            self.weights
                .unpack_row(rows.matrix(), [rows.matrix_index(row); 2], scored);
            let scores = self.block.get_last_scores(self.weights);
            scores.clone_into(&mut scored.scores);
        } else if self.last_scored != Some((row, false)) {
            self.score_row(row, row);
        }
        let (problem, scored) = (&self.screener.problem, &mut self.scored_row);
        let (label, step) = (problem.class_of(row), problem.sample_weight(row));
        let (matrix, error) = (problem.rows.matrix(), self.error_bound);
        let rival = (self.weights).exact_argmax(matrix, scored, Some(label), error);
        self.steps = [(label, step), (rival, -step)];
        self.weights.allocate_lines(scored)
    }

    fn update_steps(&self, _row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.steps.into_iter()
    }

    fn apply_update(&mut self, row: usize) -> Result<()> {
        let (screener, weights) = (&mut self.screener, &mut *self.weights);
        weights.add_row(&screener.problem.rows, &self.scored_row, &self.steps)?;
        let classes = self.steps.map(|(class, _)| class);
        screener.apply_update(row, WeightsRef::Multiclass(weights), &classes)?;
        self.error_bound = weights.error_bound(&screener.problem.rows, &screener.problem.slack);
        self.block.refresh(weights, classes);
        self.last_scored = None;
        Ok(())
    }

    fn end_pass(&mut self) -> Result<()> {
        self.screener
            .review_if_due(WeightsRef::Multiclass(self.weights))
    }

    fn compute_loss(&self, row: usize) -> f64 {
        let w = |class, j| self.weights.flat.floats()[self.weights.flat_index(class, j)];
        let ([(label, _), (rival, _)], rows) = (self.steps, self.rows());
        self.problem().threshold - rows.ordered_sum(row, |j, x| x * (w(label, j) - w(rival, j)))
    }
}

impl ScoredLearner for MulticlassLearner<'_> {
    fn problem(&self) -> &TrainingProblem<'_> {
        &self.screener.problem
    }

    fn error_bound(&self) -> f64 {
        self.error_bound
    }

    fn max_abs_score(&self) -> f64 {
        let problem = &self.screener.problem;
        2.0 * self.weights.flat.norm_bound() * problem.rows.radius() + problem.slack.max_term
    }

    fn score_candidates(&mut self, mut rows: Range<usize>, out: &mut Candidates) -> Result<()> {
        out.rows.clear();
        out.scores.clear();
        while let Some(found) = self.score_next_candidate(RowSelection::Range(rows.clone()))? {
            out.rows.push((rows.start + found.0) as u32);
            out.scores.push(found.1);
            rows.start += found.0 + 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn is_mistake(&self, row: usize, score: f64) -> bool {
        is_at_most_zero(score - self.problem().threshold, self.error_bound)
            .unwrap_or_else(|| self.exact_score(row).is_at_most(self.problem().threshold))
    }

    fn compare_keys(&self, gain: f64, pairs: [(usize, f64); 2]) -> Ordering {
        let compute_key =
            |(row, priority)| self.exact_score(row).to_exact().mul_add(gain, priority);
        compute_key(pairs[0]).cmp(&compute_key(pairs[1]))
    }

    fn to_model(&self) -> Result<ModelWeights> {
        let flat = self.weights.flat.try_clone()?;
        self.weights.with_values(flat).map(ModelWeights::Multiclass)
    }
}
