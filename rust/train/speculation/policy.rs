//! When to speculate, with which cutoff and for how many passes. It affects only the running time.

use std::collections::VecDeque;

use crate::screening::{Screener, TrainingProblem};
use crate::train::Limits;

#[derive(Default)]
pub struct SpeculationPolicy {
    /// The last `history_len` rows that were updated or missed.
    recent_rows: VecDeque<u32>,
    history_len: usize,
    /// The number of updates in the previous pass and in the current one.
    update_counts: [u64; 2],
    remaining_passes: u64,
    /// Exponential backoff: the passes until the next attempt, and the delay after the next failure.
    delay: u64,
    backoff: u64,
}

impl SpeculationPolicy {
    pub fn new(problem: &TrainingProblem) -> Self {
        Self {
            history_len: problem.tuning.history_len,
            remaining_passes: problem.max_passes.unwrap_or(u64::MAX),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn record_update(&mut self, row: usize) {
        if self.recent_rows.len() == self.history_len {
            self.recent_rows.pop_front();
        }
        self.recent_rows.push_back(row as u32);
        self.update_counts[1] += 1;
    }

    pub fn record_pass(&mut self) {
        self.update_counts = [self.update_counts[1], 0];
        self.remaining_passes = self.remaining_passes.saturating_sub(1);
        self.delay = self.delay.saturating_sub(1);
    }

    /// Records that the last `rolled_back` passes were rolled back, and whether their batch saved time.
    pub fn record_batch(&mut self, rolled_back: usize, is_profitable: bool) {
        self.remaining_passes = self.remaining_passes.saturating_add(rolled_back as u64);
        match rolled_back == 0 && is_profitable {
            true => self.backoff /= 2,
            false => self.back_off(),
        }
    }

    fn back_off(&mut self) {
        (self.delay, self.backoff) = (self.backoff + 1, 2 * self.backoff + 1);
    }

    /// The cutoff and the limits of the next batch, if one is likely to be profitable.
    pub fn plan_batch(&mut self, screener: &Screener) -> Option<(f32, Limits)> {
        let (dim, tuning) = (screener.problem.rows.dim(), &screener.problem.tuning);
        let is_large = screener.slots().len() * dim >= tuning.min_speculation_values;
        let region = screener.region()?;
        let max_segments = (tuning.log_bytes / (2 * dim.next_multiple_of(32) + 48)) as u64;
        let passes = max_segments * 3 / 4 / (self.update_counts[0] + 2);
        let passes = passes.min(self.remaining_passes.min(tuning.max_batch_passes));
        let is_ready = self.delay == 0 && self.recent_rows.len() == self.history_len;
        if !(is_ready && passes >= 2 && (is_large || region.cutoff.is_some())) {
            return None;
        }
        let get_margin = |&row: &u32| region.margins[row as usize];
        let max_margin = self.recent_rows.iter().map(get_margin).fold(0.0, f32::max);
        let cutoff = tuning.cutoff_factor * max_margin;
        if cutoff >= 0.6 * region.radius {
            self.back_off();
            return None;
        }
        let limits = Limits {
            max_passes: Some(passes),
            max_mistakes: Some(max_segments - passes),
            plateau: None,
        };
        Some((cutoff, limits))
    }
}
