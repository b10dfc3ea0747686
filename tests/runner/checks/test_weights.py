"""The exported weight tables."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel

import fastptron
from runner import datasets
from runner.checks import guarantee, novikoff, weights
from runner.population import Population
from runner.settings import Settings


def test_the_weights_are_a_table(run):
    X, y = datasets.integer_sep(0, 50, 3, 5, 0.5)
    table = run("order=cyclic checks=novikoff", X=pd.DataFrame(X, columns=[*"abc"]), y=y)["weights"]
    expected = fastptron.train(X, y)
    assert table.name.tolist() == ["a", "b", "c", "(bias)"]
    assert table.weight.tolist() == [*expected.weights, expected.bias]


def test_kernel_weights_are_indexed_by_row(run):
    table = run("dataset=xor kernel=polynomial kernel.degree=2 order=cyclic")["weights"]
    assert table.row[:-1].tolist() == [0, 1, 2, 3]
    assert table.weight.tolist() == [-8, 6, 6, -5, -1]


def predict_from_table(table, X, kernel, new_rows):
    """Rebuild the scores from the table alone, as docs/theory.md describes."""
    scores = {}
    for label, part in table.groupby("label") if "label" in table else [(None, table)]:
        is_bias = part.name.isin(["(bias)"])
        terms = part[~is_bias]
        if kernel == "linear":
            inputs = new_rows[:, terms.feature.to_numpy(int)]
        elif kernel == "rbf":
            inputs = rbf_kernel(new_rows, X[terms.row.to_numpy(int)], gamma=0.5)
        else:
            inputs = (0.5 * new_rows @ X[terms.row.to_numpy(int)].T + 1) ** 3
        scores[label] = inputs @ terms.weight.to_numpy(float) + part.weight[is_bias].sum()
    if None in scores:
        return (scores[None] >= 0).astype(int)
    return pd.DataFrame(scores).idxmax(axis=1).to_numpy(int)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf"])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("slack", [0, 2])
def test_exported_tables_predict_what_their_runs_predict(
    monkeypatch, slack, class_count, kernel, sparse, normalize
):
    rng = np.random.default_rng([slack, class_count, len(kernel), sparse])
    X, new_rows = rng.normal(size=(40, 4)) * (rng.random((40, 4)) < 0.7), rng.normal(size=(200, 4))
    y = X[:, :class_count].argmax(axis=1)
    X[np.arange(40), y] += 0.5
    y[:3] = (y[:3] + bool(slack)) % class_count
    kernels = {"polynomial": fastptron.Polynomial(3, 0.5), "rbf": fastptron.RBF(0.5)}
    lifts = {"slack": slack, "multiclass": class_count > 2, "kernel": kernels.get(kernel)}
    data = scipy.sparse.csr_array(X) if sparse else X, y
    population = Population(data, Settings(**lifts, normalize=normalize, threads=1))
    population = population.with_normalization() if normalize else population
    runs, build_table = [], weights.build_table
    monkeypatch.setattr(
        weights, "build_table", lambda p, run: runs.append(run) or build_table(p, run)
    )
    monkeypatch.setattr(novikoff, "_RERUNS", 1)
    checks = {"guarantee_": functools.partial(guarantee.check, confidence=0.95)}
    if not (lifts["multiclass"] and lifts["kernel"]):
        checks[""] = novikoff.check
    for order, (prefix, check) in itertools.product(fastptron.ORDERS, checks.items()):
        tables = check(population, order, population.settings)
        center, scale = 0, 1
        if (preprocessing := tables.get(f"{prefix}preprocessing")) is not None:
            center, scale = preprocessing[["center", "scale"]].to_numpy().T
        rows, queries = (X - center) / scale, (new_rows - center) / scale
        actual = predict_from_table(tables[f"{prefix}weights"], rows, kernel, queries)
        expected = runs[-1].classes.searchsorted(runs[-1].predict(new_rows))
        # Far from every row, RBF scores differ by less than the float64 rounding of the rebuild.
        scores = np.sort(runs[-1].decision_function(new_rows).reshape(len(new_rows), -1))
        is_clear = np.abs(np.diff(scores, prepend=0)[:, -1]) > 1e-12
        assert is_clear.sum() >= 50
        assert actual[is_clear].tolist() == expected[is_clear].tolist(), (prefix, order)
