"""The check `classifier`: its bound against logistic regression's, its suspects against cleanlab's.

The tables are the .npz files in $FASTPTRON_DATA/tables, or else those bundled with scikit-learn.
"""

import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import runner
from benchmarks.harness import Result, find_public_file
from runner.checks.classifier.split import compute_error_bound, split_rows
from runner.duplicates import find_equal_rows

MAX_ROWS = 6000
NOISE_RATE = 0.05


def run(seed: int = 0) -> Iterator[Result]:
    scores = []
    for name, X, y in load_tables(seed):
        with warnings.catch_warnings(action="ignore"):
            actual, baseline = compare_bounds(X, y, seed)
            scores.append(compare_suspects(X, y, seed))
        yield Result("classifier's bound", name, "logistic regression", actual, baseline, True, "%")
    workload = f"mean of {len(scores)} tables, {NOISE_RATE:.0%} of labels flipped"
    means = np.mean(scores, axis=0).T
    for metric, (actual, baseline) in zip(("precision", "recall"), means, strict=True):
        job = f"suspects, 1 - {metric}"
        yield Result(job, workload, "cleanlab", 100 - actual, 100 - baseline, True, "%")


def load_tables(seed: int) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """Yield each table's name, up to MAX_ROWS random rows, and their class indices."""
    directory = find_public_file("tables")
    paths = sorted(directory.glob("*.npz")) if directory else []
    tables = {path.stem: (np.load(path)["X"], np.load(path)["y"]) for path in paths} or {
        name: getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("breast_cancer", "digits", "iris", "wine")
    }
    for name, (X, y) in tables.items():
        rows = np.random.default_rng(seed).permutation(len(y))[:MAX_ROWS]
        yield name, X[rows], np.unique(y[rows], return_inverse=True)[1]


def run_check(X: NDArray[Any], y: NDArray[Any], seed: int) -> dict[str, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as out:
        options = {"report": False, "summary": False, "out": out, "seed": seed}
        return runner.run(X=X, y=y, checks="classifier", multiclass=y.max() > 1, **options)


def create_baseline() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))


def compare_bounds(X: NDArray[Any], y: NDArray[Any], seed: int) -> tuple[float, float]:
    """Return the bounds of the classifier and of the baseline on the same split, in percent."""
    tables = run_check(X, y, seed)
    split = split_rows(find_equal_rows(X), seed)
    assert tables["test_rows"].row.tolist() == split.test.tolist()
    is_error = create_baseline().fit(X[split.train], y[split.train]).predict(X) != y
    bound = tables["classifier"].error_bound[0]
    return 100 * bound, 100 * compute_error_bound(split, is_error, 0.95)


def compare_suspects(X: NDArray[Any], y: NDArray[Any], seed: int) -> list[tuple[float, float]]:
    """Return (precision, recall) in percent for the table `suspects`, then for cleanlab."""
    rng, class_count = np.random.default_rng([seed, 1]), y.max() + 1
    is_flipped = rng.random(len(y)) < NOISE_RATE
    noisy = np.where(is_flipped, (y + rng.integers(1, class_count, len(y))) % class_count, y)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    probabilities = cross_val_predict(create_baseline(), X, noisy, cv=folds, method="predict_proba")
    selections = (
        run_check(X, noisy, seed)["suspects"].row.to_numpy(),
        np.flatnonzero(find_label_issues(noisy, probabilities, n_jobs=1)),
    )
    hits = [(100 * is_flipped[rows].sum(), len(rows)) for rows in selections]
    return [(count / max(size, 1), count / is_flipped.sum()) for count, size in hits]
