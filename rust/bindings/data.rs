//! Views of numpy buffers.

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::call::run_detached;

use crate::data::{self, Dense, RowNorms, Rows, Sparse, find_longest_row};
use crate::numeric::BoolByte;
use crate::numeric::hash::extend;
use crate::runtime::allocation::{try_collect, try_filled};

type Array<'py> = Bound<'py, PyUntypedArray>;

/// Evaluates `$body` with `$T` as the element type of the array.
macro_rules! with_element {
    ($array:expr, $T:ident => $body:expr) => {
        with_element!($array, $T => $body; (b'f', 8) f64, (b'f', 4) f32, (b'b', 1) BoolByte,
            (b'i', 1) i8, (b'i', 2) i16, (b'i', 4) i32, (b'i', 8) i64,
            (b'u', 1) u8, (b'u', 2) u16, (b'u', 4) u32, (b'u', 8) u64)
    };
    ($array:expr, $T:ident => $body:expr; $(($kind:literal, $size:literal) $type:ty),*) => {
        match ($array.dtype().kind(), $array.dtype().itemsize()) {
            $(($kind, $size) => {
                type $T = $type;
                $body
            })*
            _ => return Err(unsupported_array_error()),
        }
    };
}

fn unsupported_array_error() -> PyErr {
    PyTypeError::new_err("the array cannot be read in place")
}

/// The first element, the shape and the strides, in elements, of an array that can be read in place.
fn get_buffer_layout<const N: usize>(
    array: &Array,
) -> PyResult<(*const u8, [usize; N], [isize; N])> {
    let shape: [usize; N] = *(array.shape().as_array()).ok_or_else(unsupported_array_error)?;
    let size = array.dtype().itemsize();
    if shape.contains(&0) {
        return Ok((std::ptr::without_provenance(size), shape, [0; N]));
    }
    // SAFETY: the pointer is to a live array object.
    let origin = unsafe { (*array.as_array_ptr()).fields.data }.cast::<u8>();
    // numpy leaves the stride of an axis of length one arbitrary.
    let strides: [isize; N] = std::array::from_fn(|axis| match shape[axis] {
        1 => size as isize,
        _ => array.strides()[axis],
    });
    let mut offsets = strides
        .iter()
        .map(|stride| stride.unsigned_abs())
        .chain([origin.addr()]);
    if array.dtype().is_native_byteorder() == Some(false) || offsets.any(|x| x % size != 0) {
        return Err(unsupported_array_error());
    }
    Ok((origin, shape, strides.map(|stride| stride / size as isize)))
}

/// # Safety
/// The array must hold `T` and outlive the slice.
unsafe fn borrow_slice<T>(array: &Array) -> PyResult<&'static [T]> {
    match get_buffer_layout(array)? {
        // SAFETY: `get_buffer_layout` found `len` aligned, contiguous elements.
        (origin, [len], [1]) | (origin, [len @ 0], _) => unsafe {
            Ok(std::slice::from_raw_parts(origin.cast(), len))
        },
        _ => Err(unsupported_array_error()),
    }
}

/// A contiguous one-dimensional array as a column of a table.
///
/// # Safety
/// The array must outlive the result.
pub unsafe fn borrow_column(array: &Array) -> PyResult<Box<dyn data::Column>> {
    // SAFETY: `T` is the array's element type, and the caller keeps the array alive.
    Ok(with_element!(array, T => Box::new(unsafe { borrow_slice::<T>(array)? })))
}

/// X, read in place.
#[pyclass(frozen, module = "fastptron._core")]
pub struct Matrix {
    pub view: Box<dyn data::Matrix>,
    /// The array or scipy matrix.
    #[pyo3(get)]
    pub source: Py<PyAny>,
    /// The objects that `view` borrows from.
    _owners: Vec<Py<PyAny>>,
}

#[pymethods]
impl Matrix {
    #[new]
    fn dense(array: Array) -> PyResult<Self> {
        let view: Box<dyn data::Matrix> = with_element!(array, T => {
            let (origin, shape, strides) = get_buffer_layout(&array)?;
            // SAFETY: `get_buffer_layout` checked the alignment, and `_owners` keeps the buffer.
            Box::new(unsafe { Dense::<T>::borrowed(origin.cast(), shape, strides) })
        });
        Ok(Self {
            view,
            source: array.clone().into_any().unbind(),
            _owners: vec![array.into_any().unbind()],
        })
    }

    #[staticmethod]
    fn sparse<'py>(
        values: Array<'py>,
        indices: Array<'py>,
        starts: Bound<'py, PyArray1<i64>>,
        columns: usize,
        source: Py<PyAny>,
    ) -> PyResult<Self> {
        let starts = starts.as_untyped().clone();
        if starts.is_empty() {
            return Err(PyValueError::new_err("X.indptr is empty"));
        }
        let view: Box<dyn data::Matrix> = with_element!(values, T => with_element!(
            indices,
            // SAFETY: the types are the arrays' own, and `_owners` keeps the buffers.
            I => Box::new(unsafe {
                Sparse::new(borrow_slice::<T>(&values)?, borrow_slice::<I>(&indices)?, borrow_slice(&starts)?, columns)
            });
            (b'i', 4) i32, (b'i', 8) i64
        ));
        let _owners = Vec::from([values, indices, starts].map(|array| array.into_any().unbind()));
        Ok(Self {
            view,
            source,
            _owners,
        })
    }

    /// A hash of eight rows of a validated X, which shows a change made to whole columns.
    fn fingerprint(&self) -> PyResult<u64> {
        let (n, mut hash) = (self.view.row_count(), 0u64);
        for row in (0..n).step_by(n.div_ceil(8)) {
            self.view.validate(row..row + 1)?;
            let mut add =
                |j, x: f64| hash = hash.wrapping_add(extend(x.to_bits(), (j ^ row) as u64));
            self.view.for_each_entry(row, &mut add);
        }
        Ok(hash)
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.view.row_count(), self.view.column_count())
    }

    #[getter]
    fn is_integer(&self) -> bool {
        self.view.is_integer()
    }
}

impl Matrix {
    /// A `view` that borrows from `parent`, and has the same `source`.
    pub fn derive(parent: &Bound<Self>, view: Box<dyn data::Matrix>) -> Self {
        let source = parent.get().source.clone_ref(parent.py());
        Self {
            view,
            source,
            _owners: vec![parent.clone().into_any().unbind()],
        }
    }
}

/// A validated X, with or without a bias.
#[pyclass(frozen, module = "fastptron._core")]
pub struct ValidatedMatrix {
    #[pyo3(get)]
    pub matrix: Py<Matrix>,
    pub row_norms: RowNorms,
}

#[pymethods]
impl ValidatedMatrix {
    #[new]
    fn new(py: Python, matrix: Py<Matrix>, bias: bool, threads: Option<usize>) -> PyResult<Self> {
        let view = &*matrix.get().view;
        if let Some(axis) = view.info().shape.iter().position(|&len| len == 0) {
            let name = ["rows", "features"][axis];
            return Err(PyValueError::new_err(format!("X has no {name}")));
        }
        let row_norms = run_detached(py, threads, None, |context| {
            RowNorms::new(view, bias, context)
        })?;
        Ok(Self { matrix, row_norms })
    }
}

impl ValidatedMatrix {
    pub fn view(&self) -> &dyn data::Matrix {
        &*self.matrix.get().view
    }
}

/// A population: a validated X and its labels.
#[pyclass(frozen, module = "fastptron._core")]
pub struct Data {
    validated: Py<ValidatedMatrix>,
    /// All +1 if `classes` is set.
    labels: Vec<i8>,
    classes: Option<(Vec<u32>, usize)>,
}

#[pymethods]
impl Data {
    /// `positive` is the bytes of a bool array.
    #[new]
    fn new(validated: Py<ValidatedMatrix>, positive: PyReadonlyArray1<u8>) -> PyResult<Self> {
        let to_sign = |&flag: &u8| if flag != 0 { 1 } else { -1 };
        let labels = try_collect(positive.as_slice()?.iter().map(to_sign), "the labels")?;
        Self::from_labels(validated, labels, None)
    }

    /// Each of `class_indices` is below `count`.
    #[staticmethod]
    fn with_classes(
        validated: Py<ValidatedMatrix>,
        class_indices: PyReadonlyArray1<u32>,
        count: usize,
    ) -> PyResult<Self> {
        let class_indices = try_collect(class_indices.as_slice()?.iter().copied(), "the labels")?;
        let labels = try_filled(1, class_indices.len(), "the labels")?;
        Self::from_labels(validated, labels, Some((class_indices, count)))
    }

    #[getter]
    fn matrix(&self) -> &Py<Matrix> {
        &self.validated.get().matrix
    }

    /// Each row's label as +1 or -1, or its class.
    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let label = |row: usize| match &self.classes {
            Some((class_indices, _)) => class_indices[row].into(),
            None => self.labels[row].into(),
        };
        let labels = try_collect((0..self.labels.len()).map(label), "the labels")?;
        Ok(PyArray1::from_vec(py, labels))
    }

    /// The first row of maximum norm, and its |z|² as a hexadecimal significand and an exponent.
    fn longest(&self, py: Python, threads: Option<usize>) -> PyResult<(usize, String, isize)> {
        let (row, square) = run_detached(py, threads, None, |context| {
            find_longest_row(&self.rows(), context)
        })?;
        let significand = format!("{:x}", square.significand());
        Ok((row, significand, square.exponent()))
    }
}

impl Data {
    fn from_labels(
        validated: Py<ValidatedMatrix>,
        labels: Vec<i8>,
        classes: Option<(Vec<u32>, usize)>,
    ) -> PyResult<Self> {
        let (n, count) = (validated.get().view().row_count(), labels.len());
        if n != count {
            let text = format!("X has {n} rows but y has {count} labels");
            return Err(PyValueError::new_err(text));
        }
        Ok(Self {
            validated,
            labels,
            classes,
        })
    }

    pub fn rows(&self) -> Rows<'_> {
        let validated = self.validated.get();
        Rows::new(validated.view(), &validated.row_norms, &self.labels)
    }

    /// Under the joint rule, each row's class and the number of classes.
    pub fn classes(&self) -> Option<(&[u32], usize)> {
        let (class_indices, count) = self.classes.as_ref()?;
        Some((class_indices, *count))
    }
}
