//! The PyO3 bindings: they convert arguments, call the core and map its errors to exceptions.

mod call;
mod contest;
mod data;
mod examples;
mod fit;
mod geometry;
mod kernel;
mod normalization;
mod predict;
mod saved;
mod train;
mod weights;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    crate::runtime::simd::list_instruction_sets().collect()
}

#[pyfunction]
fn use_instruction_set(name: &str) -> PyResult<()> {
    let missing = || PyValueError::new_err(format!("this CPU does not support {name}"));
    crate::runtime::simd::select_instruction_set(name)
        .then_some(())
        .ok_or_else(missing)
}

#[pyfunction]
fn standard_arithmetic<'py>(
    function: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    crate::runtime::float_mode::run_in_default_mode(|| function.call(args, Some(kwargs)))
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        call::DuplicateEntries,
        contest::read_integers,
        data::{Data, Matrix, ValidatedMatrix},
        examples::{compute_moments, estimate_spread},
        fit::LinearModel,
        geometry::{
            bound_kernel_scores, mistake_bound, novikoff_margin, separability, separation,
            svm_margin,
        },
        instruction_sets,
        kernel::{kernel_fit, kernel_score, kernel_votes},
        normalization::{Normalizer, estimate_column_statistics},
        predict::score,
        standard_arithmetic,
        train::{adversary_priorities, ladder, run_holdout, train, worst_case},
        use_instruction_set,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MISTAKE_CAP: u64 = crate::train::DEFAULT_MAX_MISTAKES;
}
