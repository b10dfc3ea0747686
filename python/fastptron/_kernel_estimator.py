"""`KernelPerceptron`, the scikit-learn classifier with a kernel."""

import math
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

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
    draw_sample,
    fit_link,
)
from fastptron._estimator_data import TrainingSet, to_compact_array
from fastptron._estimator_input import (
    Examples,
    check_features,
    check_rows,
    check_target,
    create_labels,
    find_classes,
    resolve_normalize,
    resolve_seed,
    resolve_thread_count,
    split_format,
    store_features,
)
from fastptron._expansion import Expansion, History, Voters, resolve_votes
from fastptron._ieee import use_ieee_arithmetic
from fastptron._kernels import CACHE_SIZE, RBF, Kernel, Polynomial, check_cache_size
from fastptron._matrix import scan_matrix
from fastptron._normalization import Normalization, normalize_scan
from fastptron._options import check_bool, check_choice, check_integer, check_real
from fastptron._schedule import Schedule

#: The version of the pickled state. Every earlier version must stay readable.
_FORMAT = 2
#: The number of rows from which `gamma="scale"` is estimated for normalized columns.
_GAMMA_SAMPLE_SIZE = 256
#: The number of entries of a dense X that are normalized at a time for prediction (16 MB).
_BATCH_ENTRIES = 1 << 21


class _KernelModel(NamedTuple):
    """The fitted state. `expansion` and `voters` hold rows transformed by `normalization`."""

    expansion: Expansion
    voters: Voters | None
    normalization: Normalization | None

    def evaluate(
        self, rows: MatrixLike, classes: NDArray[Any] | None, threads: int | None
    ) -> NDArray[Any]:
        """Return the scores of `rows`, or their predicted labels if `classes` is given."""
        if self.normalization is not None and rows.shape[0]:
            rows, model = (
                scan_matrix(rows, True, threads).matrix.source,
                self._replace(normalization=None),
            )
            is_dense, transform = isinstance(rows, np.ndarray), self.normalization.transform
            size = max(256, _BATCH_ENTRIES // rows.shape[1]) if is_dense else rows.shape[0]
            batches = (rows[start : start + size] for start in range(0, rows.shape[0], size))
            return np.concatenate(
                [
                    model.evaluate(transform(batch, threads=threads), classes, threads)
                    for batch in batches
                ]
            )
        if self.voters is not None:
            return resolve_votes(self.voters.compute_vote_fractions(rows, threads), classes)
        return self.expansion.evaluate(rows, classes, threads)

    def calibrate(self, sample: Sample, refit: EstimatorFactory, threads: int | None) -> Link:
        scores = self.evaluate(sample.rows, None, threads)
        return cross_fit_link(refit, scores, sample) or fit_link(scores, sample)


class KernelPerceptron(ProbabilityMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A kernel classifier trained by the perceptron rule, with the parameter names of `SVC`.

    More than two classes are trained by the joint rule.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear"}, default="rbf"
        The kernel: ``exp(-gamma·|x - x'|²)``, ``(gamma·x·x' + coef0)^degree`` or ``x·x'``.
    gamma : float, "scale" or "auto", default="scale"
        For normalized columns, "scale" is 2 divided by the median squared distance between rows.
        Otherwise it is 1/(n_features·X.var()), as in `SVC`. "auto" is 1/n_features.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=1
        The constant term of "poly".
    weights : {"averaged", "voted", "last"}, default="averaged"
        The weights that predict: their average over the run, all of them by vote, or the last.
    normalize : bool or "auto", default="auto"
        Whether to standardize the columns robustly, which makes the model independent of the units
        of X. "auto" does so under `gamma="scale"`, except for long unit vectors and images.
    threshold : float or "auto", default="auto"
        A row causes an update unless its signed score exceeds this. "auto" is 0.9 times a typical
        k(x, x). A higher value gives a smoother boundary, like a lower `C` in `SVC`.
    max_iter : int or None, default=None
        The maximum number of passes. None, or -1 as in `SVC`, chooses 30/n_samples^0.15.
    cache_size : float, default=1024
        The memory limit for cached kernel values, in MB.
    fit_intercept : bool, default=True
        Whether to learn a bias.
    shuffle : bool, default=True
        Whether to reshuffle the rows for each pass.
    random_state : int, RandomState or None, default=0
        The seed for shuffling.
    class_weight : dict, "balanced" or None, default=None
        The multiplier of the updates on each class's rows.
    n_jobs : int or None, default=None
        The number of threads, as in joblib, except that None uses every core.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The indices of the rows that caused an update.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_support, n_features)
        A copy of those rows, in the units of X.
    dual_coef_ : ndarray of shape (1, n_support), or (n_classes, n_support) if n_classes > 2
        The scores are `dual_coef_ @ k(support_vectors_, x) + intercept_`, where both arguments of k
        first go through `normalization_`. Under "voted", the average of the voters.
    intercept_ : ndarray of shape (1,), or (n_classes,) if n_classes > 2
        The bias. Modifying it or `dual_coef_` has no effect on predictions.
    normalization_ : Normalization or None
        The column statistics, or None if X was used as given.
    kernel_ : Polynomial or RBF
        The kernel, with its numeric `gamma`.
    threshold_ : float
        The threshold that was used.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had names that are all strings.
    converged_ : bool
        Whether the last pass had no mistake.
    mistakes_ : int
        The number of updates.
    n_iter_ : int
        The number of passes.

    See Also
    --------
    Perceptron : The linear classifier.

    Examples
    --------
    >>> from fastptron import KernelPerceptron
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> KernelPerceptron().fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self,
        kernel: Literal["rbf", "poly", "polynomial", "linear"] = "rbf",
        *,
        gamma: float | Literal["scale", "auto"] = "scale",
        degree: int = 3,
        coef0: float = 1,
        weights: Literal["averaged", "voted", "last"] = "averaged",
        normalize: bool | Literal["auto"] = "auto",
        threshold: float | Literal["auto"] = "auto",
        max_iter: int | None = None,
        cache_size: float = CACHE_SIZE,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.weights = weights
        self.normalize = normalize
        self.threshold = threshold
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @use_ieee_arithmetic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on X and y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The labels, of at least two classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The multiplier of each row's updates. Rows with weight zero are ignored.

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
            If `gamma` or a kernel value exceeds the range of float64.
        """
        weights = check_choice(self.weights, "weights", ("averaged", "voted", "last"))
        rows, target = check_rows(X), check_target(y)
        classes, bias = find_classes(target), check_bool(self.fit_intercept, "fit_intercept")
        threads, labels = (
            self._resolve_threads(rows),
            create_labels(self, target, classes, sample_weight),
        )
        data = TrainingSet(rows, labels, len(classes), bias, threads)
        if not data.row_count:
            raise ValueError("every sample_weight is zero, so there is nothing to learn from")
        examples, normalization = data.examples, self._create_normalization(data)
        if normalization is None:
            mean, variance = _core.compute_moments(examples, threads)
            spread, squared_norm = (
                rows.shape[1] * variance,
                rows.shape[1] * (variance + mean * mean),
            )
        else:
            examples = Examples(normalize_scan(normalization, examples.scan, bias, threads), labels)
            spread, squared_norm = _estimate_robust_moments(data, normalization)
        kernel = self._create_kernel(rows.shape[1], spread)
        schedule = self._plan_fit(data, kernel, squared_norm)
        settings = kernel._formula, bias, check_cache_size(self.cache_size)
        updates, end, *counts = _core.kernel_fit(
            examples, len(classes), settings, schedule, threads
        )

        support, history = History(*updates).reindex_to_support()
        coefficients = np.zeros((len(support), len(classes) if len(classes) > 2 else 1))
        lifetimes = 1.0 if weights == "last" else (end - history.times) / end
        np.add.at(coefficients, (history.rows, history.classes), history.steps * lifetimes)
        vectors = data.rows[support]
        points = (
            vectors if normalization is None else normalization.transform(vectors, threads=threads)
        )
        store_features(self, X, rows.shape[1])
        self._expansion = Expansion(
            kernel, bias, points, coefficients if len(classes) > 2 else coefficients[:, 0]
        )
        self._voters = None
        if weights == "voted":
            self._voters = Voters(kernel, bias, coefficients.shape[1], end, (points, history, None))
        self.classes_, self.kernel_, self.threshold_ = classes, kernel, schedule.threshold
        self.support_, self.support_vectors_ = support.astype(np.intp), vectors
        self.dual_coef_ = coefficients.T.copy()
        self.intercept_ = coefficients.sum(axis=0) * bias + 0.0
        self.mistakes_, self.n_iter_, self.converged_ = counts
        self.normalization_ = normalization
        refit = capture_parameters(self, KernelPerceptron)
        self._calibration = Calibration(
            partial(self._get_model().calibrate, draw_sample(data), refit, threads)
        )
        return self

    @use_ieee_arithmetic
    def decision_function(self, X: MatrixLike) -> NDArray[np.float64]:
        """Compute the scores with exact signs, or the mean votes.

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
        """Predict the class with the highest exact score, or with the most votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, in the units of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. Ties are broken as in `Perceptron.predict`.

        Raises
        ------
        ValueError
            If X does not have the features of the fit, or is not finite.
        """
        return self._evaluate(X, True)

    def _evaluate(self, X: MatrixLike, returns_labels: bool) -> NDArray[Any]:
        check_is_fitted(self)
        rows, classes = check_rows(X), self.classes_ if returns_labels else None
        check_features(self, X, rows)
        return self._get_model().evaluate(rows, classes, self._resolve_threads(rows))

    def _get_model(self) -> _KernelModel:
        return _KernelModel(self._expansion, self._voters, self.normalization_)

    def _resolve_threads(self, rows: MatrixLike) -> int | None:
        return None if self.n_jobs is None else resolve_thread_count(self.n_jobs, rows)

    def _create_normalization(self, data: TrainingSet) -> Normalization | None:
        is_scaled = isinstance(self.gamma, str) and self.gamma == "scale"
        normalize = resolve_normalize(self.normalize, is_scaled)
        if normalize is False or (
            normalize is None and (data.has_unit_rows() or data.has_pixel_rows())
        ):
            return None
        return data.estimate_normalization(unit_rows=False)

    def _create_kernel(self, feature_count: int, spread: float) -> Kernel:
        name = check_choice(self.kernel, "kernel", ("rbf", "poly", "polynomial", "linear"))
        gamma = self.gamma
        if name == "linear":
            return Polynomial(1, coef0=0)
        if isinstance(gamma, str):
            is_scaled = check_choice(gamma, "gamma", ("scale", "auto")) == "scale"
            divisor = spread if is_scaled else feature_count
            gamma = 1 / divisor if divisor else 1.0
            if not 0 < gamma < math.inf:
                raise OverflowError(
                    f"gamma='scale' is {gamma}, outside the range of float64; pass normalize=True"
                )
        return RBF(gamma) if name == "rbf" else Polynomial(self.degree, gamma, self.coef0)

    def _plan_fit(self, data: TrainingSet, kernel: Kernel, squared_norm: float) -> Schedule:
        if isinstance(self.threshold, str) and self.threshold == "auto":
            threshold = _schedule.choose_kernel_threshold(data, kernel, squared_norm)
        else:
            threshold = check_real(self.threshold, "threshold", 0)
        is_automatic = self.max_iter is None or self.max_iter == -1
        passes = _schedule.choose_kernel_passes(data) if is_automatic else self.max_iter
        return Schedule(threshold, check_integer(passes, "max_iter", 1), resolve_seed(self))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": _FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, state = split_format(state, "KernelPerceptron", _FORMAT)
        if version == 1:
            state["normalize"] = False
            if "_expansion" in state:
                state["normalization_"] = None
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _estimate_robust_moments(
    data: TrainingSet, normalization: Normalization
) -> tuple[float, float]:
    """Return half the median squared distance between normalized rows, and their median |x|².

    For normal columns the first is their total variance, but no outlier affects it.
    """
    indices = data.select_rows(min(_GAMMA_SAMPLE_SIZE, 32 + _BATCH_ENTRIES // data.feature_count))
    rows = to_compact_array(normalization.transform(data.rows[indices], threads=1))
    shifts = {max(1, len(rows) * eighths // 8) for eighths in (1, 2, 3, 4)}
    with np.errstate(over="ignore", under="ignore"):
        distances = np.concatenate(
            [((rows - np.roll(rows, k, 0)) ** 2).sum(axis=1) for k in shifts]
        )
        spread, squared_norm = (_get_nonzero_median(v) for v in (distances, (rows**2).sum(axis=1)))
    return spread / 2, squared_norm


def _get_nonzero_median(values: NDArray[np.float64]) -> float:
    values = np.sort(values[values > 0])
    return float(values[len(values) // 2]) if len(values) else 0.0
