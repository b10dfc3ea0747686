//! Argument and result conversions shared by both estimators.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run_detached;
use super::data::ValidatedMatrix;
use super::weights::collect_array;
use crate::estimator::{Examples, Labels, Schedule};
use crate::model::VotedUpdate;
use crate::runtime::{Context, Result};
use crate::train::Plateau;

/// `fastptron._estimator_input.Labels`: class indices, sample weights and class weights.
#[derive(FromPyObject)]
pub struct PyLabels<'py>(
    PyReadonlyArray1<'py, u32>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<PyReadonlyArray1<'py, f64>>,
);

impl PyLabels<'_> {
    /// Borrows the arrays, which must describe `row_count` rows.
    pub fn to_labels(&self, row_count: usize) -> PyResult<Labels<'_>> {
        let classes = self.0.as_slice()?;
        if classes.len() != row_count {
            let text = format!("X has {row_count} rows but y has {} labels", classes.len());
            return Err(PyValueError::new_err(text));
        }
        Ok(Labels {
            classes,
            sample_weights: self.1.as_ref().map(|w| w.as_slice()).transpose()?,
            class_weights: self.2.as_ref().map(|w| w.as_slice()).transpose()?,
        })
    }
}

/// `fastptron._estimator_input.Examples`.
#[derive(FromPyObject)]
pub struct PyExamples<'py>(Bound<'py, ValidatedMatrix>, PyLabels<'py>);

impl PyExamples<'_> {
    pub fn column_count(&self) -> usize {
        self.0.get().view().column_count()
    }

    /// Calls `work` with the examples, without the GIL.
    pub fn run<T: Send>(
        &self,
        threads: Option<usize>,
        work: impl FnOnce(&Examples, &Context) -> Result<T> + Send,
    ) -> PyResult<T> {
        let examples = Examples {
            matrix: self.0.get().view(),
            row_norms: &self.0.get().row_norms,
            labels: self.1.to_labels(self.0.get().view().row_count())?,
        };
        run_detached(self.0.py(), threads, None, |context| {
            work(&examples, context)
        })
    }
}

#[pyfunction]
pub fn estimate_spread(examples: PyExamples) -> PyResult<f64> {
    examples.run(Some(1), |examples, _| examples.estimate_spread())
}

#[pyfunction]
pub fn compute_moments(examples: PyExamples, threads: Option<usize>) -> PyResult<(f64, f64)> {
    examples.run(threads, |examples, context| {
        examples.compute_moments(context)
    })
}

/// `fastptron._schedule.Schedule`.
#[derive(FromPyObject)]
pub struct PySchedule {
    threshold: f64,
    passes: u64,
    seed: Option<u64>,
    stops_on_mistake_plateau: bool,
    loss_plateau: Option<(f64, u64)>,
    min_adaptive_passes: Option<usize>,
}

impl From<PySchedule> for Schedule {
    fn from(schedule: PySchedule) -> Self {
        let by_loss = schedule
            .loss_plateau
            .map(|(tol, pass_count)| Plateau::on_loss(tol, pass_count));
        Self {
            is_fit: true,
            passes: schedule.passes,
            plateau: by_loss.or(schedule.stops_on_mistake_plateau.then(Plateau::on_mistakes)),
            min_adaptive_passes: schedule.min_adaptive_passes,
            seed: schedule.seed,
            threshold: schedule.threshold,
        }
    }
}

type Array<'py, T> = Bound<'py, PyArray1<T>>;
/// The row, class, multiplier and time of each update.
pub type History<'py> = (
    Array<'py, u32>,
    Array<'py, u32>,
    Array<'py, f64>,
    Array<'py, u64>,
);

pub fn to_history_arrays<'py>(py: Python<'py>, moves: &[VotedUpdate]) -> PyResult<History<'py>> {
    Ok((
        collect_array(py, moves.iter().map(|update| update.row))?,
        collect_array(py, moves.iter().map(|update| update.class))?,
        collect_array(py, moves.iter().map(|update| update.step))?,
        collect_array(py, moves.iter().map(|update| update.time))?,
    ))
}
