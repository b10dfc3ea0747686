"""`Perceptron`, the linear scikit-learn classifier."""

import math
import warnings
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastptron import _core, _schedule
from fastptron._arrays import MatrixLike
from fastptron._calibration import (
    Calibration,
    EstimatorFactory,
    Link,
    ProbabilityMixin,
    Sample,
    capture_parameters,
    cross_fit_link,
    fit_link,
)
from fastptron._estimator_data import TrainingSet, check_training_rows
from fastptron._estimator_fit import Settings, Start, resolve_settings
from fastptron._estimator_input import (
    check_features,
    check_rows,
    check_target,
    create_labels,
    explain_unsupported_parameters,
    find_classes,
    is_identical,
    resolve_seed,
    resolve_thread_count,
    split_format,
    store_features,
)
from fastptron._estimator_model import Model, create_model
from fastptron._estimator_stream import StreamSample
from fastptron._ieee import use_ieee_arithmetic
from fastptron._normalization import Normalization
from fastptron._options import check_bool
from fastptron._schedule import Schedule

#: The version of the pickled state. Every earlier version must stay readable.
_FORMAT = 3
#: The length that is assumed for a stream, to choose its threshold.
_STREAM_ROW_COUNT = 10_000
#: From this many sampled rows, a stream's calibration replaces that of the preceding fit.
_MIN_CALIBRATION_ROWS = 128


class Perceptron(ProbabilityMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear classifier trained by the perceptron rule, with defaults for low test error.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to learn a bias.
    max_iter : int or None, default=None
        The maximum number of passes. Training always stops after a pass without a mistake. None
        chooses a few passes under `weights="auto"` with a positive threshold. Otherwise it means
        1000, and without `tol` training also stops when the mistake rate stops falling.
    shuffle : bool, default=True
        Whether to reshuffle the rows for each pass. `partial_fit` shuffles a chunk only under
        `weights="auto"`.
    random_state : int, RandomState or None, default=0
        The seed for shuffling.
    weights : {"auto", "averaged", "voted", "pocket", "last"}, default="auto"
        The weights that predict: their average over the run, all of them by vote, the best ones
        seen, or the final ones. "auto" is "last" if the run converged, and otherwise "averaged".
    normalize : bool or "auto", default="auto"
        Whether to train on robustly standardized columns and unit-norm rows, which makes the model
        independent of the units of X. "auto" normalizes under `weights="auto"`, except for rows
        of 100 or more features that are unit vectors (embeddings, tf-idf) or 8-bit images.
    threshold : float or "auto", default="auto"
        A row causes an update unless its signed score exceeds this; the score is that of the
        normalized row, if any. "auto" depends on the data under `weights="auto"`, and is
        otherwise 0.
    multi_class : {"auto", "joint", "ovr"}, default="auto"
        One joint rule for all classes, or one-vs-rest. "auto" is "joint" under `weights="auto"`,
        and otherwise "ovr".
    eta0 : float, default=1.0
        The multiplier of every update.
    tol : float or None, default=None
        Stop when the mean loss has not fallen by `tol` for `n_iter_no_change` passes.
    n_iter_no_change : int, default=5
        The number of passes for `tol`.
    class_weight : dict, "balanced" or None, default=None
        The multiplier of the updates on each class's rows.
    warm_start : bool, default=False
        Whether `fit` continues the previous run, with its normalization.
    n_jobs : int or None, default=None
        The number of threads, as in joblib. It never changes the result.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) if n_classes > 2
        The weights, in the units of X. Under "voted", the average of the voters.
    intercept_ : ndarray of shape (1,), or (n_classes,) if n_classes > 2
        The bias, in the units of X.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had names that are all strings.
    normalization_ : Normalization or None
        The column statistics used in training, or None if X was used as given.
    threshold_ : float
        The threshold of the last call.
    converged_ : bool
        Whether `fit` ended with a pass without a mistake for every class.
    mistakes_ : int
        The number of updates since the weights were zero, over all classes.
    n_iter_ : int
        The number of passes of the last call; for "ovr", the maximum over the classes.
    class_converged_ : ndarray of shape (n_runs,)
        `converged_` for each run. There is one run per class for "ovr", and otherwise one in total.
    class_mistakes_ : ndarray of shape (n_runs,)
        `mistakes_` for each run.
    class_n_iter_ : ndarray of shape (n_runs,)
        `n_iter_` for each run.

    See Also
    --------
    KernelPerceptron : The same rule with a kernel, for nonlinear boundaries.
    train : The textbook's algorithm, with every order and its mistake bound.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastptron import Perceptron
    >>> X, y = load_wine(return_X_y=True)
    >>> model = Perceptron().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    >>> model.predict(X[:1]), model.predict_proba(X[:1]).round(1)
    (array([0]), array([[1., 0., 0.]]))

    The textbook's rule, on the AND function:

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> textbook = Perceptron(weights="last", shuffle=False).fit(X, y)
    >>> textbook.mistakes_, textbook.coef_, textbook.intercept_
    (18, array([[3., 2.]]), array([-4.]))
    """

    _model: Model
    _stream = StreamSample()
    #: False in a model from a release whose `partial_fit` did not shuffle, until the next `fit`.
    _shuffles_chunks = True
    threshold_: float

    @explain_unsupported_parameters
    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        weights: Literal["auto", "averaged", "voted", "pocket", "last"] = "auto",
        normalize: bool | Literal["auto"] = "auto",
        threshold: float | Literal["auto"] = "auto",
        multi_class: Literal["auto", "joint", "ovr"] = "auto",
        eta0: float = 1.0,
        tol: float | None = None,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.weights = weights
        self.normalize = normalize
        self.threshold = threshold
        self.multi_class = multi_class
        self.eta0 = eta0
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @use_ieee_arithmetic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Train on X and y. A call that fails or is interrupted leaves the model unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows, in any units.
        y : array-like of shape (n_samples,)
            The labels, of at least two classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The multiplier of each row's updates. Rows with weight zero are ignored.
        coef_init : array-like of the shape of `coef_`, default=None
            The initial weights, in the units of X.
        intercept_init : array-like of the shape of `intercept_`, default=None
            The initial bias.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If X is not finite, the shapes disagree, or a parameter has an invalid value.
        TypeError
            If X is not numeric, or a parameter has the wrong type.
        OverflowError
            If a weight exceeds the range of float64.

        Warns
        -----
        ConvergenceWarning
            If the textbook's rule leaves a class unseparated. The default settings never warn.
        """
        has_init = coef_init is not None or intercept_init is not None
        resumes = check_bool(self.warm_start, "warm_start") and hasattr(self, "classes_")
        rows, target = check_training_rows(X), check_target(y)
        classes = find_classes(target)
        if resumes:
            check_features(self, X, rows)
            self._check_classes(classes)
            if has_init:
                coef_init = self.coef_ if coef_init is None else coef_init
                intercept_init = self.intercept_ if intercept_init is None else intercept_init
        settings = resolve_settings(self, len(classes))
        data = self._create_training_set(rows, target, classes, sample_weight, settings)
        if not data.row_count:
            raise ValueError("every sample_weight is zero, so there is nothing to learn from")
        if intercept_init is not None and not data.bias and np.any(intercept_init):
            raise ValueError("intercept_init is not zero, but fit_intercept=False")
        origin: Model | Start = coef_init, intercept_init
        try:
            if resumes and not has_init:
                origin = self._resume_model(data, settings)
            model, max_passes, sample = settings.fit_model(data, resolve_seed(self), origin)
        except ValueError:
            # A sample or a block has its own row numbers. Validating X reports those of X.
            _ = data.scan
            raise
        self._store_model(model, classes, model.threshold, None if resumes else X)
        is_repeatable = settings.is_regularized and not (resumes or has_init)
        refit = capture_parameters(self, Perceptron) if is_repeatable else None
        self._calibration = Calibration(partial(_calibrate_model, model, sample, refit))
        self._stream, self._shuffles_chunks = StreamSample(data.row_count, data.row_count), True
        is_stopped_by_tol = self.tol is not None and self.n_iter_ < max_passes
        if not (settings.is_regularized or is_stopped_by_tol or self.converged_):
            warnings.warn(self._format_convergence_warning(), ConvergenceWarning, stacklevel=3)
        return self

    @use_ieee_arithmetic
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over a chunk of a stream. A failed call leaves the model unchanged.

        The model keeps a sample of at most 512 rows, for its column statistics and probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows of the chunk, in any units. A single row is allowed.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            Every label of the stream. Required on the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            The multiplier of each row's updates.

        Returns
        -------
        self
            The updated estimator.

        Raises
        ------
        ValueError
            As for `fit`, or if `classes` is missing or differs from that of an earlier call.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which never sees all "
                "the labels; pass a dict, as from sklearn.utils.compute_class_weight"
            )
        rows, target, resumes = check_rows(X), check_target(y), hasattr(self, "classes_")
        if resumes:
            check_features(self, X, rows)
            all_classes = np.asarray(self.classes_)
            if classes is not None and not is_identical(np.asarray(classes), all_classes):
                self._check_classes(np.unique(classes))
        elif classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        else:
            all_classes = find_classes(np.asarray(classes))
        settings = resolve_settings(self, len(all_classes))
        chunk = self._create_training_set(rows, target, all_classes, sample_weight, settings)
        examples = chunk.examples
        model = self._resume_model(chunk, settings) if resumes else settings.create_model(chunk)
        stream, are_statistics_due = self._stream.with_chunk(chunk)
        calibration = self._calibration
        if calibration and stream.size < _MIN_CALIBRATION_ROWS and self._stream.next_batch:
            # The link must be fitted before the weights that it refers to change.
            _ = calibration.link
        elif stream.size:
            calibration = None
        # The voters hold normalized rows, so their statistics cannot change.
        sample = None
        if are_statistics_due and resumes and model.core.is_normalized and not model.voters:
            sample = stream.to_matrix(), not self._stream.next_batch
        schedule = self._plan_chunk(chunk, model, settings.threshold)
        model.core.partial_fit(examples, schedule, chunk.threads or 1, sample)
        model = model.with_new_voters(chunk)
        self._store_model(model, all_classes, schedule.threshold, None if resumes else X)
        if calibration is None and stream.size:
            calibration = Calibration(partial(_calibrate_model, model, stream))
        self._stream, self._calibration = stream, calibration
        return self

    @use_ieee_arithmetic
    def decision_function(self, X: MatrixLike) -> NDArray[np.float64]:
        """Compute the scores `X @ coef_.T + intercept_` with exact signs, or the mean votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, in the units of the training data.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_classes) if n_classes > 2
            For two classes, a positive score favors `classes_[1]`.

        Raises
        ------
        ValueError
            If X does not have the features of the fit, or is not finite.
        """
        return self._evaluate(X, False)

    @use_ieee_arithmetic
    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Predict the class with the highest exact score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, in the units of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. For two classes a score of zero gives `classes_[1]`. For more, a tie gives
            the first of the tied classes.

        Raises
        ------
        ValueError
            If X does not have the features of the fit, or is not finite.
        """
        return self._evaluate(X, True)

    def _evaluate(self, X: MatrixLike, returns_labels: bool) -> NDArray[Any]:
        model = vars(self).get("_model")
        if self._has_coef_attributes() and not (model and model.voters and not self._is_edited()):
            shape = len(self.classes_), np.shape(self.coef_)[-1]
            config = True, "last", shape[0] > 2
            model = create_model(*shape, config, None, self.coef_, self.intercept_)
        model = model or self._get_model()
        rows, classes = check_rows(X), np.asarray(self.classes_)
        check_features(self, X, rows)
        threads = None if self.n_jobs is None else resolve_thread_count(self.n_jobs, rows)
        return model.evaluate(rows, classes if returns_labels else None, threads)

    # The core holds the weights, so that a call on a few sparse rows does not cost O(n_features).
    # Once `coef_` or `intercept_` has been read or set, it may be modified, and takes precedence.

    @cached_property
    @use_ieee_arithmetic
    def coef_(self) -> NDArray[np.float64]:
        return np.atleast_2d(self._get_model().core.get_coefficients())

    @cached_property
    @use_ieee_arithmetic
    def intercept_(self) -> NDArray[np.float64]:
        return np.array(self._get_model().core.get_intercepts())

    @property
    def normalization_(self) -> Normalization | None:
        return self._get_model().normalization

    @property
    def class_converged_(self) -> NDArray[np.bool_]:
        return np.array(self._get_model().core.converged)

    @property
    def class_mistakes_(self) -> NDArray[np.int64]:
        return np.array(self._get_model().core.mistakes, np.int64)

    @property
    def class_n_iter_(self) -> NDArray[np.int64]:
        return np.array(self._get_model().core.last_call_passes, np.int64)

    @property
    def converged_(self) -> bool:
        return all(self._get_model().core.converged)

    @property
    def mistakes_(self) -> int:
        return sum(self._get_model().core.mistakes)

    @property
    def n_iter_(self) -> int:
        return max(self._get_model().core.last_call_passes)

    def _get_model(self) -> Model:
        if "_model" not in vars(self):
            raise NotFittedError(
                "This Perceptron is not fitted yet. Call fit or partial_fit first."
            )
        return self._model

    def _has_coef_attributes(self) -> bool:
        return "coef_" in self.__dict__ or "intercept_" in self.__dict__

    def _is_edited(self) -> bool:
        return self._has_coef_attributes() and not (
            np.array_equal(self.coef_, np.atleast_2d(self._model.core.get_coefficients()))
            and np.array_equal(self.intercept_, self._model.core.get_intercepts())
        )

    def _create_training_set(
        self,
        rows: MatrixLike,
        target: NDArray[Any],
        classes: NDArray[Any],
        sample_weight: ArrayLike | None,
        settings: Settings,
    ) -> TrainingSet:
        labels = create_labels(self, target, classes, sample_weight)
        threads = resolve_thread_count(self.n_jobs, rows)
        return TrainingSet(rows, labels, len(classes), settings.config[0], threads)

    def _resume_model(self, data: TrainingSet, settings: Settings) -> Model:
        """Return the current model, or one started from `coef_` if that or a setting changed."""
        model: Model | None = self.__dict__.get("_model")
        if model is not None and settings.can_resume(model) and not self._is_edited():
            return model
        return settings.restart_model(model, data, self.coef_, self.intercept_)

    def _plan_chunk(self, chunk: TrainingSet, model: Model, threshold: float | None) -> Schedule:
        if threshold is None:
            threshold = self.__dict__.get("threshold_")
        if threshold is None and model.core.is_normalized:
            threshold = _schedule.choose_unit_threshold(chunk, _STREAM_ROW_COUNT)
        shuffles = self.weights == "auto" and self._shuffles_chunks and chunk.row_count > 1
        seed = resolve_seed(self) if shuffles else None
        # The row count gives each chunk another permutation.
        return Schedule(
            threshold or 0.0, 1, None if seed is None else seed + self._stream.seen_count
        )

    def _store_model(
        self, model: Model, classes: NDArray[Any], threshold: float, X: MatrixLike | None
    ) -> None:
        """Set the fitted attributes, and from X, if it is given, the feature names."""
        if X is not None:
            store_features(self, X, model.core.feature_count)
        self._model, self.classes_, self.threshold_ = model, classes, threshold
        self.n_features_in_ = model.core.feature_count
        self.__dict__.pop("coef_", None)
        self.__dict__.pop("intercept_", None)

    def _check_classes(self, classes: NDArray[Any]) -> None:
        if not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"classes {classes} differ from classes_ {self.classes_} of the earlier call; "
                "to start again, call fit with warm_start=False"
            )

    def _format_convergence_warning(self) -> str:
        converged, subject = self.class_converged_, "the classes"
        if len(converged) > 1:
            subject = f"the classes {self.classes_[~converged]} from the rest"
        return (
            f"Perceptron did not separate {subject} in {self.n_iter_} passes. "
            "fastptron.is_separable tests whether that is possible. For low test error, leave "
            "weights, threshold and max_iter at their defaults."
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format": _FORMAT}
        if (model := state.pop("_model", None)) is not None:
            state["_learners"], state["_voters"] = model.core.get_state(), model.voters
            state["_statistics"] = model.core.get_statistics()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, state = split_format(state, "Perceptron", _FORMAT)
        if version == 1:
            state = _migrate_format_1(state)
        if version <= 2:
            state |= {"normalize": False, "_shuffles_chunks": "_learners" not in state}
        if "_learners" in state:
            core = _core.LinearModel.from_state(state.pop("_learners"))
            if statistics := state.pop("_statistics", None):
                center, scale, bias_value = statistics
                core.set_normalizer(_core.Normalizer(center, scale, True, bias_value))
            state["_model"] = Model(core, len(state["classes_"]), state.pop("_voters", ()))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _calibrate_model(
    model: Model, sample: Sample | StreamSample, refit: EstimatorFactory | None = None
) -> Link:
    if isinstance(sample, StreamSample):
        sample = sample.to_sample(model.class_count)
    scores = model.evaluate(sample.rows, None, 1)
    if link := cross_fit_link(refit, scores, sample):
        return link
    link = fit_link(scores, sample)
    # Training scores are optimistic if there are few rows per weight. The correction is empirical.
    plane_count = model.class_count if model.class_count > 2 else 1
    ratio = int(sample.class_sizes.sum()) / (plane_count * model.core.feature_count)
    return link._replace(scale=link.scale * math.sqrt((ratio + 0.1) / (ratio + 1.1)))


def _migrate_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only one-vs-rest runs without a threshold."""
    state |= {"threshold": 0, "multi_class": "ovr", "eta0": 1.0, "tol": None, "n_iter_no_change": 5}
    if "_learners" in state:
        *config, runs = state["_learners"]
        state["_learners"] = (*config, [run | {"table": None} for run in runs])
        state["threshold_"] = 0.0
    return state
