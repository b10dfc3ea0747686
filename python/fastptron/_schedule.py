"""The default threshold, order and number of passes of a fit."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastptron import _core
from fastptron._estimator_data import TrainingSet
from fastptron._estimator_input import Examples
from fastptron._kernels import Kernel
from fastptron._matrix import scan_matrix

#: The pass limit of a fit without `max_iter`.
MAX_PASSES = 1000
#: A default block-shuffled fit ends with the pass in which it reaches this many updates per weight.
UPDATES_PER_WEIGHT = 64
#: The maximum entries of a set that is tested for separability, and the rows presented to it.
_TINY_ENTRIES, _TINY_WORK = 256, 40_000


class Schedule(NamedTuple):
    threshold: float
    passes: int
    #: If set, the rows are reshuffled for each pass.
    seed: int | None
    stops_on_mistake_plateau: bool = False
    #: `tol` and `n_iter_no_change`.
    loss_plateau: tuple[float, int] | None = None
    #: If set, blocks of rows are shuffled, and the pass that reaches this many updates is the last.
    block_update_limit: int | None = None
    #: If set, the threshold may double, and a plateau after this many passes ends the fit.
    min_adaptive_passes: int | None = None


def choose_threshold(examples: Examples) -> float:
    """Return twice the typical change in a score per update, for rows in their original units."""
    threshold = 2 * _core.estimate_spread(examples)
    return threshold if threshold < math.inf else 0.0


def choose_unit_threshold(data: TrainingSet, row_count: int) -> float:
    """Return a threshold for unit rows: 1 to 2 mean weights, and more with few rows per weight."""
    rows_per_weight = row_count / data.weight_count
    return data.mean_weight * min(2, max(1, 2.5 / math.sqrt(math.sqrt(rows_per_weight))))


def choose_passes(data: TrainingSet, is_blocked: bool) -> int:
    """Return 16 passes for 100 rows and 10 for 1,000, or 1.5 times that for over two classes."""
    passes: int = max(5, round((60 if data.class_count > 2 else 40) / data.row_count**0.2))
    return max(4, passes // 2) if is_blocked else passes


def plan_adaptive_fit(data: TrainingSet, seed: int | None) -> Schedule:
    """Return the default for unit rows: 8 to 12 passes, or to 48 for over two classes.

    There are fewer above 1,000 rows, and with many rows per weight.
    """
    divisor = math.sqrt(math.sqrt(max(1, data.row_count / 1000)))
    max_passes, rows_per_weight = (48, 1500) if data.class_count > 2 else (12, 600)
    passes = math.ceil(max_passes / divisor)
    passes = min(passes, max(2, math.ceil(rows_per_weight * data.weight_count / data.row_count)))
    return Schedule(data.mean_weight / 2, passes, seed, min_adaptive_passes=round(8 / divisor))


def is_block_shuffle_faster(data: TrainingSet) -> bool:
    """Return whether X is large and mostly nonzero. The layout does not matter."""
    is_large = data.row_count >= 1 << 15 or data.row_count * data.feature_count > 1 << 21
    return is_large and (
        data.feature_count <= 128 or 16 * data.mean_nonzero_count >= data.feature_count
    )


def plan_separation(data: TrainingSet, seed: int | None) -> Schedule | None:
    """For a tiny separable set, return enough passes without a threshold to separate it."""
    if data.row_count * data.feature_count > _TINY_ENTRIES:
        return None
    scan, classes = data.scan, data.labels.classes
    if (active := data.active_rows) is not None:
        scan, classes = scan_matrix(data.rows[active], data.bias, 1), classes[active]
    if data.class_count > 2:
        problem = _core.Data.with_classes(scan, classes, data.class_count)
    else:
        problem = _core.Data(scan, classes.astype(np.uint8))
    is_separable = _core.separability(problem, (None, 0, 0.0, 1, None)) == "separable"
    return Schedule(0.0, _TINY_WORK // data.row_count, seed) if is_separable else None


def choose_kernel_threshold(data: TrainingSet, kernel: Kernel, squared_norm: float) -> float:
    """Return 0.9 times the mean weight times k(x, x), for a row with this `squared_norm`.

    With a factor of 1, an isolated row would tie with the threshold after one update, and ties need
    slow exact arithmetic.
    """
    diagonal = min(kernel.diagonal(Fraction(min(squared_norm, 1e300))), Fraction(1e290))
    return 0.9 * data.mean_weight * float(diagonal)


def choose_kernel_passes(data: TrainingSet) -> int:
    """Return 15 passes for 100 rows, 8 for 10,000 and 5 for 100,000."""
    passes: int = max(4, round(30 / data.row_count**0.15))
    return passes
