"""Encoding of labels as signs or class indices."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron._arrays import reject_masked
from fastptron._ieee import use_ieee_arithmetic


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (math.inf, -math.inf)
    except TypeError:  # pandas.NA has no truth value
        return True


def _create_label_error(labels: NDArray[Any], is_binary: bool = True) -> ValueError:
    """Return the error for a missing label, a single class or, if `is_binary`, a third class."""
    seen: list[Any] = []
    for row, label in enumerate(labels.tolist()):
        if _is_missing(label):
            return ValueError(
                f"y[{row}] is {label!r}, which is not a label; drop or label that row"
            )
        if (is_binary or not seen) and label not in seen:
            seen.append(label)
        if len(seen) > 2:
            return ValueError(
                f"y has more than two labels: {seen[0]!r}, {seen[1]!r} and, at row {row}, "
                f"{label!r}; pass multiclass=True, or y == label for one against the rest"
            )
    remedy = "pass two labels, or +1 or -1 for a single class" if is_binary else "pass two or more"
    return ValueError(f"y has the single label {seen[0]!r}; {remedy}")


def _to_label_array(y: ArrayLike) -> NDArray[Any]:
    labels = y if type(y) is np.ndarray else np.asarray(reject_masked(y, "y"))
    kind = labels.dtype.kind
    if kind in "US" and isinstance(y, list | tuple) and len(set(map(type, y))) > 1:
        labels = np.array(y, dtype=object)  # NumPy would turn 1 and NaN into "1" and "nan"
    if labels.ndim != 1:
        if labels.shape[1:] != (1,):
            raise ValueError(f"y must hold one label for each row, but has shape {labels.shape}")
        labels = labels[:, 0]
    if kind in "cV":
        raise TypeError(f"y must hold labels that can be ordered, not {labels.dtype}")
    return labels


def _has_missing(classes: NDArray[Any]) -> bool:
    return classes.dtype.kind not in "biuU" and any(map(_is_missing, classes.tolist()))


def encode_binary_labels(y: ArrayLike) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the two classes in ascending order, and a mask of the rows of the second."""
    labels = _to_label_array(y)
    if not len(labels):
        return labels, np.zeros(0, bool)
    try:
        equals_first = labels == labels[0, ...]
        second_index = int(equals_first.argmin())
        equals_second = labels == labels[second_index, ...]
    except TypeError:
        raise _create_label_error(labels) from None
    first, second = labels.item(0), labels.item(second_index)
    if not second_index:  # a single label, or a first label that is NaN
        if labels.dtype.kind == "b" or first not in (1, -1):
            raise _create_label_error(labels)
        dtype = np.int64 if labels.dtype.kind == "u" else labels.dtype
        return np.array([-1, 1], dtype), equals_first if first == 1 else ~equals_first
    classes = labels[: second_index + 1 : second_index]
    if np.count_nonzero(equals_first | equals_second) < len(labels) or _has_missing(classes):
        raise _create_label_error(labels)
    try:
        is_ascending = first < second
    except TypeError:
        raise TypeError(f"y's labels {first!r} and {second!r} cannot be ordered") from None
    return (classes.copy(), equals_second) if is_ascending else (classes[::-1].copy(), equals_first)


def encode_multiclass_labels(y: ArrayLike) -> tuple[NDArray[Any], NDArray[np.uint32]]:
    """Return the classes in ascending order, and each row's class index."""
    labels = _to_label_array(y)
    # Sorting Python objects is slow, so only the distinct ones are sorted.
    is_object = labels.dtype.kind == "O"
    classes = np.array([*set(labels.flat)], object) if is_object else np.unique_values(labels)
    if len(classes) == 1 or _has_missing(classes):
        raise _create_label_error(labels, is_binary=False)
    try:
        classes.sort()
    except TypeError as error:
        raise TypeError(f"y's labels cannot be ordered: {error}") from None
    return classes, classes.searchsorted(labels).astype(np.uint32)


@use_ieee_arithmetic
def signs(y: ArrayLike) -> NDArray[np.int64]:
    """Encode two labels as training does: +1 for the greater and -1 for the other.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels, or a single label that is +1 or -1.

    Returns
    -------
    ndarray of int64, shape (n_samples,)
        The sign of each label.

    Raises
    ------
    ValueError
        If a label is missing, or the number of distinct labels is not as above.
    TypeError
        If the labels cannot be ordered.

    Examples
    --------
    >>> from fastptron import signs
    >>> signs(["no", "yes", "no"])
    array([-1,  1, -1])
    """
    return np.where(encode_binary_labels(y)[1], np.int64(1), np.int64(-1))
