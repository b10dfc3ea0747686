"""The check `kernel_degree`."""

import math

import pytest


def test_known_answers_on_digits(run):
    table = run("experiment=kernel_degree kernel.degree=1,2,3,6 trials=5")["kernel_degree"]
    plane, square = table.iloc[0], table.iloc[1]
    assert (plane.status, plane.margin, plane.bound) == ("inseparable", 0, math.inf)
    assert (square.mistakes, square.updated, square.passes) == (878, 232, 59)
    assert square.margin == pytest.approx(82.78334)
    assert table.degree[table.relative_margin.idxmax()] == 3
    assert table.mistakes[1:].is_monotonic_decreasing
    assert table.error[1:].between(0.005, 0.025).all()
