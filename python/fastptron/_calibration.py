"""Class probabilities from decision scores.

A class whose score is `gap` below the highest gets the logit -shape·asinh(scale·gap/shape). For a
large `shape` that is temperature scaling, or for two classes Platt's sigmoid without its intercept.
A small `shape` gives heavier tails, so that an outlying row is not predicted with certainty. With
more than two classes, `scale` has one factor for the class and one for the predicted class. Every
gap lowers a logit, so the most probable class is the predicted one.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from fastptron._arrays import MatrixLike
from fastptron._estimator_data import TrainingSet, select_evenly
from fastptron._ieee import use_ieee_arithmetic

type FloatArray = NDArray[np.float64]
#: Returns an unfitted estimator.
type EstimatorFactory = Callable[[], Any]

#: The link is fitted to a training set in this range by cross-validation, and to a larger one on
#: the training scores of a sample.
_MIN_CROSS_FIT_ROWS, _MAX_CROSS_FIT_ROWS, _FOLD_COUNT = 40, 4096, 4
_SAMPLE_SIZE = 1024
#: The Gaussian priors: the most probable `shape`, and the precisions of the logarithms.
_TYPICAL_SHAPE, _SHAPE_PRECISION, _FACTOR_PRECISION = 4.0, 2.0, 10.0


class Link(NamedTuple):
    """The parameters of the function from scores to probabilities. The fields are pickled."""

    scale: float
    shape: float
    #: The factors of `scale`, of shape (2, n_classes): by class, and by predicted class.
    factors: FloatArray

    def compute_arguments(self, gaps: FloatArray) -> FloatArray:
        """Return the arguments of asinh."""
        by_class, by_prediction = self.factors
        with np.errstate(over="ignore", under="ignore"):
            scales = by_prediction[gaps.argmin(axis=1), None] * (self.scale / self.shape * by_class)
            return np.asarray(np.minimum(gaps * scales, 1e150))

    def compute_log_probabilities(self, scores: FloatArray) -> FloatArray:
        if scores.ndim == 1:
            # NumPy is slow at reducing rows of two entries.
            with np.errstate(over="ignore", under="ignore"):
                arguments = np.clip(scores * (self.scale / self.shape), -1e150, 1e150)
                logits = self.shape * np.arcsinh(arguments)
                offsets = np.log1p(np.exp(-abs(logits)))
            return np.column_stack([np.minimum(sign * logits, 0) - offsets for sign in (-1, 1)])
        arguments = self.compute_arguments(_compute_gaps(scores))
        return _compute_log_softmax(-self.shape * np.arcsinh(arguments))


class Sample(NamedTuple):
    """Labeled rows. A row's weight includes the number of training rows that it represents."""

    rows: Any
    classes: NDArray[np.uint32]
    weights: FloatArray
    #: The number of training rows in each class.
    class_sizes: NDArray[np.intp]


def find_rare_classes(class_sizes: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the classes with less than half of the mean class size."""
    is_present = class_sizes > 0
    return np.asarray(is_present & (2 * is_present.sum() * class_sizes < class_sizes.sum()))


def draw_sample(data: TrainingSet) -> Sample:
    """Return a copy of some training rows, with the rare classes oversampled."""
    classes, active = data.labels.classes, data.active_rows
    active_classes = classes if active is None else classes[active]
    if data.class_count == 2:
        positive_count = np.count_nonzero(active_classes)
        class_sizes = np.array([data.row_count - positive_count, positive_count])
    else:
        class_sizes = np.bincount(active_classes, minlength=data.class_count)
    size = data.limit_sample_size(_MAX_CROSS_FIT_ROWS)
    if size < data.row_count:
        size = min(size, _SAMPLE_SIZE)
    indices = data.select_rows(size)
    multiplicity = np.ones(len(indices))
    if data.row_count > size and (is_rare := find_rare_classes(class_sizes)).any():
        rare = np.flatnonzero(is_rare.take(active_classes))
        common_count, rare_count = data.row_count - len(rare), len(rare)
        rare, common = (
            rare[select_evenly(rare_count, size // 2)],
            indices[~is_rare[classes[indices]]],
        )
        indices = np.r_[common, rare if active is None else active[rare]]
        factors = [common_count / max(1, len(common)), rare_count / len(rare)]
        multiplicity = np.repeat(factors, [len(common), len(rare)])
    weights = multiplicity * data.labels.compute_weights(indices)
    return Sample(data.rows[indices], classes[indices], weights, class_sizes)


def _to_class_scores(scores: FloatArray) -> FloatArray:
    """Return finite scores with one column per class."""
    scores = scores.clip(-1e300, 1e300)
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores


def _create_targets(sample: Sample, smoothing: float = 1.0) -> FloatArray:
    """Return weighted one-hot targets with Platt's smoothing, which keeps the scale finite."""
    row_count, class_count = len(sample.classes), len(sample.class_sizes)
    # For two classes this is Platt's 1/(class size + 2).
    sizes = np.minimum(sample.class_sizes * class_count / 2, row_count)
    noise = smoothing / (sizes[sample.classes] + 2)
    targets = np.repeat(noise[:, None] / (class_count - 1), class_count, axis=1)
    targets[np.arange(row_count), sample.classes] = 1 - noise
    weights = sample.weights / sample.weights.max()
    return np.asarray(targets * (weights / weights.sum())[:, None])


def _compute_log_softmax(logits: FloatArray) -> FloatArray:
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def _compute_gaps(scores: FloatArray) -> FloatArray:
    """Return the distance of each class's score from the highest of its row."""
    scores = _to_class_scores(scores)
    return np.asarray(scores.max(axis=1, keepdims=True) - scores)


def _estimate_gap_unit(gaps: FloatArray) -> float:
    return max(float(np.median(gaps[gaps > 0])), 1e-290) if gaps.any() else 1.0


def fit_link(scores: FloatArray, sample: Sample, smoothing: float = 1.0) -> Link:
    """Return the maximum a posteriori link for the `scores` of `sample`."""
    gaps = _compute_gaps(scores)
    (row_count, class_count), unit = gaps.shape, _estimate_gap_unit(gaps)
    with np.errstate(over="ignore", under="ignore"):
        # The optimizer amplifies the last bits of the scores, which depend on the layout.
        gaps = np.minimum(gaps / unit, 1e30).astype(np.float32).astype(np.float64)
    targets, predictions = row_count * _create_targets(sample, smoothing), gaps.argmin(axis=1)
    weights = targets.sum(axis=1, keepdims=True)
    precisions = np.r_[0, _SHAPE_PRECISION, np.full(2 * class_count, _FACTOR_PRECISION)]

    def create_link(logarithms: FloatArray) -> Link:
        scale, shape, *factors = np.exp(logarithms)
        return Link(scale, shape * _TYPICAL_SHAPE, np.reshape(factors, (2, -1)))

    def compute_loss_and_gradient(logarithms: FloatArray) -> tuple[float, FloatArray]:
        link = create_link(logarithms)
        arguments = link.compute_arguments(gaps)
        logits = -link.shape * np.arcsinh(arguments)
        log_probabilities = _compute_log_softmax(logits)
        residuals = weights * np.exp(log_probabilities) - targets
        # The derivative of the loss by the logarithm of each entry's scale.
        slopes = residuals * -link.shape * arguments / np.sqrt(1 + arguments**2)
        gradient = np.r_[
            slopes.sum(),
            (residuals * logits - slopes).sum(),
            slopes.sum(axis=0),
            np.bincount(predictions, slopes.sum(axis=1), class_count),
        ]
        loss = (precisions * logarithms**2).sum() / 2 - (targets * log_probabilities).sum()
        return loss, gradient + precisions * logarithms

    # For two classes the factors stay 1, so that the probability is monotone in the score.
    bounds = [(-7, 10), (-1, 3), *[(-3, 3) if class_count > 2 else (0, 0)] * (2 * class_count)]
    start = np.zeros(len(bounds))
    start[0] = 1
    with np.errstate(under="ignore"):
        result = minimize(
            compute_loss_and_gradient,
            start,
            jac=True,
            bounds=bounds,
            # L-BFGS-B starts the threads of OpenBLAS, which hangs if memory is short.
            method="TNC",
            options={"maxfun": 100, "xtol": 1e-3},
        )
    link = create_link(result.x)
    return link._replace(scale=link.scale / unit)


@cache
def _list_parameters(estimator_type: type) -> tuple[str, ...]:
    return tuple(signature(estimator_type).parameters)


def capture_parameters(estimator: Any, estimator_type: type) -> EstimatorFactory:
    """Return a factory with the current parameters, except the weights that a `Sample` includes."""
    names = _list_parameters(estimator_type)
    parameters = {name: getattr(estimator, name) for name in names if name != "eta0"}
    return partial(estimator_type, **parameters | {"class_weight": None, "random_state": 0})


def cross_fit_link(
    create_estimator: EstimatorFactory | None, training_scores: FloatArray, sample: Sample
) -> Link | None:
    """Fit the link to out-of-fold scores, if `sample` is a whole training set with every class."""
    rows, classes, weights, sizes = sample
    is_whole = sizes.all() and _MIN_CROSS_FIT_ROWS <= len(classes) == sizes.sum()
    if create_estimator is None or not is_whole:
        return None
    order = np.argsort(classes, kind="stable")
    scores, unit = (
        np.empty_like(training_scores),
        _estimate_gap_unit(_compute_gaps(training_scores)),
    )
    for fold in range(_FOLD_COUNT):
        held_out, fold_weights = order[fold::_FOLD_COUNT], weights.copy()
        fold_weights[held_out] = 0
        fold_scores = create_estimator().fit(rows, classes, fold_weights).decision_function(rows)
        # The scale of the scores depends on the passes and the threshold of each fit.
        fold_unit = _estimate_gap_unit(_compute_gaps(fold_scores))
        scores[held_out] = fold_scores[held_out] * (unit / fold_unit)
    # These scores are not optimistic, so the targets need less smoothing.
    return fit_link(scores, sample, smoothing=0.3)


def compute_auc(
    scores: FloatArray, classes: NDArray[np.uint32], is_selected: NDArray[np.bool_]
) -> float:
    """Return the area under the ROC curve of each selected class, averaged over their rows."""
    scores = _to_class_scores(scores)
    highest = np.partition(scores, -2, axis=1)[:, -2:]
    total, count = 0.0, 0
    for index in np.flatnonzero(is_selected):
        column, is_member = scores[:, index], classes == index
        leads = column - np.where(column == highest[:, 1], highest[:, 0], highest[:, 1])
        others = np.sort(leads[~is_member])
        total += others.searchsorted(leads[is_member]).sum() / max(1, len(others))
        count += int(np.count_nonzero(is_member))
    return total / max(1, count)


def fit_intercept_offsets(scores: FloatArray, sample: Sample) -> FloatArray:
    """Return the offsets to `scores` that a softmax regression on them finds, by Newton's method.

    There is one offset per class, or a single one for two classes.
    """
    is_binary, gaps = scores.ndim == 1, _compute_gaps(scores)
    unit = _estimate_gap_unit(gaps)
    # Outlying rows would otherwise determine the slope.
    scores = -np.minimum(gaps / unit, 4)
    targets = _create_targets(sample)
    weights, class_count = targets.sum(axis=1, keepdims=True), scores.shape[1]
    # The slope, followed by one intercept per class. It starts at the class frequencies.
    parameters = np.r_[0.0, np.log(targets.sum(axis=0))]
    step, previous_loss = np.zeros(class_count + 1), np.inf
    for _ in range(30):
        log_probabilities = _compute_log_softmax(parameters[0] * scores + parameters[1:])
        loss = -(targets * log_probabilities).sum()
        if loss > previous_loss:
            step /= 2
            parameters += step
            continue
        if previous_loss - loss < 1e-4 * loss:
            break
        probabilities = np.exp(log_probabilities)
        expected = weights * probabilities
        centered = scores - (probabilities * scores).sum(axis=1, keepdims=True)
        hessian = np.diag(np.r_[(expected * centered**2).sum(), expected.sum(axis=0)] + 1e-9)
        hessian[0, 1:] = hessian[1:, 0] = (expected * centered).sum(axis=0)
        hessian[1:, 1:] -= expected.T @ probabilities
        residuals = expected - targets
        step = np.linalg.solve(hessian, np.r_[(residuals * scores).sum(), residuals.sum(axis=0)])
        parameters, previous_loss = parameters - step, loss
    offsets = (parameters[1:] - parameters[1]) * unit / max(parameters[0], 0.01)
    # The last bits depend on the layout and the CPU, so the offsets are rounded to 12 bits.
    significands, exponents = np.frexp(offsets[1:] if is_binary else offsets)
    return np.asarray(np.ldexp(np.rint(significands * 4096) / 4096, exponents))


class Calibration:
    """A link that is fitted on first use. A pickle holds the link and no rows."""

    def __init__(self, fit: Callable[[], Link]) -> None:
        self._fit = fit

    @cached_property
    @use_ieee_arithmetic
    def link(self) -> Link:
        return self._fit()

    def __getstate__(self) -> dict[str, Any]:
        return {"link": self.link}


class ProbabilityMixin:
    """`predict_proba` for a classifier with `decision_function` and `_calibration`."""

    _calibration: Calibration | None = None
    decision_function: Callable[[MatrixLike], FloatArray]
    predict: Callable[[MatrixLike], NDArray[Any]]
    classes_: NDArray[Any]

    @use_ieee_arithmetic
    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """Estimate the natural logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, in the units of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithm of `predict_proba`, computed without underflow.

        Raises
        ------
        ValueError
            As for `predict_proba`.
        """
        scores = self.decision_function(X)
        if self._calibration is None:
            raise ValueError(
                "this model has no calibration, because it was pickled by an earlier release or "
                "its coef_ was set directly; call fit or partial_fit to get probabilities"
            )
        logarithms = self._calibration.link.compute_log_probabilities(scores)
        # Where rounding could tie the probabilities, the exact prediction breaks the tie.
        if scores.ndim == 1:
            is_tied = abs(logarithms[:, 0] - logarithms[:, 1]) < 1e-14
        else:
            is_tied = (logarithms > logarithms.max(axis=1, keepdims=True) - 1e-14).sum(axis=1) > 1
        if len(tied := np.flatnonzero(is_tied)):
            predicted = np.searchsorted(self.classes_, self.predict(X)[tied])
            logarithms[tied, predicted] = logarithms[tied].max(axis=1) + 1e-14
        return logarithms

    @use_ieee_arithmetic
    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Estimate the probability of each class, from the scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, in the units of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`. The most probable class is the one `predict` returns.

        Raises
        ------
        ValueError
            If X does not have the features of the fit or is not finite, or if the model was pickled
            by a release without probabilities.
        """
        return np.exp(self.predict_log_proba(X))
