"""The exported table of a run's weights."""

from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner.population import Population


def build_table(population: Population, run: fastptron.Run) -> pd.DataFrame:
    """One table row per feature, or with a kernel per updated row, then the bias; for each class.

    Zero weights are omitted for sparse data and for kernels.
    """
    if run.expansion is None:
        keys, weights = population.list_features(), run.weights
    else:
        assert run.expansion.support is not None
        rows = population.listed(run.expansion.support)
        keys = rows[["row", "line"]].assign(name=None).astype({"row": "Int64", "name": "string"})
        weights = run.expansion.coefficients.T
    keep_zeros, parts = run.expansion is None and not population.sparse, []
    for class_weights, bias in zip(np.atleast_2d(weights), np.ravel(run.bias), strict=True):
        part = keys.assign(weight=class_weights)[(class_weights != 0) | keep_zeros]
        parts.append(append_bias(population, part, weight=bias))
    return stack_classes(parts, population.classes)


def append_bias(population: Population, table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """`table` with a row named "(bias)" that holds `values`, if the model has a bias."""
    bias_row = pd.DataFrame([{"name": "(bias)", **values}]).astype({"name": "string"})
    return pd.concat([table, bias_row]) if population.bias else table


def stack_classes(parts: list[pd.DataFrame], labels: Any) -> pd.DataFrame:
    """Concatenate one table per class under a first column `label`. A single table gets none."""
    for part, label in zip(parts, labels, strict=True) if parts[1:] else ():
        part.insert(0, "label", label)
    return pd.concat(parts)


def build_preprocessing_table(name: str, population: Population) -> dict[str, pd.DataFrame]:
    """The table `name`, if applying the weights to new rows needs one; else no table.

    Per feature, it has the `fill` for a missing value, and for a kernel the `center` and `scale`
    of its input. Linear weights are in the units of X, so they need center 0 and scale 1.
    """
    settings, fills = population.settings, getattr(population.data, "fill_values", {})
    normalization = settings.kernel and settings.normalization
    if not (fills or normalization):
        return {}
    table = pd.DataFrame({"feature": population.features, "name": population.columns})
    center, scale = (normalization.center, normalization.scale) if normalization else (0.0, 1.0)
    table = table.assign(fill=table.feature.map(fills), center=center, scale=scale)
    return {name: table.astype({"name": "string", "fill": float})}
