//! Reading any matrix as tiles: float64 copies of a few rows, on which the loops of `Dense<f64>` run.

use std::cell::Cell;

use super::matrix::slice_sums;
use super::{Dense, Found, Matrix, Reduction, RowSelection, ScoreFilter, Sums};

pub(super) const MAX_TILE_ROWS: usize = 128;

thread_local! {
    static SCRATCH: Cell<Vec<f64>> = Cell::default();
}

/// The number of rows in a tile. It fits the L1 cache, except that a transposition needs at least
/// two cache lines of each column.
pub(super) fn choose_tile_len(column_count: usize) -> usize {
    let min_len = if column_count <= 1 << 14 { 16 } else { 1 };
    (2048 / column_count.max(1)).clamp(min_len, MAX_TILE_ROWS)
}

/// Calls `visit` on each tile of the selected rows, with its offset in `selection`.
pub(super) fn for_each_tile(
    matrix: &dyn Matrix,
    selection: RowSelection,
    visit: &mut dyn FnMut(usize, &Dense<f64>),
) {
    let (d, mut scratch) = (matrix.column_count(), SCRATCH.take());
    for (start, rows) in selection.chunks(choose_tile_len(d)) {
        let shape = [rows.len(), d];
        scratch.resize(scratch.len().max(rows.len() * d), 0.0);
        matrix.read_rows(rows, &mut scratch, d);
        // SAFETY: `scratch` covers the shape and outlives the view.
        let tile = unsafe { Dense::borrowed(scratch.as_ptr(), shape, [d as isize, 1]) };
        visit(start, &tile);
    }
    if scratch.len() <= 1 << 18 {
        SCRATCH.set(scratch);
    }
}

pub(super) fn reduce_rows(x: &dyn Matrix, rows: RowSelection, reduction: Reduction, mut out: Sums) {
    for_each_tile(x, rows, &mut |start, tile| {
        let out = slice_sums(&mut out, start..start + tile.row_count());
        tile.reduce_rows(RowSelection::Range(0..tile.row_count()), reduction, out);
    });
}

/// The tile length doubles from 2, because the rows after the first candidate are wasted work.
pub(super) fn find_candidate(
    matrix: &dyn Matrix,
    selection: RowSelection,
    filter: &ScoreFilter,
) -> Found {
    let (mut start, mut dots) = (0, [0.0; 32]);
    while start < selection.len() {
        let len = start.clamp(2, dots.len()).min(selection.len() - start);
        let rows = selection.slice(start..start + len);
        let out: Sums = [&mut dots[..len], &mut []];
        reduce_rows(matrix, rows.clone(), Reduction::Dot(filter.w), out);
        if let Some((index, score)) = filter.find_by_row(&rows, |index, _| dots[index]) {
            return Some((start + index, score));
        }
        start += len;
    }
    None
}
