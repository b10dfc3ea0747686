"""Multiclass `predict` against `LogisticRegression`, and voting on a row far from the support."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from fastptron import KernelPerceptron, Perceptron

from .harness import Result, measure_time


def run() -> Iterator[Result]:
    rng = np.random.default_rng(5)
    shapes = (40_000, 512, 10), (25_000, 256, 200), (80_000, 48, 26), (12_000, 768, 1000)
    for n, d, class_count in shapes:
        X = rng.standard_normal((n, d), np.float32)
        weights = rng.standard_normal((class_count, d), np.float32)
        model, peer = Perceptron().fit(X[:class_count], range(class_count)), LogisticRegression()
        peer.classes_ = model.classes_
        for estimator in model, peer:
            estimator.coef_, estimator.intercept_ = weights, weights[:, 0].copy()
        actual, labels = measure_time(partial(model.predict, X))
        baseline, expected = measure_time(partial(peer.predict, X))
        # The peer rounds in float32, so it may break a near tie differently.
        agree = bool((labels != expected).mean() < 1e-3)
        name = f"{n:,} x {d} float32, {class_count} classes"
        yield Result("multiclass predict", name, "LogisticRegression", actual, baseline, agree)
    X = rng.standard_normal((5000, 6))
    voted = KernelPerceptron(weights="voted", n_jobs=1).fit(X, rng.integers(2, size=len(X)))
    actual, _ = measure_time(partial(voted.predict, X[:1] + 1e3))
    baseline, _ = measure_time(partial(voted.predict, X[:1000]))
    yield Result("voted predict", "one distant row", "1,000 ordinary rows", actual, baseline, True)
