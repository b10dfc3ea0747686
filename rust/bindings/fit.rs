//! The state of `fastptron.Perceptron`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use numpy::prelude::*;
use numpy::{PyArray1, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run_detached;
use super::data::{Matrix, borrow_column};
use super::examples::{History, PyExamples, PyLabels, PySchedule, to_history_arrays};
use super::normalization::Normalizer;
use super::predict::Output;
use super::saved::SavedRun;
use super::weights::{WeightArray, collect_array, model_to_array};
use crate::data::{ColumnStatistics, MIN_RARE_FACTOR, RowSelection};
use crate::estimator::{Model, Record, RowSource, RunState, Schedule, WeightMode, get_flat_index};
use crate::model::ModelWeights::{Binary, Multiclass};
use crate::model::{ClassWeights, Weights};
use crate::runtime::{CallState, Result};

/// In the order of the variants.
const WEIGHT_MODES: [(&str, WeightMode); 5] = [
    ("auto", WeightMode::Auto),
    ("averaged", WeightMode::Averaged),
    ("pocket", WeightMode::Pocket),
    ("last", WeightMode::Last),
    ("voted", WeightMode::Voted),
];

fn parse_weight_mode(name: &str) -> PyResult<WeightMode> {
    let found = WEIGHT_MODES.iter().find(|entry| entry.0 == name);
    let create_error = || PyValueError::new_err(format!("unknown value of weights: {name:?}"));
    Ok(found.ok_or_else(create_error)?.1)
}

/// `fit_intercept`, `weights`, and whether the multiclass rule is joint.
type Config<'a> = (bool, &'a str, bool);
/// The length of a training row, whether a bias is added to it, `weights`, and the runs.
type State<'py> = (usize, (bool, String), Vec<SavedRun<'py>>);
/// The center and the scale of each column, and the bias coordinate or zero.
type Statistics<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>, f64);

/// X as a matrix, or as a non-empty list of contiguous columns of equal length.
#[derive(FromPyObject)]
enum PySource<'py> {
    Matrix(Bound<'py, Matrix>),
    Columns(Vec<Bound<'py, PyUntypedArray>>),
}

/// The lock is never held while waiting for the GIL. Readers use a snapshot.
#[pyclass(frozen, module = "fastptron._core")]
pub struct LinearModel(Mutex<Arc<Model>>);

impl From<Model> for LinearModel {
    fn from(model: Model) -> Self {
        Self(Mutex::new(Arc::new(model)))
    }
}

impl LinearModel {
    fn check_feature_count(&self, actual: usize) -> PyResult<()> {
        let expected = self.feature_count();
        let format = || format!("X has {actual} features, but Perceptron is expecting {expected}");
        (actual == expected).ok_or_else(|| PyValueError::new_err(format()))
    }

    fn lock(&self) -> MutexGuard<'_, Arc<Model>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn model(&self) -> Arc<Model> {
        self.lock().clone()
    }

    fn map_records<T>(&self, field: impl Fn(&Record) -> T) -> Vec<T> {
        let model = self.model();
        model.runs.iter().map(|run| field(&run.record)).collect()
    }
}

#[pymethods]
impl LinearModel {
    /// Starts at zero, or at `start`, which has the finite weights of each run.
    #[new]
    fn new(
        plane_count: usize,
        feature_count: usize,
        config: (bool, String, bool),
        start: Option<Vec<WeightArray>>,
    ) -> PyResult<Self> {
        let (bias, mode, is_joint) = (config.0, parse_weight_mode(&config.1)?, config.2);
        let create_run = |index: usize| {
            let weights = match (&start, is_joint) {
                (Some(start), _) => start[index].to_model(feature_count)?,
                (_, true) => Multiclass(ClassWeights::zeros(plane_count, feature_count, false)?),
                (_, false) => Binary(Weights::zeros(feature_count + usize::from(bias), false)?),
            };
            PyResult::Ok(RunState::new(weights, mode)?)
        };
        let runs = (0..if is_joint { 1 } else { plane_count }).map(create_run);
        Ok(Model::new(runs.collect::<PyResult<_>>()?, feature_count, bias, mode).into())
    }

    fn get_state<'py>(&self, py: Python<'py>) -> PyResult<State<'py>> {
        let model = self.model();
        let runs = model.runs.iter().map(|run| SavedRun::new(py, run));
        let settings = (model.bias, self.config().1.into());
        Ok((
            model.feature_count,
            settings,
            runs.collect::<PyResult<_>>()?,
        ))
    }

    #[staticmethod]
    fn from_state(state: State) -> PyResult<Self> {
        let (feature_count, (bias, mode), saved_runs) = state;
        let mode = parse_weight_mode(&mode)?;
        let restore = |run: SavedRun| run.into_run(feature_count, bias, mode);
        let runs: PyResult<_> = saved_runs.into_iter().map(restore).collect();
        Ok(Model::new(runs?, feature_count, bias, mode).into())
    }

    fn copy(&self) -> PyResult<Self> {
        Ok(self.model().try_clone()?.into())
    }

    /// Trains in place on rows in the units of X, and returns the last threshold. The caller must
    /// own the model exclusively, and discard it after an error.
    fn fit(&self, examples: PyExamples, schedule: PySchedule, threads: usize) -> PyResult<f64> {
        self.check_feature_count(examples.column_count())?;
        examples.run(Some(threads), |examples, context| {
            let mut model = self.lock();
            let model = Arc::make_mut(&mut model);
            let threshold = model.normalize_and_train(examples, schedule.into(), context)?;
            model.check_finite().map(|()| threshold)
        })
    }

    /// The same for a normalized model, with block shuffling.
    fn fit_blocks(
        &self,
        py: Python,
        source: PySource,
        labels: PyLabels,
        schedule: PySchedule,
        update_limit: u64,
        threads: usize,
    ) -> PyResult<()> {
        let columns;
        let (source, shape) = match &source {
            PySource::Matrix(matrix) => {
                let view = &*matrix.get().view;
                (RowSource::Matrix(view), view.info().shape)
            }
            PySource::Columns(arrays) => {
                // SAFETY: `arrays` outlives `columns`.
                let borrowed = arrays.iter().map(|array| unsafe { borrow_column(array) });
                columns = borrowed.collect::<PyResult<Vec<_>>>()?;
                (
                    RowSource::Columns(&columns),
                    [arrays[0].len(), arrays.len()],
                )
            }
        };
        self.check_feature_count(shape[1])?;
        let labels = labels.to_labels(shape[0])?;
        run_detached(py, Some(threads), None, |context| {
            let mut model = self.lock();
            let model = Arc::make_mut(&mut model);
            model.train_in_blocks(&source, labels, schedule.into(), update_limit, context)?;
            model.check_finite()
        })
    }

    /// Makes the model normalize its rows. The weights do not change.
    fn set_normalizer(&self, normalizer: &Normalizer) -> PyResult<()> {
        let transform = normalizer.0.clone();
        self.check_feature_count(transform.center.len() + usize::from(transform.has_bias()))?;
        Arc::make_mut(&mut self.lock()).set_transform(transform);
        Ok(())
    }

    fn get_statistics<'py>(&self, py: Python<'py>) -> PyResult<Option<Statistics<'py>>> {
        let Some(transform) = self.model().transform.clone() else {
            return Ok(None);
        };
        let copy = |values: &[f64]| collect_array(py, values.iter().copied());
        let (center, scale) = (copy(&transform.center)?, copy(&transform.scale)?);
        Ok(Some((center, scale, transform.bias_value)))
    }

    fn shift_averaged_intercepts(&self, offsets: Vec<f64>) {
        Arc::make_mut(&mut self.lock()).shift_averaged_intercepts(&offsets);
    }

    /// Trains atomically on a `chunk` in the units of X: an error leaves the model unchanged.
    /// `sample` is validated rows for new column statistics, and whether they are the first batch.
    fn partial_fit(
        &self,
        chunk: PyExamples,
        schedule: PySchedule,
        threads: usize,
        sample: Option<(Py<Matrix>, bool)>,
    ) -> PyResult<()> {
        let mut schedule = Schedule::from(schedule);
        schedule.is_fit = false;
        self.check_feature_count(chunk.column_count())?;
        chunk.run(Some(threads), |chunk, context| {
            let estimate = |(sample, is_first): (Py<Matrix>, bool)| -> Result<_> {
                let (matrix, bias) = (&*sample.get().view, self.config().0);
                let (rows, size) = (RowSelection::Range(0..matrix.row_count()), usize::MAX);
                ColumnStatistics::estimate(matrix, rows, size, bias, MIN_RARE_FACTOR, context)
                    .map(|statistics| (statistics, is_first))
            };
            let statistics = sample.map(estimate).transpose()?;
            if self.model().can_update_in_place(chunk) {
                let (call_state, mut model) = (CallState::uninterruptible(threads), self.lock());
                let (model, context) = (Arc::make_mut(&mut model), &call_state.context());
                return model.train_on_chunk(chunk, statistics, schedule, context);
            }
            let mut model = self.model().try_clone()?;
            model.train_on_chunk(chunk, statistics, schedule, context)?;
            model.check_finite()?;
            *self.lock() = Arc::new(model);
            Ok(())
        })
    }

    fn score(
        &self,
        py: Python,
        matrix: &Matrix,
        out: Output,
        threads: Option<usize>,
    ) -> PyResult<()> {
        self.check_feature_count(matrix.view.column_count())?;
        out.write(py, matrix, self.model().prediction_weights()?, threads)
    }

    /// The prediction weights without the bias. The first axis is omitted for a single plane.
    fn get_coefficients<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        model_to_array(py, self.model().prediction_weights()?, self.feature_count())
    }

    fn get_intercepts(&self) -> PyResult<Vec<f64>> {
        let model = self.model();
        let weights = model.prediction_weights()?;
        let first = get_flat_index(weights, self.feature_count());
        Ok(weights.as_flat().floats()[first..][..model.plane_count()].to_vec())
    }

    /// For each run, the updates of the last call and the total number of rows presented.
    fn get_histories<'py>(&self, py: Python<'py>) -> PyResult<Vec<(History<'py>, u64)>> {
        let convert = |record: &Record| {
            let moves = record.history.as_deref().unwrap_or_default();
            Ok((to_history_arrays(py, moves)?, record.time))
        };
        self.map_records(convert).into_iter().collect()
    }

    #[getter]
    fn feature_count(&self) -> usize {
        self.model().input_feature_count()
    }

    #[getter]
    fn config(&self) -> Config<'static> {
        let model = self.model();
        let is_joint = matches!(model.runs[0].weights, Multiclass(_));
        let bias = model.bias || (model.transform.as_ref()).is_some_and(|rows| rows.has_bias());
        (bias, WEIGHT_MODES[model.mode as usize].0, is_joint)
    }

    #[getter]
    fn is_normalized(&self) -> bool {
        self.model().transform.is_some()
    }

    #[getter]
    fn converged(&self) -> Vec<bool> {
        self.map_records(|record| record.converged)
    }

    #[getter]
    fn mistakes(&self) -> Vec<u64> {
        self.map_records(|record| record.mistakes)
    }

    #[getter]
    fn last_call_passes(&self) -> Vec<u64> {
        self.map_records(|record| record.last_call_passes)
    }
}
