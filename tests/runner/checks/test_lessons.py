"""Validation and figures common to the teaching checks."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("checks=capacity slack=1", "cannot be combined with slack"),
        ("checks=capacity check.capacity.ratios=[0]", "ratios must list numbers above 0"),
        ("checks=capacity sizes=51", "50 rows allow 50"),
        ("checks=homework order=centroid", "needs one of the orders"),
        ("checks=homework sizes=40", "50 rows allow 39"),
        ("checks=voting max_passes=3", "no use for max_passes"),
        ("checks=voting check.voting.passes=[1.5]", "whole numbers"),
        ("checks=bounds order=adversarial", "needs one of the orders"),
        ("checks=bounds check.bounds.confidence=1", "between 0 and 1"),
        ("checks=kernel_degree", "needs kernel=polynomial"),
        ("checks=kernel_degree kernel=polynomial sizes=[5,9]", "one sample size"),
    ],
)
def test_unsupported_settings_are_rejected(cli, line, message):
    status, _, errors = cli(f"dataset.n=50 {line}")
    assert status == 2
    assert message in errors


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("capacity", ["rows per dimension, n/d", "fraction that is separable"]),
        ("homework", ["sample size N", "Updates", "Error on unseen rows", "median"]),
        ("voting", ["passes", "last", "pocket", "averaged", "voted", "trained on 28 rows"]),
        ("bounds", ["sample size K", "from the margin (1974)", "from the VC dimension"]),
        ("kernel_degree", ["degree", "Margin over radius, M/D", "Mistakes on all rows"]),
    ],
)
@pytest.mark.parametrize("sweep", ["", "-m seed=0,1 threshold=0,1"])
def test_each_figure_labels_its_axes_curves_and_settings(run, name, labels, sweep):
    line = f"{sweep} checks={name} dataset.n=40 dataset.d=2 trials=1"
    line += " kernel=polynomial" * (name == "kernel_degree")
    run(line, report=True, summary=True, figures=["svg"], out="o")
    figure = Path(f"o/{name}.svg").read_text("utf-8")
    assert [label for label in labels if label not in figure] == []
    assert ("threshold=1.0" in figure) == bool(sweep)
