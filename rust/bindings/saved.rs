//! The pickled form of a run. The field names are pickle keys and must not change.

use numpy::PyArray1;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::weights::collect_array;
use crate::estimator::{Pocket, Record, RunState, WeightMode};
use crate::model::{ClassWeights, ModelWeights, Weights};
use crate::runtime::allocation::try_collect;

type Floats<'py> = Bound<'py, PyArray1<f64>>;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct SavedRun<'py> {
    weights: Floats<'py>,
    /// For the joint rule: the class count, and each feature's line in the weight table.
    table: Option<(usize, Bound<'py, PyArray1<u32>>)>,
    time: u64,
    mistakes: u64,
    passes: u64,
    latest_passes: u64,
    converged: bool,
    lag: Option<Floats<'py>>,
    pocket: Option<(Option<Floats<'py>>, u64, u64)>,
}

fn create_corruption_error() -> PyErr {
    PyValueError::new_err("the pickled weights are corrupt")
}

fn copy_to_vec<T: numpy::Element + Copy>(array: Bound<PyArray1<T>>) -> PyResult<Vec<T>> {
    let values = array.readonly();
    Ok(try_collect(
        values.as_slice()?.iter().copied(),
        "the weights",
    )?)
}

fn read_weights(array: Floats) -> PyResult<Weights> {
    let floats = array.readonly();
    match floats.as_slice()? {
        floats if floats.iter().all(|w| w.is_finite()) => Ok(Weights::from_floats(floats)?),
        _ => Err(create_corruption_error()),
    }
}

impl<'py> SavedRun<'py> {
    pub fn new(py: Python<'py>, RunState { weights, record }: &RunState) -> PyResult<Self> {
        let floats = |values: &[f64]| collect_array(py, values.iter().copied());
        let pocket = |pocket: &Pocket| -> PyResult<_> {
            let stored = pocket.stored.as_ref().map(|w| floats(w.floats()));
            Ok((
                stored.transpose()?,
                pocket.record_streak,
                pocket.streak_start,
            ))
        };
        Ok(Self {
            weights: floats(weights.as_flat().floats())?,
            table: match weights {
                ModelWeights::Multiclass(table) => {
                    let lines = collect_array(py, table.lines().iter().copied())?;
                    Some((table.class_count, lines))
                }
                _ => None,
            },
            time: record.time,
            mistakes: record.mistakes,
            passes: record.passes,
            latest_passes: record.last_call_passes,
            converged: record.converged,
            lag: record.accumulator.as_deref().map(floats).transpose()?,
            pocket: record.pocket.as_ref().map(pocket).transpose()?,
        })
    }

    pub fn into_run(
        self,
        feature_count: usize,
        bias: bool,
        mode: WeightMode,
    ) -> PyResult<RunState> {
        let pocket = self.pocket.map(|(stored, record_streak, streak_start)| {
            let stored = stored.map(read_weights).transpose()?;
            PyResult::Ok(Pocket {
                stored,
                record_streak,
                streak_start,
            })
        });
        let record = Record {
            time: self.time,
            mistakes: self.mistakes,
            passes: self.passes,
            last_call_passes: self.latest_passes,
            converged: self.converged,
            accumulator: self.lag.map(copy_to_vec).transpose()?,
            favors_recent: false,
            pocket: pocket.transpose()?,
            history: (mode == WeightMode::Voted).then(Vec::new),
        };
        let flat = read_weights(self.weights)?;
        let weights = match self.table {
            Some((classes, lines)) => {
                ClassWeights::from_parts(classes, feature_count, flat, copy_to_vec(lines)?)
                    .map(ModelWeights::Multiclass)
            }
            None => (flat.floats().len() == feature_count + usize::from(bias))
                .then_some(ModelWeights::Binary(flat)),
        };
        Ok(RunState {
            weights: weights.ok_or_else(create_corruption_error)?,
            record,
        })
    }
}
