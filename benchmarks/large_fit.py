"""`Perceptron()` on large inputs in raw units, against logistic regression."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Result, measure_extra_memory, measure_time
from fastptron import Perceptron

#: The largest ratio of test errors that counts as the same error.
MAX_ERROR_RATIO = 1.02


def make_frame(row_count: int, feature_count: int, is_mixed: bool) -> tuple[pd.DataFrame, Any]:
    """Return correlated columns in unlike units, and labels from a logistic model.

    With `is_mixed` each column is its own array, and every third is int64, as from `read_csv`.
    """
    rng = np.random.default_rng(feature_count)
    factor, logits, columns = rng.standard_normal(row_count), rng.logistic(size=row_count), {}
    for index, weight in enumerate(4 * rng.standard_normal(feature_count) / feature_count**0.5):
        values = rng.standard_normal(row_count) + 0.7 * factor
        logits += weight * values
        is_integer = is_mixed and index % 3 == 0
        values = (values + index % 7 * 5) * 10.0 ** (3 if is_integer else index % 6 - 2)
        columns[f"x{index}"] = values.astype(np.int64) if is_integer else values
    return pd.DataFrame(columns, copy=not is_mixed), (logits > 0).astype(np.int64)


def make_embeddings(row_count: int, feature_count: int, class_count: int) -> tuple[Any, Any]:
    """Return float32 rows around one random center per class."""
    rng = np.random.default_rng(class_count)
    y = rng.integers(class_count, size=row_count)
    centers = 0.2 * rng.standard_normal((class_count, feature_count), np.float32)
    return centers[y] + rng.standard_normal((row_count, feature_count), np.float32), y


def compare_fits(job: str, name: str, X: Any, y: Any, row_count: int, peer: Any) -> Result:
    """Time both fits on the first `row_count` rows, and compare their errors on the others."""
    X_train, y_train = X[:row_count].copy(), y[:row_count]
    if isinstance(X, pd.DataFrame) and X.dtypes.nunique() > 1:
        X_train = pd.DataFrame({name: X_train[name].copy() for name in X}, copy=False)
    actual, model = measure_time(lambda: Perceptron(n_jobs=1).fit(X_train, y_train), 0.3)
    baseline, _ = measure_time(lambda: peer.fit(X_train, y_train), 0.3)
    errors = [1 - fitted.score(X[row_count:], y[row_count:]) for fitted in (model, peer)]
    name += f", error {errors[0]:.2%} against {errors[1]:.2%}"
    agree = errors[0] <= MAX_ERROR_RATIO * errors[1]
    return Result(job, name, "LogisticRegression", actual, baseline, agree)


def run() -> Iterator[Result]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for n, d in [(1_000_000, 12), (120_000, 25), (500_000, 60), (100_000, 300)]:
            for is_mixed in False, True:
                X, y = make_frame(n + 50_000, d, is_mixed)
                name = f"{n:,} x {d}{' mixed' * is_mixed}"
                peer = make_pipeline(StandardScaler(), LogisticRegression())
                yield compare_fits("raw DataFrame fit", name, X, y, n, peer)
        X, y = make_embeddings(40_000, 384, 200)
        yield compare_fits("200 classes fit", "30,000 x 384", X, y, 30_000, LogisticRegression())
    for is_mixed in False, True:
        setup = f"from benchmarks.large_fit import *\nX, y = make_frame(625_000, 100, {is_mixed})"
        extra = measure_extra_memory(setup, "Perceptron().fit(X, y)")
        name = f"500 MB{' mixed' * is_mixed}"
        yield Result("raw DataFrame, memory", name, "15% of X", extra, 75, True, "MB")
