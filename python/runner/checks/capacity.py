"""Cover's function counting theorem (1965): the fraction of labellings that are separable."""

from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner import progress
from runner.checks import lessons
from runner.cover import compute_cover_probability
from runner.population import Population
from runner.report import NamedFigure, Result, Section, assign_colors, over_seeds
from runner.settings import Settings

_TRIALS = 400
_CAPTION = """The fraction of random labellings that are separable, with its 95% interval, and
Cover's exact curve. It is one half at n = 2d, and falls more steeply there as d grows."""


def validate(population: Population, order: Any, settings: Settings) -> None:
    lessons.reject_keys("capacity", settings, "slack", "kernel", "multiclass")


def check(
    population: Population, order: Any, settings: Settings, ratios: list[float]
) -> dict[str, pd.DataFrame]:
    from scipy.stats import binomtest

    d, trials = population.d + population.bias, settings.trials or _TRIALS
    ratios = lessons.parse_positive_numbers("check.capacity.ratios", ratios)
    default_sizes = [max(1, round(ratio * d)) for ratio in ratios]
    options: dict[str, Any] = {"bias": settings.bias, "threads": settings.threads}
    rows = []
    for n in lessons.get_sample_sizes(population, settings, default_sizes, reserved_rows=0):
        rng, separable_count = np.random.default_rng([settings.seed, n]), 0
        for _ in progress.track(f"Labellings of {n:,} rows", range(trials)):
            X, y = population.X[rng.choice(population.n, n, replace=False)], rng.choice([-1, 1], n)
            separable_count += fastptron.is_separable(X, y, **options)
        low, high = binomtest(separable_count, trials).proportion_ci()
        fraction = {"share": separable_count / trials, "share_low": low, "share_high": high}
        rows.append({"n": n, "d": d, "ratio": n / d, "trials": trials, **fraction})
    table = pd.DataFrame(rows)
    return {"capacity": table.assign(cover=[compute_cover_probability(n, d) for n in table.n])}


def summary(results: list[Result]) -> list[Section]:
    columns = ["ratio", "share", "cover"]
    section = over_seeds("Cover's capacity", results, "capacity", columns, ["n"])
    section.before.append(
        "Each trial draws n rows, labels them at random, and proves whether they are separable. "
        "d counts the features, and the bias if there is one."
    )
    section.after.append("cover is exact for rows in general position, and else an upper bound.")
    return [section]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.report import canvas  # matplotlib is slow to import

    tables = lessons.get_first_seed_tables(results, "capacity")
    figure, (ax,) = canvas.panels([""], height=4.4)
    ax.axvline(2, color=canvas.GREY, linewidth=0.8)
    for (name, table), color in zip(tables.items(), assign_colors(tables).values(), strict=True):
        d = int(table.d.iloc[0])
        sizes = np.unique(np.linspace(table.n.min(), table.n.max(), 100).round().astype(int))
        curve = [compute_cover_probability(n, d) for n in sizes.tolist()]
        ax.plot(sizes / d, curve, color=color, linewidth=1.4)
        ax.vlines(table.ratio, table.share_low, table.share_high, color=color, alpha=0.3, lw=4)
        ax.plot(table.ratio, table.share, "o", color=color, label=name or f"d={d}")
    ax.plot([], [], color=canvas.GREY, label="Cover's curve")
    canvas.label(figure, "rows per dimension, n/d", "fraction that is separable")
    return [("capacity", _CAPTION, figure)]
