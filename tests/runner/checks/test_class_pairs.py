"""The check `class_pairs`."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

import fastptron


def test_summary_lists_the_separable_pairs(cli):
    Path("three.csv").write_text("x,kind\n0,a\n1,a\n5,b\n7,b\n6,c\n8,c\n")
    output = cli("dataset=file dataset.path=three.csv multiclass=true checks=class_pairs")[1]
    expected = "Separable pairs: a against b, a against c. Inseparable pairs: b against c."
    assert expected in " ".join(output.split())


def test_iris_has_one_inseparable_pair_with_the_highest_error(run):
    line = "dataset=iris multiclass=true checks=class_pairs figures=svg"
    table = run(line, report=True, out="o")["class_pairs"]
    assert table[["label", "other_label", "separable"]].to_numpy().tolist() == [
        ["setosa", "versicolor", True],
        ["setosa", "virginica", True],
        ["versicolor", "virginica", False],
    ]
    X, y = load_iris(return_X_y=True)
    assert table.margin[0] == pytest.approx(fastptron.margin(X[:100], y[:100]).lower)
    assert (table.margin[2], table.error[0], table.error[1]) == (0, 0, 0)
    assert table.error[2] < 0.2
    assert table.chance.max() < 1e-20
    figure = Path("o/class_pairs.svg").read_text("utf-8")
    assert all(text in figure for text in ("setosa", "virginica", "test error, %"))


def test_separable_random_labels_get_covers_warning(run, capsys):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 59)), np.arange(150) % 5
    table = run("checks=class_pairs multiclass=true", X=X, y=y, summary=True)["class_pairs"]
    assert table.separable.all()
    assert table.chance.tolist() == [1] * 10
    assert 0.35 < table.error.mean() < 0.65
    output = " ".join(capsys.readouterr().out.split())
    assert "For 10 of the 10 separable pairs, random labels" in output
    assert "two classes of average size in general position, with chance 1 (Cover)" in output


def test_two_classes_have_no_table_or_section(run, capsys):
    assert run("dataset=xor checks=class_pairs", summary=True, out="o") == {}
    assert "pairs" not in capsys.readouterr().out.rpartition("Tables are")[0]
