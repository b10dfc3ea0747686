"""Helpers shared by the checks of the teaching presets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import fastptron
from runner.population import Population
from runner.report import Result
from runner.settings import Settings

#: The orders that do not use the population's margin, and so accept any sample and labels.
_MARGIN_FREE_ORDERS = tuple(order for order in fastptron.ORDERS if order != "adversarial")
_DEFAULT_MAX_MISTAKES = 10**6


def get_capped_options(settings: Settings, order: Any) -> dict[str, Any]:
    """Training options for one trial, with a default `max_mistakes` if the user set none."""
    max_mistakes = settings.max_mistakes or _DEFAULT_MAX_MISTAKES
    return settings.training() | {"order": order, "max_mistakes": max_mistakes}


def reject_keys(check: str, settings: Settings, *keys: str) -> None:
    """Raise if `exact` or one of `keys` is set, because `check` would ignore it."""
    settings.refuse(f"the check {check}", *keys)
    if used := [key for key in (*keys, "exact") if getattr(settings, key)]:
        raise ValueError(f"the check {check} has no use for {' or '.join(used)}")


def require_order(check: str, order: Any, supported: Sequence[str] = _MARGIN_FREE_ORDERS) -> None:
    if not (isinstance(order, str) and order in supported):
        raise ValueError(f"the check {check} needs one of the orders {', '.join(supported)}")


def parse_positive_numbers(key: str, values: Any) -> list[Any]:
    """Validate `values`, the value of config `key`, and return them sorted and deduplicated."""
    values = values if isinstance(values, list) else [values]
    if not values or not all(type(v) in (int, float) and 0 < v < math.inf for v in values):
        raise ValueError(f"{key} must list numbers above 0, not {values}")
    return sorted(set(values))


def get_sample_sizes(
    population: Population, settings: Settings, default: Sequence[int] = (), reserved_rows: int = 1
) -> list[int]:
    """`settings.sizes`, or else the feasible sizes in `default`, or else 70% of the rows.

    Each size must leave `reserved_rows` rows unsampled.
    """
    max_size = population.n - reserved_rows
    feasible = [size for size in default if size <= max_size] or [max(1, population.n * 7 // 10)]
    sizes = sorted(set(settings.sizes or feasible))
    if sizes[-1] > max_size:
        raise ValueError(
            f"a sample of {sizes[-1]:,} is too large: "
            f"{population.n:,} rows allow {max(max_size, 0):,}"
        )
    return sizes


def summarize_trials(name: str, values: ArrayLike) -> dict[str, float]:
    """The columns `name` and `name_se`: the mean of the trials, and its standard error."""
    trials = pd.Series(np.asarray(values, np.float64))
    return {name: trials.mean(), f"{name}_se": np.asarray(trials.sem()).item()}


def get_interval(table: pd.DataFrame, name: str) -> tuple[Any, Any]:
    """The column `name` minus and plus two standard errors."""
    return table[name] - 2 * table[f"{name}_se"], table[name] + 2 * table[f"{name}_se"]


def get_first_seed_tables(results: Sequence[Result], table: str) -> dict[str, pd.DataFrame]:
    """The named `table` of the first seed of each setting in a sweep, by the setting's name."""
    tables: dict[str, pd.DataFrame] = {}
    for result in results:
        tables.setdefault(result.format_labels(set(result.varied) - {"seed"}), result.tables[table])
    return tables
