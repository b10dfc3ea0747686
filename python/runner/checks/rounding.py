"""Keeping the binary rounding of decimal data out of a separation verdict."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastptron
from runner.population import FloatArray, Population

_MAX_COPIED_ENTRIES = 1 << 25
_MAX_DECIMAL_EXPONENT = 22  # 10^22 is the largest power of ten that float64 holds exactly
_PROBE_SIZE = 64
_TOLERANCE_ULPS = 16


def scale_decimals_to_integers(population: Population) -> tuple[Any, FloatArray]:
    """X with each column of short decimals multiplied by a power of ten, and those factors.

    The scaled columns are exact integers, so 0.3 is exactly three times 0.1. Positive column
    factors do not change a separation verdict. X is copied only if a column is scaled.
    """
    X, factors = population.X, np.ones(population.d)
    if X.dtype.kind != "f" or X.size > _MAX_COPIED_ENTRIES:
        return population.prepared, factors
    columns = X.tocsc() if population.sparse else X.T
    if population.sparse:
        columns = np.split(columns.data, columns.indptr[1:-1])
    factors = np.array([_find_decimal_factor(values) for values in columns])
    if (factors == 1).all():
        return population.prepared, factors
    scaled = X.astype(np.float64)
    values = scaled.data if population.sparse else scaled
    entry_factors = factors[scaled.indices] if population.sparse else factors
    np.rint(values * entry_factors, out=values, where=entry_factors > 1)
    return scaled, factors


def _find_decimal_factor(values: NDArray[Any]) -> float:
    """The smallest 10^k such that each value is the rounding of a k-place decimal, or else 1.

    The decimals must have no more digits than the dtype preserves, which makes them unique.

    >>> _find_decimal_factor(np.array([0.1, 2.35])), _find_decimal_factor(np.array([0.1 + 0.2]))
    (100.0, 1.0)
    """
    limit = 10.0 ** np.finfo(values.dtype).precision
    magnitude = float(np.abs(values).max(initial=0))

    def round_trips(part: NDArray[Any], factor: float) -> bool:
        decimals = np.rint(part.astype(np.float64) * factor) / factor
        return np.array_equal(decimals.astype(part.dtype), part)

    for factor in (10.0**power for power in range(_MAX_DECIMAL_EXPONENT + 1)):
        if magnitude * factor >= limit:
            break
        if round_trips(values[:_PROBE_SIZE], factor) and round_trips(values, factor):
            return factor
    return 1.0


def find_cancelling_columns(
    population: Population, directions: FloatArray, biases: FloatArray, rows: NDArray[Any]
) -> NDArray[np.bool_]:
    """A mask of the non-integer columns whose terms cancel to rounding error in a row's score.

    `directions` and `biases` have one entry per class, or one in all for two classes. `rows` are
    the rows that they predict perfectly.
    """
    mask = np.zeros(population.d, bool)
    if population.X.dtype.kind != "f":
        return mask
    if not population.settings.multiclass:
        return _find_cancelling_terms(population, directions[0], biases[0], rows)
    for label, rival in itertools.permutations(range(len(biases)), 2):
        plane = directions[label] - directions[rival], biases[label] - biases[rival]
        mask |= _find_cancelling_terms(population, *plane, rows[population.y[rows] == label])
    return mask


def _find_cancelling_terms(
    population: Population, direction: FloatArray, bias: float, rows: NDArray[Any]
) -> NDArray[np.bool_]:
    mask = np.zeros(population.d, bool)
    tolerance = _TOLERANCE_ULPS * float(np.finfo(population.X.dtype).eps)
    for block_rows in population.split_into_blocks(rows):
        X = population.copy_rows(block_rows)
        magnitudes = abs(X) @ np.abs(direction) + abs(bias)
        X = X[np.abs(fastptron.scores(X, direction, bias, threads=1)) <= tolerance * magnitudes]
        fractions = abs(X - (X.rint() if population.sparse else np.rint(X)))
        mask |= np.ravel(fractions.sum(axis=0)) > 0
    mask[direction == 0] = False
    return mask
