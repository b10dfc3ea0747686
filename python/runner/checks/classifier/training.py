"""Fits the default estimator on a subset of a population's rows, and applies it to others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastptron
from runner import progress
from runner.checks.classifier.split import assign_folds
from runner.errors import RunError
from runner.population import FloatArray, IndexArray, Population

_MAX_COPIED_ENTRIES = 1 << 23  # a larger X is read in place, with zero weights on other rows
_MAX_FIVE_FOLD_COST = 5e7  # multiplications per pass; above it, two folds


@dataclass(frozen=True)
class Model:
    """A fitted estimator, with the data imputed from its training rows."""

    estimator: Any
    data: Any
    X: Any
    class_indices: IndexArray  # of `estimator.classes_`, in the population's order


class Trainer:
    """Fits models on one population. `y` holds indices into `labels`; of two, 1 is positive."""

    def __init__(self, population: Population, class_weight: Any = None) -> None:
        self.population = population
        is_multiclass = population.settings.multiclass
        self.y: IndexArray = population.y if is_multiclass else (population.y > 0).astype(np.intp)
        self.labels = _get_labels(population)
        self.class_weight = _parse_class_weight(class_weight, self.labels)

    def can_fit(self, rows: IndexArray) -> bool:
        """Return whether `rows` contain at least two classes."""
        return bool(len(rows) and np.ptp(self.y[rows]))

    def fit(self, rows: IndexArray) -> Model:
        """Fit on `rows`. Imputation and normalization use no other row."""
        population, estimator = self.population, self._create_estimator()
        data, X = population.data, population.X
        if getattr(data, "fill_values", None):
            data = data.refill(rows)
            X = self.select_features(data[0])
        if population.n * population.entries_per_row <= _MAX_COPIED_ENTRIES:
            estimator.fit(X[rows], self.labels[self.y[rows]])
        else:
            sample_weight = np.bincount(rows, minlength=population.n)
            y = np.where(sample_weight, self.y, self.y[rows[0]])  # hides the other rows' classes
            estimator.fit(X, self.labels[y], sample_weight=sample_weight)
        order = np.argsort(self.labels)
        return Model(estimator, data, X, order[self.labels[order].searchsorted(estimator.classes_)])

    def predict_probabilities(self, model: Model, X: Any, rows: IndexArray) -> FloatArray:
        """Return shape (len(rows), n_classes), with 0 for a class that the model has not seen."""
        probabilities = np.zeros((len(rows), len(self.labels)))
        for block in self.population.split_into_blocks(np.arange(len(rows))):
            columns = np.ix_(block, model.class_indices)
            probabilities[columns] = model.estimator.predict_proba(X[rows[block]])
        return probabilities

    def cross_validate(self, groups: IndexArray) -> FloatArray:
        """Return each row's class probabilities under a model fitted without its group."""
        population = self.population
        row_cost = population.n if population.settings.kernel else len(self.labels)
        cost = population.n * (population.entries_per_row + 1) * row_cost
        fold_count = 5 if cost <= _MAX_FIVE_FOLD_COST else 2
        folds = assign_folds(groups, self.y, fold_count, population.settings.seed)
        probabilities = np.zeros((population.n, len(self.labels)))
        for fold in progress.track("Cross-validation", range(fold_count)):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            if self.can_fit(train):
                model = self.fit(train)
                probabilities[test] = self.predict_probabilities(model, model.X, test)
            else:
                probabilities[test, self.y[train[0]]] = 1
        return probabilities

    def select_features(self, X: Any) -> Any:
        """Drop from X the sparse columns that the population dropped, in time O(nnz)."""
        features = self.population.features
        if len(features) == X.shape[1]:
            return X
        indices = features.searchsorted(X.indices).clip(max=len(features) - 1)
        values = X.data * (features[indices] == X.indices)
        selected = type(X)((values, indices, X.indptr.copy()), (X.shape[0], len(features)))
        selected.eliminate_zeros()
        return selected

    def _create_estimator(self) -> Any:
        settings = self.population.settings
        parameters: dict[str, Any] = {
            "fit_intercept": settings.bias,
            "normalize": settings.normalize,
            "class_weight": self.class_weight,
            "random_state": settings.seed % 2**32,
            "n_jobs": settings.threads or -1,
        }
        if not (kernel := settings.kernel):
            return fastptron.Perceptron(**parameters)
        # The runner's automatic gamma has read the test rows, so the estimator chooses its own.
        parameters |= vars(kernel) | ({"gamma": "scale"} if settings.automatic_gamma else {})
        parameters["kernel"] = "rbf" if isinstance(kernel, fastptron.RBF) else "poly"
        return fastptron.KernelPerceptron(**parameters)


def _get_labels(population: Population) -> NDArray[Any]:
    """Return the class labels as the user wrote them. Names that are all integers become such."""
    names = getattr(population.data, "class_labels", getattr(population.data, "classes", None))
    if names is None:
        labels: NDArray[Any] = np.unique(np.ravel(population.data[1]))
        if len(labels) < 2:
            return np.array([-1, 1])
        if labels.dtype.kind in "biu" or (labels.dtype.kind == "f" and not (labels % 1).any()):
            return labels
        return labels.astype(str)  # scikit-learn rejects fractional labels
    labels = np.array(names, str)
    try:
        integers = labels.astype(np.int64)
    except ValueError, OverflowError:
        return labels
    return integers if (integers.astype(str) == labels).all() else labels


def _parse_class_weight(class_weight: Any, labels: NDArray[Any]) -> Any:
    """Match the keys of a dict to `labels` by their text, since a config's keys are strings."""
    if not isinstance(class_weight, dict):
        return class_weight
    by_name = {str(label): label for label in labels.tolist()}
    if unknown := [key for key in class_weight if str(key) not in by_name]:
        raise RunError(
            f"check.classifier.class_weight: {unknown[0]!r} is not a class; the classes are "
            f"{', '.join(by_name)}"
        )
    weights = {by_name[str(key)]: weight for key, weight in class_weight.items()}
    return dict.fromkeys(by_name.values(), 1) | weights
