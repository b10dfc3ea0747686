"""Vapnik and Chervonenkis's bound: trained on K rows, the error on the rest is at most B/(K+1)."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastptron
from runner.checks import budget, slacks
from runner.checks.interval import DELTA, compute_kl_interval
from runner.checks.out_of_sample import reruns
from runner.checks.out_of_sample.sampling import enumerate_samples, sample_sizes
from runner.duplicates import list_groups
from runner.population import Population
from runner.settings import Settings

RUNGS = ("loo_error", "updated_bound", "mistakes_bound", "sample_bound")
_TRIAL_CAP_DIVISOR = 100
_EXTENSION_DELTA_FRACTION = 0.05  # of δ, reserved for each optional increase of the trial count
_TRIAL_DTYPES = {"sample_size": int, "trial": int, "errors": int, "error": float}
_TRIAL_DTYPES |= {"mistakes": int, "updated": int, "converged": bool, "misclassified": int}
_SUMMARY_DTYPES: dict[str, Any] = {"sample_size": int, "trials": int}
_SUMMARY_DTYPES |= dict.fromkeys(("error", "error_low", "error_high", "bound"), float)
_SUMMARY_DTYPES |= {"unseen_mistakes": float, "unseen_bound": float, "covered": bool}
_SUMMARY_DTYPES |= {"verdict": str, "unfinished_trials": int, "error_se": float}
_SUMMARY_DTYPES |= dict.fromkeys(("confidence", "misclassified", "tied", "slack"), float)
_LADDER_DTYPES = {**dict.fromkeys(RUNGS, float), "unstable_trials": int, "broken_trials": int}


class SampleBound(NamedTuple):
    """A bound on the mean mistakes of a run with this slack on `size` + 1 random rows."""

    size: int
    slack: float
    mistakes: float


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    is_separable = population.supports_margin and population.separable
    bounds_by_size = []
    for size in sample_sizes(population, order, settings) if is_separable else []:
        mistakes = slacks.bound_expected_mistakes(population, (size + 1) / population.n)
        bounds_by_size.append(SampleBound(size, population.slack, mistakes))
    table, trials, ladders = measure_errors(population, order, bounds_by_size)
    tables = {"out_of_sample": table, "trials": pd.concat(trials or [pd.DataFrame()])}
    tables["trials"] = tables["trials"].reindex(columns=list(_TRIAL_DTYPES)).astype(_TRIAL_DTYPES)
    if ladders and table.broken_trials.any():  # a violation even if the order is not covered
        tables["_broken"] = pd.DataFrame({"verdict": ["violated"]})
    tables["_out_of_sample_duplicates"] = count_dependent_rows(population)
    return tables | ({"ladder": pd.concat(ladders)} if ladders else {})


def count_dependent_rows(population: Population) -> pd.DataFrame:
    """A one-cell table: the number of rows that share a group with an earlier row."""
    return pd.DataFrame({"rows": [population.n - len(list_groups(population.groups))]})


def measure_errors(
    base_population: Population, order: Any, bounds_by_size: list[SampleBound]
) -> tuple[pd.DataFrame, list[pd.DataFrame], list[pd.DataFrame]]:
    """Run the trials for each size. Returns the summary table, trial tables and ladder tables."""
    settings, rows, trials, ladders = base_population.settings, [], [], []
    for sample_bound in bounds_by_size:
        size = sample_bound.size
        population = base_population.with_settings(slack=sample_bound.slack)
        options = budget.get_training_options(
            population, order, sample_bound.mistakes, _TRIAL_CAP_DIVISOR
        )
        # The pilot has a separate seed: choosing the count from the trials would bias them.
        seeds = np.random.SeedSequence([settings.seed, size]).generate_state(2)
        options["seed"], pilot_options = seeds[0], options | {"seed": seeds[1]}
        bound, delta = sample_bound.mistakes / (size + 1), DELTA / len(bounds_by_size)
        counts = budget.plan_trial_counts(population, size, pilot_options, bound, delta)
        first_fraction = 1 - _EXTENSION_DELTA_FRACTION * len(counts[1:])
        for count in counts:
            delta_fraction = _EXTENSION_DELTA_FRACTION if count > counts[0] else first_fraction
            size_trials = _run_trials(population, fastptron.holdout, size, count, options)
            size_trials["error"] = size_trials.errors / (population.n - size)
            row = _summarize_trials(population, sample_bound, size_trials, delta_fraction * delta)
            if _get_verdict(row) != "inconclusive":
                break
        trials.append(size_trials)
        error = row["error"]
        row["tied"] = error and error * reruns.estimate_tie_fraction(population, size, options)
        if settings.ladder:
            ladders.append(_run_trials(population, fastptron.ladder, size, count, options))
            row["unfinished_trials"] += int((~ladders[-1].converged).sum())
            unstable_count = reruns.count_unstable_runs(population, size + 1, options)
            row |= _summarize_ladder(population, sample_bound, ladders[-1], unstable_count)
        rows.append(row | {"verdict": _get_verdict(row)})
    columns = _SUMMARY_DTYPES | (_LADDER_DTYPES if settings.ladder else {})
    return pd.DataFrame(rows, columns=list(columns)).astype(columns), trials, ladders


def _run_trials(population: Population, function: Any, size: int, count: int, options: Any) -> Any:
    """One table row for each of `count` random samples, or with `exact` for every sample."""
    ladder, samples = function is fastptron.ladder, dict[str, Any](size=size, trials=count)
    if population.settings.exact:
        samples = {"samples": enumerate_samples(population.n, size + ladder)}
    label = f"{'Ladder' if ladder else 'Trials'} at K = {size:,}"
    fields = dict(vars(population.call(function, label, **samples, **options)))
    keys = {"sample_size": size, "trial": range(len(converged := fields.pop("converged")))}
    return pd.DataFrame(keys | fields).assign(converged=converged)


def _summarize_trials(
    population: Population, sample_bound: SampleBound, trials: Any, delta: float
) -> dict[str, Any]:
    size = sample_bound.size
    count, errors, unseen = len(trials), int(trials.errors.sum()), population.n - size
    # Each is one correctly rounded division, so rounding preserves error <= bound.
    error, bound = errors / (count * unseen), sample_bound.mistakes / (size + 1)
    exact = population.settings.exact
    low, high = (error, error) if exact else compute_kl_interval(error, count, delta)
    return {
        "sample_size": size,
        "slack": sample_bound.slack,
        "trials": count,
        "error": error,
        "misclassified": int(trials.misclassified.sum()) / (count * unseen),
        "error_low": low,
        "error_high": high,
        "bound": bound,
        "unseen_mistakes": errors / count,
        "unseen_bound": bound * unseen,
        "covered": population.settings.covered,
        "unfinished_trials": int((~trials.converged).sum()),
        "error_se": 0.0 if exact else trials.error.std() / math.sqrt(count),
        "confidence": 1.0 if exact else 1 - 2 * DELTA,
    }


def _summarize_ladder(
    population: Population, sample_bound: SampleBound, ladder: Any, unstable_count: int
) -> dict[str, Any]:
    """The mean of each term of the ladder, and the number of trials that violate its order."""
    unstable = ladder.converged & (ladder.loo_errors > ladder.updated)
    unstable |= ladder.trial < unstable_count  # each unstable rerun counts as one trial
    # With slack the bound is on the mean of B; one sample's B is at most N/(K + 1) times it.
    rows = sample_bound.size + 1
    bound = sample_bound.mistakes * (population.n / rows if sample_bound.slack else 1)
    broken = (unstable & population.settings.covered) | (ladder.updated > ladder.mistakes)
    broken |= (ladder.mistakes > ladder.bound_upper) | (ladder.bound_lower > bound)
    if population.settings.exact:
        broken |= ladder.bound_lower.mean() > sample_bound.mistakes * (1 + 1e-12)
    # `bound_upper` and `bound` are both certified upper bounds on B, so their minimum is one too.
    counts = ladder.loo_errors, ladder.updated, ladder.mistakes, ladder.bound_upper.clip(0, bound)
    means = {rung: count.mean() / rows for rung, count in zip(RUNGS, counts, strict=True)}
    if population.settings.exact:
        means["sample_bound"] = min(means["sample_bound"], sample_bound.mistakes / rows)
    return means | {"unstable_trials": int(unstable.sum()), "broken_trials": int(broken.sum())}


def _get_verdict(row: dict[str, Any]) -> str:
    if row.get("broken_trials"):
        return "violated"
    if row["unfinished_trials"]:
        return "unfinished"
    if row["bound"] >= 1:
        return "vacuous"
    if row["error_high"] <= row["bound"]:
        return "confirmed"
    return "violated" if row["error_low"] > row["bound"] else "inconclusive"
