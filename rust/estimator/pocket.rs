//! The pocket algorithm (Gallant, 1990): store the weights with the longest mistake-free streak.
//!
//! After the first pass a *ratchet* applies: weights with a record streak replace the stored ones
//! only if they make fewer training errors. Each candidate raises `record_streak`, so the weights
//! are rarely evaluated or copied.

use crate::model::Weights;

#[derive(Clone, Default)]
pub struct Pocket {
    pub stored: Option<Weights>,
    /// The longest streak so far, and the time at which the current streak began.
    pub record_streak: u64,
    pub streak_start: u64,
}

impl Pocket {
    /// Ends the current streak at `time`, and returns whether it exceeded `record_streak`.
    #[inline(always)]
    pub fn end_streak(&mut self, time: u64) -> bool {
        let streak = time.saturating_sub(std::mem::replace(&mut self.streak_start, time + 1));
        let is_long = streak > self.record_streak;
        self.record_streak = self.record_streak.max(streak);
        is_long
    }

    /// Decays `record_streak`, so that one unusually long streak cannot block all later weights.
    pub fn end_pass(&mut self) {
        self.record_streak -= self.record_streak.div_ceil(8);
    }

    /// Returns the stored weights, unless `current` has a longer streak at `time`.
    pub fn select_weights<'a>(&'a self, current: &'a Weights, time: u64) -> &'a Weights {
        let is_current_better = time.saturating_sub(self.streak_start) > self.record_streak;
        self.stored
            .as_ref()
            .filter(|_| !is_current_better)
            .unwrap_or(current)
    }
}
