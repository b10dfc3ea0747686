//! When to stop a run that has not converged. Only counts decide, so every machine agrees.

use super::{Learner, Plateau, Settings};
use crate::data::{LiftedRows, Rows};
use crate::margin::{Effort, MarginProblem, Separability, estimate_separability_work};
use crate::runtime::{Context, Result};

pub const DEFAULT_MAX_MISTAKES: u64 = 100_000_000;
/// With a kernel, an update adds to every row's score. This limits those additions.
const MAX_KERNEL_WORK: u64 = 20_000_000_000;
/// A kernel run typically needs B/3 to B/30 mistakes. If B exceeds the default limit by this factor,
/// only an early convergence is plausible, and the run gets a sixteenth of the limit.
const UNREACHABLE_BOUND_RATIO: f64 = 250.0;

/// At each power of two from this pass on, the rows of the last `HISTORY_LEN` updates are tested for
/// separability, if there are at most `MAX_CYCLE_ROWS` distinct ones.
const FIRST_CYCLE_CHECK: u64 = 256;
const HISTORY_LEN: usize = 256;
const MAX_CYCLE_ROWS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Converged,
    Inseparable,
    Undecided,
    Limit,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::Inseparable => "inseparable",
            Self::Undecided => "undecided",
            Self::Limit => "limit",
        }
    }
}

/// If none is set, the default policy applies.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limits {
    /// At least 1. For an order without passes, each counts as one mistake per row.
    pub max_passes: Option<u64>,
    pub max_mistakes: Option<u64>,
    pub plateau: Option<Plateau>,
}

impl Limits {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

pub struct StoppingPolicy<'a> {
    pub has_passes: bool,
    pub max_mistakes: u64,
    rows: &'a Rows<'a>,
    settings: &'a Settings<'a>,
    pub context: &'a Context<'a>,
    plateau: Option<Plateau>,
    /// The loss in this pass, if `plateau` needs it.
    pass_loss: Option<f64>,
    /// The work, in rows scored, at which all rows are tested for separability.
    test_threshold: Option<u64>,
    /// Whether the default policy applies and the rows are not known to be separable.
    may_be_inseparable: bool,
    /// The number of mistakes from which the run stops as `Undecided`.
    undecided_after: u64,
    /// A ring buffer of the updated rows, as indices in `Learner::rows`.
    history: [u32; HISTORY_LEN],
}

impl<'a> StoppingPolicy<'a> {
    pub fn new(rows: &'a Rows, settings: &'a Settings, context: &'a Context) -> Self {
        let (limits, has_passes) = (settings.limits, settings.order.has_passes());
        let n = rows.len() as u64;
        let kernel_limit = settings.kernel.map(|_| MAX_KERNEL_WORK / n.max(1));
        let default_limit = kernel_limit.unwrap_or(u64::MAX).max(20 * n);
        let pass_limit = limits.max_passes.filter(|_| !has_passes);
        let max_mistakes = match pass_limit {
            _ if limits.is_default() => default_limit.min(DEFAULT_MAX_MISTAKES),
            Some(passes) => passes.saturating_mul(n),
            None => u64::MAX,
        };
        // Slack makes any rows separable.
        let may_be_inseparable = limits.is_default() && settings.slack == 0.0;
        let estimate_work =
            || estimate_separability_work(rows.len(), rows.dim()) / rows.dim() as u64;
        Self {
            has_passes,
            max_mistakes: max_mistakes.min(limits.max_mistakes.unwrap_or(u64::MAX)),
            rows,
            settings,
            context,
            plateau: limits.plateau,

            pass_loss: matches!(limits.plateau, Some(Plateau::Loss { .. })).then_some(0.0),
            test_threshold: may_be_inseparable.then(estimate_work),
            may_be_inseparable,
            undecided_after: u64::MAX,
            history: [0; HISTORY_LEN],
        }
    }

    #[inline(always)]
    pub fn record_update(&mut self, learner: &impl Learner, mistakes: u64, row: usize) {
        self.history[mistakes as usize % HISTORY_LEN] = row as u32;
        if let Some(loss) = &mut self.pass_loss {
            *loss += learner.compute_loss(row);
        }
    }

    /// The status to stop with, if any. `passes` and `mistakes` are totals for the run.
    pub fn check_after_pass(
        &mut self,
        learner_rows: &Rows,
        passes: u64,
        mistakes: u64,
        pass_mistakes: u64,
    ) -> Result<Option<Status>> {
        self.context.report_progress(mistakes, None);

        let loss = self.pass_loss.as_mut().map_or(0.0, std::mem::take) / self.rows.len() as f64;
        let is_reached = |plateau: &mut Plateau| plateau.is_reached(pass_mistakes, loss);
        let is_last = self.has_passes && Some(passes) == self.settings.limits.max_passes;
        if self.plateau.as_mut().is_some_and(is_reached) || is_last {
            return Ok(Some(Status::Limit));
        }
        if mistakes >= self.undecided_after {
            return Ok(Some(Status::Undecided));
        }
        if !self.may_be_inseparable {
            return Ok(None);
        }
        let checks_cycle = passes >= FIRST_CYCLE_CHECK && passes.is_power_of_two();
        if checks_cycle {
            // An inseparable subset proves all rows inseparable.
            let mut recent = self.history.to_vec();
            recent.sort_unstable();
            recent.dedup();
            if recent.len() <= MAX_CYCLE_ROWS
                && self.test_separability(&learner_rows.subset(&mut recent))?.0
                    == Separability::Inseparable
            {
                return Ok(Some(Status::Inseparable));
            }
        }
        // Screening skips most presented rows, but few where mistakes are frequent.
        let work = passes * self.rows.len() as u64 / 8 + 12 * mistakes;
        // The threshold assumes dense rows, and overestimates the test on mostly zero ones.
        let is_due = |due: &mut u64| work >= *due || checks_cycle && is_mostly_zeros(self.rows);
        if self.test_threshold.take_if(is_due).is_none() {
            return Ok(None);
        }
        let (verdict, mistake_bound) = self.test_separability(self.rows)?;
        if mistake_bound > UNREACHABLE_BOUND_RATIO * self.max_mistakes as f64 {
            self.undecided_after = self.max_mistakes / 16;
        }
        self.may_be_inseparable = verdict != Separability::Separable;
        Ok(match verdict {
            Separability::Inseparable => Some(Status::Inseparable),
            Separability::TooThin => Some(Status::Undecided),
            Separability::Separable | Separability::Unknown => None,
        })
    }

    /// With a kernel, also returns a lower bound on the mistake bound.
    fn test_separability(&self, rows: &Rows) -> Result<(Separability, f64)> {
        let (settings, context) = (self.settings, &self.context.without_progress());
        let lifted = LiftedRows::new(rows, settings.classes);
        MarginProblem::new(lifted, settings.slack, settings.kernel)
            .decide_separability(Effort::Training, context)
    }
}

/// Counts nonzero values in evenly spaced rows, so that dense and sparse storage agree.
fn is_mostly_zeros(rows: &Rows) -> bool {
    let (mut nonzero_count, mut total_count) = (0, 0);
    for row in (0..rows.len()).step_by(rows.len().div_ceil(64)) {
        rows.for_each_entry(row, |_, z| nonzero_count += usize::from(z != 0.0));
        total_count += rows.dim();
    }
    16 * nonzero_count < total_count
}
