"""The check `novikoff`, against exactly known values."""

import dataclasses
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastptron


@pytest.mark.parametrize(
    ("line", "mistakes", "bound"),
    [
        ("dataset=orthonormal dataset.d=7", 7, 7),
        ("dataset=exponential dataset.d=5", 341, 5 * 341),
        ("dataset=points dataset.rows=[[3],[6]] dataset.labels=[0,1] bias=true", 32, 3145 / 9),
        ("dataset=iris", 5, 124.46 / 0.74911733208**2),
        ("dataset=digits", 70, 5914 / 2.74839751466**2),
    ],
)
def test_known_novikoff_answers(run, line, mistakes, bound):
    row = run(f"{line} order=cyclic checks=[novikoff]")["novikoff"].iloc[0]
    assert (row.mistakes, row.verdict) == (mistakes, "holds")
    assert row.bound == pytest.approx(bound)


def test_sonar(cli, data_dir):
    line = "dataset=file dataset.positive=M order=cyclic checks=[novikoff]"
    status, out, _ = cli(line, f"dataset.path={data_dir / 'sonar.csv'}")
    assert status == 0
    assert "2,729,231 mistakes" in out
    assert "holds" in out


def test_a_false_margin_is_caught(cli, monkeypatch):
    solve = fastptron.margin
    monkeypatch.setattr(
        fastptron, "margin", lambda *a, **k: dataclasses.replace(solve(*a, **k), mistake_bound=19.5)
    )
    status, out, _ = cli("dataset=orthonormal checks=[novikoff]")
    assert (status, "violated" in out) == (1, True)


def test_threshold_raises_both_bounds_and_guarantees_a_margin(run):
    tables = run("dataset=points order=cyclic threshold=3 exact=true ladder=true sizes=[3]")
    row, margin = tables["novikoff"].iloc[0], math.sqrt(10 / (85 / 4))
    assert row.bound == pytest.approx(16 / margin**2)
    assert row.margin_guaranteed == pytest.approx(margin * 3 / 16)
    assert row.margin_guaranteed < row.margin_reached <= margin * (1 + 1e-12)
    assert tables["out_of_sample"].bound[0] == pytest.approx(row.bound / 4)
    assert tables["out_of_sample"].error[0] == pytest.approx(tables["out_of_sample"].loo_error[0])


def test_the_curves_of_the_proof_are_in_order(run):
    tables = run("dataset=integer_sep order=adversarial threshold=1 checks=[novikoff]")
    chain = tables["proof"][["floor", "alignment", "norm", "ceiling"]].to_numpy()
    assert (np.diff(chain) > -1e-9).all()
    assert tables["proof"].mistakes.iloc[-1] == tables["novikoff"].mistakes[0]


def test_tiny_margin_is_unfinished_with_an_explanation(cli, monkeypatch):
    monkeypatch.setattr(fastptron, "MISTAKE_CAP", 10**5)
    status, out, _ = cli("dataset=breast_cancer sizes=[300]")
    assert status == 0
    assert "Novikoff's bound: unfinished" in out
    assert "margin is too small" in out


@pytest.mark.parametrize("order", ["shuffled", "adversarial", "lookahead", "worst_case"])
def test_inseparable_data_is_a_finding(cli, order):
    status, out, err = cli(f"dataset=xor order={order} out=o")
    assert (status, err) == (0, "")
    assert "no separator" in out
    assert "checks=hinge" in out
    assert pd.read_csv("o/novikoff.csv").verdict[0] == "inseparable"
    assert pd.read_parquet("o/out_of_sample.parquet").empty


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("rows", "threshold", "bound"),
    [
        (np.array([[1, 0], [0, 1], [1, 1]]) * 1e103, 1e206, 8),
        (np.full((3, 1), 1e153), 1e308, 201),
    ],
)
def test_huge_rows_and_thresholds_do_not_overflow(run, rows, threshold, bound):
    line = "bias=false ladder=true trials=5 checks=[novikoff,out_of_sample,hinge]"
    tables = run(line, X=rows, y=[1, 1, 1], threshold=threshold)
    row = tables["novikoff"].iloc[0]
    assert (row.verdict, row.bound) == ("holds", pytest.approx(bound))
    assert 0 < row.margin_guaranteed < row.margin_reached
    assert not tables["out_of_sample"].broken_trials.any()
    assert tables["hinge"].verdict[0] == "vacuous"


THREE_CLASSES = "dataset=points dataset.rows=[[-1],[0],[1]] dataset.labels=[0,1,2] bias=true"


LIFTS = {
    "slack": "dataset=moons dataset.n=60 slack=auto",
    "classes": "dataset=digits multiclass=true",
    "classes_and_slack": "dataset=iris multiclass=true slack=1",
    "polynomial": "dataset=circles dataset.n=60 kernel=polynomial kernel.degree=2",
    "rbf": "dataset=moons dataset.n=60 kernel=rbf",
    "both": "dataset=moons dataset.n=60 dataset.noise=0.4 kernel=rbf slack=1",
}


@pytest.mark.parametrize(
    ("line", "mistakes", "passes", "margin"),
    [
        ("dataset=xor slack=1", 4, 2, 1 / 2),
        (f"{THREE_CLASSES} multiclass=true", 13, 8, math.sqrt(3 / 26)),
        ("dataset=digits multiclass=true", 3867, 115, 0.7366853283),
        ("dataset=xor kernel=polynomial kernel.degree=2", 25, 9, math.sqrt(6 / 67)),
        ("dataset=xor kernel=rbf kernel.gamma=1 bias=false", 4, 2, (1 - 1 / math.e) / 2),
    ],
)
def test_known_answers_with_slack_classes_and_kernels(run, line, mistakes, passes, margin):
    row = run(f"{line} order=cyclic checks=novikoff")["novikoff"].iloc[0]
    assert (row.mistakes, row.passes, row.verdict) == (mistakes, passes, "holds")
    assert row.margin == pytest.approx(margin)


def test_xor_holds_with_a_kernel(cli):
    status, out, _ = cli("dataset=xor kernel=polynomial kernel.degree=2")
    assert (status, "Novikoff's bound: holds" in out) == (0, True)


@pytest.mark.parametrize("order", ["shuffled", "adversarial"])
@pytest.mark.parametrize("lift", LIFTS)
def test_both_theorems_hold_step_by_step(run, lift, order):
    tables = run(f"{LIFTS[lift]} order={order} threshold=0.5 ladder=true sizes=30 trials=4")
    row, chain = tables["novikoff"].iloc[0], tables["proof"]
    assert row.verdict == "holds"
    assert row.margin_guaranteed < row.margin_reached <= row.margin_upper
    assert chain.mistakes.iloc[-1] == row.mistakes
    steps = chain[["floor", "alignment", "norm", "ceiling"]].to_numpy()
    assert (steps[:, :-1] <= steps[:, 1:] * (1 + 1e-6)).all()
    assert tables["out_of_sample"].broken_trials.tolist() == [0]
    assert tables["guarantee"].error_bound[0] <= 1


@pytest.mark.parametrize("lift", ["slack", "polynomial", "rbf", "both"])
def test_lookahead_and_hinge_support_slack_and_kernels(run, lift):
    tables = run(f"-m {LIFTS[lift]} order=shuffled,lookahead checks=[novikoff,hinge]")
    assert tables["novikoff"].verdict.tolist() == ["holds"] * 2
    assert tables["novikoff"].mistakes.is_monotonic_increasing
    hinge = tables["hinge"].iloc[0]
    assert hinge.mistakes <= hinge.bound <= tables["novikoff"].bound[0] * (1 + 1e-9)


def test_known_answers_on_digits_with_slack(run):
    tables = run(
        "dataset=digits dataset.positive=8 slack=4096 order=cyclic sizes=1000 trials=20",
        normalize=False,
    )
    row = tables["novikoff"].iloc[0]
    assert (row.mistakes, row.passes, row.verdict) == (276, 8, "holds")
    assert row.margin == pytest.approx(3.6583182735)
    assert tables["out_of_sample"].bound[0] == pytest.approx(0.471226, abs=1e-6)
    assert tables["guarantee"][["updated", "slack"]].to_numpy().tolist() == [[260, 4096]]


def test_a_tiny_margin_gets_a_cap_in_proportion_to_its_cost(run):
    row = run("dataset=breast_cancer checks=novikoff")["novikoff"].iloc[0]
    assert (row.verdict, row.mistakes) == ("unfinished", 4 * 10**6)


def test_a_tiny_rbf_margin_on_many_rows_is_bounded_from_a_subset(run, capsys):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 10))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    row = run("checks=novikoff kernel=rbf", X=X, y=y, summary=True)["novikoff"].iloc[0]
    assert (row.verdict, row.margin, row.radius) == ("undecided", 0, pytest.approx(math.sqrt(2)))
    assert 0 < row.margin_upper < 0.01
    assert "solved only if you set max_mistakes" in " ".join(capsys.readouterr().out.split())


def test_an_infinite_bound_leaves_the_axes_readable(run):
    line = "dataset=breast_cancer max_mistakes=100 checks=[novikoff,out_of_sample] trials=2"
    run(line, report=True, figures=["svg"], out="o")
    for name in ("proof", "error"):
        exponents = re.findall(r"<!-- \d+e\+(\d+) -->", Path(f"o/{name}.svg").read_text("utf-8"))
        assert max(map(int, exponents), default=0) < 9


def test_default_checks_run_on_many_classes_with_a_kernel(cli):
    status, output, _ = cli("dataset=iris multiclass=true kernel=rbf out=o")
    assert status == 0
    assert " ".join(output.split()).count("not solved for many classes with a kernel") >= 2
    assert pd.read_csv("o/guarantee.csv").error_bound[0] < 0.6
