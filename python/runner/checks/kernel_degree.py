"""The margin, mistakes and error as functions of the degree of a polynomial kernel."""

import math
from typing import Any

import pandas as pd

import fastptron
from runner.checks import lessons
from runner.population import Population
from runner.report import NamedFigure, Result, Section, assign_colors, over_seeds
from runner.settings import Settings

_TRIALS = 50
_COUNT_DTYPES = dict.fromkeys(("mistakes", "updated", "passes", "unfinished_trials"), "Int64")
_PANELS = {
    "relative_margin": "Margin over radius, M/D",
    "mistakes": "Mistakes on all rows",
    "error": "Error on unseen rows",
}
_CAPTION = """The margin, the mistakes and the error against the degree. The degree changes the
length of every z, so the margin is divided by the radius. The bars are two standard errors. A
degree without a separator has no run."""


def validate(population: Population, order: Any, settings: Settings) -> None:
    lessons.reject_keys("kernel_degree", settings, "multiclass")
    if not isinstance(settings.kernel, fastptron.Polynomial):
        raise ValueError("the check kernel_degree needs kernel=polynomial")
    if len(lessons.get_sample_sizes(population, settings)) > 1:
        raise ValueError("the check kernel_degree takes one sample size; sweep sizes with -m")


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    margin, (size,) = population.margin, lessons.get_sample_sizes(population, settings)
    row: dict[str, Any] = {
        "degree": settings.kernel.degree,
        "status": margin.status,
        "radius": margin.radius,
        "margin": margin.lower,
        "relative_margin": margin.lower / margin.radius if margin.lower else 0.0,
        "bound": population.bound,
        **dict.fromkeys(("mistakes", "updated", "passes")),
        "sample_size": size,
        "trials": settings.trials or _TRIALS,
        **dict.fromkeys(("error", "error_se", "unfinished_trials"), math.nan),
    }
    if population.separable:
        options = lessons.get_capped_options(settings, order)
        run = population.call(fastptron.train, "Training", **options)
        if run.status == "converged":
            row |= {"mistakes": run.mistakes, "updated": (run.updates > 0).sum()}
            row |= {"passes": run.passes}
        options |= {"size": size, "trials": row["trials"]}
        runs = population.call(fastptron.holdout, f"Trials at K = {size:,}", **options)
        row |= lessons.summarize_trials("error", runs.misclassified / (population.n - size))
        row["unfinished_trials"] = (~runs.converged).sum()
    return {"kernel_degree": pd.DataFrame([row]).astype(_COUNT_DTYPES)}


def summary(results: list[Result]) -> list[Section]:
    columns = ["margin", "relative_margin", "bound", "mistakes", "updated", "error"]
    section = over_seeds("The degree of the kernel", results, "kernel_degree", columns)
    rows = pd.concat(result.tables["kernel_degree"] for result in results)
    separable = rows[rows.status == "separable"]
    if len(separable) < len(rows):
        section.after.append("Without a separator no run would end, so none was made.")
    if separable.mistakes.isna().any() or separable.unfinished_trials.any():
        section.after.append("Some runs did not converge: their mistakes are left blank.")
    return [section]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.report import canvas  # matplotlib is slow to import

    rows = pd.concat(
        result.tables["kernel_degree"].assign(
            line=result.format_labels(set(result.varied) - {"kernel.degree"})
        )
        for result in canvas.select_first_seed(results)
    ).sort_values("degree", kind="stable")
    rows["mistakes"] = rows.mistakes.astype(float)
    figure, axes = canvas.panels(list(_PANELS.values()))
    for name, color in assign_colors(rows.line).items():
        line = rows[rows.line == name]
        for ax, column in zip(axes, _PANELS, strict=True):
            ax.plot(line.degree, line[column], "o-", color=color, label=name)
        axes[-1].vlines(line.degree, *lessons.get_interval(line, "error"), color, alpha=0.3, lw=4)
    for ax in axes:
        ax.set(xlim=(rows.degree.min() - 0.5, rows.degree.max() + 0.5), ylim=(0, None))
        ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.label(figure, "degree", "")
    return [("kernel_degree", _CAPTION, figure)]
