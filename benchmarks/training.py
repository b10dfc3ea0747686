"""`train` against scikit-learn, numba and numpy, one thread on each side."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits, load_svmlight_file

import fastptron
from benchmarks import peers
from benchmarks.harness import Data, Result, find_public_file, make_planted_data, measure_time

Workload = tuple[str, Callable[[], Data], int]
UNLIMITED = 10**9


def create_gaussian_workload(n: int, d: int, gap: float, passes: int, noise: float = 0) -> Workload:
    name = f"{n:,} x {d}, " + (f"{noise:.0%} noise" if noise else f"gap {gap}")
    return name, partial(make_planted_data, n, d, gap, 71, noise), passes


def load_binary_digits() -> Data:
    X, y = load_digits(return_X_y=True)
    return np.ascontiguousarray(X), np.where(y == 1, 1, -1)


def load_scaled_cancer() -> Data:
    X, y = load_breast_cancer(return_X_y=True)
    return (X - X.mean(axis=0)) / X.std(axis=0), 2 * y - 1


def load_sonar() -> Data:
    cells = np.loadtxt(str(find_public_file("sonar.csv")), delimiter=",", dtype=str)
    return cells[:, :-1].astype(float), np.where(cells[:, -1] == "M", 1, -1)


LONG = [
    create_gaussian_workload(500_000, 6, 0.002, 1000),
    create_gaussian_workload(80_000, 30, 0.003, 2000),
    create_gaussian_workload(60_000, 150, 0.015, 600),
    create_gaussian_workload(15_000, 600, 0.04, 600),
    create_gaussian_workload(3_000, 50, 0.005, UNLIMITED),
    ("digits, 1 against the rest", load_binary_digits, UNLIMITED),
    ("breast cancer, standardised", load_scaled_cancer, 100_000),
    *([("sonar", load_sonar, UNLIMITED)] if find_public_file("sonar.csv") else []),
]
WIDE = [
    create_gaussian_workload(70_000, 224, 0.008, 1000),
    create_gaussian_workload(40_000, 384, 0.015, 800),
    create_gaussian_workload(25_000, 768, 0.025, 600),
]
NOISY = [
    create_gaussian_workload(600_000, 12, 0, 10, 0.05),
    create_gaussian_workload(150_000, 64, 0, 10, 0.1),
    create_gaussian_workload(25_000, 500, 0, 10, 0.05),
]


def get_weight_vector(run: fastptron.Run) -> Any:
    return np.append(run.weights, run.bias)


def compare_with_loops(job: str, workloads: list[Workload]) -> Iterator[Result]:
    peers.compile_numba()
    for name, load, max_passes in workloads:
        X, y = load()
        actual, run = measure_time(partial(fastptron.train, X, y, max_passes=max_passes, threads=1))
        for peer, loop in [
            ("scikit-learn", peers.train_scikit_learn),
            ("numba", peers.train_numba),
        ]:
            baseline, weights = measure_time(partial(loop, X, y, run.passes))
            yield Result(
                job, name, peer, actual, baseline, np.array_equal(weights, get_weight_vector(run))
            )


def measure_two_threads() -> Iterator[Result]:
    for name, load, max_passes in WIDE:
        call = partial(fastptron.train, *load(), max_passes=max_passes)
        serial_seconds, serial_run = measure_time(partial(call, threads=1), 1)
        parallel_seconds, parallel_run = measure_time(partial(call, threads=2), 1)
        agree = np.array_equal(get_weight_vector(serial_run), get_weight_vector(parallel_run))
        yield Result(
            "long runs on two threads", name, "one thread", parallel_seconds, serial_seconds, agree
        )


def measure_slack() -> Iterator[Result]:
    peers.train_numba_with_slack(np.eye(2), np.ones(2), 1, 1.0)
    shapes = [(60_000, 32, 0.02, 4.0), (90_000, 48, 0.0002, 1.0), (25_000, 256, 0.001, 2.0)]
    for n, d, noise, slack in shapes:
        X, y = make_planted_data(n, d, 0, 77, noise)
        actual, run = measure_time(
            partial(fastptron.train, X, y, slack=slack, max_passes=600, threads=1)
        )
        baseline, weights = measure_time(
            partial(peers.train_numba_with_slack, X, y.astype(float), run.passes, slack)
        )
        agree = np.array_equal(weights, get_weight_vector(run))
        yield Result("long runs with slack", f"{n:,} x {d}", "numba", actual, baseline, agree)


def measure_multiclass() -> Iterator[Result]:
    peers.train_numba_multiclass(np.eye(2), np.arange(2), 1)
    for n, d, classes in [(50_000, 24, 4), (20_000, 128, 8)]:
        rng = np.random.default_rng(78)
        X, normals = rng.standard_normal((n, d)), rng.standard_normal((classes, d)) / d**0.5
        y = (X @ normals.T).argmax(axis=1)
        X += 0.03 * normals[y]
        options = {"multiclass": True, "max_passes": 400, "threads": 1}
        actual, run = measure_time(partial(fastptron.train, X, y, **options))
        baseline, weights = measure_time(partial(peers.train_numba_multiclass, X, y, run.passes))
        name, agree = (
            f"{n:,} x {d}, {classes} classes",
            np.array_equal(weights, get_weight_vector(run)),
        )
        yield Result("long runs, many classes", name, "numba", actual, baseline, agree)


def measure_tiny_call() -> Iterator[Result]:
    X, y = np.array([[2.0, 1], [1, 2], [-1, -2], [-2, -1]]), np.array([1, 1, -1, -1])
    actual, run = measure_time(partial(fastptron.train, X, y))
    baseline, weights = measure_time(partial(peers.train_scikit_learn, X, y, run.passes))
    agree = np.array_equal(weights, get_weight_vector(run))
    yield Result("tiny call", "4 x 2", "scikit-learn", actual, baseline, agree)


def measure_greedy() -> Iterator[Result]:
    for n, d, gap in [(30_000, 12, 0.4), (50_000, 25, 0.05), (8_000, 300, 0.3)]:
        X, y = make_planted_data(n, d, gap, 72)
        Z = np.column_stack([X, np.ones(n)]) * y[:, None]
        adversary = fastptron.adversary(X, y, fastptron.margin(X, y))
        orders = {"most_violated": fastptron.Greedy(-1), "least_violated": fastptron.Greedy(1)}
        for name, order in (orders | {"adversarial": adversary}).items():
            options = {"order": order, "max_mistakes": 3000, "threads": 1}
            actual, run = measure_time(partial(fastptron.train, X, y, **options))
            baseline, weights = measure_time(
                partial(peers.train_numpy_greedy, Z, order.gain, order.priority, 3000)
            )
            workload = f"{name}, {n:,} x {d}, {run.mistakes:,} updates"
            agree = np.array_equal(weights, get_weight_vector(run))
            yield Result("greedy", workload, "numpy", actual, baseline, agree)


def generate_word_counts(n: int, d: int, length: int) -> Data:
    """Word counts with Zipf frequencies, labelled by a hyperplane with 2% label noise."""
    rng = np.random.default_rng(73)
    columns = rng.permutation(d)[(d ** rng.random(n * length)).astype(int) - 1]
    indices = (np.repeat(np.arange(n), length).astype(np.int32), columns.astype(np.int32))
    X = sp.csr_matrix((np.ones(n * length), indices), shape=(n, d))
    scores = X @ rng.standard_normal(d)
    return X, np.where((scores > np.median(scores)) ^ (rng.random(n) < 0.02), 1, -1)


def compare_on_sparse(job: str, datasets: dict[str, Data], passes: int) -> Iterator[Result]:
    for name, (X, y) in datasets.items():
        # scikit-learn damps the bias on sparse input, so the runs agree only without one.
        options = {"bias": False, "max_passes": passes, "threads": 1}
        actual, run = measure_time(partial(fastptron.train, X, y, **options))
        baseline, weights = measure_time(
            partial(peers.train_scikit_learn, X, y, run.passes, bias=False)
        )
        agree = np.array_equal(weights, get_weight_vector(run))
        yield Result(job, name, "scikit-learn", actual, baseline, agree)


def measure_sparse() -> Iterator[Result]:
    datasets = {
        "100,000 x 50,000": generate_word_counts(100_000, 50_000, 60),
        "40,000 x 2^20": generate_word_counts(40_000, 2**20, 90),
    }
    yield from compare_on_sparse("long sparse runs", datasets, 500)
    if path := find_public_file("agaricus.txt.train"):
        X, y = load_svmlight_file(path)
        datasets["mushroom"] = sp.csr_matrix(X.toarray()), y
    yield from compare_on_sparse("sparse", datasets, 20)


def measure_predict() -> Iterator[Result]:
    for n, d in [(1_000_000, 12), (100_000, 128), (10_000, 1000)]:
        X, y = make_planted_data(n, d, 0.1, 74)
        run = fastptron.train(X, y > 0, max_passes=1)
        actual, labels = measure_time(partial(run.predict, X, threads=1))
        baseline, expected = measure_time(lambda X=X, run=run: X @ run.weights + run.bias >= 0)
        agree = np.array_equal(labels, expected)
        yield Result("predict", f"{n:,} x {d}", "numpy", actual, baseline, agree)


def run() -> Iterator[Result]:
    yield from compare_with_loops("long runs", LONG)
    yield from compare_with_loops("long runs, wide rows", WIDE)
    yield from measure_two_threads()
    yield from measure_slack()
    yield from measure_multiclass()
    yield from compare_with_loops("noisy runs", NOISY)
    yield from measure_tiny_call()
    yield from measure_greedy()
    yield from measure_sparse()
    yield from measure_predict()
