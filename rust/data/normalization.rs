//! A view of X with standardized columns and, optionally, unit-norm rows.
//!
//! An entry is u = (x - center)·(1/scale). For unit rows, a bias coordinate may be appended,
//! and the row is multiplied by (1 - (d + 8)·2^-53)/|u|. That factor covers the rounding errors, so
//! no norm exceeds 1. Each operation is one IEEE operation in a fixed order, so the rounded values
//! are the same for every layout and CPU. They are the exact entries of this matrix.

use std::cell::{Cell, RefCell};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fearless_simd::{f64x4, prelude::*};

use super::entries::{Entries, MAX_PAIRWISE_LEN};
use super::matrix::slice_sums;
use super::{Dense, Layout, MAX_COPY_BYTES, Matrix, MatrixInfo, Reduction, RowNorms, RowSelection};
use super::{Found, RowTransform, ScoreFilter, Sparse, Sums, choose_block_len, tiles};
use crate::numeric::vector::{self, max_abs, unit_scale};
use crate::runtime::allocation::{advise_huge_pages, check_allocation, try_filled, try_reserve};
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// Sums of squares in this range have neither overflowed nor lost precision to underflow.
const SAFE_SQUARES: Range<f64> = 1e-280..1e280;
const COPY: &str = "the normalized rows";

static NEXT_VIEW_ID: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static SCRATCH: RefCell<Entries> = RefCell::default();
    /// The view's `id`, the index and the entries of the last row, which an update reads again.
    static LAST_ROW: Cell<((u64, usize), Entries)> = Cell::default();
}

type Prepared<'a> = (Box<dyn Matrix + 'a>, RowNorms);

pub struct NormalizedMatrix<'a> {
    source: &'a dyn Matrix,
    transform: Arc<RowTransform>,
    is_sparse: bool,
    id: u64,
    /// Empty, or for each unit row the bits of the ratio of its entries to u. They are zero until the
    /// row is read, and negated if the row was prescaled.
    pub factors: Arc<[AtomicU64]>,
}

impl<'a> NormalizedMatrix<'a> {
    pub fn new(source: &'a dyn Matrix, transform: Arc<RowTransform>) -> Self {
        assert_eq!(transform.center.len(), source.column_count());
        Self {
            source,
            transform,
            is_sparse: source.layout() == Layout::Sparse,
            id: NEXT_VIEW_ID.fetch_add(1, Relaxed),
            factors: Arc::default(),
        }
    }

    /// Makes the view record `factors`.
    pub fn with_factors(self) -> Result<Self> {
        check_allocation::<u64>(self.row_count(), COPY)?;
        let factors = (0..self.row_count()).map(|_| AtomicU64::new(0)).collect();
        Ok(Self { factors, ..self })
    }

    /// The rows of a validated source for a call that reads them many times, and their norms with
    /// or without a further `bias`. The rows are a copy if that is small, and otherwise this view.
    pub fn prepare(self, bias: bool, context: &Context) -> Result<Prepared<'a>> {
        let [n, d] = self.info().shape;
        let is_small = n * self.row_length() * size_of::<f64>() <= MAX_COPY_BYTES;
        let has_unit_norms = self.transform.has_bias() && !bias;
        let matrix: Box<dyn Matrix> = match (is_small, self.is_sparse) {
            (true, false) => Box::new(Dense::owned(self.copy_dense(context)?, n, d)),
            (true, true) => Box::new(self.copy_sparse(context)?),
            (false, false) => Box::new(self),
            (false, true) => {
                // This pass fills `factors`, so all later reads order a row's entries alike.
                let mut view = self.with_factors()?;
                let row_norms = RowNorms::new(&view, bias, context)?;
                view.id = NEXT_VIEW_ID.fetch_add(1, Relaxed);
                return Ok((Box::new(view), row_norms));
            }
        };
        let row_norms = match has_unit_norms {
            true => RowNorms::of_unit_rows(n)?,
            false => RowNorms::new(&*matrix, bias, context)?,
        };
        Ok((matrix, row_norms))
    }

    /// The rows of a validated source, in row-major order.
    pub fn copy_dense(&self, context: &Context) -> Result<Vec<f64>> {
        let ([n, d], block_len) = (self.info().shape, choose_block_len(self));
        let mut values = try_filled(0.0, n.saturating_mul(d), COPY)?;
        advise_huge_pages(values.as_ptr(), values.len());
        context.map_chunks(&mut values, block_len * d.max(1), n * d, |start, out| {
            let rows = start / d..(start + out.len()) / d;
            self.read_rows(RowSelection::Range(rows), out, d);
            Ok(())
        })?;
        Ok(values)
    }

    /// The rows of a validated source, with sorted indices.
    pub fn copy_sparse(&self, context: &Context) -> Result<Sparse<'static, f64, u32>> {
        let ([n, d], mut entries) = (self.info().shape, Entries::default());
        let (mut values, mut indices, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        try_reserve(&mut values, n * self.row_length(), COPY)?;
        try_reserve(&mut indices, n * self.row_length(), COPY)?;
        try_reserve(&mut starts, n, COPY)?;
        advise_huge_pages(values.as_ptr(), values.capacity());
        for (_, block) in RowSelection::Range(0..n).chunks(choose_block_len(self)) {
            context.check_cancelled()?;
            for row in block.iter() {
                self.transform_row(row, row, &mut entries);
                values.extend(&entries.values);
                indices.extend(&entries.columns);
                starts.push(indices.len() as i64);
            }
        }
        Ok(Sparse::new(values, indices, starts, d))
    }

    /// Writes the row's stored entries, and prefetches the row `next`. A row with NaN or infinity is
    /// written unchanged, so that validation reports the right column.
    fn transform_row(&self, row: usize, next: usize, out: &mut Entries) {
        let (source, transform) = (self.source, &*self.transform);
        let centered = &transform.centered_columns[..];
        source.unpack_row(row, next, &mut out.columns, &mut out.values);
        simd::prefetch(self.factors.as_ptr().wrapping_add(next));
        let bits = self.factors.get(row).map_or(0, |bits| bits.load(Relaxed));
        let known_factor = Some(f64::from_bits(bits)).filter(|&factor| factor > 0.0);
        if !self.is_sparse {
            out.columns = Vec::from_iter(0..out.values.len() as u32);
        }
        // Only the sum of squares needs the columns in order.
        if known_factor.is_some() && centered.len() <= MAX_PAIRWISE_LEN / 2 {
            out.subtract_unsorted(centered, &transform.center);
        } else if out.values.iter().fold(true, |all, x| all & x.is_finite()) {
            SCRATCH.with_borrow_mut(|scratch| out.sort(scratch));
            out.subtract_sorted(centered, &transform.center);
        } else {
            return;
        }
        for (x, &j) in out.values.iter_mut().zip(&out.columns) {
            *x = (*x * transform.inverse_scale[j as usize]).clamp(f64::MIN, f64::MAX);
        }
        if transform.has_bias() {
            out.push(transform.center.len() as u32, transform.bias_value);
        }
        if transform.unit_rows {
            let factor = known_factor.unwrap_or_else(|| self.compute_factor(row, out));
            out.values.iter_mut().for_each(|x| *x *= factor);
        }
    }

    /// The factor that makes a unit row of the sorted `entries`, which it may first prescale.
    fn compute_factor(&self, row: usize, entries: &mut Entries) -> f64 {
        let (mut squares, mut prescale) = (self.sum_squares(entries), None);
        if !SAFE_SQUARES.contains(&squares) {
            let scale = *prescale.insert(unit_scale(max_abs(&entries.values)));
            vector::scale(scale, &mut entries.values);
            squares = self.sum_squares(entries);
        }
        let factor = match squares {
            0.0 => 1.0,
            _ => self.target_norm() / squares.sqrt(),
        };
        self.record_factor(row, prescale.map_or(factor, |scale| -factor * scale));
        factor
    }

    /// The norm of a unit row, before rounding.
    fn target_norm(&self) -> f64 {
        1.0 - (self.transform.center.len() + 8) as f64 * (f64::EPSILON / 2.0)
    }

    fn record_factor(&self, row: usize, factor: f64) {
        if let Some(stored) = self.factors.get(row) {
            stored.store(factor.to_bits(), Relaxed);
        }
    }

    /// Σ x², in the order of `transform_dense`: eight lanes over the complete groups of four
    /// columns, and then the remaining columns in sequence.
    fn sum_squares(&self, Entries { columns, values }: &Entries) -> f64 {
        let (end, mut lanes) = (self.transform.center.len() as u32 / 4 * 4, [0.0; 8]);
        let grouped = columns.len() - columns.iter().rev().take_while(|&&j| j >= end).count();
        for (&j, x) in columns[..grouped].iter().zip(values) {
            lanes[j as usize % 8] += x * x;
        }
        let add_halves = |lane: usize| lanes[lane] + lanes[lane + 4];
        let sum = (add_halves(0) + add_halves(2)) + (add_halves(1) + add_halves(3));
        values[grouped..].iter().fold(sum, |sum, x| sum + x * x)
    }

    /// The SIMD form of `transform_row`, in place on the source's dense `rows` in `out`.
    #[inline(always)]
    fn transform_dense(&self, simd: impl Simd, rows: RowSelection, out: &mut [f64], stride: usize) {
        let (transform, d) = (&*self.transform, self.transform.center.len());
        let (bias_value, unit_rows) = (transform.bias_value, transform.unit_rows);
        let (c4, c1) = transform.center.as_chunks::<4>();
        let (s4, s1) = transform.inverse_scale[..d].as_chunks::<4>();
        let load = |x: [f64; 4]| f64x4::simd_from(simd, x);
        // The next rows of a large X are loaded during the arithmetic.
        let is_large = self.source.layout() == Layout::RowMajor && self.row_count() * d > 1 << 19;
        let mut all_squares = [1.0; tiles::MAX_TILE_ROWS];
        for (index, total) in all_squares[..rows.len()].iter_mut().enumerate() {
            if is_large && let RowSelection::Range(range) = &rows {
                self.source.prefetch_row(range.end + index);
            }
            let (x4, x1) = out[index * stride..][..d].as_chunks_mut::<4>();
            let mut lanes = [load([0.0; 4]); 2];
            for ((x, &center), &inverse) in x4.iter_mut().zip(c4).zip(s4) {
                let u = (load(*x) - load(center)) * load(inverse);
                (*x, lanes) = (u.into(), [lanes[1], lanes[0] + u * u]);
            }
            let [a, b, c, e] = (lanes[0] + lanes[1]).into();
            let mut squares = (a + c) + (b + e);
            for ((x, center), inverse) in x1.iter_mut().zip(c1).zip(s1) {
                *x = (*x - center) * inverse;
                squares += *x * *x;
            }
            *total = squares + bias_value * bias_value;
        }
        let (mut factors, target_norm, width) =
            (all_squares, self.target_norm(), self.column_count());
        (factors[..rows.len()].iter_mut()).for_each(|x| *x = target_norm / x.sqrt());
        for index in 0..rows.len() {
            let (row, factor) = (rows.get(index), factors[index]);
            let x = &mut out[index * stride..][..width];
            if unit_rows && SAFE_SQUARES.contains(&all_squares[index]) {
                let (x4, x1) = x[..d].as_chunks_mut::<4>();
                (x4.iter_mut()).for_each(|x| *x = (load(*x) * factor).into());
                x1.iter_mut().for_each(|x| *x *= factor);
                if let Some(bias) = x.get_mut(d) {
                    *bias = bias_value * factor;
                }
                self.record_factor(row, factor);
            } else if unit_rows || !all_squares[index].is_finite() {
                let mut entries = Entries::default();
                self.transform_row(row, row, &mut entries);
                x.fill(0.0);
                for (&j, value) in entries.columns.iter().zip(entries.values) {
                    x[j as usize] = value;
                }
            }
        }
    }

    /// Calls `visit` on a matrix of this one row, and prefetches the row `next`.
    fn with_row<T>(&self, row: usize, next: usize, visit: impl FnOnce(&dyn Matrix) -> T) -> T {
        let (key, mut entries) = LAST_ROW.take();
        let Entries { columns, values } = &mut entries;
        if key != (self.id, row) {
            self.unpack_row(row, next, columns, values);
        }
        let starts = [0, values.len() as i64];
        let d = self.transform.center.len() + usize::from(self.transform.has_bias());
        let result = match self.is_sparse {
            true => visit(&Sparse::new(&*values, &*columns, &starts, d)),
            // SAFETY: `values` has `d` entries and outlives the view.
            false => visit(&unsafe { Dense::borrowed(values.as_ptr(), [1, d], [0, 1]) }),
        };
        LAST_ROW.replace(((self.id, row), entries));
        result
    }
}

impl Matrix for NormalizedMatrix<'_> {
    fn info(&self) -> MatrixInfo {
        let (source, bias) = (self.source.info(), usize::from(self.transform.has_bias()));
        let stored = source.row_length.max(1) + self.transform.centered_columns.len();
        // Dense rows count as strided, because they are cheaper to read from a copy or in blocks.
        let layout = match source.layout {
            Layout::RowMajor => Layout::Strided,
            other => other,
        };
        MatrixInfo {
            shape: [source.shape[0], source.shape[1] + bias],
            layout,
            row_length: stored.min(source.shape[1]) + bias,
            entry_bytes: size_of::<f64>(),
            is_integer: false,
        }
    }

    fn validate(&self, rows: Range<usize>) -> Result<()> {
        self.source.validate(rows)
    }

    fn reduce_rows(&self, selection: RowSelection, reduction: Reduction, mut out: Sums) {
        if !self.is_sparse {
            return tiles::reduce_rows(self, selection, reduction, out);
        }
        for (index, row) in selection.iter().enumerate() {
            let (next, out) = (
                selection.get_upcoming(index),
                slice_sums(&mut out, index..index + 1),
            );
            let only = RowSelection::Range(0..1);
            self.with_row(row, next, |row| row.reduce_rows(only, reduction, out));
        }
    }

    fn dot(&self, row: usize, w: &[f64]) -> f64 {
        self.with_row(row, row, |row| row.dot(0, w))
    }

    fn find_candidate(&self, rows: RowSelection, filter: &ScoreFilter) -> Found {
        if !self.is_sparse {
            return tiles::find_candidate(self, rows, filter);
        }
        filter.find_by_row(&rows, |index, row| {
            self.with_row(row, rows.get_upcoming(index), |row| row.dot(0, filter.w))
        })
    }

    fn add_row(&self, row: usize, step: f64, w: &mut [f64]) {
        self.with_row(row, row, |row| row.add_row(0, step, w));
    }

    fn read_rows(&self, selection: RowSelection, out: &mut [f64], stride: usize) {
        for (start, rows) in selection.chunks(tiles::choose_tile_len(self.transform.center.len())) {
            let out = &mut out[start * stride..];
            self.source.read_rows(rows.clone(), out, stride);
            vectorised!(simd::active_level(), simd => self.transform_dense(simd, rows, out, stride));
        }
    }

    fn for_each_entry(&self, row: usize, visit: &mut dyn FnMut(usize, f64)) {
        self.with_row(row, row, |row| row.for_each_entry(0, visit));
    }

    fn unpack_row(&self, row: usize, next: usize, columns: &mut Vec<u32>, values: &mut Vec<f64>) {
        if self.is_sparse {
            let mut entries = Entries {
                columns: take(columns),
                values: take(values),
            };
            self.transform_row(row, next, &mut entries);
            (*columns, *values) = (entries.columns, entries.values);
            return;
        }
        let width = self.column_count();
        self.source.prefetch_row(next);
        columns.clear();
        values.resize(width, 0.0);
        self.read_rows(RowSelection::Range(row..row + 1), values, width);
    }

    fn prefetch_row(&self, row: usize) {
        self.source.prefetch_row(row);
    }

    fn copy_rows(&self, selection: RowSelection) -> Option<Box<dyn Matrix>> {
        let (rows, columns) = (selection.len(), self.column_count());
        (!self.is_sparse).then(|| -> Box<dyn Matrix> {
            let mut values = vec![0.0; rows * columns];
            self.read_rows(selection, &mut values, columns);
            Box::new(Dense::owned(values, rows, columns))
        })
    }
}
