//! Bindings for margins, separability and separation.

use numpy::{IntoPyArray, PyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use super::call::run_detached;
use super::data::Data;
use super::kernel::{KernelQuery, KernelSpec};
use super::weights::collect_array;
use crate::certify::{Updates, upper_mistake_bound};
use crate::data::LiftedRows;
use crate::kernel::FeatureSpace;
use crate::margin::{self, Effort, Margin, MarginProblem, Separability};
use crate::model::{Expansion, KernelPredictor, Predictor};
use crate::runtime::{Context, Result};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// The bounds on a margin and the vectors that attain them.
#[derive(IntoPyObject)]
pub struct Proofs<'py> {
    status: &'static str,
    lower: f64,
    upper: f64,
    weights: Option<Array<'py, f64>>,
    representable: bool,
    support: Array<'py, i64>,
    rivals: Option<Array<'py, i64>>,
    coefficients: Array<'py, f64>,
    total_shortfall: f64,
}

fn to_proofs<'py>(py: Python<'py>, data: &Data, margin: Margin) -> PyResult<Proofs<'py>> {
    let lifted = LiftedRows::new(&data.rows(), data.classes());
    let support = || (margin.combination.rows.iter()).map(|&i| lifted.locate_vector(i as usize));
    let rivals = |_| collect_array(py, support().map(|(_, _, rival)| rival.unwrap_or(0) as i64));
    Ok(Proofs {
        status: match margin.weights {
            Some(_) => "separable",
            None if margin.upper == 0.0 => "inseparable",
            None => "undecided",
        },
        lower: margin.lower,
        upper: margin.upper,
        weights: margin.weights.map(|weights| weights.into_pyarray(py)),
        representable: margin.representable,
        support: collect_array(py, support().map(|(row, ..)| row as i64))?,
        rivals: data.classes().map(rivals).transpose()?,
        coefficients: margin.combination.coefficients.into_pyarray(py),
        total_shortfall: margin.total_shortfall,
    })
}

/// An upper bound on (radius² + 2·threshold)/margin², and on the mistakes of a run. `updates` is
/// the name that `margin` returned, which pickles store.
#[pyfunction]
pub fn mistake_bound(radius: f64, threshold: f64, margin: f64, updates: &str) -> f64 {
    let updates = match updates {
        "exact" => Updates::Exact,
        "whole" => Updates::IntegerValued,
        _ => Updates::Rounded,
    };
    upper_mistake_bound(radius, threshold, margin, updates)
}

/// The kernel, its memory limit in bytes, the slack, the thread count and the progress callback.
#[derive(FromPyObject)]
pub struct Options(
    Option<KernelSpec>,
    usize,
    f64,
    Option<usize>,
    Option<Py<PyAny>>,
);

/// Runs `task` without the GIL.
fn run_task<T: Send>(
    py: Python,
    data: &Data,
    Options(kernel, memory_limit, slack, threads, progress): Options,
    task: fn(MarginProblem, &Context) -> Result<T>,
) -> PyResult<T> {
    let (rows, classes) = (data.rows(), data.classes());
    run_detached(py, threads, progress, |context| {
        let (bias, matrices) = (rows.has_bias(), &[rows.matrix()]);
        let create_space =
            |spec: KernelSpec| FeatureSpace::new(spec.into(), bias, matrices, context);
        let space = kernel.map(create_space).transpose()?;
        let mut problem = MarginProblem::new(LiftedRows::new(&rows, classes), slack, None);
        (problem.space, problem.memory_limit) = (space.as_ref(), memory_limit);
        task(problem, context)
    })
}

/// Returns the proofs, the radius and the name of the `Updates`.
#[pyfunction(name = "margin")]
pub fn novikoff_margin<'py>(
    py: Python<'py>,
    data: &Data,
    options: Options,
) -> PyResult<(Proofs<'py>, f64, &'static str)> {
    let ((result, (_, radius)), updates) = run_task(py, data, options, |problem, context| {
        Ok((problem.compute_margin(context)?, problem.classify_updates()))
    })?;
    let updates = match updates {
        Updates::Exact => "exact",
        Updates::IntegerValued => "whole",
        Updates::Rounded => "rounded",
    };
    Ok((to_proofs(py, data, result)?, radius, updates))
}

#[pyfunction]
pub fn svm_margin<'py>(py: Python<'py>, data: &Data, options: Options) -> PyResult<Proofs<'py>> {
    let result = run_task(py, data, options, |problem, context| {
        margin::compute_svm_margin(&problem.lifted.rows, context)
    })?;
    to_proofs(py, data, result)
}

#[pyfunction]
pub fn separability(py: Python, data: &Data, options: Options) -> PyResult<&'static str> {
    let (verdict, _) = run_task(py, data, options, |problem, context| {
        problem.decide_separability(Effort::Full, context)
    })?;
    Ok(match verdict {
        Separability::Separable => "separable",
        Separability::Inseparable => "inseparable",
        Separability::TooThin | Separability::Unknown => "undecided",
    })
}

/// Writes the rounded scores of a two-class expansion, and then a bound on the error of each.
#[pyfunction]
pub fn bound_kernel_scores(
    query: KernelQuery,
    coefficients: Vec<f64>,
    mut out: PyReadwriteArray1<f64>,
) -> PyResult<()> {
    let expansion = &Expansion {
        output_count: 1,
        support: (0..coefficients.len() as u32).collect(),
        coefficients,
    };
    let out = out.as_slice_mut()?;
    query.run_task(|gram, context| {
        let model = KernelPredictor::new(expansion, gram, None, context)?;
        let (scores, errors) = out.split_at_mut(gram.queries.len());
        model
            .score_block(0..scores.len(), [scores, errors])
            .map(drop)
    })
}

/// The fields of `margin::Separation`, in order.
type Separation<'py> = (
    Array<'py, i64>,
    Array<'py, f64>,
    Array<'py, bool>,
    Option<Array<'py, bool>>,
);

/// Returns `None` past a limit.
#[pyfunction]
pub fn separation<'py>(
    py: Python<'py>,
    data: &Data,
    options: Options,
) -> PyResult<Option<Separation<'py>>> {
    let result = run_task(py, data, options, |problem, context| {
        margin::compute_separation(problem.lifted, context)
    })?;
    let Some(result) = result else {
        return Ok(None);
    };
    Ok(Some((
        collect_array(py, result.predicted.into_iter().map(i64::from))?,
        result.weights.into_pyarray(py),
        result.infinite.into_pyarray(py),
        result.independent.map(|flags| flags.into_pyarray(py)),
    )))
}
