"""Lossless conversion of array-likes to arrays that the core reads in place.

A conversion that copies returns a read-only array, so that `is_immutable` recognizes the copy.
"""

import mmap
import numbers
import re
import reprlib
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: An array, nested lists, a table, a SciPy sparse matrix, or a `Prepared`.
type MatrixLike = Any
type Columns = tuple[Hashable, ...] | None

#: float64 represents every integer of smaller magnitude.
_MAX_EXACT_INTEGER = 2**53
#: `dtype.num` of bool, each integer type, float32 and float64.
_READABLE_TYPE_NUMBERS = frozenset(np.dtype(code).num for code in "?bhilqBHILQfd")
#: The Arrow and Polars names of the types that have an identical NumPy dtype.
_PRIMITIVE_TYPE = r"(?i)u?int(8|16|32|64)|float(32|64)?|double|bool(ean)?"


def format_element(name: str, index: Any) -> str:
    """Return the subscript that names an element in an error message, such as ``X[2, 1]``."""
    return f"{name}[{', '.join(str(int(i)) for i in index)}]"


def freeze_array[A: np.ndarray](array: A) -> A:
    """Make a private copy read-only, with the arrays that it is a view of."""
    view: Any = array
    while view is not None:
        view.setflags(write=False)
        view = view.base
    return array


def is_immutable(array: NDArray[Any]) -> bool:
    """Return whether `array` and the owner of its memory are both read-only."""
    while not array.flags.writeable:
        base: Any = array.base
        if not isinstance(base, np.ndarray):
            is_read_only = isinstance(base, bytes | mmap.mmap) and memoryview(base).readonly
            return array.flags.owndata or is_read_only
        array = base
    return False


def reject_masked(values: Any, name: str) -> Any:
    """Raise on a masked entry, whose hidden value `np.asarray` would use. Return `values`."""
    masked = sys.modules.get("numpy.ma")
    if masked is None:
        return values
    if isinstance(values, masked.MaskedArray) and masked.is_masked(values):
        element = format_element(name, np.argwhere(values.mask)[0])
        raise ValueError(f"{element} is masked; drop or fill the masked values")
    if _is_nested_sequence(values) and masked.MaskedArray in set(map(type, values)):
        reject_masked(masked.array(list(values)), name)
    return values


def _is_nested_sequence(values: Any) -> bool:
    """Return whether NumPy converts `values` item by item, rather than as a scalar or a buffer."""
    return isinstance(values, Sequence) and not isinstance(values, (str, memoryview))


def _create_rounding_error(name: str, index: Any, value: Any) -> ValueError:
    return ValueError(
        f"{format_element(name, index)} is {value!r}, which cannot be represented exactly in one "
        f"int64 or float64 array with the other values; convert {name} to float64 first if "
        "rounding is acceptable"
    )


def _convert_objects(objects: NDArray[Any], name: str) -> NDArray[Any]:
    """Convert an object array to integers if every element is one, and otherwise to float64."""
    element_types = set(map(type, objects.flat))
    for element_type in element_types:
        if issubclass(element_type, np.bool_ | numbers.Real):
            continue
        # Decimal is a Number that is neither Real nor Complex.
        is_number = issubclass(element_type, numbers.Number)
        if not is_number or issubclass(element_type, numbers.Complex):
            index, value = next(p for p in np.ndenumerate(objects) if type(p[1]) is element_type)
            is_vector = element_type in (list, np.ndarray)
            hint = "; np.stack joins a column of vectors" if is_vector else ""
            element = format_element(name, index)
            raise TypeError(f"{element} is {reprlib.repr(value)}, not a real number{hint}")
    # A NumPy integer is rounded before it is compared with a float, and a Python int is not.
    if any(issubclass(element_type, np.generic) for element_type in element_types):
        to_python = np.frompyfunc(lambda x: x.item() if isinstance(x, np.generic) else x, 1, 1)
        objects = np.asarray(to_python(objects))
    dtype: type = np.float64
    if objects.size and all(issubclass(t, numbers.Integral | np.bool_) for t in element_types):
        dtype = np.uint64 if objects.min() >= 0 and objects.max() >= 2**63 else np.int64
    try:
        array: NDArray[Any] = objects.astype(dtype)
    except OverflowError:
        index = np.unravel_index(np.abs(objects).argmax(), objects.shape)
        raise _create_rounding_error(name, index, objects[index]) from None
    _reject_rounding(array.astype(object), objects, name)
    return array


def _reject_rounding(converted: NDArray[Any], original: NDArray[Any], name: str) -> None:
    """Raise if a conversion changed any value. NaN is left for the core to report."""
    changed = (converted != original) & (converted == converted)
    if changed.any():
        index = tuple(np.argwhere(changed)[0])
        raise _create_rounding_error(name, index, original[index])


def _may_have_rounded(array: NDArray[Any]) -> bool:
    """Return whether a float array has a value large enough to be a rounded integer."""
    if array.dtype.kind != "f" or not array.size:
        return False
    return not float(np.abs(array).max()) < _MAX_EXACT_INTEGER


def concatenate_columns(
    columns: Sequence[NDArray[Any]], name: str, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Concatenate vectors of mixed dtypes, losslessly, into a column-major array of `shape`."""
    array = np.concatenate(columns).reshape(shape, order="F")
    if array.dtype.kind != "f":
        return array
    if any(c.dtype.kind in "iu" and _may_have_rounded(c.astype(float)) for c in columns):
        objects = np.concatenate(columns, dtype=object).reshape(shape, order="F")
        return _convert_objects(objects, name)
    # NumPy promotes uint64 with a signed integer type to float64.
    return array if any(c.dtype.kind == "f" for c in columns) else array.astype(np.int64)


def _convert_columns(named_columns: Iterable[tuple[Any, Any]], name: str) -> NDArray[Any]:
    columns = []
    for label, column in named_columns:
        columns.append(to_numeric_array(column, f"{name}[{label!r}]"))
        if columns[-1].ndim != 1:
            raise TypeError(
                f"{name}[{label!r}] has several values in each row; np.stack joins a column of "
                "vectors"
            )
    return freeze_array(concatenate_columns(columns, name, (len(columns[0]), len(columns))))


def _convert_sequence(values: Sequence[Any], name: str) -> NDArray[Any]:
    """Convert nested sequences, to an object array if NumPy's inferred dtype may be lossy."""
    try:
        array = np.array(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    row_kinds = {row.dtype.kind for row in values if isinstance(row, np.ndarray)}
    if array.dtype.kind in "US" or _may_have_rounded(array) or row_kinds >= {"i", "u"}:
        return np.array(values, dtype=object)
    return freeze_array(array)


def get_column_names(table: Any) -> Columns:
    """Return the column names of a pandas, Polars or Arrow table, or None for an array."""
    if type(table) in (np.ndarray, list):
        return None
    names = (
        table.column_names if hasattr(table, "column_names") else getattr(table, "columns", None)
    )
    return None if names is None else tuple(names.tolist() if hasattr(names, "tolist") else names)


def _convert_table(table: Any, names: tuple[Hashable, ...], name: str) -> NDArray[Any]:
    """Convert an Arrow or Polars table, whose own conversion casts mixed columns to one type."""
    is_arrow = hasattr(table.schema, "types")
    types = set(table.schema.types if is_arrow else table.schema.values())
    if len(types) == 1 and re.fullmatch(_PRIMITIVE_TYPE, str(*types)):
        return np.asarray(table)
    columns = table.columns if is_arrow else (table[label] for label in names)
    return _convert_columns(zip(names, columns, strict=True), name)


def _convert_container(values: Any, name: str) -> NDArray[Any]:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(values, pandas.DataFrame):
        dtypes = set(values.dtypes)
        if len(dtypes) <= 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
            return np.asarray(values)
        return _convert_columns(values.items(), name)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        is_half_precision = values.is_floating_point() and values.element_size() < 4
        return np.asarray(values.detach().float() if is_half_precision else values.detach())
    if _is_nested_sequence(reject_masked(values, name)):
        return _convert_sequence(values, name)
    is_table = hasattr(values, "__array__") and hasattr(values, "schema")
    if is_table and (names := get_column_names(values)):
        return _convert_table(values, names, name)
    return np.asarray(values)


def _convert_dtype(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Copy an array that the core cannot read in place to one that it can."""
    dtype = array.dtype
    if dtype.kind == "O":
        return _convert_objects(array, name)
    if dtype.isbuiltin == 2 and np.can_cast(dtype, np.float32):  # such as bfloat16
        return array.astype(np.float32)
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        with np.errstate(over="ignore", under="ignore"):
            converted = array.astype(np.float32 if dtype.itemsize < 4 else np.float64)
        _reject_rounding(converted, array, name)
        return converted
    return array.astype(dtype.newbyteorder("="))


def to_numeric_array(values: Any, name: str) -> NDArray[Any]:
    """Return `values` as an aligned, native-endian array of bool, integers, float32 or float64."""
    array = values if type(values) is np.ndarray else _convert_container(values, name)
    dtype = array.dtype
    if dtype.num in _READABLE_TYPE_NUMBERS and dtype.isnative and array.flags.aligned:
        return array
    return freeze_array(_convert_dtype(array, name))


def to_finite_array(values: Any, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return `values` as a numeric array, which must be finite and have this `shape`."""
    array = to_numeric_array(values, name)
    if array.shape != shape:
        count = " x ".join(map(str, shape))
        raise ValueError(f"{name} must hold {count} numbers, but has shape {array.shape}")
    if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        index = tuple(np.argwhere(~np.isfinite(array))[0])
        raise ValueError(f"{format_element(name, index)} is {array[index]}, but must be finite")
    return array


def to_float64(array: NDArray[Any], name: str) -> NDArray[np.float64]:
    """Return a numeric array as contiguous float64, raising if an integer would be rounded."""
    floats = np.ascontiguousarray(array, np.float64)
    if array.dtype.kind in "iu" and _may_have_rounded(floats):
        _reject_rounding(floats.astype(object), array.astype(object), name)
    return floats
