"""Reading a plain numeric CSV, against the faster of pandas' two exact parsers."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Data, Result, make_planted_data
from runner.files import load

REPETITIONS = 5


def read_with_pandas(path: Path, *, use_pyarrow: bool) -> Data:
    frame = pd.read_csv(path, engine="pyarrow" if use_pyarrow else "c")
    return frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy()


def measure_cpu_time(read: Callable[[], Data]) -> tuple[float, Data]:
    """Return the minimum CPU time of all threads, as the readers use different thread counts."""
    seconds = []
    for _ in range(REPETITIONS):
        start = time.process_time()
        data = read()
        seconds.append(time.process_time() - start)
    return min(seconds), data


def benchmark_csv(row_count: int, column_count: int, number_format: str, path: Path) -> Result:
    X, y = make_planted_data(row_count, column_count, 0.1, seed=0)
    header = ",".join([*(f"x{j}" for j in range(column_count)), "y"])
    formats = [number_format] * column_count + ["%d"]
    np.savetxt(path, np.c_[50 * X, y], formats, ",", header=header, comments="")
    actual, data = measure_cpu_time(partial(load, 0, path))
    peers = [
        measure_cpu_time(partial(read_with_pandas, path, use_pyarrow=u)) for u in (True, False)
    ]
    agree = all(all(map(np.array_equal, data, expected, strict=True)) for _, expected in peers)
    baseline = min(seconds for seconds, _ in peers)
    case = f"{row_count:,} x {column_count:,}, {number_format}"
    return Result("Reading CSV, CPU time", case, "pandas", actual, baseline, agree)


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        yield benchmark_csv(100_000, 30, "%.17g", path)
        yield benchmark_csv(100_000, 30, "%.3f", path)
        yield benchmark_csv(20_000, 300, "%d", path)
        yield benchmark_csv(1_000_000, 3, "%.6f", path)
        yield benchmark_csv(60, 50_000, "%.6f", path)
