//! Kernel expansions: weights as a linear combination of support vectors, and their `Predictor`.

use std::ops::Range;

use foldhash::HashMap;

use super::Predictor;
use crate::data::{Classes, Rows};
use crate::kernel::{Gram, KernelCache, Points};
use crate::numeric::{Dyadic, exact_argmax, is_at_most_zero, to_dyadic};
use crate::runtime::allocation::{try_filled, try_reserve};
use crate::runtime::{Context, Result};

/// For each output, w = Σ c·φ(x') over the support. Two classes share one output.
#[derive(Clone, Default)]
pub struct Expansion {
    pub output_count: usize,
    pub support: Vec<u32>,
    /// Row-major, with shape (support, outputs).
    pub coefficients: Vec<f64>,
}

#[derive(Default)]
pub struct ExpansionBuilder {
    pub expansion: Expansion,
    /// Each support vector's index in `expansion.support`.
    indices: HashMap<u32, usize>,
}

impl ExpansionBuilder {
    pub fn new(output_count: usize) -> Self {
        let mut builder = Self::default();
        builder.expansion.output_count = output_count;
        builder
    }

    /// Adds each (output, step) to the point's coefficients. Returns Σ |c| over those changed.
    pub fn add_update(&mut self, point: u32, steps: &[(usize, f64)]) -> Result<f64> {
        let (width, support) = (self.expansion.output_count, &mut self.expansion.support);
        let coefficients = &mut self.expansion.coefficients;
        let index = *self.indices.entry(point).or_insert(support.len());
        if index == support.len() {
            try_reserve(coefficients, width, "the support")?;
            support.push(point);
            coefficients.resize(support.len() * width, 0.0);
        }
        let row = &mut coefficients[index * width..];
        steps.iter().for_each(|&(output, step)| row[output] += step);
        Ok(steps.iter().map(|&(output, _)| row[output].abs()).sum())
    }
}

/// A row's label: ±1, or a class index.
#[derive(Clone, Copy)]
pub enum Target {
    Sign(f64),
    Class(usize),
}

impl Target {
    #[inline(always)]
    pub fn from_row(rows: &Rows, row: usize, classes: Option<Classes>) -> Self {
        match classes {
            Some((labels, _)) => Self::Class(labels[rows.id(row)] as usize),
            None => Self::Sign(rows.label(row)),
        }
    }

    /// Returns the rounded functional margin z·w, given the row's score for each output.
    #[inline(always)]
    pub fn compute_margin(self, output_count: usize, get_score: impl Fn(usize) -> f64) -> f64 {
        match self {
            Self::Sign(label) => label * get_score(0),
            Self::Class(class) => {
                let rivals = (0..output_count).filter(|&output| output != class);
                get_score(class) - rivals.map(&get_score).fold(f64::MIN, f64::max)
            }
        }
    }
}

/// Evaluates an expansion on the queries of `gram`, with exact signs.
#[derive(Clone, Copy)]
pub struct ExactEvaluator<'a> {
    pub gram: Gram<'a>,
    pub expansion: &'a Expansion,
    pub context: &'a Context<'a>,
}

impl ExactEvaluator<'_> {
    /// Returns constant + Σ sign·score with its exact sign. After cancellation the result is
    /// arbitrary, and the next `check_cancelled` fails.
    #[cold]
    pub fn evaluate_exact(&self, query: usize, signs: &[(usize, f64)], constant: Dyadic) -> f64 {
        let part = (query, 1.0, self.expansion.collect_terms(signs));
        let value = self.gram.evaluate_sum(constant, &[part], self.context);
        value.unwrap_or(0.0)
    }

    /// Returns the (output, sign) pairs of the query's vector z, given its rounded `scores`.
    pub fn get_update_signs(
        &self,
        query: usize,
        target: Target,
        scores: &[f64],
        error: f64,
    ) -> Vec<(usize, f64)> {
        let evaluate = |a, b| self.evaluate_exact(query, &[(a, 1.0), (b, -1.0)], Dyadic::zero());
        let compare = |a, b| (evaluate(a, b) + 0.0).total_cmp(&0.0);
        let find_rival = |class| exact_argmax(scores, Some(class), error, compare);
        match target {
            Target::Sign(label) => vec![(0, label)],
            Target::Class(class) => vec![(class, 1.0), (find_rival(class), -1.0)],
        }
    }
}

/// Bounds the error of a sum, given Σ |term| and the relative error of each term.
#[inline(always)]
pub fn bound_sum_error(abs_sum: f64, relative_error: f64, is_integer: bool) -> f64 {
    match abs_sum < 1e300 {
        true if is_integer && abs_sum < 9e15 => 0.0,
        true => 1.01 * relative_error * abs_sum + 1e-300,
        false => f64::INFINITY,
    }
}

pub struct KernelPredictor<'a> {
    evaluator: ExactEvaluator<'a>,
    /// The scores without `biases`, with shape (outputs, queries).
    sums: Vec<f64>,
    biases: Vec<f64>,
    /// Σ |c|·|φ(x')|, and Σ |c| if there is a bias.
    abs_sums: (f64, f64),
    is_integer: bool,
}

impl<'a> KernelPredictor<'a> {
    /// Scores all queries. `cache`, if given, must hold the columns of `gram`.
    pub fn new(
        expansion: &'a Expansion,
        gram: Gram<'a>,
        cache: Option<&KernelCache>,
        context: &'a Context,
    ) -> Result<Self> {
        let (support, coefficients) = (&expansion.support, &expansion.coefficients);
        let (width, bias) = (expansion.output_count, f64::from(gram.support.space.bias));
        let mut sums = try_filled(0.0, width * gram.queries.len(), "the scores")?;
        match cache {
            Some(cache) => cache.accumulate_scores(support, coefficients, &mut sums, context)?,
            None => gram.accumulate_scores(support, coefficients, &mut sums, &mut [], context)?,
        }
        let (mut biases, mut abs_sums) = (vec![0.0; width], (f64::MIN_POSITIVE, 0.0));
        for (&point, row) in support.iter().zip(coefficients.chunks(width)) {
            for (sum, c) in biases.iter_mut().zip(row) {
                *sum += c * bias;
                abs_sums.0 += c.abs() * gram.support.norms[point as usize];
                abs_sums.1 += c.abs() * bias;
            }
        }
        let is_integer = gram.is_integer_valued() && coefficients.iter().all(|c| c.fract() == 0.0);

        Ok(Self {
            evaluator: ExactEvaluator {
                gram,
                expansion,
                context,
            },
            sums,
            biases,
            abs_sums,
            is_integer,
        })
    }

    /// Writes the query's score for each output, and returns their error bound.
    fn score_query(&self, query: usize, scores: &mut [f64]) -> f64 {
        let (gram, term_count) = (self.evaluator.gram, self.evaluator.expansion.support.len());
        for (output, score) in scores.iter_mut().enumerate() {
            *score = self.sums[output * gram.queries.len() + query] + self.biases[output];
        }
        let abs_sum = self.abs_sums.0 * gram.queries.norms[query] + self.abs_sums.1;
        let error = gram.query_relative_error(query) + (term_count + 4) as f64 * f64::EPSILON;
        bound_sum_error(abs_sum, error, self.is_integer)
    }
}

impl Predictor for KernelPredictor<'_> {
    fn output_count(&self) -> usize {
        self.biases.len()
    }

    fn get_block_shape(&self) -> (usize, usize) {
        (256, 8 * self.output_count())
    }

    fn score_block(&self, rows: Range<usize>, [scores, errors]: [&mut [f64]; 2]) -> Result<bool> {
        for (index, scores) in scores.chunks_mut(self.output_count()).enumerate() {
            errors[index] = self.score_query(rows.start + index, scores);
        }
        Ok(false)
    }

    fn evaluate_exact(&self, row: usize, output: usize, other: Option<usize>) -> f64 {
        let signs = Vec::from_iter([output].into_iter().chain(other).zip([1.0, -1.0]));
        self.evaluator.evaluate_exact(row, &signs, Dyadic::zero())
    }
}

impl Expansion {
    /// Returns the nonzero terms of Σ sign·score over the (output, sign) pairs in `signs`.
    pub fn collect_terms(&self, signs: &[(usize, f64)]) -> Vec<(f64, u32)> {
        let (rows, mut terms) = (self.coefficients.chunks(self.output_count), Vec::new());
        for (&point, row) in self.support.iter().zip(rows) {
            let nonzero = signs.iter().filter(|&&(output, _)| row[output] != 0.0);
            terms.extend(nonzero.map(|&(output, sign)| (sign * row[output], point)));
        }
        terms
    }

    /// Counts the `rows` with z·w <= `threshold`. They and the support are in `cache`'s population.
    pub fn count_mistakes(
        &self,
        rows: &Rows,
        classes: Option<Classes>,
        cache: &KernelCache,
        threshold: f64,
        context: &Context,
    ) -> Result<u64> {
        let (support, use_cache) = (&cache.points, !cache.is_oversized_for(rows));
        let subset = (!use_cache).then(|| Points::from_rows(support.space, rows, context));
        let subset = subset.transpose()?;
        let queries = subset.as_ref().unwrap_or(support);
        let gram = Gram { support, queries };
        let model = KernelPredictor::new(self, gram, use_cache.then_some(cache), context)?;
        let (evaluator, mut scores) = (model.evaluator, vec![0.0; self.output_count]);
        let is_mistake = |&row: &usize| {
            let query = if use_cache { rows.id(row) } else { row };
            let error = model.score_query(query, &mut scores);
            let target = Target::from_row(rows, row, classes);
            let excess = target.compute_margin(scores.len(), |output| scores[output]) - threshold;
            is_at_most_zero(excess, error).unwrap_or_else(|| {
                let signs = evaluator.get_update_signs(query, target, &scores, error);
                evaluator.evaluate_exact(query, &signs, to_dyadic(-threshold)) <= 0.0
            })
        };
        let count = (0..rows.len()).filter(is_mistake).count();
        context.check_cancelled().map(|()| count as u64)
    }
}
