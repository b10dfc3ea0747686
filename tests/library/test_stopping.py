"""The status and the warning of a run that does not converge."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris

import cases
import fastptron
from fastptron import StoppedWarning
from library.common import XOR, get_run_fields


@pytest.mark.parametrize("order", fastptron.ORDERS)
def test_inseparable_data_stops_with_a_warning(order):
    with pytest.warns(StoppedWarning, match="inseparable") as caught:
        assert fastptron.train(*XOR, order=order).status == "inseparable"
    assert caught[0].filename == __file__


@pytest.mark.parametrize("copies", [1, 150])
def test_few_conflicts_in_wide_sparse_data_stop_training_early(copies):
    rng = np.random.default_rng(8)
    X = sp.random_array((2000, 50_000), density=4e-4, format="csr", rng=rng)
    y = rng.choice([-1, 1], 2000)
    with pytest.warns(StoppedWarning, match="inseparable"):
        run = fastptron.train(sp.vstack([X, X[:copies]]), [*y, *-y[:copies]])
    assert run.passes <= 256


def test_the_default_stop_is_the_same_in_every_layout():
    rng = np.random.default_rng(6)
    X, y = rng.integers(0, 2, (300, 6)) * 0.3, rng.integers(0, 2, 300)
    with pytest.warns(StoppedWarning):
        runs = [
            get_run_fields(fastptron.train(convert(X), y)) for convert in cases.LAYOUTS.values()
        ]
    assert all(run == runs[0] for run in runs)


@pytest.mark.filterwarnings("error")
def test_explicit_limit_stops_without_a_warning():
    assert get_run_fields(fastptron.train(*XOR, max_passes=5000))[2:5] == (20_000, 5000, "limit")
    assert get_run_fields(fastptron.train(*XOR, max_mistakes=6))[2:5] == (6, 2, "limit")
    assert fastptron.train(*XOR, order="uniform", max_passes=3).mistakes == 12
    assert fastptron.train([[1], [2]], [-1, 1], max_mistakes=13).status == "converged"


def test_trials_are_skipped_after_two_reach_the_default_limit():
    X, y = [[10**6], [10**6 + 1]] * 4, [-1, 1] * 4
    with pytest.warns(StoppedWarning, match="100,000,000"):
        trials = fastptron.holdout(X, y, samples=[[0, 2], *[[0, 1]] * 40], order="cyclic")
    assert trials.mistakes[:4].tolist() == [1, fastptron.MISTAKE_CAP, fastptron.MISTAKE_CAP, 0]
    assert trials.converged.tolist() == [True] + [False] * 40


def test_the_joint_rule_stops_on_inseparable_classes_and_converges_with_slack():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(fastptron.StoppedWarning, match="inseparable"):
        assert fastptron.train(X, y, multiclass=True).status == "inseparable"
    assert fastptron.train(X, y, multiclass=True, slack="auto").status == "converged"
