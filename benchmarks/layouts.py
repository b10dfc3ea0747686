"""Layouts and dtypes against C-order float64, one pass against memory bandwidth, and memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import fastptron
from benchmarks.harness import Result, make_planted_data, measure_extra_memory, measure_time

LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "DataFrame": lambda X: pd.DataFrame(X, copy=True),
    "float32": lambda X: X.astype(np.float32),
    "int64": lambda X: X.astype(np.int64),
    "int16": lambda X: X.astype(np.int16),
}
RUNS = {
    "long, 200,000 x 16": (200_000, 16, 0.003, 0, 1000),
    "long, 30,000 x 300": (30_000, 300, 0.03, 0, 300),
    "noisy, 150,000 x 48": (150_000, 48, 0, 0.05, 10),
}


def compare_layouts() -> Iterator[Result]:
    for name, (n, d, gap, noise, passes) in RUNS.items():
        X, y = make_planted_data(n, d, gap, 77, noise)
        X = np.round(X * 4000)  # every form holds these values exactly
        train = partial(fastptron.train, y=y, max_passes=passes, threads=1)
        baseline, expected = measure_time(partial(train, X), 1)
        for layout, convert in LAYOUTS.items():
            actual, run = measure_time(partial(train, convert(X)), 1)
            agree = np.array_equal(run.weights, expected.weights)
            yield Result(layout, name, "C-order float64", actual, baseline, agree)


def measure_bandwidth() -> Iterator[Result]:
    X, _ = make_planted_data(400_000, 128, 0.1, 78)
    w, flat = np.ones(128), X.ravel()
    actual, scores = measure_time(partial(fastptron.scores, X, w, threads=1), 1)
    baseline, _ = measure_time(partial(np.dot, flat, flat), 1)
    name = f"{X.nbytes / 1e6:.0f} MB at {X.nbytes / actual / 1e9:.1f} GB/s"
    yield Result("one pass", name, "a bare read", actual, baseline, np.allclose(scores, X @ w))


def measure_memory() -> Iterator[Result]:
    for n, d in [(6_250_000, 10), (1_250_000, 50), (80_000, 784)]:
        for layout in "CF":
            setup = (
                "import numpy as np, fastptron\nfrom benchmarks.harness import make_planted_data\n"
                f"X, y = make_planted_data({n}, {d}, 0.02, 79)\nX = np.asarray(X, order='{layout}')"
            )
            extra = measure_extra_memory(setup, "fastptron.train(X, y, max_passes=60)")
            name = f"{n:,} x {d}, {layout} order"
            yield Result("train's memory", name, "X itself", extra, n * d * 8 / 1e6, True, "MB")


def run() -> Iterator[Result]:
    yield from compare_layouts()
    yield from measure_bandwidth()
    yield from measure_memory()
