//! The perceptron rule (Rosenblatt, 1958): the only training loop.

use super::order::{CyclicOrder, MistakeSource, ReshuffledOrder, SelectionOrder};
use super::stopping::StoppingPolicy;
use super::{Learner, Order, ScoredLearner, Settings, Status};
use crate::data::Rows;
use crate::runtime::{Context, Result};

fn run_rule<L: Learner>(
    learner: &mut L,
    mut order: impl MistakeSource<L>,
    mut stopping: StoppingPolicy,
    observer: &mut impl Observer<L>,
) -> Result<Run> {
    let (mut mistakes, mut passes) = (0, 0);
    let status = 'run: loop {
        let earlier_mistakes = mistakes;
        order.begin_pass(passes);
        passes += 1;
        while let Some(mistake) = order.next_mistake(learner, stopping.context)? {
            if mistakes == stopping.max_mistakes {
                break 'run Status::Limit;
            }
            learner.prepare_update(mistake.row)?;
            observer.on_update(learner, mistake)?;
            stopping.record_update(learner, mistakes, mistake.row);
            learner.apply_update(mistake.row)?;
            mistakes += 1;
        }
        observer.on_pass_end(learner)?;
        let (rows, pass_mistakes) = (learner.rows(), mistakes - earlier_mistakes);
        if pass_mistakes == 0 {
            break Status::Converged;
        }
        if let Some(status) = stopping.check_after_pass(rows, passes, mistakes, pass_mistakes)? {
            break status;
        }
        learner.end_pass()?;
    };
    let passes = stopping.has_passes.then_some(passes);
    Ok(Run {
        mistakes,
        passes,
        status,
    })
}

/// Runs the rule in any order. `learner` holds `rows` as `with_ordered_rows` provides them.
pub fn run_any_order<L: ScoredLearner>(
    learner: &mut L,
    rows: &Rows,
    settings: &Settings,
    observer: &mut impl Observer<L>,
    context: &Context,
) -> Result<Run> {
    if settings.order.has_passes() {
        return run_passes(learner, rows, settings, observer, context);
    }
    let stopping = StoppingPolicy::new(rows, settings, context);
    let order = SelectionOrder::new(settings.order);
    run_rule(learner, order, stopping, observer)
}

/// Runs the rule in an order that has passes.
pub fn run_passes<L: Learner>(
    learner: &mut L,
    rows: &Rows,
    settings: &Settings,
    observer: &mut impl Observer<L>,
    context: &Context,
) -> Result<Run> {
    let stopping = StoppingPolicy::new(rows, settings, context);
    let Order::Reshuffled { seed, first_pass } = settings.order else {
        return run_rule(learner, CyclicOrder::default(), stopping, observer);
    };
    let order = ReshuffledOrder::new(seed, first_pass);
    run_rule(learner, order, stopping, observer)
}

pub struct Run {
    pub mistakes: u64,
    /// The number of passes started, for orders that have passes.
    pub passes: Option<u64>,
    pub status: Status,
}

#[derive(Debug, Clone, Copy)]
pub struct Mistake {
    /// The index in `Learner::rows`.
    pub row: usize,
    /// The number of earlier rows in this pass. `Order::Reshuffled` does not sort screened rows, and
    /// gives the expected number for the row's hash.
    pub position: usize,
}

pub trait Observer<L> {
    /// Called between `prepare_update` and `apply_update`.
    fn on_update(&mut self, learner: &L, mistake: Mistake) -> Result<()>;

    /// Called after each complete pass, including the final one without mistakes.
    fn on_pass_end(&mut self, _learner: &L) -> Result<()> {
        Ok(())
    }
}

/// A function of the updated row's `Rows::id`.
impl<L: Learner, F: FnMut(usize) -> Result<()>> Observer<L> for F {
    #[inline(always)]
    fn on_update(&mut self, learner: &L, mistake: Mistake) -> Result<()> {
        self(learner.rows().id(mistake.row))
    }
}
