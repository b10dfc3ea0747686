//! Slack as an extra coordinate per row, with value √λ (Freund and Schapire, 1999).
//!
//! Only the row's own updates change that weight, so its score gains the term λ·update_count.

use crate::numeric::{Element, ExactSum};
use crate::runtime::Result;
use crate::runtime::allocation::{try_collect, try_filled};

#[derive(Default)]
pub struct Slack {
    /// λ.
    pub value: f64,
    /// Empty without slack.
    update_counts: Vec<f64>,
    /// The maximum `score_term`.
    pub max_term: f64,
    is_fractional: bool,
}

impl Slack {
    pub fn new(value: f64, row_count: usize) -> Result<Self> {
        let row_count = if value > 0.0 { row_count } else { 0 };
        Ok(Self {
            value,
            update_counts: try_filled(0.0, row_count, "the update counts")?,
            max_term: 0.0,
            is_fractional: value.fract() != 0.0,
        })
    }

    pub fn try_clone(&self) -> Result<Self> {
        let update_counts = try_collect(self.update_counts.iter().copied(), "the update counts")?;
        Ok(Self {
            update_counts,
            ..*self
        })
    }

    /// λ·update_count, with one rounding, like any other term of a score.
    #[inline(always)]
    pub fn score_term(&self, row: usize) -> f64 {
        self.update_counts
            .get(row)
            .map_or(0.0, |count| count * self.value)
    }

    pub fn add_exact_term(&self, row: usize, score: &mut ExactSum) {
        if let Some(count) = self.update_counts.get(row) {
            score.add_product(count.to_term(), self.value.to_term());
        }
    }

    #[inline(always)]
    pub fn is_integer_valued(&self) -> bool {
        !self.is_fractional
    }

    #[inline(always)]
    pub fn count_update(&mut self, row: usize) {
        if let Some(count) = self.update_counts.get_mut(row) {
            *count += 1.0;
            self.max_term = self.max_term.max(*count * self.value);
        }
    }
}
