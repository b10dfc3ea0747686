"""Every call on every input type, against the same call on C-order float64."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

import fastptron
from benchmarks.harness import Result, make_planted_data, measure_time
from fastptron import Perceptron

SHAPES = [(20, 3), (20_000, 30), (200_000, 30)]
#: Weights for `scores`, by the number of rows, made outside the timing.
ONES = {n: np.ones(d) for n, d in SHAPES}


def train(X: Any, y: Any, order: str) -> Any:
    return fastptron.train(X, y, order=order, max_mistakes=300, threads=1).weights


CALLS = {
    **{f"train, {order}": partial(train, order=order) for order in fastptron.ORDERS},
    "scores": lambda X, y: fastptron.scores(X, ONES[len(y)], threads=1),
    "margin": lambda X, y: np.float32(fastptron.margin(X, y, threads=1).lower),
    "svm_margin": lambda X, y: np.float32(fastptron.svm_margin(X, y, threads=1).lower),
    "is_separable": lambda X, y: fastptron.is_separable(X, y, threads=1),
    "holdout": lambda X, y: fastptron.holdout(X, y, size=12, trials=100, threads=1).errors,
    "ladder": lambda X, y: fastptron.ladder(X, y, size=12, trials=100, threads=1).loo_errors,
    "Perceptron.fit": lambda X, y: Perceptron(n_jobs=1).fit(X, y).coef_,
}


def flip_labels(y: Any) -> Any:
    return np.where(np.arange(len(y)) % 20 == 7, -y, y)


def add_third_class(y: Any) -> Any:
    return np.where(np.arange(len(y)) % 20 == 7, 0, y)


ONE_THREAD = {"threads": 1}
KERNEL_OPTIONS: dict[str, Any] = {
    "kernel": fastptron.RBF(2**-14),
    "max_mistakes": 100,
    **ONE_THREAD,
}
CALLS |= {
    "guarantee": lambda X, y: fastptron.train(
        X, flip_labels(y), slack="auto", **ONE_THREAD
    ).error_bound(),
    "train, classes": lambda X, y: (
        fastptron.train(X, add_third_class(y), multiclass=True, max_passes=2, **ONE_THREAD).weights
    ),
    "train, normalize": lambda X, y: (
        fastptron.train(X, flip_labels(y), slack="auto", normalize=True, **ONE_THREAD).mistakes
    ),
    "train, kernel": lambda X, y: fastptron.train(X, y, **KERNEL_OPTIONS).updates,
    "soft margin": lambda X, y: np.float16(
        fastptron.margin(X, flip_labels(y), slack=4096, **ONE_THREAD).lower
    ),
    "separation": lambda X, y: fastptron.separation(X, flip_labels(y), **ONE_THREAD).kind,
}


def convert_to_each_input(X: Any, directory: str) -> Iterator[tuple[str, Any]]:
    path = Path(directory, f"{len(X)}.npy")
    np.save(path, X)
    yield "memory map", np.load(path, mmap_mode="r")
    yield "prepared", fastptron.prepare(X)
    yield "Fortran", np.asfortranarray(X)
    yield "DataFrame", pd.DataFrame(X, copy=True)
    yield from ((dtype, X.astype(dtype)) for dtype in ("float32", "int64", "int32", "int8"))
    yield "full CSR", sp.csr_array(X)
    if len(X) <= 20_000:
        yield "lists", X.tolist()


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        for n, d in SHAPES:
            X, y = make_planted_data(n, d, 0.2, 80)
            X = np.round(X * 18)  # every form holds these values exactly
            baselines = {
                name: measure_time(partial(call, X, y), 0.1) for name, call in CALLS.items()
            }
            for input_type, converted in convert_to_each_input(X, directory):
                for name, call in CALLS.items():
                    actual, result = measure_time(partial(call, converted, y), 0.05)
                    baseline, expected = baselines[name]
                    agree = np.array_equal(result, expected)
                    workload = f"{name}, {n:,} x {d}"
                    yield Result(
                        f"in: {input_type}", workload, "C-order float64", actual, baseline, agree
                    )
