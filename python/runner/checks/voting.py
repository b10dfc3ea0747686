"""Last, pocket, averaged and voted weights on inseparable data (Freund and Schapire, 1999)."""

import itertools
import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner import progress
from runner.checks import lessons
from runner.population import Population
from runner.report import PALETTE, NamedFigure, Result, Section, over_seeds
from runner.settings import Settings

_TRIALS = 40
_LINE_FORMATS = {"last": "s-", "pocket": "^-", "averaged": "o-", "voted": "x--"}
_CAPTION = """The error on unseen rows as training goes on, with two standard errors. All four come
from the same runs, and differ only in which weights predict."""


def validate(population: Population, order: Any, settings: Settings) -> None:
    unused = "slack", "kernel", "multiclass", "max_passes", "max_mistakes"
    lessons.reject_keys("voting", settings, *unused)
    lessons.require_order("voting", order, ("cyclic", "shuffled", "reshuffled"))


def check(
    population: Population, order: Any, settings: Settings, passes: list[float]
) -> dict[str, pd.DataFrame]:
    passes = lessons.parse_positive_numbers("check.voting.passes", passes)
    if any(count > 1 and count % 1 for count in passes):
        raise ValueError(f"check.voting.passes above 1 must be whole numbers, not {passes}")
    trials, rows = settings.trials or _TRIALS, []
    for size in lessons.get_sample_sizes(population, settings):
        rng = np.random.default_rng([settings.seed, size])
        indices = progress.track(f"Samples of {size:,}", range(trials))
        errors = [_run_trial(population, order, size, passes, rng) for _ in indices]
        for count, errors_by_weights in zip(passes, np.transpose(errors, (1, 2, 0)), strict=True):
            row = {"sample_size": size, "passes": float(count), "trials": trials}
            for weights, values in zip(_LINE_FORMATS, errors_by_weights, strict=True):
                row |= lessons.summarize_trials(weights, values)
            rows.append(row)
    return {"voting": pd.DataFrame(rows)}


def _run_trial(
    population: Population, order: str, size: int, passes: list[float], rng: np.random.Generator
) -> Any:
    """Test errors for one random sample, of shape (len(passes), len(_LINE_FORMATS))."""
    from sklearn.exceptions import ConvergenceWarning

    sample, unseen = np.split(rng.permutation(population.n), [size])
    sample, seed = np.sort(sample) if order == "cyclic" else sample, int(rng.integers(2**31))
    errors = []
    for count, weights in itertools.product(passes, _LINE_FORMATS):
        model = fastptron.Perceptron(
            fit_intercept=population.bias,
            max_iter=math.ceil(count),
            shuffle=order == "reshuffled",
            random_state=seed,
            threshold=population.threshold,
            n_jobs=population.threads,
        ).set_params(weights=weights)
        training_rows = sample[: math.ceil(min(count, 1) * size)]
        X, y = population.X[training_rows], population.y[training_rows]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if len(np.unique(y)) == 2:
                model.fit(X, y)
            else:  # `fit` rejects a sample with one class
                for _ in range(math.ceil(count)):
                    model.partial_fit(X, y, classes=[-1, 1])
        errors.append((model.predict(population.prepared) != population.y)[unseen].mean())
    return np.reshape(errors, (len(passes), len(_LINE_FORMATS)))


def summary(results: list[Result]) -> list[Section]:
    title, by = "Last, pocket, averaged and voted weights", ["sample_size", "passes"]
    section = over_seeds(title, results, "voting", list(_LINE_FORMATS), by)
    section.before.append(
        "The mean error on unseen rows of the final weights (last), the weights with the fewest "
        "training errors (pocket), their mean over the run (averaged), and their vote (voted)."
    )
    return [section]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.report import canvas  # matplotlib is slow to import

    tables = {
        ", ".join(filter(None, (name, f"trained on {size:,} rows"))): part
        for name, table in lessons.get_first_seed_tables(results, "voting").items()
        for size, part in table.groupby("sample_size")
    }
    figure, axes = canvas.panels(list(tables), height=4.4)
    for ax, table in zip(axes, tables.values(), strict=False):
        for (weights, line_format), color in zip(_LINE_FORMATS.items(), PALETTE, strict=False):
            low, high = lessons.get_interval(table, weights)
            ax.fill_between(table.passes, low, high, fc=color, alpha=0.13)
            ax.plot(table.passes, table[weights], line_format, color=color, label=weights)
        canvas.log_axis(ax, "x", table.passes)
        if table[list(_LINE_FORMATS)].all(axis=None):
            canvas.log_axis(ax, "y")
    canvas.label(figure, "passes", "error on unseen rows")
    return [("voting", _CAPTION, figure)]
