//! Counts the mistakes of many weight vectors in one read of X.
//!
//! Scores are computed in 16-bit fixed point. Those within the error bound of the threshold are
//! recomputed in float64 and, if necessary, exactly.

use std::sync::Mutex;

use fearless_simd::{i32x16, mask32x16, prelude::*};

use crate::data::{Rows, norm_upper_bound};

use crate::model::fixed_point::{FixedPointRows, FixedPointWeights, LANES, MAX_DIM};
use crate::model::{ModelWeights, Slack, Weights};
use crate::runtime::{Context, Result, simd};
use crate::train::Settings;
use crate::vectorised;

/// The number of coordinates in a tile, chosen to fit the CPU cache.
const TILE_VALUES: usize = 1 << 15;

/// Counts the rows with z·w <= `threshold`.
pub fn count_mistakes(
    rows: &Rows,
    weights: &ModelWeights,
    settings: &Settings,
    threshold: f64,
    context: &Context,
) -> Result<u64> {
    let (mut count, classes) = (0, settings.classes);
    let visit = |_| count += 1;
    match (weights, classes, settings.kernel) {
        (ModelWeights::Binary(w), ..) => w.for_each_mistake(rows, threshold, context, visit)?,
        (ModelWeights::Multiclass(w), Some((labels, _)), _) => {
            w.for_each_mistake((rows, labels), threshold, context, visit)?
        }
        (ModelWeights::Kernel(expansion), _, Some(cache)) => {
            return expansion.count_mistakes(rows, classes, cache, threshold, context);
        }
        _ => unreachable!("the weights were trained with these settings"),
    }
    Ok(count)
}

pub fn count_mistakes_per_model(
    rows: &Rows,
    models: &[&ModelWeights],
    settings: &Settings,
    threshold: f64,
    context: &Context,
) -> Result<Vec<u64>> {
    let work = (rows.len() * rows.row_length()).saturating_mul(models.len());
    let binary_models = models.iter().filter_map(|model| match model {
        ModelWeights::Binary(weights) => Some(weights),
        _ => None,
    });
    let weights = &Vec::from_iter(binary_models);
    let too_sparse = rows.dim() > 16 * rows.row_length();
    if too_sparse || rows.dim() > MAX_DIM || weights.len() < 3 {
        let serial = &context.single_threaded();
        let count = |weights| count_mistakes(rows, weights, settings, threshold, serial);
        return context.parallel_map(models.iter().copied(), work, count);
    }
    let quantized = Vec::from_iter(weights.iter().map(|weights| {
        let (mut fixed, norm) = (FixedPointWeights::default(), norm_upper_bound(weights.floats()));
        vectorised!(simd::active_level(), simd => fixed.quantize(simd, weights.padded(), norm, rows.radius()));
        fixed
    }));
    let length = (TILE_VALUES / rows.dim()).clamp(1, 1024);
    let length = length.next_multiple_of(2 * LANES);
    let totals = Mutex::new(vec![0; weights.len()]);
    context.parallel_map((0..rows.len()).step_by(length), work / 4, |start| {
        let range = start..rows.len().min(start + length);
        let fixed = FixedPointRows::new(rows, range, threshold, &Slack::default());
        let tile = Tile {
            rows,
            start,
            fixed,
            weights,
            quantized: &quantized,
            threshold,
        };
        // Use as many accumulators as there are vector registers.
        let counts = vectorised!(simd::active_level(), simd => match get_lane_count(simd) {
            16 if tile.fixed.panel_count().is_multiple_of(2) => tile.count_mistakes::<_, 2, 6>(simd),
            4 => tile.count_mistakes::<_, 1, 3>(simd),
            _ => tile.count_mistakes::<_, 1, 5>(simd),
        });
        let mut totals = totals.lock().expect("adding does not panic");
        for (total, count) in totals.iter_mut().zip(counts) {
            *total += count as u64;
        }
        Ok(())
    })?;
    Ok(totals.into_inner().expect("adding does not panic"))
}

#[inline(always)]
fn get_lane_count<S: Simd>(_: S) -> usize {
    S::i32s::LEN
}

/// A cache-sized range of rows beginning at `start`, and all weight vectors.
struct Tile<'a> {
    rows: &'a Rows<'a>,
    start: usize,
    fixed: FixedPointRows,
    weights: &'a [&'a Weights],
    quantized: &'a [FixedPointWeights],
    threshold: f64,
}

impl Tile<'_> {
    /// Counts each weight vector's mistakes, with `P` panels and `K` vectors per iteration.
    #[inline(always)]
    fn count_mistakes<S: Simd, const P: usize, const K: usize>(&self, simd: S) -> Vec<i32> {
        let fixed = &self.fixed;
        let (error_bound, last) = (fixed.error_bound, self.quantized.len() - 1);
        let mut counts = vec![0; self.quantized.len().next_multiple_of(K)];
        for (first, counts) in (0..).step_by(K).zip(counts.as_chunks_mut::<K>().0) {
            // Unused slots repeat the last vector.
            let models: [usize; K] = std::array::from_fn(|k| last.min(first + k));
            let quantized = models.map(|model| &self.quantized[model]);
            let mut mistakes = [i32x16::splat(simd, 0); K];
            for panel in (0..self.fixed.panel_count()).step_by(P) {
                let margins = fixed.compute_margins::<S, P, K>(simd, panel, quantized);
                let mut is_certain = mask32x16::splat(simd, true);
                for k in 0..K {
                    for margin in margins[k] {
                        let is_mistake = margin.simd_lt(-error_bound);
                        mistakes[k] = is_mistake.select(mistakes[k] + 1, mistakes[k]);
                        is_certain &= margin.abs().simd_gt(error_bound);
                    }
                }
                if is_certain.all_true() {
                    continue;
                }
                for k in 0..K {
                    for (index, margin) in margins[k].iter().enumerate() {
                        let uncertain = !(margin.abs().simd_gt(error_bound).to_bitmask() as u16);
                        if uncertain != 0 {
                            counts[k] +=
                                self.count_uncertain_rows(uncertain, panel + index, models[k]);
                        }
                    }
                }
            }
            for k in 0..K {
                counts[k] += mistakes[k].reduce_sum();
            }
        }
        counts
    }

    /// Counts the mistakes among the rows of `panel` in the bit mask `uncertain`.
    #[inline(never)]
    fn count_uncertain_rows(&self, mut uncertain: u16, panel: usize, model: usize) -> i32 {
        let (rows, weights, mut count) = (self.rows, self.weights[model], 0);
        while uncertain != 0 {
            let row = self.start + LANES * panel + uncertain.trailing_zeros() as usize;
            if row < rows.len() {
                let score = rows.score(row, weights.floats());
                count += i32::from(weights.is_mistake(rows, row, score, self.threshold));
            }
            uncertain &= uncertain - 1;
        }
        count
    }
}
