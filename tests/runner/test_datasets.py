"""The built-in data sets."""

import numpy as np
import pytest

from runner import datasets


def test_circles_and_moons_lie_on_their_arcs():
    X, y = datasets.circles(0, 100, 0, 0.25)
    assert np.hypot(*X.T) == pytest.approx(np.where(y > 0, 0.25, 1))
    X, y = datasets.moons(0, 100, 0)
    assert np.hypot(*(X - np.outer(y > 0, [1, 0.5])).T) == pytest.approx(1)
    assert X[y > 0, 1].max() <= 0.5
    assert X[y < 0, 1].min() >= 0
