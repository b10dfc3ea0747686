//! Drawing samples and training on them, with the same results on any number of threads.

use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashSet;

use crate::data::Rows;
use crate::model::ModelWeights;
use crate::numeric::hash::{below, extend, hash};
use crate::runtime::allocation::{check_allocation, try_filled};
use crate::runtime::{Context, Result};
use crate::train::{Order, Run, Settings, Status, train};

/// Once this many trials have reached the default mistake limit, the later ones are abandoned.
const MAX_CAPPED_TRIALS: usize = 2;

#[derive(Clone, Copy)]
pub struct Trial {
    /// The left-out rows with a score of at most the threshold and, in a holdout, of at most zero.
    pub errors: u64,
    pub misclassified: u64,
    pub mistakes: u64,
    /// The number of distinct rows updated.
    pub updated: u64,
    /// In a ladder: certified lower and upper bounds on (D² + 2·threshold)/M² for the sample.
    pub bound: (f64, f64),
    /// The status of the first run that did not converge, if any.
    pub status: Status,
}

pub struct Trials<'a> {
    pub rows: Rows<'a>,
    pub settings: Settings<'a>,
    pub trial_count: usize,
    pub sample_size: usize,
    /// Each sample's rows, ascending. If `None`, the samples are drawn from `seed`.
    pub explicit: Option<&'a [u32]>,
    pub seed: u64,
    /// The number of kernel caches that share the memory limit.
    pub thread_count: usize,
    /// The number of completed trials, and those known to have reached the default mistake limit.
    pub progress: Mutex<(u64, Vec<usize>)>,
}

impl Trials<'_> {
    /// A trial's rows, ascending: a uniform sample by Floyd's algorithm.
    fn draw_sample(&self, trial: usize) -> Vec<u32> {
        let (n, size) = (self.rows.len(), self.sample_size);
        if let Some(explicit) = self.explicit {
            return explicit[trial * size..][..size].to_vec();
        }
        let state = hash(&[self.seed, trial as u64, 0]);
        let mut bitmap = vec![0u64; n.div_ceil(64)];
        for last in n - size..n {
            let drawn = below(extend(state, last as u64), last + 1);
            let repeated = bitmap[drawn / 64] >> (drawn % 64) & 1 == 1;
            let row = if repeated { last } else { drawn };
            bitmap[row / 64] |= 1 << (row % 64);
        }
        let mut sample = Vec::with_capacity(size);
        for (word, mut bits) in bitmap.into_iter().enumerate() {
            while bits != 0 {
                sample.push(64 * word as u32 + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        sample
    }

    /// One result per trial, initially that of an abandoned trial, which errs on every test row.
    pub(super) fn create_results(&self, test_size: u64) -> Result<Vec<Trial>> {
        let abandoned = Trial {
            errors: test_size,
            misclassified: test_size,
            mistakes: 0,
            updated: 0,
            bound: (0.0, f64::INFINITY),
            status: Status::Limit,
        };
        try_filled(abandoned, self.trial_count, "the trials")
    }

    pub(super) fn is_custom(&self) -> bool {
        matches!(self.settings.order, Order::Custom(_))
    }

    /// Trains on `rows` with the order seed of `trial`. Also returns each updated row's `Rows::id`.
    pub(super) fn train_on_sample(
        &self,
        trial: usize,
        rows: &Rows,
        context: &Context,
    ) -> Result<(Run, ModelWeights, HashSet<u32>)> {
        let seed = hash(&[self.seed, trial as u64, 1]);
        let shared = self.settings.kernel;
        let oversized = shared.filter(|cache| cache.is_oversized_for(rows));
        let local =
            oversized.map(|cache| cache.create_for_sample(rows, self.thread_count, context));
        let local = local.transpose()?;
        let settings = Settings {
            kernel: local.as_ref().or(shared),
            order: self.settings.order.with_seed(seed),
            ..self.settings
        };
        let mut updated = HashSet::with_capacity_and_hasher(rows.len().min(200), <_>::default());
        let mut record_update = |id: usize| {
            updated.insert(id as u32);
            Ok(())
        };
        let start = settings.create_zero_model(rows)?;
        let (run, weights) = train(rows, start, &settings, &mut record_update, context)?;
        Ok((run, weights, updated))
    }

    /// Whether `MAX_CAPPED_TRIALS` earlier trials are capped. Trials start in order, so once all have
    /// ended the answer does not depend on the threads.
    fn is_abandoned(&self, trial: usize) -> bool {
        let (_, capped_trials) = &*self.progress.lock().expect("counting does not panic");
        capped_trials.iter().filter(|&&other| other < trial).count() >= MAX_CAPPED_TRIALS
    }

    /// Runs `task` on each trial's sample. The results end before the first abandoned trial.
    pub(super) fn map_trials<T: Send>(
        &self,
        trials: Range<usize>,
        context: &Context,
        task: impl Fn(usize, &[u32], &Context) -> Result<(Status, T)> + Sync,
    ) -> Result<Vec<T>> {
        let trial_work = 4000 + 30 * self.sample_size * (self.rows.row_length() + 10);
        // A custom order may keep state between calls, so its trials run sequentially.
        let work = trial_work.saturating_mul(trials.len()) * usize::from(!self.is_custom());
        let results = context.parallel_map(trials.clone(), work, |trial| {
            if self.is_abandoned(trial) {
                return Ok(None);
            }
            check_allocation::<[u8; 32]>(self.sample_size + self.rows.len() / 256, "a sample")?;
            let sample = self.draw_sample(trial);
            let result = task(trial, &sample, &context.single_threaded());
            let is_capped =
                matches!(result, Ok((Status::Limit, _))) && self.settings.limits.is_default();
            let (completed_count, capped_trials) =
                &mut *self.progress.lock().expect("counting does not panic");
            capped_trials.extend(is_capped.then_some(trial));
            *completed_count += 1;
            context.report_progress(*completed_count, Some(self.trial_count as u64));
            result.map(|(_, result)| Some(result))
        })?;
        let is_kept = |(trial, _): &(usize, _)| !self.is_abandoned(*trial);
        let kept = trials.zip(results).take_while(is_kept);
        Ok(kept.map_while(|(_, result)| result).collect())
    }
}
