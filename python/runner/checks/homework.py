"""The first exercise of Learning From Data: a random target, a small sample, and one run."""

from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner import progress
from runner.checks import lessons
from runner.population import Population
from runner.report import NamedFigure, Result, Section, assign_colors, over_seeds
from runner.settings import Settings

_TRIALS, _SIZES = 1000, (10, 100)
_MAX_FEATURES = 100  # sampling a target costs O(d³)
_CAPTION = """The updates until no row of the sample is wrong, and the error on the other rows, with
two standard errors. A few samples with a tiny margin pull the mean far above the median."""


def square(seed: int, n: int, d: int) -> tuple[Any, Any]:
    """Rows uniform in [-1, 1]^d, labelled by the plane through d more such points."""
    if min(n, d) < 1 or d > _MAX_FEATURES:
        raise ValueError(f"dataset.n must be at least 1, and dataset.d from 1 to {_MAX_FEATURES}")
    points = np.random.default_rng(seed).uniform(-1, 1, (d + n, d))
    return points[d:], _label_by_plane(points[d:], points[:d])


def _label_by_plane(X: Any, points: Any) -> Any:
    """Labels ±1 for the rows of X, by their side of the plane through the d `points`."""
    plane = np.linalg.svd(np.column_stack([points, np.ones(len(points))]))[2][-1]
    return np.where(fastptron.scores(X, plane[:-1], plane[-1], threads=1) > 0, 1, -1)


def validate(population: Population, order: Any, settings: Settings) -> None:
    lessons.reject_keys("homework", settings, "multiclass")
    lessons.require_order("homework", order)
    if population.sparse or population.d > _MAX_FEATURES:
        raise ValueError(f"the check homework needs dense rows of up to {_MAX_FEATURES} features")


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    trials, rows = settings.trials or _TRIALS, []
    for size in lessons.get_sample_sizes(population, settings, _SIZES, population.d + 1):
        rng = np.random.default_rng([settings.seed, size])
        indices = progress.track(f"Targets at N = {size:,}", range(trials))
        runs = [_run_trial(population, order, size, rng) for _ in indices]
        updates, errors, converged = np.transpose(runs)
        rows.append(
            {"sample_size": size, "trials": trials, **lessons.summarize_trials("updates", updates)}
            | {"updates_median": np.median(updates), **lessons.summarize_trials("error", errors)}
            | {"unfinished_trials": trials - int(converged.sum())}
        )
    return {"homework": pd.DataFrame(rows)}


def _run_trial(
    population: Population, order: Any, size: int, rng: np.random.Generator
) -> tuple[int, float, bool]:
    """Train once on a new random target. Returns the updates, the error and convergence."""
    sampled = rng.choice(population.n, population.d + size, replace=False)
    points = population.X[sampled[: population.d]].astype(np.float64)
    sample = sampled[population.d :]
    points[0] *= population.bias  # without a bias, the target passes through the origin
    y = _label_by_plane(population.prepared, points) * rng.choice([-1, 1])
    options = lessons.get_capped_options(population.settings, order)
    options["seed"] = int(rng.integers(2**63))
    run = fastptron.train(population.X[sample], y[sample], **options)
    misclassified = run.decision_function(population.prepared, threads=population.threads) * y <= 0
    return run.mistakes, np.delete(misclassified, sampled).mean(), run.status == "converged"


def summary(results: list[Result]) -> list[Section]:
    columns = ["trials", "updates", "updates_se", "updates_median", "error", "error_se"]
    section = over_seeds("Updates and error", results, "homework", columns, ["sample_size"])
    section.before.append(
        "Each trial labels the rows by a new plane through random rows. It trains on a sample "
        "until convergence, and counts the errors on the other rows."
    )
    if count := sum(result.tables["homework"].unfinished_trials.sum() for result in results):
        section.after.append(f"Trials stopped by a limit, but included in the means: {count:,}.")
    return [section]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.report import canvas  # matplotlib is slow to import

    tables = lessons.get_first_seed_tables(results, "homework")
    figure, axes = canvas.panels(["Updates", "Error on unseen rows"])
    for (name, table), color in zip(tables.items(), assign_colors(tables).values(), strict=True):
        for ax, column in zip(axes, ("updates", "error"), strict=True):
            low, high = lessons.get_interval(table, column)
            ax.vlines(table.sample_size, low, high, color, alpha=0.3, lw=4)
            ax.plot(table.sample_size, table[column], "o-", color=color, label=name or "mean")
        axes[0].plot(table.sample_size, table.updates_median, "x:", color=color)
    axes[0].plot([], [], "x:", color=canvas.GREY if len(tables) > 1 else color, label="median")
    sizes = pd.concat(tables.values())
    for ax, column in zip(axes, ("updates", "error"), strict=True):
        canvas.log_axis(ax, "x", sizes.sample_size)
        if sizes[column].all():
            canvas.log_axis(ax, "y")
    canvas.label(figure, "sample size N", "")
    return [("homework", _CAPTION, figure)]
