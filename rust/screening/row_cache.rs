//! A direct-mapped cache of candidate rows, for layouts in which each column of a row is a cache
//! miss. Late in a run, the same few rows are candidates repeatedly.

use crate::data::{Layout, OwnedRows, Rows};

const CAPACITY_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct RowCache {
    entries: Vec<Option<(usize, OwnedRows)>>,
}

impl RowCache {
    /// The cache has no entries unless the rows are long and strided.
    pub fn new(rows: &Rows) -> Self {
        let is_slow = rows.layout() == Layout::Strided && rows.feature_count() >= 48;
        let capacity = CAPACITY_BYTES / (rows.byte_count() / rows.len() + 400);
        let entries = (0..capacity * usize::from(is_slow)).map(|_| None).collect();
        Self { entries }
    }

    #[inline(always)]
    pub fn insert_row(&mut self, rows: &Rows, row: usize) {
        if !self.entries.is_empty() && self.get_row(row).is_none() {
            let index = row % self.entries.len();
            let copy = rows.subset(&mut [row as u32]).to_contiguous();
            self.entries[index] = copy.map(|copy| (row, copy));
        }
    }

    /// A view that holds only this row, if it is cached.
    #[inline(always)]
    pub fn get_row(&self, row: usize) -> Option<Rows<'_>> {
        let (cached, copy) = self.entries[row.checked_rem(self.entries.len())?].as_ref()?;
        (*cached == row).then(|| copy.rows())
    }
}
