"""The runner from the command line: its default command, and its memory on a mapped file."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, make_planted_data, measure_time

RUNNER = [sys.executable, "-m", "runner"]


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        yield measure_default_command(Path(directory))
        yield measure_mislabelled_file(Path(directory))
        yield measure_mapped_file(Path(directory))


def measure_default_command(directory: Path) -> Result:
    """Time the default command, with its report, against importing its dependencies."""

    def run_command(command: list[str]) -> str:
        return subprocess.check_output(command, cwd=directory, encoding="utf-8")

    imports = [sys.executable, "-c", "import hydra, pandas, matplotlib.pyplot"]
    baseline, _ = measure_time(lambda: run_command(imports), time_limit=3)
    actual, summary = measure_time(lambda: run_command(RUNNER), time_limit=6)
    is_correct = (
        "holds" in summary and "confirmed" in summary and any(directory.rglob("report.html"))
    )
    return Result("runner", "default command", "its imports", actual, baseline, is_correct)


def measure_mislabelled_file(directory: Path, n: int = 1_000_000, d: int = 50) -> Result:
    """Time the default command on a file with 5% flipped labels, against the clean file."""
    path = _write_embeddings(directory / "mislabelled", n, d)
    y = np.load(path.with_name("y.npy"))
    flipped = np.arange(n) % 20 == 0
    np.save(path.with_name("noisy.npy"), np.where(flipped, y.min() + y.max() - y, y))

    def run_command(labels: str) -> str:
        options = [f"dataset.path={path}", f"dataset.label={path.with_name(labels)}"]
        command = [*RUNNER, "dataset=file", *options]
        return subprocess.check_output(command, cwd=directory, encoding="utf-8")

    baseline, _ = measure_time(lambda: run_command("y.npy"), time_limit=3)
    actual, summary = measure_time(lambda: run_command("noisy.npy"), time_limit=3)
    is_correct = "best slack: confirmed" in summary and "guaranteed" in summary
    return Result(
        "runner", f"{n:,} x {d}, 5% mislabelled", "the clean file", actual, baseline, is_correct
    )


def measure_mapped_file(directory: Path, n: int = 660_000, d: int = 768) -> Result:
    """Measure peak anonymous memory on 2 GB of float32, less the peak on a small file."""
    peaks, is_correct = [], True
    for rows in (1000, n):
        path = _write_embeddings(directory / str(rows), rows, d)
        options = [f"dataset.path={path}", f"dataset.label={path.with_name('y.npy')}"]
        out = path.with_name("out")
        peaks.append(
            _measure_peak_anonymous_memory([*RUNNER, "dataset=file", *options, f"out={out}"])
        )
        is_correct &= pd.read_parquet(out / "novikoff.parquet").verdict.tolist() == ["holds"]
    extra, size = peaks[1] - peaks[0], path.stat().st_size / 1e6
    return Result("runner memory", f"{n:,} x {d} .npy", "the file", extra, size, is_correct, "MB")


def _write_embeddings(directory: Path, n: int, d: int) -> Path:
    """Write separable rows to X.npy and y.npy, repeating one block at increasing scales."""
    directory.mkdir()
    block, labels = make_planted_data(min(n, 20_000), d, gap=1.0, seed=0)
    X = np.lib.format.open_memmap(directory / "X.npy", "w+", np.float32, (n, d))
    for start in range(0, n, len(block)):
        X[start : start + len(block)] = block[: n - start] * (1 + start / n / 10)
    X.flush()
    np.save(directory / "y.npy", np.resize(labels, n))
    return directory / "X.npy"


def _measure_peak_anonymous_memory(command: list[str]) -> float:
    """Return the maximum RssAnon in MB, sampled while `command` runs (Linux only)."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            if match := re.search(r"RssAnon:\s*(\d+)", status.read_text()):
                peak = max(peak, int(match[1]))
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak * 1024 / 1e6
