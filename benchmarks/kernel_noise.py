"""The RBF margins of noisy rows past the cache limit, and on copied rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastptron
from fastptron import RBF

from .harness import Result, measure_time


def run() -> Iterator[Result]:
    """Compare noisy rows with the quadratic growth from 6,000 rows, and copies with 200 rows."""
    rng = np.random.default_rng(7)
    X = rng.standard_normal((20_000, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(len(X)) / 2 > 0
    for name, rows, base_rows, peer, factor in [
        ("20,000 x 10, noisy", slice(None), slice(6000), "6,000 rows, scaled by n²", (20 / 6) ** 2),
        ("200 x 10, copied 100 times", np.arange(20_000) % 200, slice(200), "200 rows", 1),
    ]:
        solve = partial(fastptron.margin, kernel=RBF(0.1), slack=2, threads=1)
        actual, result = measure_time(partial(solve, X[rows], y[rows]))
        baseline, _ = measure_time(partial(solve, X[base_rows], y[base_rows]))
        is_converged = result.upper <= result.lower * 1.000001
        yield Result("kernel soft margin", name, peer, actual, factor * baseline, is_converged)
    actual, result = measure_time(partial(fastptron.margin, X, y, kernel=RBF(0.1), threads=1))
    is_valid = result.status == "separable" and result.lower <= result.upper < 1e-3
    yield Result("kernel hard margin", "20,000 x 10, noisy", "30 s", actual, 30, is_valid)
