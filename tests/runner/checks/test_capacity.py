"""The check `capacity`, against published values."""

import numpy as np
import pytest


def test_capacity_follows_covers_curve(run):
    table = run("experiment=capacity dataset.d=5,20")["capacity"]
    published = table[table.d == 20].set_index("n").cover[[32, 40, 48]]
    assert published.round(3).tolist() == [0.925, 0.5, 0.121]
    spread = np.sqrt(table.cover * (1 - table.cover) / table.trials)
    assert (abs(table.share - table.cover) <= 3 * spread + 1 / table.trials).all()
    assert (table.share_low <= table.share).all()
    assert (table.share <= table.share_high).all()


def test_a_bias_adds_a_dimension(run):
    row = run("checks=capacity dataset.n=500 dataset.d=2 sizes=4 trials=1000")["capacity"].iloc[0]
    assert (row.d, row.cover) == (3, 14 / 16)
    assert row.share == pytest.approx(14 / 16, abs=0.03)
