"""`margin` against four QP solvers, `is_separable` against HiGHS, and the memory of both.

Each peer runs in a child process on one thread, and is stopped at a time limit. A peer that is
stopped counts as having taken that limit, so the ratio beside it is a lower bound.
"""

import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import clarabel
import daqp
import numpy as np
import piqp
import scipy.optimize
import scipy.sparse
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import fastptron

from .harness import (
    Data,
    Result,
    find_public_file,
    make_planted_data,
    measure_extra_memory,
    measure_time,
)

Array = NDArray[np.float64]
TIME_LIMIT = 8.0
RELATIVE_TOLERANCE = 1e-6


def solve_with_daqp(Z: Array) -> Array:
    n, d = Z.shape
    return daqp.solve(np.eye(d), np.zeros(d), Z, np.full(n, 1e30), np.ones(n), primal_tol=1e-9)[0]


def solve_with_piqp(Z: Array) -> Array:
    n, d = Z.shape
    solver = piqp.DenseSolver()
    solver.setup(np.eye(d, order="F"), np.zeros(d), G=np.asfortranarray(Z), h_l=np.ones(n))
    solver.solve()
    return np.array(solver.result.x)


def solve_with_clarabel(Z: Array) -> Array:
    n, d = Z.shape
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    problem = scipy.sparse.identity(d, format="csc"), np.zeros(d), scipy.sparse.csc_matrix(-Z)
    cones = [clarabel.NonnegativeConeT(n)]
    return np.array(clarabel.DefaultSolver(*problem, -np.ones(n), cones, settings).solve().x)


def solve_with_nnls(Z: Array) -> Array:
    n, d = Z.shape
    coefficients, _ = scipy.optimize.nnls(
        np.c_[Z, np.ones(n)].T, np.r_[np.zeros(d), 1], maxiter=50 * n
    )
    return coefficients @ Z


def solve_with_highs(Z: Array) -> bool:
    n, d = Z.shape
    return scipy.optimize.linprog(np.zeros(d), -Z, -np.ones(n), bounds=(None, None)).success


QP_SOLVERS = {
    "nnls": solve_with_nnls,
    "DAQP": solve_with_daqp,
    "PIQP": solve_with_piqp,
    "Clarabel": solve_with_clarabel,
}


def run_with_timeout(peer: Callable[[Array], Any], Z: Array, limit: float) -> tuple[float, Any]:
    """The peer's best time and its answer, or the limit and None if it gives none in time."""

    def run_child(pipe: Connection) -> None:
        with threadpool_limits(1):
            pipe.send("started")
            start = time.perf_counter()
            answer = peer(Z)
            first = time.perf_counter() - start
            pipe.send(answer)
            pipe.send(min(first, measure_time(lambda: peer(Z), 0.2)[0]) if first < 0.3 else first)

    actual, baseline = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=run_child, args=(baseline,))
    process.start()
    baseline.close()
    try:
        actual.recv()
        if not actual.poll(limit):
            return limit, None
        answer = actual.recv()
        return actual.recv(), answer
    finally:
        process.kill()
        process.join()


def to_signed_rows(X: NDArray[Any], y: NDArray[Any]) -> Array:
    return np.c_[X, np.ones(len(X))] * np.where(y > 0, 1.0, -1.0)[:, None]


def to_lifted_rows(X: NDArray[Any], y: NDArray[Any]) -> Array:
    """The joint rule's vectors, for classes numbered from 0."""
    blocks = np.eye(y.max() + 1)
    rows, rivals = np.nonzero(blocks[y] == 0)
    signs, Z = blocks[y[rows]] - blocks[rivals], to_signed_rows(X, np.ones(len(X)))
    return np.asarray(signs[:, :, None] * Z[rows, None, :]).reshape(len(rows), -1)


def compare_margin(job: str, workload: str, data: Data, multiclass: bool = False) -> Result:
    """Against the fastest peer whose separator reaches the certified margin."""
    actual, result = measure_time(lambda: fastptron.margin(*data, multiclass=multiclass, threads=1))
    Z = to_lifted_rows(*data) if multiclass else to_signed_rows(*data)
    best, name = TIME_LIMIT, "no peer in time"
    for peer, solve in QP_SOLVERS.items():
        seconds, w = run_with_timeout(solve, Z, min(best + 0.05, TIME_LIMIT))
        is_accurate = w is not None and (Z @ w).min() > result.upper * np.linalg.norm(w) * (
            1 - RELATIVE_TOLERANCE
        )
        if is_accurate and seconds < best:
            best, name = seconds, peer
    return Result(job, workload, name, actual, best, result.upper <= result.lower * (1 + 1e-9))


def compare_separability(workload: str, data: Data, separable: bool) -> Result:
    actual, answer = measure_time(lambda: fastptron.is_separable(*data, threads=1))
    baseline, verdict = run_with_timeout(solve_with_highs, to_signed_rows(*data), TIME_LIMIT)
    peer = "HiGHS, stopped" if verdict is None else "HiGHS"
    agree = answer == separable and verdict in (None, separable)
    return Result("is_separable", workload, peer, actual, baseline, agree)


def generate_small_sets() -> Iterator[tuple[str, Data]]:
    for name, load, positive in [
        ("iris, setosa", datasets.load_iris, 0),
        ("digits, 1", datasets.load_digits, 1),
        ("breast cancer", datasets.load_breast_cancer, 1),
    ]:
        X, y = load(return_X_y=True)
        yield name, (X, y == positive)
    if path := find_public_file("sonar.csv"):
        cells = np.loadtxt(path, delimiter=",", dtype=str)
        yield "sonar", (cells[:, :-1].astype(float), cells[:, -1] == "M")
    if path := find_public_file("agaricus.txt.train"):
        X, y = datasets.load_svmlight_file(str(path))
        yield "mushrooms (ties)", (X.toarray(), y)
    for n, d in [(6, 2), (70, 6), (900, 35), (650, 600), (150, 2500)]:
        yield f"{n:,} x {d:,}, gap 0.03", make_planted_data(n, d, 0.03, seed=901)


def measure_memory(job: str, call: str, shape: tuple[int, int], dtype: str, order: str) -> Result:
    """What `call` adds to the peak, given a separable X and y."""
    setup = f"""
import numpy as np, fastptron
rng = np.random.default_rng(903)
X = rng.standard_normal({shape}, dtype="{dtype}")
X[:, 0] += np.copysign(0.1, X[:, 0])
X, y = np.asarray(X, order="{order}"), X[:, 0] > 0
"""
    size = np.prod(shape) * np.dtype(dtype).itemsize / 1e6
    workload = f"{size:.0f} MB, {shape[1]} features, {dtype}, {order} order"
    extra = measure_extra_memory(setup, call)
    return Result(f"{job}, memory", workload, "15% of X", extra, 0.15 * size, True, "MB")


def generate_documents(n: int, d: int, seed: int) -> tuple[Any, NDArray[Any]]:
    """Counts of 40 words with Zipf's frequencies, labelled by a plane, with 10% flipped."""
    rng = np.random.default_rng(seed)
    frequencies = 1 / np.arange(1, d + 1)
    coordinates = (
        np.repeat(np.arange(n), 40),
        rng.choice(d, 40 * n, p=frequencies / frequencies.sum()),
    )
    X = scipy.sparse.csr_matrix((np.ones(40 * n), coordinates), shape=(n, d))
    scores = X @ rng.standard_normal(d)
    return X, np.where((scores > np.median(scores)) ^ (rng.random(n) < 0.1), 1, -1)


def generate_clusters(n: int, d: int, class_count: int, spread: float, seed: int) -> Data:
    """Standard normal rows around class centers whose standard deviation is `spread`."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % class_count)
    return spread * rng.standard_normal((class_count, d))[y] + rng.standard_normal((n, d)), y


def compare_svm_margin(n: int, d: int) -> Result:
    X, y = generate_clusters(n, d, 2, 0.1, seed=904)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    actual, result = measure_time(lambda: fastptron.svm_margin(X, y, threads=1))
    baseline, peer = measure_time(lambda: SVC(kernel="linear", C=1e6).fit(X, y))
    agree = bool(abs(result.lower * np.linalg.norm(peer.coef_) - 1) < 1e-3)
    return Result("svm_margin", f"{n} x {d:,}", "SVC", actual, baseline, agree)


def compare_multiclass_separability(n: int, d: int, class_count: int) -> Result:
    """Against three times `train`, whose convergence also proves separability."""
    X, y = generate_clusters(n, d, class_count, 1.2, seed=905)
    actual, answer = measure_time(lambda: fastptron.is_separable(X, y, multiclass=True, threads=1))
    seconds, trained = measure_time(lambda: fastptron.train(X, y, multiclass=True, threads=1))
    workload = f"{n:,} x {d}, {class_count} classes"
    agree = answer and trained.status == "converged"
    return Result("is_separable, many classes", workload, "3 x train", actual, 3 * seconds, agree)


def measure_overlapping_classes(spread: float) -> Result:
    """A default run on classes that overlap only in groups of a few dozen."""
    X, y = generate_clusters(10_000, 20, 1000, spread, seed=906)
    with warnings.catch_warnings(action="ignore", category=fastptron.StoppedWarning):
        actual, trained = measure_time(lambda: fastptron.train(X, y, multiclass=True, threads=1))
    workload, agree = f"10,000 x 20, spread {spread}", trained.status == "inseparable"
    return Result("train, 1,000 overlapping classes", workload, "5 s", actual, 5, agree)


def run() -> Iterator[Result]:
    for n, d, gap in [
        (12_000, 8, 0.02),
        (700_000, 12, 0.002),
        (130_000, 24, 0.01),
        (15_000, 60, 0.1),
        (80_000, 110, 0.01),
        (25_000, 220, 0.02),
        (11_000, 480, 0.05),
    ]:
        workload = f"{n:,} x {d}, gap {gap}"
        yield compare_margin(
            "margin, from 10,000 rows", workload, make_planted_data(n, d, gap, seed=900)
        )
    for workload, data in generate_small_sets():
        yield compare_margin("margin, fewer rows", workload, data)
    for n, d in [(10_000, 6), (90_000, 25), (14_000, 120), (10_500, 500)]:
        for kind, noise in [("planted", 0.0), ("noisy", 0.05)]:
            data = make_planted_data(n, d, 0.02, seed=902, noise=noise)
            yield compare_separability(f"{n:,} x {d}, {kind}", data, separable=not noise)
    X, y = datasets.load_digits(return_X_y=True)
    yield compare_margin("joint margin", "digits, ten classes", (X, y), multiclass=True)
    yield compare_multiclass_separability(12_000, 48, 250)
    yield measure_overlapping_classes(0.6)
    for n, d in [(250, 384), (350, 1024), (500, 4096)]:
        yield compare_svm_margin(n, d)
    call = "assert fastptron.margin(X, y).status == 'separable'"
    yield measure_memory("margin", call, (6_250_000, 10), "float64", "C")
    yield measure_memory("margin", call, (250_000, 250), "float64", "F")
    yield measure_memory("margin", call, (100_000, 768), "float32", "C")
