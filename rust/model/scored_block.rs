//! The class scores of the next few dense rows, computed as one matrix product.
//!
//! Scoring one row reads the whole weight table for one multiply-add per weight. A block shares
//! each read among its rows. After an update, the two changed classes are scored again from their
//! new weights, so `ClassWeights::error_bound` holds for every score.

use fearless_simd::{f64x4, prelude::*};

use super::class_weights::{BIAS_LINE, ClassWeights, FIRST_FEATURE_LINE};
use crate::data::{RowSelection, Rows};
use crate::runtime::simd;
use crate::vectorised;

/// With two vectors of classes, the accumulators of this many rows fit 16 registers.
const BLOCK_LEN: usize = 6;

#[derive(Default)]
pub struct ScoredBlock {
    /// The rows, of which `next..len` have not been taken, their labels and their rounded margins.
    rows: [usize; BLOCK_LEN],
    labels: [usize; BLOCK_LEN],
    margins: [f64; BLOCK_LEN],
    next: usize,
    len: usize,
    /// Row-major, of shapes (`BLOCK_LEN`, features) and (`BLOCK_LEN`, padded classes).
    values: Vec<f64>,
    scores: Vec<f64>,
}

impl ScoredBlock {
    /// Takes the next row and returns its margin, if that row is `row`.
    #[inline(always)]
    pub fn take_margin(&mut self, row: usize) -> Option<f64> {
        (self.next < self.len && self.rows[self.next] == row).then(|| {
            self.next += 1;
            self.margins[self.next - 1]
        })
    }

    /// The class scores of the row last taken.
    #[inline(always)]
    pub fn get_last_scores(&self, weights: &ClassWeights) -> &[f64] {
        &self.scores[(self.next - 1) * weights.lanes()..][..weights.class_count]
    }

    /// Must follow each update. Scores `changed_classes` again, for the rows not yet taken.
    #[inline(always)]
    pub fn refresh(&mut self, weights: &ClassWeights, changed_classes: [usize; 2]) {
        if self.next < self.len {
            self.score_classes(weights, Some(changed_classes));
        }
    }

    pub fn clear(&mut self) {
        self.next = self.len;
    }

    /// Starts a new block with the first rows of `selection`, and returns their number.
    #[inline(always)]
    pub fn fill(
        &mut self,
        weights: &ClassWeights,
        rows: &Rows,
        selection: RowSelection,
        get_label: impl Fn(usize) -> usize,
    ) -> usize {
        (self.next, self.len) = (0, selection.len().min(BLOCK_LEN));
        let (d, mut indices) = (weights.feature_count, [0; BLOCK_LEN]);
        for (index, row) in selection.iter().take(BLOCK_LEN).enumerate() {
            (self.rows[index], self.labels[index]) = (row, get_label(row));
            indices[index] = rows.matrix_index(row) as u32;
        }
        self.values.resize(BLOCK_LEN * d, 0.0);
        self.scores.resize(BLOCK_LEN * weights.lanes(), 0.0);
        let block = RowSelection::List(&indices[..self.len]);
        rows.matrix().read_rows(block, &mut self.values, d);
        if rows.len() * d > 1 << 18 {
            let upcoming = self.len..selection.len().min(2 * BLOCK_LEN);
            upcoming.for_each(|index| rows.prefetch_row(selection.get(index)));
        }
        self.score_classes(weights, None);
        self.len
    }

    /// Scores the vectors that contain the classes `only`, or else all, and computes the margins.
    #[inline(never)]
    fn score_classes(&mut self, weights: &ClassWeights, only: Option<[usize; 2]>) {
        vectorised!(simd::active_level(), simd => {
            self.score_simd(simd, weights, only);
            self.compute_margins(simd, weights);
        })
    }

    #[inline(always)]
    fn score_simd<S: Simd>(&mut self, simd: S, weights: &ClassWeights, only: Option<[usize; 2]>) {
        let (lanes, width) = (weights.lanes(), S::f64s::LEN);
        if lanes < width {
            return self.multiply::<S, f64x4<S>, 1>(simd, weights, [0]);
        }
        for first in (0..only.map_or(lanes, |_| 1)).step_by(2 * width) {
            // The last vector of a line may overlap the one before it.
            let to_start = |class: usize| (class / width * width).min(lanes - width);
            let [low, high] = only.unwrap_or([first, first + width]);
            match [to_start(low), to_start(high)] {
                [low, high] if low == high => self.multiply::<S, S::f64s, 1>(simd, weights, [low]),
                starts => self.multiply::<S, S::f64s, 2>(simd, weights, starts),
            }
        }
    }

    /// Writes the scores of every row for the `N` vectors of classes at `starts`.
    #[inline(always)]
    fn multiply<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
        &mut self,
        simd: S,
        weights: &ClassWeights,
        starts: [usize; N],
    ) {
        let (d, lanes) = (weights.feature_count, weights.lanes());
        let flat = weights.flat.floats();
        let mut x = [flat; BLOCK_LEN];
        for (row, x) in x.iter_mut().enumerate() {
            *x = &self.values[row * d..][..d];
        }
        let mut sums = [[V::splat(simd, 0.0); BLOCK_LEN]; N];
        for (sums, start) in sums.iter_mut().zip(starts) {
            *sums = [V::from_slice(simd, &flat[BIAS_LINE * lanes + start..][..V::LEN]); BLOCK_LEN];
        }
        if weights.lines().is_empty() {
            for (j, line) in (0..d).zip(flat[FIRST_FEATURE_LINE * lanes..].chunks_exact(lanes)) {
                add_products(simd, &mut sums, line, starts, (&x, j));
            }
        }
        for (j, &line) in (0..d).zip(weights.lines()) {
            let line = &flat[line as usize * lanes..][..lanes];
            add_products(simd, &mut sums, line, starts, (&x, j));
        }
        for (sums, start) in sums.into_iter().zip(starts) {
            for (row, sum) in sums.into_iter().enumerate() {
                sum.store_slice(&mut self.scores[row * lanes + start..][..V::LEN]);
            }
        }
    }

    /// A margin is the score of the label minus the maximum score of the other classes.
    #[inline(always)]
    fn compute_margins<S: Simd>(&mut self, simd: S, weights: &ClassWeights) {
        let (lanes, lowest) = (weights.lanes(), f64x4::splat(simd, f64::MIN));
        let mut maxima = [lowest; BLOCK_LEN];
        for start in (0..lanes).step_by(4) {
            let classes = f64x4::simd_from(simd, [0.0, 1.0, 2.0, 3.0]) + start as f64;
            let is_padding = classes.simd_ge(weights.class_count as f64);
            for (row, max) in maxima.iter_mut().enumerate() {
                let scores = f64x4::from_slice(simd, &self.scores[row * lanes + start..][..4]);
                let is_excluded = is_padding | classes.simd_eq(self.labels[row] as u32 as f64);
                *max = max.max(is_excluded.select(lowest, scores));
            }
        }
        for (row, max) in maxima.into_iter().enumerate() {
            self.margins[row] = self.scores[row * lanes + self.labels[row]] - max.reduce_max();
        }
    }
}

/// Adds the products of feature `j` of the rows `x` and its `line` of weights.
#[inline(always)]
fn add_products<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    simd: S,
    sums: &mut [[V; BLOCK_LEN]; N],
    line: &[f64],
    starts: [usize; N],
    (x, j): (&[&[f64]; BLOCK_LEN], usize),
) {
    for (sums, start) in sums.iter_mut().zip(starts) {
        let w = V::from_slice(simd, &line[start..][..V::LEN]);
        for (sum, x) in sums.iter_mut().zip(x) {
            *sum = w.mul_add(x[j], *sum);
        }
    }
}
