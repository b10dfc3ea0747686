//! A compressed sparse row (CSR) matrix, whose column indices may be unsorted.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Fallback, f64x2, prelude::*};

use super::entries::for_each_rank;
use super::matrix::{Dot, DotWithAbsSum, Fold, Squares};
use super::{Found, Layout, Matrix, MatrixInfo, Reduction, RowSelection, ScoreFilter, Sums};
use crate::numeric::{Element, Term};
use crate::runtime::simd::prefetch;
use crate::runtime::{Error, Result};

/// The prefetch distance of a scan, in entries. It would slow the reading of a single row.
const STREAM_DISTANCE: usize = 512;

pub trait Index: Copy + Ord + Into<i64> + Send + Sync + 'static {
    #[inline(always)]
    fn index(self) -> usize {
        self.into() as usize
    }
}

impl Index for i32 {}
impl Index for i64 {}
impl Index for u32 {}

pub struct Sparse<'a, T: Element, I: Index> {
    pub values: Cow<'a, [T]>,
    pub indices: Cow<'a, [I]>,
    /// The offset of each row in `values`, followed by the end of the last row (scipy's `indptr`).
    pub starts: Cow<'a, [i64]>,
    columns: usize,
}

impl<'a, T: Element, I: Index> Sparse<'a, T, I> {
    pub fn new(
        values: impl Into<Cow<'a, [T]>>,
        indices: impl Into<Cow<'a, [I]>>,
        starts: impl Into<Cow<'a, [i64]>>,
        columns: usize,
    ) -> Self {
        Self {
            values: values.into(),
            indices: indices.into(),
            starts: starts.into(),
            columns,
        }
    }

    #[inline(always)]
    fn entry_range(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    #[inline(always)]
    fn row_entries(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        let (indices, values) = (
            &self.indices[self.entry_range(row)],
            &self.values[self.entry_range(row)],
        );
        indices.iter().zip(values).map(|(j, &x)| (j.index(), x))
    }

    /// Gathering weights is scalar work on every CPU, so this loop needs no SIMD dispatch. It
    /// prefetches the entries that are `ahead` further on.
    #[inline(always)]
    fn fold_row<F: Fold>(&self, row: usize, ahead: usize, w: impl Fn(usize) -> f64) -> [f64; 2] {
        let simd = Fallback::new();
        let step = |sums, j: [I; 2], x: [f64; 2]| {
            let w = [w(j[0].index()), w(j[1].index())];
            F::step(sums, f64x2::simd_from(simd, x), w.simd_into(simd))
        };
        let (j4, j1) = self.indices[self.entry_range(row)].as_chunks::<4>();
        let (x4, x1) = self.values[self.entry_range(row)].as_chunks::<4>();
        let [mut low, mut high] = [[f64x2::splat(simd, 0.0); 2]; 2];
        for (j, x) in j4.iter().zip(x4) {
            prefetch(x.as_ptr().wrapping_add(ahead));
            prefetch(j.as_ptr().wrapping_add(ahead));
            low = step(low, [j[0], j[1]], [x[0].to_f64(), x[1].to_f64()]);
            high = step(high, [j[2], j[3]], [x[2].to_f64(), x[3].to_f64()]);
        }
        for (&j, x) in j1.iter().zip(x1) {
            low = step(low, [j, j], [x.to_f64(), 0.0]);
        }
        let (first, second) = (low[0] + high[0], low[1] + high[1]);
        [first.reduce_sum(), second.reduce_sum()]
    }

    /// The rounded x·w of the row at `position` in `rows`. It prefetches upcoming rows, and the next
    /// row's weights if `w` exceeds the cache.
    #[inline(never)]
    fn dot_in_sequence(&self, rows: &RowSelection, position: usize, w: &[f64]) -> f64 {
        if w.len() > 1 << 17 && position + 1 < rows.len() {
            for j in &self.indices[self.entry_range(rows.get(position + 1))] {
                prefetch(w.as_ptr().wrapping_add(j.index()));
            }
        }
        if let RowSelection::List(list) = rows
            && let Some(&[soon, .., later]) = list.get(position + 4..position + 12)
        {
            prefetch(&self.starts[later as usize]);
            self.prefetch_row(soon as usize);
        }
        self.fold_row::<Dot>(rows.get(position), STREAM_DISTANCE, |j| w[j])[0]
    }
}

// The next three functions depend on only one of the two types, so they are compiled less often.
#[inline(never)]
fn append_indices<I: Index>(indices: &[I], out: &mut Vec<u32>) {
    out.extend(indices.iter().map(|j| j.index() as u32));
}

#[inline(never)]
fn append_values<T: Element>(values: &[T], out: &mut Vec<f64>) {
    out.extend(values.iter().map(|x| x.to_f64()));
}

/// Checks that the offsets `starts` of `rows` are within `indices`, and that each row's indices are
/// distinct and below `column_count`.
#[inline(never)]
fn validate_structure<I: Index>(
    rows: Range<usize>,
    starts: &[i64],
    indices: &[I],
    column_count: usize,
) -> Result<()> {
    let mut columns = Vec::new();
    for row in rows {
        let Some(indices) = indices.get(starts[row] as usize..starts[row + 1] as usize) else {
            return Err(Error::Invalid(format!(
                "X.indptr is corrupt at row {row}: it must be non-decreasing and within X.data"
            )));
        };
        let [first, rest @ ..] = indices else {
            continue;
        };
        let is_increasing = (indices.iter().zip(rest)).fold(true, |all, (a, b)| all & (a < b));
        if is_increasing && first.index().max(indices[rest.len()].index()) < column_count {
            continue;
        }
        if let Some(&j) = indices.iter().find(|j| j.index() >= column_count) {
            return Err(Error::Invalid(format!(
                "X.indices holds {} in row {row}, outside the {column_count} columns",
                j.into()
            )));
        }
        columns.clear();
        append_indices(indices, &mut columns);
        // The ranks sum to 0 + 1 + 2 + ... only if no two columns are equal.
        let mut rank_sum = 0;
        for_each_rank(&columns, |_, rank| rank_sum += rank);
        if 2 * rank_sum != indices.len() * rest.len() {
            return Err(Error::DuplicateEntries);
        }
    }
    Ok(())
}

impl<T: Element, I: Index> Matrix for Sparse<'_, T, I> {
    fn info(&self) -> MatrixInfo {
        let row_count = self.starts.len() - 1;
        MatrixInfo {
            shape: [row_count, self.columns],
            layout: Layout::Sparse,
            row_length: self.values.len().div_ceil(row_count.max(1)),
            entry_bytes: size_of::<T>() + size_of::<I>(),
            is_integer: T::INTEGER,
        }
    }

    fn validate(&self, rows: Range<usize>) -> Result<()> {
        let indices = &self.indices[..self.indices.len().min(self.values.len())];
        validate_structure(rows, &self.starts, indices, self.columns)
    }

    fn reduce_rows(&self, selection: RowSelection, reduction: Reduction, [first, second]: Sums) {
        for (index, row) in selection.iter().enumerate() {
            [first[index], second[index]] = match reduction {
                Reduction::Dot(w) => {
                    first[index] = self.dot_in_sequence(&selection, index, w);
                    continue;
                }
                Reduction::DotWithAbsSum(w) => {
                    self.fold_row::<DotWithAbsSum>(row, STREAM_DISTANCE, |j| w[j])
                }
                Reduction::Squares => self.fold_row::<Squares>(row, STREAM_DISTANCE, |_| 0.0),
            }
        }
    }

    fn dot(&self, row: usize, w: &[f64]) -> f64 {
        self.fold_row::<Dot>(row, 0, |j| w[j])[0]
    }

    fn find_candidate(&self, rows: RowSelection, filter: &ScoreFilter) -> Found {
        let dot = |index, _| self.dot_in_sequence(&rows, index, filter.w);
        filter.find_by_row(&rows, dot)
    }

    #[inline(never)]
    fn add_row(&self, row: usize, step: f64, w: &mut [f64]) {
        self.row_entries(row)
            .for_each(|(j, x)| w[j] += x.to_f64() * step);
    }

    fn for_each_entry(&self, row: usize, visit: &mut dyn FnMut(usize, f64)) {
        self.row_entries(row)
            .for_each(|(j, x)| visit(j, x.to_f64()));
    }

    fn unpack_row(&self, row: usize, next: usize, columns: &mut Vec<u32>, values: &mut Vec<f64>) {
        if next != row {
            self.prefetch_row(next);
        }
        columns.clear();
        values.clear();
        let entries = self.entry_range(row);
        append_indices(&self.indices[entries.clone()], columns);
        append_values(&self.values[entries], values);
    }

    /// The row need not have been validated.
    #[inline(never)]
    fn prefetch_row(&self, row: usize) {
        for entry in self.entry_range(row).step_by(8).take(16) {
            prefetch(self.values.as_ptr().wrapping_add(entry));
            prefetch(self.indices.as_ptr().wrapping_add(entry));
        }
    }

    fn for_each_term(&self, row: usize, visit: &mut dyn FnMut(usize, Term)) {
        self.row_entries(row)
            .for_each(|(j, x)| visit(j, x.to_term()));
    }
}
