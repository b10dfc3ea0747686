"""The perceptron as other tools run it."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Perceptron

Weights = NDArray[np.float64]


def train_scikit_learn(X: Any, y: NDArray[Any], passes: int, bias: bool = True) -> Weights:
    model = Perceptron(shuffle=False, tol=None, max_iter=passes, fit_intercept=bias).fit(X, y)
    return np.append(model.coef_, model.intercept_)


@numba.njit(fastmath=True)
def _run_numba_loop(X: NDArray[Any], y: NDArray[Any], passes: int) -> Weights:
    n, d = X.shape
    w, b = np.zeros(d), 0.0
    for _ in range(passes):
        is_clean = True
        for i in range(n):
            score = b
            for j in range(d):
                score += w[j] * X[i, j]
            if y[i] * score <= 0:
                for j in range(d):
                    w[j] += y[i] * X[i, j]
                b += y[i]
                is_clean = False
        if is_clean:
            break
    return np.append(w, b)


def train_numba(X: NDArray[Any], y: NDArray[Any], passes: int) -> Weights:
    return _run_numba_loop(X, y.astype(np.float64, copy=False), passes)


@numba.njit(fastmath=True)
def train_numba_with_slack(X: NDArray[Any], y: NDArray[Any], passes: int, slack: float) -> Weights:
    n, d = X.shape
    w, b, slack_term = np.zeros(d), 0.0, np.zeros(n)
    for _ in range(passes):
        for i in range(n):
            score = b
            for j in range(d):
                score += w[j] * X[i, j]
            if y[i] * score + slack_term[i] <= 0:
                for j in range(d):
                    w[j] += y[i] * X[i, j]
                b += y[i]
                slack_term[i] += slack
    return np.append(w, b)


@numba.njit(fastmath=True)
def train_numba_multiclass(X: NDArray[Any], y: NDArray[Any], passes: int) -> Weights:
    n, d = X.shape
    W, b = np.zeros((y.max() + 1, d)), np.zeros(y.max() + 1)
    scores = np.zeros_like(b)
    for _ in range(passes):
        for i in range(n):
            label, rival = y[i], int(y[i] == 0)
            for k in range(len(b)):
                score = b[k]
                for j in range(d):
                    score += W[k, j] * X[i, j]
                scores[k] = score
                if k != label and k > rival and score > scores[rival]:
                    rival = k
            if scores[label] <= scores[rival]:
                for k, sign in ((label, 1.0), (rival, -1.0)):
                    for j in range(d):
                        W[k, j] += sign * X[i, j]
                    b[k] += sign
    return np.append(W, b)


def compile_numba() -> None:
    train_numba(np.eye(2), np.array([1, -1]), 1)


def train_numpy_greedy(
    Z: NDArray[Any], gain: float, priority: NDArray[Any] | None, max_mistakes: int
) -> Weights:
    """One matrix-vector product for each update, on rows already signed."""
    w = np.zeros(Z.shape[1])
    for _ in range(max_mistakes):
        scores = Z @ w
        if priority is None and gain < 0:
            row = scores.argmin()
        else:
            keys = scores if priority is None else scores + priority
            row = np.where(scores <= 0, keys, -np.inf).argmax()
        if scores[row] > 0:
            break
        w += Z[row]
    return w


def run_batched_holdout(
    X: NDArray[Any], y: NDArray[Any], samples: NDArray[Any]
) -> NDArray[np.int64]:
    """The numba loop on each sample until it converges, then BLAS on blocks of rows."""
    W = np.array([train_numba(X[sample], y[sample], 10**9) for sample in samples]).T
    weights, bias = np.ascontiguousarray(W[:-1]), W[-1]
    errors = np.zeros(len(samples), np.int64)
    for start in range(0, len(X), 512):
        scores = X[start : start + 512] @ weights
        scores += bias
        scores *= y[start : start + 512, None]
        errors += (scores <= 0).sum(axis=0)
    return errors
