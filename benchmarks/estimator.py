"""`fastptron.Perceptron` against scikit-learn's, and the contest command against plain numpy."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.harness import Data, Result, make_planted_data, measure_time
from fastptron import Perceptron

PEER = "scikit-learn"
NUMPY_CONTEST = """
import sys, numpy as np
values = np.array(sys.stdin.buffer.read().split(), np.int64)
n, d, q = values[:3]
rows = values[3 : 3 + n * (d + 1)].reshape(n, d + 1)
Z = rows[:, :1] * np.c_[rows[:, 1:], np.ones(n, np.int64)]
w, clean = np.zeros(d + 1, np.int64), False
while not clean:
    clean, start = True, 0
    while start < n:
        wrong = np.flatnonzero(Z[start : start + 512] @ w <= 0)
        if len(wrong):
            w += Z[start + wrong[0]]
            clean = False
        start += wrong[0] + 1 if len(wrong) else 512
scores = values[3 + n * (d + 1) :].reshape(q, d) @ w[:-1] + w[-1]
print("\\n".join(np.where(scores >= 0, "1", "-1").tolist()))
"""


def make_ten_classes(n: int, d: int) -> Data:
    rng = np.random.default_rng(7)
    X = rng.standard_normal((n, d))
    return X, (X @ rng.standard_normal((d, 10))).argmax(axis=1)


def measure_fit(name: str, X: Any, y: Any, pass_counts: list[int]) -> Iterator[Result]:
    """Compare equal passes per class: the peer's time is scaled to the passes that were needed."""
    for passes, shuffle in product(pass_counts, (False, True)):
        model = Perceptron(
            max_iter=passes, shuffle=shuffle, threshold=0, multi_class="ovr", normalize=False
        )
        actual, _ = measure_time(lambda model=model: model.fit(X, y))
        peer = linear_model.Perceptron(max_iter=passes, tol=None, shuffle=shuffle)
        baseline, _ = measure_time(lambda peer=peer: peer.fit(X, y))
        baseline *= model.class_n_iter_.mean() / passes
        if shuffle:
            agree = model.score(X, y) >= peer.score(X, y) - 0.01
        else:
            agree = np.array_equal(model.set_params(weights="last").fit(X, y).coef_, peer.coef_)
        order = "shuffled" if shuffle else "in order"
        yield Result(
            "Perceptron.fit", f"{name}, {passes} passes {order}", PEER, actual, baseline, agree
        )


def measure_partial_fit(name: str, X: Any, y: Any, size: int) -> Iterator[Result]:
    chunks = [(X[i : i + size], y[i : i + size]) for i in range(0, 100 * size, size)]
    classes = np.unique(y)

    def run_stream(model: Any) -> Any:
        for rows, labels in chunks:
            model.partial_fit(rows, labels, classes=classes)
        return model

    actual, _ = measure_time(lambda: run_stream(Perceptron(fit_intercept=False)))
    baseline, peer = measure_time(
        lambda: run_stream(linear_model.Perceptron(fit_intercept=False, shuffle=False))
    )
    agree = np.array_equal(
        run_stream(Perceptron(fit_intercept=False, weights="last")).coef_, peer.coef_
    )
    yield Result("Perceptron.partial_fit", name, PEER, actual / 100, baseline / 100, agree)


def measure_predict(name: str, X: Any, y: Any, rows: Any) -> Iterator[Result]:
    model = Perceptron(max_iter=2, shuffle=False, weights="last", n_jobs=1).fit(X, y)
    peer = linear_model.Perceptron(max_iter=2, tol=None, shuffle=False).fit(X, y)
    actual, answer = measure_time(lambda: model.predict(rows))
    baseline, expected = measure_time(lambda: peer.predict(rows))
    yield Result(
        "Perceptron.predict", name, PEER, actual, baseline, np.array_equal(answer, expected)
    )


def measure_contest(n: int, d: int) -> Iterator[Result]:
    X, y = make_planted_data(n, d, 0.05, seed=3)
    X = np.round(X * 1e5).astype(np.int64)
    table = [[n, d, n], *np.c_[y, X].tolist(), *X[::-1].tolist()]
    text = "\n".join(" ".join(map(str, row)) for row in table).encode()

    def run_python(*arguments: str) -> bytes:
        return subprocess.check_output([sys.executable, *arguments], input=text)

    actual, answer = measure_time(lambda: run_python("-m", "fastptron"))
    baseline, expected = measure_time(lambda: run_python("-c", NUMPY_CONTEST))
    yield Result("Contest command", f"{n:,} x {d}", "numpy", actual, baseline, answer == expected)


def run() -> Iterator[Result]:
    digits, labels = load_digits(return_X_y=True)
    X, y = make_ten_classes(30_000, 200)
    rng = np.random.default_rng(5)
    text = sparse.random_array((10_000, 2**20), density=50 / 2**20, format="csr", random_state=rng)
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield from measure_fit("digits, ten classes", digits, labels, [20, 1000])
        yield from measure_fit("30,000 x 200, ten classes", X, y, [5])
        yield from measure_partial_fit("one row, two classes", digits, labels % 2, 1)
        yield from measure_partial_fit("one row, ten classes", digits, labels, 1)
        yield from measure_partial_fit(
            "100 sparse rows of 2^20 features", text, y[:10_000] % 2, 100
        )
        yield from measure_predict("one row, ten classes", digits, labels, digits[:1])
        yield from measure_predict("digits, ten classes", digits, labels, digits)
        yield from measure_predict("30,000 x 200, two classes", X, y % 2, X)
        yield from measure_predict("30,000 x 200, ten classes", X, y, X)
    yield from measure_contest(4, 2)
    yield from measure_contest(200_000, 20)
