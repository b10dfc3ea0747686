//! Running the core without the GIL, and turning its errors into exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use pyo3::exceptions::{PyMemoryError, PyOverflowError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::runtime::{CallState, Context, Error, Result};

pyo3::create_exception!(_core, DuplicateEntries, PyValueError);

/// Stores the first exception from a callback or signal handler, to re-raise it unchanged.
#[derive(Default)]
pub struct PendingException(OnceLock<PyErr>);

impl PendingException {
    /// Runs Python code from inside the core.
    pub fn attach<T>(&self, call: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
        let result = Python::try_attach(call).ok_or(Error::Interrupted)?;
        result.map_err(|error| {
            let _ = self.0.set(error);
            Error::Interrupted
        })
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::DuplicateEntries => DuplicateEntries::new_err("X stores an entry twice"),
            Error::Invalid(text) => PyValueError::new_err(text),
            Error::Overflow(kind) => PyOverflowError::new_err(format!(
                "a weight overflowed {kind}; scale X down, as floats"
            )),
            Error::OutOfRange(text) => PyOverflowError::new_err(text),
            Error::OutOfMemory(what) => PyMemoryError::new_err(format!("no memory for {what}")),
            Error::Interrupted => PyRuntimeError::new_err("the interpreter is shutting down"),
        }
    }
}

/// Runs `work` detached from the interpreter, polling for signals and calling `progress`.
pub fn run_detached<T: Send>(
    py: Python,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Context) -> Result<T> + Send,
) -> PyResult<T> {
    run_detached_with_callbacks(py, threads, progress, |context, _| work(context))
}

/// `run_detached` for work that calls back into Python.
pub fn run_detached_with_callbacks<T: Send>(
    py: Python,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Context, &PendingException) -> Result<T> + Send,
) -> PyResult<T> {
    let pending = PendingException::default();
    let hook = |done: u64, total: Option<u64>| {
        let poll = |py: Python| {
            py.check_signals()?;
            let mut calls = progress.iter();
            calls.try_for_each(|progress| progress.call1(py, (done, total)).map(drop))
        };
        pending.attach(poll).is_ok()
    };
    let call_state = CallState::new(threads, &hook);
    let result =
        py.detach(|| catch_unwind(AssertUnwindSafe(|| work(&call_state.context(), &pending))));
    match (pending.0.into_inner(), result) {
        (Some(error), _) => Err(error),
        (None, Ok(result)) => Ok(result?),
        (None, Err(_)) => Err(PyRuntimeError::new_err(
            "internal error: unless an array was modified during the call, this is a bug",
        )),
    }
}
