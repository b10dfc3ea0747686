"""Conversion of tables, buffers and low-precision floats changes no value."""

import contextlib
import datetime
import sys
import types
from decimal import Decimal

import ml_dtypes
import numpy as np
import numpy.ma
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import cases
import fastptron

X, Y = cases.generate_separable(np.random.default_rng(0), 60, 3, 0.3)
each_table_type = pytest.mark.parametrize(
    "create_table",
    [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch],
    ids=["pandas", "polars", "arrow table", "arrow batch"],
)


@each_table_type
@pytest.mark.parametrize("other_columns", [{}, {"x": [0.5, 1.5]}, {"x": [1, 2]}], ids=str)
@pytest.mark.parametrize(
    ("column", "error"),
    [
        ([Decimal("0.1"), Decimal("0.2")], ValueError),
        ([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)], TypeError),
        ([datetime.datetime(2020, 1, 1), datetime.datetime(2021, 1, 1)], TypeError),
        ([datetime.timedelta(1), datetime.timedelta(2)], TypeError),
        ([datetime.time(1), datetime.time(2)], TypeError),
        ([{"a": 1, "b": 0.5}, {"a": 2, "b": 0.5}], TypeError),
        (["1", "2"], TypeError),
    ],
    ids=["decimal", "date", "datetime", "duration", "time", "struct", "text"],
)
def test_inexact_or_non_numeric_column_is_rejected(create_table, other_columns, column, error):
    with pytest.raises(error, match=r"X\['bad'\]"):
        fastptron.train(create_table(other_columns | {"bad": column}), [0, 1])


@each_table_type
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"a": [Decimal("0.50"), Decimal("2.25")], "b": [0.1, 0.2]}, [[0.5, 0.1], [2.25, 0.2]]),
        ({"a": np.uint64([2**53 + 1, 0]), "b": [-1, 2]}, [[2**53 + 1, -1], [0, 2]]),
        ({"a": np.int32([2**24 + 1, 0]), "b": np.float32([1, 2])}, [[2**24 + 1, 1], [0, 2]]),
        ({"a": [True, False], "b": [3, 4]}, [[1, 3], [0, 4]]),
    ],
)
def test_mixed_columns_keep_their_values(create_table, columns, expected):
    assert fastptron.prepare(create_table(columns)).X.tolist() == expected


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint8])
def test_a_two_dimensional_memoryview_is_read_in_place_with_numpy_ma_imported(dtype):
    array = np.array([[1, 2], [3, 0], [0, 5]], dtype)
    run = fastptron.train(memoryview(array), memoryview(np.array([[1], [-1], [1]])))
    assert run.weights.tolist() == [-2, 2]
    assert np.shares_memory(fastptron.prepare(memoryview(array)).X, array)


def test_a_frame_with_sparse_columns_stays_sparse():
    frame = pd.get_dummies(pd.Series(np.arange(60) % 7).astype(str), sparse=True)
    frame["x"], frame["ones"] = X[:, 0], pd.arrays.SparseArray(np.arange(60) % 2, fill_value=1)
    prepared = fastptron.prepare(frame)
    assert sp.issparse(prepared.X)
    assert np.array_equal(prepared.X.toarray(), frame.to_numpy(float))
    frame["gaps"] = pd.arrays.SparseArray(np.where(Y > 0, 1, np.nan))
    with pytest.raises(ValueError, match=r"'gaps'.*NaN"):
        fastptron.prepare(frame)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float16])
def test_low_precision_floats_are_widened(dtype):
    array = X.astype(dtype)
    widened = fastptron.prepare(array).X
    assert widened.dtype == np.float32
    assert np.array_equal(widened, array.astype(np.float64))


def test_a_bfloat16_tensor_is_widened_by_its_own_library(monkeypatch):
    class Tensor:
        """A mock of a torch bfloat16 tensor, which NumPy cannot convert directly."""

        def __getattr__(self, name):
            results = {"is_floating_point": True, "element_size": 2, "detach": self}
            if name not in (*results, "float"):
                raise AttributeError(name)
            return lambda: results.get(name, X.astype(np.float32))

    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor))
    assert np.array_equal(fastptron.prepare(Tensor()).X, X.astype(np.float32))


def test_a_bool_is_any_nonzero_byte():
    array = np.array([[2, 0], [0, 255]], np.uint8).view(bool)
    assert fastptron.train(array, [1, -1]).weights.tolist() == [1, -1]


def test_mixed_integer_columns_stay_integers():
    frame = pd.DataFrame({"a": np.array([2**53 + 1], np.uint64), "b": [-1], "c": [True]})
    assert fastptron.train(frame, [1]).weights.tolist() == [2**53 + 1, -1, 1]
    assert fastptron.train([np.uint64([1, 2]), np.int64([-1, 2])], [0, 1]).weights.dtype == np.int64


def test_any_strides_give_the_result_of_a_copy():
    for seed in cases.get_case_seeds(400):
        rng = np.random.default_rng(seed)
        dtype, shape = cases.DTYPES[rng.integers(11)], rng.integers(1, 20, 2)
        buffer = rng.integers(0, 2 if dtype.kind == "b" else 0x3C, 1 << 15, np.uint8)
        strides = rng.integers(-40, 41, 2) * rng.choice([1, dtype.itemsize, dtype.itemsize])
        strides[rng.integers(2)] = rng.choice([strides[0], dtype.itemsize, 0])
        offset = (1 << 14) + int(rng.choice([0, 0, 1]))
        view = np.ndarray(shape, dtype, buffer, offset, strides)
        y, results = rng.choice([-1, 1], len(view)), []
        for rows in (view, view.copy()):
            with contextlib.suppress(OverflowError):
                run = fastptron.train(rows, y, max_passes=2)
                results.append((run.weights.tolist(), run.predict(rows).tolist()))
        assert results[:1] == results[1:], seed
