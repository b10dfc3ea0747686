"""Margins as classifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastptron

TABLE = pd.DataFrame({"a": [0.0, 0, 3, 4], "b": [1.0, 2, 0, 1]})
LABELS = ["no", "no", "yes", "yes"]


@pytest.mark.parametrize("call", [fastptron.margin, fastptron.svm_margin])
def test_labels_scores_and_names(call):
    result = pickle.loads(pickle.dumps(call(TABLE, LABELS)))
    assert result.representable
    assert result.predict(TABLE).tolist() == LABELS
    assert abs(result.decision_function(TABLE)).min() == pytest.approx(result.lower)
    with pytest.raises(ValueError, match="column 0"):
        result.predict(TABLE[["b", "a"]])


def test_predict_raises_without_a_separator():
    with pytest.raises(ValueError, match=r"inseparable.*slack"):
        fastptron.margin([[0], [1], [2]], [1, 0, 1]).predict([[0]])


@pytest.mark.parametrize(
    ("call", "X", "y"),
    [
        (fastptron.margin, [[0.9, 0.8], [0.7, 0.4], [0.5, 0]], [1, -1, 1]),
        (fastptron.svm_margin, [[0.9, 0.8], [0.7, 0.4], [0.5, 0]], [1, -1, 1]),
        (fastptron.svm_margin, [[2**62], [2**62 + 1]], [-1, 1]),
    ],
)
def test_unrepresentable_separator(call, X, y):
    result = call(X, y)
    assert (result.status, result.representable) == ("separable", False)
    assert "representable=False" in repr(result)
    assert (y * fastptron.scores(X, result.weights, result.bias)).min() <= 0
    with pytest.raises(ValueError, match="cannot predict: representable=False"):
        result.predict(X)


def test_subnormal_margin_is_representable():
    X = np.array([[5e-324], [-5e-324]])
    assert fastptron.margin(X, [1, -1]).predict(X).tolist() == [1, -1]
