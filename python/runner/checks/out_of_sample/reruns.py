"""Extra runs on copies of a few samples, to measure ties and deletion stability."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastptron
from runner.population import IndexArray, Population

_MAX_SAMPLE_ENTRIES = 1 << 22
_SCORED_ENTRIES = 1 << 24  # per sample size
_TIE_SAMPLES, _STABILITY_SAMPLES = 3, 20


def estimate_tie_fraction(population: Population, size: int, options: Any) -> float:
    """Estimate the fraction of errors on unseen rows whose score is exactly 0."""
    count = math.ceil(_SCORED_ENTRIES / (population.n * (population.entries_per_row + 1)))
    count = min(count, _TIE_SAMPLES) if size <= _get_max_sample_rows(population) else 0
    error_count = tie_count = 0
    for rows, run_options in _draw_samples(population, size, count, options):
        leads = np.delete(population.leads(_train_on_sample(population, rows, run_options)), rows)
        error_count += int((leads <= population.threshold).sum())
        tie_count += int((leads == 0).sum())
    return tie_count / (error_count or math.nan)


def count_unstable_runs(population: Population, size: int, options: Any) -> int:
    """The number of sampled runs that change when rows that were never updated are deleted."""
    size, unstable_count = min(size, _get_max_sample_rows(population)), 0
    options = options | {"trace": True}
    for rows, run_options in _draw_samples(population, size, _STABILITY_SAMPLES, options):
        run = _train_on_sample(population, rows, run_options)
        run_options |= {"max_passes": None, "max_mistakes": run.mistakes + 1}
        not_updated = np.flatnonzero(run.updates == 0)
        if isinstance(run_options["order"], str) and "random" in population.settings.traits:
            # Random orders hash the row index, which is preserved only by deleting a suffix.
            not_updated = not_updated[not_updated > np.flatnonzero(run.updates).max()]
        for deleted in (not_updated, not_updated[-1:]) if run.status == "converged" else ():
            subset = np.delete(rows, deleted)
            if len(deleted) and _has_every_class(population, subset):
                trace = subset[_train_on_sample(population, subset, run_options).trace]
                if not np.array_equal(trace, rows[run.trace]):
                    unstable_count += 1
                    break
    return unstable_count


def _get_max_sample_rows(population: Population) -> int:
    return max(2, int(_MAX_SAMPLE_ENTRIES / (population.entries_per_row + 1)))


def _draw_samples(
    population: Population, size: int, count: int, options: Any
) -> Iterator[tuple[IndexArray, Any]]:
    """Yield up to `count` random samples, each with `options` under a seed of its own."""
    rng = np.random.default_rng(options["seed"])
    samples = (np.sort(rng.choice(population.n, size, replace=False)) for _ in range(count))
    samples = (rows for rows in samples if _has_every_class(population, rows))
    for seed, rows in enumerate(samples, int(options["seed"])):
        yield rows, options | {"seed": seed}


def _has_every_class(population: Population, rows: IndexArray) -> bool:
    """Whether `rows` has every class. Otherwise a multiclass run on it has fewer weights."""
    multiclass = population.settings.multiclass
    return not multiclass or len(np.unique(population.y[rows])) == len(population.classes)


def _train_on_sample(population: Population, rows: IndexArray, options: Any) -> fastptron.Run:
    """Train on a copy of `rows`, with the population's order restricted to them."""
    order = population_order = options["order"]
    if isinstance(population_order, fastptron.Greedy) and population_order.priority is not None:
        order = fastptron.Greedy(population_order.gain, np.asarray(population_order.priority)[rows])
    elif callable(population_order):

        def order(state: fastptron.State) -> Any:
            overrides: Any = {"X": population.X, "y": population.y, "sample": rows}
            overrides["wrong"] = rows[state.wrong]
            return rows.searchsorted(population_order(dataclasses.replace(state, **overrides)))

    elif not isinstance(population_order, str | fastptron.Greedy):  # a permutation
        order = np.argsort(np.argsort(population_order)[rows])
    options = options | {"order": order}
    return fastptron.train(population.X[rows], population.y[rows], **options)
