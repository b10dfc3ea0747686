//! Holdout evaluation: training on many samples, and counting each model's errors on the other rows.

mod ladder;
mod scoring;
mod trials;

pub use ladder::run_ladder;
pub use trials::{Trial, Trials};

use crate::runtime::{Context, Result};
use crate::train::Status;
use scoring::{count_mistakes, count_mistakes_per_model};

/// The maximum number of weights held at once.
const MAX_BATCH_WEIGHTS: usize = 1 << 21;

pub fn run_holdout(trials: &Trials, context: &Context) -> Result<Vec<Trial>> {
    let (rows, settings) = (&trials.rows, &trials.settings);
    let (threshold, test_size) = (settings.threshold, (rows.len() - trials.sample_size) as u64);
    let mut results = trials.create_results(test_size)?;
    let vector_count = settings.classes.map_or(1, |(_, count)| count);
    let batch_len = (MAX_BATCH_WEIGHTS / rows.dim() / vector_count).min(2048);
    let batch_len = batch_len.max(context.thread_count());
    for (batch_index, results) in results.chunks_mut(batch_len).enumerate() {
        let range = batch_index * batch_len..batch_index * batch_len + results.len();
        let outcomes = trials.map_trials(range, context, |trial, sample, context| {
            let mut indices = sample.to_vec();
            let sample = &rows.subset(&mut indices);
            let (run, weights, updated) = trials.train_on_sample(trial, sample, context)?;
            let count = |threshold| count_mistakes(sample, &weights, settings, threshold, context);
            let training_errors = match run.status != Status::Converged || settings.slack > 0.0 {
                true => count_at_both_thresholds(threshold, count)?,
                false => [0; 2],
            };
            Ok((run.status, (run, weights, updated.len(), training_errors)))
        })?;
        let weights: Vec<_> = outcomes.iter().map(|outcome| &outcome.1).collect();
        let count =
            |threshold| count_mistakes_per_model(rows, &weights, settings, threshold, context);
        let [errors, misclassified] = count_at_both_thresholds(threshold, count)?;
        for (index, (run, _, updated, training_errors)) in outcomes.iter().enumerate() {
            results[index] = Trial {
                errors: errors[index] - training_errors[0],
                misclassified: misclassified[index] - training_errors[1],
                mistakes: run.mistakes,
                updated: *updated as u64,
                status: run.status,
                ..results[index]
            };
        }
    }
    Ok(results)
}

fn count_at_both_thresholds<T: Clone>(
    threshold: f64,
    count: impl Fn(f64) -> Result<T>,
) -> Result<[T; 2]> {
    let at_zero = count(0.0)?;
    match threshold > 0.0 {
        true => Ok([count(threshold)?, at_zero]),
        false => Ok([at_zero.clone(), at_zero]),
    }
}
