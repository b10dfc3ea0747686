//! The `Predictor`s of linear models. They read X once, and validate it as they do.

use std::ops::Range;
use std::sync::OnceLock;

use super::fixed_point::{S, bound_quantization_error};
use super::predictor::{find_clear_argmax, is_accurate};
use super::{ClassWeights, Predictor, ScoredRow, Weights};
use crate::data::{Layout, Matrix, Reduction, RowSelection, choose_block_len, require_finite};
use crate::numeric::gemm::{DEPTH, Line, multiply_panels, pack_panels, quantize_pairs};
use crate::numeric::{DyadicExt, ExactSum, max_score, rounding_error, vector};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Result, simd};
use crate::vectorised;

/// A rounded score is reported only if it is this many times its error bound.
const MIN_ACCURACY: f64 = 1e6;

/// Rejects a row that contains NaN or infinity, either of which makes its error bound infinite.
fn validate_values(matrix: &dyn Matrix, rows: Range<usize>, errors: &[f64]) -> Result<()> {
    let mut unbounded = rows.zip(errors).filter(|(_, error)| error.is_infinite());
    unbounded.try_for_each(|(row, _)| require_finite(matrix, row))
}

pub struct BinaryPredictor<'a> {
    pub matrix: &'a dyn Matrix,
    /// The last one is the bias.
    pub weights: &'a Weights,
}

impl Predictor for BinaryPredictor<'_> {
    fn output_count(&self) -> usize {
        1
    }

    fn get_block_shape(&self) -> (usize, usize) {
        (choose_block_len(self.matrix), self.matrix.row_length())
    }

    fn score_block(&self, rows: Range<usize>, [scores, errors]: [&mut [f64]; 2]) -> Result<bool> {
        let (matrix, d) = (self.matrix, self.matrix.column_count());
        let (w, bias) = (&self.weights.floats()[..d], self.weights.floats()[d]);
        let is_integer = self.weights.is_integer_valued() && matrix.is_integer();
        matrix.validate(rows.clone())?;
        let selection = RowSelection::Range(rows.clone());
        matrix.reduce_rows(selection, Reduction::DotWithAbsSum(w), [scores, errors]);
        let all_accurate = vectorised!(simd::active_level(), _simd => {
            let (bias, d, is_integer, mut all_accurate) = (bias, d, is_integer, true);
            for (score, error) in scores.iter_mut().zip(errors.iter_mut()) {
                (*score, *error) = (*score + bias, rounding_error(*error + bias.abs(), d + 1, is_integer));
                all_accurate &= is_accurate(*score, MIN_ACCURACY * *error);
            }
            all_accurate
        });
        validate_values(matrix, rows, if all_accurate { &[] } else { errors })?;
        Ok(all_accurate)
    }

    fn evaluate_exact(&self, row: usize, _: usize, _: Option<usize>) -> f64 {
        let (matrix, weights, mut sum) = (self.matrix, self.weights, ExactSum::default());
        matrix.for_each_term(row, &mut |j, x| sum.add_product(x, weights.get_term(j)));
        sum.add(weights.get_term(matrix.column_count()));
        sum.to_exact().to_float()
    }

    fn min_accuracy(&self) -> f64 {
        MIN_ACCURACY
    }
}

pub struct MulticlassPredictor<'a> {
    matrix: &'a dyn Matrix,
    weights: &'a ClassWeights,
    /// The weights without the biases. Empty where a matrix product gains nothing.
    class_major: Vec<f64>,
    /// Those packed for `gemm` on first use: in float64, and in int16 with their W.
    panels: OnceLock<Option<Vec<Line>>>,
    int16_panels: OnceLock<Option<(Vec<Line<i32, 32>>, f64)>>,
}

impl<'a> MulticlassPredictor<'a> {
    pub fn new(matrix: &'a dyn Matrix, weights: &'a ClassWeights) -> Result<Self> {
        let (n, d, mut class_major) = (matrix.row_count(), matrix.column_count(), Vec::new());
        if matrix.layout() != Layout::Sparse {
            check_allocation::<f64>(4 * d, "a row")?;
            if n >= 32 && d <= 1 << 12 {
                class_major = weights.to_class_major(weights.flat.floats(), d)?;
            }
        }
        Ok(Self {
            matrix,
            weights,
            class_major,
            panels: OnceLock::new(),
            int16_panels: OnceLock::new(),
        })
    }

    /// Bounds the float64 error of the difference of two scores of a row with |x| = `norm`.
    #[inline(always)]
    fn bound_error(&self, norm: f64, entry_count: usize, is_integer: bool) -> f64 {
        let flat = &self.weights.flat;
        let abs_sum = 2.0 * flat.norm_bound() * (1.001 * norm + 1.0);
        let is_exact = is_integer && flat.is_integer_valued();
        rounding_error(abs_sum, entry_count + 2, is_exact)
    }

    fn get_biases(&self) -> &[f64] {
        let first = self.weights.flat_index(0, self.matrix.column_count());
        &self.weights.flat.floats()[first..][..self.output_count()]
    }

    /// Calls `visit` with the offset and the zero-padded rows of each tile, while it returns true.
    fn for_each_tile(
        &self,
        rows: Range<usize>,
        stride: usize,
        mut visit: impl FnMut(usize, &[f64]) -> bool,
    ) -> bool {
        // A longer tile amortizes loading weights that exceed the CPU cache.
        let exceeds_cache = self.class_major.len() > 1 << 17;
        let tile_len = DEPTH * if exceeds_cache { 16 } else { 4 };
        let mut values = Vec::new();
        rows.clone().step_by(tile_len).all(|start| {
            let tile = RowSelection::Range(start..rows.end.min(start + tile_len));
            values.resize(tile.len() * stride, 0.0);
            self.matrix.read_rows(tile, &mut values, stride);
            visit(start - rows.start, &values)
        })
    }

    /// Returns the weights in `fixed_point`'s int16 format, and W.
    fn quantize_weights(&self) -> Option<(Vec<Line<i32, 32>>, f64)> {
        let d = self.matrix.column_count();
        let classes = self.class_major.chunks(d);
        let max_norm = bound_norms(&self.class_major, d);
        let mut pairs = vec![0; classes.len() * d.div_ceil(2)];
        let outputs = classes.zip(pairs.chunks_mut(d.div_ceil(2)));
        outputs.for_each(|(w, out)| quantize_pairs(w, S / max_norm, out));
        Some((pack_panels(&pairs, d.div_ceil(2)).ok()?, max_norm))
    }

    /// Rescores in float64 the classes within `error` of the maximum, and returns their number.
    fn refine_scores(&self, x: &[f64], scores: &mut [f64], error: f64) -> usize {
        let (cutoff, mut count) = (max_score(scores, None) - error, 0);
        for (class, score) in scores.iter_mut().enumerate() {
            if *score >= cutoff {
                let w = &self.class_major[class * x.len()..][..x.len()];
                (*score, count) = (vector::dot(x, w) + self.get_biases()[class], count + 1);
            }
        }
        count
    }
}

/// An upper bound on the norm of each row of length `d`, whose reciprocal is finite. It is infinite
/// or NaN if an entry is.
fn bound_norms(values: &[f64], d: usize) -> f64 {
    let mut max_bits = 0;
    vectorised!(simd::active_level(), simd => for x in values.chunks(d) {
        max_bits = max_bits.max(vector::dot_simd(simd, x, x).to_bits());
    });
    1.001 * f64::from_bits(max_bits).sqrt() + 1e-100
}

impl Predictor for MulticlassPredictor<'_> {
    fn output_count(&self) -> usize {
        self.weights.class_count
    }

    fn get_block_shape(&self) -> (usize, usize) {
        let width = self.output_count();
        let block_len = choose_block_len(self.matrix).min(((1 << 15) / width).max(16 * DEPTH));
        let row_cost = width * self.matrix.row_length();
        (block_len.next_multiple_of(DEPTH), row_cost)
    }

    fn score_block(&self, rows: Range<usize>, [scores, errors]: [&mut [f64]; 2]) -> Result<bool> {
        let (matrix, d, width) = (self.matrix, self.matrix.column_count(), self.output_count());
        let (biases, is_integer) = (self.get_biases(), matrix.is_integer());
        matrix.validate(rows.clone())?;
        let pack = || pack_panels(&self.class_major, d).ok();
        if let Some(panels @ [_, ..]) = self.panels.get_or_init(pack).as_deref() {
            let biases = biases.repeat(rows.len().min(16 * DEPTH));
            self.for_each_tile(rows.clone(), d, |first, values| {
                let scores = &mut scores[first * width..][..values.len() / d * width];
                multiply_panels(values, panels, d, width, scores);
                vector::axpy(1.0, &biases[..scores.len()], scores);
                let outputs = values.chunks(d).zip(&mut errors[first..]);
                vectorised!(simd::active_level(), simd => for (x, error) in outputs {
                    *error = self.bound_error(vector::dot_simd(simd, x, x).sqrt(), d, is_integer);
                });
                true
            });
        } else {
            let mut scored = ScoredRow::default();
            for (index, row) in rows.clone().enumerate() {
                let upcoming = (row + 2).min(rows.end - 1);
                self.weights.score_row(matrix, row, upcoming, &mut scored);
                scores[index * width..][..width].copy_from_slice(&scored.scores);
                let (norm, entry_count) = (vector::norm(&scored.values), scored.values.len());
                errors[index] = self.bound_error(norm, entry_count, is_integer);
            }
        }
        validate_values(matrix, rows, errors).map(|()| false)
    }

    /// Filters in int16, and gives up if over an eighth of a tile's scores need float64.
    fn try_predict_block(&self, rows: Range<usize>, out: &mut [isize]) -> bool {
        let (d, width) = (self.matrix.column_count(), self.output_count());
        if self.class_major.is_empty() || self.matrix.row_count() < 256 || d < 16 || width <= 16 {
            return false;
        }
        let Some((panels, max_norm)) = self.int16_panels.get_or_init(|| self.quantize_weights())
        else {
            return false;
        };
        let (stride, biases) = (d.next_multiple_of(2), self.get_biases());
        let (mut pairs, mut dots, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        self.for_each_tile(rows.clone(), stride, |first, values| {
            let (norm, mut refined_count) = (bound_norms(values, stride), 0);
            let unit = norm * max_norm / (S * S);
            let rounding = self.bound_error(norm, d, false);
            let error = 2.0 * unit * bound_quantization_error(d) + rounding;
            pairs.resize(values.len() / 2, 0);
            dots.resize(values.len() / stride * width, 0);
            scores.resize(dots.len(), 0.0);
            quantize_pairs(values, S / norm, &mut pairs);
            multiply_panels(&pairs, panels, stride / 2, width, &mut dots);
            vectorised!(simd::active_level(), simd => {
                for (scores, dots) in scores.chunks_mut(width).zip(dots.chunks(width)) {
                    let terms = scores.iter_mut().zip(dots).zip(biases);
                    terms.for_each(|((score, &dot), bias)| *score = f64::from(dot) * unit + bias);
                }
                for (index, scores) in scores.chunks_mut(width).enumerate() {
                    if !error.is_finite() || 8 * refined_count > dots.len() {
                        return false;
                    }
                    let class = find_clear_argmax(simd, scores, error).unwrap_or_else(|| {
                        let x = &values[index * stride..][..d];
                        refined_count += self.refine_scores(x, scores, error);
                        self.find_argmax(rows.start + first + index, scores, rounding)
                    });
                    out[first + index] = class as isize;
                }
                true
            })
        })
    }

    fn evaluate_exact(&self, row: usize, output: usize, other: Option<usize>) -> f64 {
        let sum = self.weights.exact_score(self.matrix, row, output, other);
        sum.to_exact().to_float()
    }

    fn min_accuracy(&self) -> f64 {
        MIN_ACCURACY
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Dense;

    /// Scaled to int16, almost every coordinate of x and of class 0 rounds down by nearly 1/2, and
    /// class 1 is the negation of class 0. The biases leave class 0 only a small lead.
    #[test]
    fn the_int16_filter_keeps_a_class_whose_roundings_all_lower_it() {
        let (d, class_count, middle) = (1024, 17, 998.499);
        let mut x = vec![middle; d];
        x[0] = ((S / 1.001).powi(2) - (d - 1) as f64 * middle * middle).sqrt();
        let biases = [1.0, 2.0 * vector::dot(&x, &x), 0.0];
        let get_weight = |class: usize, j: usize| match x.get(j) {
            Some(x) => x * [1.0, -1.0, 0.0][class.min(2)],
            None => biases[class.min(2)],
        };
        let shape = (class_count, d);
        let weights =
            ClassWeights::from_fn(shape, false, get_weight, Weights::from_floats).unwrap();
        let (matrix, mut out) = (Dense::owned(x.repeat(256), 256, d), [-1; 6]);
        let model = MulticlassPredictor::new(&matrix, &weights).unwrap();
        assert!(model.try_predict_block(0..6, &mut out));
        assert_eq!(out, [0; 6]);
    }
}
