//! The working set: a subset of the rows, each scaled to norm 1, with a target score for each.

use std::cell::RefCell;
use std::ops::Range;

use crate::data::feature_transform::FeatureTransform;
use crate::data::{Dense, Layout, Matrix, Reduction, RowSelection, Rows};
use crate::numeric::vector;
use crate::runtime::allocation::try_filled;
use crate::runtime::{Budgeted, WorkBudget};

const MAX_COPY_BYTES: usize = 32 << 20;

/// A *slot* is the index of a row within the working set.
pub struct WorkingSet<'a> {
    pub transform: &'a FeatureTransform<'a>,
    pub budget: &'a WorkBudget<'a>,
    /// The row index of each slot.
    pub rows: Vec<u32>,
    /// 1/|z| for each slot.
    pub scales: Vec<f64>,
    pub targets: Vec<f64>,
    /// A view of the scaled rows in `buffer`. `None` if rows are read in place.
    pub copy: Option<Dense<f64>>,
    /// Allocated once, because reallocation on each refill fragments the heap.
    buffer: Vec<f64>,
    /// The maximum magnitude in each column of `copy`, and the smallest nonzero one of those.
    column_maxima: Vec<f64>,
    pub min_column_scale: f64,
    /// For strided rows that are read in place: the last block read, and its values.
    block_cache: Option<RefCell<(Range<u32>, Vec<f64>)>>,
}

impl<'a> WorkingSet<'a> {
    pub fn max_copied_rows(rows: &Rows) -> usize {
        MAX_COPY_BYTES / (8 * rows.dim())
    }

    /// An empty set that copies up to `capacity` rows, or reads rows in place if that is zero.
    pub fn new(
        transform: &'a FeatureTransform<'a>,
        capacity: usize,
        budget: &'a WorkBudget,
    ) -> Budgeted<Self> {
        let is_strided = capacity == 0 && transform.rows.layout() == Layout::Strided;
        Ok(Self {
            transform,
            budget,
            rows: Vec::new(),
            scales: Vec::new(),
            targets: Vec::new(),
            copy: None,
            buffer: try_filled(0.0, capacity * transform.rows.dim(), "the working set")?,
            column_maxima: Vec::new(),
            min_column_scale: 1.0,
            block_cache: is_strided.then(RefCell::default),
        })
    }

    /// Replaces the rows, and resets every target to 1.
    pub fn load_rows(&mut self, rows: Vec<u32>) -> Budgeted<()> {
        let (transform, budget, dim) = (self.transform, self.budget, self.dim());
        let invert = |norm: f64| (1.0 / if norm > 0.0 { norm } else { 1.0 }).min(f64::MAX);
        (self.copy, self.targets) = (None, vec![1.0; rows.len()]);
        (self.scales, self.rows) = (Vec::with_capacity(rows.len()), rows);
        if self.buffer.is_empty() {
            for &row in &self.rows {
                budget.consume(transform.row_cost())?;
                self.scales.push(invert(transform.norm(row)));
            }
            return Ok(());
        }
        let (values, mut maxima) = (&mut self.buffer[..self.rows.len() * dim], vec![0.0; dim]);
        let count = ((1 << 22) / transform.row_cost()).clamp(1, 512);
        for (chunk, values) in self.rows.chunks(count).zip(values.chunks_mut(count * dim)) {
            budget.consume(chunk.len() * transform.row_cost())?;
            transform.read_rows(chunk, values);
            for z in values.chunks_exact_mut(dim) {
                let scale = invert(vector::norm(z));
                vector::scale(scale, z);
                self.scales.push(scale);
                for (max, z) in maxima.iter_mut().zip(z) {
                    *max = if z.abs() > *max { z.abs() } else { *max };
                }
            }
        }
        let (shape, strides) = ([self.rows.len(), dim], [dim as isize, 1]);
        // SAFETY: the shape covers `values`. That buffer never moves, and is written only above,
        // after the last view has been dropped.
        self.copy = Some(unsafe { Dense::borrowed(values.as_ptr(), shape, strides) });
        let nonzero = maxima.iter().copied().filter(|&max| max > 0.0);
        (self.min_column_scale, self.column_maxima) = (nonzero.fold(1.0, f64::min), maxima);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn dim(&self) -> usize {
        self.transform.rows.dim()
    }

    /// The multiply-adds of one score.
    pub fn row_cost(&self) -> usize {
        match self.copy {
            Some(_) => self.dim() + 8,
            None => self.transform.row_cost(),
        }
    }

    /// An upper estimate of Σ |z_j·v_j| over the rows z.
    pub fn estimate_abs_dot(&self, v: &[f64]) -> f64 {
        match self.copy {
            Some(_) => vector::abs_dot(v, &self.column_maxima),
            None => vector::norm(v),
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.copy.is_none() && self.transform.rows.is_sparse()
    }

    /// The bias coordinate of a scaled row.
    pub fn bias(&self, slot: u32) -> f64 {
        let (rows, slot) = (self.transform.rows, slot as usize);
        let label = rows.label(self.rows[slot] as usize);
        label * self.transform.scale(rows.feature_count()) * self.scales[slot]
    }

    /// Whether rows are read in blocks, so that random access is slow.
    pub fn reads_in_blocks(&self) -> bool {
        self.block_cache.is_some()
    }

    /// The block of consecutive rows that contains `slot`.
    pub fn block_of(&self, slot: u32) -> Range<u32> {
        let block_len = ((1 << 19) / self.dim()).clamp(4, 64) as u32;
        let start = self.rows[slot as usize] / block_len * block_len;
        start..(start + block_len).min(self.transform.rows.len() as u32)
    }

    /// Passes the unscaled row to `visit`. `None` unless rows are read in blocks.
    fn with_cached_row<T>(&self, slot: usize, visit: impl FnOnce(&[f64]) -> T) -> Option<T> {
        let (block, values) = &mut *self.block_cache.as_ref()?.borrow_mut();
        let (row, dim) = (self.rows[slot], self.dim());
        if !block.contains(&row) {
            *block = self.block_of(slot as u32);
            values.resize(block.len() * dim, 0.0);
            (self.transform).read_rows(&Vec::from_iter(block.clone()), values);
        }
        Some(visit(&values[(row - block.start) as usize * dim..][..dim]))
    }

    /// The indices into `slots`, in the order that is fastest to read.
    fn order_for_reading(&self, slots: &RowSelection) -> Vec<usize> {
        let mut order = Vec::from_iter(0..slots.len());
        if self.reads_in_blocks() {
            order.sort_unstable_by_key(|&index| self.rows[slots.get(index)]);
        }
        order
    }

    pub fn score(&self, slot: u32, v: &[f64]) -> f64 {
        let slot = slot as usize;
        if let Some(copy) = &self.copy {
            return copy.dot(slot, v);
        }
        let score = self.with_cached_row(slot, |z| vector::dot(z, v));
        score.unwrap_or_else(|| self.transform.score(self.rows[slot], v)) * self.scales[slot]
    }

    /// The scores of the `slots`, or of every slot if `None`.
    pub fn compute_scores(&self, slots: Option<&[u32]>, w: &[f64]) -> Budgeted<Vec<f64>> {
        let slots = slots.map_or(RowSelection::Range(0..self.len()), RowSelection::List);
        let mut scores = vec![0.0; slots.len()];
        if let Some(copy) = &self.copy {
            self.budget.consume(slots.len() * self.row_cost())?;
            let dots = &mut scores;
            copy.reduce_rows(slots, Reduction::Dot(w), [dots, &mut []]);
            return Ok(scores);
        }
        for index in self.order_for_reading(&slots) {
            self.budget.consume(self.row_cost())?;
            scores[index] = self.score(slots.get(index) as u32, w);
        }
        Ok(scores)
    }

    /// v += step·row.
    pub fn add_row(&self, slot: u32, step: f64, v: &mut [f64]) {
        let slot = slot as usize;
        if let Some(copy) = &self.copy {
            return copy.add_row(slot, step, v);
        }
        let step = step * self.scales[slot];
        let added = self.with_cached_row(slot, |z| vector::axpy(step, z, v));
        added.unwrap_or_else(|| self.transform.add_row(self.rows[slot], step, v));
    }

    /// v += sign·Σ coefficient·row.
    pub fn add_rows(
        &self,
        slots: &[u32],
        coefficients: &[f64],
        sign: f64,
        v: &mut [f64],
    ) -> Budgeted<()> {
        if self.copy.is_some() {
            vector::add_rows(&self.buffer, slots, coefficients, sign, v);
            return self.budget.consume(slots.len() * self.row_cost());
        }
        for index in self.order_for_reading(&RowSelection::List(slots)) {
            self.budget.consume(self.row_cost())?;
            self.add_row(slots[index], sign * coefficients[index], v);
        }
        Ok(())
    }

    /// Writes the scaled rows to `out` as a dense row-major matrix.
    pub fn read_rows(&self, slots: &[u32], out: &mut [f64]) {
        if let Some(copy) = &self.copy {
            return copy.read_rows(RowSelection::List(slots), out, self.dim());
        }
        let rows: Vec<u32> = slots.iter().map(|&slot| self.rows[slot as usize]).collect();
        self.transform.read_rows(&rows, out);
        for (&slot, z) in slots.iter().zip(out.chunks_exact_mut(self.dim())) {
            vector::scale(self.scales[slot as usize], z);
        }
    }

    /// A row-major matrix of the inner products of each of `new` with `old` and then `new`.
    pub fn multiply_rows(&self, new: &[u32], old: &[u32]) -> Budgeted<Vec<f64>> {
        let (dim, all) = (self.dim(), [old, new].concat());
        let mut left = vec![0.0; new.len() * dim];
        self.read_rows(new, &mut left);
        if self.is_sparse() || new.len() < 4 {
            let scores = (left.chunks(dim)).map(|z| self.compute_scores(Some(&all), z));
            return Ok(scores.collect::<Budgeted<Vec<_>>>()?.concat());
        }
        let (mut products, mut right) = (vec![0.0; new.len() * all.len()], left.clone());
        for (chunk, start) in all.chunks(new.len()).zip((0..).step_by(new.len())) {
            self.budget.consume(new.len() * chunk.len() * dim / 4)?;
            let right = &mut right[..chunk.len() * dim];
            self.read_rows(chunk, right);
            vector::multiply_transposed(&left, right, dim, &mut products[start..], all.len());
        }
        Ok(products)
    }
}
