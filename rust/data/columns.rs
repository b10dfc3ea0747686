//! A table stored as one contiguous array per column, each with its own element type.

use std::ops::Range;

use crate::numeric::Element;
use crate::runtime::simd;

/// The distance, in columns, at which the rows of a range are prefetched.
const PREFETCH_COLUMNS: usize = 4;

pub trait Column: Send + Sync {
    /// Writes the entries of `rows` to `out`, `stride` apart, as the nearest float64.
    fn read(&self, rows: Range<usize>, out: &mut [f64], stride: usize);

    fn prefetch(&self, rows: Range<usize>);
}

impl<T: Element> Column for &[T] {
    fn read(&self, rows: Range<usize>, out: &mut [f64], stride: usize) {
        assert!(rows.is_empty() || (rows.len() - 1) * stride < out.len());
        for (index, x) in self[rows].iter().enumerate() {
            // SAFETY: the last index was checked above.
            unsafe { *out.get_unchecked_mut(index * stride) = x.to_f64() };
        }
    }

    fn prefetch(&self, rows: Range<usize>) {
        simd::prefetch_range(self[rows.clone()].as_ptr(), rows.len());
    }
}

/// Copies `rows` of `columns` to `out` in row-major order.
pub fn transpose_columns(columns: &[Box<dyn Column>], rows: Range<usize>, out: &mut [f64]) {
    let mut upcoming = columns.iter();
    let first = upcoming.by_ref().take(PREFETCH_COLUMNS);
    first.for_each(|column| column.prefetch(rows.clone()));
    for (j, column) in columns.iter().enumerate() {
        if let Some(next) = upcoming.next() {
            next.prefetch(rows.clone());
        }
        column.read(rows.clone(), &mut out[j..], columns.len());
    }
}
