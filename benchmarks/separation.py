"""`separation` against the linear program for the same rows under HiGHS, and its memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from numpy.typing import NDArray

import fastptron

from .geometry import TIME_LIMIT, measure_memory, run_with_timeout
from .harness import Result, make_planted_data, measure_time


def solve_with_highs(Z: Any) -> NDArray[np.intp]:
    """The rows with t = 1, where Σ t is greatest under 0 <= t <= 1 and z·w >= t."""
    n, d = Z.shape
    costs, bounds = np.r_[np.zeros(d), -np.ones(n)], [(None, None)] * d + [(0, 1)] * n
    rows = scipy.sparse.hstack([-Z, scipy.sparse.eye_array(n)])
    return np.flatnonzero(
        scipy.optimize.linprog(costs, rows, np.zeros(n), bounds=bounds).x[d:] > 0.5
    )


def compare_separation(workload: str, X: Any, y: NDArray[Any], kind: str) -> Result:
    actual, result = measure_time(lambda: fastptron.separation(X, y, threads=1))
    with_bias = scipy.sparse.hstack([scipy.sparse.csr_array(X), np.ones((len(y), 1))])
    Z = scipy.sparse.diags_array(y.astype(float)) @ with_bias
    baseline, rows = run_with_timeout(solve_with_highs, Z, TIME_LIMIT / 2)
    agree = result.kind == kind and (rows is None or np.array_equal(rows, result.rows))
    peer = "HiGHS, stopped" if rows is None else "HiGHS"
    return Result("separation", f"{workload}, {kind}", peer, actual, baseline, agree)


def generate_categorical(n: int, d: int, sizes: list[int]) -> tuple[Any, NDArray[Any]]:
    """Noisy rows, and a full set of dummies for each of some variables with rare categories."""
    rng, (X, y) = np.random.default_rng(921), make_planted_data(n, d, 0.02, 921, 0.1)
    codes = [np.minimum(rng.geometric(4 / size, n), size) - 1 for size in sizes]
    dummies = [scipy.sparse.csr_array((np.ones(n), (np.arange(n), code))) for code in codes]
    return scipy.sparse.hstack([X, *dummies], format="csr"), np.where(codes[0] == 9, 1, y)


def run() -> Iterator[Result]:
    for n, d in [(10_000, 8), (40_000, 60)]:
        yield compare_separation(
            f"{n:,} x {d}", *make_planted_data(n, d, 0.02, 920, 0.05), "overlap"
        )
        yield compare_separation(f"{n:,} x {d}", *make_planted_data(n, d, 0.02, 920), "complete")
    X, y = generate_categorical(12_000, 10, [12])
    yield compare_separation("12,000 x 10 and 12 dummies", X.toarray(), y, "quasi-complete")
    X, y = generate_categorical(25_000, 3, [400, 150, 30])
    yield compare_separation("25,000 x 3 and 580 dummies", X, y, "quasi-complete")
    call = "assert fastptron.separation(X, y ^ (X[:, 1] > 1.3)).kind == 'overlap'"
    yield measure_memory("separation", call, (2_500_000, 25), "float64", "C")
