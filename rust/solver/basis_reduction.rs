//! Rank-revealing changes of a `NullSpace` basis, by Gram-Schmidt orthogonalization: the
//! directions that are nonzero on given rows become linearly independent there.

use crate::certify::sparse_vector::{SparseVector, from_integer};
use crate::certify::{NullSpace, ProjectedRows};
use crate::numeric::cholesky::Cholesky;
use crate::numeric::{DyadicExt, dixon, to_dyadic};
use crate::runtime::Budgeted;
use crate::runtime::allocation::try_reserve;

/// A column is dependent if its Cholesky pivot is below this fraction of its squared norm.
const DEPENDENT_PIVOT: f64 = 1e-6;
/// Below this fraction, the exact pivot may be zero.
const ZERO_PIVOT: f64 = 1e-11;
/// With at most this many terms, an exact dependence is solved for in the first iteration.
const MAX_SHORT_TERMS: usize = 24;

/// Replaces each dependent direction by its residual on the others, until none is dependent. A
/// residual is either exactly zero on the `rows`, or a new column that exposes their low bits.
pub fn make_independent(
    null_space: &mut NullSpace,
    rows: &[u32],
) -> Budgeted<Option<(ProjectedRows, Cholesky)>> {
    let budget = null_space.budget;
    for iteration in 0..4 {
        let projected = ProjectedRows::new(null_space, rows)?;
        let gram = projected.compute_gram(budget)?;
        let factor = gram.factorize(&|_| 0.0, DEPENDENT_PIVOT, budget.context)?;
        if factor.dependent_columns.is_empty() {
            return Ok(Some((projected, factor)));
        }
        let (columns, mut changes, mut exact) = (&projected.columns, Vec::new(), Vec::new());
        for &(j, pivot) in (factor.dependent_columns.iter()).filter(|pair| pair.0 < columns.len()) {
            budget.consume(j * j)?;
            let (mut coefficients, _) = factor.read_column(j);
            factor.solve_upper(&mut coefficients);
            let mut terms = Vec::from_iter(coefficients.into_iter().enumerate());
            terms.retain(|term| term.1.abs() > 1e-9 && term.1.is_finite());
            // Many coefficients are less accurate, but are not all near multiples of 2^-12 by chance.
            let is_short = terms.len() <= MAX_SHORT_TERMS;
            let round = |x: f64| (x * 4096.0).round() / 4096.0;
            let tolerance = if is_short { 1e-8 } else { 3e-5 };
            if iteration == 0 && terms.iter().all(|&(_, x)| (x - round(x)).abs() < tolerance) {
                terms.iter_mut().for_each(|term| term.1 = round(term.1));
            } else if pivot <= ZERO_PIVOT * gram.diagonal(j) && (iteration > 0 || is_short) {
                if exact.is_empty() {
                    exact = project_columns(null_space, rows)?;
                }
                let indices = [j].into_iter().chain(terms.iter().map(|term| term.0));
                let directions = indices.map(|index| columns[index].0);
                let selected = Vec::from_iter(directions.clone().map(|k| &exact[k][..]));
                if let Some(x) = dixon::find_null_vector(&selected, budget)? {
                    changes.push(directions.zip(x.into_iter().map(from_integer)).collect());
                    continue;
                }
            }
            let unscale =
                |(i, x): (usize, f64)| (columns[i].0, to_dyadic(columns[i].1).mul_add(-x, 0.0));
            changes.push([(j, -1.0)].into_iter().chain(terms).map(unscale).collect());
        }
        null_space.change_basis(&changes)?;
    }
    Ok(None)
}

/// For each direction, the exact scores of the `rows`, by their index in that slice.
fn project_columns(null_space: &NullSpace, rows: &[u32]) -> Budgeted<Vec<SparseVector>> {
    let mut columns = vec![Vec::new(); null_space.directions().len()];
    for (index, &row) in rows.iter().enumerate() {
        for (k, score) in null_space.project_exactly(row)? {
            try_reserve(&mut columns[k], 1, "exact arithmetic")?;
            columns[k].push((index, score));
        }
    }
    Ok(columns)
}
