//! Services that every computation needs: errors, cancellation, threads, work budgets, fallible
//! allocation, SIMD dispatch and the floating-point mode.

pub mod allocation;
mod budget;
mod context;
mod error;
pub mod float_mode;
pub mod simd;

pub use budget::{Budgeted, StopReason, WorkBudget, ok_within_budget};
pub use context::{CallState, Context, STEPS_PER_POLL};
pub use error::{Error, Result};
