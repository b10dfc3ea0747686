//! Scalar quantization of rows to int8, and the integer dot product over them.
//!
//! With n ≥ |z|, a row is stored as integers c with z/n = q·(c + e), where q is the row's
//! quantization step and e its quantization error.

use fearless_simd::{f32x4, f64x8, i16x16, i16x32, i32x4, i32x8, i32x16, prelude::*};

use super::{SCRATCH_BYTES, TrainingProblem};
use crate::data::{Layout, RowSelection};
use crate::model::PADDING;
use crate::runtime::allocation::{CacheAligned, advise_huge_pages};
use crate::runtime::{Result, simd};
use crate::vectorised;

const MIN_BYTES: usize = 8 << 20;

pub type Block<T> = [T; PADDING];

#[derive(Clone, Copy)]
struct Record {
    row: u32,
    /// The index of the row's first block in `values`.
    start: u32,
    /// 1/q.
    scale: f32,
}

pub struct Int8Rows {
    capacity: usize,
    pub blocks_per_row: usize,
    /// The quantized rows. The first is zero, and represents every row that is not stored.
    pub values: Vec<Block<i8>, CacheAligned>,
    /// One record per stored row, sorted by row.
    records: Vec<Record>,
    /// Rank index. Per 32 rows: a bit mask of the stored ones, and the count of earlier ones.
    index: Vec<[u32; 2]>,
    /// The maximum |c| and |e| over the stored rows.
    pub max_norm: f64,
    pub max_error: f64,
}

impl Int8Rows {
    /// The capacity is `SCRATCH_BYTES` minus the safe region's per-row arrays and update logs.
    pub fn new(problem: &TrainingProblem) -> Self {
        let (n, dim, tuning) = (problem.rows.len(), problem.rows.dim(), &problem.tuning);
        let reserved = match problem.vector_count() {
            1 => 15 * n + 2 * tuning.log_bytes * usize::from(dim >= tuning.min_speculation_dim),
            class_count => class_count * (34 * n + 26 * dim),
        };
        let bytes = SCRATCH_BYTES.saturating_sub(reserved).max(MIN_BYTES);
        let blocks_per_row = dim.div_ceil(PADDING);
        let capacity = bytes / (blocks_per_row * PADDING + 24);
        let capacity = capacity.min(tuning.max_int8_rows).min(n);
        let mut values = Vec::with_capacity_in((capacity + 1) * blocks_per_row, CacheAligned);
        advise_huge_pages(values.as_ptr(), values.capacity());
        values.resize(blocks_per_row, [0; PADDING]);
        Self {
            capacity,
            blocks_per_row,
            values,
            records: Vec::new(),
            index: vec![[0; 2]; n.div_ceil(32)],
            max_norm: 0.0,
            max_error: 0.0,
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Evicts all rows if the store is full and under 3/4 of them are among `used_starts`.
    pub fn evict_if_stale(&mut self, used_starts: &[u32]) {
        let distinct = used_starts.chunk_by(|a, b| a == b);
        if self.len() == self.capacity
            && used_starts.contains(&0)
            && 4 * distinct.filter(|run| run[0] > 0).count() < 3 * self.len()
        {
            self.records.clear();
            self.index.fill([0; 2]);
            self.values.truncate(self.blocks_per_row);
        }
    }

    /// The row's index in `records`, if it is stored.
    #[inline(always)]
    fn find_record(&self, row: u32) -> Option<usize> {
        let [mask, rank] = self.index[row as usize / 32];
        let prefix = mask << (31 - row % 32);
        (prefix >> 31 == 1).then(|| (rank + prefix.count_ones() - 1) as usize)
    }

    /// The row's start and `margin`/q. A row that is not stored gets -∞, so it fails every test.
    #[inline(always)]
    pub fn locate_row(&self, row: u32, margin: f32) -> (u32, f32) {
        match self.find_record(row).map(|index| self.records[index]) {
            Some(record) => (record.start, margin * record.scale),
            None => (0, f32::NEG_INFINITY),
        }
    }

    #[inline(always)]
    pub fn prefetch_rows(&self, start: u32, row_count: usize) {
        let first = self.values.as_ptr().wrapping_add(start as usize);
        simd::prefetch_range(first, row_count * self.blocks_per_row);
    }

    /// Quantizes those of `sorted_rows` that are not stored yet, up to the capacity.
    pub fn insert_rows(&mut self, problem: &TrainingProblem, sorted_rows: &[u32]) -> Result<()> {
        let distinct = sorted_rows.chunk_by(|a, b| a == b).map(|run| run[0]);
        let missing = distinct.filter(|&row| self.find_record(row).is_none());
        let missing = Vec::from_iter(missing.take(self.capacity - self.len()));
        if missing.is_empty() {
            return Ok(());
        }
        self.append_quantized(problem, &missing)?;
        for row in &missing {
            self.index[*row as usize / 32][0] |= 1 << (row % 32);
        }
        let mut count = 0;
        for [mask, rank] in &mut self.index {
            (*rank, count) = (count, count + mask.count_ones());
        }
        // The stable sort merges two sorted runs in linear time.
        self.records.sort_by_key(|record| record.row);
        Ok(())
    }

    /// Appends the selected rows to `values` and `records`.
    fn append_quantized(&mut self, problem: &TrainingProblem, selected: &[u32]) -> Result<()> {
        let (rows, context, level) = (&problem.rows, &problem.context, simd::active_level());
        let (blocks, first) = (self.blocks_per_row, self.values.len());
        let task_len = rows.block_len().min((1 << 14) / blocks).max(1);
        // Strided columns are read in long runs; contiguous rows in tiles that fit the L1 cache.
        let tile_len = match rows.layout() {
            Layout::Strided => task_len,
            _ => (128 / blocks).max(1),
        };
        let values = &mut self.values;
        values.resize(first + selected.len() * blocks, [0; PADDING]);
        let outputs = values[first..].chunks_mut(task_len * blocks);
        let tasks = selected.chunks(task_len).zip(outputs);
        let work = 4 * selected.len() * rows.dim();
        let parts = context.parallel_map(tasks, work, |(part, out)| {
            let mut buffer = vec![[0.0; PADDING]; tile_len.min(part.len()) * blocks];
            let (mut scales, mut max_norm, mut max_error) = (Vec::new(), 0f64, 0f64);
            for (tile, out) in part.chunks(tile_len).zip(out.chunks_mut(tile_len * blocks)) {
                let stride = blocks * PADDING;
                rows.read_rows(RowSelection::List(tile), buffer.as_flattened_mut(), stride);
                for (z, out) in buffer.chunks(blocks).zip(out.chunks_mut(blocks)) {
                    let upcoming = part.get(scales.len() + 2.max(tile.len()));
                    upcoming.inspect(|&&row| rows.prefetch_row(row as usize));
                    let [factor, norm, error] =
                        vectorised!(level, simd => quantize_row(simd, z, out));
                    (max_norm, max_error) = (max_norm.max(norm), max_error.max(error));
                    scales.push((factor * rows.norm(part[scales.len()] as usize)) as f32);
                }
            }
            Ok((scales, max_norm.sqrt(), max_error.sqrt()))
        })?;
        for &(_, norm, error) in &parts {
            (self.max_norm, self.max_error) = (self.max_norm.max(norm), self.max_error.max(error));
        }
        let scales = parts.into_iter().flat_map(|part| part.0);
        let starts = (first as u32..).step_by(blocks);
        for ((&row, start), scale) in selected.iter().zip(starts).zip(scales) {
            self.records.push(Record { row, start, scale });
        }
        Ok(())
    }

    /// c·k for the four rows at `starts` and each k of `vectors`. With `class_pairs`, a vector holds
    /// one k per class, and a row is multiplied by the difference of its pair. Prefetches the rows at
    /// `upcoming`.
    ///
    /// # Safety
    /// `starts` come from `locate_row`, and each k that is addressed has `blocks_per_row` blocks.
    #[inline(always)]
    pub unsafe fn multiply_rows<S: Simd, const K: usize>(
        &self,
        simd: S,
        starts: [u32; 4],
        vectors: [*const Block<i16>; K],
        class_pairs: Option<[[u16; 2]; 4]>,
        upcoming: Option<[u32; 4]>,
    ) -> [f32x4<S>; K] {
        let (blocks, values) = (self.blocks_per_row, self.values.as_ptr());
        let prefetch_block = |block: usize| {
            if let Some(upcoming) = upcoming {
                for start in upcoming {
                    simd::prefetch(values.wrapping_add(start as usize + block));
                }
            }
        };
        let offsets = |lane: usize| class_pairs.map(|p| p[lane].map(|c| usize::from(c) * blocks));
        let (mut sums, mut block) = ([[i32x8::splat(simd, 0); 4]; K], 0);
        // SAFETY: the caller's contract, and no load passes `blocks`.
        unsafe {
            // Two blocks per step, if the instruction set has the registers for it.
            if (S::i32s::LEN == 16 || K == 1) && blocks >= 2 {
                let mut wide_sums = [[i32x16::splat(simd, 0); 4]; K];
                while block + 2 <= blocks {
                    // Four blocks fill a cache line.
                    (block % 4 == 0).then(|| prefetch_block(block));
                    for lane in 0..4 {
                        let c = load_row(values.add(starts[lane] as usize + block));
                        for index in 0..K {
                            let k = load_vector::<32>(vectors[index].add(block), offsets(lane));
                            let products = i16x32::simd_from(simd, c).pairwise_dot_product(k);
                            wide_sums[index][lane] += products;
                        }
                    }
                    block += 2;
                }
                for index in 0..4 * K {
                    let (low, high) = wide_sums[index / 4][index % 4].split();
                    sums[index / 4][index % 4] = low + high;
                }
            }
            prefetch_block(blocks - 1);
            for block in block..blocks {
                for lane in 0..4 {
                    let c = load_row(values.add(starts[lane] as usize + block));
                    for index in 0..K {
                        let k = load_vector::<16>(vectors[index].add(block), offsets(lane));
                        sums[index][lane] += i16x16::simd_from(simd, c).pairwise_dot_product(k);
                    }
                }
            }
        }
        let mut products = [f32x4::splat(simd, 0.0); K];
        for (product, [a, b, c, d]) in products.iter_mut().zip(sums) {
            let (a, b, c, d) = (add_halves(a), add_halves(b), add_halves(c), add_halves(d));
            let (ac, bd) = (a.zip_low(c) + a.zip_high(c), b.zip_low(d) + b.zip_high(d));
            *product = (ac.zip_low(bd) + ac.zip_high(bd)).to_float();
        }
        products
    }
}

#[inline(always)]
fn add_halves<S: Simd>(sum: i32x8<S>) -> i32x4<S> {
    let (low, high) = sum.split();
    low + high
}

/// Widens `N` values to int16.
///
/// # Safety
/// `N` values from `first` must be readable.
#[inline(always)]
unsafe fn load_row<const N: usize>(first: *const Block<i8>) -> [i16; N] {
    // SAFETY: the caller's contract.
    let (bytes, mut wide) = (unsafe { &*first.cast::<[i8; N]>() }, [0; N]);
    for (wide, &byte) in wide.iter_mut().zip(bytes) {
        *wide = i16::from(byte);
    }
    wide
}

/// Loads `N` values, or the difference of those at two block `offsets`.
///
/// # Safety
/// Those values must be readable.
#[inline(always)]
unsafe fn load_vector<const N: usize>(
    first: *const Block<i16>,
    offsets: Option<[usize; 2]>,
) -> [i16; N] {
    // SAFETY: the caller's contract.
    let load = |offset| unsafe { *first.add(offset).cast::<[i16; N]>() };
    let Some([label, rival]) = offsets else {
        return load(0);
    };
    let mut k = load(label);
    for (k, rival) in k.iter_mut().zip(load(rival)) {
        *k = k.wrapping_sub(rival);
    }
    k
}

#[inline(always)]
pub fn split_block<S: Simd>(simd: S, block: &Block<f64>) -> [f64x8<S>; 2] {
    let (low, high) = block.split_at(8);
    [f64x8::from_slice(simd, low), f64x8::from_slice(simd, high)]
}

/// Converts sixteen integer-valued floats to int16.
#[inline(always)]
pub fn convert_to_i16<S: Simd>([low, high]: [f64x8<S>; 2]) -> i16x16<S> {
    let (low, high) = low.narrow(high).to_int::<i32x16<S>>().split();
    low.saturating_narrow(high)
}

/// Writes c to `out`. Returns the factor from z to c + e, then |c|² and |e|².
#[inline(always)]
fn quantize_row<S: Simd>(simd: S, z: &[Block<f64>], out: &mut [Block<i8>]) -> [f64; 3] {
    let mut max_abs = f64x8::splat(simd, 1e-300);
    for block in z {
        let [low, high] = split_block(simd, block);
        max_abs = max_abs.max(low.abs().max(high.abs()));
    }
    let factor = 127.0 / max_abs.reduce_max();
    let [mut norm, mut error] = [[f64x8::splat(simd, 0.0); 2]; 2];
    for (block, out) in z.iter().zip(out) {
        let mut values = split_block(simd, block);
        for (half, value) in values.iter_mut().enumerate() {
            let scaled = *value * factor;
            *value = scaled.round_ties_even();
            norm[half] = value.mul_add(*value, norm[half]);
            error[half] = (scaled - *value).mul_add(scaled - *value, error[half]);
        }
        let (low, high) = convert_to_i16(values).split();
        *out = low.saturating_narrow(high).into();
    }
    let (norm, error) = (norm[0] + norm[1], error[0] + error[1]);
    [factor, norm.reduce_sum(), error.reduce_sum()]
}
