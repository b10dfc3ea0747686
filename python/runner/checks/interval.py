"""A confidence interval for the mean of independent rates in [0, 1], valid at any count."""

import math

DELTA = 0.025  # the one-sided failure probability, summed over the sample sizes of one table


def compute_kl_interval(mean: float, trials: int, delta: float = DELTA) -> tuple[float, float]:
    """The Chernoff interval {q : trials·kl(mean, q) <= ln(1/delta)} (Hoeffding, 1963, theorem 1).

    >>> [round(end, 6) for end in compute_kl_interval(0.02, 1000)]
    [0.010228, 0.034466]
    """
    max_divergence = math.log(1 / delta) / trials
    return _bisect_endpoint(mean, 0.0, max_divergence), _bisect_endpoint(mean, 1.0, max_divergence)


def count_confirming_trials(mean: float, bound: float, delta: float) -> float:
    """The number of trials with this mean at which the interval's upper end falls to `bound` < 1.

    >>> round(count_confirming_trials(0.02, 0.034466, 0.025))
    1000
    """
    divergence = _compute_kl_divergence(mean, bound) if mean < bound else 0
    return math.log(1 / delta) / divergence if divergence > 0 else math.inf


def _bisect_endpoint(mean: float, outside: float, max_divergence: float) -> float:
    """Bisect between `mean` and `outside` (0 or 1). The result is rounded outwards."""
    inside = mean
    while (middle := (inside + outside) / 2) not in (inside, outside):
        if _compute_kl_divergence(mean, middle) <= max_divergence:
            inside = middle
        else:
            outside = middle
    return outside


def _compute_kl_divergence(p: float, q: float) -> float:
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a > 0)
