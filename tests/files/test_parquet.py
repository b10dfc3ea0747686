from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from runner.files import QuestionsError, load
from sample_table import FRAME, X, Y, has_expected_data


@pytest.mark.parametrize("index", [None, "key"])
def test_pandas_index_is_excluded(tmp_path, index):
    FRAME.astype({"kind": "category"}).rename_axis(index).to_parquet(tmp_path / "a.parquet")
    assert has_expected_data(load(0, tmp_path / "a.parquet"))
    assert load(0, tmp_path / "a.parquet", features="v")[0].dtype == np.int64


def test_list_column_gives_one_feature_per_element(tmp_path):
    narrow = X.astype(np.float32)
    pd.DataFrame({"e": list(narrow), "y": Y}).to_parquet(tmp_path / "a.parquet")
    loaded = load(0, tmp_path / "a.parquet")
    assert has_expected_data(loaded, narrow)
    assert loaded[0].dtype == np.float32


def test_decimal_type_ignores_decimal_mark(tmp_path):
    columns = {"u": [Decimal("1.250"), Decimal("2.500")], "v": ["0,5", "1,5"], "y": [0, 1]}
    parquet.write_table(pa.table(columns), tmp_path / "a.pq")
    assert load(0, tmp_path / "a.pq").X.tolist() == [[1.25, 0.5], [2.5, 1.5]]


def test_binary_column_is_excluded_and_fixed_size_list_is_expanded(tmp_path):
    lists = pa.FixedSizeListArray.from_arrays(X.ravel(), 2)
    parquet.write_table(pa.table({"image": [b"\xff"] * 4, "e": lists, "y": Y}), tmp_path / "a.pq")
    data = load(0, tmp_path / "a.pq")
    assert has_expected_data(data)
    assert data.columns == ["e[0]", "e[1]"]
    assert data.decisions == ["Left out column 'image': values of type binary."]


def test_tensor_column_is_flattened(tmp_path):
    images = np.arange(24.0).reshape(4, 2, 3)
    columns = {"image": pa.FixedShapeTensorArray.from_numpy_ndarray(images), "y": Y}
    parquet.write_table(pa.table(columns), tmp_path / "a.pq")
    assert has_expected_data(load(0, tmp_path / "a.pq"), images.reshape(4, 6))


def test_missing_list_is_filled_and_ragged_lists_raise_question(tmp_path):
    path = tmp_path / "a.pq"
    parquet.write_table(pa.table({"e": [[1, 8], None, [3, 6], [2, 7]], "y": Y}), path)
    assert load(0, path).X[:2].tolist() == [[1, 8, 0, 0], [2, 7, 1, 1]]
    parquet.write_table(pa.table({"e": [[1], [1, 2], [3], []], "u": X[:, 0], "y": Y}), path)
    with pytest.raises(QuestionsError, match=r"differ in length.*dataset.ignore=\[e\]"):
        load(0, path)


def test_directory_of_parts(tmp_path):
    for number, part in enumerate([FRAME[:1], FRAME[1:]]):
        part.to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert has_expected_data(load(0, tmp_path))
    FRAME[["u", "kind"]].to_parquet(tmp_path / "part-2.parquet", index=False)
    with pytest.raises(ValueError, match=r"part-2\.parquet has other columns"):
        load(0, tmp_path)


def test_partition_keys_are_columns(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet", index=False, partition_cols=["kind"])
    data = load(0, tmp_path / "a.parquet", label="kind")
    assert (data.X.tolist(), data.classes) == (X[[0, 3, 1, 2]].tolist(), ("cat", "dog house"))


@pytest.mark.parametrize("kind", ["numbers", "strings", "prefixes"])
def test_decoded_size_is_limited(tmp_path, kind):
    column = pa.repeat(0.5, 1 << 20) if kind == "numbers" else pa.repeat("x" * 8192, 1 << 10)
    encoding = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    table = pa.table({"x": pa.chunked_array([column] * 33)})
    parquet.write_table(table, tmp_path / "a.pq", **(encoding if kind == "prefixes" else {}))
    with pytest.raises(ValueError, match="unpacks to over 256 MiB"):
        load(0, tmp_path / "a.pq")
