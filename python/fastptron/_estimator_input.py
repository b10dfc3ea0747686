"""Validation of the estimators' arguments: scikit-learn's rules, without its overhead on arrays."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastptron import _core
from fastptron._arrays import MatrixLike, get_column_names, reject_masked, to_numeric_array
from fastptron._matrix import Prepared, check_columns
from fastptron._options import check_bool, check_choice, check_integer, check_positive
from fastptron._sparse import find_sparse_matrix

#: A table with more entries than this is read column by column in `fit`, without a copy.
MAX_CONVERTED_ENTRIES = 1 << 18
#: Parameters of scikit-learn's Perceptron that are not supported, and their alternatives.
_UNSUPPORTED_PARAMETERS = {
    ("penalty", "alpha", "l1_ratio"): "averaging and threshold= regularize, as they do by default",
    ("early_stopping", "validation_fraction"): "the default makes few passes, and max_iter= or "
    "tol= sets another stopping rule",
    ("verbose",): "read n_iter_ and mistakes_ after the fit, or use train(progress=)",
}


def explain_unsupported_parameters[**P](init: Callable[P, None]) -> Callable[P, None]:
    """Make a constructor name the alternative to an unsupported scikit-learn parameter."""

    @wraps(init)
    def call(*args: P.args, **parameters: P.kwargs) -> None:
        for names, alternative in _UNSUPPORTED_PARAMETERS.items():
            for name in parameters.keys() & names:
                raise TypeError(f"Perceptron has no parameter {name!r}: {alternative}")
        init(*args, **parameters)

    return call


class Labels(NamedTuple):
    """Each row's class index, and the update multipliers by row and by class."""

    classes: NDArray[np.uint32]
    sample_weights: NDArray[np.float64] | None
    class_weights: NDArray[np.float64] | None

    @property
    def is_weighted(self) -> bool:
        return self.sample_weights is not None or self.class_weights is not None

    def compute_weights(self, rows: NDArray[Any] | slice = slice(None)) -> NDArray[np.float64]:
        """Return the product of the sample weight and the class weight for each of `rows`."""
        classes = self.classes[rows]
        weights = (
            np.ones(len(classes)) if self.sample_weights is None else self.sample_weights[rows]
        )
        return weights if self.class_weights is None else weights * self.class_weights[classes]


class Examples(NamedTuple):
    """The core's training input: a validated matrix and its labels."""

    scan: _core.ValidatedMatrix
    labels: Labels


def is_data_frame(X: MatrixLike) -> bool:
    return (pandas := sys.modules.get("pandas")) is not None and isinstance(X, pandas.DataFrame)


def check_rows(X: MatrixLike) -> MatrixLike:
    """Return X as an array, a sparse matrix or a `Prepared`, with its dtype and layout.

    An input that scikit-learn rejects too raises scikit-learn's error.
    """
    if isinstance(X, Prepared):
        return X
    if is_data_frame(X) and 0 < X.size <= MAX_CONVERTED_ENTRIES:
        # Inspecting the dtypes takes as long as a small fit. Below 2^53 no integer was rounded.
        array = X.to_numpy()
        if (
            array.dtype in (np.float32, np.float64)
            and -(2**53) < array.min() <= array.max() < 2**53
        ):
            X = array
    if type(X) is not np.ndarray and (sparse := find_sparse_matrix(X)) is not None:
        return sparse
    try:
        array = to_numeric_array(X, "X")
    except TypeError, ValueError:
        check_array(X, dtype=np.float64, input_name="X", ensure_all_finite=False)
        raise
    if array.ndim != 2 or not array.size:
        check_array(array, input_name="X")
    return array


def check_target(y: ArrayLike | None) -> NDArray[Any]:
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU":
        return y
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    y = reject_masked(y, "y")
    if isinstance(dtype := getattr(y, "dtype", None), np.dtype) and dtype.kind in "biu":
        y = np.asarray(y)
        if y.ndim == 1:
            return y
    target: NDArray[Any] = column_or_1d(y, warn=True)
    return target


def find_classes(target: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted distinct labels, of which there must be at least two."""
    if target.dtype == object and set(map(type, target.flat)) == {str}:
        # Sorting Python strings is slow, so only the distinct ones are sorted.
        target = np.array([*set(target.flat)], object)
    elif target.dtype.kind not in "biuU":
        check_array(target, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(target)
    elif target.dtype.kind != "U" and len(target) > 1000:
        extremes = np.array([target.min(), target.max()])
        if int(extremes[1]) - int(extremes[0]) == 1:
            return extremes
    classes = np.unique(target)
    if len(classes) < 2:
        raise ValueError(f"This estimator needs two classes or more, and got {len(classes)} class")
    return classes


def encode_target(target: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.uint32]:
    """Return the index of each label in the sorted `classes`."""
    indices: NDArray[Any]
    # For a few labels, a list search is faster than the NumPy calls below.
    if len(target) * len(classes) <= 64:
        known = classes.tolist()
        found = [known.index(label) for label in target.tolist() if label in known]
        if len(found) == len(target):
            return np.array(found, np.uint32)
    if target.dtype.kind not in "biuf" or classes.dtype.kind not in "biuf":
        index_by_label = {label: index for index, label in enumerate(classes.tolist())}
        indices = np.array([index_by_label.get(label, -1) for label in target.tolist()], np.intp)
        is_unknown = indices < 0
    elif len(classes) == 2:
        indices = target == classes[1]
        is_unknown = indices == (target == classes[0])
    else:
        indices = classes.searchsorted(target)
        is_unknown = classes.take(indices, mode="clip") != target
    if np.count_nonzero(is_unknown):
        row = int(is_unknown.argmax())
        raise ValueError(f"y[{row}] is {target.item(row)!r}, which is not in classes {classes}")
    return np.asarray(indices, np.uint32)


def is_identical(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Return whether two arrays have the same dtype, shape and bytes."""
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def _check_weights(values: ArrayLike, name: str) -> NDArray[np.float64]:
    weights = np.asarray(to_numeric_array(values, name), np.float64, order="C")
    is_invalid = ~((weights >= 0) & (weights < np.inf))
    if is_invalid.any():
        raise ValueError(
            f"{name} must be finite and non-negative, but contains {weights[is_invalid][0]}"
        )
    return weights


def _check_sample_weight(
    sample_weight: ArrayLike | None, row_count: int, learning_rate: float
) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None if learning_rate == 1 else np.full(row_count, learning_rate)
    weights = _check_weights(sample_weight, "sample_weight")
    if weights.shape not in ((), (row_count,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {row_count} rows")
    return np.full(row_count, learning_rate * weights)


def _check_class_weight(
    class_weight: Any, classes: NDArray[Any], target: NDArray[Any]
) -> NDArray[np.float64] | None:
    if class_weight is None:
        return None
    if not isinstance(class_weight, dict) and class_weight != "balanced":
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    # A dict does not depend on the labels, and a chunk of a stream may lack some classes.
    y = classes if isinstance(class_weight, dict) else target
    return _check_weights(compute_class_weight(class_weight, classes=classes, y=y), "class_weight")


def create_labels(
    estimator: Any, target: NDArray[Any], classes: NDArray[Any], sample_weight: ArrayLike | None
) -> Labels:
    """Encode `target`, with the estimator's `class_weight`, and its `eta0` if it has one."""
    learning_rate = check_positive(getattr(estimator, "eta0", 1), "eta0")
    return Labels(
        encode_target(target, classes),
        _check_sample_weight(sample_weight, len(target), learning_rate),
        _check_class_weight(estimator.class_weight, classes, target),
    )


def resolve_seed(estimator: Any) -> int | None:
    """Return the seed of the `reshuffled` order, or None for `shuffle=False`."""
    if not check_bool(estimator.shuffle, "shuffle"):
        return None
    if hasattr(estimator.random_state, "__index__"):
        return check_integer(estimator.random_state, "random_state")
    return int(check_random_state(estimator.random_state).randint(2**31 - 1))


def resolve_normalize(normalize: Any, applies_by_default: bool) -> bool | None:
    """Return whether to normalize, or None if that depends on X."""
    if not isinstance(normalize, str):
        return check_bool(normalize, "normalize")
    check_choice(normalize, "normalize", ("auto",))
    return None if applies_by_default else False


def resolve_thread_count(n_jobs: int | None, rows: MatrixLike) -> int:
    if n_jobs is None:
        # Querying joblib takes longer than a small call does.
        return 1 if rows.shape[0] < 2000 else int(effective_n_jobs(None))
    return int(effective_n_jobs(check_integer(n_jobs, "n_jobs", -(2**31))))


def store_features(estimator: Any, X: MatrixLike, feature_count: int) -> None:
    """Set the number and the names of the features. `feature_names_in_` holds only strings."""
    names = get_column_names(X)
    if names is not None and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_, names = np.array(names, object), None
    else:
        vars(estimator).pop("feature_names_in_", None)
    estimator.n_features_in_, estimator._columns = feature_count, names


def check_features(estimator: Any, X: MatrixLike, rows: MatrixLike) -> None:
    """Raise if the number or the names of the columns of X differ from those of the fit."""
    state = vars(estimator)
    count, expected = state.get("n_features_in_"), state.get("_columns")
    if "feature_names_in_" in state:
        expected = tuple(state["feature_names_in_"])
    names = get_column_names(X)
    if rows.shape[-1] == count and names == expected:
        return
    # scikit-learn's messages and warnings come first, but it knows the names of fewer table types.
    if not isinstance(X, Prepared) and (names is None or hasattr(X, "iloc")):
        validate_data(estimator, X, skip_check_array=True, reset=False)
    check_columns(expected, X)
    if count is not None and rows.shape[-1] != count:
        raise ValueError(
            f"X has {rows.shape[-1]} features, but {type(estimator).__name__} is expecting "
            f"{count} features as input"
        )


def split_format(state: dict[str, Any], name: str, latest: int) -> tuple[int, dict[str, Any]]:
    """Return the format version of a pickled state, which must be supported, and the other keys."""
    state = dict(state)
    if (version := state.pop("_format", None)) not in range(1, latest + 1):
        raise ValueError(
            f"this {name} was saved in format {version}, and fastptron {_core.VERSION} "
            f"reads up to format {latest}; upgrade fastptron"
        )
    return version, state
