//! The Gram matrix of the columns, Σ z·zᵀ over selected rows.

use super::{RowSelection, Rows};
use crate::numeric::cholesky::{Cholesky, GEMM_SPEEDUP, PANEL_ROWS};
use crate::numeric::vector::{self, add_outer_products};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result};

/// A symmetric row-major matrix. Only its upper triangle is maintained.
pub struct Gram {
    dim: usize,
    values: Vec<f64>,
}

/// Whether multiplying only the stored entries is faster than a dense matrix product.
pub fn prefers_sparse_product(rows: &Rows) -> bool {
    rows.is_sparse() && rows.dim() > 8 * rows.row_length()
}

impl Gram {
    pub fn zeros(dim: usize) -> Result<Self> {
        let values = try_filled(0.0, dim * dim, "the Gram matrix")?;
        Ok(Self { dim, values })
    }

    /// The multiply-adds of accumulating one row.
    pub fn row_cost(rows: &Rows) -> usize {
        match prefers_sparse_product(rows) {
            true => 4 * rows.row_length().pow(2),
            false => rows.dim() * (2 + (rows.dim() + PANEL_ROWS) / (2 * GEMM_SPEEDUP)),
        }
    }

    pub fn diagonal(&self, column: usize) -> f64 {
        self.values[column * (self.dim + 1)]
    }

    /// Adds `weight`·(`scale`·z)·(`scale`·z)ᵀ for each of the `selected` rows z.
    pub fn accumulate(
        &mut self,
        rows: &Rows,
        selected: &[u32],
        (weight, scale): (f64, f64),
        context: &Context,
    ) -> Result<()> {
        let (dim, mut values, mut entries) = (self.dim, Vec::new(), Vec::new());
        for chunk in selected.chunks(256.max((1 << 15) / dim)) {
            context.check_cancelled()?;
            if prefers_sparse_product(rows) {
                for &row in chunk {
                    entries.clear();
                    rows.for_each_entry(row as usize, |j, z| entries.push((j, scale * z)));
                    entries.sort_unstable_by_key(|entry| entry.0);
                    for (index, &(i, a)) in entries.iter().enumerate() {
                        let sums = &mut self.values[i * dim..][..dim];
                        (entries[index..].iter()).for_each(|&(j, b)| sums[j] += weight * a * b);
                    }
                }
                continue;
            }
            values.resize(chunk.len() * dim, 0.0);
            rows.read_rows(RowSelection::List(chunk), &mut values, dim);
            vector::scale(scale, &mut values);
            let panels = self.values.chunks_mut(PANEL_ROWS * dim).enumerate();
            let work = chunk.len() * Self::row_cost(rows);
            context.parallel_map(panels, work, |(index, panel)| {
                add_outer_products(weight, &values, dim, index * PANEL_ROWS, panel);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// See `Cholesky::new`.
    pub fn factorize(
        &self,
        shift: &dyn Fn(usize) -> f64,
        min_pivot: f64,
        context: &Context,
    ) -> Result<Cholesky> {
        Cholesky::new(&self.values, shift, min_pivot, context)
    }
}
