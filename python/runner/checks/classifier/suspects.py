"""Label-error detection from cross-validated class probabilities.

A row is a suspect if a model that never saw it, and its nearest neighbours, give its label a low
probability. That also happens where classes overlap, so "likely mislabelled" requires more: a
fitted label-noise model must explain the error, and the neighbours must be nearly unanimous.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from runner.checks.classifier.split import MIN_GROUPS, find_groups
from runner.checks.classifier.training import Trainer
from runner.duplicates import list_groups
from runner.population import FloatArray, IndexArray, Population
from runner.report import Result, Section
from runner.text import format_count, format_rows

_MAX_MEAN_SUPPORT = 0.25  # mean of the model's probability and the neighbours' vote for the label
_MAX_LABEL_PROBABILITY = 0.08  # below it, a row is a suspect whatever its neighbours' labels
_MIN_NOISE_POSTERIOR, _MIN_NEIGHBOUR_VOTE = 0.8, 0.9  # for `likely_mislabelled`
_NEIGHBOUR_COUNT = 10
_SEARCH_BUDGET = 1e10  # multiplications of the neighbour search
_SAMPLE_ENTRIES = 1 << 18  # of the probabilities that calibration reads
_REFERENCE_ENTRIES = 1 << 20  # of the rows among which neighbours are searched
_DISTANCE_ENTRIES = 1 << 18  # computed at a time
_MIN_PROBABILITY = 1e-300
_LIKELIHOOD_FLOOR = 1e-6  # limits the influence of one outlier on a fit
_LOG_SHARPNESS_RANGE = (-7.0, 4.0)
_DISPLAYED_ROWS = 10
_COLUMNS: dict[str, Any] = {"row": "int64", "shortfall": float, "line": "Int64", "label": "string"}
_COLUMNS |= {"prediction": "string", "label_probability": float, "likely_mislabelled": bool}


def create_empty_table() -> pd.DataFrame:
    return pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)


def find_suspects(population: Population) -> pd.DataFrame:
    """Cross-validate the default estimator, and return the table `suspects`."""
    trainer, groups = Trainer(population), find_groups(population)
    if len(list_groups(groups)) < MIN_GROUPS or not trainer.can_fit(np.arange(population.n)):
        return create_empty_table()
    return tabulate_suspects(trainer, groups, trainer.cross_validate(groups))


def tabulate_suspects(
    trainer: Trainer, groups: IndexArray, probabilities: FloatArray
) -> pd.DataFrame:
    """Return the suspects, most suspicious first, given cross-validated `probabilities`."""
    population, y = trainer.population, trainer.y
    # No model can predict a class that lies within a single group.
    class_groups = pd.Series(groups).groupby(y).transform("nunique").to_numpy()
    testable = np.flatnonzero(class_groups > 1)
    rows = testable[probabilities.argmax(axis=1)[testable] != y[testable]]
    if not len(rows):
        return create_empty_table()
    rng = np.random.default_rng(population.settings.seed)
    sample = rng.permutation(testable)[: max(1000, _SAMPLE_ENTRIES // len(trainer.labels))]
    sample_scores, scores = _to_scores(probabilities[sample]), _to_scores(probabilities[rows])
    sharpness = _fit_temperature(sample_scores, y[sample])
    label_probability = _compute_label_probability(scores, y[rows], sharpness)
    log_odds = -sharpness * scores[np.arange(len(rows)), y[rows]]
    predictions, neighbours = scores.argmax(axis=1), _find_neighbours(population, groups, rows, rng)
    label_vote = (y[neighbours] == y[rows, None]).mean(axis=1)
    prediction_vote = (y[neighbours] == predictions[:, None]).mean(axis=1)
    is_suspect = (label_probability + label_vote) / 2 < _MAX_MEAN_SUPPORT
    is_suspect |= label_probability < _MAX_LABEL_PROBABILITY
    is_noise = _estimate_noise_posterior(sample_scores, y[sample], scores) > _MIN_NOISE_POSTERIOR
    names = trainer.labels.astype(str)
    table = population.listed(rows).assign(
        label=names[y[rows]],
        shortfall=1 + log_odds,
        prediction=names[predictions],
        label_probability=label_probability,
        likely_mislabelled=is_noise & (prediction_vote >= _MIN_NEIGHBOUR_VOTE),
    )
    table = pd.DataFrame(table[is_suspect]).sort_values("shortfall", ascending=False, kind="stable")
    return table[list(_COLUMNS)].astype(_COLUMNS)


def summarize_suspects(results: list[Result]) -> list[Section]:
    """Return the section on the table `suspects`, for a single run in which it has rows."""
    table = results[0].tables.get("suspects")
    if results[1:] or table is None or table.empty:
        return []
    sentence = (
        f"In cross-validation, the classifier contradicts the label of "
        f"{format_count(len(table), 'row')} with confidence."
    )
    section = Section("Suspects", [sentence])
    if len(likely := table[table.likely_mislabelled]):
        section.before.append(
            f"Likely mislabelled: {len(likely):,} of these. Overlap of the classes does not "
            "explain them, and their nearest neighbours have other labels."
        )
        section.in_short.append(
            "Likely mislabelled, by the cross-validated classifier and their nearest neighbours: "
            f"{format_rows(likely, _DISPLAYED_ROWS)}."
        )
    else:
        section.before.append(
            "Overlapping classes or a curved boundary could explain each, so none is called "
            "mislabelled."
        )
    location = "line" if table.line.notna().all() else "row"
    columns = [location, "label", "prediction", "label_probability", "likely_mislabelled"]
    section.table = table.head(_DISPLAYED_ROWS)[columns].astype({location: str})
    if len(table) > _DISPLAYED_ROWS:
        section.after.append(f"The table suspects has all {len(table):,}.")
    return [section]


def _to_scores(probabilities: FloatArray) -> FloatArray:
    """Return log-probabilities, shifted so that each row's maximum is 0."""
    scores = np.log(probabilities.clip(_MIN_PROBABILITY))
    return np.asarray(scores - scores.max(axis=1, keepdims=True))


def _compute_label_probability(scores: FloatArray, y: IndexArray, sharpness: float) -> FloatArray:
    weights = np.exp(sharpness * scores)
    return np.asarray(weights[np.arange(len(y)), y] / weights.sum(axis=1))


def _fit_temperature(scores: FloatArray, y: IndexArray) -> float:
    """Return the maximum-likelihood `sharpness` of the model softmax(sharpness·scores)."""
    from scipy.optimize import minimize_scalar

    def compute_loss(log_sharpness: float) -> float:
        likelihoods = _compute_label_probability(scores, y, np.exp(log_sharpness))
        return float(-np.log(likelihoods + _LIKELIHOOD_FLOOR).mean())

    return float(np.exp(minimize_scalar(compute_loss, bounds=_LOG_SHARPNESS_RANGE).x))


def _estimate_noise_posterior(
    sample_scores: FloatArray, sample_y: IndexArray, scores: FloatArray
) -> FloatArray:
    """Return the probability that label noise, not overlap, explains each error in `scores`.

    Overlap causes errors with the probability that softmax(sharpness·scores) gives the other
    classes, which falls with the margin. Noise causes them at a constant rate. Both parameters are
    fitted to the sample by maximum likelihood.
    """
    from scipy.optimize import minimize

    def compute_error_rates(scores: FloatArray, parameters: Any) -> tuple[FloatArray, FloatArray]:
        log_sharpness, noise_rate = parameters
        overlap = 1 - 1 / np.exp(np.exp(log_sharpness) * scores).sum(axis=1)
        noise = noise_rate * (1 - overlap)
        return noise, noise + (1 - noise_rate) * overlap

    def compute_loss(parameters: FloatArray) -> float:
        rates = compute_error_rates(sample_scores, parameters)[1]
        return float(-np.log(np.where(is_error, rates, 1 - rates) + _LIKELIHOOD_FLOOR).mean())

    is_error = sample_scores.argmax(axis=1) != sample_y
    fit = minimize(compute_loss, [0, 0.02], bounds=[_LOG_SHARPNESS_RANGE, (0, 0.4)])
    noise, total = compute_error_rates(scores, fit.x)
    return np.asarray(noise / total.clip(_MIN_PROBABILITY))


@np.errstate(over="ignore", invalid="ignore")
def _find_neighbours(
    population: Population, groups: IndexArray, rows: IndexArray, rng: np.random.Generator
) -> IndexArray:
    """Return the nearest rows of other groups to each of `rows`, in standardized columns.

    On large data, only a random sample of the groups is searched. scikit-learn's search and
    scalers are not used, because importing them takes longer than the search on most tables.
    """
    entries = min(_REFERENCE_ENTRIES, _SEARCH_BUDGET / len(rows))
    size = max(500, int(entries / (population.entries_per_row + 16)))
    reference = rng.permutation(list_groups(groups))[:size]
    count = min(_NEIGHBOUR_COUNT, len(reference) - 1)
    standardize = _fit_standardization(points := population.copy_rows(reference))
    points = standardize(points)
    half_norms, nearest = (points * points).sum(axis=1) / 2, []
    columns = points.T.tocsr() if population.sparse else points.T
    for batch in np.array_split(rows, math.ceil(len(rows) * len(reference) / _DISTANCE_ENTRIES)):
        products = standardize(population.copy_rows(batch)) @ columns
        distances = products.toarray() if population.sparse else products
        # |p|²/2 - q·p ranks the points p as |q - p| does.
        np.subtract(half_norms, distances, out=distances)
        distances[reference == groups[batch, None]] = np.inf
        nearest.append(reference[distances.argpartition(count - 1)[:, :count]])
    return np.vstack(nearest)


def _fit_standardization(X: Any) -> Callable[[Any], Any]:
    """Return the map that gives the columns of X unit variance and, unless X is sparse, mean 0."""
    is_dense = isinstance(X, np.ndarray)
    # Dividing by the maximum first keeps the variances within the range of float64.
    maxima = abs(X).max(axis=0) if is_dense else abs(X).max(axis=0).toarray().ravel()
    factors = 1 / maxima.clip(np.finfo(float).tiny)
    scaled = X * factors if is_dense else sparse.csr_array(X) * factors
    means = scaled.mean(axis=0)
    deviations = np.sqrt(scaled.var(axis=0) if is_dense else (scaled**2).mean(axis=0) - means**2)
    # A column that is constant up to rounding adds the same distance to every point.
    is_varying = deviations > (1e-14 if is_dense else 1e-6)
    weights = np.divide(1, deviations, np.zeros_like(means), where=is_varying)
    if is_dense:
        return lambda rows: (rows * factors - means) * weights
    return lambda rows: sparse.csr_array(sparse.csr_array(rows) * factors * weights)
