"""Pickles of the first release load with every attribute and continue training unchanged."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastptron
from released.data import X, record_training_states

DIRECTORY = Path(__file__).parent
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
LABELS = np.where(X[:, 0] + X[:, 1] > 0.5, "yes", "no")


def load_pickle(name):
    return pickle.loads((DIRECTORY / f"{name}.pkl").read_bytes())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_perceptron_continues_training(name):
    for model in load_pickle(name), pickle.loads(pickle.dumps(load_pickle(name))):
        assert record_training_states(model, int(name[-1])) == EXPECTED[name]


def test_run_equals_a_new_run():
    stored, new = load_pickle("run"), fastptron.train(X, LABELS, trace=True)
    assert repr(stored) == repr(new)
    for name in "trace", "updates", "classes":
        assert np.array_equal(getattr(stored, name), getattr(new, name))
    assert np.array_equal(stored.predict(X), LABELS)


def test_margin_equals_a_new_margin():
    stored, new = load_pickle("margin"), fastptron.margin(X, LABELS)
    assert (stored.status, stored.support.tolist()) == ("separable", new.support.tolist())
    for name in "lower", "upper", "radius", "mistake_bound", "weights", "bias", "coefficients":
        assert getattr(stored, name) == pytest.approx(getattr(new, name))
    assert repr(stored).startswith("Margin(status='separable'")
