//! A dense matrix with any strides.

use std::ops::Range;

use fearless_simd::Level;

use super::matrix::{Dot, DotWithAbsSum, Squares, slice_sums};
use super::{Found, Layout, Matrix, MatrixInfo, Reduction, RowSelection, ScoreFilter, Sums, tiles};
use crate::numeric::{Element, Term};
use crate::runtime::simd;
use crate::vectorised;

const PREFETCH_BYTES: usize = 3072;

/// `vectorised!` for the large loops of `Dense<T>`, which dominate the build time. Small and rare
/// types use the AVX2 code under AVX-512. Only `f64` has portable code: see `needs_tiles`.
macro_rules! dispatch {
    ($level:expr, $simd:ident => $body:expr) => {
        match ($level, simd::get_baseline_simd($level)) {
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512($simd), _) if const { !T::INTEGER || size_of::<T>() == 8 && !T::RARE } => {
                vectorised!(@on $simd, $body)
            }
            (_, Some($simd)) => vectorised!(@on $simd, $body),
            _ if const { size_of::<T>() == 8 && !T::INTEGER } => {
                let $simd = fearless_simd::Fallback::new();
                simd::call_out_of_line(|| $body)
            }
            _ => unreachable!("this type is read in tiles"),
        }
    };
}

pub struct Dense<T> {
    origin: *const T,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: isize,
    pub(super) column_stride: isize,
    /// The prefetch distance: in rows for a list, and in elements for a sequential scan.
    pub(super) lookahead: usize,
    pub(super) stream_ahead: isize,
    /// Whether the matrix is likely to fit in the CPU cache.
    is_small: bool,
    level: Level,
    _storage: Vec<T>,
}

// SAFETY: the elements are only ever read.
unsafe impl<T: Sync> Send for Dense<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Dense<T> {}

impl<T: Element> Dense<T> {
    /// A view of borrowed memory. `strides` are in elements.
    ///
    /// # Safety
    /// Every element within `shape` must be aligned and readable for as long as the view lives.
    pub unsafe fn borrowed(origin: *const T, shape: [usize; 2], strides: [isize; 2]) -> Self {
        let lookahead = (PREFETCH_BYTES / (1 + shape[1] * size_of::<T>())).clamp(1, 16);
        Self {
            origin,
            rows: shape[0],
            columns: shape[1],
            row_stride: strides[0],
            column_stride: if shape[1] > 1 { strides[1] } else { 1 },
            lookahead,
            stream_ahead: match strides[0] == shape[1] as isize {
                true => (PREFETCH_BYTES / size_of::<T>()) as isize,
                false => lookahead as isize * strides[0],
            },
            is_small: shape[0].saturating_mul(shape[1]) < (4 << 20) / size_of::<T>(),
            level: simd::active_level(),
            _storage: Vec::new(),
        }
    }

    /// A matrix that owns the row-major `values`.
    pub fn owned(values: Vec<T>, rows: usize, columns: usize) -> Self {
        assert_eq!(values.len(), rows * columns);
        // SAFETY: the shape covers `values`, and moving a `Vec` does not move its buffer.
        let view =
            unsafe { Self::borrowed(values.as_ptr(), [rows, columns], [columns as isize, 1]) };
        Self {
            _storage: values,
            ..view
        }
    }

    /// The address of an element. It may be dereferenced only if the indices are in bounds.
    #[inline(always)]
    pub(super) fn address(&self, row: usize, column: usize) -> *const T {
        let offset = row as isize * self.row_stride + column as isize * self.column_stride;
        self.origin.wrapping_offset(offset)
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize, column: usize) -> T {
        assert!(row < self.rows && column < self.columns);
        // SAFETY: the element is within the shape.
        unsafe { *self.address(row, column) }
    }

    /// A row of a row-major matrix.
    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &[T] {
        assert!(row < self.rows && self.column_stride == 1);
        // SAFETY: the row is within the shape, and its elements are adjacent.
        unsafe { std::slice::from_raw_parts(self.address(row, 0), self.columns) }
    }

    /// A column of a column-major matrix.
    #[inline(always)]
    pub(super) fn column(&self, column: usize) -> &[T] {
        assert!(column < self.columns && self.row_stride == 1);
        // SAFETY: the column is within the shape, and its elements are adjacent.
        unsafe { std::slice::from_raw_parts(self.address(0, column), self.rows) }
    }

    /// Whether `dispatch!` has no code for this type and CPU.
    #[inline(always)]
    fn needs_tiles(&self) -> bool {
        (T::INTEGER || size_of::<T>() < 8) && simd::get_baseline_simd(self.level).is_none()
    }

    #[inline(always)]
    fn find_by_eights(&self, rows: Range<usize>, filter: &ScoreFilter) -> Found {
        match self.column_stride {
            1 => dispatch!(self.level, simd => self.scan_by_eights::<_, true>(simd, rows, filter)),
            _ => dispatch!(self.level, simd => self.scan_by_eights::<_, false>(simd, rows, filter)),
        }
    }

    /// Calls `copy(row, out)` for each selected row of a row-major matrix, where `out` has row
    /// stride `stride`.
    #[inline(always)]
    fn copy_contiguous<U>(
        &self,
        selection: RowSelection,
        out: &mut [U],
        stride: usize,
        copy: impl Fn(&[T], &mut [U]),
    ) {
        for index in 0..selection.len() {
            if let RowSelection::List(list) = selection
                && let Some(&next) = list.get(index + self.lookahead)
            {
                self.prefetch_row(next as usize);
            }
            let out = &mut out[index * stride..][..self.columns];
            copy(self.row(selection.get(index)), out);
        }
    }

    /// Copies rows with any strides in tiles, so that each cache line is loaded once.
    fn copy_strided<U>(
        &self,
        selection: RowSelection,
        out: &mut [U],
        stride: usize,
        convert: impl Fn(T) -> U,
    ) {
        for (start, tile) in selection.chunks(512) {
            let (out, mut copied) = (&mut out[start * stride..], 0);
            if let (RowSelection::Range(rows), 1) = (&tile, self.row_stride) {
                copied = self.columns / 4 * 4;
                for first in (0..copied).step_by(4) {
                    let column = |j| &self.column(first + j)[rows.clone()];
                    let (a, b, c, d) = (column(0), column(1), column(2), column(3));
                    for i in 0..rows.len() {
                        let quad = [convert(a[i]), convert(b[i]), convert(c[i]), convert(d[i])];
                        let out = out[i * stride + first..].first_chunk_mut();
                        *out.expect("a row has these columns") = quad;
                    }
                }
            }
            for first in (copied..self.columns).step_by(8) {
                for (index, row) in tile.iter().enumerate() {
                    let out = &mut out[index * stride..][first..self.columns];
                    for (j, out) in (first..first + 8).zip(out) {
                        *out = convert(self.get(row, j));
                    }
                }
            }
        }
    }
}

impl<T: Element> Matrix for Dense<T> {
    fn info(&self) -> MatrixInfo {
        MatrixInfo {
            shape: [self.rows, self.columns],
            layout: match self.column_stride {
                1 => Layout::RowMajor,
                _ => Layout::Strided,
            },
            row_length: self.columns,
            entry_bytes: size_of::<T>(),
            is_integer: T::INTEGER,
        }
    }

    fn reduce_rows(&self, selection: RowSelection, reduction: Reduction, mut out: Sums) {
        let (rows, sums) = (selection.clone(), &mut out);
        let done = match reduction {
            _ if self.needs_tiles() => 0,
            Reduction::Dot(w) => {
                dispatch!(self.level, simd => self.fold_rows::<_, Dot>(simd, rows, w, sums))
            }
            Reduction::DotWithAbsSum(w) => {
                dispatch!(self.level, simd => self.fold_rows::<_, DotWithAbsSum>(simd, rows, w, sums))
            }
            Reduction::Squares => {
                let unused = &vec![0.0; self.columns];
                dispatch!(self.level, simd => self.fold_rows::<_, Squares>(simd, rows, unused, sums))
            }
        };
        if done < selection.len() {
            let rest = done..selection.len();
            let out = slice_sums(&mut out, rest.clone());
            tiles::reduce_rows(self, selection.slice(rest), reduction, out);
        }
    }

    fn dot(&self, row: usize, w: &[f64]) -> f64 {
        match self.column_stride {
            1 => vectorised!(self.level, simd => self.dot_row(simd, row, w)),
            _ => self.dot_strided_row(row, w),
        }
    }

    /// `rows` is read field by field: a copy of the whole would defeat store forwarding.
    #[inline(never)]
    fn find_candidate(&self, rows: RowSelection, filter: &ScoreFilter) -> Found {
        match rows {
            _ if self.needs_tiles() => tiles::find_candidate(self, rows, filter),
            RowSelection::Range(Range { start, end })
                if start + 8 <= end && self.can_scan_by_eights() =>
            {
                self.find_by_eights(start..end, filter)
            }
            _ if self.column_stride != 1 => {
                filter.find_by_row(&rows, |_, row| self.dot_strided_row(row, filter.w))
            }
            // Cached rows are faster in groups too, once mistakes appear to be rare.
            RowSelection::Range(Range { start, end })
                if self.is_small && self.can_fold_by_eights() && start + 16 <= end =>
            {
                let head = RowSelection::Range(start..start + 8);
                self.find_candidate(head, filter).or_else(|| {
                    let (index, score) = self.find_by_eights(start + 8..end, filter)?;
                    Some((8 + index, score))
                })
            }
            _ => dispatch!(self.level, simd => self.scan_row_major(simd, &rows, filter)),
        }
    }

    fn add_row(&self, row: usize, step: f64, w: &mut [f64]) {
        assert!(w.len() == self.columns);
        match self.column_stride {
            1 => vectorised!(self.level, simd => self.axpy_row(simd, row, step, w)),
            _ => (0..w.len()).for_each(|j| w[j] += self.get(row, j).to_f64() * step),
        }
    }

    fn read_rows(&self, selection: RowSelection, out: &mut [f64], stride: usize) {
        if self.column_stride != 1 {
            return self.copy_strided(selection, out, stride, T::to_f64);
        }
        vectorised!(self.level, _simd => self.copy_contiguous(selection, out, stride, |x, out| {
            (out.iter_mut().zip(x)).for_each(|(out, x)| *out = x.to_f64());
        }))
    }

    fn for_each_entry(&self, row: usize, visit: &mut dyn FnMut(usize, f64)) {
        (0..self.columns).for_each(|column| visit(column, self.get(row, column).to_f64()));
    }

    fn for_each_term(&self, row: usize, visit: &mut dyn FnMut(usize, Term)) {
        (0..self.columns).for_each(|column| visit(column, self.get(row, column).to_term()));
    }

    fn unpack_row(&self, row: usize, next: usize, _: &mut Vec<u32>, values: &mut Vec<f64>) {
        values.resize(self.columns, 0.0);
        self.prefetch_row(next);
        self.read_rows(RowSelection::Range(row..row + 1), values, self.columns);
    }

    #[inline]
    fn prefetch_row(&self, row: usize) {
        if self.column_stride == 1 && !self.is_small {
            let first = self.address(row, 0);
            simd::prefetch_range(first, self.columns.min(8192 / size_of::<T>()));
            simd::prefetch(first.wrapping_add(self.columns).wrapping_sub(1));
        }
    }

    fn copy_rows(&self, selection: RowSelection) -> Option<Box<dyn Matrix>> {
        let rows = selection.len();
        let mut values = vec![T::default(); rows * self.columns];
        let copy = |x: &[T], out: &mut [T]| out.copy_from_slice(x);
        match self.column_stride {
            1 => self.copy_contiguous(selection, &mut values, self.columns, copy),
            _ => self.copy_strided(selection, &mut values, self.columns, |x| x),
        }
        Some(Box::new(Self::owned(values, rows, self.columns)))
    }
}
