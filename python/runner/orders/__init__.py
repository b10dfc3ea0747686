"""The built-in orders. Each is `f(population, **options)` and returns a value for `order=`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import fastptron
from runner.population import Population
from runner.settings import LIFTS

RowSelector = Callable[[fastptron.State], int]


def built_in(population: Population, rule: str) -> str:
    """The library's order named `rule`."""
    return rule


def adversarial(population: Population) -> Any:
    """The library's adversarial order, reusing `population.margin`."""
    if not population.separable:
        return "adversarial"
    X, y, margin = population.prepared, population.y, population.margin
    return fastptron.adversary(X, y, margin, bias=population.bias, threads=population.threads)


def centroid(population: Population) -> RowSelector:
    """Select the misclassified row with the largest inner product with the sample's mean z.

    Removing a row that was never updated moves that mean and can change the run. The order is
    therefore not deletion stable, and the out-of-sample theorem does not apply.
    """
    population.settings.refuse("order=centroid", "multiclass", "kernel")
    alignment = np.zeros(population.n)

    def select_row(state: fastptron.State) -> int:
        if state.mistakes == 0:
            total = population.combine(state.sample, np.ones(len(state.sample)))
            alignment[:] = population.scores(total)
        return int(state.wrong[np.argmax(alignment[state.wrong])])

    return select_row


def worst_case(population: Population) -> RowSelector:
    """The order with the most mistakes, found by exhaustive search at the start of each run."""
    population.settings.refuse("order=worst_case", *LIFTS)
    if population.settings.normalization:
        raise ValueError("order=worst_case needs integer rows, so it cannot take normalize=true")
    if population.threshold:
        raise ValueError("order=worst_case needs threshold=0; order=lookahead takes any")
    planned_rows: Iterator[int] = iter(())

    def select_row(state: fastptron.State) -> int:
        nonlocal planned_rows
        if state.mistakes == 0:
            rows = state.sample
            X = population.X if len(rows) == population.n else population.X[rows]
            worst = fastptron.worst_case(X, population.y[rows], bias=population.bias)
            planned_rows = iter(rows[worst.trace].tolist())
        return next(planned_rows)

    return select_row
