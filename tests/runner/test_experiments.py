"""Each preset shows what it claims."""

import numpy as np
import pytest


def test_novikoff_tight(run):
    row = run("experiment=novikoff_tight")["novikoff"].iloc[0]
    assert row.mistakes == pytest.approx(row.bound)


def test_margin_scaling(run):
    table = run("experiment=margin_scaling")["novikoff"]
    assert table.bound.tolist() == pytest.approx((table["dataset.margin"] ** -2).tolist())
    for _, rows in table.groupby("order"):
        assert np.polyfit(np.log(rows.margin), np.log(rows.mistakes), 1)[0] == pytest.approx(
            -2, abs=0.25
        )


def test_dimension_free_with_part_of_its_sweep_replaced(run):
    table = run("-m experiment=dimension_free dataset.n=200,2000")["novikoff"]
    assert len(table) == 6
    assert table.bound.tolist() == pytest.approx([100] * 6)
    assert table.mistakes.between(30, 100).all()


def test_error_decay(run):
    table = run("experiment=error_decay ladder=false trials=100")["out_of_sample"]
    slope = np.polyfit(np.log(table.sample_size), np.log(table.error), 1)[0]
    assert slope == pytest.approx(-1, abs=0.15)


def test_out_of_sample_tight(run):
    row = run("experiment=out_of_sample_tight")["out_of_sample"].iloc[-1]
    assert row.verdict == "confirmed"
    assert row.error > 0.9 * row.bound
