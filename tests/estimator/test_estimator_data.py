"""Large training sets: block shuffling, and tables that are read column by column."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from estimator.problems import compute_error, generate_table, get_planes, to_raw_units
from fastptron import Perceptron

ROW_COUNT = 40_003


@pytest.fixture(scope="module")
def table():
    """Columns of several dtypes, and labels."""
    X, y, _ = generate_table(0, ROW_COUNT, 9, 3)
    columns = {f"x{index}": column for index, column in enumerate(to_raw_units(X).T)}
    columns["x0"] = X[:, 0] > 0
    columns["x1"] = (X[:, 1] * 1000).astype(np.int64)
    columns["x2"] = X[:, 2].astype(np.float32)
    return columns, y


def test_every_layout_gives_the_same_model(table, tmp_path):
    columns, y = table
    X = np.column_stack([*columns.values()])
    np.save(tmp_path / "X.npy", X)
    layouts = [np.asfortranarray(X), sparse.csr_array(X), np.load(tmp_path / "X.npy", "r")]
    layouts += [pd.DataFrame(X), pd.DataFrame(columns)]
    layouts += [pytest.importorskip("polars").DataFrame(columns)]
    layouts += [pytest.importorskip("pyarrow").table(columns)]
    expected = Perceptron().fit(X, y)
    for rows in layouts:
        model = Perceptron(n_jobs=2).fit(rows, y)
        assert np.array_equal(get_planes(model), get_planes(expected))
        assert (model.mistakes_, model.n_iter_) == (expected.mistakes_, 1)


def test_a_table_of_mixed_dtypes_is_not_copied(table):
    columns, y = table
    frame = pd.DataFrame({f"{name}{k}": columns[name] for name in columns for k in range(8)})
    Perceptron().fit(frame, y)
    tracemalloc.start()
    Perceptron().fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * frame.size


@pytest.mark.parametrize("class_count", [2, 12])
@pytest.mark.parametrize("order", ["by label", "by feature", "periodic"])
def test_ordered_rows_get_the_error_of_logistic_regression(order, class_count):
    X, y, _ = generate_table(1, 2 * ROW_COUNT, 10, class_count, signal=3 * class_count**0.5)
    X, Q, y, expected = *np.split(X, 2), *np.split(y, 2)
    rows = np.argsort(X[:, 0] if order == "by feature" else y, kind="stable")
    if order == "periodic":
        rows = rows[: ROW_COUNT // class_count * class_count].reshape(class_count, -1).T.ravel()
    model = Perceptron().fit(to_raw_units(X[rows]), y[rows])
    baseline = compute_error(LogisticRegression().fit(X, y), Q, expected)
    assert compute_error(model, to_raw_units(Q), expected) < 1.02 * baseline


def test_a_column_that_is_constant_in_the_sample_is_learned():
    X, y, _ = generate_table(2, ROW_COUNT, 3, signal=1)
    rare = np.flatnonzero(y == 1)[::1500]
    X = np.c_[X, np.zeros(ROW_COUNT)]
    X[rare, -1] = 1e-9
    model = Perceptron().fit(X, y)
    assert model.normalization_.scale[-1] == 1e-9 * 0.4 / 1.64
    assert model.coef_[0, -1] > 0


def test_rows_of_weight_zero_have_no_influence(table):
    columns, y = table
    X, sample_weight = np.column_stack([*columns.values()]), np.arange(ROW_COUNT) % 10 > 0
    X = np.c_[X, np.arange(ROW_COUNT) % 4001 == 1]
    expected = Perceptron().fit(X, y, sample_weight)
    X[::10] = 1e6
    model = Perceptron().fit(X, np.where(sample_weight, y, 0), sample_weight)
    assert np.array_equal(model.predict_proba(X[1:99]), expected.predict_proba(X[1:99]))


def test_max_iter_and_warm_start_count_full_passes(table):
    columns, y = table
    X = pd.DataFrame(columns)
    model = Perceptron(max_iter=1, warm_start=True).fit(X, y).set_params(max_iter=2).fit(X, y)
    expected = Perceptron(max_iter=3).fit(X, y)
    assert (model.n_iter_, expected.n_iter_) == (2, 3)
    assert np.array_equal(get_planes(model), get_planes(expected))


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("rows", [slice(31_234, 31_235), slice(31_234, None)])
def test_nan_is_reported_with_its_row_in_x(table, layout, rows):
    columns, y = table
    X = np.column_stack([*columns.values()])
    X[rows, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 31234, column 4"):
        Perceptron().fit(layout(X), y)


def test_a_text_column_in_a_large_table_is_refused(table):
    columns, y = table
    with pytest.raises(ValueError, match="could not convert string"):
        Perceptron().fit(pd.DataFrame({**columns, "name": "text"}), y)
