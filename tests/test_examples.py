"""Each script in examples/ runs, and computes what its text says."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("error")
DIRECTORY = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Return a function that runs a script in an empty directory, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    yield lambda name: runpy.run_path(str(DIRECTORY / name), run_name="__main__")
    plt.close("all")


def test_two_theorems(run_example):
    example = run_example("1_two_theorems.py")
    mistakes = example["mistakes"]
    assert (np.diff([mistakes["shuffled"], mistakes["adversarial"]], axis=0) > 0).all()
    assert (np.array(mistakes["adversarial"]) <= example["bounds"]).all()
    assert (example["errors"] <= example["error_bounds"]).all()
    assert (np.diff(example["errors"]) < 0).all()


def test_probe_embeddings(run_example):
    results = run_example("3_probe_embeddings.py")["results"]
    assert [key for key, (separable, _) in results.items() if separable] == [("embeddings", "even")]
    assert results["embeddings", "even"][1] < results["pixels", "even"][1] < 0.2
    assert results["embeddings", "shuffled"][1] == pytest.approx(0.5, abs=0.05)


def test_separation(run_example):
    example = run_example("4_separation.py")
    assert (example["result"].kind, example["reduced"].kind) == ("quasi-complete", "overlap")
    assert example["infinite_columns"] == ["rare_gene"]
    growth = example["coefficients"][1e-6] - example["coefficients"][1e-4]
    assert growth["rare_gene"] > 3
    assert growth[["age", "dose"]].abs().max() < 0.01


def test_table_to_predictions(run_example):
    example = run_example("2_table_to_predictions.py")
    results = example["results"]
    scores = results["classifier"].iloc[0]
    assert scores["error"] < scores["error_bound"] < 0.2 < scores["baseline_error"]
    weights = results["coefficients"].set_index("name")["weight"]
    assert weights["years"] / weights["monthly_cents"] == pytest.approx(-300, rel=0.25)
    expected = np.where(example["risk"][1000:] > 1, "yes", "no")
    assert results["predictions"]["prediction"].tolist() == expected.tolist()


def test_pipeline_and_conformal(run_example):
    example = run_example("5_pipeline_and_conformal.py")
    assert example["accuracy"] > 0.92
    assert example["coverage"] == pytest.approx(0.98, abs=0.02)
    assert example["coverage"] > example["accuracy"]
    assert 1 <= example["mean_size"] < 2
