"""The table `coefficients`: a model's weights, and a unit-free importance for each feature."""

from typing import Any

import numpy as np
import pandas as pd

from runner.checks.classifier.training import Model, Trainer
from runner.checks.weights import append_bias, stack_classes
from runner.population import FloatArray, IndexArray

_SAMPLE_ENTRIES = 1 << 21
_KERNEL_BUDGET = 2e9  # multiplications spent on a kernel model's importances
_MIN_KERNEL_ROWS, _MAX_KERNEL_ROWS = 16, 256


def tabulate_coefficients(trainer: Trainer, model: Model, train: IndexArray) -> pd.DataFrame:
    """Return a row per feature and one for the bias, for each class if there are more than two.

    `importance` is the mean absolute change in the score when the feature is replaced by its
    median, as a fraction of the total over all features.
    """
    population, estimator = trainer.population, model.estimator
    rng = np.random.default_rng(population.settings.seed)
    sample_size = max(_MAX_KERNEL_ROWS, int(_SAMPLE_ENTRIES / (population.entries_per_row + 1)))
    sample = model.X[rng.permutation(train)[:sample_size]].astype(np.float64)
    if population.sparse and sample.shape[0] * population.d <= _SAMPLE_ENTRIES:
        sample = sample.toarray()
    features = population.list_features()
    if fill_values := getattr(model.data, "fill_values", None):
        features["fill_value"] = features.feature.map(fill_values).astype(float)
    if population.settings.kernel:
        effects = _measure_kernel_effects(estimator, sample)
        return features.assign(weight=np.nan, importance=effects / (effects.sum() or 1))

    weights = np.c_[estimator.coef_, estimator.intercept_]
    if len(weights) == 1:  # the estimator's scores favour its second class
        has_many_classes = population.settings.multiclass
        weights = np.r_[-weights, weights] / 2 if has_many_classes else weights
        weights = weights * (1 if has_many_classes or model.class_indices[1] else -1)
    # Adding one vector to every class changes no prediction, so the mean has no effect.
    centered = weights - weights.mean(axis=0) if len(weights) > 1 else weights
    is_dense = isinstance(sample, np.ndarray)
    deviations = abs(sample - np.median(sample, axis=0) if is_dense else sample)
    magnitudes = abs(centered[:, :-1])
    effects = magnitudes / (magnitudes.max() or 1) * np.ravel(np.asarray(deviations.mean(axis=0)))
    importances, parts = effects / (effects.sum() or 1), []
    for index in (order := np.argsort(model.class_indices[: len(weights)])):
        part = features.assign(weight=weights[index, :-1], importance=importances[index])
        part = part[part.weight != 0] if population.sparse else part
        parts.append(append_bias(population, part, weight=weights[index, -1]))
    return stack_classes(parts, map(str, estimator.classes_[order]))


def _measure_kernel_effects(estimator: Any, sample: Any) -> FloatArray:
    """Return each feature's mean absolute effect on the scores, or NaN if over the budget."""
    feature_count = sample.shape[1]
    row_count = int(_KERNEL_BUDGET / (feature_count**2 * max(1, len(estimator.support_))))
    if row_count < _MIN_KERNEL_ROWS:
        return np.full(feature_count, np.nan)
    rows = sample[: min(row_count, _MAX_KERNEL_ROWS)]
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    scores, effects = estimator.decision_function(rows), np.zeros(feature_count)
    for feature, median in enumerate(np.median(rows, axis=0)):
        changed = rows.copy()
        changed[:, feature] = median
        effects[feature] = abs(estimator.decision_function(changed) - scores).mean()
    return effects
