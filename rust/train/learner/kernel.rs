//! The kernel perceptron in dual form (Aizerman, Braverman and Rozonoer, 1964), with every row's
//! score maintained incrementally.
//!
//! An update adds its kernel column to the scores. An uncached column costs a read of X, so such
//! updates stay *pending* and are applied in a batch, by one matrix product. Until then only the
//! *window*, the next rows to be presented, is scored against them.

use std::cmp::Ordering;
use std::ops::Range;

use crate::data::{RowSelection, Rows};
use crate::kernel::KernelCache;
use crate::kernel::gram::{Block, add_to_outputs};
use crate::model::ModelWeights;
use crate::model::expansion::{ExactEvaluator, ExpansionBuilder, Target, bound_sum_error};
use crate::numeric::{Dyadic, DyadicExt, ExactSum, is_at_most_zero, vector};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Context, Result};
use crate::screening::TrainingProblem;
use crate::train::{Candidates, Learner, ScoredLearner, Settings};

/// Up to this row length, a batch is no faster than single columns.
const MAX_UNBATCHED_ROW_LENGTH: usize = 12;
const WINDOW_LEN: usize = 128;

struct Window {
    points: Vec<u32>,
    block: Block,
    /// The pending updates' contribution to the scores, one row per output.
    pending_scores: Vec<f64>,
    presented_count: usize,
}

pub struct KernelLearner<'a> {
    problem: TrainingProblem<'a>,
    cache: &'a KernelCache<'a>,
    /// Each row's index among the points of `cache`.
    points: Vec<u32>,
    /// The bias coordinate of φ(x): 1, or 0 without a bias.
    bias: f64,
    weights: ExpansionBuilder,
    biases: Vec<f64>,
    /// Every point's score without the bias and the pending updates, one row per output.
    sums: Vec<f64>,
    pending: ExpansionBuilder,
    /// The number of rows presented since the first pending update.
    rows_since_pending: usize,
    window: Option<Window>,
    errors: ErrorTerms,
    /// The prepared update, and a buffer for kernel values.
    steps: Vec<(usize, f64)>,
    values: Vec<f64>,
}

/// The terms of a score's error bound, per unit of the row's |φ(x)|.
///
/// A kernel value has `relative_error` times the two norms. Each addition rounds a sum of at most |w|
/// plus the pending updates. `squared_norm` bounds |w|² by Novikoff's argument.
#[derive(Default)]
struct ErrorTerms {
    relative_error: f64,
    is_integer_valued: bool,
    squared_norm: f64,
    /// Σ |step|·|φ(x')| over all updates, and over the pending ones.
    norm_sum: f64,
    pending: f64,
    /// The sum of the bounds on each addition's operand.
    rounding_sum: f64,
}

impl<'a> KernelLearner<'a> {
    pub fn new(
        rows: Rows<'a>,
        cache: &'a KernelCache<'a>,
        settings: &Settings<'a>,
        context: Context<'a>,
    ) -> Result<Self> {
        let (problem, gram) = (settings.create_problem(rows, context)?, cache.as_gram());
        let output_count = problem.vector_count();
        let has_integer_steps =
            problem.slack.is_integer_valued() && problem.sample_weights.is_none();
        let points = (0..rows.len()).map(|row| cache.find_point(rows.id(row)) as u32);
        Ok(Self {
            points: try_collect(points, "the rows")?,
            problem,
            cache,
            bias: f64::from(rows.has_bias()),
            weights: ExpansionBuilder::new(output_count),
            biases: vec![0.0; output_count],
            sums: try_filled(0.0, output_count * cache.points.len(), "the scores")?,
            pending: ExpansionBuilder::new(output_count),
            rows_since_pending: 0,
            window: None,
            errors: ErrorTerms {
                relative_error: gram.relative_error(),
                is_integer_valued: gram.is_integer_valued() && has_integer_steps,
                ..ErrorTerms::default()
            },

            steps: Vec::new(),
            values: Vec::new(),
        })
    }

    fn create_evaluator(&self) -> ExactEvaluator<'_> {
        ExactEvaluator {
            gram: self.cache.as_gram(),
            expansion: &self.weights.expansion,
            context: &self.problem.context,
        }
    }

    /// An upper bound on the error of a score, or a difference of two, for a row of this `norm`.
    #[inline(always)]
    fn bound_error(&self, norm: f64, relative_error: f64) -> f64 {
        let (errors, norm) = (&self.errors, norm + self.bias);
        let abs_sum = errors.norm_sum * norm + self.problem.slack.max_term;
        let relative_error = relative_error + 4.0 * f64::EPSILON;
        match bound_sum_error(abs_sum, relative_error, errors.is_integer_valued) {
            0.0 => 0.0,
            error => error + 2.0 * f64::EPSILON * errors.rounding_sum * norm,
        }
    }

    #[inline(always)]
    fn bound_point_error(&self, point: usize) -> f64 {
        let relative_error = self.cache.as_gram().query_relative_error(point);
        self.bound_error(self.cache.points.norms[point], relative_error)
    }

    /// The row's score for one output, from `sums` and the window's current row.
    #[inline(always)]
    fn get_score(&self, row: usize, output: usize) -> f64 {
        let pending = self.window.as_ref().map_or(0.0, |window| {
            window.pending_scores[output * window.points.len() + window.presented_count - 1]
        });
        let index = output * self.cache.points.len() + self.points[row] as usize;
        self.sums[index] + pending + self.biases[output]
    }

    #[inline(always)]
    fn score_row(&self, row: usize) -> f64 {
        let target = Target::from_row(self.rows(), row, self.problem.classes);
        let margin = target.compute_margin(self.biases.len(), |output| self.get_score(row, output));
        margin + self.problem.slack.score_term(row)
    }

    /// The outputs in which the row's z is nonzero, with its sign in each.
    fn get_update_signs(&self, row: usize) -> Vec<(usize, f64)> {
        let (point, outputs) = (self.points[row] as usize, 0..self.biases.len());
        let scores = Vec::from_iter(outputs.map(|output| self.get_score(row, output)));
        let target = Target::from_row(&self.problem.rows, row, self.problem.classes);
        let (evaluator, error) = (self.create_evaluator(), self.bound_point_error(point));
        evaluator.get_update_signs(point, target, &scores, error)
    }

    fn exact_slack_term(&self, row: usize) -> Dyadic {
        let mut term = ExactSum::default();
        self.problem.slack.add_exact_term(row, &mut term);
        term.to_exact()
    }

    fn has_pending(&self) -> bool {
        !self.pending.expansion.support.is_empty()
    }

    /// Adds the pending updates to every score.
    fn flush_pending(&mut self) -> Result<()> {
        let (cache, context) = (self.cache, &self.problem.context);
        if self.has_pending() {
            let pending = &self.pending.expansion;
            let (support, coefficients) = (&pending.support, &pending.coefficients);
            cache.accumulate_scores(support, coefficients, &mut self.sums, context)?;
            self.pending = ExpansionBuilder::new(self.biases.len());
        }
        (self.window, self.rows_since_pending, self.errors.pending) = (None, 0, 0.0);
        Ok(())
    }

    /// Moves the window to the first of `rows`, or flushes the pending updates.
    fn advance_window(&mut self, rows: RowSelection) -> Result<()> {
        self.rows_since_pending += 1;
        let point = self.points[rows.get(0)];
        if let Some(window) = &mut self.window
            && window.points.get(window.presented_count) == Some(&point)
        {
            window.presented_count += 1;
            return Ok(());
        }
        let (points, pending) = (&self.cache.points, &self.pending.expansion);
        // A delay costs one read per presented row. With packed points a column is much cheaper
        // than that, so the maximum delay grows with the batch.
        let count = pending.support.len();
        let sixteenths = if points.is_packed() { count / 2 } else { 8 };
        let max_delay = points.len() / 16 * sixteenths.min(8);
        if count >= points.tile_len() || self.rows_since_pending > max_delay + 1 {
            return self.flush_pending();
        }
        let upcoming = rows.iter().take(WINDOW_LEN.min(points.tile_len()));
        let upcoming = Vec::from_iter(upcoming.map(|row| self.points[row]));
        let window = self.window.insert(Window {
            block: points.pack_block(RowSelection::List(&upcoming))?,
            pending_scores: vec![0.0; pending.output_count * upcoming.len()],
            points: upcoming,
            presented_count: 1,
        });
        let support = RowSelection::List(&pending.support);
        points.compute_values(support, &window.block, &mut self.values)?;
        let columns = self.values.chunks(window.points.len());
        for (values, coefficients) in columns.zip(pending.coefficients.chunks(pending.output_count))
        {
            let outputs = window.pending_scores.chunks_mut(values.len());
            add_to_outputs(coefficients, values, outputs);
        }
        self.problem.context.check_cancelled()
    }

    /// The number of leading `rows` that the error bound proves correct. Requires two classes and no
    /// pending update.
    fn count_correct_prefix(&self, rows: RowSelection) -> usize {
        let (limit, bias) = (self.problem.threshold + self.error_bound(), self.biases[0]);
        let is_correct = |&row: &usize| {
            let score = self.sums[self.points[row] as usize] + bias;
            self.problem.rows.label(row) * score + self.problem.slack.score_term(row) > limit
        };
        rows.iter().take_while(is_correct).count()
    }
}

fn add_steps(steps: &[(usize, f64)], column: &[f64], scores: &mut [f64]) {
    for &(output, step) in steps {
        let scores = &mut scores[output * column.len()..][..column.len()];
        vector::axpy(step, column, scores);
    }
}

impl Learner for KernelLearner<'_> {
    #[inline(always)]
    fn rows(&self) -> &Rows<'_> {
        &self.problem.rows
    }

    fn find_mistake(&mut self, rows: RowSelection) -> Result<Option<usize>> {
        let mut index = 0;
        while index < rows.len() {
            if self.has_pending() {
                self.advance_window(rows.slice(index..rows.len()))?;
            } else if self.biases.len() == 1 {
                index += self.count_correct_prefix(rows.slice(index..rows.len() - 1));
            }
            let row = rows.get(index);
            if self.is_mistake(row, self.score_row(row)) {
                return Ok(Some(index));
            }
            index += 1;
        }
        Ok(None)
    }

    fn prepare_update(&mut self, row: usize) -> Result<()> {
        let scale = |(output, sign)| (output, sign * self.problem.sample_weight(row));
        self.steps = self.get_update_signs(row).into_iter().map(scale).collect();
        self.problem.context.check_cancelled()
    }

    fn update_steps(&self, _row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.steps.iter().copied()
    }

    fn apply_update(&mut self, row: usize) -> Result<()> {
        let (point, points) = (self.points[row], &self.cache.points);
        let norm = points.norms[point as usize] + self.bias;
        let coefficient_error = self.weights.add_update(point, &self.steps)?;
        let (errors, step) = (&mut self.errors, self.steps[0].1.abs());
        let update_norm = self.steps.len() as f64 * step * norm + f64::MIN_POSITIVE;
        let cross_term = step * (2.0 * self.problem.threshold + self.problem.slack.value);
        errors.squared_norm += update_norm * update_norm + f64::MIN_POSITIVE + cross_term;
        errors.norm_sum += update_norm;
        errors.pending += update_norm;
        let weight_norm = errors.squared_norm.sqrt().min(errors.norm_sum);
        errors.rounding_sum += 3.0 * (weight_norm + errors.pending) + coefficient_error * norm;
        self.problem.slack.count_update(row);
        for &(output, step) in &self.steps {
            self.biases[output] += step * self.bias;
        }
        if let Some(column) = self.cache.get_column(point as usize) {
            add_steps(&self.steps, column, &mut self.sums);
            if !self.has_pending() {
                self.errors.pending = 0.0;
            }
            return Ok(());
        }
        self.pending.add_update(point, &self.steps)?;
        if points.matrix.row_length() <= MAX_UNBATCHED_ROW_LENGTH || !self.problem.has_passes() {
            return self.flush_pending();
        }
        if let Some(window) = &mut self.window {
            let selection = RowSelection::Range(point as usize..point as usize + 1);
            points.compute_values(selection, &window.block, &mut self.values)?;
            add_steps(&self.steps, &self.values, &mut window.pending_scores);
        }
        Ok(())
    }
}

impl ScoredLearner for KernelLearner<'_> {
    fn problem(&self) -> &TrainingProblem<'_> {
        &self.problem
    }

    #[inline(always)]
    fn error_bound(&self) -> f64 {
        self.bound_error(self.cache.points.max_norm, self.errors.relative_error)
    }

    fn max_abs_score(&self) -> f64 {
        let max_norm = self.cache.points.max_norm + self.bias;
        1.01 * self.errors.norm_sum * max_norm + self.problem.slack.max_term
    }

    fn score_candidates(&mut self, rows: Range<usize>, out: &mut Candidates) -> Result<()> {
        out.start = rows.start;
        out.scores = rows.map(|row| self.score_row(row)).collect();
        self.problem.context.check_cancelled()
    }

    #[inline(always)]
    fn is_mistake(&self, row: usize, score: f64) -> bool {
        let (point, threshold) = (self.points[row] as usize, self.problem.threshold);
        is_at_most_zero(score - threshold, self.bound_point_error(point)).unwrap_or_else(|| {
            let offset = self.exact_slack_term(row).mul_add(1.0, -threshold);
            let (evaluator, signs) = (self.create_evaluator(), self.get_update_signs(row));
            evaluator.evaluate_exact(point, &signs, offset) <= 0.0
        })
    }

    fn compare_keys(&self, gain: f64, [a, b]: [(usize, f64); 2]) -> Ordering {
        let get_constant = |(row, priority)| self.exact_slack_term(row).mul_add(gain, priority);
        let parts = [(a.0, gain), (b.0, -gain)].map(|(row, gain)| {
            let signs = self.get_update_signs(row);
            let terms = self.weights.expansion.collect_terms(&signs);
            (self.points[row] as usize, gain, terms)
        });
        // If this is cancelled, the run fails at its next check for cancellation.
        let (gram, constant) = (self.cache.as_gram(), get_constant(a) - get_constant(b));
        let value = gram.evaluate_sum(constant, &parts, &self.problem.context);
        (value.unwrap_or(0.0) + 0.0).total_cmp(&0.0)
    }

    /// The support holds `Rows::id` values.
    fn to_model(&self) -> Result<ModelWeights> {
        let mut expansion = self.weights.expansion.clone();
        for point in &mut expansion.support {
            *point = self.cache.population_index(*point as usize);
        }
        Ok(ModelWeights::Kernel(expansion))
    }
}
