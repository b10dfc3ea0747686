"""Sparse, wide and memory-mapped populations."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from runner import datasets


@pytest.mark.parametrize("order", ["shuffled", "adversarial", "centroid", "lookahead"])
def test_sparse_rows_give_the_dense_tables(run, order):
    X, y = datasets.integer_sep(0, 200, 6, 2, 0.5)
    line = f"order={order} checks=[novikoff,out_of_sample,hinge] sizes=[20] trials=5"
    dense, sparse = run(line, X=X, y=y), run(line, X=scipy.sparse.coo_matrix(X), y=y)
    for name, table in dense.items():
        pd.testing.assert_frame_equal(table, sparse[name], rtol=1e-3)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_a_mapped_file_is_never_copied(run, layout):
    X, y = datasets.gaussian_sep(0, 30_000, 500, 4.0)
    np.save("X.npy", X.astype(np.float32, order=layout))
    X = np.load("X.npy", mmap_mode="r")
    line = "order=centroid checks=[novikoff,out_of_sample,hinge] sizes=[100] trials=2"
    run(line, X=X[:200], y=y[:200])  # imports are not what is measured
    tracemalloc.start()
    tables = run(line, X=X, y=y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tables["novikoff"].verdict[0] == "holds"
    assert peak < X.nbytes / 4


def test_empty_columns_change_neither_memory_nor_results(run):
    X, y = datasets.integer_sep(0, 200, 6, 2, 0.5)
    indices, compact = np.arange(6) * 2**21 + 7, scipy.sparse.csr_array(X)
    wide = scipy.sparse.csr_array(
        (compact.data, indices[compact.indices], compact.indptr), (200, 2**24)
    )
    line = "order=centroid checks=[novikoff,out_of_sample,hinge] sizes=[20] trials=5"
    expected = run(line, X=compact, y=y)
    tracemalloc.start()
    tables = run(line, X=wide, y=y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24
    assert tables["novikoff"].d[0] == 2**24
    assert (
        tables["weights"].feature[:-1].tolist()
        == indices[expected["weights"].feature[:-1]].tolist()
    )
    assert tables["weights"].weight.tolist() == expected["weights"].weight.tolist()
    pd.testing.assert_frame_equal(tables["trials"], expected["trials"])


def test_row_numbers_count_the_rows_that_were_dropped(run):
    rows = np.array([[9, 9, 2], [9, 8, 2], [0, 0, 0], [0, 0, 1], [5, 1, 1], [9, 7, 2], [6, 0, 1]])
    np.save("rows.npy", rows)
    line = "dataset=file dataset.path=rows.npy dataset.positive=1 dataset.negative=0"
    assert run(line, checks="separation")["separation_rows"].row.tolist() == [4, 6]
    table = run(line, kernel="rbf", slack=1, checks="novikoff")["weights"]
    assert {2, 3} <= set(table.row.dropna()) <= {2, 3, 4, 6}
