"""`holdout` against a numba loop with BLAS scoring, and on two threads against one."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastptron
from benchmarks import peers
from benchmarks.harness import Result, make_planted_data, measure_time

WORKLOADS = [
    (30_000, 12, 0.3, 60),
    (100_000, 40, 0.1, 1000),
    (20_000, 400, 0.3, 300),
    (80_000, 24, 0.2, 1500),
]
TRIALS = 500


def run() -> Iterator[Result]:
    peers.compile_numba()
    for n, d, gap, size in WORKLOADS:
        X, y = make_planted_data(n, d, gap, 75)
        rng = np.random.default_rng(76)
        samples = np.sort([rng.choice(n, size, replace=False) for _ in range(TRIALS)])
        name = f"{n:,} x {d}, {TRIALS} samples of {size:,}"
        call = partial(fastptron.holdout, X, y, samples=samples, order="cyclic")
        serial_seconds, serial = measure_time(partial(call, threads=1), 1)
        parallel_seconds, parallel = measure_time(partial(call, threads=2), 1)
        baseline, errors = measure_time(
            partial(peers.run_batched_holdout, X, y.astype(float), samples), 1
        )
        agree = np.array_equal(errors, serial.errors)
        yield Result("holdout", name, "numba and BLAS", serial_seconds, baseline, agree)
        agree = np.array_equal(parallel.errors, serial.errors)
        yield Result(
            "holdout on two threads", name, "one thread", parallel_seconds, serial_seconds, agree
        )
