//! Speculative execution: running passes on the likely mistakes, and validating the rest afterwards.
//!
//! A batch of passes excludes the rows whose margin is above a cutoff. Those are then validated
//! against all its passes at once, on other threads while the next batch runs. The passes before the
//! first missed mistake equal those of the plain loop, so they are committed and replayed to the rule
//! and its observers. The rest are rolled back.

mod policy;

use super::{BinaryLearner, Learner, Limits, Mistake, Observer, ScoredLearner, Settings};
use super::{Status, run_passes};
use crate::data::{RowSelection, Rows};
use crate::model::{Slack, Weights};
use crate::runtime::{Error, Result};
use crate::screening::{TrainingProblem, UpdateLog, ValidationReport, WeightsRef};
use policy::SpeculationPolicy;

struct Batch {
    /// The state before the batch.
    checkpoint: (Weights, Slack),
    cutoff: f32,
    limits: Limits,
    log: UpdateLog,
    /// `None` if the batch stopped within a pass.
    status: Option<Status>,
}

impl Observer<BinaryLearner<'_>> for UpdateLog {
    #[inline(always)]
    fn on_update(&mut self, learner: &BinaryLearner, mistake: Mistake) -> Result<()> {
        self.push_segment(&learner.screener, mistake.row)
    }

    fn on_pass_end(&mut self, learner: &BinaryLearner) -> Result<()> {
        self.push_segment(&learner.screener, learner.rows().len())
    }
}

impl Batch {
    fn new(learner: &BinaryLearner, (cutoff, limits): (f32, Limits)) -> Result<Self> {
        let (weights, slack) = (&learner.weights, &learner.problem().slack);
        Ok(Self {
            checkpoint: (weights.try_clone()?, slack.try_clone()?),
            cutoff,
            limits,
            log: UpdateLog::default(),
            status: None,
        })
    }

    fn run_passes(&mut self, learner: &mut BinaryLearner) -> Result<()> {
        let settings = Settings {
            limits: self.limits,
            ..Settings::default()
        };
        let TrainingProblem { rows, context, .. } = learner.screener.problem;
        let status = match run_passes(learner, &rows, &settings, &mut self.log, &context) {
            // The exact run might never reach these errors.
            Err(Error::Overflow(_) | Error::OutOfMemory(_)) => None,
            run => Some(run?.status),
        };
        let is_complete = Some(self.log.pass_ends.len() as u64) == self.limits.max_passes;
        self.status = status.filter(|&status| status == Status::Converged || is_complete);
        Ok(())
    }
}

pub struct Speculation<'a> {
    /// At the end of `committed`, or of `unvalidated` if set. It is exact except during a replay.
    learner: BinaryLearner<'a>,
    /// Its log holds the valid segments during a replay, and is otherwise empty.
    committed: Batch,
    replayed_count: usize,
    unvalidated: Option<Batch>,
    policy: SpeculationPolicy,
    pub committed_passes: usize,
}

impl<'a> Speculation<'a> {
    pub fn is_applicable(rows: &Rows, settings: &Settings) -> bool {
        settings.order.is_cyclic()
            && settings.limits.plateau.is_none()
            && rows.row_length() >= settings.tuning.min_speculation_dim
            && rows.len() * rows.dim() >= settings.tuning.min_speculation_values
    }

    pub fn new(mut learner: BinaryLearner<'a>) -> Result<Self> {
        // A batch runs ahead of the rule, so it must not report progress.
        learner.screener.problem.context = learner.screener.problem.context.without_progress();
        Ok(Self {
            policy: SpeculationPolicy::new(learner.problem()),
            committed: Batch::new(&learner, Default::default())?,
            learner,
            replayed_count: 0,
            unvalidated: None,
            committed_passes: 0,
        })
    }

    /// The weights after the updates that the rule has seen.
    pub fn into_weights(mut self) -> Result<Weights> {
        if self.get_replay().len() > 1 || self.unvalidated.is_some() {
            self.roll_back(self.replayed_count)?;
        }
        Ok(self.learner.weights)
    }

    /// The ends of the committed segments that the rule has yet to see.
    #[inline(always)]
    fn get_replay(&self) -> &[u32] {
        &self.committed.log.segment_ends[self.replayed_count..]
    }

    /// Restores the checkpoint and applies the first `segment_count` committed segments.
    /// `set_cutoff` must follow before any more training.
    fn roll_back(&mut self, segment_count: usize) -> Result<()> {
        let (learner, (weights, slack)) = (&mut self.learner, &self.committed.checkpoint);
        learner.weights = weights.try_clone()?;
        learner.screener.problem.slack = slack.try_clone()?;
        for &end in &self.committed.log.segment_ends[..segment_count] {
            let row = end as usize;
            if row < learner.rows().len() {
                learner.screener.add_row(&mut learner.weights, row)?;
                learner.screener.problem.slack.count_update(row);
            }
        }
        learner.refresh_error_bound();
        Ok(())
    }

    fn set_cutoff(&mut self, cutoff: Option<f32>) -> Result<()> {
        let learner = &mut self.learner;
        learner.screener.set_cutoff(cutoff, &learner.weights)
    }

    /// Prepares the learner for a batch, if the policy plans one. It reuses the empty log.
    fn prepare_batch(&mut self) -> Result<Option<Batch>> {
        let Some(plan) = self.policy.plan_batch(&self.learner.screener) else {
            return Ok(None);
        };
        let mut batch = Batch::new(&self.learner, plan)?;
        std::mem::swap(&mut batch.log, &mut self.committed.log);
        self.set_cutoff(Some(batch.cutoff)).map(|()| Some(batch))
    }

    /// Commits the valid passes of `batch`. With several threads, runs the next batch meanwhile.
    fn commit_batch(&mut self, mut batch: Batch) -> Result<()> {
        let (status, problem) = (batch.status, &self.learner.screener.problem);
        let (rows, tuning, context) = (problem.rows, problem.tuning, problem.context);
        for &end in &batch.log.segment_ends {
            match end as usize == rows.len() {
                true => self.policy.record_pass(),
                false => self.policy.record_update(end as usize),
            }
        }
        // A new method or reference must wait until no batch depends on the current one.
        let active_count = self.learner.slots().len();
        let new_method = self.learner.screener.choose_method();
        let continues = status == Some(Status::Limit) && new_method.is_none();
        let mut next = match continues && context.thread_count() > 1 {
            true => self.prepare_batch()?,
            false => None,
        };
        let report = self.validate_batch(&batch, next.as_mut())?;
        let (log, valid_passes) = (&mut batch.log, report.valid_passes);
        let (policy, cost_model) = (&mut self.policy, &mut self.learner.screener.cost_model);
        cost_model.charge_validation(report.tested_rows, valid_passes);
        let value_count = (active_count + report.tested_rows) * rows.dim();
        let is_profitable = value_count >= tuning.min_speculation_values
            && 2 * report.tested_rows >= active_count
            && valid_passes > 0;
        report.missed_row.inspect(|&row| policy.record_update(row));
        policy.record_batch(log.pass_ends.len() - valid_passes, is_profitable);
        self.committed_passes += valid_passes;
        let segment_count = *log.pass_ends[..valid_passes].last().unwrap_or(&0);
        let is_valid = status.is_some() && segment_count == log.segment_ends.len();
        log.segment_ends.truncate(segment_count);
        (self.committed, self.unvalidated) = (batch, next.filter(|_| is_valid));
        if !is_valid {
            self.roll_back(segment_count)?;
            self.set_cutoff(None)?;
        }
        let weights = WeightsRef::Binary(&self.learner.weights);
        match new_method.filter(|_| status != Some(Status::Converged)) {
            Some(method) => self.learner.screener.start_method(method, weights),
            None => Ok(()),
        }
    }

    /// Validates `batch` on all threads, one of which first runs the `next` batch.
    fn validate_batch(
        &mut self,
        batch: &Batch,
        next: Option<&mut Batch>,
    ) -> Result<ValidationReport> {
        enum Task<'a, 'b> {
            RunBatch(&'b mut Batch, &'b mut BinaryLearner<'a>),
            ValidateTile(usize),
        }
        let screener = &mut self.learner.screener;
        let (rows, context) = (screener.problem.rows, screener.problem.context);
        let Some(validation) = batch.log.create_validation(screener, batch.cutoff)? else {
            return Ok(ValidationReport::default());
        };
        let first_task = next.map(|batch| Task::RunBatch(batch, &mut self.learner));
        let tiles = (0..validation.tile_count()).map(Task::ValidateTile);
        let tasks = first_task.into_iter().chain(tiles);
        let work = (rows.len() * rows.dim()).max(1 << 20);
        let reports = context.parallel_map(tasks, work, |task| match task {
            Task::RunBatch(batch, learner) => batch.run_passes(learner).map(|()| None),
            Task::ValidateTile(tile) => Ok(Some(validation.validate_tile(tile))),
        })?;
        let reports = reports.into_iter().flatten();
        Ok(reports.reduce(ValidationReport::merge).unwrap_or_default())
    }
}

impl Learner for Speculation<'_> {
    #[inline(always)]
    fn rows(&self) -> &Rows<'_> {
        self.learner.rows()
    }

    fn generation(&self) -> u64 {
        self.learner.generation()
    }

    /// During a replay, every row is a slot.
    #[inline(always)]
    fn slots(&self) -> RowSelection<'_> {
        match self.get_replay() {
            [] => self.learner.slots(),
            _ => RowSelection::Range(0..self.rows().len()),
        }
    }

    /// During a replay, `slots` must be the rest of the pass.
    #[inline(always)]
    fn find_mistake(&mut self, slots: RowSelection) -> Result<Option<usize>> {
        match self.get_replay().first().map(|&end| end as usize) {
            None => self.learner.find_mistake(slots),
            Some(end) => Ok((end != self.rows().len()).then(|| end - slots.get(0))),
        }
    }

    fn update_steps(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.learner.update_steps(row)
    }

    #[inline(always)]
    fn apply_update(&mut self, row: usize) -> Result<()> {
        if !self.get_replay().is_empty() {
            self.replayed_count += 1;
            return Ok(());
        }
        self.policy.record_update(row);
        self.learner.apply_update(row)
    }

    fn end_pass(&mut self) -> Result<()> {
        let remaining_count = self.get_replay().len();
        if remaining_count > 1 {
            self.replayed_count += 1;
            return Ok(());
        } else if remaining_count == 0 {
            self.policy.record_pass();
            self.learner.end_pass()?;
        }
        self.committed.log.clear();
        self.replayed_count = 0;
        if let Some(batch) = self.unvalidated.take() {
            return self.commit_batch(batch);
        }
        match self.prepare_batch()? {
            Some(mut batch) => {
                batch.run_passes(&mut self.learner)?;
                self.commit_batch(batch)
            }
            None if remaining_count > 0 => self.set_cutoff(None),
            None => Ok(()),
        }
    }
}
