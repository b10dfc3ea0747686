//! Training, once and on many samples.

use foldhash::HashMap;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::call::{run_detached, run_detached_with_callbacks};
use super::data::Data;
use super::kernel::KernelSpec;
use super::weights::{WeightArray, collect_array, model_to_array};
use crate::holdout::{self, Trials};
use crate::kernel::{FeatureSpace, KernelCache};
use crate::runtime::allocation::{try_filled, try_reserve};
use crate::runtime::{Context, Error, Result};
use crate::train::{DEFAULT_MAX_MISTAKES, Limits, Order, OrderState, Settings, Status};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// A validated `fastptron._rule.Rule`.
#[derive(FromPyObject)]
pub struct Rule<'py> {
    kind: String,
    seed: u64,
    threshold: f64,
    slack: f64,
    /// The kernel and its cache limit in bytes.
    kernel: Option<(KernelSpec, usize)>,
    max_passes: Option<u64>,
    max_mistakes: Option<u64>,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    gain: f64,
    priority: Option<PyReadonlyArray1<'py, f64>>,
    rank: Option<PyReadonlyArray1<'py, u32>>,
    pick: Option<Py<PyAny>>,
}

impl Rule<'_> {
    fn run_with_settings<T: Send>(
        self,
        py: Python,
        data: &Data,
        task: impl FnOnce(Settings, &Context) -> Result<T> + Send,
    ) -> PyResult<T> {
        let rank = self.rank.as_ref().map(|array| array.as_slice());
        let priority = self.priority.as_ref().map(|array| array.as_slice());
        let (rank, priority) = (rank.transpose()?, priority.transpose()?);
        let (seed, gain, first_pass) = (self.seed, self.gain, 0);
        let limits = Limits {
            max_passes: self.max_passes,
            max_mistakes: self.max_mistakes,
            plateau: None,
        };
        run_detached_with_callbacks(py, self.threads, self.progress, |context, raised| {
            let pick = || self.pick.as_ref().expect("a custom order has a callback");
            let callback =
                |state: OrderState| raised.attach(|py| call_custom_order(py, pick(), state));
            let order = match self.kind.as_str() {
                "cyclic" => rank.map_or(Order::Cyclic, Order::Ranked),
                "shuffled" => Order::Shuffled { seed },
                "reshuffled" => Order::Reshuffled { seed, first_pass },
                "uniform" => Order::Uniform { seed },
                "greedy" => Order::Greedy { gain, priority },
                _ => Order::Custom(&callback),
            };
            let mut settings = Settings {
                order,
                threshold: self.threshold,
                slack: self.slack,
                classes: data.classes(),
                limits,
                ..Settings::default()
            };
            let (Some((spec, bytes)), rows) = (self.kernel, data.rows()) else {
                return task(settings, context);
            };
            let space = FeatureSpace::new(spec.into(), rows.has_bias(), &[rows.matrix()], context)?;
            let cache = KernelCache::new(&space, &rows, bytes, context)?;
            settings.kernel = Some(&cache);
            task(settings, context)
        })
    }
}

/// The sample's row indices are passed only in the first call of a run.
fn call_custom_order(py: Python, callback: &Py<PyAny>, state: OrderState) -> PyResult<usize> {
    let (mistakes, get_id) = (state.mistakes, |row| state.rows.id(row) as i64);
    let ids = (0..state.rows.len()).map(get_id);
    let sample = (state.update_count == 0).then(|| collect_array(py, ids));
    let arguments = (
        sample.transpose()?,
        model_to_array(py, &state.weights, state.rows.dim())?,
        collect_array(py, mistakes.iter().map(|&(row, _)| get_id(row)))?,
        collect_array(py, mistakes.iter().map(|&(_, score)| score))?,
        state.update_count,
    );

    callback.call1(py, arguments)?.extract(py)
}

/// The weights, mistakes, passes, status, update counts and trace. A row's update count is its byte
/// plus its entry in the overflow map.
type TrainResult<'py> = (
    Bound<'py, PyAny>,
    u64,
    Option<u64>,
    &'static str,
    (Array<'py, u8>, HashMap<usize, i64>),
    Option<Array<'py, i64>>,
);

#[pyfunction]
pub fn train<'py>(
    py: Python<'py>,
    data: &Data,
    rule: Rule,
    start: Option<WeightArray>,
    traced: bool,
) -> PyResult<TrainResult<'py>> {
    let rows = data.rows();
    let start = start.map(|array| array.to_model(rows.feature_count()));
    let start = start.transpose()?;
    let mut counts = try_filled(0u8, rows.len(), "the update counts")?;
    let mut overflow_counts = HashMap::default();
    let mut trace = traced.then(Vec::new);
    let mut record_update = |id: usize| {
        counts[id] = counts[id].wrapping_add(1);
        if counts[id] == 0 {
            *overflow_counts.entry(id).or_default() += 256;
        }
        if let Some(trace) = &mut trace {
            if trace.len() as u64 == DEFAULT_MAX_MISTAKES {
                return Err(Error::Invalid(format!(
                    "a trace holds at most {DEFAULT_MAX_MISTAKES} updates; lower max_mistakes or pass trace=False"
                )));
            }
            try_reserve(trace, 1, "the trace")?;
            trace.push(id as i64);
        }
        Ok(())
    };
    let (run, weights) = rule.run_with_settings(py, data, |settings, context| {
        let start = start.map_or_else(|| settings.create_zero_model(&rows), Ok)?;
        crate::train::train(&rows, start, &settings, &mut record_update, context)
    })?;
    Ok((
        model_to_array(py, &weights, rows.dim())?,
        run.mistakes,
        run.passes,
        run.status.as_str(),
        (PyArray1::from_vec(py, counts), overflow_counts),
        trace.map(|trace| PyArray1::from_vec(py, trace)),
    ))
}

/// The sample size and count, or an array of shape (count, size).
#[derive(FromPyObject)]
pub enum SampleSpec<'py> {
    Random(usize, usize),
    Explicit(PyReadonlyArray2<'py, u32>),
}

fn run_on_samples<T: Send>(
    py: Python,
    data: &Data,
    rule: Rule,
    samples: SampleSpec,
    task: fn(&Trials, &Context) -> Result<T>,
) -> PyResult<T> {
    let (shape, explicit) = match &samples {
        &SampleSpec::Random(size, count) => ((count, size), None),
        SampleSpec::Explicit(array) => (array.as_array().dim(), Some(array.as_slice()?)),
    };
    let seed = rule.seed;
    rule.run_with_settings(py, data, |settings, context| {
        let trials = Trials {
            rows: data.rows(),
            settings,
            trial_count: shape.0,
            sample_size: shape.1,
            explicit,
            seed,
            thread_count: settings.kernel.map_or(1, |_| context.thread_count()),
            progress: Default::default(),
        };
        task(&trials, context)
    })
}

/// A tuple of the worst status, whether each trial converged, and one array per field.
macro_rules! collect_columns {
    ($py:expr, $results:expr, |$trial:ident| $($field:expr),*) => {(
        $results.iter().map(|trial| trial.status).max().map(Status::as_str),
        collect_array($py, $results.iter().map(|trial| trial.status == Status::Converged))?,
        $(collect_array($py, $results.iter().map(|$trial| $field))?),*
    ).into_pyobject($py)};
}

#[pyfunction(name = "holdout")]
pub fn run_holdout<'py>(
    py: Python<'py>,
    data: &Data,
    rule: Rule,
    drawing: SampleSpec,
) -> PyResult<Bound<'py, PyTuple>> {
    let trials = run_on_samples(py, data, rule, drawing, holdout::run_holdout)?;
    collect_columns! { py, trials, |trial| trial.errors as i64, trial.mistakes as i64,
    trial.updated as i64, trial.misclassified as i64 }
}

#[pyfunction]
pub fn ladder<'py>(
    py: Python<'py>,
    data: &Data,
    rule: Rule,
    drawing: SampleSpec,
) -> PyResult<Bound<'py, PyTuple>> {
    let trials = run_on_samples(py, data, rule, drawing, holdout::run_ladder)?;
    collect_columns! { py, trials, |trial| trial.errors as i64, trial.updated as i64,
    trial.mistakes as i64, trial.bound.0, trial.bound.1 }
}

#[pyfunction]
pub fn adversary_priorities<'py>(
    py: Python<'py>,
    data: &Data,
    goal: PyReadonlyArray1<f64>,
    gain: f64,
    threads: Option<usize>,
) -> PyResult<Array<'py, f64>> {
    let separator = goal.as_slice()?;
    let priorities = run_detached(py, threads, None, |context| {
        crate::train::compute_adversary_priorities(&data.rows(), separator, gain, context)
    })?;
    Ok(PyArray1::from_vec(py, priorities))
}

#[pyfunction]
pub fn worst_case<'py>(
    py: Python<'py>,
    data: &Data,
    threshold: f64,
    progress: Option<Py<PyAny>>,
) -> PyResult<Array<'py, i64>> {
    let trace = run_detached(py, Some(1), progress, |context| {
        crate::train::find_worst_case(&data.rows(), threshold, context)
    })?;
    Ok(PyArray1::from_vec(py, trace))
}
