"""Shared benchmark utilities: the result row, timing, synthetic data and peak memory."""

import gzip
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Data = tuple[NDArray[Any], NDArray[Any]]


@dataclass(frozen=True)
class Result:
    """One comparison. `actual` and `baseline` are in `unit`, and lower is better."""

    job: str
    workload: str
    peer: str
    actual: float
    baseline: float
    agree: bool
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.baseline / self.actual if self.actual else float("inf")


def measure_time[T](call: Callable[[], T], time_limit: float = 0.5) -> tuple[float, T]:
    """Repeat `call` for `time_limit` seconds. Return the minimum time and the result."""
    best, deadline = float("inf"), time.perf_counter() + time_limit
    while True:
        start = time.perf_counter()
        result = call()
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            return best, result


def make_planted_data(n: int, d: int, gap: float, seed: int, noise: float = 0.0) -> Data:
    """Gaussian rows at least `gap` from a random hyperplane, with a fraction `noise` flipped."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    normal = rng.standard_normal(d)
    normal /= np.linalg.norm(normal)
    y = np.where(X @ normal >= 0, 1, -1)
    X += np.outer(gap * y, normal)
    return X, np.where(rng.random(n) < noise, -y, y)


def find_public_file(name: str) -> Path | None:
    """A file in the directory that FASTPTRON_DATA names, if that is set."""
    directory = os.environ.get("FASTPTRON_DATA")
    return Path(directory, name) if directory else None


def load_fashion_mnist() -> tuple[NDArray[np.uint8], ...] | None:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf), if Debian's dataset-fashion-mnist is installed:
    the training rows and labels, then those for testing."""
    directory = Path("/usr/share/datasets/fashion-mnist")

    def read_idx(name: str, header: int) -> NDArray[np.uint8]:
        return np.frombuffer(
            gzip.decompress((directory / name).read_bytes()), np.uint8, offset=header
        )

    def read_split(name: str) -> tuple[NDArray[np.uint8], ...]:
        images = read_idx(f"{name}-images-idx3-ubyte.gz", 16)
        return images.reshape(-1, 784), read_idx(f"{name}-labels-idx1-ubyte.gz", 8)

    return (*read_split("train"), *read_split("t10k")) if directory.exists() else None


def measure_extra_memory(setup: str, call: str) -> float:
    """The megabytes that `call` adds to the peak of a fresh process after `setup` (Linux)."""
    script = f"""
import re, pathlib
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
{setup}
pathlib.Path("/proc/self/clear_refs").write_text("5")
before = peak()
{call}
print((peak() - before) * 1024 / 1e6)
"""
    process = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True)
    return float(process.stdout.split()[-1])
