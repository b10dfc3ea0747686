"""Cover's function counting theorem (1965): how often random labels are linearly separable."""

from typing import Any

import numpy as np

#: A probability from which separability alone is weak evidence, and the summary says so.
NOTABLE_PROBABILITY = 0.05


def compute_cover_probability(row_count: int, dimension: int) -> float:
    """The fraction of labellings of points in general position that a homogeneous plane separates.

    >>> round(compute_cover_probability(4, 3), 12)
    0.875
    """
    from scipy.special import bdtr

    return float(bdtr(min(dimension, row_count) - 1, row_count - 1, 0.5)) if dimension else 0.0


def count_nonzero_columns(X: Any) -> int:
    """The number of columns of X, dense or CSR, that have a nonzero entry."""
    return int(
        np.count_nonzero(X.any(axis=0) if isinstance(X, np.ndarray) else np.bincount(X.indices))
    )
