"""Input validation: errors that name the argument, labels, and the automatic slack."""

from collections import deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp

import fastptron
from library.common import XOR


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ([[1, 0], [0, 1]], {}, 2),
        ([[1, 0], [0, 1]], {"multiclass": True}, 4),
        ([[1, 0], [1e-200, 1]], {}, 4),
        ([[0.6, 0.8], [0, 0]], {"bias": False}, 2),  # just over 1, as stored
        ([[2**31 + 1, 0], [0, 1]], {"bias": False}, 2.0**63),
        ([[0.0], [0.0]], {"bias": False}, 1),
        ([[5e-324], [0]], {"bias": False}, 5e-324),
    ],
)
def test_automatic_slack_is_computed_exactly(rows, options, expected):
    assert fastptron.train(rows, [0, 1], slack="auto", **options).slack == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"slack": -1}, ValueError, "slack must be finite and at least 0"),
        ({"slack": "big"}, ValueError, "a number or 'auto'"),
        ({"slack": "auto", "X": [[1e200]] * 4}, OverflowError, "automatic slack"),
        ({"y": [0, 1, 2, 0]}, ValueError, "multiclass=True"),
        ({"y": [1] * 4, "multiclass": True}, ValueError, "single label 1"),
        ({"y": [0, 1, np.nan, 2], "multiclass": True}, ValueError, r"y\[2\] is nan"),
        ({"y": ["a", 1, "b", 2], "multiclass": True}, TypeError, "cannot be ordered"),
        ({"multiclass": True, "start": ([1, 2], 0)}, ValueError, "2 x 2"),
    ],
)
def test_invalid_slack_or_multiclass_argument_is_rejected(options, error, message):
    with pytest.raises(error, match=message):
        fastptron.train(**{"X": XOR[0], "y": XOR[1]} | options)


X, Y = np.array([[1.0, 2], [3, 0], [0, 5]]), [1, -1, 1]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"X": [[1, 2], [3, np.nan], [np.inf, 5]]}, ValueError, "NaN at row 1, column 1"),
        ({"X": sp.csr_array([[1, 2], [3, 0], [np.inf, 5]])}, ValueError, "infinity at row 2"),
        ({"X": np.zeros((0, 2)), "y": []}, ValueError, "no rows"),
        ({"X": [], "y": []}, ValueError, "no rows"),
        ({"X": np.zeros((3, 0))}, ValueError, "no features"),
        ({"X": [1, 2, 3]}, ValueError, "two-dimensional"),
        ({"X": [[1], [2, 3], [4]]}, ValueError, "equal length"),
        ({"X": [[1, 2], [3, "4"], [5, 6]]}, TypeError, r"X\[1, 1\] is '4'"),
        ({"X": [[1, 2], [3, None], [5, 6]]}, TypeError, r"X\[1, 1\] is None"),
        ({"X": X + 0j}, TypeError, "complex"),
        ({"X": np.ma.masked_equal(X, 5)}, ValueError, r"X\[2, 1\] is masked"),
        ({"X": list(np.ma.masked_equal(X, 5))}, ValueError, r"X\[2, 1\] is masked"),
        ({"X": [[2**53 + 1], [0.5], [1]]}, ValueError, r"X\[0, 0\] is 9007199254740993"),
        ({"X": [[2**64], [0], [1]]}, ValueError, r"X\[0, 0\]"),
        ({"X": [[2**63], [-1], [1]]}, ValueError, r"X\[0, 0\]"),
        ({"X": [[Fraction(1, 3)], [0], [1]]}, ValueError, r"X\[0, 0\]"),
        ({"X": [[Decimal("0.1")], [0], [1]]}, ValueError, r"X\[0, 0\]"),
        ({"X": pd.DataFrame({"a": [2**53 + 1, 0, 1], "b": 0.5})}, ValueError, "9007199254740993"),
        ({"X": pd.DataFrame({"a": [1, 0, 1], "b": "text"})}, TypeError, "'b'"),
        ({"X": pd.DataFrame({"a": pd.array([1, None, 1])})}, (TypeError, ValueError), "NaN|NA"),
        ({"X": pa.table({"a": [2**53 + 1, 0, 1], "b": [0.5] * 3})}, ValueError, "9007199254740993"),
        ({"X": deque([[2**53 + 1], [0.5], [1]])}, ValueError, "9007199254740993"),
        ({"X": pd.Series(list(np.ones((3, 768))))}, TypeError, "^.{0,120}np.stack"),
        ({"X": sp.coo_array((np.uint8([200, 99]), ([2, 2], [0, 0])))}, OverflowError, "uint8"),
        ({"y": [1, -1]}, ValueError, "3 rows but y has 2"),
        ({"y": [0, 1, 2]}, ValueError, "more than two labels.*row 2"),
        ({"y": [0, np.nan, 0]}, ValueError, r"y\[1\] is nan"),
        ({"y": ["a", np.nan, "a"]}, ValueError, r"y\[1\] is nan"),
        ({"y": pd.array(["a", None, "a"])}, ValueError, r"y\[1\]"),
        ({"y": ["a", 1, "a"]}, TypeError, "cannot be ordered"),
        ({"y": [0, 0, 0]}, ValueError, "single label 0"),
        ({"order": "random"}, ValueError, "one of cyclic"),
        ({"order": [0, 1, 1]}, ValueError, "leaves out row 2"),
        ({"order": [0, 1, -1]}, ValueError, r"order\[2\] is -1"),
        ({"order": lambda state: 7}, ValueError, "row 7"),
        ({"order": fastptron.Greedy(1, [0, np.nan, 0])}, ValueError, r"priority\[1\]"),
        ({"order": fastptron.Greedy(1, [0, 0])}, ValueError, "priority must hold 3"),
        ({"threshold": -1}, ValueError, "threshold"),
        ({"threshold": np.nan}, ValueError, "threshold"),
        ({"seed": -1}, ValueError, "seed"),
        ({"max_passes": 0}, ValueError, "max_passes"),
        ({"max_mistakes": 1.5}, TypeError, "max_mistakes"),
        ({"threads": 0}, ValueError, "threads"),
        ({"bias": "no"}, TypeError, "bias"),
        ({"start": ([1], 0)}, ValueError, "weights must hold 2"),
        ({"X": np.full((3, 1), 2**63, np.uint64)}, OverflowError, "int64"),
        (
            {"X": [[1e308, 1e308], [-1e308, 1e308]], "y": [1, -1], "bias": False},
            OverflowError,
            "64",
        ),
    ],
)
def test_invalid_train_argument_is_rejected(change, error, message):
    with pytest.raises(error, match=message):
        fastptron.train(**{"X": X, "y": Y} | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fastptron.holdout(X, Y, size=3, trials=1), "less than the 3 rows"),
        (lambda: fastptron.holdout(X, Y, size=1, trials=10**12), "trials must be at most"),
        (lambda: fastptron.holdout(X, Y, samples=[[1, 1]]), "twice"),
        (lambda: fastptron.holdout(X, Y, samples=[[1, 3]]), r"samples\[0, 1\] is 3"),
        (lambda: fastptron.train(X, Y).predict([[1, 2, 3]]), "3 features"),
        (lambda: fastptron.train(X, Y).predict([[1, np.nan]]), "NaN at row 0"),
        (lambda: fastptron.worst_case(X / 3, Y), "whole numbers"),
        (lambda: fastptron.worst_case([[0], [1], [2]], Y), "inseparable"),
        (lambda: fastptron.worst_case([[10**5], [10**5 + 1]], [0, 1]), "limit"),
    ],
)
def test_invalid_argument_of_another_function_is_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "y", [[1, 0, 1], [True, False, True], ["b", "a", "b"], [2.5, -7, 2.5], pd.Series(list("zyz"))]
)
def test_any_two_labels_round_trip(y):
    run = fastptron.train(X, y)
    assert (run.weights.tolist(), run.predict(X).tolist()) == ([-2, 2], list(y))
    assert run.predict([[0, 0]]).tolist() == [max(y)]
