//! Fitting and predicting with a kernel.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run_detached;
use super::data::ValidatedMatrix;
use super::examples::{History, PyExamples, PySchedule, to_history_arrays};
use super::predict::Output;
use crate::estimator::fit_kernel;
use crate::kernel::{FeatureSpace, Gram, Kernel, Points};
use crate::model::{Expansion, KernelPredictor, VotedPredictor, VotedUpdate};
use crate::runtime::allocation::try_collect;
use crate::runtime::{Context, Result};

/// The validated degree (0 for RBF), gamma and coef0.
#[derive(Clone, Copy, FromPyObject)]
pub struct KernelSpec(u32, f64, f64);

impl From<KernelSpec> for Kernel {
    fn from(KernelSpec(degree, gamma, coef0): KernelSpec) -> Self {
        match degree {
            0 => Self::Rbf { gamma },
            _ => Self::Polynomial {
                degree,
                gamma,
                coef0,
            },
        }
    }
}

/// The kernel, whether it has a bias, the support vectors, the queries and the thread count.
#[derive(FromPyObject)]
pub struct KernelQuery<'py>(
    KernelSpec,
    bool,
    Bound<'py, ValidatedMatrix>,
    Bound<'py, ValidatedMatrix>,
    Option<usize>,
);

impl KernelQuery<'_> {
    /// Runs `task` on the Gram matrix of the support and the queries, without the GIL.
    pub fn run_task(&self, task: impl FnOnce(Gram, &Context) -> Result<()> + Send) -> PyResult<()> {
        let (kernel, bias, support, queries) = (self.0.into(), self.1, self.2.get(), self.3.get());
        let (actual, expected) = (queries.view().column_count(), support.view().column_count());
        if actual != expected {
            let message = format!("X has {actual} features, but the support has {expected}");
            return Err(PyValueError::new_err(message));
        }
        run_detached(self.2.py(), self.4, None, |context| {
            let space =
                FeatureSpace::new(kernel, bias, &[support.view(), queries.view()], context)?;
            let [support, queries] = [support, queries].map(|x| {
                let rows = try_collect(0..x.view().row_count() as u32, "the rows")?;
                let is_integer_valued = x.row_norms.is_integer_valued();
                Points::new(&space, x.view(), rows, is_integer_valued, context)
            });
            let (support, queries) = (&support?, &queries?);
            task(Gram { support, queries }, context)
        })
    }
}

/// `coefficients` has shape (support, outputs).
#[pyfunction]
pub fn kernel_score(
    query: KernelQuery,
    coefficients: PyReadonlyArray2<f64>,
    mut out: Output,
) -> PyResult<()> {
    let expansion = &Expansion {
        output_count: coefficients.shape()[1],
        support: try_collect(0..coefficients.shape()[0] as u32, "the support")?,
        coefficients: try_collect(coefficients.as_slice()?.iter().copied(), "the support")?,
    };
    let write = out.create_writer()?;
    query.run_task(|gram, context| {
        let model = KernelPredictor::new(expansion, gram, None, context)?;
        write(&model, context)
    })
}

type Column<'py, T> = PyReadonlyArray1<'py, T>;

#[pyfunction]
pub fn kernel_votes(
    query: KernelQuery,
    history: (Column<u32>, Column<u32>, Column<f64>, Column<u64>),
    end_time: u64,
    output_count: usize,
    mut out: Output,
) -> PyResult<()> {
    let (rows, classes) = (history.0.as_slice()?, history.1.as_slice()?);
    let (steps, times) = (history.2.as_slice()?, history.3.as_slice()?);
    let get_update = |k: usize| VotedUpdate {
        row: rows[k],
        class: classes[k],
        step: steps[k],
        time: times[k],
    };
    let updates = &try_collect((0..rows.len()).map(get_update), "the updates")?;
    let write = out.create_writer()?;
    query.run_task(|gram, context| {
        let model = VotedPredictor {
            gram,
            updates,
            end_time,
            output_count,
            context,
        };
        write(&model, context)
    })
}

/// Returns the updates, the numbers of rows presented, mistakes and passes, and whether it converged.
#[pyfunction]
pub fn kernel_fit<'py>(
    py: Python<'py>,
    examples: PyExamples,
    classes: usize,
    kernel: (KernelSpec, bool, usize),
    passes: PySchedule,
    threads: Option<usize>,
) -> PyResult<(History<'py>, u64, u64, u64, bool)> {
    let (spec, bias, cache) = kernel;
    let record = examples.run(threads, |examples, context| {
        let space = FeatureSpace::new(spec.into(), bias, &[examples.matrix], context)?;
        fit_kernel(examples, classes, (&space, cache), passes.into(), context)
    })?;
    let history = to_history_arrays(py, &record.history.unwrap_or_default())?;
    let (mistakes, passes) = (record.mistakes, record.passes);
    Ok((history, record.time, mistakes, passes, record.converged))
}
