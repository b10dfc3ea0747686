//! Counters, averaging and pocket state of a run, and the observer that updates them.

use super::WeightMode;
use super::pocket::Pocket;
use crate::model::{VotedUpdate, Weights};
use crate::runtime::Result;
use crate::runtime::allocation::{try_filled, try_reserve};
use crate::train::{BinaryLearner, Learner, Mistake, MulticlassLearner, Observer};

#[derive(Clone, Default)]
pub struct Record {
    /// The number of rows presented.
    pub time: u64,
    pub mistakes: u64,
    /// The number of full passes in total, and of passes in the last call (one for a chunk).
    pub passes: u64,
    pub last_call_passes: u64,
    pub converged: bool,
    /// Σ t·Δ over the updates, where update Δ is made after t rows. Δ is part of T - t of the T
    /// weight vectors, so their mean is w - accumulator/T.
    pub accumulator: Option<Vec<f64>>,
    /// Whether the average weights each vector by its time. Then t² replaces t, and T² replaces T.
    pub favors_recent: bool,
    pub pocket: Option<Pocket>,
    /// For voting: the updates of the last call.
    pub history: Option<Vec<VotedUpdate>>,
}

impl Record {
    pub fn new(mode: WeightMode, weight_count: usize) -> Result<Self> {
        let averages = !matches!(mode, WeightMode::Pocket | WeightMode::Last);
        Ok(Self {
            accumulator: averages
                .then(|| try_filled(0.0, weight_count, "the averaged weights"))
                .transpose()?,
            pocket: (mode == WeightMode::Pocket).then(Pocket::default),
            history: (mode == WeightMode::Voted).then(Vec::new),
            ..Self::default()
        })
    }

    /// The total averaging weight of the weight vectors before `time`.
    #[inline(always)]
    pub fn cumulative_weight(&self, time: u64) -> f64 {
        time as f64 * if self.favors_recent { time as f64 } else { 1.0 }
    }

    pub fn begin_call(&mut self) {
        (self.last_call_passes, self.converged) = (0, false);
        self.history.iter_mut().for_each(Vec::clear);
    }

    /// Counts the prepared update, appends it to `history`, and returns its time.
    #[inline(always)]
    pub fn record_update(&mut self, learner: &impl Learner, mistake: Mistake) -> Result<u64> {
        let time = self.time + mistake.position as u64;
        self.mistakes += 1;
        if let Some(history) = &mut self.history {
            try_reserve(history, 2, "the voters")?;
            let row = learner.rows().id(mistake.row) as u32;
            let to_move = |(class, step)| VotedUpdate {
                row,
                class: class as u32,
                step,
                time,
            };
            history.extend(learner.update_steps(mistake.row).map(to_move));
        }
        Ok(time)
    }

    /// Advances the counters by one pass. `is_full_pass` is false for a chunk of a stream.
    pub fn end_pass(&mut self, rows: usize, is_full_pass: bool) {
        if is_full_pass && self.passes > 0 {
            self.pocket.iter_mut().for_each(Pocket::end_pass);
        }
        self.time += rows as u64;
        self.passes += u64::from(is_full_pass);
        self.last_call_passes += 1;
    }
}

/// A learner with explicit weights, which can be averaged and copied.
pub trait LinearLearner: Learner {
    fn flat_weights(&self) -> &Weights;

    /// Adds `factor` times the prepared update to `values`, which has the layout of `flat_weights`.
    fn accumulate_update(&self, row: usize, factor: f64, values: &mut Vec<f64>) -> Result<()>;

    /// Calls `visit` with each row that `flat_weights` misclassifies.
    fn for_each_error(&self, flat_weights: &Weights, visit: impl FnMut(usize)) -> Result<()>;
}

impl LinearLearner for BinaryLearner<'_> {
    fn flat_weights(&self) -> &Weights {
        &self.weights
    }

    #[inline(always)]
    fn accumulate_update(&self, row: usize, factor: f64, values: &mut Vec<f64>) -> Result<()> {
        let step = factor * self.screener.problem.sample_weight(row);
        self.rows().add_row(row, step, values);
        Ok(())
    }

    fn for_each_error(&self, flat_weights: &Weights, visit: impl FnMut(usize)) -> Result<()> {
        flat_weights.for_each_mistake(self.rows(), 0.0, &self.screener.problem.context, visit)
    }
}

impl LinearLearner for MulticlassLearner<'_> {
    fn flat_weights(&self) -> &Weights {
        &self.weights.flat
    }

    #[inline(always)]
    fn accumulate_update(&self, _row: usize, factor: f64, values: &mut Vec<f64>) -> Result<()> {
        MulticlassLearner::accumulate_update(self, factor, values)
    }

    fn for_each_error(&self, flat_weights: &Weights, visit: impl FnMut(usize)) -> Result<()> {
        let weights = self.weights.with_values(flat_weights.try_clone()?)?;
        let problem = &self.screener.problem;
        let (labels, _) = problem.classes.expect("the learner is multiclass");
        weights.for_each_mistake((self.rows(), labels), 0.0, &problem.context, visit)
    }
}

pub struct Recorder<'a> {
    record: &'a mut Record,
    /// False for a chunk of a stream.
    is_full_pass: bool,
    sample_weights: Option<&'a [f64]>,
    /// The training loss of the pocket's weights, once computed.
    min_loss: Option<f64>,
}

/// The total sample weight of the rows that `flat_weights` misclassifies.
fn compute_loss(
    learner: &impl LinearLearner,
    flat_weights: &Weights,
    sample_weights: Option<&[f64]>,
) -> Result<f64> {
    let mut loss = 0.0;
    learner.for_each_error(flat_weights, |row| {
        loss += sample_weights.map_or(1.0, |weights| weights[learner.rows().id(row)])
    })?;
    Ok(loss)
}

impl<'a> Recorder<'a> {
    pub fn new(
        record: &'a mut Record,
        is_full_pass: bool,
        sample_weights: Option<&'a [f64]>,
    ) -> Self {
        Self {
            record,
            is_full_pass,
            sample_weights,
            min_loss: None,
        }
    }

    pub fn finish(mut self, learner: &impl LinearLearner, converged: bool) -> Result<()> {
        let record = &mut *self.record;
        record.converged = converged && self.is_full_pass;
        // The last weights are a candidate too, except after a single pass, which equals a stream.
        match &mut record.pocket {
            Some(pocket) if self.is_full_pass && (record.passes > 1 || converged) => {
                pocket.streak_start = record.time;
                self.update_pocket(learner, true)
            }
            _ => Ok(()),
        }
    }

    /// Stores the current weights in the pocket; with `ratchet`, only if their loss is lower.
    #[cold]
    fn update_pocket(&mut self, learner: &impl LinearLearner, ratchet: bool) -> Result<()> {
        let Some(pocket) = &mut self.record.pocket else {
            return Ok(());
        };
        if ratchet {
            let min_loss = match (self.min_loss, &pocket.stored) {
                (Some(min_loss), _) => min_loss,
                (None, Some(stored)) => compute_loss(learner, stored, self.sample_weights)?,
                (None, None) => f64::INFINITY,
            };
            let current_loss = compute_loss(learner, learner.flat_weights(), self.sample_weights)?;
            self.min_loss = Some(min_loss.min(current_loss));
            if current_loss >= min_loss {
                return Ok(());
            }
        }
        pocket.stored = Some(learner.flat_weights().try_clone()?);
        Ok(())
    }
}

impl<L: LinearLearner> Observer<L> for Recorder<'_> {
    #[inline(always)]
    fn on_update(&mut self, learner: &L, mistake: Mistake) -> Result<()> {
        let time = self.record.record_update(learner, mistake)?;
        let factor = self.record.cumulative_weight(time);
        if let Some(accumulator) = &mut self.record.accumulator {
            learner.accumulate_update(mistake.row, factor, accumulator)?;
        }
        if let Some(pocket) = &mut self.record.pocket
            && pocket.end_streak(time)
        {
            self.update_pocket(learner, self.is_full_pass && self.record.passes > 0)?;
        }
        Ok(())
    }

    fn on_pass_end(&mut self, learner: &L) -> Result<()> {
        self.record
            .end_pass(learner.rows().len(), self.is_full_pass);
        Ok(())
    }
}
