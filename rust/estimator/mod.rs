//! The estimators' training state: one joint run, or one one-vs-rest run per class.

mod adaptive;
mod block_shuffle;
mod examples;
mod fused_ovr;
mod kernel;
mod normalized;
mod pocket;
mod record;
mod run_state;

use std::sync::{Arc, OnceLock};

pub use block_shuffle::RowSource;
pub use examples::{Examples, Labels};
pub use kernel::fit_kernel;
pub use pocket::Pocket;
pub use record::Record;
pub use run_state::RunState;

use crate::data::RowTransform;
use crate::model::{ClassWeights, ModelWeights, Weights};
use crate::runtime::allocation::{check_allocation, try_collect};
use crate::runtime::{Context, Error, Result};
use crate::train::{Limits, Order, Plateau, Settings};
use fused_ovr::Task;

/// Which weights of a run are used for prediction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WeightMode {
    /// The last weights if the run converged, otherwise the average.
    Auto,
    Averaged,
    Pocket,
    Last,
    /// All weight vectors vote. Their average is used where a single hyperplane is required.
    Voted,
}

/// The passes and the threshold of one training call.
#[derive(Debug, Clone, Copy, Default)]
pub struct Schedule {
    /// True if the rows are a full training set, false for a chunk of a stream.
    pub is_fit: bool,
    pub passes: u64,
    pub plateau: Option<Plateau>,
    /// If set, the threshold may double, and a plateau after this many passes ends the call.
    pub min_adaptive_passes: Option<usize>,
    /// If set, the rows are reshuffled for each pass.
    pub seed: Option<u64>,
    pub threshold: f64,
}

impl Schedule {
    pub fn to_settings(self, first_pass: u64) -> Settings<'static> {
        Settings {
            order: self
                .seed
                .map_or(Order::Cyclic, |seed| Order::Reshuffled { seed, first_pass }),
            threshold: self.threshold,
            limits: Limits {
                max_passes: Some(self.passes),
                max_mistakes: None,
                plateau: self.plateau,
            },
            ..Settings::default()
        }
    }
}

#[derive(Clone)]
pub struct Model {
    /// One run per class for one-vs-rest; a single run for two classes or the joint rule.
    pub runs: Vec<RunState>,
    /// The length of the rows that the runs train on, and whether the runs add a bias to them.
    pub feature_count: usize,
    pub bias: bool,
    pub mode: WeightMode,
    /// If set, the runs train on normalized rows, whose last feature may be the bias coordinate.
    pub transform: Option<Arc<RowTransform>>,
    prediction_weights: OnceLock<Result<ModelWeights>>,
}

impl Model {
    pub fn new(runs: Vec<RunState>, feature_count: usize, bias: bool, mode: WeightMode) -> Self {
        Self {
            runs,
            feature_count,
            bias,
            mode,
            transform: None,
            prediction_weights: OnceLock::new(),
        }
    }

    pub fn try_clone(&self) -> Result<Self> {
        let size = self.runs.len() * self.runs[0].weights.as_flat().padded().len();
        check_allocation::<f64>(2 * size + self.feature_count, "the weights")?;
        Ok(Self {
            runs: self.runs.clone(),
            transform: self.transform.clone(),
            prediction_weights: OnceLock::new(),
            ..*self
        })
    }

    /// The number of weight vectors: one for two classes, and otherwise one per class.
    pub fn plane_count(&self) -> usize {
        match &self.runs[0].weights {
            ModelWeights::Multiclass(table) => table.class_count,
            _ => self.runs.len(),
        }
    }

    /// Adds `offsets` to the averaged bias of each plane, for a model with a single run and a bias.
    pub fn shift_averaged_intercepts(&mut self, offsets: &[f64]) {
        self.prediction_weights.take();
        let first = get_flat_index(&self.runs[0].weights, self.input_feature_count());
        let record = &mut self.runs[0].record;
        let total_weight = record.cumulative_weight(record.time);
        let sums = record.accumulator.iter_mut().flatten().skip(first);
        for (sum, offset) in sums.zip(offsets) {
            *sum -= offset * total_weight;
        }
    }

    /// Whether to train on `chunk` without a rollback copy: no weight can overflow, and the chunk
    /// is so small that copying the weights would dominate the cost.
    pub fn can_update_in_place(&self, chunk: &Examples) -> bool {
        let total_weight = 2.0 * chunk.matrix.row_count() as f64 * chunk.weight_range().1;
        let growth = total_weight * chunk.row_norms.radius().max(1.0);
        // The accumulator multiplies each update by a row count below 2^64, or by its square.
        let is_safe = |run: &RunState| run.weights.as_flat().norm_bound() + growth < 1e260;
        chunk.entry_count() <= 8 * self.feature_count && self.runs.iter().all(is_safe)
    }

    /// Trains in place. An error leaves the model invalid.
    pub fn train(
        &mut self,
        examples: &Examples,
        schedule: Schedule,
        context: &Context,
    ) -> Result<()> {
        self.prediction_weights.take();
        self.runs.iter_mut().for_each(|run| run.record.begin_call());
        if let [run] = &mut self.runs[..] {
            return run.train(1, examples, schedule, context);
        }
        let (count, single_threaded) = (self.runs.len(), context.single_threaded());
        let task = |(class, run)| Task {
            run,
            class,
            schedule,
        };
        let mut tasks: Vec<_> = self.runs.iter_mut().enumerate().map(task).collect();
        let work = count * schedule.passes.min(16) as usize * examples.entry_count();
        if fused_ovr::is_applicable(examples, count, schedule, self.mode) {
            let groups = tasks.chunks_mut(count.div_ceil(context.thread_count()));
            context.parallel_map(groups, work, |group| {
                fused_ovr::train(group, examples, &single_threaded)
            })?;
        }
        tasks.retain(|task| task.schedule.passes > 0);
        let finish = |task: Task| {
            task.run
                .train(task.class, examples, task.schedule, &single_threaded)
        };
        context
            .parallel_map(tasks.into_iter(), work, finish)
            .map(drop)
    }

    /// Fails if an averaged weight overflowed, which is possible even if the last weights are finite.
    pub fn check_finite(&self) -> Result<()> {
        let is_finite = |run: &RunState| {
            let weight = run.prediction_weights(self.mode);
            let indices = 0..run.weights.as_flat().floats().len();
            run.record.accumulator.is_none()
                || indices.fold(true, |all, index| all & weight(index).is_finite())
        };
        let finite = self.runs.iter().all(is_finite);
        finite.then_some(()).ok_or(Error::Overflow("float64"))
    }

    /// The cached weights for prediction, in the units of X. Without a bias, its entry is zero.
    pub fn prediction_weights(&self) -> Result<&ModelWeights> {
        let compute = || match self.compute_prediction_weights(1.0) {
            // A column of subnormal numbers needs a common factor, which changes no prediction.
            Err(Error::Overflow(_)) => self.compute_prediction_weights(1.0 / u64::MAX as f64),
            result => result,
        };
        let weights = self.prediction_weights.get_or_init(compute);
        weights.as_ref().map_err(Error::clone)
    }

    fn compute_prediction_weights(&self, factor: f64) -> Result<ModelWeights> {
        let selected = Vec::from_iter(
            self.runs
                .iter()
                .map(|run| run.prediction_weights(self.mode)),
        );
        let get_weight = |run: usize, index| selected[run](index) * factor;
        if selected.len() > 1 {
            let shape = (selected.len(), self.feature_count);
            let table = ClassWeights::from_fn(shape, false, get_weight, Weights::from_floats)?;
            if self.transform.is_none() {
                return Ok(ModelWeights::Multiclass(table));
            }
            let flat = try_collect(table.flat.floats().iter().copied(), "the weights")?;
            return self.to_original_units(&ModelWeights::Multiclass(table), flat);
        }
        let layout = &self.runs[0].weights;
        // A single plane gets an entry for the bias, even if it has none.
        let len = get_flat_index(layout, self.feature_count) + 1;
        let indices = 0..len.max(layout.as_flat().floats().len());
        let flat = try_collect(indices.map(|index| get_weight(0, index)), "the weights")?;
        self.to_original_units(layout, flat)
    }
}

/// The index in `ModelWeights::as_flat` of the first plane's weight for `column`.
pub fn get_flat_index(weights: &ModelWeights, column: usize) -> usize {
    match weights {
        ModelWeights::Multiclass(table) => table.flat_index(0, column),
        _ => column,
    }
}
