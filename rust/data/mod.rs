//! A borrowed view of the signed rows z = y·(x, 1), or y·x without a bias.
//!
//! Vectors have `dim()` coordinates, with the bias last. A row's index refers to the view, and `id`
//! maps it to the row's index in the population.

mod column_statistics;
mod columns;
mod csr;
mod dense;
mod dense_simd;
mod entries;
pub mod feature_transform;
pub mod gram;
mod lifted_rows;
mod longest_row;
mod matrix;
mod normalization;
mod row_groups;
mod row_norms;
mod row_transform;
pub mod scan;
mod tiles;

pub use column_statistics::{ColumnStatistics, MIN_RARE_FACTOR};
pub use columns::{Column, transpose_columns};
pub use csr::Sparse;
pub use dense::Dense;
pub use lifted_rows::{Classes, LiftedRows};
pub use longest_row::find_longest_row;
pub use matrix::{Found, Layout, Matrix, MatrixInfo, Reduction, RowSelection, ScoreFilter, Sums};
pub use normalization::NormalizedMatrix;
pub use row_norms::{MIN_NORM, RowNorms, choose_block_len, norm_upper_bound, require_finite};
pub use row_transform::RowTransform;

use crate::numeric::{Element, Term, vector};
use crate::runtime::allocation::check_allocation;
use crate::runtime::{Context, Result};
use row_norms::Norm;

/// The maximum size of a copy that makes rows faster to read.
const MAX_COPY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    matrix: &'a dyn Matrix,
    /// `labels`, `norms` and `ids` have an entry for each row of the matrix.
    labels: &'a [i8],
    norms: &'a [Norm],
    ids: Option<&'a [u32]>,
    /// The matrix rows in this view, or `None` for all rows.
    subset: Option<&'a [u32]>,
    features: usize,
    bias: bool,
    integer_valued: bool,
    radius: f64,
}

impl<'a> Rows<'a> {
    /// `labels` are +1 and -1.
    pub fn new(matrix: &'a dyn Matrix, row_norms: &'a RowNorms, labels: &'a [i8]) -> Self {
        assert!(labels.len() == matrix.row_count() && row_norms.norms.len() == matrix.row_count());
        Self {
            matrix,
            labels,
            norms: &row_norms.norms,
            ids: None,
            subset: None,
            features: matrix.column_count(),
            bias: row_norms.bias,
            integer_valued: row_norms.integer_valued,
            radius: row_norms.radius.get(),
        }
    }

    /// A view of the rows at `indices`, in that order. `indices` is rewritten to matrix indices.
    pub fn subset<'b>(&self, indices: &'b mut [u32]) -> Rows<'b>
    where
        'a: 'b,
    {
        let mut radius = MIN_NORM;
        for index in indices.iter_mut() {
            *index = self.matrix_index(*index as usize) as u32;
            radius = radius.max(self.norms[*index as usize].get());
        }
        Rows {
            subset: Some(indices),
            radius,
            ..*self
        }
    }

    /// A row-major copy, if the rows are not contiguous and the copy fits `MAX_COPY_BYTES`.
    pub fn to_contiguous(&self) -> Option<OwnedRows> {
        // A long contiguous row is as fast to read in place.
        let is_short = self.byte_count() <= 1024 * self.len();
        let is_scattered = self.subset.is_some() && is_short || self.layout() != Layout::RowMajor;
        if !is_scattered || self.byte_count() + 9 * self.len() > MAX_COPY_BYTES {
            return None;
        }
        check_allocation::<u8>(self.byte_count() + 9 * self.len(), "a copy").ok()?;
        let all = self
            .subset
            .map_or(RowSelection::Range(0..self.len()), RowSelection::List);
        Some(OwnedRows {
            matrix: self.matrix.copy_rows(all.clone())?,
            labels: all.iter().map(|row| self.labels[row]).collect(),
            ids: (0..self.len()).map(|row| self.id(row) as u32).collect(),
            row_norms: RowNorms {
                bias: self.bias,
                norms: all.iter().map(|row| self.norms[row]).collect(),
                radius: all.iter().map(|row| self.norms[row]).max()?,
                integer_valued: self.integer_valued,
            },
        })
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.subset.map_or(self.labels.len(), <[u32]>::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn feature_count(&self) -> usize {
        self.features
    }

    pub fn has_bias(&self) -> bool {
        self.bias
    }

    #[inline(always)]
    pub fn dim(&self) -> usize {
        self.features + usize::from(self.bias)
    }

    pub fn layout(&self) -> Layout {
        self.matrix.layout()
    }

    pub fn is_sparse(&self) -> bool {
        self.layout() == Layout::Sparse
    }

    /// Whether the element type is an integer or bool.
    pub fn is_integer(&self) -> bool {
        self.matrix.is_integer()
    }

    /// Whether every entry is known to be integer-valued, whatever the element type.
    pub fn is_integer_valued(&self) -> bool {
        self.integer_valued
    }

    /// The mean number of stored entries in a row: the cost of one score.
    pub fn row_length(&self) -> usize {
        self.matrix.row_length()
    }

    /// The approximate size of these rows in memory.
    pub fn byte_count(&self) -> usize {
        self.len() * self.row_length() * self.matrix.info().entry_bytes
    }

    /// The number of rows in one task of a parallel scan.
    pub fn block_len(&self) -> usize {
        choose_block_len(self.matrix)
    }

    /// An upper bound on every |z|: within a relative 2^-19 of the maximum, or `MIN_NORM`.
    #[inline(always)]
    pub fn radius(&self) -> f64 {
        self.radius
    }

    /// An upper bound on this row's |z|, as tight as `radius`.
    #[inline(always)]
    pub fn norm(&self, row: usize) -> f64 {
        self.norms[self.matrix_index(row)].get()
    }

    #[inline(always)]
    pub fn label(&self, row: usize) -> f64 {
        self.labels[self.matrix_index(row)].into()
    }

    /// The row's index in the population.
    #[inline(always)]
    pub fn id(&self, row: usize) -> usize {
        let row = self.matrix_index(row);
        self.ids.map_or(row, |ids| ids[row] as usize)
    }

    pub fn matrix(&self) -> &'a dyn Matrix {
        self.matrix
    }

    /// The row's index in `matrix`.
    #[inline(always)]
    pub fn matrix_index(&self, row: usize) -> usize {
        self.subset.map_or(row, |subset| subset[row] as usize)
    }

    /// Translates `selection` to matrix indices and calls `visit(offset, part)` on consecutive
    /// parts of it, until one call returns `Some`.
    #[inline(always)]
    fn for_each_part<T>(
        &self,
        selection: RowSelection,
        mut visit: impl FnMut(usize, RowSelection) -> Option<T>,
    ) -> Option<T> {
        match (self.subset, selection) {
            // Rebuilt from its fields, because a copy of the whole defeats store forwarding.
            (None, RowSelection::Range(range)) => {
                visit(0, RowSelection::Range(range.start..range.end))
            }
            (None, RowSelection::List(list)) => visit(0, RowSelection::List(list)),
            (Some(subset), RowSelection::Range(range)) => {
                visit(0, RowSelection::List(&subset[range]))
            }
            (Some(subset), RowSelection::List(list)) => {
                let mut part = [0; 32];
                list.chunks(32).enumerate().find_map(|(block_index, rows)| {
                    for (stored, &row) in part.iter_mut().zip(rows) {
                        *stored = subset[row as usize];
                    }
                    visit(32 * block_index, RowSelection::List(&part[..rows.len()]))
                })
            }
        }
    }

    #[inline(always)]
    fn split_bias<'w>(&self, w: &'w [f64]) -> (&'w [f64], f64) {
        let (features, bias) = w.split_at(self.features);
        (features, if self.bias { bias[0] } else { 0.0 })
    }

    /// Writes the rounded z·w of each selected row.
    pub fn compute_scores(&self, selection: RowSelection, w: &[f64], out: &mut [f64]) {
        let (w, bias) = self.split_bias(w);
        self.for_each_part::<()>(selection, |first, selection| {
            let dots = &mut out[first..first + selection.len()];
            self.matrix
                .reduce_rows(selection.clone(), Reduction::Dot(w), [dots, &mut []]);
            let sign = |(dot, &label): (&mut f64, &i8)| *dot = (*dot + bias) * f64::from(label);
            let (dots, get_label) = (dots.iter_mut(), |&row: &u32| &self.labels[row as usize]);
            match selection {
                RowSelection::Range(rows) => dots.zip(&self.labels[rows]).for_each(sign),
                RowSelection::List(rows) => dots.zip(rows.iter().map(get_label)).for_each(sign),
            }
            None
        });
    }

    /// Writes `finish(row, rounded z·w)` for each selected row, in parallel.
    pub fn map_scores<T: Send>(
        &self,
        selection: RowSelection,
        w: &[f64],
        out: &mut [T],
        finish: impl Fn(usize, f64) -> T + Sync,
        context: &Context,
    ) -> Result<()> {
        let work = selection.len() * self.row_length();
        context.map_chunks(out, self.block_len(), work, |start, out| {
            let part = selection.slice(start..start + out.len());
            let mut scores = vec![0.0; out.len()];
            self.compute_scores(part.clone(), w, &mut scores);
            for (index, (out, score)) in out.iter_mut().zip(scores).enumerate() {
                *out = finish(part.get(index), score);
            }
            Ok(())
        })?;
        Ok(())
    }

    pub fn prefetch_row(&self, row: usize) {
        self.matrix.prefetch_row(self.matrix_index(row));
    }

    /// The rounded z·w of one row.
    #[inline]
    pub fn score(&self, row: usize, w: &[f64]) -> f64 {
        let (w, bias) = self.split_bias(w);
        (self.matrix.dot(self.matrix_index(row), w) + bias) * self.label(row)
    }

    /// The rounded z·w and Σ |z_j·w_j|.
    pub fn score_with_abs_sum(&self, row: usize, w: &[f64]) -> (f64, f64) {
        let ((w, bias), stored) = (self.split_bias(w), self.matrix_index(row));
        let (dots, abs_sums) = (&mut [0.0], &mut [0.0]);
        let selection = RowSelection::Range(stored..stored + 1);
        self.matrix
            .reduce_rows(selection, Reduction::DotWithAbsSum(w), [dots, abs_sums]);
        ((dots[0] + bias) * self.label(row), abs_sums[0] + bias.abs())
    }

    /// The first selected row with a rounded z·w <= `limit`.
    #[inline(always)]
    pub fn find_candidate(&self, selection: RowSelection, w: &[f64], limit: f64) -> Found {
        let (w, bias) = self.split_bias(w);
        let filter = ScoreFilter {
            labels: self.labels,
            w,
            bias,
            limit,
        };
        self.for_each_part(selection, |first, selection| {
            let (index, score) = self.matrix.find_candidate(selection, &filter)?;
            Some((first + index, score))
        })
    }

    /// w += step·z, with one rounding for each product and one for each sum.
    #[inline(always)]
    pub fn add_row(&self, row: usize, step: f64, w: &mut [f64]) {
        let (w, bias) = w.split_at_mut(self.features);
        let step = step * self.label(row);
        self.matrix.add_row(self.matrix_index(row), step, w);
        if self.bias {
            bias[0] += step;
        }
    }

    /// Writes each selected z as a dense float64 row of `out`, which has row stride `stride`.
    pub fn read_rows(&self, selection: RowSelection, out: &mut [f64], stride: usize) {
        self.for_each_part::<()>(selection, |first, selection| {
            let out = &mut out[first * stride..];
            self.matrix.read_rows(selection.clone(), out, stride);
            for (index, row) in selection.iter().enumerate() {
                let (x, bias) = out[index * stride..][..self.dim()].split_at_mut(self.features);
                let label = f64::from(self.labels[row]);
                if label < 0.0 {
                    vector::scale(label, x);
                }
                bias.fill(label);
            }
            None
        });
    }

    /// Visits the stored coordinates of z as the nearest float64, in unspecified order.
    pub fn for_each_entry(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let label = self.label(row);
        self.matrix
            .for_each_entry(self.matrix_index(row), &mut |j, x| visit(j, label * x));
        if self.bias {
            visit(self.features, label);
        }
    }

    /// Copies the stored coordinates of z and their column indices, and prefetches the row `next`.
    #[inline(always)]
    pub fn unpack_row(
        &self,
        row: usize,
        next: usize,
        columns: &mut Vec<u32>,
        values: &mut Vec<f64>,
    ) {
        columns.clear();
        let (stored, next) = (self.matrix_index(row), self.matrix_index(next));
        self.matrix.unpack_row(stored, next, columns, values);
        columns.extend(columns.len() as u32..values.len() as u32);
        if self.bias {
            columns.push(self.features as u32);
            values.push(1.0);
        }
        let label = self.label(row);
        values.iter_mut().for_each(|x| *x *= label);
    }

    /// Σ term(j, z_j), summed in column order so that the result is independent of the layout.
    pub fn ordered_sum(&self, row: usize, term: impl Fn(usize, f64) -> f64) -> f64 {
        let (mut sum, mut last, mut in_order) = (0.0, 0, true);
        self.for_each_entry(row, |j, z| {
            in_order &= last <= j;
            (sum, last) = (sum + term(j, z), j);
        });
        if in_order {
            return sum;
        }
        let mut terms = Vec::new();
        self.for_each_entry(row, |j, z| terms.push((j, term(j, z))));
        terms.sort_unstable_by_key(|&(j, _)| j);
        terms.iter().fold(0.0, |sum, &(_, term)| sum + term)
    }

    /// Visits the stored coordinates of z exactly.
    pub fn for_each_term(&self, row: usize, mut visit: impl FnMut(usize, Term)) {
        let flip = self.label(row) < 0.0;
        let mut visit_signed = |j, x: Term| visit(j, x.negated_if(flip));
        self.matrix
            .for_each_term(self.matrix_index(row), &mut visit_signed);
        if self.bias {
            visit(self.features, Term::ONE.negated_if(flip));
        }
    }
}

/// Signed rows that own their memory.
pub struct OwnedRows {
    matrix: Box<dyn Matrix>,
    labels: Vec<i8>,
    ids: Vec<u32>,
    row_norms: RowNorms,
}

impl OwnedRows {
    /// A population of the row-major `values`, with one row per label.
    pub fn new<T: Element>(
        values: Vec<T>,
        labels: Vec<i8>,
        bias: bool,
        context: &Context,
    ) -> Result<Self> {
        let (n, columns) = (labels.len(), values.len() / labels.len());
        let matrix = Box::new(Dense::owned(values, n, columns));
        Self::from_matrix(matrix, labels, bias, context)
    }

    pub fn from_matrix(
        matrix: Box<dyn Matrix>,
        labels: Vec<i8>,
        bias: bool,
        context: &Context,
    ) -> Result<Self> {
        Ok(Self {
            row_norms: RowNorms::new(&*matrix, bias, context)?,
            matrix,
            ids: (0..labels.len() as u32).collect(),
            labels,
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows {
            ids: Some(&self.ids),
            ..Rows::new(&*self.matrix, &self.row_norms, &self.labels)
        }
    }
}
