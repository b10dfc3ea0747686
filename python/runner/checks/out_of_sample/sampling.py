"""The sample sizes of the out-of-sample check, and exhaustive enumeration of samples."""

import itertools
import math
from typing import Any

import numpy as np

from runner.errors import RunError
from runner.population import IndexArray, Population
from runner.settings import Settings

_MIN_SIZE_RATIO = 1.25  # a size nearer to the largest would repeat its trials
MAX_SAMPLES = 200_000  # enumerated for one size
MAX_SAMPLED_ROWS = 20_000_000  # summed over those samples


def sample_sizes(
    population: Population, order: Any, settings: Settings, max_size: int = 0
) -> list[int]:
    """The sample sizes K. The defaults end at `max_size` if given. Raises for infeasible sizes."""
    n = population.n
    sizes = sorted(set(settings.sizes or _get_default_sizes(n, max_size)))
    if sizes and sizes[-1] >= n:
        raise RunError(f"sizes must leave a row unseen: {sizes[-1]:,} is not below the {n:,} rows")
    if not settings.exact:
        return sizes
    if "random" in settings.traits:
        raise RunError("exact=true needs a deterministic order, such as cyclic; this one is random")
    feasible = [k for k in sizes if _is_enumerable(n, k) and _is_enumerable(n, k + settings.ladder)]
    if feasible != sizes and (settings.sizes or not feasible):
        size = min(set(sizes) - set(feasible))
        raise RunError(
            f"exact=true: {n:,} rows have too many samples for size {size:,} (the limit is "
            f"{MAX_SAMPLES:,} samples, of {MAX_SAMPLED_ROWS:,} rows in all); "
            "use fewer rows, other sizes or exact=false"
        )
    return feasible


def enumerate_samples(n: int, size: int) -> IndexArray:
    """All subsets of `size` rows, each in population order."""
    rows = itertools.chain.from_iterable(itertools.combinations(range(n), size))
    return np.fromiter(rows, np.int64, math.comb(n, size) * size).reshape(-1, size)


def _get_default_sizes(n: int, max_size: int) -> list[int]:
    if n <= 10:
        return list(range(1, max_size + 1 if max_size else n))
    steps = (mantissa * 10**power for power in range(len(str(n))) for mantissa in (1, 3))
    if max_size:
        return [*(k for k in steps if _MIN_SIZE_RATIO * k < max_size), max_size][-7:]
    return [k for k in steps if k <= 0.7 * n][-7:]


def _is_enumerable(n: int, size: int) -> bool:
    if min(size, n - size) > math.log2(MAX_SAMPLES):  # C(n, k) >= 2^min(k, n - k)
        return False
    count = math.comb(n, size)
    return count <= MAX_SAMPLES and count * size <= MAX_SAMPLED_ROWS
