"""The compression set, and the error bound that is computed from it."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import cases
import fastptron
from library.common import XOR


def test_compression_includes_a_class_without_an_updated_row():
    run = fastptron.train([[3, 2], [-1, -3], [-3, 2]], [0, 1, 2], multiclass=True, slack=1)
    assert 0 in run.updates
    assert run.compression.tolist() == [0, 1, 2]


@pytest.mark.parametrize("kernel", [None, fastptron.Polynomial(2)], ids=str)
@pytest.mark.parametrize("slack", [1, "auto"])
def test_multiclass_compression_set_alone_gives_the_same_model(kernel, slack):
    for seed in cases.get_case_seeds(60):
        rng = np.random.default_rng(seed)
        X = rng.integers(-4, 5, (rng.integers(3, 9), 2))
        y = cases.draw_class_labels(rng, len(X))
        options = {"multiclass": True, "slack": slack, "kernel": kernel}
        run = fastptron.train(X, y, **options)
        rows = run.compression
        rerun = fastptron.train(X[rows], y[rows], **options)
        assert np.array_equal(rerun.classes, run.classes), seed
        assert np.array_equal(rerun.updates, run.updates[rows]), seed
        assert np.array_equal(rerun.decision_function(X), run.decision_function(X)), seed


@pytest.mark.parametrize(
    ("k", "n", "delta", "expected"),
    [
        (0, 100, 0.05, 0.04386478),
        (10, 100, 0.05, 0.20513233),
        (50, 1000, 0.05, 0.07323196),
        (10, 1500, 1e-6, 0.02575345),
        (5000, 10**6, 0.01, 0.00528750),
        (3, 4, 0.5, 1 - Fraction(1, 32)),
        (7, 7, 0.05, 1),
    ],
)
def test_error_bound_has_known_values(k, n, delta, expected):
    bound = fastptron.error_bound(k, n, 1 - delta)
    assert bound == pytest.approx(expected, abs=6e-9)
    assert delta * stats.binom.sf(k, n, bound) >= bound * n * stats.binom.pmf(k, n, bound) or k == n


def test_compression_includes_the_row_that_determined_the_slack():
    X, y = [[1], [-1], [2], [9], [3]], [1, -1, 1, 1, 1]
    auto = fastptron.train(X, y, slack="auto")
    fixed = fastptron.train(X, y, slack=auto.slack)
    assert (fixed.compression.tolist(), auto.compression.tolist()) == ([0, 1], [0, 1, 3])
    assert auto.error_bound(0.9) == fastptron.error_bound(3, 5, 0.9) > fixed.error_bound(0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_passes": 1}, "converged run"),
        ({"start": ([0, 0], 0)}, "start="),
        ({"order": "adversarial"}, "deletion stable"),
        ({"order": fastptron.Greedy(1)}, "deletion stable"),
        ({"order": [3, 2, 1, 0]}, "deletion stable"),
        ({"order": lambda state: state.wrong[0]}, "deletion stable"),
    ],
)
def test_error_bound_raises_if_its_conditions_fail(options, message):
    with pytest.raises(ValueError, match=message):
        fastptron.train(XOR[0], [0, 0, 0, 1], **options).error_bound()


@pytest.mark.parametrize("order", fastptron.ORDERS[:-1])
@pytest.mark.parametrize("multiclass", [False, True])
def test_error_bound_has_its_nominal_coverage(order, multiclass):
    """Rows are drawn from a finite population, on which the true error is known."""
    rng = np.random.default_rng(0)
    X, y = cases.generate_separable(rng, 2000, 2, 0.5)
    y = np.where(rng.random(2000) < 0.03, -y, y) + 2 * (X[:, 0] > 2) * multiclass
    failures, bounds = 0, []
    for seed in range(150):
        rows = rng.integers(2000, size=100)
        options = {"order": order, "seed": seed, "multiclass": multiclass}
        run = fastptron.train(X[rows], y[rows], slack="auto", **options)
        bounds.append(run.error_bound(confidence=0.8))
        failures += np.mean(run.predict(X) != y) > bounds[-1]
    assert failures <= 0.2 * 150
    assert np.mean(bounds) < 0.5
