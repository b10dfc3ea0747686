//! Selection of the sparse rows that use only the most frequent columns.

use crate::data::{Rows, scan};
use crate::runtime::allocation::{try_collect, try_filled};
use crate::runtime::{Budgeted, WorkBudget};

/// Sorted pairs (frequency rank of the row's rarest column, row). The most frequent has rank 0.
pub struct RowsByRarestColumn(Vec<(u32, u32)>);

impl RowsByRarestColumn {
    pub fn new(rows: &Rows, budget: &WorkBudget) -> Budgeted<Self> {
        let mut counts = try_filled(0u32, rows.dim(), "the column counts")?;
        for row in 0..rows.len() {
            budget.consume(4 * rows.row_length())?;
            rows.for_each_entry(row, |j, z| counts[j] += u32::from(z != 0.0));
        }
        let mut columns = try_collect(0..rows.dim() as u32, "the column indices")?;
        columns.sort_unstable_by_key(|&j| (u32::MAX - counts[j as usize], j));
        let mut ranks = counts;
        (columns.into_iter().zip(0..)).for_each(|(j, rank)| ranks[j as usize] = rank);
        let mut pairs = try_filled((0, 0), rows.len(), "the row indices")?;
        for (row, pair) in pairs.iter_mut().enumerate() {
            budget.consume(4 * rows.row_length())?;
            pair.1 = row as u32;
            rows.for_each_entry(row, |j, z| {
                pair.0 = pair.0.max(ranks[j] * u32::from(z != 0.0))
            });
        }
        pairs.sort_unstable();
        Ok(Self(pairs))
    }

    /// The number of rows that use only the `column_count` most frequent columns.
    pub fn count_rows(&self, column_count: usize) -> usize {
        (self.0).partition_point(|pair| (pair.0 as usize) < column_count)
    }

    /// At most `max_rows` of those rows, in ascending order.
    pub fn sample_rows(&self, column_count: usize, max_rows: usize) -> Vec<u32> {
        let sample = scan::subsample(&self.0[..self.count_rows(column_count)], max_rows);
        let mut rows = Vec::from_iter(sample.iter().map(|pair| pair.1));
        rows.sort_unstable();
        rows
    }
}
