//! Exact predictions from rounded scores, by a floating-point filter (Fortune and Van Wyk, 1993).
//!
//! A rounded score decides a sign or an argmax only if it exceeds its error bound. The remaining
//! rows are evaluated exactly.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use crate::numeric::{exact_argmax, max_score};
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// A model and the rows to predict. It has one output for two classes, and else one per class.
pub trait Predictor: Sync {
    fn output_count(&self) -> usize;

    /// The number of rows in one parallel task, and the multiply-adds for each row.
    fn get_block_shape(&self) -> (usize, usize);

    /// Writes the rounded row-major scores, and each row's bound on the error of a score or of the
    /// difference of two, which is initially zero. Returns true only if every score is known to
    /// have `min_accuracy`. Fails on invalid rows.
    fn score_block(&self, rows: Range<usize>, out: [&mut [f64]; 2]) -> Result<bool>;

    /// Writes each row's class if that is faster than `score_block`, and returns whether it did.
    fn try_predict_block(&self, _rows: Range<usize>, _out: &mut [isize]) -> bool {
        false
    }

    /// Returns the score of `output`, minus that of `other`, with its exact sign.
    fn evaluate_exact(&self, row: usize, output: usize, other: Option<usize>) -> f64;

    /// The ratio to its error bound from which a rounded score is reported. It is above 1 only if
    /// `evaluate_exact` is also accurate in magnitude.
    fn min_accuracy(&self) -> f64 {
        1.0
    }

    /// The output with the largest exact score. Ties go to the lowest index.
    fn find_argmax(&self, row: usize, scores: &[f64], error: f64) -> usize {
        let compare = |a, b| (self.evaluate_exact(row, a, Some(b)) + 0.0).total_cmp(&0.0);
        exact_argmax(scores, None, error, compare)
    }
}

/// Writes the row-major scores. Signs are exact, and no score exceeds that of the predicted class.
pub fn predict_scores(model: &dyn Predictor, out: &mut [f64], context: &Context) -> Result<()> {
    let (width, accuracy) = (model.output_count(), model.min_accuracy());
    for_each_block(model, out, width, context, |rows, out| {
        if width == 1 {
            return score_binary(model, rows, out, accuracy);
        }
        let mut errors = vec![0.0; rows.len()];
        model.score_block(rows.clone(), [out, &mut errors])?;
        let mut uncertain = Vec::new();
        vectorised!(simd::active_level(), simd => for (index, scores) in out.chunks(width).enumerate() {
            let (error, mut is_certain) = (errors[index], true);
            scores.iter().for_each(|&score| is_certain &= is_accurate(score, accuracy * error));
            uncertain.extend((!is_certain || find_clear_argmax(simd, scores, error).is_none()).then_some(index));
        });
        for index in uncertain {
            let (row, error) = (rows.start + index, errors[index]);
            let scores = &mut out[index * width..][..width];
            let best = model.find_argmax(row, scores, error);
            let cutoff = max_score(scores, None) - error;
            let is_near_tie = accuracy > 1.0 && scores.iter().filter(|&&s| s >= cutoff).count() > 1;
            for (output, score) in scores.iter_mut().enumerate() {
                if !is_accurate(*score, accuracy * error) || is_near_tie && *score >= cutoff {
                    *score = model.evaluate_exact(row, output, None);
                }
            }
            scores[best] = max_score(scores, None);
        }
        Ok(())
    })
}

/// Writes `labels[1]` for each row whose exact score is at least zero, and else `labels[0]`.
pub fn predict_labels<T: Copy + Send + Sync>(
    model: &dyn Predictor,
    out: &mut [T],
    labels: [T; 2],
    context: &Context,
) -> Result<()> {
    for_each_block(model, out, 1, context, |rows, out| {
        let mut scores = vec![0.0; rows.len()];
        score_binary(model, rows, &mut scores, 1.0)?;
        vectorised!(simd::active_level(), _simd => {
            // Local copies cannot alias `out`, which lets the compiler vectorize the loop.
            let [negative, positive] = labels;
            for (out, &score) in out.iter_mut().zip(&scores) {
                *out = if score >= 0.0 { positive } else { negative };
            }
        });
        Ok(())
    })
}

/// Writes the class with each row's largest exact score. Ties go to the lowest index.
pub fn predict_classes(model: &dyn Predictor, out: &mut [isize], context: &Context) -> Result<()> {
    let width = model.output_count();
    for_each_block(model, out, 1, context, |rows, out| {
        if model.try_predict_block(rows.clone(), out) {
            return Ok(());
        }
        let (mut scores, mut errors) = (vec![0.0; rows.len() * width], vec![0.0; rows.len()]);
        model.score_block(rows.clone(), [&mut scores, &mut errors])?;
        vectorised!(simd::active_level(), simd => for (index, scores) in scores.chunks(width).enumerate() {
            let find_exactly = || model.find_argmax(rows.start + index, scores, errors[index]);
            out[index] = find_clear_argmax(simd, scores, errors[index]).unwrap_or_else(find_exactly) as isize;
        });
        Ok(())
    })
}

/// Returns the argmax if `error` is zero or the argmax exceeds every other score by over `error`.
#[inline(always)]
pub(super) fn find_clear_argmax<S: Simd>(simd: S, scores: &[f64], error: f64) -> Option<usize> {
    let (chunks, mut cutoff) = (scores.as_chunks::<8>(), f64::MIN);
    if let [first, others @ ..] = chunks.0 {
        let first = f64x8::simd_from(simd, *first);
        let maxima = others.iter().fold(first, |max, &chunk| max.max(chunk));
        cutoff = max_score(maxima.as_slice(), None);
    }
    cutoff = cutoff.max(max_score(chunks.1, None)) - error;
    let (mut count, mut first) = (0u32, u32::MAX);
    for (index, &score) in scores.iter().enumerate() {
        count += u32::from(score >= cutoff);
        let candidate = select_unpredictable(score >= cutoff, index as u32, u32::MAX);
        first = first.min(candidate);
    }
    (error == 0.0 || count == 1 && error < f64::INFINITY).then_some(first as usize)
}

#[inline(always)]
pub(super) fn is_accurate(score: f64, min_magnitude: f64) -> bool {
    (score.abs() >= min_magnitude) & (min_magnitude < f64::INFINITY)
}

/// Writes the scores of a model with one output. A score under `accuracy` times its error is
/// recomputed exactly.
fn score_binary(
    model: &dyn Predictor,
    rows: Range<usize>,
    scores: &mut [f64],
    accuracy: f64,
) -> Result<()> {
    let mut errors = vec![0.0; rows.len()];
    if !model.score_block(rows.clone(), [scores, &mut errors])? {
        for ((row, score), error) in rows.zip(scores).zip(errors) {
            if !is_accurate(*score, accuracy * error) {
                *score = model.evaluate_exact(row, 0, None);
            }
        }
    }
    Ok(())
}

/// Runs `task` in parallel on each block of rows and its part of `out`, `width` values per row.
fn for_each_block<T: Send>(
    model: &dyn Predictor,
    out: &mut [T],
    width: usize,
    context: &Context,
    task: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let (block_len, row_cost) = model.get_block_shape();
    let work = (out.len() / width).saturating_mul(row_cost);
    let blocks = out.chunks_mut(block_len * width).enumerate();
    context.parallel_map(blocks, work, |(index, out)| {
        let start = index * block_len;
        task(start..start + out.len() / width, out)
    })?;
    // A cancelled `evaluate_exact` returns an arbitrary value.
    context.check_cancelled()
}

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;

    use super::*;

    #[test]
    fn an_argmax_is_clear_only_beyond_the_error_bound() {
        for length in 2..28 {
            for best in 0..length {
                let mut scores = vec![-1.0; length];
                (scores[best], scores[(best + 1) % length]) = (2.0, 1.5);
                let find = |error| find_clear_argmax(Fallback::new(), &scores, error);
                assert_eq!(
                    [0.499, 0.5, f64::INFINITY].map(find),
                    [Some(best), None, None]
                );
            }
        }
        assert_eq!(
            find_clear_argmax(Fallback::new(), &[0.0, 1.0, 1.0], 0.0),
            Some(1)
        );
    }
}
