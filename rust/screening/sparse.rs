//! Quantized sparse rows: four bytes per entry, scored in float32.
//!
//! Norm bounds are too loose to screen out a sparse row, so every row is read. A row of m entries is
//! stored as z = q·(c + e), with integers c and a power of two q, so counts have no quantization
//! error e. With W ≥ every |w_j|, and s the float32 value of c·w,
//!
//! ```text
//! |z·w/q - s|  ≤  W·(Σ|e_j| + (m + 4)·2^-23·Σ|c_j|),
//! ```
//!
//! where the last term is twice the rounding error of the weights, products and sums (Higham, 2002).
//!
//! Each entry is one word, with the value in the high bits and the column's index in the low bits.
//! Columns are indexed by frequency, which keeps the frequent weights in few cache lines.

use std::cmp::Reverse;
use std::ptr::read_volatile;

use fearless_simd::{Level, f32x8, f64x8, i32x8, prelude::*};

use super::{Candidate, PROVED_MISTAKE, SCRATCH_BYTES, TrainingProblem};
use crate::data::{RowSelection, Rows};
use crate::model::Weights;
use crate::runtime::allocation::{CacheAligned, advise_huge_pages, check_allocation};
use crate::runtime::{Result, simd};
use crate::vectorised;

/// At this dimension, 11 bits remain for a value.
pub const MAX_DIM: usize = 1 << 21;
/// With W in this range no sum overflows, and the rounding term covers underflow.
const MIN_WEIGHT: f32 = 1e-25;
const MAX_WEIGHT: f32 = 1e25;
const SAMPLED_ENTRIES: usize = 1 << 17;

#[derive(Clone, Copy)]
struct Record {
    /// The row's range of `groups`.
    start: u32,
    end: u32,
    /// q, and the factor of W in the inequality.
    unit: f32,
    error_bound: f32,
}

pub struct SparseCopy {
    level: Level,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    has_fast_gather: bool,
    /// One per row, for the first rows that fit the memory limit.
    records: Vec<Record>,
    /// Each row's words, padded with zeros.
    groups: Vec<[i32; 8], CacheAligned>,
    index_bits: u32,
    /// Each column's index, or `u32::MAX`, and each index's column and weight.
    indices: Vec<u32>,
    columns: Vec<u32>,
    weights: Vec<f32>,
    /// W, up to the rounding of the weights.
    max_weight: f32,
    /// A score below this is a mistake: the threshold or, if scores are integers, the next integer.
    ceiling: f64,
}

impl SparseCopy {
    /// `None` if the allocation would fail, or the values are out of float32's range.
    pub fn new(problem: &TrainingProblem, weights: &Weights) -> Result<Option<Self>> {
        let (w, threshold) = (weights.floats(), problem.threshold);
        let (rows, n, table_bytes) = (&problem.rows, problem.rows.len(), 12 * w.len());
        let capacity = SCRATCH_BYTES - table_bytes - 8 * SAMPLED_ENTRIES;
        let capacity = capacity.min(n * (4 * rows.row_length() + 80));
        let fits = check_allocation::<u8>(2 * capacity + table_bytes, "a copy").is_ok();
        if rows.radius() > 1e15 || !fits {
            return Ok(None);
        }
        let capacity = capacity.min(problem.tuning.max_sparse_bytes);
        let is_integer = weights.has_integer_scores(rows, &problem.slack)
            && problem.sample_weights.is_none()
            && threshold < 1e15;

        let mut copy = Self {
            level: simd::active_level(),
            has_fast_gather: has_fast_gather(),
            records: Vec::with_capacity(n.min(capacity / size_of::<Record>())),
            groups: Vec::with_capacity_in(capacity / 32, CacheAligned),
            index_bits: rows.dim().next_power_of_two().ilog2().max(12),
            indices: vec![0; rows.dim()],
            columns: vec![0; rows.dim() + 1],
            weights: Vec::new(),
            max_weight: MIN_WEIGHT,
            ceiling: threshold,
        };
        if is_integer {
            copy.ceiling = threshold.floor() + 1.0;
        }
        advise_huge_pages(copy.groups.as_ptr(), copy.groups.capacity());
        let mut index_count = copy.sort_columns_by_frequency(rows);
        let (mut indices, mut z) = (Vec::new(), Vec::new());
        for row in 0..n {
            if row % 1024 == 0 {
                problem.context.check_cancelled()?;
            }
            rows.unpack_row(row, (row + 4).min(n - 1), &mut indices, &mut z);
            let group_count = copy.groups.len() + z.len().div_ceil(8);
            if 32 * group_count + (row + 1) * size_of::<Record>() > capacity {
                break;
            }
            // A new column gets the next index, without a branch.
            for entry in &mut indices {
                let index = &mut copy.indices[*entry as usize];
                (copy.columns[index_count as usize], *index) = (*entry, index_count.min(*index));
                (*entry, index_count) = (*index, index_count + u32::from(*index == index_count));
            }
            vectorised!(copy.level, simd => copy.push_row(simd, &mut indices, &mut z));
        }
        // Padding refers to index 0, which must exist.
        copy.columns.truncate(index_count.max(1) as usize);
        copy.weights = copy.columns.iter().map(|&j| w[j as usize] as f32).collect();
        let magnitudes = copy.weights.iter().map(|w| w.abs());
        copy.max_weight = magnitudes.fold(MIN_WEIGHT, f32::max);
        Ok((copy.max_weight < MAX_WEIGHT).then_some(copy))
    }

    /// Indexes the columns that occur in a sample of the rows, and returns their number.
    fn sort_columns_by_frequency(&mut self, rows: &Rows) -> u32 {
        let step = (rows.len() * rows.row_length()).div_ceil(SAMPLED_ENTRIES);
        let (counts, mut frequent) = (&mut self.indices, Vec::new());
        for row in (0..rows.len()).step_by(step) {
            rows.for_each_entry(row, |j, _| {
                frequent.extend((counts[j] == 0).then_some(j as u32));
                counts[j] += 1;
            });
        }
        frequent.sort_unstable_by_key(|&j| Reverse(counts[j as usize]));
        self.indices.fill(u32::MAX);
        for (index, &j) in frequent.iter().enumerate() {
            (self.indices[j as usize], self.columns[index]) = (index as u32, j);
        }
        frequent.len() as u32
    }

    /// Quantizes and appends the row with values `z` at `indices`.
    #[inline(always)]
    fn push_row<S: Simd>(&mut self, simd: S, indices: &mut Vec<u32>, z: &mut Vec<f64>) {
        let rounding = (z.len() + 4) as f64 * f64::from(f32::EPSILON);
        indices.extend([0; 7]);
        z.extend([0.0; 7]);
        let (z, mut max_abs) = (z.as_chunks::<8>().0, f64x8::splat(simd, 1e-25));
        for &z in z {
            max_abs = max_abs.max(f64x8::simd_from(simd, z).abs());
        }
        // The maximum |c| is between a quarter and a half of the range of its bits.
        let power = f64::from_bits((max_abs.reduce_max() * 1.001).to_bits() >> 52 << 52);
        let unit = power / f64::from(1 << (30 - self.index_bits));
        let (factor, start) = (unit.recip(), self.groups.len() as u32);
        let [mut abs_sum, mut error] = [f64x8::splat(simd, 0.0); 2];
        for (&z, indices) in z.iter().zip(indices.as_chunks::<8>().0) {
            let z = f64x8::simd_from(simd, z);
            let rounded = (z * factor).round_ties_even();
            abs_sum += rounded.abs();
            error += (z - rounded * unit).abs();
            let (low, high) = rounded.split();
            let values = low.narrow(high).to_int::<i32x8<S>>() << self.index_bits;
            let indices = i32x8::simd_from(simd, indices.map(u32::cast_signed));
            self.groups.push((values | indices).into());
        }
        let error_bound = error.reduce_sum() * factor + rounding * abs_sum.reduce_sum();
        self.records.push(Record {
            start,
            end: self.groups.len() as u32,
            unit: unit as f32,
            // The factor also covers the rounding of W and of `bound_score`.
            error_bound: (error_bound * (1.0 + 1e-6)) as f32 + f32::MIN_POSITIVE,
        });
    }

    /// Reloads the weights of the row's columns, and returns whether W is in range.
    pub fn apply_update(&mut self, rows: &Rows, row: usize, w: &[f64]) -> bool {
        let (mut max_weight, mask) = (self.max_weight, (1 << self.index_bits) - 1);
        let mut reload = |index: usize| {
            if let Some(&column) = self.columns.get(index) {
                let weight = w[column as usize] as f32;
                self.weights[index] = weight;
                if weight.abs() > max_weight {
                    max_weight = weight.abs();
                }
            }
        };
        match self.records.get(row) {
            Some(record) => {
                let words = self.groups[record.start as usize..record.end as usize].as_flattened();
                words.iter().for_each(|word| reload((word & mask) as usize));
            }
            None => rows.for_each_entry(row, |j, _| reload(self.indices[j] as usize)),
        }
        self.max_weight = max_weight;
        max_weight < MAX_WEIGHT
    }

    #[inline(always)]
    fn gather_weights<S: Simd>(&self, simd: S, words: &[i32; 8]) -> f32x8<S> {
        let (weights, mask) = (self.weights.as_ptr(), (1 << self.index_bits) - 1);
        #[cfg(target_arch = "x86_64")]
        if S::i32s::LEN >= 8 && self.has_fast_gather {
            let indices = (i32x8::simd_from(simd, *words) & mask).into();
            // SAFETY: the CPU has AVX2, and every index has a weight.
            let gathered = unsafe { std::arch::x86_64::_mm256_i32gather_ps::<4>(weights, indices) };
            return gathered.simd_into(simd);
        }
        let mut gathered = [0.0; 8];
        for (out, word) in gathered.iter_mut().zip(words) {
            // SAFETY: every index has a weight. Volatile reads are not compiled to a gather.
            *out = unsafe { read_volatile(weights.add((read_volatile(word) & mask) as usize)) };
        }
        gathered.simd_into(simd)
    }

    /// Lower and upper bounds on z·w.
    #[inline(always)]
    fn bound_score<S: Simd>(&self, simd: S, record: Record) -> [f64; 2] {
        let mut sum = f32x8::splat(simd, 0.0);
        for words in &self.groups[record.start as usize..record.end as usize] {
            simd::prefetch(words.as_ptr().wrapping_add(768));
            let values: f32x8<S> = (i32x8::simd_from(simd, *words) >> self.index_bits).to_float();
            sum = values.mul_add(self.gather_weights(simd, words), sum);
        }
        let error = f64::from(record.error_bound) * f64::from(self.max_weight);
        let (sum, unit) = (f64::from(sum.reduce_sum()), f64::from(record.unit));
        [(sum - error) * unit, (sum + error) * unit]
    }

    /// A row that was not copied is a candidate unless its rounded score exceeds `limit`.
    #[inline(always)]
    pub fn find_candidate(
        &self,
        problem: &TrainingProblem,
        rows: RowSelection,
        w: &[f64],
        limit: f64,
    ) -> Option<Candidate> {
        vectorised!(self.level, simd => {
            for index in 0..rows.len() {
                let row = rows.get(index);
                if let RowSelection::List(list) = rows {
                    self.prefetch_ahead(&list[index..]);
                }
                let Some(&record) = self.records.get(row) else {
                    if problem.rows.score(row, w) > limit {
                        continue;
                    }
                    return Some((index, None));
                };
                // Rounding is monotone, so only the slack term needs outward rounding.
                let ([lower, upper], term) = (self.bound_score(simd, record), problem.slack.score_term(row));
                if lower + term * (1.0 - 2.0 * f64::EPSILON) <= problem.threshold {
                    problem.rows.prefetch_row(row);
                    let is_proved = upper + term * (1.0 + 2.0 * f64::EPSILON) < self.ceiling;
                    return Some((index, is_proved.then_some(PROVED_MISTAKE)));
                }
            }
            None
        })
    }

    #[inline(always)]
    fn prefetch_ahead(&self, list: &[u32]) {
        if let Some(&[upcoming, .., distant]) = list.get(6..16)
            && let Some(record) = self.records.get(upcoming as usize)
        {
            simd::prefetch(self.records.as_ptr().wrapping_add(distant as usize));
            let first = self.groups.as_ptr().wrapping_add(record.start as usize);
            simd::prefetch_range(first, (record.end - record.start).min(32) as usize);
        }
    }
}

/// AVX-VNNI identifies the CPUs after those whose gather instruction is microcoded or was slowed
/// down to mitigate Gather Data Sampling.
fn has_fast_gather() -> bool {
    cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("avxvnni") ,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::OwnedRows;
    use crate::runtime::CallState;
    use crate::testing::{Random, create_problem};

    /// The row's score is w[0] - w[1], and its error bound is just above 1 if the weights are 8·10^5.
    #[test]
    fn a_tie_is_a_proved_mistake_only_if_scores_are_integers() {
        let call_state = CallState::uninterruptible(1);
        let data = OwnedRows::new(vec![1.0, -1.0], vec![1], false, &call_state.context()).unwrap();
        let problem = create_problem(data.rows(), &call_state, None);
        for (w, is_proved) in [
            ([3.0, 3.0], true),
            ([3.0 + 1e-9, 3.0], false),
            ([8e5 + 1.0, 8e5], false),
        ] {
            let copy = SparseCopy::new(&problem, &Weights::from_floats(&w).unwrap());
            let found =
                copy.unwrap()
                    .unwrap()
                    .find_candidate(&problem, RowSelection::Range(0..1), &w, 0.0);
            assert_eq!(found, Some((0, is_proved.then_some(PROVED_MISTAKE))));
        }
    }

    /// Every weight is ±W, so the quantization errors of a short row often have one sign.
    /// Integer-valued rows have none, and test the rounding term alone.
    #[test]
    fn score_bounds_hold_when_all_errors_have_one_sign() {
        for seed in 0..300 {
            let (call_state, random) = (CallState::uninterruptible(1), &mut Random(seed));
            let (d, is_integer_valued) = ([1, 2, 3, 40, 70][random.draw_index(5)], seed % 3 == 0);
            let values = (0..30 * d).map(|_| 50.0 * random.draw_normal());
            let values = values
                .map(|x| if is_integer_valued { x.round() } else { x })
                .collect();
            let data = OwnedRows::new(values, vec![1; 30], false, &call_state.context()).unwrap();
            let (rows, size) = (data.rows(), random.draw_uniform());
            let w = Vec::from_iter((0..d).map(|_| size.copysign(random.draw_normal())));
            let problem = create_problem(rows, &call_state, None);
            let copy = SparseCopy::new(&problem, &Weights::from_floats(&w).unwrap())
                .unwrap()
                .unwrap();
            for row in 0..rows.len() {
                let [lower, upper] =
                    vectorised!(copy.level, simd => copy.bound_score(simd, copy.records[row]));
                assert!(
                    (lower..=upper).contains(&rows.score(row, &w)),
                    "seed {seed}"
                );
            }
        }
    }
}
