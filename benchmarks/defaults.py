"""`Perceptron()` and `KernelPerceptron()` against scikit-learn's classifiers, all at defaults."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import real
from benchmarks.harness import (
    Result,
    find_public_file,
    make_planted_data,
    measure_extra_memory,
    measure_time,
)
from fastptron import KernelPerceptron, Perceptron

HASHED_TEXT = """
import warnings, numpy as np, scipy.sparse as sp
warnings.simplefilter("ignore")
from sklearn import linear_model
from fastptron import Perceptron
rng, n = np.random.default_rng(0), 20_000
words = rng.permutation(2**20)[(2 ** (20 * rng.random(50 * n))).astype(int) - 1]
X = sp.csr_matrix((np.ones(50 * n), (np.repeat(np.arange(n), 50), words)), shape=(n, 2**20))
y = rng.integers(100, size=n)
"""


def load_test_tables() -> Iterator[real.Dataset]:
    """Yield the second, fourth, ... file of `tables/`: the half that is not for tuning."""
    yield from real.load_tables()
    directory = find_public_file("tables")
    for path in sorted(directory.glob("*.npz"))[1::2] if directory else ():
        with np.load(path) as arrays:
            yield f"tables/{path.stem}", arrays["X"], arrays["y"]


def cross_validate_losses(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """Return the error in percent, with one error added to avoid 0/0, and the log loss or NaN."""
    repeats, y = min(4, 1 + 2000 // len(y)), np.unique(y, return_inverse=True)[1]
    errors, loss = 0, 0.0
    for train, test in RepeatedStratifiedKFold(n_repeats=repeats, random_state=0).split(X, y):
        fitted = clone(model).fit(X[train], y[train])
        errors += np.count_nonzero(fitted.predict(X[test]) != y[test])
        if isinstance(model, KernelPerceptron) or not hasattr(model, "predict_proba"):
            loss = np.nan
        else:
            probabilities = fitted.predict_proba(X[test])[np.arange(len(test)), y[test]]
            loss -= np.log(probabilities.clip(1e-15)).sum()
    return 100 * (errors / repeats + 1) / len(y), loss / repeats / len(y)


def add_scaler(model: Any, is_scaled: bool) -> Any:
    return make_pipeline(StandardScaler(), model) if is_scaled else model


def measure_linear(name: str, X: Any, y: Any, is_table: bool) -> Iterator[Result]:
    """For a table, the peers get a `StandardScaler`, while `Perceptron` gets the raw columns."""
    job = "default, raw tables" if is_table else "default, shared unit"
    error, loss = cross_validate_losses(Perceptron(), X, y)
    peer = add_scaler(LogisticRegression(), is_table)
    if len(y) < 6000 or is_table:
        peer_error, peer_loss = cross_validate_losses(peer, X, y)
        yield Result(f"{job}, error", name, "LogisticRegression", error, peer_error, True, "%")
        yield Result(f"{job}, log loss", name, "LogisticRegression", loss, peer_loss, True, "nat")
    if is_table:
        yield measure_fit_time(f"{job}, fit", name, pd.DataFrame(X), y, peer, "LogisticRegression")
    else:
        unnormalized, _ = cross_validate_losses(Perceptron(normalize=False), X, y)
        yield Result(f"{job}, error", name, "normalize=False", error, unnormalized, True, "%")
    rows = StandardScaler().fit_transform(X) if is_table else X
    yield measure_fit_time("default fit", name, rows, y, linear_model.Perceptron(), "scikit-learn")


def measure_fit_time(job: str, name: str, X: Any, y: Any, peer: Any, peer_name: str) -> Result:
    actual, _ = measure_time(lambda: Perceptron().fit(X, y), 0.1)
    baseline, _ = measure_time(lambda: peer.fit(X, y), 0.1)
    return Result(job, name, peer_name, actual, baseline, True)


def measure_kernel(name: str, X: Any, y: Any, is_table: bool) -> Iterator[Result]:
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)
    models = KernelPerceptron(n_jobs=1), add_scaler(SVC(), is_table)
    runs = [
        measure_time(lambda model=model: model.fit(X_train, y_train).predict(X_test), 0.1)
        for model in models
    ]
    size = "from" if len(y) >= 1000 else "under"
    yield Result(f"KernelPerceptron, {size} 1,000 rows", name, "SVC", runs[0][0], runs[1][0], True)
    if len(y) < 3000:
        errors = [cross_validate_losses(model, X, y)[0] for model in models]
    else:
        errors = [100 * (np.sum(labels != y_test) + 1) / len(y_test) for _, labels in runs]
    yield Result("KernelPerceptron, error", name, "SVC", errors[0], errors[1], True, "%")


def run() -> Iterator[Result]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for is_table, datasets in (True, load_test_tables()), (False, real.load_shared_unit_data()):
            for name, X, y in datasets:
                yield from measure_linear(name, X, y, is_table)
                yield from measure_kernel(name, X, y, is_table)
        for n, d, noise in [(1500, 150, 0.5), (8000, 40, 0.5), (120_000, 90, 0.3)]:
            X, y = make_planted_data(n, d, 0, 81, noise)
            peer = linear_model.Perceptron()
            yield measure_fit_time("default fit, noise", f"{n:,} x {d}", X, y, peer, "scikit-learn")
    actual, baseline = (
        measure_extra_memory(HASHED_TEXT, f"{estimator}(max_iter=2).fit(X, y)")
        for estimator in ("Perceptron", "linear_model.Perceptron")
    )
    workload = "2^20 columns, 100 classes"
    yield Result("default fit, memory", workload, "scikit-learn", actual, baseline, True, "MB")
