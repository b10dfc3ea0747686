"""`margin(slack=)` against `LinearSVC` and LIBLINEAR, which solve the same problem, and its memory.

An answer agrees if its interval is within 1e-6 and its objective is no higher than the peer's.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from liblinear import liblinearutil
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

import fastptron

from .geometry import generate_clusters, generate_documents, measure_memory
from .harness import Result, load_fashion_mnist, make_planted_data, measure_time

SLACK = 0.5  # C = 1, the peers' default


def compute_objective(X: Any, y: Any, w: Any, b: float) -> float:
    shortfalls = np.maximum(0, 1 - y * (X @ w + b))
    return float(w @ w + b * b + shortfalls @ shortfalls / SLACK)


def solve_with_linear_svc(X: Any, y: Any) -> tuple[float, float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        seconds, model = measure_time(lambda: LinearSVC(C=0.5 / SLACK, random_state=0).fit(X, y))
    return seconds, compute_objective(X, y, model.coef_[0], model.intercept_[0])


def solve_with_liblinear(X: Any, y: Any) -> tuple[float, float]:
    """Its Newton solver at `LinearSVC`'s tolerance, without the time to convert X."""
    problem = liblinearutil.problem(y, scipy.sparse.csr_matrix(X), bias=1)
    options = liblinearutil.parameter(f"-s 2 -c {0.5 / SLACK} -e 1e-4 -B 1 -q")
    seconds, model = measure_time(lambda: liblinearutil.train(problem, options))
    w, b = model.get_decfun(model.get_labels().index(1))
    return seconds, compute_objective(X, y, np.array(w), b)


def compare_soft_margin(workload: str, X: Any, y: Any) -> Iterator[Result]:
    actual, result = measure_time(lambda: fastptron.margin(X, y, slack=SLACK, threads=1))
    objective = compute_objective(X, y, result.weights / result.lower, result.bias / result.lower)
    sparse = scipy.sparse.issparse(X)
    peers = {"LinearSVC": solve_with_linear_svc} | (
        {} if sparse else {"LIBLINEAR": solve_with_liblinear}
    )
    for name, peer in peers.items():
        baseline, baseline_objective = peer(X, y)
        agree = result.upper <= result.lower * (1 + 1e-6) and objective <= baseline_objective * (
            1 + 1e-13
        )
        job = f"soft margin, {'sparse' if sparse else 'dense'}"
        yield Result(job, workload, name, actual, baseline, agree)


def compare_multiclass(workload: str, X: Any, y: Any) -> Result:
    """Against Crammer and Singer's SVM, which is the same problem with an unsquared loss."""
    actual, result = measure_time(
        lambda: fastptron.margin(X, y, slack=SLACK, multiclass=True, threads=1)
    )
    peer = LinearSVC(C=0.5 / SLACK, multi_class="crammer_singer", random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        baseline, _ = measure_time(lambda: peer.fit(X, y))
    agree = result.upper <= result.lower * (1 + 1e-6)
    return Result("soft margin, many classes", workload, "LinearSVC", actual, baseline, agree)


def run() -> Iterator[Result]:
    for n, d, noise in [(600_000, 16, 0.05), (150_000, 70, 0.02), (50_000, 350, 0.1)]:
        yield from compare_soft_margin(
            f"{n:,} x {d}, {noise:.0%} flipped", *make_planted_data(n, d, 0.02, 910, noise)
        )
    if images := load_fashion_mnist():
        X, y = images[0][:25_000] / 255, np.where(images[1][:25_000] == 4, 1, -1)
        yield from compare_soft_margin("Fashion-MNIST, 25,000 x 784, coats", X, y)
        X, y = images[0][-5000:] / 255, np.where(images[1][-5000:] == 7, 1, -1)
        yield from compare_soft_margin("Fashion-MNIST, 5,000 x 784, sneakers", X, y)
        X = scipy.sparse.csr_array(X)
        yield from compare_soft_margin("Fashion-MNIST, 5,000 x 784, sneakers", X, y)
    X, y = load_digits(return_X_y=True)
    yield compare_multiclass("digits", X / 16, y)
    for n, d, class_count in [(6000, 24, 8), (3000, 128, 40)]:
        X, y = generate_clusters(n, d, class_count, 3 / d**0.5, seed=912)
        yield compare_multiclass(f"{n:,} x {d}, {class_count} classes", X / d**0.5, y)
    for n, d in [(15_000, 60_000), (120_000, 25_000)]:
        counts, y = generate_documents(n, d, seed=911)
        yield from compare_soft_margin(
            f"tf-idf, {n:,} x {d:,}", TfidfTransformer().fit_transform(counts), y
        )
        yield from compare_soft_margin(f"counts, {n:,} x {d:,}", counts, y)
    call = f"fastptron.margin(X, y ^ (X[:, 1] > 1.3), slack={SLACK})"
    yield measure_memory("soft margin", call, (2_500_000, 25), "float64", "C")
    yield measure_memory("soft margin", call, (100_000, 625), "float64", "F")
