"""`margin` with a kernel, proved to 1e-6, against hard-margin SVMs at their default 1e-3."""

import platform
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC

import fastptron
from fastptron import RBF, Polynomial

from .harness import Data, Result, load_fashion_mnist, measure_time

PEERS: dict[str, Any] = {"SVC": SVC}
if platform.machine() == "x86_64":
    from sklearnex.svm import SVC as IntelSVC

    PEERS["intelex"] = partial(IntelSVC, n_jobs=1)


def generate_waves(n: int, d: int, gap: float) -> Data:
    """Draw Gaussian rows labelled by a curved surface, except those within `gap` of it."""
    X = np.random.default_rng(d).standard_normal((2 * n, d))
    height = np.sin(X[:, 0] + X[:, 1]) + X[:, -1] * X[:, -2] / 2 + X.sum(axis=1) / d
    selected = np.flatnonzero(abs(height) > gap)[:n]
    return X[selected], height[selected] > 0


def generate_workloads() -> Iterator[tuple[str, Data, RBF | Polynomial]]:
    yield "28,000 x 8, RBF", generate_waves(28_000, 8, 0.1), RBF(1 / 8)
    yield "100,000 x 3, RBF", generate_waves(100_000, 3, 0.05), RBF(1 / 3)
    yield "8,000 x 20, RBF", generate_waves(8_000, 20, 0.1), RBF(1 / 20)
    yield "20,000 x 6, degree 5", generate_waves(20_000, 6, 0.1), Polynomial(5, 1 / 6)
    if (result := load_fashion_mnist()) is not None:
        images, labels = result[:2]
        for pair, name, kernel in [
            ((0, 6), "RBF", RBF(0.02)),
            ((7, 9), "RBF", RBF(0.02)),
            ((5, 7), "degree 3", Polynomial(3, 0.01)),
        ]:
            rows = np.isin(labels, pair)
            data = images[rows] / 255, labels[rows] == pair[0]
            yield f"Fashion {pair[0]} and {pair[1]}, 12,000 x 784, {name}", data, kernel


def margins_agree(result: fastptron.Margin, svm: Any) -> bool:
    """Check that M lies between the SVM's margins with and without the bias in the norm."""
    square = float(abs(svm.dual_coef_).sum())
    lower, upper = (square + svm.intercept_[0] ** 2) ** -0.5, square**-0.5
    return bool(
        0.99 * lower <= result.lower <= result.upper <= min(1.01 * upper, result.lower * 1.000001)
    )


def run() -> Iterator[Result]:
    for name, (X, y), kernel in generate_workloads():
        actual, result = measure_time(partial(fastptron.margin, X, y, kernel=kernel, threads=1))
        options = {"kernel": "rbf" if isinstance(kernel, RBF) else "poly", **vars(kernel)}
        for peer, create_peer in PEERS.items():
            # On images, scikit-learn's SVC would take most of the benchmark's time.
            if peer == "SVC" and len(PEERS) > 1 and X.shape[1] > 100:
                continue
            baseline, svm = measure_time(
                partial(create_peer(C=1e10, cache_size=1024, **options).fit, X, y)
            )
            yield Result("kernel margin", name, peer, actual, baseline, margins_agree(result, svm))
