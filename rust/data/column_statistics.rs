//! Robust estimates of each column's location and scale.
//!
//! The center is the lower median. The scale is the 90th percentile of |x - center| over the
//! entries that differ from the center, divided by 1.64, so a normal column gets its standard
//! deviation. Both are order statistics of the values, so they do not depend on the layout, and
//! they scale exactly when a column is multiplied by a power of two.

use fearless_simd::{f64x8, prelude::*};

use super::{Layout, Matrix, RowSelection, tiles};
use crate::numeric::hash::{HashSort, below, hash};
use crate::runtime::allocation::{CacheAligned, check_allocation, try_filled, try_reserve};
use crate::runtime::{Context, Result, simd};
use crate::vectorised;

/// The 90th percentile of |x| for a standard normal x.
const NORMAL_PERCENTILE: f64 = 1.64;
/// The `min_factor` that amplifies rare indicators.
pub const MIN_RARE_FACTOR: f64 = 0.4;
/// The number of sampled entries that are transposed at a time, unless that takes over 16 batches.
const MAX_BATCH_ENTRIES: usize = 1 << 21;
const SAMPLE: &str = "a sample of rows";

pub struct ColumnStatistics {
    /// The index, center and scale of each column that has a nonzero entry, in any order. The scale
    /// of a constant column is infinite.
    pub columns: Vec<(usize, f64, f64)>,
    /// The estimators' bias coordinate: about 0.7 of a typical standardized row's norm. With a value
    /// of 1 among many features, the intercept would be learned too slowly.
    pub bias_value: f64,
}

impl ColumnStatistics {
    /// Estimates from a stratified sample of at most `sample_size` of the validated `rows`, in time
    /// linear in its stored entries. The center is zero unless `is_centered`.
    ///
    /// A scale is multiplied by the eighth root of the fraction of entries that differ from the
    /// center, or by `min_factor` if that is larger. A rare indicator gets few updates, so they
    /// need to be larger.
    pub fn estimate(
        matrix: &dyn Matrix,
        rows: RowSelection,
        sample_size: usize,
        is_centered: bool,
        min_factor: f64,
        context: &Context,
    ) -> Result<Self> {
        let size = sample_size.min(rows.len());
        let draw = |stratum: usize| {
            let [start, end] = [stratum, stratum + 1].map(|k| k * rows.len() / size);
            rows.get(start + below(hash(&[stratum as u64]), end - start)) as u32
        };
        let (sample, mut columns) = (Vec::from_iter((0..size).map(draw)), Vec::new());
        let (mut padded, mut total_count) = (Vec::new_in(CacheAligned), 0);
        let mut estimate_column = |j: usize, values: &[f64]| {
            // If over half of the entries are implicit zeros, the median is zero.
            let needs_median = is_centered && 2 * values.len() >= size;
            padded.clear();
            padded.extend_from_slice(values);
            padded.resize(if needs_median { size } else { values.len() }, 0.0);
            let len = padded.len();
            padded.resize(len.next_multiple_of(8), f64::NAN);
            let (center, count, deviation) = vectorised!(simd::active_level(), simd => {
                let center = if needs_median { select_rank(simd, &padded, (size - 1) / 2) + 0.0 } else { 0.0 };
                padded.iter_mut().for_each(|x| *x = (*x - center).abs());
                let zero_count = count_at_most(simd, &padded, 0.0);
                let rank = zero_count + (len - zero_count).saturating_sub(1) * 90 / 100;
                (center, len - zero_count, select_rank(simd, &padded, rank.min(len - 1)))
            });
            let factor = (count as f64 / size as f64).sqrt().sqrt().sqrt();
            if center != 0.0 || count > 0 {
                try_reserve(&mut columns, 1, "the column statistics")?;
                columns.push((j, center, to_scale(deviation * factor.max(min_factor))));
            }
            total_count += count;
            Ok(())
        };
        let visit_batch = match matrix.layout() {
            Layout::Sparse => visit_sparse,
            _ => visit_dense,
        };
        let batch_count = ((size * matrix.row_length()).div_ceil(MAX_BATCH_ENTRIES)).min(16);
        for batch in (0..batch_count).map(|index| (index, batch_count)) {
            visit_batch(matrix, &sample, batch, context, &mut estimate_column)?;
        }
        Ok(Self {
            columns,
            bias_value: (total_count as f64 / (2 * size) as f64).max(1.0).sqrt(),
        })
    }
}

/// The scale of a column with this 90th percentile of |x - center|.
pub(super) fn to_scale(deviation: f64) -> f64 {
    match deviation {
        0.0 => f64::INFINITY,
        _ => (deviation / NORMAL_PERCENTILE).clamp(f64::MIN_POSITIVE, f64::MAX),
    }
}

#[inline(always)]
fn count_at_most<S: Simd>(simd: S, values: &[f64], limit: f64) -> usize {
    let mut count = 0;
    for &block in values.as_chunks::<8>().0 {
        let is_at_most = f64x8::simd_from(simd, block).simd_le(limit);
        count += is_at_most.to_bitmask().count_ones();
    }
    count as usize
}

/// The value at index `rank` in sorted order, ignoring the NaN that pad `values` to blocks of 8.
///
/// This is quickselect with a SIMD count in place of the partition. The answer lies in
/// (`low`, `high`], and each value inside that interval narrows it, which takes about 2·ln(len)
/// counts. The blocks are visited in golden-ratio order, so that this holds for sorted values too.
#[inline(always)]
fn select_rank<S: Simd>(simd: S, values: &[f64], rank: usize) -> f64 {
    let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
    let blocks = values.as_chunks::<8>().0;
    let period = blocks.len().next_power_of_two();
    for step in 0..period {
        let block = &blocks[((79 * step) & (period - 1)).min(blocks.len() - 1)];
        let x = f64x8::simd_from(simd, *block);
        while let inside @ 1.. = (x.simd_gt(low) & x.simd_lt(high)).to_bitmask() {
            let pivot = block[inside.trailing_zeros() as usize];
            let is_low = count_at_most(simd, values, pivot) <= rank;
            (low, high) = if is_low { (pivot, high) } else { (low, pivot) };
        }
    }
    high
}

/// Calls `visit(column, values)` on the `sample` rows of each column that is `batch` modulo
/// `batch_count`.
fn visit_dense(
    matrix: &dyn Matrix,
    sample: &[u32],
    (batch, batch_count): (usize, usize),
    context: &Context,
    visit: &mut dyn FnMut(usize, &[f64]) -> Result<()>,
) -> Result<()> {
    let columns = (batch..matrix.column_count()).step_by(batch_count);
    let mut values = try_filled(0.0, columns.len() * sample.len(), SAMPLE)?;
    context.check_cancelled()?;
    tiles::for_each_tile(matrix, RowSelection::List(sample), &mut |start, tile| {
        for (j, column) in columns.clone().zip(values.chunks_mut(sample.len())) {
            let out = column[start..][..tile.row_count()].iter_mut();
            out.enumerate().for_each(|(row, x)| *x = tile.get(row, j));
        }
    });
    let mut pairs = columns.zip(values.chunks(sample.len()));
    pairs.try_for_each(|(j, values)| visit(j, values))
}

/// The same on the stored entries, which are grouped by sorting on the hash of their column.
fn visit_sparse(
    matrix: &dyn Matrix,
    sample: &[u32],
    (batch, batch_count): (usize, usize),
    context: &Context,
    visit: &mut dyn FnMut(usize, &[f64]) -> Result<()>,
) -> Result<()> {
    let (mut entries, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for (index, &row) in sample.iter().enumerate() {
        let next = *sample.get(index + 4).unwrap_or(&row);
        matrix.unpack_row(row as usize, next as usize, &mut columns, &mut values);
        try_reserve(&mut entries, columns.len(), SAMPLE)?;
        let row_entries = columns.iter().copied().zip(values.iter().copied());
        entries.extend(row_entries.filter(|entry| entry.0 % batch_count as u32 == batch as u32));
    }
    check_allocation::<[u64; 3]>(entries.len(), SAMPLE)?;
    let (mut sort, get_column) = (HashSort::default(), |index: u32| entries[index as usize].0);
    let hash_column = |index: usize| hash(&[entries[index].0.into()]);
    sort.sort(entries.len(), None, hash_column, context)?;
    for group in sort
        .sorted
        .chunk_by(|&a, &b| get_column(a) == get_column(b))
    {
        values.clear();
        values.extend(group.iter().map(|&index| entries[index as usize].1));
        visit(get_column(group[0]) as usize, &values)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    #[test]
    fn select_rank_matches_sorting() {
        let random = &mut Random(0);
        for len in (1..40).chain([500, 1024]) {
            let distinct_count = [2, 10, 1 << 20][random.draw_index(3)];
            let draw = |_| random.draw_index(distinct_count) as f64 - 1.0;
            let mut values = Vec::from_iter((0..len).map(draw));
            values[0] = f64::INFINITY;
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            values.resize(usize::next_multiple_of(len, 8), f64::NAN);
            let select = |rank| select_rank(fearless_simd::Fallback::new(), &values, rank);
            assert_eq!(Vec::from_iter((0..len).map(select)), sorted);
        }
    }
}
