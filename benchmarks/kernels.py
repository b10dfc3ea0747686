"""Kernel training against a numba loop over cached BLAS columns, and against an SVM."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits, make_moons

import fastptron
from benchmarks.harness import Result, load_fashion_mnist, make_planted_data, measure_time
from benchmarks.kernel_margin import PEERS
from fastptron import RBF, KernelPerceptron, Polynomial

Array = NDArray[np.float64]


@numba.njit(fastmath=True)
def _train_until_cache_miss(
    y: Array, scores: Array, columns: Array, slots: Any, updates: Any, start: int
) -> int:
    for row in range(start, len(y)):
        if y[row] * scores[row] <= 0:
            if slots[row] < 0:
                return row
            column, label = columns[slots[row]], y[row]
            for other in range(len(y)):
                scores[other] += label * column[other]
            updates[row] += 1
    return len(y)


def train_with_cached_columns(X: Array, y: Array, kernel: Any, passes: int) -> NDArray[np.int64]:
    """Return the update counts without a bias. A column is cached at its row's first update."""
    n, squares = len(y), np.einsum("ij,ij->i", X, X)
    scores, columns, column_count = np.zeros(n), np.empty((n, n)), 0
    slots, updates = np.full(n, -1), np.zeros(n, np.int64)
    for _ in range(passes):
        row = 0
        while (row := _train_until_cache_miss(y, scores, columns, slots, updates, row)) < n:
            dots = X @ X[row]
            if isinstance(kernel, RBF):
                np.exp(
                    kernel.gamma * (2 * dots - squares - squares[row]), out=columns[column_count]
                )
            else:
                np.power(
                    kernel.gamma * dots + kernel.coef0, kernel.degree, out=columns[column_count]
                )
            slots[row], column_count = column_count, column_count + 1
    return updates


def generate_workloads() -> Iterator[tuple[str, Array, Any, Any, int]]:
    X, y = load_digits(return_X_y=True)
    yield "digits 3, degree 2", X, y == 3, Polynomial(2), 1000
    yield "9,000 moons, RBF", *make_moons(9000, noise=0.15, random_state=1), RBF(2), 10
    X, _ = make_planted_data(12_000, 24, 0, 82)
    yield "12,000 x 24, a cone, degree 3", X, X[:, 0] * X[:, 1] > X[:, 2], Polynomial(3, 1 / 24), 20
    X, _ = make_planted_data(7000, 120, 0, 83)
    yield "7,000 x 120, a ball, RBF", X, (X[:, :9] ** 2).sum(axis=1) > 8, RBF(1 / 120), 5
    if images := load_fashion_mnist():
        pair = np.isin(images[1], (5, 7))
        X, y = images[0][pair] / 255, images[1][pair] == 5
        yield "Fashion-MNIST 5 and 7, RBF", X, y, RBF(0.02), 1000


def compare_with_svm() -> Iterator[Result]:
    """Both at their defaults. They agree if our test error is within one percentage point."""
    if "intelex" not in PEERS or not (images := load_fashion_mnist()):
        return
    for pair in (2, 4), (3, 8), (7, 9):
        train, test = (np.isin(labels, pair) for labels in images[1::2])
        X, y, queries = images[0][train] / 255, images[1][train], images[2][test] / 255
        models = KernelPerceptron(n_jobs=1), PEERS["intelex"]()
        fits = [measure_time(partial(model.fit, X, y))[0] for model in models]
        times, labels = zip(
            *(measure_time(partial(model.predict, queries)) for model in models), strict=True
        )
        errors = [np.mean(predicted != images[3][test]) for predicted in labels]
        name, agree = f"Fashion-MNIST {pair[0]} and {pair[1]}", bool(errors[0] <= errors[1] + 0.01)
        yield Result("KernelPerceptron.fit", name, "intelex", fits[0], fits[1], agree)
        yield Result("KernelPerceptron.predict", name, "intelex", times[0], times[1], agree)


def run() -> Iterator[Result]:
    yield from compare_with_svm()
    train_with_cached_columns(np.eye(2), np.array([1.0, -1]), RBF(1), 1)
    for name, X, labels, kernel, max_passes in generate_workloads():
        X, y = np.ascontiguousarray(X), np.where(labels, 1.0, -1.0)
        options = {"kernel": kernel, "bias": False, "max_passes": max_passes, "threads": 1}
        # The first call of each side includes page faults, so both are repeated.
        actual, result = measure_time(
            lambda X=X, y=y, options=options: fastptron.train(X, y, **options), 2
        )
        baseline, updates = measure_time(
            lambda args=(X, y, kernel, result.passes): train_with_cached_columns(*args), 2
        )
        agree = np.array_equal(updates, result.updates)
        yield Result("kernel training", name, "numba and BLAS", actual, baseline, agree)
