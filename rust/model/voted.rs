//! The voted perceptron (Freund and Schapire, 1999).
//!
//! Each weight vector of a run has one vote for each row that it survived. The updates are replayed
//! on the scores, so no weight vector is stored, and each vote follows an exact sign.

use std::ops::Range;

use foldhash::HashMap;

use super::Predictor;
use crate::data::RowSelection;
use crate::kernel::gram::UNDERFLOW_ERROR;
use crate::kernel::{Gram, Kernel, RunningSum};
use crate::numeric::{Dyadic, max_score};
use crate::runtime::allocation::try_reserve;
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// The number of queries that are replayed together.
const LANES: usize = 64;
type Lanes = [f64; LANES];

/// After `time` rows, `step` times support vector `row` was added to the weights of `class`.
#[derive(Clone, Copy)]
pub struct VotedUpdate {
    pub row: u32,
    pub class: u32,
    pub step: f64,
    pub time: u64,
}

/// Its scores are exact vote counts. With one output, they are the votes for minus those against.
pub struct VotedPredictor<'a> {
    pub gram: Gram<'a>,
    pub updates: &'a [VotedUpdate],
    /// The number of rows presented in the run.
    pub end_time: u64,
    pub output_count: usize,
    pub context: &'a Context<'a>,
}

impl Predictor for VotedPredictor<'_> {
    fn output_count(&self) -> usize {
        self.output_count
    }

    fn get_block_shape(&self) -> (usize, usize) {
        let entry_count = self.gram.support.len() * self.gram.support.matrix.row_length();
        (LANES, entry_count / 16 + self.updates.len())
    }

    fn score_block(&self, rows: Range<usize>, [scores, _]: [&mut [f64]; 2]) -> Result<bool> {
        let (gram, support, tile) = (self.gram, self.gram.support, self.gram.support.tile_len());
        // Unused lanes repeat the last query.
        let queries = std::array::from_fn(|lane| (rows.start + lane).min(rows.end - 1) as u32);
        let block = gram.queries.pack_block(RowSelection::List(&queries))?;
        let (mut values, mut tile_values) = (Vec::new(), Vec::new());
        try_reserve(&mut values, support.len() * LANES, "the kernel values")?;
        for start in (0..support.len()).step_by(tile) {
            self.context.check_cancelled()?;
            let selection = RowSelection::Range(start..support.len().min(start + tile));
            support.compute_values(selection, &block, &mut tile_values)?;
            values.extend_from_slice(&tile_values);
        }

        let mut replay = Replay {
            model: self,
            queries: rows,
            norms: queries.map(|query| gram.queries.norms[query as usize]),
            relative_errors: queries.map(|query| gram.query_relative_error(query as usize)),
            outputs: vec![[[0.0; LANES]; 5]; self.output_count],
            biases: vec![0.0; self.output_count],
            bias_abs_sum: 0.0,
            has_integer_steps: true,
            has_integer_values: gram.is_integer_valued(),
            exact_sums: HashMap::default(),
        };
        vectorised!(simd::active_level(), _simd => replay.run(values.as_chunks().0))?;
        for (index, score) in scores.iter_mut().enumerate() {
            let [.., votes] = &replay.outputs[index % self.output_count];
            *score = votes[index / self.output_count];
        }
        Ok(true)
    }

    fn evaluate_exact(&self, _: usize, _: usize, _: Option<usize>) -> f64 {
        unreachable!("vote counts have no rounding error")
    }
}

/// One output's score without the bias, its Σ |term|, an interval around the score, and its votes.
type OutputState = [Lanes; 5];

struct Replay<'a> {
    model: &'a VotedPredictor<'a>,
    queries: Range<usize>,
    norms: Lanes,
    relative_errors: Lanes,
    outputs: Vec<OutputState>,
    biases: Vec<f64>,
    bias_abs_sum: f64,
    has_integer_steps: bool,
    has_integer_values: bool,
    /// For (lane, output, other), a number of updates and the difference of the scores after them.
    exact_sums: HashMap<[usize; 3], (usize, RunningSum)>,
}

impl Replay<'_> {
    /// `values` holds each support vector's kernel values with the queries.
    #[inline(always)]
    fn run(&mut self, values: &[Lanes]) -> Result<()> {
        let (updates, end_time) = (self.model.updates, self.model.end_time);
        for (index, update) in updates.iter().enumerate() {
            if index.is_multiple_of(4096) {
                self.model.context.check_cancelled()?;
            }
            self.apply_update(update, &values[update.row as usize]);
            let weight = updates.get(index + 1).map_or(end_time, |next| next.time) - update.time;
            if weight > 0 {
                self.cast_votes(index + 1, weight as f64)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn apply_update(&mut self, update: &VotedUpdate, values: &Lanes) {
        let (support, step) = (self.model.gram.support, update.step);
        let [sum, abs_sum, ..] = &mut self.outputs[update.class as usize];
        let norm = support.norms[update.row as usize];
        // An RBF value's error is relative to the value, which keeps small scores decidable.
        let is_rbf = matches!(support.space.kernel, Kernel::Rbf { .. });
        for (lane, value) in values.iter().enumerate() {
            let rbf_bound = value + UNDERFLOW_ERROR / f64::EPSILON;
            let bound = norm * self.norms[lane];
            sum[lane] += step * value;
            abs_sum[lane] += step.abs() * if is_rbf { rbf_bound } else { bound };
        }
        if support.space.bias {
            self.biases[update.class as usize] += step;
            self.bias_abs_sum += step.abs();
        }
        self.has_integer_steps &= step == step as i64 as f64;
    }

    /// Gives `weight` votes to the prediction of the weights after `count` updates.
    #[inline(always)]
    fn cast_votes(&mut self, count: usize, weight: f64) -> Result<()> {
        let (rounding, is_binary) = ((count + 4) as f64 * f64::EPSILON, self.outputs.len() == 1);
        let is_bias_exact = self.has_integer_steps && self.bias_abs_sum < 9e15;
        let bias_error = rounding * self.bias_abs_sum * f64::from(!is_bias_exact);
        let is_integer = self.has_integer_values && self.has_integer_steps;
        let exact_below = (9e15 - self.bias_abs_sum) * f64::from(is_integer);
        // Subtracting the largest bias lets arbitrarily small sums decide between equal biases.
        let (shift, initial) = match is_binary {
            true => (0.0, 0.0),
            false => (max_score(&self.biases, None), f64::MIN),
        };
        // The two largest upper bounds. Unlike `f64::max`, these closures compile to one instruction.
        let [mut first, mut second] = [[initial; LANES]; 2];
        let max = |a: f64, b: f64| if a > b { a } else { b };
        let min = |a: f64, b: f64| if a < b { a } else { b };
        for ([sum, abs_sum, low, high, _], bias) in self.outputs.iter_mut().zip(&self.biases) {
            let bias = bias - shift;
            for lane in 0..LANES {
                let (score, abs_sum) = (sum[lane] + bias, abs_sum[lane]);
                let error = 1.01 * (self.relative_errors[lane] + rounding) * abs_sum + bias_error;
                let error = error + 2.0 * f64::EPSILON * score.abs() + 1e-300;
                let error = if abs_sum < exact_below { 0.0 } else { error };
                let is_finite = error < 1e300;
                low[lane] = if is_finite { score - error } else { f64::MIN };
                high[lane] = if is_finite { score + error } else { f64::MAX };
                second[lane] = max(min(high[lane], first[lane]), second[lane]);
                first[lane] = max(high[lane], first[lane]);
            }
        }
        let mut is_decided = [false; LANES];
        for [.., low, high, votes] in &mut self.outputs {
            for lane in 0..LANES {
                let wins = low[lane] > second[lane];
                let loses = is_binary & (high[lane] < 0.0);
                let vote = if wins { weight } else { -weight };
                votes[lane] += if wins | loses { vote } else { 0.0 };
                is_decided[lane] |= wins | loses;
            }
        }
        if !is_decided.iter().fold(true, |all, decided| all & decided) {
            for lane in (0..self.queries.len()).filter(|&lane| !is_decided[lane]) {
                self.cast_exact_vote(lane, count, weight)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn cast_exact_vote(&mut self, lane: usize, count: usize, weight: f64) -> Result<()> {
        let lows = Vec::from_iter(self.outputs.iter().map(|[.., low, _, _]| low[lane]));
        let highs = Vec::from_iter(self.outputs.iter().map(|[.., high, _]| high[lane]));
        let (is_tie, cutoff) = (lows == highs, max_score(&lows, None));
        let candidates = Vec::from_iter((0..highs.len()).filter(|&output| highs[output] >= cutoff));
        let (mut best, mut sign) = (candidates[0], f64::from(self.outputs.len() > 1));
        for &output in candidates[1..].iter().filter(|_| !is_tie) {
            if self.evaluate_difference([lane, output, best], count)? > 0.0 {
                best = output;
            }
        }
        if self.outputs.len() == 1 && !is_tie {
            let score = self.evaluate_difference([lane, 0, 1], count)?;
            sign = f64::from(score > 0.0) - f64::from(score < 0.0);
        }
        let [.., votes] = &mut self.outputs[best];
        votes[lane] += weight * sign;
        Ok(())
    }

    /// Returns a value with the exact sign of score(output) - score(other) after `count` updates.
    fn evaluate_difference(&mut self, key: [usize; 3], count: usize) -> Result<f64> {
        let ([lane, output, other], model) = (key, self.model);
        let (gram, context, query) = (model.gram, model.context, self.queries.start + lane);
        let collect_terms = |start: usize| {
            let get_sign = |class| f64::from(class == output) - f64::from(class == other);
            let to_term =
                |update: &VotedUpdate| (get_sign(update.class as usize) * update.step, update.row);
            let terms = model.updates[start..count].iter().map(to_term);
            Vec::from_iter(terms.filter(|term| term.0 != 0.0))
        };
        let (applied, sum) = self.exact_sums.entry(key).or_insert((0, RunningSum::ZERO));
        // After cancellation among the largest terms, restart: one batch combines them exactly.
        for start in [std::mem::replace(applied, count), 0] {
            if start == 0 {
                *sum = RunningSum::ZERO;
            }
            sum.add_terms(gram, query, &collect_terms(start), context)?;
            if let Some(value) = sum.try_evaluate() {
                return Ok(value);
            }
        }
        gram.evaluate_sum(Dyadic::zero(), &[(query, 1.0, collect_terms(0))], context)
    }
}
