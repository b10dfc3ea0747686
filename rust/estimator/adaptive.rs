//! The default schedule of a fit, which adapts the threshold and the passes to the updates.
//!
//! The averaged rule approaches the SVM with C proportional to passes/threshold. If a pass updates
//! few rows, the classes are well separated, and a higher threshold widens the margin. If the
//! updates no longer fall, more passes would not lower the error. As in LIBLINEAR's *shrinking*,
//! most later passes present only the rows that were recently updated.

use super::{Examples, Model, Schedule};
use crate::runtime::allocation::try_filled;
use crate::runtime::{Context, Result};

const MAX_DOUBLINGS: u32 = 4;
/// The first passes, the last one and one in each period present every row.
const WARM_UP_PASSES: usize = 4;
const FULL_PASS_PERIOD: usize = 8;
/// The others present the rows updated within this many passes, not counting the first pass.
const RECENT_PASSES: usize = 12;

impl Model {
    /// Trains a single run for `min_passes` to `schedule.passes` passes, or until it converges at
    /// the highest threshold, and returns the last threshold. An error leaves the model invalid.
    pub fn train_adaptively(
        &mut self,
        examples: &Examples,
        mut schedule: Schedule,
        mut min_passes: usize,
        context: &Context,
    ) -> Result<f64> {
        let max_passes = std::mem::replace(&mut schedule.passes, 1) as usize;
        let (n, labels) = (examples.matrix.row_count(), examples.labels);
        let row_count = (0..n).filter(|&row| labels.is_active(row)).count() as u64;
        let mut last_updates = try_filled(0, n, "the recent updates")?;
        let mut weights = try_filled(0.0, n, "the sample weights")?;
        // The total number of updates after each pass.
        let (mut totals, mut doublings) = (vec![self.runs[0].record.mistakes], 0);
        self.runs[0].record.history = Some(Vec::new());
        for pass in 1..=max_passes {
            let is_full = pass <= WARM_UP_PASSES
                || pass % FULL_PASS_PERIOD == 0
                || pass == max_passes
                || totals[pass - 1] == totals[pass - 2];
            let mut presented = *examples;
            if !is_full {
                let oldest = pass.saturating_sub(RECENT_PASSES).max(2);
                for (row, weight) in weights.iter_mut().enumerate() {
                    let is_recent = f64::from(last_updates[row] >= oldest);
                    *weight = is_recent * labels.sample_weights.map_or(1.0, |all| all[row]);
                }
                presented.labels.sample_weights = Some(&weights);
            }
            self.train(&presented, schedule, context)?;
            let record = &mut self.runs[0].record;
            (record.last_call_passes, record.converged) =
                (pass as u64, record.converged && is_full);
            for update in record.history.iter().flatten() {
                last_updates[update.row as usize] = pass;
            }
            totals.push(record.mistakes);
            // The second half of the passes has over 97% of the update rate of the second quarter.
            let [quarter, half, all] = [pass / 4, pass / 2, pass].map(|index| totals[index]);
            let is_flat = pass % 4 == 0 && 50 * (all - half) > 97 * (half - quarter);
            let is_easy = 2 * (all - totals[pass - 1]).pow(2) <= row_count;
            if is_easy && doublings < MAX_DOUBLINGS && pass < max_passes {
                (schedule.threshold, doublings) = (2.0 * schedule.threshold, doublings + 1);
                min_passes = min_passes.max(2 * pass);
            } else if record.converged || (is_flat && pass >= min_passes) {
                break;
            }
        }
        self.runs[0].record.history = None;
        Ok(schedule.threshold)
    }
}
