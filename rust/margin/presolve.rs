//! Presolve for large sparse rows: Farkas certificates that are fast to find in a subset of them.

use super::bounds::MarginBounds;
use super::compact::CompactRows;
use super::facial_reduction::{OverlapCandidate, estimate_overlap, reduce_by_candidate};
use super::frequent_columns::RowsByRarestColumn;
use super::hard::run_driver;
use super::separability::prove_infeasible;
use crate::certify::sparse_vector::round_to_dense;
use crate::certify::{self, Combination, Infeasibility, NullSpace};
use crate::data::gram::prefers_sparse_product;
use crate::data::{RowSelection, Rows, scan};
use crate::numeric::hash::hash;
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Budgeted, Result, WorkBudget, ok_within_budget};
use crate::solver::Objective;

/// With at most this many rows or columns, the solver is fast without presolve.
const SMALL_RANK: usize = 256;
/// With this many rows per column, noisy labels are seldom separable.
const ROWS_PER_COLUMN: usize = 4;

pub fn run_presolve(rows: &Rows, budget: &WorkBudget) -> Result<MarginBounds> {
    if rows.len().min(rows.dim()) <= SMALL_RANK || !prefers_sparse_product(rows) {
        return Ok(MarginBounds::new(None));
    }
    let run_steps = || {
        // Wide rows are usually separable, and the solver finds their small certificates itself.
        let duplicate = find_opposite_rows(rows, budget)?;
        if duplicate.is_some() || rows.len() < rows.dim() {
            return Ok(MarginBounds::new(duplicate));
        }
        let ranked = RowsByRarestColumn::new(rows, budget)?;
        let certificate = find_small_certificate(rows, &ranked, budget)?;
        // A large certificate has rows that use only as many frequent columns as can be factored.
        let column_count = rows.dim().min(budget.support_limit);
        let sample = ranked.sample_rows(column_count, 3 * ROWS_PER_COLUMN * column_count);
        match certificate.is_some() || sample.len() < (ROWS_PER_COLUMN - 1) * column_count {
            true => Ok(MarginBounds::new(certificate)),
            false => decide_by_overlap(rows, &sample, budget),
        }
    };
    Ok(ok_within_budget(run_steps())?.unwrap_or(MarginBounds::new(None)))
}

/// Finds a row that has both labels. Its two scores are opposite under any weights, so sorting by
/// the magnitude of a pseudorandom score makes them adjacent.
fn find_opposite_rows(rows: &Rows, budget: &WorkBudget) -> Budgeted<Option<Infeasibility>> {
    budget.consume(rows.len() * (rows.row_length() + 50))?;
    let hash_column = |j: usize| hash(&[j as u64]) as f64 / u64::MAX as f64;
    let w = try_collect((0..rows.dim()).map(hash_column), "the weights")?;
    let mut scored = try_filled((0.0, 0), rows.len(), "the scores")?;
    let to_pair = |row, score| (score, row as u32);
    let all = RowSelection::Range(0..rows.len());
    rows.map_scores(all, &w, &mut scored, to_pair, budget.context)?;
    scored.sort_unstable_by(|a, b| scan::compare_scores(&(a.0.abs(), a.1), &(b.0.abs(), b.1)));
    let pairs = scored.array_windows();
    for [a, b] in (pairs.filter(|[a, b]| (a.0 + b.0).abs() <= 1e-14 * a.0.abs())).take(4) {
        let candidate = Combination::new(vec![(a.1, 1.0), (b.1, 1.0)]);
        if let Some(certificate) = prove_infeasible(rows, &candidate, &mut Vec::new(), budget)? {
            return Ok(Some(certificate));
        }
    }
    Ok(None)
}

/// Searches growing subsets of the rows that use only the most frequent columns.
fn find_small_certificate(
    rows: &Rows,
    ranked: &RowsByRarestColumn,
    budget: &WorkBudget,
) -> Result<Option<Infeasibility>> {
    let mut min_rows = 0;
    for column_count in 1..=SMALL_RANK {
        if ranked.count_rows(column_count) >= (ROWS_PER_COLUMN * column_count).max(min_rows) {
            let sample = ranked.sample_rows(column_count, 16 * SMALL_RANK);
            let mut indices = sample.clone();
            let compact = CompactRows::new(&rows.subset(&mut indices), budget.context)?;
            let bounds = run_driver(&compact.rows(), Objective::Separator, budget)?;
            if let Some(certificate) = bounds.infeasibility {
                return Ok(Some(certificate.map_rows(|index| sample[index as usize])));
            }
            min_rows = 4 * ranked.count_rows(column_count);
        }
    }
    Ok(None)
}

/// A certificate with many of the rows in `sample`, or a separator if the search for one ends there.
pub fn decide_by_overlap(
    rows: &Rows,
    sample: &[u32],
    budget: &WorkBudget,
) -> Budgeted<MarginBounds> {
    let (mut null_space, mut bounds) = (NullSpace::new(rows, budget)?, MarginBounds::new(None));
    match estimate_overlap(&null_space, sample)? {
        OverlapCandidate::Overlap(candidate) => {
            reduce_by_candidate(&mut null_space, candidate)?;
            bounds = MarginBounds::new(null_space.into_certificate());
        }
        OverlapCandidate::Separator(coefficients) => {
            let w = round_to_dense(&null_space.combine_directions(&coefficients)?, rows.dim())?;
            bounds.lower = certify::certify_lower_bound(rows, w, false, &[], budget.context)?;
        }
        OverlapCandidate::TooManyColumns => {}
    }
    Ok(bounds)
}
