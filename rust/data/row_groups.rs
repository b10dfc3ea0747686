//! SIMD loops over eight contiguous rows at a time.
//!
//! The rows share each load of the weights, and the horizontal sum and the branch on its result,
//! which cost more than a short dot product.

use std::ops::Range;

use fearless_simd::{f64x4, prelude::*};

use super::Dense;
use super::dense_simd::{Quad, load, prefetch_sixteen, store_quad};
use super::matrix::{Dot, Fold, Found, Matrix, RowSelection, ScoreFilter, Sums};
use crate::numeric::Element;

/// The sum of each vector's lanes.
#[inline(always)]
fn sum_lanes<S: Simd>([a, b, c, d]: [f64x4<S>; 4]) -> f64x4<S> {
    let (a, b, c, d) = (a.split(), b.split(), c.split(), d.split());
    let ac = a.0.combine(c.0) + a.1.combine(c.1);
    let bd = b.0.combine(d.0) + b.1.combine(d.1);
    let even = f64x4::simd_from(ac.simd, [ac[0], bd[0], ac[2], bd[2]]);
    even + f64x4::simd_from(ac.simd, [ac[1], bd[1], ac[3], bd[3]])
}

impl<T: Element> Dense<T> {
    #[inline(always)]
    pub(super) fn can_fold_by_eights(&self) -> bool {
        self.column_stride == 1 && self.columns >= 4
    }

    /// A scan discards the scores after its first candidate, so grouping helps only shorter rows.
    #[inline(always)]
    pub(super) fn can_scan_by_eights(&self) -> bool {
        match self.column_stride {
            1 => (4..=(128 / size_of::<T>()).min(24)).contains(&self.columns),
            _ => self.row_stride == 1,
        }
    }

    /// Folds the four rows starting at each of `firsts`.
    #[inline(always)]
    fn fold_eight_rows<S: Simd, F: Fold>(
        &self,
        simd: S,
        firsts: [usize; 2],
        w: &[f64],
    ) -> [Quad<S>; 2] {
        let d = self.columns;
        assert!(self.can_fold_by_eights() && w.len() == d);
        assert!(firsts[0].max(firsts[1]) + 4 <= self.rows);
        let x = [self.address(firsts[0], 0), self.address(firsts[1], 0)];
        // SAFETY: `r` is below 8, and `j` at most d - 4.
        let at = |r: usize, j: usize| unsafe {
            load(x[r / 4].offset((r % 4) as isize * self.row_stride).add(j))
        };
        let ahead = self.stream_ahead.max(4 * d as isize);
        let fetch = |j: usize| {
            for x in x {
                prefetch_sixteen(x.wrapping_offset(ahead).wrapping_add(4 * j));
            }
        };
        let (last, zero) = ((d - 1) / 4 * 4, f64x4::splat(simd, 0.0));
        let mut sums = [[zero; 2]; 8];
        for (chunk_index, w) in w[..last].as_chunks().0.iter().enumerate() {
            let w = f64::to_f64x4(simd, w);
            for (r, sums) in sums.iter_mut().enumerate() {
                *sums = F::step(*sums, T::to_f64x4(simd, at(r, 4 * chunk_index)), w);
            }
            fetch(4 * chunk_index);
        }
        fetch(last);
        // The last four columns, masking those already summed. Their weights are loaded one by one,
        // because a load that spans several stores of the last update defeats store forwarding.
        // SAFETY: the pointer comes from a reference.
        let one = |j: usize| unsafe { std::ptr::read_volatile(&w[j]) };
        let w = f64::to_f64x4(simd, &[one(d - 4), one(d - 3), one(d - 2), one(d - 1)]);
        let is_remaining =
            f64::to_f64x4(simd, &[3.0, 2.0, 1.0, 0.0]).simd_lt((d - last) as i32 as f64);
        for (r, sums) in sums.iter_mut().enumerate() {
            let x = is_remaining.select(T::to_f64x4(simd, at(r, d - 4)), zero);
            *sums = F::step(*sums, x, w);
        }
        let four =
            |r: usize, k: usize| [sums[r][k], sums[r + 1][k], sums[r + 2][k], sums[r + 3][k]];
        [
            [sum_lanes(four(0, 0)), sum_lanes(four(0, 1))],
            [sum_lanes(four(4, 0)), sum_lanes(four(4, 1))],
        ]
    }

    /// Folds the longest prefix of `rows` whose length is a multiple of eight, and returns that length.
    #[inline(always)]
    pub(super) fn fold_by_eights<S: Simd, F: Fold>(
        &self,
        simd: S,
        rows: Range<usize>,
        w: &[f64],
        out: &mut Sums,
    ) -> usize {
        let half = rows.len() / 8 * 4;
        for index in (0..half).step_by(4) {
            let first = rows.start + index;
            let [low, high] = self.fold_eight_rows::<S, F>(simd, [first, first + half], w);
            store_quad::<S, F>(low, out, index);
            store_quad::<S, F>(high, out, index + half);
        }
        2 * half
    }

    /// Leaves the last rows, if there are fewer than eight, to `find_candidate`.
    #[inline(always)]
    pub(super) fn scan_by_eights<S: Simd, const ROW_MAJOR: bool>(
        &self,
        simd: S,
        rows: Range<usize>,
        filter: &ScoreFilter,
    ) -> Found {
        let mut first = rows.start;
        while first + 8 <= rows.end {
            let [low, high] = if ROW_MAJOR {
                let sums = self.fold_eight_rows::<S, Dot>(simd, [first, first + 4], filter.w);
                [sums[0][0], sums[1][0]]
            } else {
                self.dot_adjacent_rows(simd, first, filter.w)
            };
            let (labels, _) = filter.labels[first..first + 8].as_chunks();
            let labels = i8::to_f64x4(simd, &labels[0]).combine(i8::to_f64x4(simd, &labels[1]));
            let scores = (low.combine(high) + filter.bias) * labels;
            let lane = scores.simd_gt(filter.limit).to_bitmask().trailing_ones() as usize;
            if lane < 8 {
                return Some((first - rows.start + lane, scores[lane]));
            }
            first += 8;
        }
        let rest = self.find_candidate(RowSelection::Range(first..rows.end), filter);
        rest.map(|(index, score)| (first - rows.start + index, score))
    }
}
