"""Campi and Garatti's sample compression bound (2023) on the error on new rows, from one run."""

import math
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner.checks import budget, weights
from runner.datasets import Standardized
from runner.duplicates import list_groups
from runner.population import IndexArray, Population
from runner.report import Result, Section, format_number, over_seeds
from runner.settings import Settings, validate_confidence
from runner.text import format_count, format_percent

_TITLE = "Guarantee on new rows"
_DTYPES = {"n": int, "updated": int, "slack": float, "confidence": float, "error_bound": float}
_DTYPES |= {"verdict": str, "mistakes": int, "order_used": str}
_DTYPES |= {"duplicate_rows": int, "groups": int, "updated_groups": int}
_DTYPES |= {"normalized": bool, "reference_rows": int, "gamma": float}
_MIN_REFERENCE_ROWS, _MAX_REFERENCE_ROWS = 3, 1024
# λ/D² for unit rows. A noisy row is then rarely updated twice, so it causes fewer updates of other
# rows: the compression set is smaller, and the run shorter, than with λ = D².
_UNIT_ROW_SLACK = 8.0


def check(
    population: Population, order: Any, settings: Settings, confidence: float
) -> dict[str, pd.DataFrame]:
    validate_confidence("guarantee", confidence)
    if isinstance(population.data, Standardized) and not settings.bias:
        return _create_skipped_tables(
            "dataset.standardize centers on all rows, and only a bias can undo that"
        )
    groups, duplicate_count = population.groups, population.duplicate_count
    population, reference_rows = _fit_preprocessing(population)
    settings = population.settings
    order = order if budget.supports_any_slack(population, order) else "shuffled"
    options = settings.training() | {"order": order, "slack": _choose_slack(settings)}
    if settings.max_passes is None and settings.max_mistakes is None:
        options["max_mistakes"] = fastptron.MISTAKE_CAP
    try:
        run = population.call(fastptron.train, "Training with slack", **options)
    except OverflowError:
        return _create_skipped_tables("a run with slack overflows on rows this large")
    # The bound is conditional on the reference rows, so neither n nor k counts them.
    # Dropping every group with a reference row would drop large groups preferentially. So a group
    # is dropped only if its first row was drawn, and otherwise counts in the compression.
    reference_groups = reference_rows[groups[reference_rows] == reference_rows]
    compression_groups = list_groups(groups[np.r_[run.compression, reference_rows]])
    row: dict[str, Any] = {
        "n": population.n - len(reference_rows),
        "updated": np.isin(run.compression, reference_rows, invert=True).sum(),
        "slack": run.slack,
        "confidence": confidence,
        "error_bound": math.nan,
        "verdict": "unfinished",
        "mistakes": run.mistakes,
        "order_used": order,
        "duplicate_rows": duplicate_count,
        "groups": len(list_groups(groups)) - len(reference_groups),
        "updated_groups": len(compression_groups) - len(reference_groups),
        "normalized": bool(settings.normalization),
        "reference_rows": len(reference_rows),
        "gamma": settings.kernel.gamma if settings.kernel else math.nan,
    }
    if run.status == "converged":
        level = 1 - (1 - confidence) * settings.delta_fraction
        # The first bound holds if the rows are independent, the second if their groups are.
        counts = (row["updated"], row["n"]), (row["updated_groups"], row["groups"])
        bound = max(fastptron.error_bound(k, n, level) if n else 1.0 for k, n in counts)
        row |= {"error_bound": bound, "verdict": "guaranteed" if bound < 1 else "vacuous"}
    tables = {"guarantee": pd.DataFrame([row])}
    tables["guarantee_weights"] = weights.build_table(population, run)
    return tables | weights.build_preprocessing_table("guarantee_preprocessing", population)


def _choose_slack(settings: Settings) -> Any:
    """The user's `slack`, or else a value that depends on no row but the longest."""
    if settings.slack or not (settings.normalization and settings.normalization.unit_rows):
        return settings.slack or "auto"
    return _UNIT_ROW_SLACK * (2 if settings.multiclass else 1)


def _create_skipped_tables(reason: str) -> dict[str, pd.DataFrame]:
    table = pd.DataFrame(columns=list(_DTYPES)).astype(_DTYPES)
    return {"guarantee": table, "_guarantee": pd.DataFrame({"reason": [reason]})}


def _fit_preprocessing(population: Population) -> tuple[Population, IndexArray]:
    """The population with fill values and scaling fitted to a few random rows, and those rows.

    Statistics of all rows would break deletion stability. One row, or one declared group, is drawn
    per ten groups. With fewer than `_MIN_REFERENCE_ROWS` draws, `normalize=auto` does not scale.
    """
    data, settings = population.data, population.settings
    group_ids = list_groups(population.groups)
    count = min(len(group_ids) // 10, _MAX_REFERENCE_ROWS)
    # Normalizing again cancels a data set's own standardization.
    normalize = settings.normalize is True or isinstance(data, Standardized)
    normalize |= settings.prefers_normalization() and count >= _MIN_REFERENCE_ROWS
    has_fills = bool(getattr(data, "filled", None))
    count = max(count, 1) if normalize or has_fills else 0
    rng = np.random.default_rng([settings.seed, 1])
    if population.declared_groups is None:
        rows = np.sort(rng.choice(population.n, count, replace=False))
    else:
        rows = np.flatnonzero(np.isin(population.groups, rng.choice(group_ids, count, False)))
    if has_fills:
        population = Population(data.refill(rows), settings)
    if normalize:
        return population.with_normalization(rows), rows
    return population, rows


def summary(results: list[Result]) -> list[Section]:
    if results[1:]:
        return [over_seeds(_TITLE, results, "guarantee", ["updated", "slack", "error_bound"])]
    result, table = results[0], results[0].tables["guarantee"]
    if table.empty:
        return [Section(_TITLE, [f"Not checked: {result.tables['_guarantee'].reason[0]}."])]
    row = table.iloc[0]
    section = Section(_TITLE, verdict=row.verdict)
    rows = "the normalized rows" if row.normalized else "the rows as given"
    run = f"A {row.order_used} run with slack λ = {format_number(row.slack)} on {rows}"
    if row.verdict == "unfinished":
        section.before.append(f"{run} was stopped before it converged, so there is no guarantee.")
        section.before.append(budget.explain_cap(result.config))
        return [section]
    section.before.append(f"{run} depends on {row.updated:,} of the {format_count(row.n, 'row')}.")
    if row.reference_rows:
        section.after.append(
            f"Another {format_count(row.reference_rows, 'row')} gave the statistics for scaling or "
            "filling the columns. The run trains on those too, but the bound does not count them."
        )
    if row.groups < row.n:
        section.before.append(_describe_groups(row, result.config))
    if row.verdict == "vacuous":
        section.before.append("That is too many for the guarantee to say anything.")
        return [section]
    claim = (
        f"gets at most {format_percent(row.error_bound, math.ceil)} of new rows wrong, with "
        f"{100 * row.confidence:g}% confidence."
    )
    section.before.append(f"So it {claim} Its weights are in the table guarantee_weights.")
    units = "groups" if row.groups < row.n else "rows"
    section.after.append(f"The {units} must be independent draws from the source of the new rows.")
    section.in_short.append(f"The perceptron with slack in guarantee_weights {claim}")
    return [section]


def _describe_groups(row: Any, config: dict[str, Any]) -> str:
    cause = "dataset.group"
    if config["dataset"].get("group") is None:
        cause = f"duplicates ({format_count(row.duplicate_rows, 'row')})"
    return (
        f"Because of {cause}, the rows form {format_count(row.groups, 'group')}, of which it "
        f"depends on {row.updated_groups:,}; the bound allows for that."
    )
