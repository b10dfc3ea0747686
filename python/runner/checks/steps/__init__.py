"""A run on two features, update by update, with the terms of Novikoff's proof after each."""

import math
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner.population import IndexArray, Population
from runner.settings import Settings

_SEGMENT_LENGTH = 200  # updates shown from each of the start, middle and end of a long run
_MAX_UPDATES = 100_000
_MAX_SCANNING_UPDATES, _MAX_SCANNED_ROWS = 10_000, 10**8  # for orders without passes
_MAX_DRAWN_ROWS = 1000


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    if population.width != 2 or settings.kernel or settings.multiclass or settings.normalization:
        return {}
    options = settings.training()
    # Without a user cap, assume that a plugin order may need a separator even if undeclared.
    safe_without_separator = not callable(order) or settings.max_passes or settings.max_mistakes
    own_order = population.separable or (
        safe_without_separator and "needs_separator" not in settings.traits
    )
    options["max_mistakes"] = min(
        settings.max_mistakes or _MAX_UPDATES, _get_update_cap(population, settings)
    )
    options["order"] = order if own_order else "cyclic"
    try:
        run = population.call(fastptron.train, "Tracing", trace=True, **options)
    except OverflowError:  # do not fail the job: its other checks may not train on this data
        return {}
    shown = _select_shown_updates(run.mistakes)
    assert run.trace is not None
    steps = _build_step_table(population, run).iloc[shown]
    rng = np.random.default_rng(0)
    drawn = rng.choice(population.n, min(population.n, _MAX_DRAWN_ROWS), replace=False)
    names, classes = population.columns, population.classes
    metadata = {
        "n": population.n,
        "converged": run.status == "converged",
        "own_order": bool(own_order),
        "slack": run.slack,
        "margin": population.margin.lower,
        "radius": population.margin.radius,
        "bound": population.bound,
        **dict(zip(("x1", "x2"), names or ("first feature", "second feature"), strict=True)),
        "negative": str(classes[0]) if classes else "negative",
        "positive": str(classes[-1]) if classes else "positive",
    }
    return {
        "_steps": steps,
        "_steps_rows": _build_row_table(population, np.union1d(drawn, run.trace[shown]), run),
        "_steps_run": pd.DataFrame([metadata]),
    }


def _get_update_cap(population: Population, settings: Settings) -> int:
    if not population.separable:
        return _SEGMENT_LENGTH
    if "passes" in settings.traits:
        return _MAX_UPDATES
    return max(_SEGMENT_LENGTH, min(_MAX_SCANNING_UPDATES, _MAX_SCANNED_ROWS // population.n))


def _select_shown_updates(count: int) -> IndexArray:
    if count <= 3 * _SEGMENT_LENGTH:
        return np.arange(count)
    tail_start = count - _SEGMENT_LENGTH
    middle = np.linspace(_SEGMENT_LENGTH, tail_start - 1, _SEGMENT_LENGTH).round().astype(np.int64)
    return np.concatenate([np.arange(_SEGMENT_LENGTH), middle, np.arange(tail_start, count)])


def _build_row_table(population: Population, rows: IndexArray, run: fastptron.Run) -> pd.DataFrame:
    """A table of `rows` in the dtype of the weights, so that sums round as in the run."""
    X = population.X[rows]
    X = (X.toarray() if population.sparse else X).astype(run.weights.dtype)
    line = 0 if population.lines is None else np.asarray(population.lines)[rows]
    columns = {"row": population.get_row_numbers(rows), "line": line}
    columns |= {"x1": X[:, 0], "x2": X[:, 1]}
    return pd.DataFrame(columns | {"y": population.y[rows].astype(np.int64)})


@np.errstate(over="ignore", under="ignore")
def _build_step_table(population: Population, run: fastptron.Run) -> pd.DataFrame:
    """Each update's row, how often it was updated `earlier`, and the weights before and after."""
    steps = _build_row_table(population, np.asarray(run.trace), run)
    m, earlier = np.arange(1, len(steps) + 1), steps.groupby("row").cumcount().to_numpy()
    z = steps[["x1", "x2"]].assign(one=int(population.bias)).to_numpy() * steps[["y"]].to_numpy()
    w = np.cumsum(np.vstack([np.zeros_like(z[:1]), z]), axis=0)
    steps[["old_w1", "old_w2", "old_b"]], steps[["w1", "w2", "b"]] = w[:-1], w[1:]
    # Each slack coordinate of w is √λ·k after k updates of its row, and (k + 1)² - k² = 2k + 1.
    slack_norm = math.sqrt(run.slack) * np.sqrt(np.cumsum(2 * earlier + 1))
    norm = np.hypot(np.hypot.reduce(w[1:].astype(np.float64), axis=1), slack_norm)
    # u·z >= M for every row. With slack, the row's slack coordinate raises u·z to M.
    margin = population.margin
    alignments = np.maximum((z * np.append(margin.weights, margin.bias)).sum(axis=1), margin.lower)
    chain = {"floor": m * margin.lower, "alignment": np.cumsum(alignments), "norm": norm}
    return steps.assign(
        m=m, earlier=earlier, **chain, ceiling=np.sqrt(m) * population.effective_radius
    )
