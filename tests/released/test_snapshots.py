"""Pickles of commit 5067f38 load with every attribute, predict, and continue training."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastptron
from released.data import X, Y
from released.snapshots import continue_training, describe

DIRECTORY = Path(__file__).parent / "5067f38"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
#: Scores have an exact sign and six correct digits. All other values must be identical.
TOLERANCES = {"decision_function": 1e-6, "error_bound": 1e-9}


def load_pickle(name):
    return pickle.loads((DIRECTORY / f"{name}.pkl").read_bytes())


def assert_matches(actual, expected):
    for name, value in expected.items():
        if name in TOLERANCES and value != "ValueError":
            np.testing.assert_allclose(actual[name], value, rtol=TOLERANCES[name], err_msg=name)
        else:
            assert actual[name] == value, name


@pytest.mark.parametrize("name", EXPECTED)
def test_pickle_has_the_stored_attributes_and_predictions(name):
    for stored in load_pickle(name), pickle.loads(pickle.dumps(load_pickle(name))):
        assert type(stored) is getattr(fastptron, EXPECTED[name]["type"])
        assert repr(stored).startswith((type(stored).__name__, "<fastptron."))
        assert_matches(describe(stored), EXPECTED[name]["loaded"])


@pytest.mark.parametrize("name", [name for name in EXPECTED if "continued" in EXPECTED[name]])
def test_perceptron_continues_training(name):
    assert_matches(continue_training(load_pickle(name)), EXPECTED[name]["continued"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["perceptron_unfitted", "kernel_rbf_voted", "perceptron_ovr"])
def test_estimator_refits_like_a_new_one_with_its_parameters(name):
    stored = load_pickle(name)
    new = type(stored)(**stored.get_params())
    assert np.array_equal(stored.fit(X, Y).predict(X), new.fit(X, Y).predict(X))
