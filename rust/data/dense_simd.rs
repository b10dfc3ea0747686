//! SIMD loops over a dense matrix.
//!
//! A row-major matrix is vectorized within each row. Other layouts are vectorized across rows, with
//! one lane per row. Both read memory sequentially.

use std::ops::Range;

use fearless_simd::{f64x2, f64x4, f64x8, prelude::*};

use super::Dense;
use super::matrix::{Dot, Fold, Found, Matrix, RowSelection, ScoreFilter, Sums, slice_sums};
use crate::numeric::Element;
use crate::runtime::simd::prefetch;

/// The minimum column count for which single-row operations use eight lanes.
const LONG_ROW_COLUMNS: usize = 64;

/// The two sums of a `Fold` for each of four rows.
pub(super) type Quad<S> = [f64x4<S>; 2];

/// # Safety
/// The `N` elements from `start` must be readable.
#[inline(always)]
pub(super) unsafe fn load<'a, T, const N: usize>(start: *const T) -> &'a [T; N] {
    // SAFETY: guaranteed by the caller.
    unsafe { &*start.cast() }
}

/// Prefetches the sixteen elements starting at `start`.
#[inline(always)]
pub(super) fn prefetch_sixteen<T>(start: *const T) {
    prefetch(start);
    if size_of::<T>() == 8 {
        prefetch(start.wrapping_add(8));
    }
}

#[inline(always)]
fn load_two<S: Simd, T: Element>(simd: S, [a, b]: &[T; 2]) -> f64x2<S> {
    [a.to_f64(), b.to_f64()].simd_into(simd)
}

#[inline(always)]
fn load_eight<S: Simd, T: Element>(simd: S, values: &[T; 8]) -> f64x8<S> {
    f64x8::from_fn(simd, |lane| values[lane].to_f64())
}

impl<T: Element> Dense<T> {
    /// Folds a contiguous row, and prefetches `ahead` elements ahead.
    #[inline(always)]
    fn fold_row<S: Simd, F: Fold>(&self, simd: S, row: usize, ahead: isize, w: &[f64]) -> [f64; 2] {
        let (x, w) = (self.row(row), &w[..self.columns]);
        let ((x16, x), (w16, w)) = (x.as_chunks::<16>(), w.as_chunks::<16>());
        // Four independent accumulators hide the FMA latency.
        let mut chains = [[f64x4::splat(simd, 0.0); 2]; 4];
        for (x, w) in x16.iter().zip(w16) {
            let (x4, w4) = (x.as_chunks().0, w.as_chunks().0);
            for (k, sums) in chains.iter_mut().enumerate() {
                *sums = F::step(*sums, T::to_f64x4(simd, &x4[k]), w4[k].simd_into(simd));
            }
            prefetch_sixteen(x.as_ptr().wrapping_offset(ahead));
        }
        prefetch_sixteen(x.as_ptr().wrapping_offset(ahead));
        let [mut sums, b, c, d] = chains;
        if !x16.is_empty() {
            sums = [
                (sums[0] + b[0]) + (c[0] + d[0]),
                (sums[1] + b[1]) + (c[1] + d[1]),
            ];
        }
        let ((x4, x), (w4, w)) = (x.as_chunks(), w.as_chunks());
        for (x, w) in x4.iter().zip(w4) {
            sums = F::step(sums, T::to_f64x4(simd, x), f64::to_f64x4(simd, w));
        }
        let (first, second) = (sums[0].split(), sums[1].split());
        let mut sums = [first.0 + first.1, second.0 + second.1];
        let ((x2, x), (w2, w)) = (x.as_chunks(), w.as_chunks());
        if let ([x], [w]) = (x2, w2) {
            sums = F::step(sums, load_two(simd, x), load_two(simd, w));
        }
        if let (&[x], &[w]) = (x, w) {
            sums = F::step(sums, load_two(simd, &[x, T::default()]), w.simd_into(simd));
        }
        [sums[0].reduce_sum(), sums[1].reduce_sum()]
    }

    /// Calls `visit(index, row, sums)` for each selected row, until one call returns `Some`.
    #[inline(always)]
    pub(super) fn find_map_rows<S: Simd, F: Fold, A>(
        &self,
        simd: S,
        selection: &RowSelection,
        w: &[f64],
        mut visit: impl FnMut(usize, usize, [f64; 2]) -> Option<A>,
    ) -> Option<A> {
        assert!(w.len() == self.columns);
        for index in 0..selection.len() {
            let row = selection.get(index);
            let ahead = match selection {
                RowSelection::Range(_) => self.stream_ahead,
                RowSelection::List(list) => {
                    let next = list.get(index + self.lookahead);
                    next.map_or(0, |&next| (next as isize - row as isize) * self.row_stride)
                }
            };
            let sums = self.fold_row::<S, F>(simd, row, ahead, w);
            if let Some(answer) = visit(index, row, sums) {
                return Some(answer);
            }
        }
        None
    }

    /// The dot products of the eight rows starting at `first`, in a column-major matrix.
    #[inline(always)]
    pub(super) fn dot_adjacent_rows<S: Simd>(
        &self,
        simd: S,
        first: usize,
        w: &[f64],
    ) -> [f64x4<S>; 2] {
        assert!(self.row_stride == 1 && first + 8 <= self.rows && w.len() == self.columns);
        let zeros = [f64x4::splat(simd, 0.0); 2];
        let (mut even, mut odd) = (zeros, zeros);
        let mut x = self.address(first, 0);
        let mut step = |sums: &mut [f64x4<S>; 2], w: f64| {
            prefetch(x.wrapping_byte_add(192));
            // SAFETY: `x` is at row `first` of a column, as there is a step for each weight.
            let (low, high) = unsafe { (load(x), load(x.add(4))) };
            sums[0] = T::to_f64x4(simd, low).mul_add(w, sums[0]);
            sums[1] = T::to_f64x4(simd, high).mul_add(w, sums[1]);
            x = x.wrapping_offset(self.column_stride);
        };
        let (pairs, rest) = w.as_chunks();
        for &[a, b] in pairs {
            step(&mut even, a);
            step(&mut odd, b);
        }
        if let &[last] = rest {
            step(&mut even, last);
        }
        [even[0] + odd[0], even[1] + odd[1]]
    }

    /// Adds the terms of `N` columns from `first` on to the sums in `out`, a multiple of four rows.
    #[inline(always)]
    fn accumulate_columns<S: Simd, F: Fold, const N: usize>(
        &self,
        simd: S,
        [first_row, first]: [usize; 2],
        w: &[f64],
        out: &mut Sums,
    ) {
        let rows = first_row..first_row + out[0].len();
        let columns: [&[[T; 4]]; N] =
            std::array::from_fn(|j| self.column(first + j)[rows.clone()].as_chunks().0);
        let w = &w[first..first + N];
        for (group, index) in (0..rows.len()).step_by(4).enumerate() {
            let mut quad = [f64x4::from_slice(simd, &out[0][index..index + 4]); 2];
            if F::PAIR {
                quad[1] = f64x4::from_slice(simd, &out[1][index..index + 4]);
            }
            for j in 0..N {
                let x = T::to_f64x4(simd, &columns[j][group]);
                quad = F::step(quad, x, f64x4::splat(simd, w[j]));
            }
            store_quad::<S, F>(quad, out, index);
        }
    }

    /// Folds a prefix of the rows and returns its length. The rest need a gather.
    #[inline(always)]
    pub(super) fn fold_rows<S: Simd, F: Fold>(
        &self,
        simd: S,
        selection: RowSelection,
        w: &[f64],
        out: &mut Sums,
    ) -> usize {
        assert!(out[0].len() == selection.len() && w.len() == self.columns);
        let done = match selection.clone() {
            RowSelection::Range(rows) if self.column_stride != 1 && self.row_stride == 1 => {
                return self.fold_column_major::<S, F>(simd, rows, w, out);
            }
            _ if self.column_stride != 1 => return 0,
            RowSelection::Range(rows) if const { !T::RARE } && self.can_fold_by_eights() => {
                self.fold_by_eights::<S, F>(simd, rows, w, out)
            }
            _ => 0,
        };
        let rest = selection.slice(done..selection.len());
        self.find_map_rows::<S, F, ()>(simd, &rest, w, |index, _, sums| {
            out[0][done + index] = sums[0];
            if F::PAIR {
                out[1][done + index] = sums[1];
            }
            None
        });
        selection.len()
    }

    /// Folds the longest prefix of `rows` whose length is a multiple of four, and returns that length.
    #[inline(always)]
    fn fold_column_major<S: Simd, F: Fold>(
        &self,
        simd: S,
        rows: Range<usize>,
        w: &[f64],
        out: &mut Sums,
    ) -> usize {
        let len = rows.len() / 4 * 4;
        for start in (0..len).step_by(4096) {
            let out = &mut slice_sums(out, start..len.min(start + 4096));
            out.iter_mut().for_each(|sums| sums.fill(0.0));
            for j in (0..self.columns / 4 * 4).step_by(4) {
                self.accumulate_columns::<S, F, 4>(simd, [rows.start + start, j], w, out);
            }
            for j in self.columns / 4 * 4..self.columns {
                self.accumulate_columns::<S, F, 1>(simd, [rows.start + start, j], w, out);
            }
        }
        len
    }

    #[inline(always)]
    pub(super) fn scan_row_major<S: Simd>(
        &self,
        simd: S,
        selection: &RowSelection,
        filter: &ScoreFilter,
    ) -> Found {
        let test = |index, row, [dot, _]: [f64; 2]| Some((index, filter.filter_score(row, dot)?));
        self.find_map_rows::<S, Dot, _>(simd, selection, filter.w, test)
    }

    #[inline(always)]
    pub(super) fn dot_row<S: Simd>(&self, simd: S, row: usize, w: &[f64]) -> f64 {
        match self.columns {
            LONG_ROW_COLUMNS.. => self.dot_long_row(simd, row, w),
            _ => self.fold_row::<S, Dot>(simd, row, 64, w)[0],
        }
    }

    #[inline(never)]
    pub(super) fn dot_strided_row(&self, row: usize, w: &[f64]) -> f64 {
        let mut sums = [0.0; 4];
        for (j, w) in w.iter().enumerate() {
            let [a, b, c, d] = sums;
            sums = [b, c, d, a + self.get(row, j).to_f64() * w];
        }
        sums.iter().sum()
    }

    #[inline(always)]
    fn dot_long_row<S: Simd>(&self, simd: S, row: usize, w: &[f64]) -> f64 {
        let ((w8, w), (x8, x)) = (w.as_chunks::<8>(), self.row(row).as_chunks());
        self.prefetch_row(row);
        let mut sums = [f64x8::splat(simd, 0.0); 2];
        for (&w, x) in w8.iter().zip(x8) {
            sums = [sums[1], load_eight(simd, x).mul_add(w, sums[0])];
        }
        let rest: f64 = w.iter().zip(x).map(|(w, x)| w * x.to_f64()).sum();
        (sums[0] + sums[1]).reduce_sum() + rest
    }

    /// Stores in the chunks that `fold_row` loads, so that store forwarding succeeds.
    #[inline(always)]
    pub(super) fn axpy_row<S: Simd>(&self, simd: S, row: usize, step: f64, w: &mut [f64]) {
        let (mut w, mut x) = (w, self.row(row));
        if self.columns >= LONG_ROW_COLUMNS {
            let (w8, x8);
            ((w8, w), (x8, x)) = (w.as_chunks_mut(), x.as_chunks());
            for (w, x) in w8.iter_mut().zip(x8) {
                *w = (load_eight(simd, x) * step + f64x8::simd_from(simd, *w)).into();
            }
        }
        let ((w4, w), (x4, x)) = (w.as_chunks_mut(), x.as_chunks());
        for (w, x) in w4.iter_mut().zip(x4) {
            *w = (T::to_f64x4(simd, x) * step + f64x4::simd_from(simd, *w)).into();
        }
        let ((w2, w), (x2, x)) = (w.as_chunks_mut(), x.as_chunks());
        if let ([w], [x]) = (w2, x2) {
            *w = (load_two(simd, x) * step + f64x2::simd_from(simd, *w)).into();
        }
        if let ([w], [x]) = (w, x) {
            *w += x.to_f64() * step;
        }
    }
}

/// Writes the sums of four rows to `out` at `index`.
#[inline(always)]
pub(super) fn store_quad<S: Simd, F: Fold>(quad: Quad<S>, out: &mut Sums, index: usize) {
    for sum_index in 0..1 + usize::from(F::PAIR) {
        quad[sum_index].store_slice(&mut out[sum_index][index..index + 4]);
    }
}
