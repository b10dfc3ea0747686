//! Small copies of the rows that are faster to solve: without empty columns, or in float64.

use crate::data::feature_transform::has_wide_integers;
use crate::data::gram::prefers_sparse_product;
use crate::data::{OwnedRows, RowSelection, Rows, Sparse};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result};

/// A sparse copy of this many entries takes 24 MB.
const MAX_COPIED_ENTRIES: usize = 2_000_000;

/// The rows, without their empty columns if that is faster.
pub struct CompactRows<'a> {
    original: Rows<'a>,
    /// The copy, and the original index of each of its columns.
    copy: Option<(OwnedRows, Vec<usize>)>,
}

impl<'a> CompactRows<'a> {
    pub fn new(rows: &Rows<'a>, context: &Context) -> Result<Self> {
        let (original, copy) = (*rows, copy_nonempty_columns(rows, context)?);
        Ok(Self { original, copy })
    }

    pub fn rows(&self) -> Rows<'_> {
        (self.copy.as_ref()).map_or(self.original, |(copy, _)| copy.rows())
    }

    /// Scatters `values` to the original coordinates, with the default in the empty columns.
    pub fn expand<T: Copy + Default>(&self, values: &mut Vec<T>) -> Result<()> {
        if let Some((_, columns)) = &self.copy {
            let mut expanded = try_filled(T::default(), self.original.dim(), "the weights")?;
            (columns.iter().zip(&*values)).for_each(|(&j, &value)| expanded[j] = value);
            expanded[self.original.feature_count()..].fill(values[values.len() - 1]);
            *values = expanded;
        }
        Ok(())
    }
}

/// The solvers pass over every coordinate in each step. So sparse rows are copied if at least half
/// of the columns are empty, and the copy is small or no larger than the solvers' own vectors.
fn copy_nonempty_columns(
    rows: &Rows,
    context: &Context,
) -> Result<Option<(OwnedRows, Vec<usize>)>> {
    let feature_count = rows.feature_count();
    let is_small = rows.len() * rows.row_length() <= MAX_COPIED_ENTRIES.max(2 * feature_count);
    if !rows.is_sparse() || feature_count < 256 || !is_small || has_wide_integers(rows) {
        return Ok(None);
    }
    // `positions[j]` is 1 + the new index of column j, or 0 if it has none.
    let mut positions = try_filled(0, feature_count, "the column indices")?;
    let (mut values, mut indices, mut starts) = (Vec::new(), Vec::new(), vec![0]);
    let (mut columns, mut entries) = (Vec::new(), Vec::new());
    for row in 0..rows.len() {
        context.check_cancelled()?;
        rows.for_each_entry(row, |j, z| entries.push((j, z)));
        entries.retain(|&(j, z)| j < feature_count && z != 0.0);
        entries.sort_unstable_by_key(|entry| entry.0);
        for (j, z) in entries.drain(..) {
            if positions[j] == 0 {
                columns.push(j);
                positions[j] = columns.len() as i32;
            }
            indices.push(positions[j] - 1);
            values.push(z * rows.label(row));
        }
        starts.push(values.len() as i64);
        if columns.len() > feature_count / 2 {
            return Ok(None);
        }
    }
    let matrix = Box::new(Sparse::new(values, indices, starts, columns.len().max(1)));
    let copy = OwnedRows::from_matrix(matrix, copy_labels(rows), rows.has_bias(), context)?;
    Ok(Some((copy, columns)))
}

fn copy_labels(rows: &Rows) -> Vec<i8> {
    (0..rows.len()).map(|row| rows.label(row) as i8).collect()
}

/// A row-major float64 copy, if the rows are few. That is faster to read repeatedly, and makes the
/// order of summation independent of the original layout.
pub fn copy_to_float64(rows: &Rows, context: &Context) -> Result<Option<OwnedRows>> {
    let (n, dim) = (rows.len(), rows.dim());
    if n * dim > 1 << 18 || prefers_sparse_product(rows) && dim > 256 || has_wide_integers(rows) {
        return Ok(None);
    }
    let (mut signed, mut x) = (vec![0.0; n * dim], Vec::with_capacity(n * dim));
    rows.read_rows(RowSelection::Range(0..n), &mut signed, dim);
    for (row, z) in signed.chunks(dim).enumerate() {
        let label = rows.label(row);
        x.extend(z[..rows.feature_count()].iter().map(|z| z * label));
    }
    OwnedRows::new(x, copy_labels(rows), rows.has_bias(), context).map(Some)
}
