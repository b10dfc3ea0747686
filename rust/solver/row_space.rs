//! The hard margin of n rows with far more than n features, solved in the rows' span.
//!
//! If L·Lᵀ is the Gram matrix of the features, the rows of L have the same inner products as the
//! original rows, and so the same dual solution. They have only n columns.

use super::constraint_generation::solve_hard_margin;
use super::{Candidate, Objective};
use crate::data::feature_transform::FeatureTransform;
use crate::data::gram::prefers_sparse_product;
use crate::data::{OwnedRows, Rows, scan};
use crate::numeric::cholesky::{Cholesky, GEMM_SPEEDUP, PANEL_ROWS};
use crate::numeric::vector::multiply_transposed;
use crate::runtime::allocation::try_filled;
use crate::runtime::{Budgeted, WorkBudget};

/// Whether the Gram matrix costs less than solving in the original columns.
pub fn suits_row_space(rows: &Rows) -> bool {
    let is_wide = (4 * rows.len()..=1 << 18).contains(&rows.dim());
    is_wide && (32..=1000).contains(&rows.len()) && !prefers_sparse_product(rows)
}

/// `transform` must preserve the objective's norm. A free intercept is not computed.
pub fn solve_in_row_space(
    transform: &FeatureTransform,
    objective: Objective,
    budget: &WorkBudget,
) -> Budgeted<Candidate> {
    let (rows, n, dim) = (transform.rows, transform.rows.len(), transform.rows.dim());
    let (all, block_len) = (Vec::from_iter(0..n as u32), PANEL_ROWS.min((1 << 21) / dim));
    let allocate = |len| try_filled(0.0, len, "the Gram matrix");
    let (mut left, mut right) = (allocate(block_len * dim)?, allocate(block_len * dim)?);
    let read_features = |block: &[u32], values: &mut Vec<f64>| {
        values.resize(block.len() * dim, 0.0);
        transform.read_rows(block, values);
        (values.chunks_mut(dim)).for_each(|z| z[rows.feature_count()..].fill(0.0));
    };
    let mut matrix = allocate(n * n)?;
    for block in all.chunks(block_len) {
        let start = block[0] as usize;
        read_features(block, &mut right);
        multiply_transposed(&right, &right, dim, &mut matrix[start * (n + 1)..], n);
        for other in all[..start].chunks(block_len) {
            budget.consume(block.len() * other.len() * dim / GEMM_SPEEDUP)?;
            read_features(other, &mut left);
            let products = &mut matrix[other[0] as usize * n + start..];
            multiply_transposed(&left, &right, dim, products, n);
        }
    }
    budget.consume(Cholesky::estimate_work(n))?;
    let factor = Cholesky::new(&matrix, &|_| 0.0, 1e-14, budget.context)?;
    // The Gram matrix is overwritten by L, with the rows' signs removed.
    for (i, row) in matrix.chunks_mut(n).enumerate() {
        let (mut column, diagonal) = factor.read_column(i);
        column.push(diagonal * f64::from(factor.dependent_columns.iter().all(|pair| pair.0 != i)));
        column.resize(n, 0.0);
        for (x, z) in row.iter_mut().zip(column) {
            *x = rows.label(i) * if z.is_finite() { z } else { 0.0 };
        }
    }
    drop(factor);
    let labels = (0..n).map(|row| rows.label(row) as i8).collect();
    let reduced = OwnedRows::new(matrix, labels, rows.has_bias(), budget.context)?;
    let reduced = reduced.rows();
    let transform = match objective {
        Objective::SvmMargin => FeatureTransform::rescale_bias(&reduced, &all, 0.25, true),
        _ => FeatureTransform::identity(&reduced),
    };
    let mut candidate = solve_hard_margin(&transform, objective, &[], budget)?;
    let (support, w) = (&candidate.combination, &mut candidate.weights);
    *w = vec![0.0; dim];
    scan::add_rows(rows, &support.rows, &support.coefficients, w);
    Ok(candidate)
}
