"""`Perceptron`'s validated parameters, and the models and schedules that they lead to."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastptron import _schedule
from fastptron._calibration import Sample, draw_sample
from fastptron._estimator_data import TrainingSet
from fastptron._estimator_input import resolve_normalize
from fastptron._estimator_model import (
    Config,
    Model,
    create_model,
    refit_if_rare_classes_are_missed,
    refit_if_separable,
)
from fastptron._normalization import Normalization
from fastptron._options import check_bool, check_choice, check_integer, check_real
from fastptron._schedule import Schedule

_WEIGHTS = ("auto", "averaged", "voted", "pocket", "last")

#: The initial `coef_` and `intercept_`. None stands for zeros.
type Start = tuple[ArrayLike | None, ArrayLike | None]


class Settings(NamedTuple):
    """In `normalize`, `threshold` and `max_iter`, None means that the value depends on the data."""

    config: Config
    normalize: bool | None
    threshold: float | None
    max_iter: int | None
    #: `tol` and `n_iter_no_change`, if `tol` is set.
    loss_plateau: tuple[float, int] | None

    @property
    def is_regularized(self) -> bool:
        """Whether the run is the averaged rule with a positive threshold, as by default."""
        return self.config[1] == "auto" and self.threshold != 0

    @property
    def _has_default_schedule(self) -> bool:
        return self.threshold is None and self.max_iter is None and self.loss_plateau is None

    def create_model(
        self, data: TrainingSet, start: Start = (None, None), is_blocked: bool = False
    ) -> Model:
        normalization, d = None, data.feature_count
        if self.normalize is None and data.has_unit_rows():
            # Only a normalized model trains in blocks, so it gets the identity as its statistics.
            if is_blocked:
                normalization = Normalization(np.zeros(d), np.ones(d), data.bias)
        elif self.normalize or (self.normalize is None and not data.has_pixel_rows()):
            # Converting initial weights needs the scale of every column.
            sample_only = is_blocked and start[0] is None
            normalization = data.estimate_normalization(unit_rows=True, sample_only=sample_only)
        return create_model(data.class_count, d, self.config, normalization, *start)

    def can_resume(self, model: Model) -> bool:
        core = model.core
        return core.config == self.config and self.normalize in (None, core.is_normalized)

    def restart_model(
        self, model: Model | None, data: TrainingSet, coef: ArrayLike, intercept: ArrayLike
    ) -> Model:
        """Return a new run from these weights, with the normalization of `model` if it applies."""
        normalization = model and model.normalization
        if normalization is None:
            is_outdated = self.normalize is True
        else:
            is_outdated = self.normalize is False or normalization.bias != data.bias
        if is_outdated:
            is_raw = self.normalize is False
            normalization = None if is_raw else data.estimate_normalization(unit_rows=True)
        shape = data.class_count, np.shape(coef)[-1]
        return create_model(*shape, self.config, normalization, coef, intercept)

    def fit_model(
        self, data: TrainingSet, seed: int | None, origin: Model | Start
    ) -> tuple[Model, int, Sample]:
        """Train a copy of the model `origin`, or a new one.

        Also return the pass limit and a sample of the rows.
        """
        is_blocked = seed is not None and self._allows_blocks(data)
        if isinstance(origin, Model):
            model, is_new = origin._replace(core=origin.core.copy()), False
        else:
            model = self.create_model(data, origin, is_blocked)
            is_new = origin[0] is None and origin[1] is None
        schedule = self._plan_fit(data, model, seed, is_blocked and model.core.is_normalized)
        model, sample = model.train(data, data.labels, schedule), draw_sample(data)
        if is_new and self._has_default_schedule:
            if refitted := refit_if_separable(model, data, seed):
                model = refitted
            elif data.bias and len(model.core.converged) == 1 and self.normalize is not False:
                model = refit_if_rare_classes_are_missed(model, data, sample, schedule)
        return model, schedule.passes, sample

    def _allows_blocks(self, data: TrainingSet) -> bool:
        """Return whether to shuffle blocks of rows, which has no stopping test between passes."""
        return (
            self.config[1] == "auto"
            and self.loss_plateau is None
            and (self.max_iter is not None or self.threshold != 0)
            and _schedule.is_block_shuffle_faster(data)
        )

    def _plan_fit(
        self, data: TrainingSet, model: Model, seed: int | None, is_blocked: bool
    ) -> Schedule:
        threshold, passes = self.threshold, self.max_iter
        is_normalized = model.core.is_normalized
        is_single_run = self.config[2] or data.class_count == 2
        if self._has_default_schedule and is_normalized and is_single_run and not is_blocked:
            return _schedule.plan_adaptive_fit(data, seed)
        if threshold is None and is_normalized:
            threshold = _schedule.choose_unit_threshold(data, data.row_count)
        elif threshold is None:
            threshold = 0.0 if passes == 1 else _schedule.choose_threshold(data.examples)
        if self.loss_plateau is not None:
            passes = passes or _schedule.MAX_PASSES
            return Schedule(threshold, passes, seed, loss_plateau=self.loss_plateau)
        update_limit = 2**64 - 1
        if passes is None and self.config[1] == "auto" and threshold > 0:
            passes = _schedule.choose_passes(data, is_blocked)
            update_limit = _schedule.UPDATES_PER_WEIGHT * data.weight_count
        return Schedule(
            threshold,
            passes or _schedule.MAX_PASSES,
            seed,
            stops_on_mistake_plateau=passes is None,
            block_update_limit=update_limit if is_blocked else None,
        )


@lru_cache(maxsize=32, typed=True)
def _parse_settings(
    is_multiclass: bool,
    fit_intercept: Any,
    weights: Any,
    multi_class: Any,
    normalize: Any,
    threshold: Any,
    max_iter: Any,
    tol: Any,
    n_iter_no_change: Any,
) -> Settings:
    is_automatic = check_choice(weights, "weights", _WEIGHTS) == "auto"
    rule = check_choice(multi_class, "multi_class", ("auto", "joint", "ovr"))
    is_joint = is_multiclass and (is_automatic if rule == "auto" else rule == "joint")
    if isinstance(threshold, str) and threshold == "auto":
        threshold = None if is_automatic else 0.0
    else:
        threshold = check_real(threshold, "threshold", 0)
    stall_limit = check_integer(n_iter_no_change, "n_iter_no_change", 1)
    return Settings(
        (check_bool(fit_intercept, "fit_intercept"), weights, is_joint),
        resolve_normalize(normalize, is_automatic),
        threshold,
        None if max_iter is None else check_integer(max_iter, "max_iter", 1),
        None if tol is None else (check_real(tol, "tol", 0), stall_limit),
    )


def resolve_settings(estimator: Any, class_count: int) -> Settings:
    """Validate the parameters of `estimator`. That takes as long as a row, so it is cached."""
    arguments = (
        class_count > 2,
        estimator.fit_intercept,
        estimator.weights,
        estimator.multi_class,
        estimator.normalize,
        estimator.threshold,
        estimator.max_iter,
        estimator.tol,
        estimator.n_iter_no_change,
    )
    try:
        return _parse_settings(*arguments)
    except TypeError:
        pass
    # The cache rejects an unhashable value without naming the parameter.
    return _parse_settings.__wrapped__(*arguments)
