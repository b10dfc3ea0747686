"""The check `separation`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse


def test_the_columns_and_lines_are_the_files(cli):
    rows = ["dose,never,age,ill", "-1,0,5,no", "0,0,3,no", "0,0,3,yes", "0,0,4,no", "0,0,4,yes"]
    Path("trial.csv").write_text("\n".join([*rows, "1,0,2,yes"]))
    status, out, _ = cli("dataset=file dataset.path=trial.csv checks=separation out=o")
    assert (status, "Separation: quasi-complete" in out) == (0, True)
    assert "no finite estimate for: dose." in out
    assert "their coefficients: never." in out
    assert pd.read_csv("o/separation_rows.csv").line.tolist() == [2, 7]
    columns = pd.read_parquet("o/separation_columns.parquet")
    assert columns.name.tolist() == ["dose", "never", "age", "(bias)"]
    assert columns.infinite.tolist() == [True, False, False, False]


def test_endometrial(run, data_dir):
    path = data_dir / "endometrial.csv"
    tables = run("dataset=file dataset.label=HG checks=separation", f"dataset.path={path}")
    assert tables["separation"][["kind", "predicted"]].iloc[0].tolist() == ["quasi-complete", 13]
    assert tables["separation_columns"].query("infinite").name.tolist() == ["NV"]


@pytest.mark.parametrize(("dataset", "kind"), [("xor", "overlap"), ("iris", "complete")])
def test_overlap_and_complete_separation(cli, dataset, kind):
    assert f"Separation: {kind}\n" in cli(f"dataset={dataset} checks=separation")[1]


DOSES = np.repeat([1, 2, 3], 4)
OUTCOMES = [0, 1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 0]


@pytest.mark.parametrize("convert", [np.float64, np.float32, scipy.sparse.csr_array])
def test_one_dose_in_two_decimal_units_overlaps(run, convert):
    X = convert(np.column_stack([DOSES, DOSES / 10]))
    tables = run("checks=separation", X=X, y=OUTCOMES)
    assert tables["separation"].kind[0] == "overlap"
    assert tables["separation_columns"].dependent.tolist() == [True, True, False]


def test_decimals_on_a_line_are_quasi_separated(run):
    X = [[0.1, 0.2], [0.2, 0.1], [0.3, 0.0], [0.0, 0.3], [0.5, 0.5]]
    tables = run("checks=separation", X=np.repeat(X, [2, 2, 2, 2, 1], 0), y=[0, 1] * 4 + [1])
    assert tables["separation_rows"].row.tolist() == [8]
    assert tables["separation_columns"].direction[0] == tables["separation_columns"].direction[1]


def test_a_verdict_caused_by_computed_rounding_names_the_column(cli):
    frame = pd.DataFrame({"dose": DOSES, "scaled": DOSES * 0.1, "y": OUTCOMES})
    frame.to_csv("trial.csv", index=False)
    output = " ".join(cli("dataset=file dataset.path=trial.csv checks=separation")[1].split())
    assert "rests on rounding" in output
    assert "of these columns: scaled." in output


def test_iris_is_quasi_complete_with_its_setosa_rows(run):
    tables = run("dataset=iris multiclass=true checks=separation", summary=True)
    assert tables["separation"].kind[0] == "quasi-complete"
    assert tables["separation_rows"].row.tolist() == list(range(50))
    columns = tables["separation_columns"]
    assert columns.label.value_counts().to_dict() == {"setosa": 5, "versicolor": 5, "virginica": 5}
    assert columns[columns.label == "setosa"].infinite.any()
    assert not columns.rounding.any()
