//! Partial pricing (Orchard-Hays, 1968): finds vectors with z·w < 1 - tolerance from a candidate
//! list or a sample of rows, and scores every row only if those have too few.

use foldhash::HashSet;

use super::working_set::{Precision, WorkingSet};
use crate::data::scan::{ScoredRow, compare_scores, keep_lowest, sample_stratified};
use crate::runtime::Budgeted;
use crate::runtime::allocation::try_collect;

#[derive(Default)]
pub struct PartialPricing {
    sample_len: usize,
    /// The rows with the lowest scores in the last sample.
    candidates: Vec<u32>,
    /// Whether that sample had all rows, and every violator was selected.
    is_complete: bool,
}

impl PartialPricing {
    /// Returns up to `count` vectors to add to `set`, violators first. If `is_final`, the result is
    /// empty only if no violation exceeds both `tolerance` and its rounding error.
    pub fn select_entering<T: Precision>(
        &mut self,
        set: &WorkingSet<T>,
        count: usize,
        tolerance: f64,
        is_final: bool,
    ) -> Budgeted<Vec<ScoredRow>> {
        let (vectors, terms) = (set.vectors, set.to_terms(&set.coefficients));
        let members: HashSet<u32> = set.members.iter().copied().collect();
        let n = vectors.rows().len();
        let error = 4.0 * T::EPSILON * vectors.sum_norms(&terms);
        let find_lowest = |rows: Option<&[u32]>, count: usize| -> Budgeted<Vec<ScoredRow>> {
            let scores = set.compute_scores(&terms, rows)?;
            let scored = (0..scores.len()).map(|i| (scores[i], set.get_vector(rows, i)));
            let mut lowest = try_collect(scored, "the scores")?;
            keep_lowest(&mut lowest, count + members.len());
            lowest.retain(|scored| !members.contains(&scored.1));
            lowest.sort_unstable_by(compare_scores);
            Ok(lowest)
        };
        // Vectors that score just above 1 are likely to be violated next, so some are included.
        let select = |lowest: &[ScoredRow]| {
            let is_violated = |&(score, vector): &ScoredRow| {
                1.0 - score > tolerance.max(error * vectors.get_norm(vector))
            };
            let (mut selected, others): (Vec<_>, Vec<_>) =
                lowest.iter().copied().partition(is_violated);
            let violator_count = selected.len().min(count);
            let extra = (32 + violator_count / 2).max(set.len() / 32);
            let extra = if violator_count > 0 { extra } else { 0 };
            selected.extend(others.iter().filter(|scored| scored.0 < 1.1).take(extra));
            selected.truncate(count);
            (selected, violator_count)
        };
        // Scoring all rows costs less than solving a large working set once more.
        let is_large = 8 * set.len() > n && !set.has_products();
        if !self.candidates.is_empty() && !is_large {
            let (selected, violators) = select(&find_lowest(Some(&self.candidates), count)?);
            if 16 * violators >= count || self.is_complete && (violators > 0 || !is_final) {
                return Ok(selected);
            }
        }
        // Members need no scores, but only a scan of all rows uses and fills the kernel cache.
        let skips_members = vectors.rival_count() == 1
            && 8 * set.len() > n
            && (vectors.value_cost() <= 11 || !set.has_products());
        self.sample_len = self.sample_len.max(16 * count);
        loop {
            let is_full = 3 * self.sample_len > n;
            self.sample_len = if is_full { n } else { self.sample_len };
            let sample = match is_full {
                true => skips_members
                    .then(|| (0..n as u32).filter(|row| !members.contains(row)).collect()),
                false => Some(sample_stratified(n, self.sample_len)),
            };
            if sample.as_ref().is_some_and(Vec::is_empty) {
                return Ok(Vec::new());
            }
            let lowest = find_lowest(sample.as_deref(), 6 * count)?;
            let (selected, violators) = select(&lowest);
            if is_full || 2 * violators >= count {
                // Scoring all rows from the cache can be cheaper than scoring a few without it.
                let columns = terms.iter().map(|term| vectors.get_cached_column(term.0));
                let scan_cost = self.sample_len * columns.filter(Option::is_none).count();
                let is_profitable = T::COST > 1 || 2 * lowest.len() * terms.len() < scan_cost;
                let rows = lowest.iter().map(|scored| vectors.get_row(scored.1));
                self.candidates = rows.filter(|_| is_profitable).collect();
                self.candidates.sort_unstable();
                self.candidates.dedup();
                self.is_complete = is_full && 4 * violators < count;
                return Ok(selected);
            }
            self.sample_len *= 4;
        }
    }
}
