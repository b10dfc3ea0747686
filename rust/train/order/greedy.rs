//! The greedy order: the mistake with the maximum gain·score + priority, compared exactly.

use std::cmp::Ordering;

use super::selection::CHUNK_LEN;
use crate::data::Rows;
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result};
use crate::train::{Candidates, ScoredLearner};

/// `priorities` are indexed by `Rows::id`, and descend over the rows after `with_ordered_rows`.
pub fn select_greedy<L: ScoredLearner>(
    learner: &mut L,
    (gain, priorities): (f64, Option<&[f64]>),
    candidates: &mut Candidates,
) -> Result<Option<usize>> {
    let (rows, threshold) = (learner.rows(), learner.problem().threshold);
    let (n, error_bound, max_score) = (rows.len(), learner.error_bound(), learner.max_abs_score());
    let priorities = priorities.filter(|all| all[rows.id(0)] != all[rows.id(n - 1)]);
    if max_score == 0.0 && priorities.is_none() {
        return Ok((0..n).min_by_key(|&row| rows.id(row)));
    }
    let get_priority = |learner: &L, row| priorities.map_or(0.0, |all| all[learner.rows().id(row)]);
    // A rounded key has the score's error times the gain, plus two roundings of at most `max_key`.
    // `key_error` covers two such keys.
    let [first, last] = [0, n - 1].map(|row| get_priority(learner, row).abs());
    let max_key = gain.abs() * (max_score + threshold) + first.max(last);
    let key_error = 2.0 * (gain.abs() * error_bound + 4.0 * f64::EPSILON * max_key);
    let key_error = key_error + f64::MIN_POSITIVE;
    // A mistake's score lies between -`max_score` and the threshold.
    let max_gain = (gain * threshold).max(-gain * max_score);
    // Orders two (row, rounded score) pairs exactly. On a tie the lower `Rows::id` is greater.
    let compare = |learner: &L, pairs: [(usize, f64); 2]| -> Ordering {
        let [a, b] = pairs.map(|(row, _)| (row, get_priority(learner, row) + 0.0));
        let by_key = match gain == 0.0 || error_bound == 0.0 && pairs[0].1 == pairs[1].1 {
            true => a.1.total_cmp(&b.1),
            false => learner.compare_keys(gain, [a, b]),
        };
        by_key.then(learner.rows().id(b.0).cmp(&learner.rows().id(a.0)))
    };

    let (mut best, mut best_key, mut min_key) = (None, 0.0, f64::NEG_INFINITY);
    let (mut start, mut chunk_len) = (0, priorities.map_or(CHUNK_LEN, |_| 64));
    // A NaN key, as after an overflow, is never below `min_key`, so it is compared exactly.
    while start < n {
        let (end, max_priority) = (n.min(start + chunk_len), get_priority(learner, start));
        if max_priority + max_gain < min_key {
            break;
        }
        learner.score_candidates(start..end, candidates)?;
        let (scores, mut from) = (&candidates.scores, 0);
        while let Some(index) = find_unpruned(&scores[from..], |score| {
            (gain * score + max_priority < min_key) | (score > threshold + error_bound)
        }) {
            let (row, score) = (candidates.get_row(from + index), scores[from + index]);
            from += index + 1;
            let key = gain * score + get_priority(learner, row);
            if key < min_key || !learner.is_mistake(row, score) {
                continue;
            }
            let is_better = |old| compare(learner, [(row, score), old]).is_gt();
            if key - best_key > key_error || best.is_none_or(is_better) {
                (best, best_key, min_key) = (Some((row, score)), key, key - key_error);
            }
        }
        (start, chunk_len) = (end, CHUNK_LEN.min(chunk_len + chunk_len / 2));
    }
    Ok(best.map(|(row, _)| row))
}

/// The index of the first score that is not pruned. Groups of eight compile to vector code.
#[inline(always)]
fn find_unpruned(scores: &[f64], is_pruned: impl Fn(f64) -> bool) -> Option<usize> {
    let all_pruned = |eight: &&[f64; 8]| eight.iter().fold(true, |all, &x| all & is_pruned(x));
    let skipped = 8 * scores.as_chunks().0.iter().take_while(all_pruned).count();
    (skipped..scores.len()).find(|&index| !is_pruned(scores[index]))
}

/// Each row's gain·|z|²/2 - separator·z, rounded identically on every layout.
pub fn compute_adversary_priorities(
    rows: &Rows,
    separator: &[f64],
    gain: f64,
    context: &Context,
) -> Result<Vec<f64>> {
    let mut priorities = try_filled(0.0, rows.len(), "the priorities")?;
    let blocks = priorities.chunks_mut(rows.block_len()).enumerate();
    let work = 8 * rows.len() * rows.row_length();
    context.parallel_map(blocks, work, |(block, out)| {
        for (row, out) in (block * rows.block_len()..).zip(out) {
            *out = rows.ordered_sum(row, |j, z| z * (gain * z / 2.0 - separator[j]));
        }
        Ok(())
    })?;
    Ok(priorities)
}
