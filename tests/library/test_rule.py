"""Seeded orders, permutations and custom orders."""

import numpy as np

import cases
import fastptron
from fastptron import reference
from library.common import DIGIT, DIGITS


def test_seeded_orders_are_stable_across_releases():
    assert reference.mix(0) == 0xE220A8397B1DCDAF  # SplitMix64's first output
    orders = ("shuffled", "reshuffled", "uniform")
    runs = [
        fastptron.train(np.eye(6), [1] * 6, bias=False, order=name, trace=True) for name in orders
    ]
    assert [run.trace.tolist() for run in runs] == [
        [5, 2, 0, 3, 1, 4],
        [0, 2, 5, 4, 3, 1],
        [0, 4, 5, 2, 3, 1],
    ]


def test_a_permutation_of_millions_of_rows():
    order = np.random.default_rng(9).permutation(2_200_000)
    X, y = np.zeros((len(order), 1), bool), np.ones(len(order))
    run = fastptron.train(X, y, bias=False, order=order, max_passes=1, trace=True)
    assert np.array_equal(run.trace, order)


def test_custom_order_equals_the_built_in_one():
    X, y = cases.generate_separable(np.random.default_rng(4), 200, 3, 0.1)

    def select_most_violated(state):
        scores = state.y * (state.X @ state.weights + state.bias)
        assert state.wrong.tolist() == [row for row in state.sample if scores[row] <= 0]
        return state.wrong[state.scores.argmin()]

    custom, built_in = (
        vars(fastptron.holdout(X, y, size=40, trials=5, order=order))
        for order in (select_most_violated, "most_violated")
    )
    np.testing.assert_equal(custom, built_in)


def test_joint_rule_supports_start_and_a_custom_order():
    first = fastptron.train(DIGITS, DIGIT, multiclass=True, max_passes=3)
    rest = fastptron.train(DIGITS, DIGIT, multiclass=True, start=(first.weights, first.bias))
    assert first.mistakes + rest.mistakes == 3867

    def select_lowest_score(state):
        scores = state.X[state.wrong] @ state.weights.T + state.bias
        true_scores = scores[np.arange(len(scores)), state.y[state.wrong]]
        assert (true_scores - scores.max(axis=1) == state.scores).all()
        return state.wrong[state.scores.argmin()]

    custom, greedy = (
        fastptron.train(DIGITS[:99], DIGIT[:99], multiclass=True, order=order)
        for order in (select_lowest_score, "most_violated")
    )
    assert np.array_equal(custom.weights, greedy.weights)
