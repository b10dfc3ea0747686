//! The resumable state of one training run.

use super::record::{LinearLearner, Record, Recorder};
use super::{Examples, Pocket, Schedule, WeightMode};
use crate::data::Rows;
use crate::model::{ModelWeights, Weights};
use crate::runtime::{Context, Result};
use crate::train::{
    BinaryLearner, MulticlassLearner, Settings, Status, run_passes, with_ordered_rows,
};

#[derive(Clone)]
pub struct RunState {
    /// Binary weights for one class against the rest, or multiclass weights for the joint rule.
    pub weights: ModelWeights,
    pub record: Record,
}

impl RunState {
    pub fn new(weights: ModelWeights, mode: WeightMode) -> Result<Self> {
        let record = Record::new(mode, weights.as_flat().floats().len())?;
        Ok(Self { weights, record })
    }

    /// Maps an index of `ModelWeights::as_flat` to the weight that `mode` selects for prediction.
    pub fn prediction_weights<'a>(&'a self, mode: WeightMode) -> impl Fn(usize) -> f64 {
        let (record, last) = (&self.record, self.weights.as_flat());
        let averages = !(mode == WeightMode::Auto && record.converged);
        let accumulator = record.accumulator.as_deref().filter(|_| averages);
        let select = |pocket: &'a Pocket| pocket.select_weights(last, record.time);
        let weights = record.pocket.as_ref().map_or(last, select).floats();
        let (accumulator, time) = (accumulator.unwrap_or(&[]), record.time.max(1));
        let time = record.cumulative_weight(time);
        let get_or_zero = |values: &[f64], index: usize| values.get(index).copied().unwrap_or(0.0);
        move |index| get_or_zero(weights, index) - get_or_zero(accumulator, index) / time
    }

    /// Runs the passes of `schedule`, with `positive` against the rest unless the rule is joint.
    /// An error leaves the state invalid.
    pub fn train(
        &mut self,
        positive: usize,
        examples: &Examples,
        schedule: Schedule,
        context: &Context,
    ) -> Result<()> {
        let Self { weights, record } = self;
        let positive = matches!(weights, ModelWeights::Binary(_)).then_some(positive);
        examples.with_rows(positive, |rows, sample_weights| {
            if rows.is_empty() {
                return Ok(());
            }
            let settings = Settings {
                sample_weights,
                classes: match weights {
                    ModelWeights::Multiclass(table) => {
                        Some((examples.labels.classes, table.class_count))
                    }
                    _ => None,
                },
                ..schedule.to_settings(record.passes)
            };
            let recorder = Recorder::new(record, schedule.is_fit, sample_weights);
            with_ordered_rows(rows, &settings, context, |view| match weights {
                ModelWeights::Binary(weights) => {
                    let start = std::mem::replace(weights, Weights::zeros(0, false)?);
                    let mut learner = BinaryLearner::new(view, start, &settings, *context)?;
                    record_run(&mut learner, rows, &settings, recorder, context)?;
                    *weights = learner.weights;
                    Ok(())
                }
                ModelWeights::Kernel(_) => unreachable!("a learner holds its weights in full"),
                ModelWeights::Multiclass(weights) => {
                    let mut learner = MulticlassLearner::new(view, weights, &settings, *context)?;
                    record_run(&mut learner, rows, &settings, recorder, context)
                }
            })
        })
    }
}

fn record_run(
    learner: &mut impl LinearLearner,
    rows: &Rows,
    settings: &Settings,
    mut recorder: Recorder,
    context: &Context,
) -> Result<()> {
    let run = run_passes(learner, rows, settings, &mut recorder, context)?;
    recorder.finish(learner, run.status == Status::Converged)
}
