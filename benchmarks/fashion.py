"""`KernelPerceptron` at degree 4 on all of Fashion-MNIST, on every core. It has no peer."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Result, load_fashion_mnist, measure_extra_memory
from fastptron import KernelPerceptron


def run() -> Iterator[Result]:
    if (images := load_fashion_mnist()) is None:
        return
    X, y, X_test, y_test = images
    for weights in "last", "averaged", "voted":
        start = time.perf_counter()
        model = KernelPerceptron("poly", degree=4, weights=weights).fit(X, y)
        middle = time.perf_counter()
        error = 100 * np.mean(model.predict(X_test) != y_test)
        figures = {"fit": middle - start, "predict": time.perf_counter() - middle, "error": error}
        for metric, figure in figures.items():
            unit = "%" if metric == "error" else "s"
            yield Result(
                "Fashion-MNIST, degree 4",
                f"{weights}, {metric}",
                "none",
                figure,
                figure,
                True,
                unit,
            )
    setup = "from benchmarks.fashion import *\nX, y, *_ = load_fashion_mnist()"
    extra = measure_extra_memory(setup, "KernelPerceptron('poly', degree=4, max_iter=1).fit(X, y)")
    yield Result("kernel fit, memory", "Fashion-MNIST, degree 4", "2 GB", extra, 2000, True, "MB")
