//! Column statistics, and the normalized view of a matrix.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::run_detached;
use super::data::{Matrix, ValidatedMatrix};
use super::weights::collect_array;
use crate::data::{self, ColumnStatistics, MIN_RARE_FACTOR, NormalizedMatrix};
use crate::data::{RowNorms, RowSelection, RowTransform};

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// The centers, the scales and the `bias_value` of `rows`, or of all rows, of a validated
/// matrix. A column that is constant in the sample is scanned in all these rows.
#[pyfunction]
#[pyo3(signature = (matrix, rows, sample_size, is_centered, amplifies_rare=false))]
pub fn estimate_column_statistics<'py>(
    py: Python<'py>,
    matrix: &Matrix,
    rows: Option<PyReadonlyArray1<u32>>,
    sample_size: usize,
    is_centered: bool,
    amplifies_rare: bool,
) -> PyResult<(Vector<'py, f64>, Vector<'py, f64>, f64)> {
    let factor = if amplifies_rare { MIN_RARE_FACTOR } else { 1.0 };
    let (matrix, size) = (&*matrix.view, sample_size);
    let rows = match &rows {
        Some(rows) => RowSelection::List(rows.as_slice()?),
        None => RowSelection::Range(0..matrix.row_count()),
    };
    let (RowTransform { center, scale, .. }, bias) = run_detached(py, Some(1), None, |context| {
        let statistics =
            ColumnStatistics::estimate(matrix, rows.clone(), size, is_centered, factor, context)?;
        let mut transform = RowTransform::new(matrix.column_count(), false, 0.0)?;
        transform.update(&statistics, true);
        if sample_size < rows.len() {
            transform.scale_new_columns(matrix, rows, &|_| true, factor, context)?;
        }
        Ok((transform, statistics.bias_value))
    })?;
    Ok((center.into_pyarray(py), scale.into_pyarray(py), bias))
}

/// The core's form of a `Normalization`.
#[pyclass(frozen, module = "fastptron._core")]
pub struct Normalizer(pub Arc<RowTransform>);

#[pymethods]
impl Normalizer {
    #[new]
    pub fn new(
        center: PyReadonlyArray1<f64>,
        scale: PyReadonlyArray1<f64>,
        unit_rows: bool,
        bias_value: f64,
    ) -> PyResult<Self> {
        let mut transform = RowTransform::new(center.len(), unit_rows, bias_value)?;
        for (j, (&center, &scale)) in center.as_slice()?.iter().zip(scale.as_slice()?).enumerate() {
            if center != 0.0 || scale.is_finite() {
                transform.set_column(j, center, scale);
            }
        }
        Ok(Self(transform.into()))
    }

    /// Calls `function` on the normalized rows, read in place. Returns its result, and if
    /// `records_factors`, the magnitudes of `NormalizedMatrix::factors`.
    fn apply<'py>(
        &self,
        matrix: Bound<'py, Matrix>,
        function: Bound<'py, PyAny>,
        records_factors: bool,
    ) -> PyResult<(Bound<'py, PyAny>, Vector<'py, f64>)> {
        let view = self.borrow_view(matrix.get())?;
        let view = if records_factors {
            view.with_factors()?
        } else {
            view
        };
        let factors = view.factors.clone();
        let result = function.call1((Matrix::derive(&matrix, Box::new(view)),))?;
        let factors = factors
            .iter()
            .map(|bits| f64::from_bits(bits.load(Relaxed)).abs());
        Ok((result, collect_array(matrix.py(), factors)?))
    }

    /// See `NormalizedMatrix::prepare`.
    fn prepare(
        &self,
        py: Python,
        scan: &ValidatedMatrix,
        bias: bool,
        threads: Option<usize>,
    ) -> PyResult<ValidatedMatrix> {
        let view = self.borrow_view(scan.matrix.get())?;
        let (view, row_norms) =
            run_detached(py, threads, None, |context| view.prepare(bias, context))?;
        let matrix = Py::new(py, Matrix::derive(scan.matrix.bind(py), view))?;
        Ok(ValidatedMatrix { matrix, row_norms })
    }

    /// Validates `matrix` and returns its normalized rows: a flat array, or for a sparse matrix the
    /// values, the column indices and the row offsets.
    fn copy_rows<'py>(
        &self,
        py: Python<'py>,
        matrix: &Matrix,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (view, source) = (self.borrow_view(matrix)?, &*matrix.view);
        run_detached(py, threads, None, |context| {
            RowNorms::new(source, false, context)
        })?;
        if source.layout() != data::Layout::Sparse {
            let values = run_detached(py, threads, None, |context| view.copy_dense(context))?;
            return Ok(values.into_pyarray(py).into_any());
        }
        let copy = run_detached(py, threads, None, |context| view.copy_sparse(context))?;
        let values = copy.values.into_owned().into_pyarray(py);
        let indices = copy.indices.into_owned().into_pyarray(py);
        let starts = copy.starts.into_owned().into_pyarray(py);
        Ok((values, indices, starts).into_pyobject(py)?.into_any())
    }

    /// Converts the columns of `weights`, with the bias last, in place. Returns their biases.
    fn to_original_units(&self, mut weights: PyReadwriteArray2<f64>) -> PyResult<Vec<f64>> {
        let count = weights.shape()[1];
        Ok((self.0).to_original_units(weights.as_slice_mut()?, count, |j| j * count))
    }
}

impl Normalizer {
    /// The caller must keep `matrix` alive for as long as the view, as `Matrix::derive` does.
    fn borrow_view(&self, matrix: &Matrix) -> PyResult<NormalizedMatrix<'static>> {
        let (actual, expected) = (matrix.view.column_count(), self.0.center.len());
        if actual != expected {
            let message = format!("X has {actual} features, but the weights have {expected}");
            return Err(PyValueError::new_err(message));
        }
        // SAFETY: `Matrix` is frozen, and outlives the view.
        let source = unsafe { &*std::ptr::from_ref::<dyn data::Matrix>(&*matrix.view) };
        Ok(NormalizedMatrix::new(source, self.0.clone()))
    }
}
