"""A cheap test for an RBF hard margin that would take minutes to solve and bound nothing."""

import dataclasses
import math
from typing import Any

import numpy as np

import fastptron
from runner.settings import Settings

_PROBE_ROWS = 2000
_MIN_ROWS = 5000
_MIN_SUPPORT = 100  # a smaller support is fast to solve at any size
_MAX_EXTRAPOLATED_BOUND = 1e6


def applies_to(row_count: int, settings: Settings) -> bool:
    """Whether the hard margin may be skipped. A cap set by the user asks for the full solve."""
    has_cap = settings.max_passes or settings.max_mistakes
    return isinstance(settings.kernel, fastptron.RBF) and row_count > _MIN_ROWS and not has_cap


def find_small_margin(X: Any, y: Any, options: dict[str, Any]) -> fastptron.Margin | None:
    """An undecided `Margin` if that of a random subset is already very small, or else None.

    A subset's margin is an upper bound on that of all rows, and RBF rows all have the same radius.
    With noisy labels the mistake bound grows about as the square of the number of rows.
    """
    rows = np.sort(np.random.default_rng(0).choice(len(y), _PROBE_ROWS, replace=False))
    probe = fastptron.margin(X[rows], y[rows], **options)
    max_bound = max(_PROBE_ROWS, _MAX_EXTRAPOLATED_BOUND * (_PROBE_ROWS / len(y)) ** 2)
    is_cheap = probe.mistake_bound <= max_bound or len(probe.support) < _MIN_SUPPORT
    if is_cheap or probe.status == "inseparable":
        return None
    return dataclasses.replace(
        probe, status="undecided", lower=0.0, mistake_bound=math.inf, support=rows[probe.support]
    )
