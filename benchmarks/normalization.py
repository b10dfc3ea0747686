"""The cost of normalization: each call against the same call on the rows as given."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import scipy.sparse as sp
from numpy.random import default_rng

import fastptron
from benchmarks.harness import Result, make_planted_data, measure_time
from benchmarks.training import generate_word_counts


def compare(job: str, workload: str, call: Callable[..., Any]) -> Result:
    actual, _ = measure_time(partial(call, normalize=True))
    baseline, _ = measure_time(partial(call, normalize=False))
    return Result(job, workload, "normalize=False", actual, baseline, True)


def fit_stream(chunks: list[tuple[Any, Any]], normalize: bool) -> None:
    model = fastptron.Perceptron(normalize=normalize)
    for X, y in chunks:
        model.partial_fit(X, y, classes=[-1, 1])


def run() -> Iterator[Result]:
    X, y = make_planted_data(1_000_000, 50, 0.1, 81)
    holdout = partial(fastptron.holdout, X, y, size=1000, trials=100, threads=1)
    yield compare("normalized holdout", "1,000,000 x 50", holdout)
    for n in 20_000, 100_000:
        X, y = generate_word_counts(n, 50_000, 60)
        # `CountVectorizer.fit_transform` leaves the indices unsorted.
        indices = default_rng(82).permutation(50_000).astype(X.indices.dtype)[X.indices]
        unsorted = sp.csr_array((X.data, indices, X.indptr), X.shape)
        for name, rows in ("sorted", X), ("unsorted", unsorted):
            train = partial(fastptron.train, rows, y, order="shuffled", max_passes=5, threads=1)
            yield compare("normalized word counts", f"{n:,} x 50,000, {name}", train)
    X, y = generate_word_counts(60_000, 2**20, 60)
    chunks = [
        (X[start : start + 1000], y[start : start + 1000]) for start in range(0, 60_000, 1000)
    ]
    yield compare("normalized stream", "60 chunks of 1,000 x 2^20", partial(fit_stream, chunks))
