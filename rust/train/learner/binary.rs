//! The binary perceptron: one weight vector.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Candidates, Learner, ScoredLearner};
use crate::data::{RowSelection, Rows};
use crate::model::{ModelWeights, Weights};
use crate::numeric::{DyadicExt, is_at_most_zero};
use crate::runtime::{Context, Result};
use crate::screening::{Screener, TrainingProblem, WeightsRef};
use crate::train::Settings;

pub struct BinaryLearner<'a> {
    pub screener: Screener<'a>,
    pub weights: Weights,
    /// Valid for the current weights and slack.
    error_bound: f64,
}

impl<'a> BinaryLearner<'a> {
    pub fn new(
        rows: Rows<'a>,
        weights: Weights,
        settings: &Settings<'a>,
        context: Context<'a>,
    ) -> Result<Self> {
        let screener = Screener::new(settings.create_problem(rows, context)?);
        Ok(Self {
            error_bound: weights.error_bound(&rows, &screener.problem.slack),
            screener,
            weights,
        })
    }

    /// Must follow any direct change to `weights` or the slack.
    #[inline(always)]
    pub fn refresh_error_bound(&mut self) {
        let problem = &self.screener.problem;
        self.error_bound = self.weights.error_bound(&problem.rows, &problem.slack);
    }
}

impl Learner for BinaryLearner<'_> {
    #[inline(always)]
    fn rows(&self) -> &Rows<'_> {
        &self.screener.problem.rows
    }

    fn generation(&self) -> u64 {
        self.screener.generation
    }

    #[inline(always)]
    fn slots(&self) -> RowSelection<'_> {
        self.screener.slots()
    }

    #[inline(always)]
    fn find_mistake(&mut self, slots: RowSelection) -> Result<Option<usize>> {
        // Rounding is monotone: a float above the rounded sum is above the exact sum.
        let limit = self.problem().threshold + self.error_bound;
        let (weights, mut rest) = (WeightsRef::Binary(&self.weights), slots.clone());
        while let Some((index, score)) = self.screener.find_candidate(&rest, weights, limit)? {
            let (row, w) = (self.slots().get(rest.get(index)), self.weights.floats());
            let score = score.unwrap_or_else(|| self.screener.score_row(row, w));
            if self.is_mistake(row, score) {
                return Ok(Some(slots.len() - rest.len() + index));
            }
            rest = rest.slice(index + 1..rest.len());
        }
        Ok(None)
    }

    fn update_steps(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let step = self.problem().sample_weight(row) * self.rows().label(row);
        std::iter::once((0, step))
    }

    #[inline(always)]
    fn apply_update(&mut self, row: usize) -> Result<()> {
        self.screener.add_row(&mut self.weights, row)?;
        self.screener
            .apply_update(row, WeightsRef::Binary(&self.weights), &[0])?;
        self.refresh_error_bound();
        Ok(())
    }

    #[inline(always)]
    fn end_pass(&mut self) -> Result<()> {
        self.screener
            .review_if_due(WeightsRef::Binary(&self.weights))
    }

    fn compute_loss(&self, row: usize) -> f64 {
        let w = self.weights.floats();
        self.problem().threshold - self.rows().ordered_sum(row, |j, z| z * w[j])
    }
}

impl ScoredLearner for BinaryLearner<'_> {
    fn problem(&self) -> &TrainingProblem<'_> {
        &self.screener.problem
    }

    fn error_bound(&self) -> f64 {
        self.error_bound
    }

    fn max_abs_score(&self) -> f64 {
        self.weights.norm_bound() * self.rows().radius() + self.screener.problem.slack.max_term
    }

    fn score_candidates(&mut self, range: Range<usize>, out: &mut Candidates) -> Result<()> {
        let w = self.weights.floats();
        let limit = self.problem().threshold + self.error_bound;
        out.start = range.start;
        let buffer = &mut out.rows;
        let selection = self.screener.list_candidates(range, w, limit, buffer);
        let TrainingProblem { rows, slack, .. } = self.problem();
        let (scores, context) = (&mut out.scores, &self.problem().context);
        scores.resize(selection.len(), 0.0);
        match selection.len() * rows.row_length() <= 1 << 20 {
            true => rows.compute_scores(selection.clone(), w, scores),
            false => rows.map_scores(selection.clone(), w, scores, |_, score| score, context)?,
        }
        if slack.value > 0.0 {
            let scored_rows = scores.iter_mut().zip(selection.iter());
            scored_rows.for_each(|(score, row)| *score += slack.score_term(row));
        }
        self.screener.poll_cancellation(selection.len())
    }

    #[inline(always)]
    fn is_mistake(&self, row: usize, score: f64) -> bool {
        let TrainingProblem { rows, slack, .. } = self.problem();
        let (weights, threshold) = (&self.weights, self.problem().threshold);
        is_at_most_zero(score - threshold, self.error_bound)
            .unwrap_or_else(|| weights.is_mistake_exact(rows, row, threshold, slack))
    }

    fn compare_keys(&self, gain: f64, pairs: [(usize, f64); 2]) -> Ordering {
        let compute_key = |(row, priority)| {
            let mut score = self.weights.exact_score(self.rows(), row);
            self.problem().slack.add_exact_term(row, &mut score);
            score.to_exact().mul_add(gain, priority)
        };
        compute_key(pairs[0]).cmp(&compute_key(pairs[1]))
    }

    fn to_model(&self) -> Result<ModelWeights> {
        self.weights.try_clone().map(ModelWeights::Binary)
    }
}
