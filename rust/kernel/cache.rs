//! The kernel cache: columns of a population's Gram matrix, up to a memory limit.
//!
//! There is no eviction. Each pass updates nearly the same rows as the last, which is the cyclic
//! access pattern on which LRU gains nothing.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::gram::add_to_outputs;
use super::{FeatureSpace, Gram, Points};
use crate::data::Rows;
use crate::runtime::allocation::{advise_huge_pages, check_allocation, try_collect};
use crate::runtime::{Context, Result};

/// The memory limit divided by this is reserved for the caches of samples.
const SAMPLE_DIVISOR: usize = 8;

/// Shared by classes and trials, across threads.
pub struct KernelCache<'a> {
    pub points: Points<'a>,
    /// Each point's index in the population, ascending.
    ids: Vec<u32>,
    /// For each point, the index of its column in `slab`.
    slots: Vec<OnceLock<u32>>,
    memory_limit: usize,
    /// `capacity` columns in one allocation, which gets huge pages and is committed as written.
    slab: *mut f64,
    _storage: Vec<f64>,
    capacity: usize,
    column_count: AtomicUsize,
}

// SAFETY: each column of `slab` is written by one thread, before `slots` publishes it.
unsafe impl Sync for KernelCache<'_> {}

impl<'a> KernelCache<'a> {
    /// The population indices of `rows` must ascend. `memory_limit` is in bytes.
    pub fn new(
        space: &'a FeatureSpace,
        rows: &Rows<'a>,
        memory_limit: usize,
        context: &Context,
    ) -> Result<Self> {
        let n = rows.len();
        let mut capacity = n.min((memory_limit - memory_limit / SAMPLE_DIVISOR) / (8 * n.max(1)));
        // The cache is optional, so it takes at most half of the available memory.
        while check_allocation::<f64>(2 * capacity * n, "the kernel cache").is_err() {
            capacity /= 2;
        }
        let mut storage = Vec::with_capacity(capacity * n);
        advise_huge_pages(storage.as_ptr(), storage.capacity());
        Ok(Self {
            points: Points::from_rows(space, rows, context)?,
            ids: try_collect((0..n).map(|row| rows.id(row) as u32), "the rows")?,
            slots: try_collect((0..n).map(|_| OnceLock::new()), "the kernel cache")?,
            memory_limit,
            slab: storage.as_mut_ptr(),
            _storage: storage,
            capacity,
            column_count: AtomicUsize::new(0),
        })
    }

    /// Whether `rows` would use under a quarter of each column.
    pub fn is_oversized_for(&self, rows: &Rows) -> bool {
        4 * rows.len() < self.points.len()
    }

    /// Creates a separate cache for a sample. Up to `count` of them may exist at once.
    pub fn create_for_sample(
        &self,
        rows: &Rows<'a>,
        count: usize,
        context: &Context,
    ) -> Result<Self> {
        let memory_limit = self.memory_limit / SAMPLE_DIVISOR / count;
        Self::new(self.points.space, rows, memory_limit, context)
    }

    pub fn as_gram(&self) -> Gram<'_> {
        let (support, queries) = (&self.points, &self.points);
        Gram { support, queries }
    }

    /// Returns the point whose index in the population is `id`.
    pub fn find_point(&self, id: usize) -> usize {
        match self.ids.get(id) {
            Some(&same) if same as usize == id => id,
            _ => self.ids.partition_point(|&other| (other as usize) < id),
        }
    }

    pub fn population_index(&self, point: usize) -> u32 {
        self.ids[point]
    }

    pub fn get_column(&self, point: usize) -> Option<&[f64]> {
        let (slot, n) = (*self.slots[point].get()? as usize, self.points.len());
        // SAFETY: a published column is initialized and never written again.
        Some(unsafe { from_raw_parts(self.slab.add(slot * n), n) })
    }

    /// `Gram::accumulate_scores` using the cached columns. Missing ones are cached while they fit.
    pub fn accumulate_scores(
        &self,
        support: &[u32],
        coefficients: &[f64],
        scores: &mut [f64],
        context: &Context,
    ) -> Result<()> {
        let (n, mut missing, mut missing_coefficients) = (self.points.len(), vec![], vec![]);
        for (&point, coefficients) in support.iter().zip(coefficients.chunks(scores.len() / n)) {
            let Some(column) = self.get_column(point as usize) else {
                missing.push(point);
                missing_coefficients.extend_from_slice(coefficients);
                continue;
            };
            context.check_cancelled()?;
            add_to_outputs(coefficients, column, scores.chunks_mut(n));
        }
        let reserve = |count: usize| self.capacity.min(count + missing.len());
        let first = self.column_count.update(Relaxed, Relaxed, reserve);
        let count = reserve(first) - first;
        // SAFETY: these columns are within `slab` and reserved for this call alone. They are
        // published only after this borrow has ended.
        let out = unsafe { from_raw_parts_mut(self.slab.add(first * n).cast(), count * n) };
        let gram = self.as_gram();
        gram.accumulate_scores(&missing, &missing_coefficients, scores, out, context)?;
        for (slot, &point) in (first..first + count).zip(&missing) {
            self.slots[point as usize].get_or_init(|| slot as u32);
        }
        Ok(())
    }
}
