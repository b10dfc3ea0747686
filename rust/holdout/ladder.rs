//! The chain of inequalities from the leave-one-out error to the mistake bound, on K + 1 rows.

use super::scoring::count_mistakes;
use super::{Trial, Trials};
use crate::data::LiftedRows;
use crate::margin::MarginProblem;

use crate::runtime::{Context, Result};
use crate::train::Status;

pub fn run_ladder(trials: &Trials, context: &Context) -> Result<Vec<Trial>> {
    let mut results = trials.create_results(trials.sample_size as u64)?;
    for (batch_index, results) in results.chunks_mut(4096).enumerate() {
        let range = batch_index * 4096..batch_index * 4096 + results.len();
        let completed = trials.map_trials(range, context, |trial, sample, context| {
            let result = measure_sample(trials, trial, sample, context)?;
            Ok((result.status, result))
        })?;
        results[..completed.len()].copy_from_slice(&completed);
    }
    Ok(results)
}

fn measure_sample(
    trials: &Trials,
    trial: usize,
    sample: &[u32],
    context: &Context,
) -> Result<Trial> {
    let (all, settings) = (&trials.rows, &trials.settings);
    let threshold = settings.threshold;
    let mut indices = sample.to_vec();
    let rows = all.subset(&mut indices);
    let (run, _, updated) = trials.train_on_sample(trial, &rows, context)?;
    let (mut status, mut loo_errors) = (run.status, 0);
    // Under a built-in order, removing a row that was never updated does not change the run.
    let needs_rerun = |row: &&u32| trials.is_custom() || updated.contains(row);
    for &left_out in sample.iter().filter(needs_rerun) {
        if status != Status::Converged {
            break;
        }
        let mut others = sample.to_vec();
        others.retain(|&row| row != left_out);
        let (rerun, weights, _) =
            trials.train_on_sample(trial, &all.subset(&mut others), context)?;
        let row = &mut [left_out];
        loo_errors += count_mistakes(&all.subset(row), &weights, settings, threshold, context)?;
        status = rerun.status;
    }
    let lifted = LiftedRows::new(&rows, settings.classes);
    Ok(Trial {
        errors: loo_errors,
        misclassified: 0,
        updated: updated.len() as u64,
        mistakes: run.mistakes,
        bound: MarginProblem::new(lifted, settings.slack, settings.kernel)
            .compute_mistake_bound(threshold, context)?,
        status,
    })
}
