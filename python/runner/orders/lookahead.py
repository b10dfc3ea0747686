"""An adversarial order found by beam search over runs.

With the target g = (D²/M)·u, an update on z adds 2·(w·z + |z|²/2 − g·z) to |w − g|², and the run
must end before that distance reaches 0. The `adversarial` order maximizes it greedily. This order
keeps `width` partial runs, extends each by every misclassified row, and replays the longest.

In low dimensions the greedy steps reach a separator early. For diversity, runs are therefore
binned by a random projection of w orthogonal to u, and each cell keeps its run farthest from g.
Three searches use different projections and multiples of g.

A run is represented by its scores on a set of candidate rows, so an update adds one row of their
Gram matrix and its cost is independent of the number of features.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import fastptron
from runner.orders import RowSelector, adversarial
from runner.population import FloatArray, IndexArray, Population, compute_norm

_TARGET_SCALES = (1, 0.5, 0.25)  # one search for each multiple of g
_MAX_CANDIDATES, _CANDIDATES_PER_RUN = 1024, 16  # rows
_MAX_CANDIDATE_ENTRIES = 1 << 22
_FULL_WIDTH_STEPS = 100  # after this many steps the beam width decays as 1/steps


def lookahead(population: Population, width: int, sample_width: int) -> RowSelector | str:
    if min(width, sample_width) < 1:
        raise ValueError("order.width and order.sample_width must be at least 1")
    population.settings.refuse("order=lookahead", "multiclass")
    if not population.separable:
        return "adversarial"
    priority = np.asarray(adversarial(population).priority)
    projections = _compute_projections(population)
    planned_rows: Iterator[int] = iter(())

    def select_row(state: fastptron.State) -> int:
        nonlocal planned_rows
        if state.mistakes == 0:
            beam_width = width if len(state.sample) == population.n else sample_width
            candidates = _select_candidates(
                population,
                state.sample,
                priority,
                min(_MAX_CANDIDATES, _CANDIDATES_PER_RUN * beam_width),
            )
            gram, runs = _compute_gram(population, candidates), []
            for target_scale, row_projections in zip(_TARGET_SCALES, projections, strict=True):
                half_squared_norms = gram.diagonal() / 2
                beam_priority = half_squared_norms + target_scale * (
                    priority[candidates] - half_squared_norms
                )
                beam = _BeamSearch(
                    gram, beam_priority, row_projections[candidates], population.threshold
                )
                runs.append(beam.find_longest_run(beam_width))
            planned_rows = iter(candidates[max(runs, key=len)].tolist())
        row = next(planned_rows, None)
        if row is not None and row in state.wrong:
            return row
        # The planned rows are exhausted, or invalid because of rounding: continue greedily.
        planned_rows = iter(())
        return int(state.wrong[np.argmax(state.scores + priority[state.wrong])])

    return select_row


def _select_candidates(
    population: Population, sample: IndexArray, priority: FloatArray, size: int
) -> IndexArray:
    """Up to `size` rows: half by highest priority, half evenly spaced over the remainder."""
    half = min(size, max(2, int(_MAX_CANDIDATE_ENTRIES / (population.entries_per_row + 1)))) // 2
    ranked = sample[np.argsort(-priority[sample], kind="stable")]
    if len(ranked) <= 2 * half:
        return ranked
    return np.append(ranked[:half], ranked[np.linspace(half, len(ranked) - 1, half).astype(int)])


def _compute_gram(population: Population, rows: IndexArray) -> FloatArray:
    X, y = population.copy_normalized_rows(rows), population.y[rows]
    products = (X @ X.T).toarray() if population.sparse else X @ X.T
    if isinstance(kernel := population.settings.kernel, fastptron.Polynomial):
        products = (kernel.gamma * products + kernel.coef0) ** kernel.degree
    elif kernel:
        squares = products.diagonal()
        products = np.exp(-kernel.gamma * np.maximum(0, squares + squares[:, None] - 2 * products))
    slack_term = population.slack * np.eye(len(rows))
    implicit_bias = population.bias and X.shape[1] == population.d
    return np.asarray((products + implicit_bias) * np.outer(y, y) + slack_term)


def _compute_projections(population: Population) -> list[FloatArray]:
    """For each search, the rows' projections on a direction orthogonal to the previous one."""
    rng = np.random.default_rng(0)
    # With a kernel u is not in the input space, so the directions are unconstrained.
    kernel, size = population.settings.kernel, population.d + population.bias
    u = np.zeros(size) if kernel else population.direction
    orthogonal, projections = np.zeros_like(u), []
    for _ in _TARGET_SCALES:
        direction = rng.standard_normal(len(u))
        direction -= u * (direction * u).sum()
        orthogonalized = direction - orthogonal * (direction * orthogonal).sum()
        orthogonal = orthogonalized if len(u) > 2 else direction  # unique in two dimensions
        orthogonal /= compute_norm(orthogonal) or 1
        row_projections = population.scores(orthogonal)
        projections.append(row_projections / (float(np.abs(row_projections).max()) or 1))
    return projections


@dataclass(frozen=True)
class _BeamSearch:
    gram: FloatArray
    priority: FloatArray
    row_projections: FloatArray
    threshold: float

    def find_longest_run(self, width: int) -> list[int]:
        """The longest run found, as indices into the candidate rows."""
        scores, distance, projection = np.zeros((1, len(self.gram))), np.zeros(1), np.zeros(1)
        history: list[tuple[IndexArray, IndexArray]] = []
        while beam_width := width * _FULL_WIDTH_STEPS // max(len(history), _FULL_WIDTH_STEPS):
            run, row = np.nonzero(scores <= self.threshold)
            if not len(run):
                break
            distance = distance[run] + scores[run, row] + self.priority[row]
            projection = projection[run] + self.row_projections[row]
            kept = _prune_beam(distance, projection, beam_width)
            run, row, distance, projection = run[kept], row[kept], distance[kept], projection[kept]
            scores = scores[run] + self.gram[row]
            history.append((run, row))
        trace, survivor = [], 0
        for parents, rows in reversed(history):
            trace.append(int(rows[survivor]))
            survivor = int(parents[survivor])
        return trace[::-1]


def _prune_beam(distance: FloatArray, projection: FloatArray, beam_width: int) -> IndexArray:
    """Up to `beam_width` runs: the maximum `distance` in each cell, then the largest overall."""
    cell_count = beam_width // 2 + 1
    cell = (
        (projection - projection.min()) / (np.ptp(projection) or 1) * (cell_count - 0.5)
    ).astype(np.intp)
    cell_maximum = np.full(cell_count, -np.inf)
    np.maximum.at(cell_maximum, cell, distance)
    is_cell_maximum = distance == cell_maximum[cell]
    shortlist_size = min(4 * beam_width, len(distance))
    runs = np.flatnonzero(
        is_cell_maximum | (distance >= np.partition(distance, -shortlist_size)[-shortlist_size])
    )
    runs = runs[np.lexsort((-distance[runs], ~is_cell_maximum[runs]))]
    # Deduplicate: runs with equal weights have equal `projection` and `distance`.
    scale = np.abs(distance[runs]).max() or 1
    _, distinct = np.unique((projection[runs] + distance[runs] / scale).round(9), return_index=True)
    return runs[np.sort(distinct)[:beam_width]]
