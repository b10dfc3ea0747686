"""The sample compression bound on the generalization error (Campi and Garatti, 2023)."""

import math

import numpy as np

from fastptron._options import check_integer, check_real


def error_bound(updated: int, n: int, confidence: float = 0.95) -> float:
    """Compute the sample compression bound on the error rate for new rows.

    With k = `updated` and δ = 1 - `confidence`, this is the ε that solves
    δ·P(Binomial(n, ε) > k) = ε·n·P(Binomial(n, ε) = k), rounded up. `Run.error_bound` also
    checks that the bound applies to a run.

    Parameters
    ----------
    updated : int
        The size of the compression set, from 0 to `n`.
    n : int
        The number of training rows.
    confidence : float, default=0.95
        The probability that the bound holds, strictly between 0 and 1.

    Returns
    -------
    float
        The upper bound, at most 1.

    Raises
    ------
    ValueError
        If an argument is out of range.

    Examples
    --------
    >>> from fastptron import error_bound
    >>> round(error_bound(10, 100), 6)
    0.205132
    """
    n = check_integer(n, "n", 1)
    k = check_integer(updated, "updated", 0, n)
    if not 0 < check_real(confidence, "confidence") < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}")
    if k == n:
        return 1.0
    # Term j is P(k + j)/P(k). The omitted terms are negligible, and would only lower the bound.
    i = np.arange(k, min(n, k + 30 * math.isqrt(k) + 500))
    log_binomial_ratios, j = np.cumsum(np.log((n - i) / (i + 1))), i - k + 1
    low, high = k / n, 1.0
    while high - low > 1e-11 * high:
        middle = (low + high) / 2
        log_terms = log_binomial_ratios + j * (math.log(middle) - math.log1p(-middle))
        log_sum = log_terms.max() + math.log(np.exp(log_terms - log_terms.max()).sum())
        is_above_root = log_sum + math.log1p(-confidence) > math.log(middle * n)
        low, high = (low, middle) if is_above_root else (middle, high)
    return min(1.0, high * (1 + 1e-9))
