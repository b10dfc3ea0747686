"""Whether logistic regression has a finite estimate (Albert and Anderson, 1984)."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner import progress
from runner.checks import rounding, weights
from runner.population import FloatArray, Population
from runner.report import Result, Section, over_seeds
from runner.settings import Settings
from runner.text import format_count, format_list, format_rows

_TITLE = "Separation"
_MAX_LISTED = 20
_COUNT_COLUMNS = ("predicted", "infinite")
_MEANINGS = {
    "complete": "A plane predicts every row perfectly.",
    "quasi-complete": "A plane predicts some rows perfectly, and passes through the others.",
    "overlap": "No plane predicts a row perfectly without getting another wrong, so logistic "
    "regression has a finite estimate.",
    "undecided": "The proof is past the library's limits; fewer features may be decided.",
}
_MULTICLASS_MEANINGS = _MEANINGS | {
    "complete": "Some weights predict every row perfectly.",
    "quasi-complete": "Some weights rule out a wrong class for some rows, and rank no row's class "
    "below another.",
    "overlap": "No weights rule out a wrong class for a row without getting another row wrong, so "
    "multinomial logistic regression has a finite estimate.",
}


def validate(population: Population, order: Any, settings: Settings) -> None:
    settings.refuse("checks=separation", "slack", "kernel")


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    row: dict[str, Any] = {"n": population.n, "d": population.width, "kind": "undecided"}
    row, tables = row | dict.fromkeys(_COUNT_COLUMNS), {}
    X, factors = rounding.scale_decimals_to_integers(population)
    try:
        with progress.bar("Separation") as advance:
            options = dataclasses.replace(settings, normalization=None).geometry()
            result = fastptron.separation(X, population.y, progress=advance, **options)
    except fastptron.UndecidedError:
        pass
    else:
        columns = _build_column_table(population, result, factors)
        row |= {"kind": result.kind, "predicted": len(result.rows)}
        row |= {"infinite": columns.infinite.sum()}
        tables = {"separation_columns": columns, "separation_rows": population.listed(result.rows)}
    table = pd.DataFrame([row]).astype(dict.fromkeys(_COUNT_COLUMNS, "Int64"))
    return {"separation": table, **tables}


def _build_column_table(
    population: Population, result: fastptron.Separation, factors: FloatArray
) -> pd.DataFrame:
    """One row per feature and one for the bias, for each class. `factors` scaled the columns."""
    directions, biases = np.atleast_2d(result.weights) * factors, np.ravel(result.bias)
    cancelling = rounding.find_cancelling_columns(population, directions, biases, result.rows)
    features, parts = population.list_features(), []
    for index, direction in enumerate(directions):
        part = features.assign(infinite=np.atleast_2d(result.infinite)[index], direction=direction)
        part = part.assign(dependent=result.dependent, rounding=cancelling & (factors == 1))
        bias_values = {"infinite": np.ravel(result.infinite_bias)[index], "rounding": False}
        bias_values |= {"direction": biases[index], "dependent": result.dependent_bias}
        parts.append(weights.append_bias(population, part, **bias_values))
    return weights.stack_classes(parts, population.classes).astype({"dependent": "boolean"})


def summary(results: list[Result]) -> list[Section]:
    if results[1:]:
        return [over_seeds(_TITLE, results, "separation", ["kind", *_COUNT_COLUMNS])]
    tables, row = results[0].tables, results[0].tables["separation"].iloc[0]
    is_multiclass = results[0].config["multiclass"]
    sentences = [(_MULTICLASS_MEANINGS if is_multiclass else _MEANINGS)[row.kind]]
    if row.kind == "undecided":
        return [Section(_TITLE, sentences, verdict=row.kind)]
    columns, rows = tables["separation_columns"], tables["separation_rows"]
    names = columns["name"].str.replace(r"^(\d+)$", r"column \1", regex=True)
    names = names.fillna("feature " + columns.feature.astype("string"))
    if row.kind == "quasi-complete" and len(rows):
        listed_rows = format_rows(rows, _MAX_LISTED)
        sentences.append(
            f"Perfectly predicted: {format_count(len(rows), 'row')}, at {listed_rows}."
        )
    findings = {
        "rounding": "This verdict rests on rounding: for some of those rows, the score is no "
        "greater than the rounding error of these columns",
        "infinite": "Logistic regression has no finite estimate for",
        "dependent": "These columns have a combination that is zero on every row, so no labels "
        "could fix their coefficients",
    }
    for column, finding in findings.items():
        if flagged := names[columns[column].fillna(False)].unique().tolist():
            sentences.append(f"{finding}: {format_list(flagged, _MAX_LISTED)}.")
    return [Section(_TITLE, sentences, verdict=row.kind)]
