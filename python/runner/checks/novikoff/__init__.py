"""Novikoff's bound: in any order, at most (D² + 2·threshold)/M² mistakes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner.checks import budget, weights
from runner.checks.novikoff import plane
from runner.population import IndexArray, Population, compute_norm
from runner.settings import Settings

ProofCurve = Iterator[tuple[int, float, float]]  # mistakes, u·w and |w|
_MAX_FULL_TRACE = 2 * 10**7  # if a run can be longer, a second run traces only its prefix
_MAX_PARTIAL_TRACE = 10**5
_CURVE_POINTS = 200
_RERUNS = 24
_MARGIN_TOLERANCE = 1e-9  # relative to D, for comparing floating-point margins


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    if not population.supports_margin:
        return {}
    margin = population.margin
    row: dict[str, Any] = {
        "n": population.n,
        "d": population.width,
        "radius": margin.radius,
        "margin": margin.lower,
        "bound": population.bound,
        "mistakes": None,
        "verdict": margin.status,
        "passes": None,
        "margin_upper": margin.upper,
        "margin_reached": math.nan,
        "margin_guaranteed": math.nan,
        "slack": population.slack,
    }
    tables, run = {}, None
    capped = settings.max_passes or settings.max_mistakes
    if population.separable or (capped and "needs_separator" not in settings.traits):
        options = budget.get_training_options(population, order, population.bound)
        max_length = min(population.bound, options["max_mistakes"] or math.inf)
        unlifted = not settings.get_active_lifts()
        traced = unlifted and population.separable and max_length <= _MAX_FULL_TRACE
        run = population.call(fastptron.train, "Training", trace=traced, **options)
        tables["weights"] = weights.build_table(population, run)
        if settings.normalization:
            tables |= weights.build_preprocessing_table("preprocessing", population)
        row |= {"mistakes": run.mistakes, "passes": run.passes}
        if population.separable:
            row |= _evaluate_run(population, run)
            options["max_mistakes"] = traced_mistakes = min(run.mistakes, _MAX_PARTIAL_TRACE)
            if unlifted:
                prefix = run
                if not traced:
                    prefix = population.call(fastptron.train, "Tracing", trace=True, **options)
                curve = _replay_trace(population, np.asarray(prefix.trace))
            else:
                curve = _trace_by_reruns(population, traced_mistakes, options)
            tables["proof"] = _build_proof_table(population, curve)
    if population.width == 2:
        tables |= plane.build_tables(population, run)
    counts = {"mistakes": "Int64", "passes": "Int64"}
    return {"novikoff": pd.DataFrame([row]).astype(counts), **tables}


def _evaluate_run(population: Population, run: fastptron.Run) -> dict[str, Any]:
    margin, threshold, radius = population.margin, population.threshold, population.effective_radius
    guaranteed = (margin.lower / radius) * (threshold / radius)  # D² itself may overflow
    reached, verdict = math.nan, "unfinished"
    if run.status == "converged":
        reached, verdict = _compute_achieved_margin(population, run), "holds"
    below_guarantee = threshold and reached < guaranteed - _MARGIN_TOLERANCE * margin.radius
    if run.mistakes > population.bound or below_guarantee:
        verdict = "violated"
    return {"verdict": verdict, "margin_reached": reached, "margin_guaranteed": guaranteed}


def _compute_achieved_margin(population: Population, run: fastptron.Run) -> float:
    if population.settings.get_active_lifts():
        leads = population.leads(run) + run.slack * run.updates
        return float(leads.min()) / _compute_lifted_norm(population, run)
    vector = population.get_weight_vector(run)
    return float(population.scores(vector / compute_norm(vector)).min())


def _compute_lifted_norm(population: Population, run: fastptron.Run) -> float:
    """|w| including the slack coordinates, each of which is √λ times its row's update count."""
    return math.hypot(population.norm(run), math.sqrt(run.slack) * compute_norm(run.updates))


def _build_proof_table(population: Population, curve: ProofCurve) -> pd.DataFrame:
    """The chain m·M <= u·w <= |w| <= sqrt(m·(D² + 2·threshold)) after m mistakes."""
    lower, radius = population.margin.lower, population.effective_radius
    chain = [(m, m * lower, alignment, norm, math.sqrt(m) * radius) for m, alignment, norm in curve]
    return pd.DataFrame(chain, columns=["mistakes", "floor", "alignment", "norm", "ceiling"])


def _choose_checkpoints(mistakes: int, count: int) -> IndexArray:
    return np.unique(np.geomspace(1, mistakes, count).round().astype(np.int64))


def _replay_trace(population: Population, trace: IndexArray) -> ProofCurve:
    """The proof curve from a run's `trace`, by summing the updated rows."""
    steps = _choose_checkpoints(len(trace), _CURVE_POINTS)
    vector = np.zeros_like(population.direction)
    for step, segment in zip(steps, np.split(trace, steps[:-1]), strict=True):
        vector += population.combine(*np.unique(segment, return_counts=True))
        yield step, (vector * population.direction).sum(), compute_norm(vector)


def _trace_by_reruns(population: Population, mistakes: int, options: Any) -> ProofCurve:
    """The proof curve from truncated reruns, which supports slack, classes and kernels."""
    margin, multiclass = population.margin, population.settings.multiclass
    alignments = np.full(population.n, math.nan)
    # With slack, u·z includes the row's slack coordinate, which raises it to at least M.
    if margin.representable and not multiclass:
        alignments = np.maximum(population.leads(margin), margin.lower if margin.slack else -np.inf)
    for step in _choose_checkpoints(mistakes, _RERUNS).tolist():
        run = population.call(fastptron.train, "Tracing", **options | {"max_mistakes": step})
        if multiclass:
            products = population.get_weight_vector(run) * population.get_weight_vector(margin)
            alignment = products.sum()
            if margin.shortfalls is not None:  # u has M·ξ/√λ in each slack coordinate
                alignment += margin.lower * (run.updates * margin.shortfalls).sum()
        else:
            alignment = (run.updates * alignments).sum()
        yield step, alignment, _compute_lifted_norm(population, run)
