"""The expected mistake bound of a run with slack on a random sample, and its minimization over λ.

Let R² = D² + 2·threshold. A run with slack λ on a random fraction p of the rows makes at most
(R² + λ)/M² mistakes in expectation, where M is the population's margin with slack λ/p
(docs/theory.md). The bound is convex in R²/(R² + λ), so a local search finds the minimum, and each
solved margin can be reused for every p.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

import fastptron
from runner import progress
from runner.population import Population

_ROUND_UP = 1 + 2.0**-49  # exceeds the accumulated rounding error of any formula in this module
_SEARCH_OCTAVES = 7  # λ outside 2^±7·R² lowers the bound by a relative 2^-7 at most
_MAX_EXPONENT = 1000
_MAX_RBF_ROWS = 4000  # in one solve, whose cost is more than quadratic in the rows


class SolvedMargin(NamedTuple):
    """The scalars of a soft `Margin` that the search uses."""

    slack: float
    lower: float
    weight_norm: float  # the norm of the unit separator, excluding its slack coordinates


class SlackChoice(NamedTuple):
    slack: float
    mistakes: float
    margin: SolvedMargin


def bound_expected_mistakes(population: Population, fraction: float) -> float:
    """The expected mistake bound for a sample of `fraction` of the rows, at `population.slack`."""
    if not population.slack:
        return population.bound
    slack = min(population.slack / fraction / _ROUND_UP, sys.float_info.max)
    lower = population.margin_with(slack).lower
    return _compute_mistake_bound(population.effective_radius, lower, fraction)


def _compute_mistake_bound(effective_radius: float, lower: float, fraction: float) -> float:
    """(R/M)², rounded up, with the allowance for rounded updates.

    Rounding turns a sample's bound B into B/(1 - 5εB), and B is at most the mean over `fraction`.
    """
    ratio = effective_radius / lower if lower else math.inf
    mean = ratio * ratio * _ROUND_UP
    rounding_factor = 1 - 5 * 2.0**-53 * _ROUND_UP * mean / fraction
    return mean / rounding_factor * _ROUND_UP if rounding_factor > 0 else math.inf


class SlackSearch:
    """A line search over a geometric grid of λ. The grid is coarser for larger data sets."""

    def __init__(self, population: Population, refinement: int = 1) -> None:
        self.population, self.solved = population, dict[int, SolvedMargin]()
        n = population.n
        work = n * (4 * n if population.settings.kernel else population.entries_per_row + 16)
        work *= len(population.classes) if population.settings.multiclass else 1
        self.step = (0.25 if work < 2e6 else 1 if work < 5e7 else 2) / refinement  # in octaves
        self.radius = self._compute_radius()
        self.effective_radius = math.hypot(self.radius, *[math.sqrt(population.threshold)] * 2)

    def _compute_radius(self) -> float:
        """D without slack, rounded up."""
        population, settings = self.population, self.population.settings
        if not (settings.kernel or settings.normalization) and population.hard_margin:
            return population.hard_margin.radius
        # The hard margin is costly and otherwise unused, so the first solve of the search gives D.
        automatic_slack = population.with_settings(slack="auto").slack
        margin = self._solve_margin(self._to_grid_index(math.log2(automatic_slack)))
        lifted, root = margin.radius * _ROUND_UP, math.sqrt(margin.slack)
        return math.sqrt(lifted - root) * math.sqrt(lifted + root)

    def minimize_bound(self, fraction: float) -> SlackChoice:
        center = 2 * _clamped_log2(self.effective_radius or 1) - math.log2(fraction)
        if not self.solved:
            self._solve_margin(self._to_grid_index(center))
        stride = 0
        while True:
            best = min(self.solved, key=lambda i: self._evaluate_index(i, fraction).mistakes)
            slack, _, margin = choice = self._evaluate_index(best, fraction)
            # With this margin's weights fixed, the optimal λ is `octave_offset` octaves away.
            slack_norm = math.sqrt(max(0, 1 - margin.weight_norm**2))
            ratio = self.effective_radius * slack_norm / math.sqrt(slack)
            octave_offset = _clamped_log2(ratio) - _clamped_log2(margin.weight_norm)
            direction = 1 if octave_offset >= 0 else -1
            last_index = self._to_grid_index(center + direction * _SEARCH_OCTAVES)
            max_stride = (last_index - best) * direction
            for index in self.solved:
                if (distance := (index - best) * direction) > 0:
                    max_stride = min(max_stride, distance // 2)
            if max_stride < 1:
                return choice
            stride = min(max_stride, max(1, 2 * stride, round(2 * abs(octave_offset) / self.step)))
            self._solve_margin(best + direction * stride)

    def _to_grid_index(self, exponent: float) -> int:
        return round(min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT) / self.step)

    def _solve_margin(self, index: int) -> fastptron.Margin:
        population, slack = self.population, 2.0 ** (index * self.step)
        if isinstance(population.settings.kernel, fastptron.RBF) and population.n > _MAX_RBF_ROWS:
            margin, self.solved[index] = _bound_margin_from_subset(population, slack)
        else:
            margin = population.margin_with(slack)
            self.solved[index] = SolvedMargin(margin.slack, margin.lower, population.norm(margin))
        return margin

    def _evaluate_index(self, index: int, fraction: float) -> SlackChoice:
        margin = self.solved[index]
        slack = math.nextafter(margin.slack * fraction, math.inf)
        effective_radius = math.hypot(self.effective_radius, math.sqrt(slack))
        mistakes = _compute_mistake_bound(effective_radius, margin.lower, fraction)
        return SlackChoice(slack, mistakes, margin)


def _bound_margin_from_subset(
    population: Population, slack: float
) -> tuple[fastptron.Margin, SolvedMargin]:
    """The soft margin of a random subset, and from its weights a lower bound for all rows.

    Any w gives 1/M² <= |w|² + Σ ξ²/λ. The subset's slack is scaled by its fraction of the rows, so
    that its objective estimates that of the population. Each score is replaced by the worse end of
    its certified interval.
    """
    rows = np.sort(np.random.default_rng(0).choice(population.n, _MAX_RBF_ROWS, replace=False))
    options = population.settings.geometry()
    options["slack"] = slack * len(rows) / population.n
    with progress.bar("Solving the soft margin") as advance:
        margin = fastptron.margin(
            population.X[rows], population.y[rows], progress=advance, **options
        )
    assert margin.expansion is not None
    scores, errors = margin._bound_kernel_scores(population.prepared, population.threads)
    # The added term covers the rounding of each product and difference with a score below.
    errors = errors * _ROUND_UP + abs(scores) * 2.0**-49
    support, coefficients = rows[margin.expansion.support], margin.expansion.coefficients
    # w is the unit separator divided by `margin.lower`, and |w|² = Σ coefficient·score.
    terms = coefficients * scores[support] + abs(coefficients) * errors[support]
    squared_norm = math.fsum(terms) / margin.lower / margin.lower
    residuals = np.maximum(0, 1 - (population.y * scores - errors) / margin.lower)
    squared_residuals = np.square(residuals).sum() * (1 + population.n * 2.0**-52)
    objective = (squared_norm + squared_residuals / slack) * _ROUND_UP
    lower, weight_norm = objective**-0.5 / _ROUND_UP, math.sqrt(squared_norm / objective)
    return margin, SolvedMargin(slack, lower, weight_norm if lower else 0)


def _clamped_log2(value: float) -> float:
    return math.log2(min(max(value, math.ulp(0)), sys.float_info.max))
