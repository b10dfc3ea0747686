"""The options of the group `kernel`."""

import math

import pytest
import scipy.sparse

import fastptron
from runner import datasets


def test_data_dependent_gamma_takes_a_union_bound(run):
    X, y = datasets.moons(0, 300, 0.2)
    X, kernel = X / 4, fastptron.RBF(16)
    assert round(math.log2(1 / (2 * X.var()))) == 4
    expected = fastptron.train(X, y, kernel=kernel, slack="auto", order="shuffled")
    for rows in (X, scipy.sparse.csr_array(X)):
        bound = run("checks=guarantee kernel=rbf normalize=false", X=rows, y=y)[
            "guarantee"
        ].error_bound[0]
        assert bound == pytest.approx(expected.error_bound(1 - 0.05 / 45))
    given = run(checks="guarantee", kernel=kernel, X=X, y=y)["guarantee"]
    assert given.error_bound[0] == pytest.approx(expected.error_bound())


def test_a_sweep_over_kernels_labels_its_rows_and_replays(run):
    line = "-m dataset=circles dataset.n=50 kernel=linear,polynomial,rbf checks=novikoff"
    for tables in (run(line, out="o"), run("--config-path o")):
        rows = tables["novikoff"][["kernel", "verdict"]].to_numpy().tolist()
        assert rows == [["linear", "inseparable"], ["polynomial", "holds"], ["rbf", "holds"]]
