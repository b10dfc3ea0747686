//! Prediction with linear models, and the output arrays of every model.

use numpy::PyReadwriteArray1;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::call::run_detached;
use super::data::Matrix;
use super::weights::WeightArray;
use crate::model::{self, BinaryPredictor, ModelWeights, MulticlassPredictor, Predictor};
use crate::runtime::{Context, Result};

pub enum Output<'py> {
    Scores(PyReadwriteArray1<'py, f64>),
    /// Labels of one byte or eight, with the bit patterns of the negative and the positive label.
    Labels8(PyReadwriteArray1<'py, u8>, [u8; 2]),
    Labels64(PyReadwriteArray1<'py, u64>, [u64; 2]),
    /// Each row's class index.
    Classes(PyReadwriteArray1<'py, isize>),
}

// A derived implementation formats an error for each rejected variant, which dominates small calls.
impl<'py> FromPyObject<'_, 'py> for Output<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !object.is_instance_of::<PyTuple>() {
            let scores = object.extract().map(Self::Scores);
            return scores.or_else(|_| object.extract().map(Self::Classes));
        }
        let bytes = object.extract().map(|(out, bits)| Self::Labels8(out, bits));
        let to_labels = |(out, bits)| Self::Labels64(out, bits);
        bytes.or_else(|_| object.extract().map(to_labels))
    }
}

/// Fills an output array with a model's predictions. It does not need the GIL.
type Writer<'a> = Box<dyn FnOnce(&dyn Predictor, &Context) -> Result<()> + Send + 'a>;

/// The last of `weights` is the bias.
#[pyfunction]
pub fn score(
    py: Python,
    matrix: &Matrix,
    weights: WeightArray,
    out: Output,
    threads: Option<usize>,
) -> PyResult<()> {
    let weights = weights.to_model(matrix.view.column_count())?;
    out.write(py, matrix, &weights, threads)
}

impl Output<'_> {
    pub fn create_writer(&mut self) -> PyResult<Writer<'_>> {
        macro_rules! bind {
            ($predict:ident, $out:expr $(, $labels:expr)?) => {{
                let out = $out.as_slice_mut()?;
                Box::new(|predictor, context| model::$predict(predictor, out, $($labels,)? context))
            }};
        }
        Ok(match self {
            Self::Scores(out) => bind!(predict_scores, out),
            Self::Labels8(out, labels) => bind!(predict_labels, out, *labels),
            Self::Labels64(out, labels) => bind!(predict_labels, out, *labels),
            Self::Classes(out) => bind!(predict_classes, out),
        })
    }

    /// Fills the array with the predictions of linear `weights`.
    pub fn write(
        mut self,
        py: Python,
        matrix: &Matrix,
        weights: &ModelWeights,
        threads: Option<usize>,
    ) -> PyResult<()> {
        let (matrix, write) = (&*matrix.view, self.create_writer()?);
        run_detached(py, threads, None, |context| match weights {
            ModelWeights::Binary(weights) => write(&BinaryPredictor { matrix, weights }, context),
            ModelWeights::Multiclass(w) => write(&MulticlassPredictor::new(matrix, w)?, context),
            ModelWeights::Kernel(_) => unreachable!("kernel models use kernel_score"),
        })
    }
}
