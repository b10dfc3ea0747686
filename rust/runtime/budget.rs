//! A deterministic work budget: it counts operations instead of reading a clock.

use std::cell::Cell;

use crate::runtime::{Context, Error};

/// The reason that a step ended without a result.
#[derive(Debug)]
pub enum StopReason {
    Failed(Error),
    /// The budget is exhausted, or the next step would exceed it.
    BudgetExhausted,
}

impl From<Error> for StopReason {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Budgeted<T> = Result<T, StopReason>;

/// Converts `BudgetExhausted` to `None`, and propagates other errors.
pub fn ok_within_budget<T>(step: Budgeted<T>) -> Result<Option<T>, Error> {
    match step {
        Ok(value) => Ok(Some(value)),
        Err(StopReason::BudgetExhausted) => Ok(None),
        Err(StopReason::Failed(error)) => Err(error),
    }
}

/// Counts work in multiply-adds, and checks for cancellation as it is consumed.
pub struct WorkBudget<'a> {
    pub context: &'a Context<'a>,
    /// The maximum number of rows in one factorization.
    pub support_limit: usize,
    consumed: Cell<u64>,
    limit: Cell<u64>,
}

impl<'a> WorkBudget<'a> {
    pub fn new(context: &'a Context<'a>, limit: u64, support_limit: usize) -> Self {
        Self {
            context,
            support_limit,
            consumed: Cell::new(0),
            limit: Cell::new(limit),
        }
    }

    pub fn consume(&self, work: usize) -> Budgeted<()> {
        let before = self.consumed.get();
        let after = before.saturating_add(work as u64);
        self.consumed.set(after);
        if before >> 18 != after >> 18 {
            self.context.report_progress(after, None);
            self.context.check_cancelled()?;
        }
        self.check_remaining(0)
    }

    /// Fails if `work` more multiply-adds would exceed the limit.
    pub fn check_remaining(&self, work: usize) -> Budgeted<()> {
        let fits = self.consumed.get().saturating_add(work as u64) <= self.limit.get();
        fits.ok_or(StopReason::BudgetExhausted)
    }

    /// Runs `step` with the remaining budget capped at `allowance`.
    pub fn run_with_limit<T>(&self, allowance: u64, step: impl FnOnce() -> T) -> T {
        let limit = self.consumed.get().saturating_add(allowance);
        let outer_limit = self.limit.replace(limit.min(self.limit.get()));
        let result = step();
        self.limit.set(outer_limit);
        result
    }
}
