//! The perceptron rule, its orders and its stopping policy.

mod learner;
mod order;
mod plateau;
mod rule;
mod speculation;
mod stopping;
#[cfg(test)]
mod tests;
mod worst_case;

pub use learner::{BinaryLearner, KernelLearner, Learner, MulticlassLearner};
pub use learner::{Candidates, ScoredLearner};
pub use order::{Order, OrderState, compute_adversary_priorities, with_ordered_rows};
pub use plateau::Plateau;
pub use rule::{Mistake, Observer, Run, run_passes};
pub use stopping::{DEFAULT_MAX_MISTAKES, Limits, Status};
pub use worst_case::find_worst_case;

use crate::data::{Classes, Layout, Rows};
use crate::kernel::KernelCache;
use crate::model::{ClassWeights, Expansion, ModelWeights, Slack, Weights};
use crate::runtime::{Context, Result};
use crate::screening::{Int16Copy, Method, TrainingProblem, Tuning, WeightsRef};
use rule::run_any_order;
use speculation::Speculation;

#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    pub order: Order<'a>,
    pub threshold: f64,
    pub slack: f64,
    /// Set for the multiclass rule.
    pub classes: Option<Classes<'a>>,
    pub kernel: Option<&'a KernelCache<'a>>,
    /// A positive step size per row, indexed by `Rows::id`. Requires float weights and no slack.
    pub sample_weights: Option<&'a [f64]>,
    pub limits: Limits,
    pub tuning: Tuning,
}

impl<'a> Settings<'a> {
    pub fn create_zero_model(&self, rows: &Rows) -> Result<ModelWeights> {
        let (feature_count, is_integer) = (rows.feature_count(), rows.is_integer());
        Ok(match self.classes {
            _ if self.kernel.is_some() => ModelWeights::Kernel(Expansion::default()),
            Some((_, count)) => {
                ModelWeights::Multiclass(ClassWeights::zeros(count, feature_count, is_integer)?)
            }
            None => ModelWeights::Binary(Weights::zeros(rows.dim(), is_integer)?),
        })
    }

    fn create_problem(&self, rows: Rows<'a>, context: Context<'a>) -> Result<TrainingProblem<'a>> {
        Ok(TrainingProblem {
            rows,
            threshold: self.threshold,
            slack: Slack::new(self.slack, rows.len())?,
            classes: self.classes,
            sample_weights: self.sample_weights,
            max_passes: self.limits.max_passes.filter(|_| self.order.has_passes()),
            is_cyclic: self.order.is_cyclic(),
            is_reshuffled: matches!(self.order, Order::Reshuffled { .. }),
            tuning: self.tuning,
            context,
        })
    }

    /// Whether `rows` is a sample that is expected to be separable, for which an int16 copy replaces
    /// the contiguous one.
    fn starts_with_int16(&self, rows: &Rows) -> bool {
        let is_binary = self.classes.is_none() && self.kernel.is_none();
        let is_sample = rows.len() < rows.matrix().row_count() && rows.layout() == Layout::RowMajor;
        let is_default = self.slack == 0.0 && self.limits.is_default() && self.order.is_cyclic();
        is_binary && is_sample && is_default && Int16Copy::is_feasible(rows)
    }
}

/// Runs the rule from `start`, which must be zero with a kernel. Calls `on_update` with the
/// `Rows::id` of each updated row.
pub fn train(
    rows: &Rows,
    start: ModelWeights,
    settings: &Settings,
    mut on_update: &mut dyn FnMut(usize) -> Result<()>,
    context: &Context,
) -> Result<(Run, ModelWeights)> {
    with_ordered_rows(rows, settings, context, |ordered| match start {
        ModelWeights::Binary(weights) => {
            let mut learner = BinaryLearner::new(ordered, weights, settings, *context)?;

            if settings.starts_with_int16(rows) {
                let weights = WeightsRef::Binary(&learner.weights);
                learner.screener.start_method(Method::Int16, weights)?;
            }
            if Speculation::is_applicable(&ordered, settings) {
                let mut learner = Speculation::new(learner)?;
                let run = run_passes(&mut learner, rows, settings, &mut on_update, context)?;
                return Ok((run, ModelWeights::Binary(learner.into_weights()?)));
            }
            let run = run_any_order(&mut learner, rows, settings, &mut on_update, context)?;
            Ok((run, ModelWeights::Binary(learner.weights)))
        }
        ModelWeights::Multiclass(mut weights) => {
            let mut learner = MulticlassLearner::new(ordered, &mut weights, settings, *context)?;
            let run = run_any_order(&mut learner, rows, settings, &mut on_update, context)?;
            Ok((run, ModelWeights::Multiclass(weights)))
        }
        ModelWeights::Kernel(_) => {
            let cache = settings.kernel.expect("a kernel model has a kernel");
            let mut learner = KernelLearner::new(ordered, cache, settings, *context)?;
            let run = run_any_order(&mut learner, rows, settings, &mut on_update, context)?;
            Ok((run, learner.to_model()?))
        }
    })
}
