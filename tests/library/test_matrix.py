"""`prepare` never reuses a stale validation, and results check the column names of any table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import cases
import fastptron
from fastptron import _core

X, Y = cases.generate_separable(np.random.default_rng(0), 60, 3, 0.3)
FIT_FUNCTIONS = {
    "train": fastptron.train,
    "kernel": lambda X, y: fastptron.train(X, y, kernel=fastptron.RBF(1)),
    "classes": lambda X, y: fastptron.train(X, y, multiclass=True),
    "margin": fastptron.margin,
    "svm_margin": fastptron.svm_margin,
    "KernelPerceptron": lambda X, y: fastptron.KernelPerceptron().fit(X, y),
    "Perceptron": lambda X, y: fastptron.Perceptron().fit(X, y),
}
TABLE_TYPES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow table": pa.table,
    "arrow batch": pa.record_batch,
    "prepared": lambda columns: fastptron.prepare(pa.record_batch(columns)),
}


@pytest.mark.parametrize("fit", FIT_FUNCTIONS.values(), ids=FIT_FUNCTIONS)
@pytest.mark.parametrize("names", [[0, 1, 2], [7, 5, 6]], ids=str)
def test_reordered_integer_column_names_are_rejected(fit, names):
    frame = pd.DataFrame(X, columns=names)
    result = pickle.loads(pickle.dumps(fit(frame, Y)))
    assert np.array_equal(result.predict(frame), Y)
    for method in result.predict, result.decision_function:
        with pytest.raises(ValueError, match="same order"):
            method(frame[names[::-1]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fit", FIT_FUNCTIONS.values(), ids=FIT_FUNCTIONS)
@pytest.mark.parametrize("create_table", TABLE_TYPES.values(), ids=TABLE_TYPES)
def test_reordered_columns_of_any_table_type_are_rejected(fit, create_table):
    columns = dict(zip("abc", X.T, strict=True))
    result = pickle.loads(pickle.dumps(fit(create_table(columns), Y)))
    for create_query in TABLE_TYPES.values():
        assert np.array_equal(result.predict(create_query(columns)), Y)
        for method in result.predict, result.decision_function:
            with pytest.raises(ValueError, match="same order"):
                method(create_query({name: columns[name] for name in "cba"}))


def test_unnamed_input_matches_by_position_and_series_weights_by_name():
    table = pa.table(dict(zip("abc", X.T, strict=True)))
    run = fastptron.train(fastptron.prepare(table), Y)
    assert run.columns == ("a", "b", "c")
    for unnamed in X, pd.DataFrame(X):
        assert np.array_equal(run.predict(unnamed), Y)
    with pytest.raises(ValueError, match="column 1 of X is 'c', but the weights have 'b'"):
        run.predict(fastptron.prepare(table.select(["a", "c", "b"])))
    weights = pd.Series([1, 2, 3], list("cba"))
    with pytest.raises(ValueError, match="column 0"):
        fastptron.scores(table, weights)
    with pytest.raises(ValueError, match="column 0"):
        fastptron.train(table, Y, start=(weights, 0))


@pytest.mark.parametrize("layout", ["c", "read-only", "lists", "frame", "csr duplicates", "coo"])
@pytest.mark.parametrize("bias", [True, False])
def test_prepared_input_gives_the_results_of_the_array(layout, bias):
    prepared = fastptron.prepare(cases.LAYOUTS[layout](X))
    calls = [
        lambda X, y: fastptron.train(X, y, bias=bias).predict(X),
        lambda X, y: fastptron.margin(X, y, bias=bias).support,
        lambda X, y: fastptron.holdout(X, y, size=9, trials=5, bias=bias).errors,
        lambda X, y: fastptron.Perceptron(fit_intercept=bias).fit(X, y).predict(X),
    ]
    for rows, y in (prepared, Y), (pickle.loads(pickle.dumps(prepared)), X[:, 0] > 0):
        for call in calls:
            assert np.array_equal(call(rows, y), call(X, y))


@pytest.mark.parametrize("assume_unchanged", [False, True])
def test_prepare_does_not_copy_and_detects_a_rescaled_column(assume_unchanged):
    array = X.copy()
    prepared = fastptron.prepare(array, assume_unchanged=assume_unchanged)
    assert np.shares_memory(prepared.X, array)
    assert prepared.X.flags.writeable != assume_unchanged
    array[:, 1] *= 1000
    with pytest.raises(ValueError, match="changed since it was prepared"):
        fastptron.margin(prepared, Y)


def prepare_mutable(kind):
    """Return a prepared copy of X, and an array through which its values can still be changed."""
    array = X.copy()
    match kind:
        case "array":
            return fastptron.prepare(array), array
        case "read-only view":
            return fastptron.prepare(np.broadcast_to(array, array.shape)), array
        case "read-only buffer":
            return fastptron.prepare(np.asarray(memoryview(array).toreadonly())), array
        case "frame":
            return fastptron.prepare(pd.DataFrame(array, copy=False)), array
        case "made writable":
            array.flags.writeable = False
            prepared = fastptron.prepare(array)
            array.flags.writeable = True
            return prepared, array
        case "csr":
            matrix = sp.csr_array(array)
            return fastptron.prepare(matrix), matrix.data.reshape(X.shape)
        case "csr with replaced data":
            prepared = fastptron.prepare(sp.coo_array(array))
            prepared.X.data = array.reshape(-1)
            return prepared, array


@pytest.mark.parametrize(
    "kind",
    [
        "array",
        "read-only view",
        "read-only buffer",
        "frame",
        "made writable",
        "csr",
        "csr with replaced data",
    ],
)
def test_a_change_to_one_row_never_gives_a_stale_certificate(kind):
    prepared, values = prepare_mutable(kind)
    values[5] *= 50
    actual, expected = fastptron.margin(prepared, Y), fastptron.margin(values, Y)
    assert actual.radius == pytest.approx(expected.radius)
    assert actual.lower == pytest.approx(expected.lower)
    values[6, 1] = np.nan
    for function in fastptron.margin, fastptron.is_separable, fastptron.train:
        with pytest.raises(ValueError, match="NaN at row 6, column 1"):
            function(prepared, Y)


@pytest.mark.parametrize(
    ("layout", "assume_unchanged", "expected_scans"),
    [
        ("read-only", False, 0),
        ("lists", False, 0),
        ("byte-swapped", False, 0),
        ("coo", False, 0),
        ("c", True, 0),
        ("csr", True, 0),
        ("c", False, 1),
    ],
)
def test_only_mutable_input_is_validated_again(
    monkeypatch, layout, assume_unchanged, expected_scans
):
    prepared = fastptron.prepare(cases.LAYOUTS[layout](X), assume_unchanged=assume_unchanged)
    scans, create_scan = [], _core.ValidatedMatrix
    monkeypatch.setattr(
        _core, "ValidatedMatrix", lambda *args: scans.append(args) or create_scan(*args)
    )
    assert fastptron.train(prepared, Y).status == "converged"
    assert len(scans) == expected_scans
