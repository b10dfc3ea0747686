"""The check `out_of_sample` and its ladder, against exactly known values."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastptron
from runner import RunError, datasets
from runner.checks import budget
from runner.checks.interval import compute_kl_interval
from runner.population import Population
from runner.settings import Settings

RUNGS = ["error", "loo_error", "updated_bound", "mistakes_bound", "sample_bound", "bound"]


CROSS = "dataset=points dataset.rows=[[2,3,0],[2,-3,0],[2,0,3],[2,0,-3]]"


def test_kl_interval_matches_known_values():
    assert compute_kl_interval(0, 100) == (0, pytest.approx(0.036217, abs=1e-6))
    assert compute_kl_interval(1, 100) == (pytest.approx(1 - 0.036217, abs=1e-6), 1)
    assert compute_kl_interval(0, 368)[1] <= 0.01 < compute_kl_interval(0, 367)[1]


def test_the_default_run_confirms_both_bounds(run):
    tables = run()
    novikoff, sampled = tables["novikoff"].iloc[0], tables["out_of_sample"]
    assert (novikoff.verdict, novikoff.n, novikoff.d) == ("holds", 20_000, 10)
    assert 130 < novikoff.bound < 220
    assert (sampled.verdict == "confirmed").sum() >= 2
    assert set(sampled.verdict[sampled.bound >= 1]) == {"vacuous"}
    by_size = tables["trials"].groupby("sample_size").errors
    assert by_size.mean().tolist() == pytest.approx(sampled.unseen_mistakes.tolist())
    assert by_size.size().tolist() == sampled.trials.tolist()
    assert all(list(table)[:3] == ["dataset", "order", "seed"] for table in tables.values())


@pytest.mark.parametrize(
    ("line", "rungs"),
    [
        ("dataset=points order=cyclic", [7 / 20, 7 / 20, 3 / 4, 23 / 20, 565 / 144, 85 / 16]),
        ("dataset=points order=most_violated", [7 / 20, 7 / 20, 0.7, 5 / 4, 565 / 144, 85 / 16]),
        ("dataset=points dataset.rows=[[1,1,0],[1,-1,0],[1,0,1],[1,0,-1]] order=cyclic", [0.5] * 6),
        (
            "dataset=orthonormal dataset.d=3 dataset.copies=2 order=cyclic",
            [2 / 5, 2 / 5, 7 / 10, 7 / 10, 7 / 10, 3 / 4],
        ),
        (f"{CROSS} order=centroid", [1, 1, 1 / 2, 1 / 2, 13 / 16, 13 / 16]),
    ],
)
def test_the_exact_ladder(run, line, rungs):
    row = run(f"{line} exact=true ladder=true sizes=[3]")["out_of_sample"].iloc[0]
    assert row[RUNGS].tolist() == pytest.approx(rungs)
    assert row.error_low == row.error == row.error_high
    expected = "vacuous" if rungs[-1] > 1 else "violated" if rungs[0] > rungs[-1] else "confirmed"
    assert row.verdict == expected


def test_the_shuffled_ladder_in_expectation(run):
    row = run("dataset=points ladder=true sizes=[3] trials=20000")["out_of_sample"].iloc[0]
    exact = [1 / 3, 1 / 3, 151 / 240, 61 / 48, 565 / 144, 85 / 16]
    assert row[RUNGS].tolist() == pytest.approx(exact, rel=0.03)
    assert row.error_low < 1 / 3 < row.error_high


@pytest.mark.parametrize("order", fastptron.ORDERS)
def test_every_covered_order_keeps_the_ladder_in_each_trial(run, order):
    tables = run(f"dataset=integer_sep order={order} ladder=true sizes=[4,30] trials=60")
    trials = tables["ladder"]
    assert len(trials) == 120
    assert trials.loo_errors.any()
    assert (np.diff(trials[["loo_errors", "updated", "mistakes", "bound_upper"]]) >= 0).all()
    assert tables["out_of_sample"].covered.all()
    assert not tables["out_of_sample"].broken_trials.any()


@pytest.mark.parametrize("ladder", ["true", "false"])
@pytest.mark.parametrize(("covered", "status"), [("false", 0), ("true", 1)])
def test_a_violation_fails_only_where_the_theorem_is_said_to_apply(cli, ladder, covered, status):
    seen, out, _ = cli(f"experiment=uncovered_order order.covered={covered} ladder={ladder}")
    assert seen == status
    assert "violated" in out


def test_drawn_samples_show_the_violation_once_there_are_enough(run):
    few, many = (run(f"{CROSS} order=centroid sizes=[3] trials={n}") for n in (5, 50))
    assert few["out_of_sample"].verdict[0] == "inconclusive"
    assert many["out_of_sample"].verdict[0] == "violated"


def test_a_capped_trial_is_kept_and_marks_its_row(run):
    tables = run("dataset=integer_sep max_mistakes=2 sizes=[500] trials=30")
    assert tables["novikoff"].verdict[0] == tables["out_of_sample"].verdict[0] == "unfinished"
    assert len(tables["trials"]) == 30


def test_enumeration_has_limits(run):
    with pytest.raises(RunError, match="too many samples for size 10"):
        run("order=cyclic exact=true sizes=[10]")
    with pytest.raises(RunError, match="deterministic"):
        run("dataset=points exact=true")


def test_a_threshold_shows_updates_beside_misclassification(cli):
    out = cli("-m dataset=iris threshold=0,1000 sizes=10 out=o report=true figures=svg")[1]
    plain, wide = pd.read_csv("o/out_of_sample.csv").itertuples()
    assert plain.misclassified == plain.error
    assert 0 < wide.misclassified < plain.error < 0.1 < wide.error
    assert re.search("updates +misclassified", out)
    assert "updates on unseen rows" in Path("o/error.svg").read_text("utf-8")
    assert "(D² + 2t)/M²" in Path("o/trend.svg").read_text("utf-8")


def test_misclassification_rate_is_exact_under_enumeration(run):
    X, y = datasets.integer_sep(1, 7, 2, 5, 0.2)
    row = run("order=cyclic exact=true sizes=2 threshold=30", X=X, y=y)["out_of_sample"].iloc[0]
    wrong = []
    for sample in map(list, itertools.combinations(range(7), 2)):
        scores = fastptron.train(X[sample], y[sample], threshold=30).decision_function(X) * y
        wrong += list(np.delete(scores, sample) <= 0)
    assert 0 < row.misclassified == pytest.approx(np.mean(wrong))
    assert row.misclassified < row.error


def test_summary_reports_ties(cli):
    assert "100% of these errors are ties" in cli("dataset=orthonormal sizes=5 trials=20")[1]
    assert "are ties" not in cli("dataset.n=200 sizes=5 trials=20")[1]


@pytest.mark.parametrize(
    ("select_row", "stable"),
    [(lambda s: s.wrong[len(s.wrong) // 2], False), (lambda s: s.wrong[-1], True)],
)
def test_the_ladder_tests_a_claim_of_deletion_stability(run, select_row, stable):
    order = {"_target_": lambda population: select_row, "covered": True}
    row = run("dataset=integer_sep ladder=true sizes=20 trials=10", order=order)["out_of_sample"]
    assert (row.unstable_trials[0] == 0) == (row.verdict[0] != "violated") == stable


@pytest.mark.parametrize("order", ["cyclic", "shuffled"])
def test_the_ladder_would_catch_an_unstable_built_in_order(run, monkeypatch, order):
    train = fastptron.train

    def train_in_unstable_order(X, y, **options):
        permutation = np.random.default_rng(len(y)).permutation(len(y))
        return train(X, y, **options | {"order": permutation})

    monkeypatch.setattr(fastptron, "train", train_in_unstable_order)
    line = f"dataset=integer_sep order={order} ladder=true sizes=50 trials=20 checks=out_of_sample"
    assert run(line)["out_of_sample"].verdict[0] == "violated"


def test_an_interval_has_its_level_and_a_standard_error(cli):
    out = cli("dataset=integer_sep sizes=100 trials=40 out=o")[1]
    row, errors = pd.read_csv("o/out_of_sample.csv").iloc[0], pd.read_csv("o/trials.csv").error
    assert (row.confidence, row.error_se) == (0.95, pytest.approx(errors.std() / math.sqrt(40)))
    assert row.error_high == pytest.approx(compute_kl_interval(row.error, 40)[1])
    assert "95% confidence" in out
    assert "s.e." in out


def test_default_trial_count_grows_while_inconclusive(run):
    line = "dataset=orthonormal dataset.d=2 dataset.copies=400 sizes=500 checks=out_of_sample"
    assert run(line, trials=500)["out_of_sample"].verdict[0] == "inconclusive"
    row = run(line)["out_of_sample"].iloc[0]
    assert (row.verdict, row.trials) == ("confirmed", 2000)
    assert row.error_high == pytest.approx(compute_kl_interval(0, 2000, 0.025 * 0.05)[1])


def test_trials_that_cannot_change_the_verdict_are_not_run(monkeypatch):
    X = np.random.default_rng(0).standard_normal((1000, 4))
    population = Population((X + np.sign(X), X[:, 0] > 0), Settings(traits=frozenset(["passes"])))
    options = {"order": "cyclic", "seed": 0}
    monkeypatch.setattr(budget, "_WORK_PER_SIZE", 1e7)
    confirmable, unconfirmable = (
        budget.plan_trial_counts(population, 100, options, bound, 0.025) for bound in (0.1, 0.001)
    )
    assert len(confirmable) == len(unconfirmable) == 1
    assert unconfirmable[0] == pytest.approx(confirmable[0] / 5, abs=10)

    monkeypatch.setattr(budget, "_WORK_PER_SIZE", 4e7)
    soft = population.with_settings(slack=100)
    loose, tight = (
        budget.plan_trial_counts(soft, 100, options | {"slack": 100}, bound, 0.025)[0]
        for bound in (0.9, 0.03)
    )
    assert 2 * loose < tight
