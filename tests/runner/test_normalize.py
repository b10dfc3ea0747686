"""The key `normalize`, against runs on explicitly normalized rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastptron
from runner import RunError, datasets

UNITS = np.array([2.0**-20, 1, 2.0**20])


def make_noisy_data(row_count=400):
    X, y = datasets.gaussian_sep(0, row_count, 3, 0.3)
    y[::40] *= -1
    return X, y


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf"])
def test_soft_and_guarantee_do_not_depend_on_units(run, kernel):
    X, y = make_noisy_data()
    line = f"checks=[soft,guarantee] kernel={kernel} slack=1 sizes=280 trials=5"
    expected, actual = run(line, X=X, y=y), run(line, X=X * UNITS, y=y)
    for name in ("soft", "guarantee"):
        pd.testing.assert_frame_equal(actual[name], expected[name])
    assert actual["soft"].error[0] < 0.15


def test_auto_leaves_the_two_theorems_on_the_rows_as_given(run):
    X, y = datasets.gaussian_sep(0, 200, 3, 0.3)
    auto, off = (run("sizes=50 trials=5", X=X, y=y, normalize=value) for value in ("auto", False))
    for name in ("novikoff", "out_of_sample"):
        pd.testing.assert_frame_equal(auto[name], off[name])
    assert (auto["guarantee"].normalized[0], off["guarantee"].normalized[0]) == (True, False)


def test_a_numeric_gamma_is_in_the_units_of_x(run):
    X, y = make_noisy_data()
    row = run("checks=guarantee kernel=rbf kernel.gamma=0.3", X=X, y=y)["guarantee"].iloc[0]
    assert (row.normalized, row.reference_rows, row.gamma) == (False, 0, 0.3)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "line",
    [
        "order=cyclic threshold=0.5",
        "order=adversarial",
        "order=centroid",
        "order=lookahead",
        "order=cyclic slack=1",
    ],
)
def test_true_gives_the_tables_of_the_transformed_rows(run, line, convert):
    X, y = datasets.gaussian_sep(0, 80, 3, 0.3)
    X = convert(X * UNITS + [0, 2000, 0])
    line += " checks=[novikoff,out_of_sample,hinge] sizes=20 trials=5 ladder=true"
    actual = run(line, X=X, y=y, normalize=True)
    transformed = fastptron.Normalization.fit(X).transform(X)
    expected = run(line, X=transformed, y=y, bias=False, normalize=False)
    for name in ("novikoff", "proof", "out_of_sample", "hinge"):
        tables = (result[name].drop(columns="d", errors="ignore") for result in (actual, expected))
        pd.testing.assert_frame_equal(*tables, rtol=1e-4)
    if "slack" not in line:
        *weights, bias = actual["weights"].weight
        assert (np.sign(X @ np.array(weights) + bias) == y).all()


def test_the_summary_says_which_rows_each_figure_is_about(cli):
    output = " ".join(cli("dataset=breast_cancer max_mistakes=10000 sizes=398 trials=5")[1].split())
    assert "Trained on 398 random normalized rows, the perceptron with slack" in output
    assert "on the normalized rows depends on" in output
    assert "after scaling the columns and rows" in " ".join(
        cli("dataset=iris normalize=true checks=novikoff")[1].split()
    )


def test_unsupported_values_are_rejected(run):
    with pytest.raises(RunError, match="normalize must be auto, true or false"):
        run("normalize=yes_please")
    with pytest.raises(ValueError, match="cannot take normalize=true"):
        run("dataset=points order=worst_case normalize=true")
