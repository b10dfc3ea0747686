"""The automatic kernel parameter gamma: the power of two nearest 1/(features · variance of X)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_ENTRIES = 1 << 20


def select_evenly(rows: NDArray[Any], entries_per_row: float) -> NDArray[Any]:
    """An evenly spaced subset of `rows` that is small enough to copy."""
    return rows[:: math.ceil(len(rows) * (entries_per_row + 1) / _MAX_ENTRIES)]


def estimate_log2_gamma(X: Any, width: int, clip: float = math.inf) -> int:
    """The exponent of gamma for X, zero-padded to `width` columns and clipped to ±`clip`."""
    values = np.clip(X.ravel() if isinstance(X, np.ndarray) else X.data, -clip, clip)
    magnitude = float(np.abs(values).max(initial=0)) or 1.0  # divided out to avoid overflow
    values, cell_count = values / magnitude, X.shape[0] * width
    mean = values.sum() / cell_count
    squares = np.square(values - mean).sum() + (cell_count - len(values)) * mean**2
    return -round(math.log2(squares / X.shape[0]) + 2 * math.log2(magnitude)) if squares else 0


def to_gamma(exponent: int) -> float:
    return 2.0 ** min(max(exponent, -1000), 1000)
