"""Default limits on a check's work. They use operation counts, so results are reproducible."""

from typing import Any

import numpy as np

import fastptron
from runner.checks.interval import count_confirming_trials
from runner.population import Population

_CALLBACK_CAP = 10**6  # mistakes under an order implemented in Python
# Limits for a run whose mistake bound exceeds `fastptron.MISTAKE_CAP`:
_UPDATE_WORK, _MIN_PASSES = 2e8, 100  # entries updated, but at least this many mistakes per row
_SCANNING_WORK = 5e9  # entries read by an order that scans every row after each mistake
_KERNEL_WORK = 2e9  # kernel scores updated
_TRIALS, _CALLBACK_TRIALS, _MIN_TRIALS = 500, 100, 20
_SLACK_WORK_FRACTION = 0.25  # with slack the error is far below its bound, so fewer trials suffice
_VACUOUS_WORK_FRACTION = 0.05  # no number of trials changes the verdict of a vacuous bound
_MIN_WORK_FRACTION = 0.2  # used if more trials would not change the verdict
_TRIAL_SAFETY_FACTOR = 1.5  # allows for the sampling error of the pilot trials
_MAX_SCANNED_ROWS = 10_000
_WORK_PER_SIZE = 2e10
NO_MARGIN = "Not checked: it needs the margin, which is not solved for many classes with a kernel."


def get_training_options(
    population: Population, order: Any, bound: float, cap_divisor: int = 1
) -> Any:
    """Keyword arguments for a run, with a default `max_mistakes` if the user set no cap.

    Setting a cap also skips the library's separability test. If the mistake `bound` exceeds the
    library's cap, the cap is reduced according to the cost of a mistake and by `cap_divisor`.
    """
    settings = population.settings
    options = settings.training() | {"order": order}
    options["slack"] = population.slack  # resolved, so that a subset of the rows uses the same λ
    if settings.max_passes is None and settings.max_mistakes is None:
        cap = _CALLBACK_CAP if callable(order) else fastptron.MISTAKE_CAP
        if bound > fastptron.MISTAKE_CAP:
            score_cost = _estimate_score_cost(population)
            cap = min(cap, _round_cap(max(_UPDATE_WORK / score_cost, _MIN_PASSES * population.n)))
            if "fixed" not in settings.traits:
                cap = min(cap, _round_cap(_SCANNING_WORK / (population.n * score_cost)))
            if settings.kernel:  # each mistake changes every row's score
                cap = min(cap, _round_cap(_KERNEL_WORK / population.n))
            cap //= cap_divisor
        options["max_mistakes"] = cap
    return options


def _round_cap(mistakes: float) -> int:
    return max(10**5, int(float(f"{mistakes:.0e}")))


def supports_any_slack(population: Population, order: Any) -> bool:
    """Whether `order` is a built-in deletion-stable order that is fast enough with slack.

    With slack the mistakes are O(n), and an order without passes scans n rows per mistake.
    """
    if not isinstance(order, str) or order == "adversarial":
        return False
    return "passes" in population.settings.traits or population.n <= _MAX_SCANNED_ROWS


def plan_trial_counts(
    population: Population, size: int, options: Any, bound: float, delta: float
) -> list[int]:
    """The initial number of trials, followed by the larger counts that fit the work budget.

    `bound` is the bound on the error that the trials test, at level `delta` or less. The cost per
    trial is estimated from two pilot trials, which are not among those reported.
    """
    settings = population.settings
    if settings.trials or settings.exact:
        return [settings.trials or 0]
    label = f"Estimating the cost at K = {size:,}"
    pilot = population.call(fastptron.holdout, label, size=size, trials=2, **options)
    mistakes, order = float(np.mean(pilot.mistakes)), options["order"]
    entries = _estimate_score_cost(population)
    # An order with passes reads the sample a few times; screening then skips most rows.
    rows_read = 10 * size + mistakes * (min(size, 50) if "passes" in settings.traits else size)
    work = rows_read * entries + (mistakes * 1e5 if callable(order) else 0)
    work += mistakes * 5000 * bool(settings.kernel or settings.multiclass)
    # A multiclass trial on normalized rows is several times slower than these counts suggest.
    work *= 8 if settings.multiclass and population.slack else 1
    if settings.ladder:
        work *= 2 + (size if callable(order) else float(np.mean(pilot.updated)))
    # A kernel prediction costs one evaluation per updated row.
    work += population.n * entries / 4 * (float(np.mean(pilot.updated)) if settings.kernel else 1)
    work /= _SLACK_WORK_FRACTION if population.slack else 1
    max_trials = _CALLBACK_TRIALS if callable(order) else _TRIALS

    def count_trials(work_fraction: float) -> int:
        max_count = _WORK_PER_SIZE * work_fraction / work
        return int(np.clip(max_count // 10 * 10, _MIN_TRIALS, max_trials))

    def list_counts(initial_count: int) -> list[int]:
        extensions = 4 * initial_count, 16 * initial_count
        return [initial_count, *(count for count in extensions if count * work <= _WORK_PER_SIZE)]

    if bound >= 1:
        return list_counts(count_trials(_VACUOUS_WORK_FRACTION))
    counts, min_count = list_counts(count_trials(1)), count_trials(_MIN_WORK_FRACTION)
    if not counts[1:] and count_confirming_trials(0, bound, delta) > counts[0]:
        return [min_count]  # the whole budget could not confirm the bound, even with no error
    if population.slack:  # the error is usually far below the bound, so fewer trials confirm it
        error = float(np.mean(pilot.errors)) / (population.n - size)
        sufficient_count = _TRIAL_SAFETY_FACTOR * count_confirming_trials(error, bound, delta)
        return list_counts(round(np.clip(sufficient_count, min_count, counts[0])))
    return counts


def _estimate_score_cost(population: Population) -> float:
    """The cost of scoring one row, in dense entries. A sparse entry counts as 10."""
    weight_vector_count = len(population.classes) if population.settings.multiclass else 1
    return weight_vector_count * population.entries_per_row * (10 if population.sparse else 1) + 16


def explain_cap(config: dict[str, Any]) -> str:
    if caps := [f"{key}={config[key]}" for key in ("max_passes", "max_mistakes") if config[key]]:
        return f"The cap was {' and '.join(caps)}."
    remedies = "slack=auto widens it"
    if config["normalize"] is not True:
        remedies = "normalize=true often widens it, and slack=auto always does"
    return (
        f"The margin is too small to reach within the default cap on mistakes: {remedies}; "
        "max_mistakes sets the cap."
    )
