//! Weights as numpy arrays of shape (dim,) or (class_count, dim), with any bias last.

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArrayDyn};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::model::{ClassWeights, ModelWeights, Weights};
use crate::runtime::Result;
use crate::runtime::allocation::try_collect;

pub enum WeightArray<'py> {
    Floats(PyReadonlyArrayDyn<'py, f64>),
    Integers(PyReadonlyArrayDyn<'py, i64>),
}

// A derived implementation would build a slow exception for each variant that does not match.
impl<'py> FromPyObject<'_, 'py> for WeightArray<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let floats = object.extract().map(Self::Floats);
        floats.or_else(|_| object.extract().map(Self::Integers))
    }
}

impl WeightArray<'_> {
    pub fn to_model(&self, feature_count: usize) -> PyResult<ModelWeights> {
        match self {
            Self::Floats(array) => read_model(array, feature_count, Weights::from_floats),
            Self::Integers(array) => read_model(array, feature_count, Weights::from_integers),
        }
    }
}

fn read_model<T: numpy::Element + Copy + Default + PartialEq>(
    array: &PyReadonlyArrayDyn<T>,
    feature_count: usize,
    to_weights: fn(&[T]) -> Result<Weights>,
) -> PyResult<ModelWeights> {
    let values = array.as_slice()?;
    let is_valid = |dim| dim == feature_count || dim == feature_count + 1;
    match *array.shape() {
        [dim] if is_valid(dim) => Ok(ModelWeights::Binary(to_weights(values)?)),
        [class_count, dim] if is_valid(dim) => {
            let get_weight =
                |class, j| *values[class * dim..][..dim].get(j).unwrap_or(&T::default());
            let table =
                ClassWeights::from_fn((class_count, feature_count), false, get_weight, to_weights)?;
            Ok(ModelWeights::Multiclass(table))
        }
        ref shape => Err(PyValueError::new_err(format!(
            "the weights have shape {shape:?}, but X has {feature_count} features"
        ))),
    }
}

/// An int64 or float64 array whose last axis has length `dim`. With a kernel, the pair of support
/// indices and coefficients.
pub fn model_to_array<'py>(
    py: Python<'py>,
    weights: &ModelWeights,
    dim: usize,
) -> PyResult<Bound<'py, PyAny>> {
    match weights {
        ModelWeights::Kernel(expansion) => {
            let coefficients = collect_array(py, expansion.coefficients.iter().copied())?;
            let shape = [expansion.support.len(), expansion.output_count];
            let support = collect_array(py, expansion.support.iter().copied())?;
            (support, coefficients.reshape(shape)?).into_bound_py_any(py)
        }
        ModelWeights::Binary(weights) => Ok(match weights.to_integers()? {
            Some(integers) => PyArray1::from_vec(py, integers).into_any(),
            None => collect_array(py, weights.floats().iter().copied().take(dim))?.into_any(),
        }),
        ModelWeights::Multiclass(table) => match table.flat.to_integers()? {
            Some(integers) => to_class_major_array(py, table, &integers, dim),
            None => to_class_major_array(py, table, table.flat.floats(), dim),
        },
    }
}

/// Converts values with the layout of `table` to shape (class_count, `dim`).
fn to_class_major_array<'py, T: numpy::Element + Copy + Default>(
    py: Python<'py>,
    table: &ClassWeights,
    flat: &[T],
    dim: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let values = PyArray1::from_vec(py, table.to_class_major(flat, dim)?);
    Ok(values.reshape([table.class_count, dim])?.into_any())
}

/// Collects `values` with a fallible allocation.
pub fn collect_array<T: numpy::Element>(
    py: Python,
    values: impl ExactSizeIterator<Item = T>,
) -> PyResult<Bound<PyArray1<T>>> {
    Ok(PyArray1::from_vec(py, try_collect(values, "the result")?))
}
