"""The check `hinge`."""

import itertools
import math

import numpy as np
import pytest

import fastptron
from runner import datasets


@pytest.mark.parametrize("threshold", [0, 2])
def test_bound_is_near_the_grid_search_minimum_and_holds(run, threshold):
    X, y = datasets.gaussian_sep(1, 3000, 2, 1.0)
    y[::300] *= -1
    row = run("checks=[hinge] order=cyclic bias=false", X=X, y=y, threshold=threshold)["hinge"]
    reach = math.sqrt((X * X).sum(axis=1).max() + 2 * threshold)
    searched = min(
        (reach + np.linalg.norm(np.maximum(0, gamma - y * (X @ [math.cos(a), math.sin(a)]))))
        / gamma
        for a, gamma in itertools.product(np.linspace(0, 2 * math.pi, 120), np.linspace(0.2, 3, 30))
    )
    assert 0.97 * searched**2 < row.bound[0] < 1.001 * searched**2
    assert row.bound[0] == pytest.approx(((reach + row.deviation[0]) / row.gamma[0]) ** 2)
    one_pass = fastptron.train(X, y, bias=False, threshold=threshold, max_passes=1)
    assert (row.mistakes[0], row.verdict[0]) == (one_pass.mistakes, "holds")


def test_bound_is_vacuous_on_xor_and_at_most_novikoffs(run):
    assert run("dataset=xor checks=[hinge] order=adversarial")["hinge"].verdict[0] == "vacuous"
    tables = run("dataset=integer_sep checks=[novikoff,hinge]")
    assert tables["hinge"].bound[0] <= tables["novikoff"].bound[0] * (1 + 1e-9)
