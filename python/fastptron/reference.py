"""A slow, exact and short perceptron in pure Python: the test oracle for the Rust core.

Integer weights are Python integers. Float weights are floats, so an update rounds as in IEEE
754. A score is a `Fraction`, or with an RBF kernel a symbolic sum of exponentials, so its sign is
exact.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, reduce
from itertools import count, pairwise
from operator import add
from typing import Any, Literal, NamedTuple

from fastptron._exponentials import ExponentialSum
from fastptron._ieee import use_ieee_arithmetic
from fastptron._kernels import RBF, Kernel

Vector = list[Any]
#: Maps (rows, score function, pass index) to the rows to present in that pass.
Presenter = Callable[[Sequence[int], Callable[[int], Any], int], Iterable[int]]
#: Maps a row to the nonzero blocks of its vector z, as (weight vector index, sign) pairs.
Signs = Callable[[int], list[tuple[int, int]]]


class Run(NamedTuple):
    weights: Any
    bias: Any
    mistakes: int
    passes: int | None
    status: str
    trace: list[int]


def apply_rule(
    rows: list[int],
    w: LinearWeights | KernelWeights,
    z: Signs,
    present: Presenter,
    threshold: float = 0,
    slack: float = 0,
    max_passes: int | None = None,
    max_mistakes: int | None = None,
) -> tuple[list[int], int, str]:
    """Update w until a pass makes no update. Return the trace, the pass count and the status."""
    trace: list[int] = []
    updates = dict.fromkeys(rows, 0)

    def compute_score(row: int) -> Any:
        return sum(sign * w.dot(k, row) for k, sign in z(row)) + to_exact(slack) * updates[row]

    for passes in count(1):
        previous_length = len(trace)
        for row in present(rows, compute_score, passes - 1):
            if compute_score(row) <= threshold:
                if len(trace) == max_mistakes:
                    return trace, passes, "limit"
                for k, sign in z(row):
                    w.add(k, sign, row)
                updates[row] += 1
                trace.append(row)
        if len(trace) == previous_length or passes == max_passes:
            break
    return trace, passes, "converged" if len(trace) == previous_length else "limit"


class LinearWeights:
    """A weight vector for each class, over the rows x. Two classes share one."""

    def __init__(self, x: list[Vector], vector_count: int) -> None:
        self.x, self.w = x, [[type(a)(0) for a in x[0]] for _ in range(vector_count)]

    def dot(self, k: int, row: int) -> Any:
        return sum(to_exact(a) * to_exact(b) for a, b in zip(self.w[k], self.x[row], strict=True))

    def add(self, k: int, sign: int, row: int) -> None:
        self.w[k] = [a + sign * b for a, b in zip(self.w[k], self.x[row], strict=True)]
        check_range(self.w[k])


class KernelWeights:
    """With a kernel, each class's weights are a count for each row. A bias adds 1 to the kernel."""

    def __init__(self, x: list[Vector], vector_count: int, kernel: Kernel, bias: bool) -> None:
        self.counts = [Counter[int]() for _ in range(vector_count)]
        self.k = cache(lambda a, b: evaluate_kernel(kernel, x[a], x[b]) + bias)

    def dot(self, k: int, row: int) -> Any:
        return sum(
            coefficient * self.k(other, row) for other, coefficient in self.counts[k].items()
        )

    def add(self, k: int, sign: int, row: int) -> None:
        self.counts[k][row] += sign


def evaluate_kernel(kernel: Kernel, a: Vector, b: Vector) -> Any:
    pairs, gamma = zip(map(to_exact, a), map(to_exact, b), strict=True), Fraction(kernel.gamma)
    if isinstance(kernel, RBF):
        return ExponentialSum({gamma * sum((p - q) ** 2 for p, q in pairs): 1})
    return (gamma * sum(p * q for p, q in pairs) + Fraction(kernel.coef0)) ** kernel.degree


def make_joint_signs(
    w: LinearWeights | KernelWeights, classes: list[int], class_count: int
) -> Signs:
    """Give +1 to the true class and -1 to the best other class. A tie goes to the lowest index."""

    def get_signs(row: int) -> list[tuple[int, int]]:
        others = [k for k in range(class_count) if k != classes[row]]
        return [(classes[row], 1), (max(others, key=lambda k: w.dot(k, row)), -1)]

    return get_signs


def to_exact(number: float) -> int | Fraction:
    return number if isinstance(number, int) else Fraction(number)


def check_range(w: Vector) -> None:
    """Raise if a weight overflows int64 or float64."""
    for a in w:
        if not (-(2**63) <= a < 2**63 if isinstance(a, int) else abs(a) < float("inf")):
            raise OverflowError("a weight overflowed")


def mix(*values: int) -> int:
    """Hash integers as the random orders do, by folding SplitMix64's output function over them.

    Parameters
    ----------
    *values : int
        Nonnegative integers, such as a seed, a pass index and a row index.

    Returns
    -------
    int
        A 64-bit hash.

    Examples
    --------
    >>> from fastptron.reference import mix
    >>> sorted(range(5), key=lambda row: mix(0, row))  # order="shuffled", seed=0
    [2, 0, 3, 1, 4]
    """
    x = 0
    for value in values:
        x = (x + (value + 1) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        x ^= x >> 31
    return x


def make_presenter(order: Any, seed: int, threshold: float) -> tuple[Presenter, bool]:
    """Return the presenter and whether it has passes. If not, it presents one violated row."""

    def sort_by(key: Callable[[int, int], int]) -> tuple[Presenter, bool]:
        return lambda rows, _, pass_index: sorted(rows, key=lambda row: key(row, pass_index)), True

    def select_by(key: Callable[[int, Fraction, int], Any]) -> tuple[Presenter, bool]:
        def present(
            rows: Sequence[int], score: Callable[[int], Fraction], pass_index: int
        ) -> list[int]:
            violated = [(row, s) for row in rows if (s := score(row)) <= threshold]
            return (
                [min((key(row, s, pass_index), row) for row, s in violated)[1]] if violated else []
            )

        return present, False

    if hasattr(order, "gain"):
        gain = Fraction(order.gain)
        priority = (
            None if order.priority is None else [Fraction(p) for p in to_list(order.priority)]
        )
        return select_by(lambda row, s, _: -(gain * s + (priority[row] if priority else 0)))
    if not isinstance(order, str):
        rank = {row: position for position, row in enumerate(to_list(order))}
        return sort_by(lambda row, _: rank[row])
    orders = {
        "cyclic": sort_by(lambda row, _: row),
        "shuffled": sort_by(lambda row, _: mix(seed, row)),
        "reshuffled": sort_by(lambda row, pass_index: mix(seed, pass_index, row)),
        "uniform": select_by(lambda row, _, pass_index: mix(seed, pass_index, row)),
        "most_violated": select_by(lambda row, s, _: s),
        "least_violated": select_by(lambda row, s, _: -s),
    }
    if order not in orders:
        raise ValueError(f"order must be one of {', '.join(orders)}, a permutation or a Greedy")
    return orders[order]


def to_list(values: Any) -> Vector:
    """Convert an array to lists of Python numbers."""
    return list(values.tolist() if hasattr(values, "tolist") else values)


def estimate_column(column: list[float], is_centered: bool) -> tuple[float, float]:
    """Return the center and the scale of a column, from a stratified sample of 1,024 rows."""
    n, size = len(column), min(len(column), 1024)
    starts = [k * n // size for k in range(size + 1)]
    sample = [column[a + (mix(k) * (b - a) >> 64)] for k, (a, b) in enumerate(pairwise(starts))]
    center = sorted(sample)[(size - 1) // 2] if is_centered else 0.0
    deviations = sorted(abs(a - center) for a in sample if a != center)
    deviations = deviations or [max(abs(a - center) for a in column)]
    if not (deviation := deviations[(len(deviations) - 1) * 90 // 100]):
        return center, math.inf
    return center, clip_to_finite(max(deviation / 1.64, sys.float_info.min))


def clip_to_finite(value: float) -> float:
    return max(-sys.float_info.max, min(value, sys.float_info.max))


def normalize_row(u: list[float], bias: bool) -> list[float]:
    """Append the bias coordinate and divide by the norm, rounding exactly as the core does."""
    d, u = len(u), u + [1.0] * bias

    def sum_squares() -> float:
        squares, end = [a * a for a in u], d // 4 * 4
        lanes = [reduce(add, squares[k:end:8], 0.0) for k in range(8)]
        a, b, c, e = (lanes[k] + lanes[k + 4] for k in range(4))
        return reduce(add, squares[end:], (a + c) + (b + e))

    if not 1e-280 <= sum_squares() < 1e280:
        exponent = math.frexp(max(map(abs, u)))[1] - 1
        u = [a * 2.0 ** -max(-900, min(exponent, 900)) for a in u]
    factor = (1 - (d + 8) * 2.0**-53) / math.sqrt(sum_squares() or 1)
    return [a * factor for a in u]


@use_ieee_arithmetic
def train(
    X: Any,
    y: Any,
    *,
    bias: bool = True,
    order: Any = "cyclic",
    seed: int = 0,
    threshold: float = 0,
    slack: float | Literal["auto"] = 0,
    multiclass: bool = False,
    kernel: Kernel | None = None,
    normalize: bool = False,
    max_passes: int | None = None,
    max_mistakes: int | None = None,
    sample: Iterable[int] | None = None,
    trace: bool = True,
) -> Run:
    """Compute the same run as `fastptron.train`, in pure Python.

    There is no default limit, so set `max_passes`, `max_mistakes` or `slack` unless the data is
    separable.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Dense rows.
    y : array-like of shape (n_samples,)
        The labels.
    bias : bool, default=True
        Whether to learn a bias.
    order : str, Greedy or array-like, default="cyclic"
        As in `fastptron.train`, but not a function. In place of "adversarial", pass the result
        of `fastptron.adversary`.
    seed, threshold, slack, multiclass, kernel, normalize, max_passes, max_mistakes : optional
        As in `fastptron.train`.
    sample : iterable of int, optional
        The indices of the rows to train on. The default is all rows.
    trace : bool, default=True
        Whether to return the sequence of updated rows.

    Returns
    -------
    namedtuple
        The fields `weights`, `bias`, `mistakes`, `passes`, `status` and `trace` of a
        `fastptron.Run`, as Python lists and numbers. With `normalize`, the weights are those of
        `Run.normalized_weights`, and the bias is zero.

    Raises
    ------
    OverflowError
        If a weight overflows int64 or float64.

    Examples
    --------
    >>> from fastptron.reference import train
    >>> train([[1], [2]], [-1, 1])[:5]
    ([2], -3, 13, 9, 'converged')
    """
    X, y = [to_list(x) for x in to_list(X)], to_list(y)
    if normalize:
        columns = [[float(a) for a in column] for column in zip(*X, strict=True)]
        for column in columns:
            center, scale = estimate_column(column, bias or kernel is not None)
            column[:] = [clip_to_finite(clip_to_finite(a - center) * (1 / scale)) for a in column]
        X = [list(row) for row in zip(*columns, strict=True)]
        if kernel is None:
            X, bias = [normalize_row(row, bias) for row in X], False
    number_type = float if any(isinstance(a, float) for x in X for a in x) else int
    x, labels = [[number_type(a) for a in row + [1] * bias] for row in X], sorted(set(y))
    vector_count = len(labels) if multiclass else 1
    w = (
        LinearWeights(x, vector_count)
        if kernel is None
        else KernelWeights(X, vector_count, kernel, bias)
    )
    positive = labels[-1] if len(labels) > 1 else 1
    z: Signs = lambda row: [(0, 1 if y[row] == positive else -1)]  # noqa: E731
    if multiclass:
        z = make_joint_signs(w, [labels.index(label) for label in y], len(labels))
    if slack == "auto":
        squared_norm = max(Fraction(sum(to_exact(a) ** 2 for a in row)) for row in X)
        squared_norm = bias + (squared_norm if kernel is None else kernel.diagonal(squared_norm))
        slack = round_up_to_power_of_two(squared_norm * (2 if multiclass else 1))
    rows = list(range(len(X))) if sample is None else sorted(sample)
    present, has_passes = make_presenter(order, seed, threshold)
    if max_passes is not None and not has_passes:
        caps = (max_passes * len(rows), max_mistakes)
        max_passes, max_mistakes = None, min(cap for cap in caps if cap is not None)
    updated, passes, status = apply_rule(
        rows, w, z, present, threshold, slack, max_passes, max_mistakes
    )
    weights: Any = [None] * vector_count
    biases: Any
    if isinstance(w, LinearWeights):
        weights = [vector[: len(X[0])] for vector in w.w]
        biases = [vector[-1] if bias else number_type(0) for vector in w.w]
    else:
        biases = [float(bias * counts.total()) for counts in w.counts]
    if not multiclass:
        weights, biases = weights[0], biases[0]
    weights = weights if kernel is None else None
    return Run(
        weights, biases, len(updated), passes if has_passes else None, status, updated * trace
    )


def round_up_to_power_of_two(value: int | Fraction) -> float:
    """Return the smallest float64 power of two that is at least `value`, or 1 for zero."""
    return next(2.0**k for k in count(-1074 if value else 0) if 2.0**k >= value)


def draw(n: int, size: int, seed: int, trial: int) -> tuple[list[int], int]:
    """Draw the sample of one `fastptron.holdout` trial, by Floyd's algorithm.

    Parameters
    ----------
    n : int
        The number of rows in X.
    size : int
        The number of rows in the sample.
    seed : int
        The seed that was passed to `fastptron.holdout`.
    trial : int
        The index of the trial, from 0.

    Returns
    -------
    sample : list of int
        The row indices, in ascending order.
    order_seed : int
        The seed of the trial's order.

    Examples
    --------
    >>> from fastptron.reference import draw
    >>> draw(n=10, size=3, seed=0, trial=0)[0]
    [0, 2, 4]
    """
    sample: set[int] = set()
    for last in range(n - size, n):
        row = mix(seed, trial, 0, last) * (last + 1) >> 64
        sample.add(last if row in sample else row)
    return sorted(sample), mix(seed, trial, 1)
