//! Kernel training. The update history determines the last, averaged and voted weights.

use super::{Examples, Record, Schedule};
use crate::kernel::{FeatureSpace, KernelCache};
use crate::runtime::{Context, Error, Result};
use crate::train::{KernelLearner, Learner, Mistake, Observer, Settings, Status, run_passes};

struct UpdateRecorder(Record);

impl Observer<KernelLearner<'_>> for UpdateRecorder {
    fn on_update(&mut self, learner: &KernelLearner, mistake: Mistake) -> Result<()> {
        self.0.record_update(learner, mistake).map(drop)
    }

    fn on_pass_end(&mut self, learner: &KernelLearner) -> Result<()> {
        self.0.end_pass(learner.rows().len(), true);
        Ok(())
    }
}

/// Trains a kernel perceptron, with the joint rule if `class_count` > 2.
pub fn fit_kernel(
    examples: &Examples,
    class_count: usize,
    (space, cache_bytes): (&FeatureSpace, usize),
    schedule: Schedule,
    context: &Context,
) -> Result<Record> {
    let joint = (class_count > 2).then_some((examples.labels.classes, class_count));
    examples.with_rows(joint.is_none().then_some(1), |rows, sample_weights| {
        if rows.is_empty() {
            return Err(Error::Invalid("every row has a weight of zero".into()));
        }
        let settings = Settings {
            sample_weights,
            classes: joint,
            ..schedule.to_settings(0)
        };
        let columns = KernelCache::new(space, rows, cache_bytes, context)?;
        let mut learner = KernelLearner::new(*rows, &columns, &settings, *context)?;
        let mut recorder = UpdateRecorder(Record {
            history: Some(Vec::new()),
            ..Record::default()
        });
        let run = run_passes(&mut learner, rows, &settings, &mut recorder, context)?;
        Ok(Record {
            converged: run.status == Status::Converged,
            ..recorder.0
        })
    })
}
