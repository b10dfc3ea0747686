"""The tables for the figure of two-feature data and its decision boundaries."""

from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner.population import FloatArray, Population, compute_norm

_MAX_POINTS = 1500
_MAX_SUPPORT_MARKERS = 100
_GRID_SIZE = 161  # points per axis, for a kernel or multiclass boundary


def build_tables(population: Population, run: fastptron.Run | None) -> dict[str, pd.DataFrame]:
    """`_points`: a sample of rows. `_regions`: the predicted class and its margin on a grid."""
    margin, settings = population.margin, population.settings
    support = margin.support[: _MAX_SUPPORT_MARKERS + 1]
    support = support[:0] if settings.slack or len(support) > _MAX_SUPPORT_MARKERS else support
    rows = np.union1d(np.random.default_rng(0).permutation(population.n)[:_MAX_POINTS], support)
    X = population.copy_rows(rows)
    points = pd.DataFrame(X.toarray() if population.sparse else X, columns=["x1", "x2"])
    points = points.assign(class_index=population.y[rows], name=population.listed(rows).label)
    points = points.assign(support=np.isin(rows, support))

    count = _GRID_SIZE if settings.kernel or settings.multiclass else 2
    axes = np.meshgrid(*(_build_axis(points[axis].to_numpy(), count) for axis in ("x1", "x2")))
    grid = pd.DataFrame({"x1": axes[0].ravel(), "x2": axes[1].ravel()})
    regions = [grid.assign(kind="grid", winner=0, lead=0.0)]
    for kind, model in {"widest": margin, "learned": run}.items():
        if model and population.separable and getattr(model, "representable", True):
            scores = _score_grid(model, grid.to_numpy())
            second, first = np.sort(scores)[:, -2:].T
            regions.append(grid.assign(kind=kind, winner=scores.argmax(1), lead=first - second))
    return {"_points": points, "_regions": pd.concat(regions)}


def _build_axis(values: FloatArray, count: int) -> FloatArray:
    padding = 0.12 * (np.ptp(values) or abs(values.max()) or 1)
    return np.linspace(values.min() - padding, values.max() + padding, count)


def _score_grid(model: Any, grid: FloatArray) -> FloatArray:
    """Scores with one column per class. With two classes, the negative class scores 0."""
    if model.weights is None:
        scores = model.decision_function(grid)
    else:  # scale the weights to norm <= 1, so that no score overflows
        scale = max(1.0, compute_norm(model.weights), compute_norm(model.bias))
        scores = fastptron.scores(grid, model.weights / scale, model.bias / scale)
    return np.asarray(scores if scores.ndim == 2 else np.outer(scores, [0, 1]))
