"""The trained state of a `Perceptron`: the core's linear model, and its voters if it has any."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike, to_finite_array
from fastptron._calibration import Sample, compute_auc, find_rare_classes, fit_intercept_offsets
from fastptron._estimator_data import ColumnTable, TrainingSet
from fastptron._estimator_input import Examples, Labels
from fastptron._expansion import History, Voters, resolve_votes
from fastptron._kernels import Polynomial
from fastptron._matrix import apply_to_matrix, prepare
from fastptron._normalization import Normalization, create_normalizer, to_normalized_units
from fastptron._predict import collect_predictions
from fastptron._schedule import Schedule, plan_separation

#: Rare classes with this AUC need no second run, and a second run must raise it by this much.
_SUFFICIENT_AUC, _MIN_AUC_GAIN = 0.8, 0.03

#: `fit_intercept`, `weights`, and whether the multiclass rule is joint.
type Config = tuple[bool, str, bool]


class Model(NamedTuple):
    core: _core.LinearModel
    class_count: int
    #: For `weights="voted"`, one for each run. They hold normalized rows if `core` is normalized.
    voters: tuple[Voters, ...] = ()
    #: The threshold at the end of `train`.
    threshold: float = 0.0

    @property
    def normalization(self) -> Normalization | None:
        """A copy of the current column statistics."""
        if (statistics := self.core.get_statistics()) is None:
            return None
        center, scale, bias_value = statistics
        return Normalization(center, scale, bias_value > 0, intercept_scaling=bias_value or 1.0)

    def train(self, data: TrainingSet, labels: Labels, schedule: Schedule) -> Model:
        """Train `core` in place."""
        threads = data.threads or 1
        if (update_limit := schedule.block_update_limit) is not None:
            source = _select_block_source(data)
            self.core.fit_blocks(source, labels, schedule, update_limit, threads)
            return self._replace(threshold=schedule.threshold)
        threshold = self.core.fit(Examples(data.scan, labels), schedule, threads)
        return self._replace(threshold=threshold).with_new_voters(data)

    def with_new_voters(self, data: TrainingSet) -> Model:
        """Return the model with the last call's updates on `data` appended to `voters`."""
        if not self.voters:
            return self
        voters, normalization = [], self.normalization
        for earlier, (updates, end) in zip(self.voters, self.core.get_histories(), strict=True):
            rows, history = data.scan.matrix.source, History(*updates)
            if normalization is not None and len(history.rows):
                support, history = history.reindex_to_support()
                rows = normalization.transform(rows[support], threads=data.threads)
            voters.append(earlier.with_history(rows, history, end))
        return self._replace(voters=tuple(voters))

    def evaluate(
        self, rows: MatrixLike, classes: NDArray[Any] | None, threads: int | None
    ) -> NDArray[Any]:
        """Return the scores of `rows`, or their predicted labels if `classes` is given."""
        if self.voters:
            if (normalization := self.normalization) is not None:
                rows = normalization.transform(rows, threads=threads)
            rows = prepare(rows, threads=threads, assume_unchanged=True)
            fractions = [voters.compute_vote_fractions(rows, threads) for voters in self.voters]
            return resolve_votes(np.hstack(fractions), classes)

        def score_matrix(matrix: _core.Matrix) -> NDArray[Any]:
            return collect_predictions(
                matrix.shape[0],
                _count_planes(self.class_count),
                classes,
                lambda out: self.core.score(matrix, out, threads),
            )

        return apply_to_matrix(rows, score_matrix)

    def predict_indices(self, rows: MatrixLike) -> NDArray[Any]:
        return self.evaluate(rows, np.arange(self.class_count), 1)

    def create_untrained(self) -> Model:
        """Return a model with zero weights, and the same settings and column statistics."""
        core = self.core
        return create_model(self.class_count, core.feature_count, core.config, self.normalization)


def _count_planes(class_count: int) -> int:
    return class_count if class_count > 2 else 1


def _select_block_source(data: TrainingSet) -> _core.Matrix | list[NDArray[Any]]:
    """Return the columns of a column-major X, and otherwise the matrix."""
    rows = data.rows
    if isinstance(rows, ColumnTable):
        return rows.columns
    if not isinstance(rows, np.ndarray):
        return data.scan.matrix
    return list(rows.T) if rows.strides[0] == rows.itemsize else _core.Matrix(rows)


def create_model(
    class_count: int,
    feature_count: int,
    config: Config,
    normalization: Normalization | None = None,
    coef: ArrayLike | None = None,
    intercept: ArrayLike | None = None,
) -> Model:
    """Return a model that starts from zero, or from `coef` and `intercept` in the units of X."""
    plane_count, start, (bias, weights, is_joint) = _count_planes(class_count), None, config
    if coef is not None or intercept is not None:
        start = np.zeros((plane_count, feature_count + 1))
        if coef is not None:
            shape = plane_count, feature_count
            start[:, :-1] = to_finite_array(np.atleast_2d(coef), "coef", shape)
        if intercept is not None:
            start[:, -1] = to_finite_array(np.atleast_1d(intercept), "intercept", (plane_count,))
    if normalization is not None:
        # The bias is the last feature of a normalized row.
        feature_count, bias = feature_count + bias, False
        if start is not None:
            start = to_normalized_units(normalization, start[:, :feature_count])
            start = to_finite_array(
                np.pad(start, ((0, 0), (0, 1))), "coef", (plane_count, feature_count + 1)
            )
    runs = None
    if start is not None:
        weights_by_plane = np.ascontiguousarray(start[:, : feature_count + bias])
        runs = [weights_by_plane] if is_joint else list(weights_by_plane)
    core = _core.LinearModel(plane_count, feature_count, (bias, weights, is_joint), runs)
    if normalization is not None:
        core.set_normalizer(create_normalizer(normalization))
    voters = []
    if weights == "voted":
        for planes in np.split(np.arange(plane_count), 1 if is_joint else plane_count):
            empty = Voters(Polynomial(1, coef0=0), bias, len(planes))
            voters.append(empty if start is None else empty.with_initial_weights(start[planes]))
    return Model(core, class_count, tuple(voters))


def refit_if_separable(model: Model, data: TrainingSet, seed: int | None) -> Model | None:
    """Retrain without a threshold if rows of a tiny separable set are still misclassified."""
    if all(model.core.converged) or (plan := plan_separation(data, seed)) is None:
        return None
    labels = data.labels
    if not labels.compute_weights()[model.predict_indices(data.rows) != labels.classes].any():
        return None
    model = model.create_untrained().train(data, labels, plan)
    return model if all(model.core.converged) else None


def refit_if_rare_classes_are_missed(
    model: Model, data: TrainingSet, sample: Sample, schedule: Schedule
) -> Model:
    """Retrain with class weights if the rare classes are mostly misclassified and poorly ranked.

    The hinge loss of a rare class that overlaps the others is minimal near w = 0, where the scores
    no longer rank the rows. Weighting each class by its inverse frequency restores the ranking, and
    the square root of that suffices if the recall is at least 1/8. Fitting the intercepts
    afterwards restores the class frequencies.
    """
    labels, masses = data.labels, sample.class_sizes.astype(np.float64)
    if labels.is_weighted:
        masses[:] = np.bincount(labels.classes, labels.compute_weights(), data.class_count)
    is_rare = find_rare_classes(masses)
    if not is_rare.any() or all(model.core.converged):
        return model
    is_correct = (model.predict_indices(sample.rows) == sample.classes)[is_rare[sample.classes]]
    if 2 * np.count_nonzero(is_correct) >= len(is_correct):
        return model
    auc = compute_auc(model.evaluate(sample.rows, None, 1), sample.classes, is_rare)
    if auc > _SUFFICIENT_AUC:
        return model
    # The limit of 64 keeps a few rows from dominating the weights.
    factors = masses.max() / np.maximum(masses, masses.max() / 64)
    if 8 * np.count_nonzero(is_correct) >= len(is_correct):
        factors = np.sqrt(factors)
    # The mean update is a quarter as large, because those on rare rows are much larger.
    factors *= masses.sum() / (4 * (factors * masses).sum())
    if labels.class_weights is not None:
        factors *= labels.class_weights
    labels = labels._replace(class_weights=factors)
    refitted = model.create_untrained().train(data, labels, schedule)
    if not all(refitted.core.converged):
        offsets = fit_intercept_offsets(refitted.evaluate(sample.rows, None, 1), sample)
        refitted.core.shift_averaged_intercepts(offsets.tolist())
    new_auc = compute_auc(refitted.evaluate(sample.rows, None, 1), sample.classes, is_rare)
    return refitted if new_auc > auc + _MIN_AUC_GAIN else model
