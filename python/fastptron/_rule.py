"""Validation of the training options and the order, in the form that the core reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastptron._arrays import to_finite_array, to_float64, to_numeric_array
from fastptron._matrix import Prepared
from fastptron._options import Progress, check_integer, check_progress, check_real
from fastptron._orders import ORDERS, Greedy, Order, State
from fastptron._problem import Problem
from fastptron._stopping import Status


class Rule(NamedTuple):
    """The validated options of a run. The core reads the fields by name."""

    kind: str
    seed: int
    threshold: float
    slack: float
    kernel: tuple[tuple[int, float, float], int] | None
    max_passes: int | None
    max_mistakes: int | None
    threads: int | None
    progress: Progress | None
    gain: float = 0.0
    priority: NDArray[np.float64] | None = None
    rank: NDArray[np.uint32] | None = None
    pick: Callable[..., int] | None = None

    @property
    def is_capped(self) -> bool:
        return self.max_passes is not None or self.max_mistakes is not None


def make_rule(
    problem: Problem,
    order: Order,
    seed: int,
    threshold: float,
    max_passes: int | None,
    max_mistakes: int | None,
    progress: Progress | None,
) -> tuple[Rule, Status | None]:
    """Return the rule, and the status to report if the order needs a separator and has none."""
    options = (
        check_integer(seed, "seed", 0, 2**64 - 1),
        check_real(threshold, "threshold", 0),
        problem.slack,
        None if problem.kernel is None else (problem.kernel._formula, problem.cache_bytes),
        None if max_passes is None else check_integer(max_passes, "max_passes", 1),
        None if max_mistakes is None else check_integer(max_mistakes, "max_mistakes"),
        problem.threads,
        check_progress(progress),
    )
    if isinstance(order, str) and order in ORDERS:
        if order == "adversarial":
            # Imported here because no other order needs the margin modules at start-up.
            from fastptron._adversary import create_adversary
            from fastptron._geometry import solve_margin

            margin = solve_margin(problem)
            if margin.status != "separable":
                return Rule("greedy", *options)._replace(max_mistakes=0), margin.status
            if problem.kernel is not None and not margin.representable:
                return Rule("greedy", *options)._replace(max_mistakes=0), "undecided"
            order = create_adversary(problem, margin)
        elif order.endswith("violated"):
            order = Greedy(-1 if order == "most_violated" else 1)
        else:
            return Rule(order, *options), None
    if isinstance(order, Greedy):
        priority = None
        if order.priority is not None:
            priority = to_finite_array(order.priority, "priority", (problem.row_count,))
            priority = to_float64(priority, "priority")
        return Rule("greedy", *options, check_real(order.gain, "gain"), priority), None
    if callable(order):
        return Rule("custom", *options, pick=_wrap_custom_order(order, problem)), None
    return Rule("cyclic", *options, rank=_invert_permutation(order, problem.row_count)), None


def _invert_permutation(order: Any, row_count: int) -> NDArray[np.uint32]:
    """Validate `order` as a permutation of the rows, and return each row's position in it."""
    expected = f"one of {', '.join(ORDERS)}, a Greedy, a permutation of the rows or a function"
    if isinstance(order, str):
        raise ValueError(f"order must be {expected}, not {order!r}")
    if np.ndim(order) != 1:
        raise TypeError(f"order must be {expected}, not {type(order).__name__}")
    rows = to_numeric_array(order, "order")
    if len(rows) != row_count:
        raise ValueError(
            f"order must contain each of the {row_count} rows once, but has {len(rows)} entries"
        )
    if rows.dtype.kind not in "iu":
        raise TypeError(f"order must hold row indices, not {rows.dtype}")
    out_of_range = (rows < 0) | (rows >= row_count)
    if out_of_range.any():
        index = out_of_range.argmax()
        raise ValueError(f"order[{index}] is {rows[index]}, outside the rows 0 to {row_count - 1}")
    positions = np.full(row_count, row_count, np.uint32)
    positions[rows] = np.arange(row_count)
    if positions.max() == row_count:
        missing_row = positions.argmax()
        raise ValueError(f"order must contain each row once, but leaves out row {missing_row}")
    return positions


def _wrap_custom_order(order: Callable[[State], Any], problem: Problem) -> Callable[..., int]:
    """Adapt `order` to the core's callback, which returns an index into `wrong`."""
    X, y = problem.X, problem.data.labels()
    if problem.normalization is not None:
        X = problem.normalization.transform(X, threads=problem.threads)
    elif isinstance(X, list | tuple | Prepared):
        X = problem.matrix.source
    y.flags.writeable = False
    sample = y[:0]

    def select_row(new_sample: Any, vector: Any, wrong: Any, scores: Any, mistakes: int) -> int:
        nonlocal sample
        sample = sample if new_sample is None else new_sample
        sample.flags.writeable = wrong.flags.writeable = False
        weights, bias = problem.split_weights(vector)
        selected = order(State(X, y, sample, wrong, scores, weights, bias, mistakes))
        row = check_integer(selected, "the row that order returns")
        index = int(wrong.searchsorted(row))
        if index == len(wrong) or wrong[index] != row:
            raise ValueError(f"order returned row {row}, which is not one of state.wrong")
        return index

    return select_row
