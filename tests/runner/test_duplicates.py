"""Grouping of duplicate rows, against a dictionary of tuples."""

import numpy as np
import pytest
import scipy.sparse

from runner.population import Population
from runner.settings import Settings


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, bool])
@pytest.mark.parametrize("feature_count", [1, 5, 40])
def test_first_copies_match_an_exact_comparison(convert, dtype, feature_count):
    rng = np.random.default_rng(feature_count)
    shape = 5000, feature_count
    X = (rng.choice([-1.0, 1.0, 2.0], shape) * (rng.random(shape) < 0.05)).astype(dtype)
    y = rng.choice([-1, 1], len(X))
    first_indices = {}
    keys = zip(map(tuple, X.tolist()), y.tolist(), strict=True)
    expected = [first_indices.setdefault(key, index) for index, key in enumerate(keys)]
    population = Population((convert(X), y), Settings())
    assert population.groups.tolist() == expected
    expected = [first_indices.setdefault(tuple(row), index) for index, row in enumerate(X.tolist())]
    assert population.equal_rows.tolist() == expected
