"""The sentences of the section Data."""

import pytest


def test_covers_probability_is_reported_for_few_rows(cli):
    assert "with chance 0.5 (Cover)" in cli("dataset.n=40 dataset.d=19 checks=novikoff")[1]
    assert "Cover" not in cli("dataset.n=60 dataset.d=19 checks=novikoff")[1]


@pytest.mark.parametrize(("gap", "noise"), [(2e-15, True), (1e-9, False)])
def test_a_tiny_margin_is_called_rounding_noise(cli, gap, noise):
    line = f"dataset=points dataset.rows=[[1,{gap}],[-1,{gap}]] checks=guarantee"
    assert ("rounding noise" in cli(line)[1]) == noise


def test_no_kernel_is_advised_for_one_row_under_two_labels(cli):
    line = "dataset=points dataset.labels=[0,1,1,0] checks=novikoff dataset.rows="
    output = " ".join(cli(line + "[[1],[2],[3],[2]]")[1].split())
    assert "rows 1, 3 (counting from 0) have the same features and different labels" in output
    assert "kernel=rbf" not in output
    assert "kernel=rbf" in cli(line + "[[1],[2],[3],[4]]")[1]
