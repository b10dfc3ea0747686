//! The `Matrix` trait, which hides the layout and the element type of X from all algorithms.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::numeric::{Element, Term, gemm::ROUNDER};
use crate::runtime::Result;

/// An ordered selection of row indices.
#[derive(Debug, Clone)]
pub enum RowSelection<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

impl RowSelection<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Range(range) => range.start + index,
            Self::List(list) => list[index] as usize,
        }
    }

    /// The four rows starting at `index`. The last row is repeated to fill any past the end.
    #[inline(always)]
    pub fn get_four(&self, index: usize) -> [usize; 4] {
        let last = self.len() - 1;
        let at = |step: usize| self.get((index + step).min(last));
        [at(0), at(1), at(2), at(3)]
    }

    #[inline(always)]
    pub fn slice(&self, indices: Range<usize>) -> Self {
        match self {
            Self::Range(range) => {
                Self::Range(range.start + indices.start..range.start + indices.end)
            }
            Self::List(list) => Self::List(&list[indices]),
        }
    }

    /// The row to prefetch while the one at `index` is read.
    #[inline(always)]
    pub fn get_upcoming(&self, index: usize) -> usize {
        self.get((index + 4).min(self.len() - 1))
    }

    /// Consecutive parts of at most `len` rows, each with its offset.
    pub fn chunks(&self, len: usize) -> impl Iterator<Item = (usize, Self)> {
        let starts = (0..self.len()).step_by(len);
        starts.map(move |start| (start, self.slice(start..self.len().min(start + len))))
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// A reduction of a row to one or two sums, in any order of addition.
pub(super) trait Fold {
    const PAIR: bool;
    fn step<S: Simd, V: SimdFloat<S, Element = f64>>(sums: [V; 2], x: V, w: V) -> [V; 2];
}

/// Σ w·x.
pub(super) struct Dot;
/// Σ w·x, and Σ |w·x|, which bounds its rounding error.
pub(super) struct DotWithAbsSum;
/// Σ x², and a sum that is zero only if each x below 2^51 is integer-valued.
pub(super) struct Squares;

impl Fold for Dot {
    const PAIR: bool = false;

    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = f64>>([dot, rest]: [V; 2], x: V, w: V) -> [V; 2] {
        [x.mul_add(w, dot), rest]
    }
}

impl Fold for DotWithAbsSum {
    const PAIR: bool = true;

    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = f64>>([dot, abs_sum]: [V; 2], x: V, w: V) -> [V; 2] {
        [x.mul_add(w, dot), x.abs().mul_add(w.abs(), abs_sum)]
    }
}

impl Fold for Squares {
    const PAIR: bool = true;

    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = f64>>([sum, rest]: [V; 2], x: V, _: V) -> [V; 2] {
        [x.mul_add(x, sum), rest + (x + ROUNDER - ROUNDER - x).abs()]
    }
}

/// The `Fold` that `Matrix::reduce_rows` computes, with its weights.
#[derive(Clone, Copy)]
pub enum Reduction<'a> {
    Dot(&'a [f64]),
    DotWithAbsSum(&'a [f64]),
    Squares,
}

/// The first and the second sum of each row. `Dot` has no second sums.
pub type Sums<'a> = [&'a mut [f64]; 2];

pub(super) fn slice_sums<'a>([first, second]: &'a mut Sums, rows: Range<usize>) -> Sums<'a> {
    let second = second.get_mut(rows.clone()).unwrap_or_default();
    [&mut first[rows], second]
}

/// The index in a selection of its first candidate, and the rounded y·score of that row.
pub type Found = Option<(usize, f64)>;

/// Passes the rows whose rounded y·(w·x + bias) does not exceed `limit`: the candidate mistakes.
pub struct ScoreFilter<'a> {
    pub labels: &'a [i8],
    pub w: &'a [f64],
    pub bias: f64,
    pub limit: f64,
}

impl ScoreFilter<'_> {
    /// The row's y·score, if the row is a candidate.
    #[inline(always)]
    pub(super) fn filter_score(&self, row: usize, dot: f64) -> Option<f64> {
        let score = (dot + self.bias) * f64::from(self.labels[row]);
        let is_correct = score > self.limit;
        (!is_correct).then_some(score)
    }

    /// `Matrix::find_candidate`, from `dot(index, row)`.
    #[inline(always)]
    pub(super) fn find_by_row(
        &self,
        selection: &RowSelection,
        mut dot: impl FnMut(usize, usize) -> f64,
    ) -> Found {
        let test = |(index, row)| Some((index, self.filter_score(row, dot(index, row))?));
        selection.iter().enumerate().find_map(test)
    }
}

pub struct MatrixInfo {
    pub shape: [usize; 2],
    pub layout: Layout,
    /// The mean number of entries stored for a row.
    pub row_length: usize,
    pub entry_bytes: usize,
    /// Whether the element type is an integer or bool.
    pub is_integer: bool,
}

pub trait Matrix: Send + Sync {
    fn info(&self) -> MatrixInfo;

    fn row_count(&self) -> usize {
        self.info().shape[0]
    }

    fn column_count(&self) -> usize {
        self.info().shape[1]
    }

    fn layout(&self) -> Layout {
        self.info().layout
    }

    /// The cost of one score, which is at least 1.
    fn row_length(&self) -> usize {
        self.info().row_length.max(1)
    }

    fn is_integer(&self) -> bool {
        self.info().is_integer
    }

    /// Validates the storage of `rows`. It must precede any read of those rows.
    fn validate(&self, _rows: Range<usize>) -> Result<()> {
        Ok(())
    }

    fn reduce_rows(&self, selection: RowSelection, reduction: Reduction, out: Sums);

    /// The rounded x·w of one row.
    fn dot(&self, row: usize, w: &[f64]) -> f64;

    fn find_candidate(&self, rows: RowSelection, filter: &ScoreFilter) -> Found {
        filter.find_by_row(&rows, |_, row| self.dot(row, filter.w))
    }

    /// w += step·x, with one rounding for the product and one for the sum.
    fn add_row(&self, row: usize, step: f64, w: &mut [f64]);

    /// Writes the rows as float64 to `out`, which has row stride `stride`.
    fn read_rows(&self, selection: RowSelection, out: &mut [f64], stride: usize) {
        let column_count = self.column_count();
        for (index, row) in selection.iter().enumerate() {
            let out = &mut out[index * stride..][..column_count];
            out.fill(0.0);
            self.add_row(row, 1.0, out);
        }
    }

    /// Visits the row's stored entries as the nearest float64, in unspecified order.
    fn for_each_entry(&self, row: usize, visit: &mut dyn FnMut(usize, f64));

    /// Visits the row's stored entries exactly. The default suits entries that are float64 values.
    fn for_each_term(&self, row: usize, visit: &mut dyn FnMut(usize, Term)) {
        self.for_each_entry(row, &mut |j, x| visit(j, x.to_term()));
    }

    /// Copies the row's stored entries, and their column indices if the matrix is sparse. It may
    /// prefetch the row `next`.
    fn unpack_row(&self, row: usize, _next: usize, columns: &mut Vec<u32>, values: &mut Vec<f64>) {
        columns.clear();
        values.clear();
        self.for_each_entry(row, &mut |j, x| {
            columns.push(j as u32);
            values.push(x);
        });
    }

    /// Prefetches a row, if that helps this layout.
    fn prefetch_row(&self, _row: usize) {}

    /// A row-major copy of the rows, if that is faster to read than this layout.
    fn copy_rows(&self, _selection: RowSelection) -> Option<Box<dyn Matrix>> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    /// Each row is contiguous.
    RowMajor,
    Strided,
    Sparse,
}
