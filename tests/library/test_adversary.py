"""The adversarial order."""

import numpy as np
import pytest

import cases
import fastptron
from fastptron import reference


def test_adversary_equals_the_reference_and_exceeds_shuffled_orders():
    X, y = cases.generate_separable(np.random.default_rng(3), 60, 5, 0.5)
    run = fastptron.train(X, y, order="adversarial", trace=True)
    greedy = fastptron.adversary(X, y, fastptron.margin(X, y))
    assert run.trace.tolist() == reference.train(X, y, order=greedy).trace
    shuffled_mistakes = [
        fastptron.train(X, y, order="shuffled", seed=seed).mistakes for seed in range(30)
    ]
    assert max(shuffled_mistakes) < run.mistakes <= fastptron.margin(X, y).mistake_bound


def test_the_adversary_with_slack_is_the_adversary_on_the_lifted_rows():
    X, y = cases.generate_separable(np.random.default_rng(0), 30, 3, 0.1)
    y[:3] *= -1
    lifted = np.c_[X, 2 * np.diag(y)]
    run = fastptron.train(X, y, slack=4, order="adversarial", trace=True)
    assert np.array_equal(
        run.trace, fastptron.train(lifted, y, order="adversarial", trace=True).trace
    )


@pytest.mark.parametrize("size", [5e-324, 1e-200, 1e200])
@pytest.mark.parametrize("bias", [True, False])
def test_the_adversary_runs_at_any_scale(size, bias):
    run = fastptron.train([[size], [-size]], [1, -1], order="adversarial", bias=bias)
    assert run.predict([[size], [-size]]).tolist() == [1, -1]
