"""Three bounds on the error of a converged run, compared with the measured error."""

import math
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner.checks import lessons
from runner.population import Population
from runner.report import PALETTE, NamedFigure, Result, Section, over_seeds
from runner.settings import Settings, validate_confidence

_TRIALS, _SIZES = 100, (10, 30, 100, 300, 1000, 3000, 10_000)
_BOUND_STYLES = {
    "margin_bound": ("from the margin (1974)", "s-", PALETTE[0]),
    "guarantee": ("from the run", "^-", PALETTE[1]),
    "vc_bound": ("from the VC dimension", "D-", PALETTE[2]),
}
_CAPTION = """The error on unseen rows and three bounds on it. A bound in the grey region is above 1
and is vacuous. The margin bound applies to the mean error; the other two hold for one run, with the
stated confidence."""


def compute_vc_bound(size: int, dimension: float, confidence: float) -> float:
    """The VC bound (2/K)·(h·log₂(2eK/h) + log₂(2/δ)) for K = `size` and h = `dimension`.

    It bounds the error of any consistent classifier (Blumer, Ehrenfeucht, Haussler and Warmuth,
    1989). The first term bounds the log growth function at 2K points, which is 2K if 2K <= h.

    >>> round(compute_vc_bound(1000, 3, 0.95), 4)
    0.0756
    """
    point_count = 2 * size
    growth: float = point_count
    if point_count > dimension:
        growth = dimension * math.log2(math.e * point_count / dimension)
    return 2 * (growth + math.log2(2 / (1 - confidence))) / size


def validate(population: Population, order: Any, settings: Settings) -> None:
    lessons.reject_keys("bounds", settings, "slack", "multiclass")
    lessons.require_order("bounds", order)


def check(
    population: Population, order: Any, settings: Settings, confidence: float
) -> dict[str, pd.DataFrame]:
    validate_confidence("bounds", confidence)
    if not population.separable:
        raise ValueError("the check bounds needs separable data; checks=guarantee does not")
    options = lessons.get_capped_options(settings, order) | {"trials": settings.trials or _TRIALS}
    # The dimension of the space of z is at least the VC dimension of its planes.
    dimension = population.dimension if population.dimension < 1e300 else math.inf
    rows = []
    for size in lessons.get_sample_sizes(population, settings, _SIZES):
        (options["seed"],) = np.random.SeedSequence([settings.seed, size]).generate_state(1)
        runs = population.call(fastptron.holdout, f"Trials at K = {size:,}", size=size, **options)
        # An unconverged run has no guarantee: k = K gives the trivial bound 1.
        counts, indices = np.unique_inverse(np.where(runs.converged, runs.updated, size))
        guarantees = np.take([fastptron.error_bound(k, size, confidence) for k in counts], indices)
        errors, finished = runs.misclassified / (population.n - size), runs.converged.all()
        rows.append(
            {"sample_size": size, "trials": len(errors)}
            | lessons.summarize_trials("error", errors)
            | {"margin_bound": population.bound / (size + 1) if finished else math.nan}
            | {"guarantee": guarantees.mean(), "updated": runs.updated.mean()}
            | {"vc_bound": compute_vc_bound(size, dimension, confidence) if finished else math.nan}
            | {"vc_dimension": float(dimension), "confidence": float(confidence)}
            | {"unfinished_trials": int((~runs.converged).sum())}
        )
    return {"bounds": pd.DataFrame(rows)}


def summary(results: list[Result]) -> list[Section]:
    columns = ["error", *_BOUND_STYLES]
    section = over_seeds("Three bounds on the error", results, "bounds", columns, ["sample_size"])
    section.before.append(
        "margin_bound grows with D²/M², guarantee with the rows that the run updated, and vc_bound "
        "with the dimension. From 1 up, a bound says nothing."
    )
    if any(result.tables["bounds"].unfinished_trials.any() for result in results):
        section.after.append("If a trial did not converge, two bounds do not apply and are blank.")
    return [section]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.report import canvas  # matplotlib is slow to import

    tables = lessons.get_first_seed_tables(results, "bounds")
    figure, axes = canvas.panels(list(tables), height=4.4)
    values = pd.concat(tables.values())[["error", *_BOUND_STYLES]]
    y_min = min(0.1, values[values > 0].min().min()) / 3
    lowest_bounds = (table[list(_BOUND_STYLES)].min().max() for table in tables.values())
    y_max = min(10**4, 30 * max(1, *lowest_bounds))
    for ax, table in zip(axes, tables.values(), strict=False):
        ax.axhspan(1, y_max, color=canvas.GREY, alpha=0.15, linewidth=0)
        sizes, has_errors = table.sample_size, table.error > 0
        for column, (name, line_format, color) in _BOUND_STYLES.items():
            bound = table[column].clip(upper=1000 * y_max)
            ax.plot(sizes, bound, line_format, color=color, markersize=4, label=name)
        ax.plot(sizes, table.error.where(has_errors), "o-", color=canvas.INK, label="the error")
        if not has_errors.all():
            points = sizes[~has_errors], [y_min] * (~has_errors).sum()
            ax.plot(*points, "v", color=canvas.INK, label="no error seen", **canvas.HOLLOW)
        canvas.log_axis(ax, "x", sizes)
        ax.set(yscale="log", ylim=(y_min / 1.5, y_max))
        canvas.log_axis(ax, "y")
    canvas.label(figure, "sample size K", "error on unseen rows")
    return [("bounds", _CAPTION, figure)]
