"""The out-of-sample bound at the slack that minimizes it."""

from typing import Any

import pandas as pd

from runner.checks import budget, out_of_sample, slacks
from runner.checks.classifier import suspects
from runner.checks.out_of_sample.sampling import sample_sizes
from runner.population import Population
from runner.settings import Settings

_MAX_KERNEL_ROWS = 5000  # above this only the largest size runs, as each needs O(n²) kernel values
_MAX_NORMALIZED_SIZE = 100_000  # larger samples take seconds each, and barely lower the bound
_MAX_RADIUS = 2.0**500  # above this, a useful slack overflows float64


def sizes(population: Population, order: Any, settings: Settings) -> list[int]:
    max_size = 7 * population.n // 10
    if settings.prefers_normalization():
        max_size = min(max_size, _MAX_NORMALIZED_SIZE)
    all_sizes = sample_sizes(population, order, settings, max_size)
    is_costly = settings.kernel and population.n > _MAX_KERNEL_ROWS and not settings.sizes
    return all_sizes[-1:] if is_costly else all_sizes


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    is_unneeded = population.supports_margin and _has_useful_hard_bound(population, order, settings)
    suspect_tables = {}
    if "classifier" not in settings.checks:  # which writes this table itself
        table = suspects.create_empty_table() if is_unneeded else suspects.find_suspects(population)
        suspect_tables["suspects"] = table
    if is_unneeded or not population.supports_margin:
        return {"soft": out_of_sample.measure_errors(population, order, [])[0]} | suspect_tables
    if settings.prefers_normalization() and not settings.normalization:
        population = population.with_normalization()
    search, sample_bounds = slacks.SlackSearch(population), []
    for size in sizes(population, order, settings) if search.effective_radius < _MAX_RADIUS else []:
        choice = search.minimize_bound((size + 1) / population.n)
        sample_bounds.append(out_of_sample.SampleBound(size, choice.slack, choice.mistakes))
    traits = settings.traits
    if not budget.supports_any_slack(population, order):
        order = "cyclic" if settings.exact else "shuffled"
        traits = frozenset(["passes", "fixed", *["random"] * (not settings.exact)])
    is_normalized = bool(population.settings.normalization)
    covered = population.with_settings(covered=True, traits=traits)
    return {
        "soft": out_of_sample.measure_errors(covered, order, sample_bounds)[0],
        "_soft": pd.DataFrame({"order": [order], "normalized": [is_normalized]}),
        "_soft_duplicates": out_of_sample.count_dependent_rows(population),
    } | suspect_tables


def _has_useful_hard_bound(population: Population, order: Any, settings: Settings) -> bool:
    """Whether the bound of `out_of_sample` without slack is below 1 at its largest size."""
    largest_size = max(sample_sizes(population, order, settings), default=0)
    margin = population.hard_margin
    return margin is not None and margin.bound(settings.threshold) < largest_size + 1
