//! Parallel scans over blocks of rows. No result depends on the number of threads.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Mutex;

use super::feature_transform::FeatureTransform;
use super::{Layout, RowSelection, Rows};
use crate::numeric::vector;
use crate::runtime::allocation::try_filled;
use crate::runtime::{Budgeted, Context, Result, WorkBudget};

/// A score and the index of its row.
pub type ScoredRow = (f64, u32);

/// Runs `task` on the first 1/`stride` of each block of rows.
pub fn map_blocks<T: Send>(
    rows: &Rows,
    stride: usize,
    context: &Context,
    task: impl Fn(Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (n, block_len) = (rows.len(), rows.block_len());
    let to_range = |start: usize| start..start + block_len.min(n - start).div_ceil(stride);
    let work = n * rows.row_length() / stride;
    context.parallel_map((0..n).step_by(block_len).map(to_range), work, task)
}

pub fn score_range(rows: &Rows, range: Range<usize>, w: &[f64]) -> Vec<f64> {
    let mut scores = vec![0.0; range.len()];
    rows.compute_scores(RowSelection::Range(range), w, &mut scores);
    scores
}

/// Sums a vector of length `rows.dim()` over `0..count`. `task` adds one block's terms to a partial
/// sum and an accumulator. Returns the total, and the accumulators in order.
pub fn sum_blocks<T: Default + Send>(
    rows: &Rows,
    count: usize,
    context: &Context,
    task: impl Fn(Range<usize>, &mut [f64], &mut T) + Sync,
) -> Result<(Vec<f64>, Vec<T>)> {
    let (dim, work) = (rows.dim(), count * (rows.row_length() + 8));
    let part_count = (work / (32 * dim).max(1 << 18)).clamp(1, 16);
    // A block is read twice, to score it and to add it, so it should stay in the cache.
    let block_len = match rows.layout() {
        Layout::Strided => rows.block_len(),
        _ => rows.block_len() / 4,
    };
    let sum_part = |index: usize| {
        let (mut sum, mut accumulator) = (try_filled(0.0, dim, "a sum of rows")?, T::default());
        let end = (index + 1) * count / part_count;
        for start in (index * count / part_count..end).step_by(block_len) {
            context.check_cancelled()?;
            let block = start..end.min(start + block_len);
            task(block, &mut sum, &mut accumulator);
        }
        Ok((sum, accumulator))
    };
    let parts = context.parallel_map(0..part_count, work, sum_part)?;
    let (mut sums, accumulators): (Vec<_>, _) = parts.into_iter().unzip();
    let mut total = sums.swap_remove(0);
    (sums.iter()).for_each(|sum| vector::axpy(1.0, sum, &mut total));
    Ok((total, accumulators))
}

/// sum += Σ step·z over the `selected` rows. Strided rows are gathered in chunks.
pub fn add_rows(rows: &Rows, selected: &[u32], steps: &[f64], sum: &mut [f64]) {
    if rows.layout() != Layout::Strided {
        let pairs = selected.iter().zip(steps);
        return pairs.for_each(|(&row, &step)| rows.add_row(row as usize, step, sum));
    }
    let chunk_len = ((1 << 17) / sum.len()).clamp(8, 512);
    let indices = Vec::from_iter(0..chunk_len.min(selected.len()) as u32);
    let mut values = vec![0.0; indices.len() * sum.len()];
    for (chunk, steps) in selected.chunks(chunk_len).zip(steps.chunks(chunk_len)) {
        rows.read_rows(RowSelection::List(chunk), &mut values, sum.len());
        vector::add_rows(&values, &indices[..chunk.len()], steps, 1.0, sum);
    }
}

/// The rows of `range` whose `scores` are below 1, and their hinge residuals 1 - score.
pub fn find_hinge_residuals(range: Range<usize>, scores: &[f64]) -> (Vec<u32>, Vec<f64>) {
    let (mut violated, mut residuals) = (vec![0; scores.len()], vec![0.0; scores.len()]);
    let mut count = 0;
    for (row, &score) in range.zip(scores) {
        (violated[count], residuals[count]) = (row as u32, 1.0 - score);
        count += usize::from(score < 1.0);
    }
    violated.truncate(count);
    residuals.truncate(count);
    (violated, residuals)
}

/// Orders by score, and breaks ties by row index.
pub fn compare_scores(a: &ScoredRow, b: &ScoredRow) -> Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}

/// Keeps the `count` lowest scores, unordered. If any are dropped, the highest kept score is last.
pub fn keep_lowest(scored: &mut Vec<ScoredRow>, count: usize) {
    if scored.len() > count {
        scored.select_nth_unstable_by(count - 1, compare_scores);
        scored.truncate(count);
    }
}

/// The `count` rows with the lowest scores under `v`, among 1/`stride` of the rows, in row order.
pub fn find_lowest(
    transform: &FeatureTransform,
    v: &[f64],
    count: usize,
    stride: usize,
    budget: &WorkBudget,
) -> Budgeted<Vec<ScoredRow>> {
    let (rows, context) = (transform.rows, budget.context);
    // Without residual columns, the original rows can be scored in blocks.
    let w = (transform.residuals.is_empty()).then(|| transform.to_original_weights(v));
    let row_cost = (w.as_ref()).map_or_else(|| transform.row_cost(), |_| rows.row_length());
    budget.consume(rows.len() / stride * row_cost)?;
    let shared = Mutex::new((Vec::new(), (f64::INFINITY, u32::MAX)));
    let lock = || shared.lock().expect("selection does not panic");
    map_blocks(rows, stride, context, |range| {
        let score_row = |row| (context.check_cancelled()).map(|()| transform.score(row as u32, v));
        let scores = match &w {
            Some(w) => score_range(rows, range.clone(), w),
            None => range.clone().map(score_row).collect::<Result<_>>()?,
        };
        let (lowest, cutoff) = &mut *lock();
        for (chunk, start) in scores.chunks(8).zip((range.start as u32..).step_by(8)) {
            if (chunk.iter()).fold(true, |above, &score| above & (score > cutoff.0)) {
                continue;
            }
            let scored = chunk.iter().copied().zip(start..);
            lowest.extend(scored.filter(|entry| compare_scores(entry, cutoff).is_lt()));
            if lowest.len() > 2 * count {
                keep_lowest(lowest, count);
                *cutoff = lowest[count - 1];
            }
        }
        Ok(())
    })?;
    let mut lowest = std::mem::take(&mut lock().0);
    keep_lowest(&mut lowest, count);
    lowest.sort_unstable_by_key(|entry| entry.1);
    Ok(lowest)
}

/// One index from each of `count` equal strata of `0..n`. Golden-ratio offsets avoid aliasing with
/// periodic data.
pub fn sample_stratified(n: usize, count: usize) -> Vec<u32> {
    let count = count.min(n);
    let sample_stratum = |k: usize| {
        let (start, end) = (k * n / count, (k + 1) * n / count);
        let offset = (k as u32).wrapping_mul(0x9e37_79b9) as usize;
        (start + ((offset * (end - start)) >> 32)) as u32
    };
    (0..count).map(sample_stratum).collect()
}

/// A stratified sample of at most `count` of the `items`.
pub fn subsample<T: Copy>(items: &[T], count: usize) -> Vec<T> {
    let indices = sample_stratified(items.len(), count);
    indices.iter().map(|&index| items[index as usize]).collect()
}
