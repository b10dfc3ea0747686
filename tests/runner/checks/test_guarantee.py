"""The check `guarantee`."""

import math

import numpy as np
import pandas as pd
import pytest

import fastptron
from runner import datasets
from runner.checks import guarantee
from runner.population import Population
from runner.settings import Settings

BANKNOTE = "data_banknote_authentication.txt"


FILES = {
    BANKNOTE: "",
    "heart_scale": "",
    "sonar.csv": "",
    "agaricus.txt.train": "",
    "endometrial.csv": "dataset.label=HG",
    "seeds_dataset.txt": "dataset.positive=1",
    "winequality-red.csv": "dataset.label=quality dataset.positive=[6,7,8]",
    "penguins.csv": "dataset.label=species dataset.positive=Adelie dataset.features=[2,3,4,5] "
    "dataset.dropna=true",
}


@pytest.mark.parametrize("name", FILES)
def test_every_public_file_gets_a_guarantee(run, data_dir, name):
    tables = run(f"dataset=file {FILES[name]}", f"dataset.path={data_dir / name}")
    row = tables["guarantee"].iloc[0]
    assert (row.verdict, row.error_bound < 1) == ("guaranteed", True)
    counts = (row.updated, row.n), (row.updated_groups, row.groups)
    assert row.error_bound == pytest.approx(max(fastptron.error_bound(*pair) for pair in counts))
    if name in (BANKNOTE, "heart_scale"):
        last = tables["soft"].iloc[-1]
        assert (last.verdict, last.sample_size) == ("confirmed", 7 * tables["novikoff"].n[0] // 10)
        assert last.error_high < last.bound < 0.7


@pytest.mark.parametrize(
    ("order", "used"),
    [("cyclic", "cyclic"), ("uniform", "uniform"), ("adversarial", "shuffled")],
)
def test_the_guarantee_is_the_librarys_under_an_order_that_qualifies(run, order, used):
    X, y = datasets.moons(0, 400, 0.2)
    tables = run(
        f"checks=guarantee order={order} check.guarantee.confidence=0.99 normalize=false", X=X, y=y
    )
    row, expected = tables["guarantee"].iloc[0], fastptron.train(X, y, slack="auto", order=used)
    assert (row.order_used, row.n, row.slack, row.confidence) == (used, 400, expected.slack, 0.99)
    assert row.error_bound == pytest.approx(expected.error_bound(0.99))
    assert tables["guarantee_weights"].weight.tolist() == [*expected.weights, expected.bias]


def test_a_stopped_run_has_no_guarantee(run):
    row = run("dataset=moons checks=guarantee max_mistakes=3")["guarantee"].iloc[0]
    assert (row.verdict, math.isnan(row.error_bound)) == ("unfinished", True)


def test_guarantee_supports_slack_classes_and_kernel_at_once(run):
    tables = run("dataset=iris multiclass=true kernel=rbf slack=1 checks=guarantee")
    assert tables["guarantee"].error_bound[0] < 0.5
    assert set(tables["guarantee_weights"].label) == {"setosa", "versicolor", "virginica"}


def test_duplicated_random_labels_get_no_guarantee(cli):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(100, 6)), rng.integers(2, size=100)])
    np.savetxt("copies.csv", np.tile(rows, (20, 1)), delimiter=",", fmt="%.5g")
    line = "dataset=file dataset.path=copies.csv kernel=rbf checks=guarantee normalize=false out=o"
    assert "duplicates (1,900 rows), the rows form 100 groups" in cli(line)[1]
    row = pd.read_csv("o/guarantee.csv").iloc[0]
    assert (row.duplicate_rows, row.groups) == (1900, 100)
    assert row.error_bound > 0.5


def test_duplicates_leave_a_useful_bound_on_learnable_labels(run):
    X, y = datasets.gaussian_sep(0, 500, 3, 0.5)
    row = run("checks=guarantee", X=np.tile(X, (4, 1)), y=np.tile(y, 4))["guarantee"].iloc[0]
    assert row.error_bound == fastptron.error_bound(row.updated_groups, row.groups)
    assert row.error_bound < 0.15


def test_standardizing_on_all_rows_does_not_reach_the_guarantee(run):
    line = "dataset=breast_cancer checks=guarantee"
    expected = run(line)["guarantee"].iloc[0]
    for normalize in ("auto", False):
        row = run(line, "dataset.standardize=true", normalize=normalize)["guarantee"].iloc[0]
        assert (row.reference_rows, row.n, row.updated) == (56, 513, expected.updated)
    assert run(line, "dataset.standardize=true", bias=False)["guarantee"].empty


def test_only_the_reference_rows_affect_the_normalization():
    X, y = datasets.gaussian_sep(0, 300, 3, 0.5)
    settings = Settings(traits=frozenset(["passes"]))
    population, reference_rows = guarantee._fit_preprocessing(Population((X, y), settings))
    X[np.setdiff1d(np.arange(300), reference_rows)] *= 1000
    moved, _ = guarantee._fit_preprocessing(Population((X, y), settings))
    assert len(reference_rows) == 30
    for name in ("center", "scale"):
        expected = getattr(population.settings.normalization, name)
        assert getattr(moved.settings.normalization, name).tolist() == expected.tolist()


# With copies, about two thirds of the reference rows count as updated groups.
@pytest.mark.parametrize(("copies", "max_mean_bound"), [(1, 0.35), (3, 0.42)])
def test_the_normalized_guarantee_fails_no_more_often_than_it_allows(copies, max_mean_bound):
    rng, confidence, trial_count = np.random.default_rng(copies), 0.7, 100

    def draw_rows(count):
        X = rng.normal(size=(count, 2))
        return X * [1e-3, 1e4] + [5, 2000], np.where(X.sum(axis=1) > 0, 1, -1)

    (new_rows, new_labels), errors, bounds = draw_rows(5000), [], []
    for seed in range(trial_count):
        X, y = draw_rows(100)
        settings = Settings(seed=seed, slack=2**-6, threads=1, traits=frozenset(["passes"]))
        population = Population((np.tile(X, (copies, 1)), np.tile(y, copies)), settings)
        tables = guarantee.check(population, "shuffled", settings, confidence)
        *weights, bias = tables["guarantee_weights"].weight
        errors.append(np.mean(np.sign(new_rows @ weights + bias) != new_labels))
        bounds.append(tables["guarantee"].error_bound[0])
    assert np.mean(np.greater(errors, bounds)) <= 1 - confidence
    assert np.mean(errors) < np.mean(bounds) < max_mean_bound


def test_fill_values_come_from_the_reference_rows_and_are_exported(run):
    X, y = datasets.gaussian_sep(0, 200, 2, 0.5)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(label=y)
    frame.loc[::25, "a"] = np.nan
    frame.to_csv("gaps.csv", index=False)
    tables = run("dataset=file dataset.path=gaps.csv checks=guarantee")
    preprocessing = tables["guarantee_preprocessing"].set_index("name")
    fill = preprocessing.fill["a"]
    assert fill != pytest.approx(frame.a.median())
    weights = tables["guarantee_weights"].set_index("name").weight
    features = frame.assign(**{"a is missing": frame.a.isna(), "(bias)": 1}).fillna(fill)
    scores = features[weights.index].to_numpy(float) @ weights.to_numpy()
    assert np.mean(np.sign(scores) != y) < tables["guarantee"].error_bound[0] < 0.3


def test_rows_of_one_group_count_once(run):
    X, y = datasets.gaussian_sep(0, 200, 2, 0.5)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(patient=np.arange(200) // 4, label=y)
    frame.to_csv("visits.csv", index=False)
    line = "dataset=file dataset.path=visits.csv dataset.group=patient normalize=false"
    row = run(line, checks="guarantee")["guarantee"].iloc[0]
    assert (row.n, row.groups, row.duplicate_rows) == (200, 50, 0)
    assert row.error_bound == fastptron.error_bound(row.updated_groups, 50)


class GroupedData(tuple):
    groups = None


def compute_guarantee(X, y, groups=None):
    data, settings = GroupedData((X, y)), Settings(traits=frozenset(["passes"]))
    data.groups = groups
    return guarantee.check(Population(data, settings), "shuffled", settings, 0.95)["guarantee"]


def test_declared_groups_are_not_merged_by_equal_rows():
    X, y = datasets.gaussian_sep(0, 400, 2, 1.0)
    X[:200], y[:200] = 0, np.resize([-1, 1], 200)  # the true error is at least 25%
    row = compute_guarantee(X, y, np.arange(400)).iloc[0]
    assert row.groups == 360
    assert row.error_bound > 0.25


@pytest.mark.parametrize("is_declared", [True, False])
def test_large_groups_are_not_dropped_preferentially(is_declared):
    X, y = datasets.gaussian_sep(0, 1000, 2, 3.0)
    y[:40] *= -1  # no plane fits these 4% of the groups, which hold most of the rows
    groups = np.repeat(np.arange(1000), np.where(np.arange(1000) < 40, 30, 1))
    row = compute_guarantee(X[groups], y[groups], groups if is_declared else None).iloc[0]
    assert row.updated_groups >= 30
    assert row.groups >= 900
    assert row.error_bound > 0.04


def test_default_slack_lowers_the_bound_on_noisy_rows(run):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 5))
    data = {"X": X, "y": (X[:, 0] > 0) ^ (rng.random(len(X)) < 0.05)}
    default, auto = (
        run(f"checks=guarantee {keys}", **data)["guarantee"].iloc[0] for keys in ("", "slack=auto")
    )
    assert (default.slack, auto.slack) == (8, 1)
    assert default.error_bound < 0.85 * auto.error_bound
