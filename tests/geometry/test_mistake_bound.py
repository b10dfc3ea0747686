"""The mistake bound at extreme scales, and where updates round."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import fastptron

CORNER = np.array([[1.0, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize("scale", [1e-150, 1, 1e103, 1e153])
def test_a_threshold_overflows_no_bound_that_is_in_range(scale):
    X, y, threshold = np.tile(CORNER * scale, (2, 1)), np.ones(6), 100 * scale * scale
    result = fastptron.margin(X, y, bias=False)
    assert result.mistake_bound == result.bound() == pytest.approx(4)
    assert result.bound(threshold) == pytest.approx(404, rel=1e-12)
    bounds = fastptron.ladder(X, y, size=4, bias=False, threshold=threshold, trials=5)
    assert bounds.bound_lower == pytest.approx(404, rel=1e-12)
    assert bounds.bound_upper == pytest.approx(404, rel=1e-12)


@pytest.mark.parametrize("threshold", [-1, math.nan, math.inf])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(ValueError, match="threshold"):
        fastptron.margin(CORNER, [1, 1, -1]).bound(threshold)


def test_only_updates_that_round_get_an_allowance():
    Z = np.array([[1, 10**6], [1, -(10**6)]])
    bound = 10**12 + 1
    for X, allowance in (Z, 0), (Z.astype(float), 0), (sp.csr_array(Z), 0), (Z / 3, 5.55e-4):
        result = fastptron.margin(X, [1, 1], bias=False)
        assert result.mistake_bound / bound - 1 == pytest.approx(allowance, rel=1e-2, abs=1e-12)
    assert fastptron.margin(Z * [1e-3, 1], [1, 1], bias=False).mistake_bound == math.inf


def generate_orthogonal_updates(n, first):
    """Unit rows with this first entry, each orthogonal to the rounded sum of the earlier."""
    rows, w = [], (0.0, 0.0, 0.0)
    tail_norm = math.sqrt(1 - first * first)
    for _ in range(n):
        tail_weight_norm = math.hypot(w[1], w[2])
        a, b = (
            (w[1] / tail_weight_norm, w[2] / tail_weight_norm) if tail_weight_norm else (1.0, 0.0)
        )
        parallel = (
            min(tail_norm, first * w[0] / tail_weight_norm + 1e-15)
            if tail_weight_norm
            else tail_norm
        )
        perpendicular = math.sqrt((tail_norm - parallel) * (tail_norm + parallel))
        rows.append((first, -parallel * a - perpendicular * b, -parallel * b + perpendicular * a))
        w = tuple(p + q for p, q in zip(w, rows[-1], strict=True))
    return np.array(rows)


def test_rounded_updates_exceed_the_exact_bound_but_not_the_reported_one():
    n = 120_104
    Z, y = generate_orthogonal_updates(n, (1 + 3e-13) / math.sqrt(n)), np.ones(n)
    # The first axis has the margin Z[0, 0], so the true B is at most this.
    exact_bound = Fraction((Z * Z).sum(axis=1).max() + 1e-15) / Fraction(Z[0, 0]) ** 2
    mistakes = fastptron.train(Z, y, bias=False).mistakes
    assert exact_bound < mistakes < exact_bound + 1e-7
    assert (
        exact_bound + 7e-6 < fastptron.margin(Z, y, bias=False).mistake_bound < exact_bound + 1e-4
    )
    samples = [np.arange(n)]
    bounds = fastptron.ladder(np.r_[Z, Z[:1]], [*y, 1], samples=samples, bias=False, max_mistakes=1)
    assert bounds.bound_lower[0] < exact_bound < exact_bound + 7e-6 < bounds.bound_upper[0]
