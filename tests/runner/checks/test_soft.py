"""The check `soft`, and the out-of-sample bound with slack."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import fastptron
from runner import datasets
from runner.checks import slacks, soft
from runner.population import Population
from runner.settings import Settings

RUNGS = ["error", "loo_error", "updated_bound", "mistakes_bound", "sample_bound", "bound"]


def make_noisy_data(n=400, flipped=(5, 50, 200)):
    X, y = datasets.gaussian_sep(0, n, 3, 0.5)
    y[list(flipped)] *= -1
    return X, y


def compute_expected_bound(X, y, size, slack, threshold=0):
    square = (X * X).sum(axis=1).max() + 1
    margin = fastptron.margin(X, y, slack=slack * len(y) / (size + 1)).lower
    return (square + slack + 2 * threshold) / ((size + 1) * margin**2)


def test_default_command_confirms_a_bound_on_digit_eight(run):
    table = run("dataset=digits dataset.positive=8")["soft"].set_index("sample_size")
    assert table.verdict[1000] == table.verdict[1257] == "confirmed"
    assert table.bound[1257] < table.bound[1000] < 0.471226


@pytest.mark.parametrize("threshold", [0, 3])
@pytest.mark.parametrize("order", ["cyclic", "most_violated", "least_violated", "adversarial"])
@pytest.mark.parametrize("slack", [0.5, "auto"])
def test_the_ladder_with_slack_holds_under_enumeration(run, order, slack, threshold):
    X = np.array([[0, 1], [1, 1], [2, 0], [3, 2], [1, 1], [4, 0], [-1, 2], [2, 3]])
    y = np.array([1, 1, -1, 1, -1, -1, 1, -1])
    line = f"order={order} slack={slack} threshold={threshold} exact=true ladder=true"
    tables = run(line, X=X, y=y, checks="out_of_sample")
    table = tables["out_of_sample"]
    assert table.sample_size.tolist() == [*range(1, 8)]
    assert table.error.tolist() == pytest.approx(table.loo_error.tolist())
    assert (np.diff(table[RUNGS[1:]]) >= 0).all()
    assert not table.broken_trials.any()
    mean_sample_bound = tables["ladder"].groupby("sample_size").bound_lower.mean()
    for row in table.itertuples():
        assert row.bound == pytest.approx(
            compute_expected_bound(X, y, row.sample_size, row.slack, threshold)
        )
        assert mean_sample_bound[row.sample_size] / (row.sample_size + 1) <= row.bound


def test_the_exact_error_with_slack_is_that_of_the_plain_weights(run):
    X, y = make_noisy_data(8, [1])
    row = run("order=cyclic slack=2 exact=true sizes=5", X=X, y=y)["out_of_sample"].iloc[0]
    wrong = []
    for sample in map(list, itertools.combinations(range(8), 5)):
        scores = fastptron.train(X[sample], y[sample], slack=2).decision_function(X) * y
        wrong += list(np.delete(scores, sample) <= 0)
    assert 0 < row.error == row.misclassified == pytest.approx(np.mean(wrong))


def test_slack_minimizes_the_bound_at_each_size(run):
    X, y = make_noisy_data()
    tables = run("trials=20 ladder=true normalize=false", X=X, y=y)
    assert list(tables["soft"]) == list(tables["out_of_sample"])
    assert tables["soft"].sample_size.iloc[-1] == 280
    assert not tables["soft"].broken_trials.any()
    for row in tables["soft"].itertuples():
        assert row.bound == pytest.approx(compute_expected_bound(X, y, row.sample_size, row.slack))
        minimum = min(
            compute_expected_bound(X, y, row.sample_size, slack)
            for slack in 2.0 ** np.arange(-4, 16)
        )
        assert row.bound < 1.01 * minimum


def test_the_search_takes_few_solves_on_a_large_set(run, monkeypatch):
    slacks, solve = [], fastptron.margin
    monkeypatch.setattr(fastptron, "margin", lambda *a, **k: slacks.append(k) or solve(*a, **k))
    X, y = make_noisy_data(300_000, range(0, 300_000, 20))
    assert len(run("checks=soft trials=1", X=X, y=y)["soft"]) == 7
    assert len(slacks) <= 14


def test_soft_runs_only_if_the_hard_margin_bound_is_vacuous(run):
    assert run("dataset.n=2000 checks=soft")["soft"].empty
    assert len(run("dataset.n=2000 dataset.gap=0 checks=soft trials=5")["soft"]) == 7


def test_flipped_labels_are_the_suspects(run):
    X, digit = load_digits(return_X_y=True)
    flipped, y = np.random.default_rng(0).choice(len(X), 36, replace=False), digit == 0
    y[flipped] ^= True
    suspects = run("checks=soft sizes=10 trials=2", X=X, y=y)["suspects"]
    assert suspects.row[:36].isin(flipped).sum() >= 32
    assert suspects.shortfall.is_monotonic_decreasing


def test_the_summary_starts_with_the_files_own_lines(cli):
    X, y = make_noisy_data()
    frame = pd.DataFrame(X * [1, 1000, 1], columns=[*"abc"]).assign(label=np.where(y > 0, "=", "o"))
    frame.loc[2, "a"] = np.nan
    frame.to_csv("mine.csv", index=False)
    status, out, _ = cli("dataset=file dataset.path=mine.csv dataset.dropna=true trials=20 out=o")
    _, short, data, *_ = out.split("\n\n")
    assert (status, short.splitlines()[0]) == (0, "In short")
    assert "The data is not separable" in short
    assert set(re.search(r"neighbours: lines (.*)\.", short)[1].split(", ")) == {"7", "52", "202"}
    assert all(words in short for words in ("perceptron with slack λ", "95% confidence"))
    assert "kernel=rbf" in data
    suspects = pd.read_parquet("o/suspects.parquet").sort_values("row")
    assert suspects[["row", "line"]].to_numpy().tolist() == [[5, 7], [50, 52], [200, 202]]
    assert suspects.label.tolist() == frame.label[[5, 50, 200]].tolist()


def test_xor_has_no_suspects(cli):
    out = cli("dataset=xor")[1]
    assert "The data is not separable" in out
    assert "mislabelled" not in out


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_default_checks_accept_extreme_scales(run, scale):
    X, y = make_noisy_data(12, [1, 2, 3])
    tables = run(
        "bias=false trials=3 figures=svg normalize=false", X=X * scale, y=y, report=True, out="o"
    )
    assert set(tables["soft"].verdict) == (set() if scale > 1 else {"vacuous"})
    assert Path("o/soft_error.svg").exists() == (scale < 1)


def test_soft_gives_a_bound_when_the_kernel_run_is_unfinished(run):
    tables = run("dataset=moons dataset.noise=0.25 kernel=rbf sizes=300 trials=20", normalize=False)
    row = tables["novikoff"].iloc[0]
    assert (row.verdict, row.mistakes) == ("unfinished", 2 * 10**6)
    assert tables["soft"].bound[0] < 0.5


def test_each_table_claims_its_confidence_only_for_itself(cli):
    output = cli("dataset.n=300 dataset.gap=0 trials=5 checks=[out_of_sample,soft]")[1]
    assert " ".join(output.split()).count("in this table hold together with 95% confidence") == 2
    assert "All of a job's intervals" not in output


def test_errors_measured_on_duplicates_are_not_claimed_for_new_rows(cli):
    X, y = make_noisy_data(60, range(10))
    np.savetxt("copies.csv", np.tile(np.column_stack([X, y]), (5, 1)), delimiter=",", fmt="%.5g")
    output = " ".join(cli("dataset=file dataset.path=copies.csv checks=soft trials=5")[1].split())
    assert "not about new rows" in output
    _, _, after_claim = output.partition("of the others wrong")
    assert after_claim.split(". ")[1].endswith("so this is about this data set, not new rows")


@pytest.mark.parametrize(("normalize", "expected"), [("auto", 100_000), (False, 140_000)])
def test_the_largest_default_size_of_a_large_table(run, normalize, expected):
    X = np.arange(200_000.0)[:, None] % 997 / 997
    y = np.arange(200_000) % 3 == 0
    tables = run(X=X, y=y, checks="soft", trials=2, normalize=normalize)
    assert tables["soft"].sample_size.max() == expected


def test_normalized_bounds_on_the_public_tables(data_dir):
    paths, bounds = sorted(data_dir.glob("tables/*.npz")), []
    if len(paths) != 20:
        pytest.skip("needs the twenty public tables")
    for path in paths:
        table = np.load(path)
        labels, counts = np.unique(table["y"], return_counts=True)
        settings = Settings(trials=1, sizes=[7 * counts.sum() // 10], traits=frozenset(["passes"]))
        population = Population((table["X"], table["y"] == labels[counts.argmax()]), settings)
        bounds += soft.check(population, "shuffled", settings)["soft"].bound.tolist()
    assert len(bounds) == 20
    assert max(bounds) < 1
    assert np.exp(np.log(bounds).mean()) <= 0.38


def test_many_classes_have_the_bound_of_the_known_soft_margin(run):
    # At K + 1 = N/2 and slack 1/2, the bound uses the margin of iris at slack 1.
    line = "dataset=iris multiclass=true slack=0.5 sizes=74 trials=20 ladder=true"
    tables = run(line, checks=["out_of_sample", "soft"])
    row = tables["out_of_sample"].iloc[0]
    assert row.bound == pytest.approx((2 * 124.46 + 0.5) / (75 * 0.21698686272**2), rel=1e-5)
    row = tables["soft"].iloc[0]
    assert (row.broken_trials, row.unfinished_trials) == (0, 0)
    assert 0 < row.error < row.bound < 1


def test_the_rbf_bound_from_a_subset_is_valid_and_close(run, monkeypatch):
    line = "dataset=moons dataset.n=1200 dataset.noise=0.3 kernel=rbf slack=1 checks=soft sizes=840"
    optimal = run(line, trials=2)["soft"].bound[0]
    monkeypatch.setattr(slacks, "_MAX_RBF_ROWS", 400)
    assert optimal < run(line, trials=2)["soft"].bound[0] < 1.15 * optimal
