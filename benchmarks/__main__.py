"""Run the benchmarks: `python -m benchmarks [subject ...] [--chart FILE]`."""

import argparse
import importlib
import statistics
import sys
from collections import defaultdict

from threadpoolctl import threadpool_limits

from benchmarks.harness import Result

SUBJECTS = [
    "training",
    "layouts",
    "interfaces",
    "holdout",
    "normalization",
    "geometry",
    "soft_margin",
    "separation",
    "estimator",
    "defaults",
    "large_fit",
    "kernels",
    "kernel_margin",
    "kernel_noise",
    "prediction",
    "fashion",
    "runner",
    "classifier",
    "files",
]


def print_result(result: Result) -> None:
    times = f"{result.actual:10.4g} {result.baseline:10.4g} {result.unit:3}"
    verdict = "" if result.agree else "  ANSWERS DIFFER"
    print(f"{result.job:24} {result.workload:48} {result.peer:18} {times}", end="")
    print(f" {result.ratio:8.2f}x{verdict}", flush=True)


def print_summary(results: list[Result]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[result.job, result.peer].append(result.ratio)
    print(f"\n{'job':24} {'peer':18} {'mean':>8} {'least':>8} {'most':>8}")
    for (job, peer), ratios in groups.items():
        values = (statistics.geometric_mean(ratios), min(ratios), max(ratios))
        print(f"{job:24} {peer:18}", *(f"{figure:8.2f}" for figure in values))


def draw_chart(results: list[Result], path: str) -> None:
    """The long runs' ratios as bars."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for shift, peer, colour in [(-0.2, "scikit-learn", "#0072b2"), (0.2, "numba", "#e69f00")]:
        runs = [result for result in results if (result.job, result.peer) == ("long runs", peer)]
        positions, ratios = [k + shift for k in range(len(runs))], [result.ratio for result in runs]
        bars = axes.barh(positions, ratios, 0.4, color=colour, label=peer)
        axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
        axes.set_yticks(range(len(runs)), [result.workload for result in runs])
    axes.set(xscale="log", xlabel="times as fast as the peer, on one thread")
    axes.set_xlim(1, 2 * axes.get_xlim()[1])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("subjects", nargs="*", help=f"any of {', '.join(SUBJECTS)}")
    parser.add_argument("--chart", help="draw the long runs to this image file")
    arguments = parser.parse_args()
    if unknown := set(arguments.subjects) - set(SUBJECTS):
        parser.error(f"no subject {unknown.pop()!r}; choose from {', '.join(SUBJECTS)}")
    results = []
    print(f"{'job':24} {'workload':48} {'peer':18} {'fastptron':>10} {'peer':>10}")
    for subject in arguments.subjects or SUBJECTS:
        module = importlib.import_module(f"benchmarks.{subject}")
        with threadpool_limits(1):
            for result in module.run():
                print_result(result)
                results.append(result)
    print_summary(results)
    if arguments.chart:
        draw_chart(results, arguments.chart)
    return 0 if all(result.agree for result in results) else 1


sys.exit(main())
