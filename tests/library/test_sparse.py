"""Very wide and corrupt sparse input."""

import numpy as np
import pytest
import scipy.sparse as sp

import cases
import fastptron
from library.common import DIGIT, DIGITS


def test_a_million_sparse_features():
    rng = np.random.default_rng(7)
    X = sp.random_array((400, 2**20), density=2e-5, format="csr", rng=rng)
    y = rng.choice(["ham", "spam"], 400)
    run = fastptron.train(X, y)
    assert run.predict(X).tolist() == y.tolist()
    compact = X[:, np.unique(X.indices)].toarray()
    wide, dense = (fastptron.holdout(rows, y, size=50, trials=4).errors for rows in (X, compact))
    assert wide.tolist() == dense.tolist()


def test_multiclass_run_ignores_a_million_empty_columns():
    X, columns = sp.csr_array(DIGITS[:300]), np.arange(64) * 16_001
    wide = sp.csr_array((X.data, columns[X.indices], X.indptr), shape=(300, 2**20))
    compact, run = (fastptron.train(rows, DIGIT[:300], multiclass=True) for rows in (X, wide))
    assert np.array_equal(run.weights[:, columns], compact.weights)
    assert np.count_nonzero(run.weights) == np.count_nonzero(compact.weights)
    assert np.array_equal(run.predict(wide), DIGIT[:300])


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_array])
def test_corrupt_indices_are_rejected_or_read_as_in_scipy(convert):
    rejected_count = 0
    for seed in cases.get_case_seeds(300):
        rng = np.random.default_rng(seed)
        matrix, y = convert(rng.integers(0, 3, (6, 5))), [1, -1] * 3
        buffer = [matrix.indices, matrix.indptr][rng.integers(2)]
        buffer[rng.integers(len(buffer))] = rng.choice([-(2**31), -1, 0, 1, 4, 6, 19, 2**31 - 1])
        try:
            run = fastptron.train(matrix, y, max_passes=3)
        except ValueError:
            rejected_count += 1
            continue
        matrix.check_format(full_check=True)
        expected = fastptron.train(matrix.toarray(), y, max_passes=3)
        assert run.weights.tolist() == expected.weights.tolist(), seed
    assert rejected_count
