"""Freund and Schapire's bound (1999) on the mistakes of one pass, which needs no separator.

For any unit u and γ > 0 it is ((R + Δ)/γ)², where R² = D² + 2·threshold and Δ² is the sum of
max(0, γ − u·z)² over the rows. Slack has no effect in the first pass, so Novikoff's bound for
any λ also applies, and its minimum over λ equals the minimum of this bound over u and γ.
"""

import math
from typing import Any

import pandas as pd

import fastptron
from runner.checks import slacks
from runner.population import Population
from runner.report import NamedFigure, Result, Section, format_number, over_seeds
from runner.settings import Settings
from runner.text import format_count

_TITLE = "Freund and Schapire's one-pass bound"
_GRID_REFINEMENT = 4


def validate(population: Population, order: Any, settings: Settings) -> None:
    settings.refuse("checks=hinge", "multiclass")


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    # The theorem requires that each row is presented once, so the order must have passes.
    has_passes = "passes" in settings.traits
    options = settings.training() | {"max_passes": 1, "max_mistakes": None}
    run = population.call(
        fastptron.train, "Training", order=order if has_passes else "cyclic", **options
    )

    search, hard = slacks.SlackSearch(population, _GRID_REFINEMENT), population.hard_margin
    _, bound, soft = search.minimize_bound(1)
    # γ is that of the soft-margin weights scaled to unit norm. Solving for Δ gives an upper bound.
    gamma = soft.lower / soft.weight_norm if soft.weight_norm else math.inf
    deviation = gamma * math.sqrt(bound) - search.effective_radius
    if hard and hard.bound(settings.threshold) <= bound and hard.lower:
        bound, gamma, deviation = hard.bound(settings.threshold), hard.lower, 0.0
    verdict = "vacuous" if bound >= population.n else "holds"
    row = {
        "n": population.n,
        "d": population.width,
        "radius": search.radius,
        "gamma": gamma,
        "deviation": deviation,
        "bound": bound,
        "mistakes": run.mistakes,
        "verdict": "violated" if run.mistakes > bound else verdict,
        "own_order": has_passes,
    }
    return {"hinge": pd.DataFrame([row])}


def summary(results: list[Result]) -> list[Section]:
    if results[1:]:
        return [over_seeds(_TITLE, results, "hinge", ["gamma", "deviation", "bound", "mistakes"])]
    row = results[0].tables["hinge"].iloc[0]
    radius_formula = "√(D² + 2t)" if results[0].config["threshold"] else "D"
    condition = f"With γ = {format_number(row.gamma)} and Δ = {format_number(row.deviation)}"
    condition = condition if math.isfinite(row.gamma) else "At best"
    section = Section(_TITLE, verdict=row.verdict)
    section.before += [
        f"If the rows miss a margin γ by a total deviation Δ, one pass makes at most "
        f"(({radius_formula} + Δ)/γ)² mistakes.",
        f"{condition} that is {format_number(row.bound)}. "
        f"One pass made {format_count(row.mistakes, 'mistake')}.",
    ]
    if row.verdict == "vacuous":
        section.after.append("The bound is no less than the number of rows, so it says nothing.")
    if not row.own_order:
        section.after.append("This order has no passes, so the rows were taken in input order.")
    return [section]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.report.canvas import plot_against_bound  # matplotlib is slow to import

    for result in (result for result in results if not result.tables["hinge"].own_order[0]):
        result.labels["order"] = "input order"
    caption = "Mistakes in one pass against Freund and Schapire's bound, one mark per seed."
    return [("one_pass", caption, plot_against_bound(results, "hinge", "mistakes in one pass"))]
