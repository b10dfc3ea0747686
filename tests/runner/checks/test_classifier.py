"""The check `classifier`: its outputs, its split and bound, and the suspects."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, spatial, stats
from sklearn import datasets, metrics

import fastptron
from runner.checks.classifier import figures, split, suspects, training
from runner.population import Population
from runner.settings import Settings

DEFAULT = "checks=classifier"


def generate_rows(row_count=400, noise=0.4, seed=0):
    """Three features, of which the first matters most and the last not at all."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, (X @ [2, -1, 0] + noise * rng.normal(size=row_count) > 0.5).astype(int)


def load_model(out="o"):
    return pickle.loads(Path(out, "model.pickle").read_bytes())


@pytest.mark.parametrize(
    ("errors", "size", "expected"), [(0, 100, 0.029513), (50, 1000, 0.062863), (7, 7, 1)]
)
def test_clopper_pearson_reference_values(errors, size, expected):
    actual = split.compute_clopper_pearson(np.arange(size) < errors, 0.95)
    assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "line", ["", "kernel=rbf", "multiclass=true", "multiclass=true kernel=rbf"]
)
def test_metrics_describe_the_saved_model(run, line):
    X, y = generate_rows()
    y = np.array(["no", "yes", "maybe"])[np.where(X[:, 1] > 1, 2, y) if "multi" in line else y]
    tables = run(f"{DEFAULT} {line}", X=X, y=y, out="o")
    row, test, model = tables["classifier"].iloc[0], tables["test_rows"].row, load_model()
    predictions = model.predict(X[test])
    errors = (predictions != y[test]).sum()
    assert type(model) is (fastptron.KernelPerceptron if "rbf" in line else fastptron.Perceptron)
    assert (row.train_size, row.test_size, row.duplicate_rows) == (280, 120, 0)
    assert row.error == errors / 120 < 0.2
    assert row.error_bound == pytest.approx(stats.beta.ppf(0.95, errors + 1, 120 - errors))
    assert row.cv_error == pytest.approx(row.error, abs=0.06)
    assert row.baseline_error == (y[test] != "no").mean()
    accuracy = metrics.balanced_accuracy_score(y[test], predictions)
    assert row.balanced_error == pytest.approx(1 - accuracy)
    probabilities = model.predict_proba(X[test])
    scores = probabilities if "multi" in line else probabilities[:, 1]
    assert row.auc == pytest.approx(metrics.roc_auc_score(y[test], scores, multi_class="ovr"))
    confusion = tables["confusion"].pivot(index="label", columns="prediction", values="count")
    assert confusion.to_numpy().tolist() == metrics.confusion_matrix(y[test], predictions).tolist()
    assert tables["coefficients"].groupby("feature").importance.sum().idxmin() == 2


@pytest.mark.parametrize("line", ["dataset.positive=setosa", "dataset.positive=virginica", ""])
def test_coefficients_reproduce_predictions(run, line):
    iris = datasets.load_iris(as_frame=True)
    X = iris.data.to_numpy()
    iris.data.assign(species=iris.target_names[iris.target]).to_csv("iris.csv", index=False)
    tables = run(f"{DEFAULT} dataset=file dataset.path=iris.csv {line}")
    weights, test = tables["coefficients"].weight.to_numpy().reshape(-1, 5), tables["test_rows"]
    scores = np.c_[X, np.ones(150)][test.row] @ weights.T
    if line:
        assert (scores[:, 0] > 0).tolist() == (test.prediction == line.partition("=")[2]).tolist()
    else:
        labels = tables["coefficients"].label.unique()
        assert labels[scores.argmax(axis=1)].tolist() == test.prediction.tolist()


@pytest.mark.parametrize("line", ["", "kernel=rbf"])
def test_importance_and_error_do_not_depend_on_units(run, line):
    X, y = generate_rows()
    scales = np.array([1e-4, 1e5, 1])
    expected, actual = (run(f"{DEFAULT} {line}", X=Z, y=y) for Z in (X, X * scales + [0, 0, 2000]))
    assert actual["classifier"].error[0] == expected["classifier"].error[0]
    expected, actual = expected["coefficients"][:3], actual["coefficients"][:3]
    np.testing.assert_allclose(actual.importance, expected.importance, atol=1e-6)
    np.testing.assert_allclose(actual.weight * scales, expected.weight, rtol=1e-6)


@pytest.mark.parametrize("max_copied_entries", [0, 10**6])
@pytest.mark.parametrize("line", ["", "kernel=rbf"])
def test_test_rows_do_not_affect_the_model(run, monkeypatch, line, max_copied_entries):
    monkeypatch.setattr(training, "_MAX_COPIED_ENTRIES", max_copied_entries)
    X, y = generate_rows(200)
    X[::7, 0] = np.nan
    scores = []
    for out in ("first", "second"):
        pd.DataFrame(X, columns=[*"abc"]).assign(label=y).to_csv("rows.csv", index=False)
        test = run(f"{DEFAULT} dataset=file dataset.path=rows.csv {line}", out=out)["test_rows"].row
        scores.append(load_model(out).predict_proba(np.eye(4)).tolist())
        X[test], y[test] = 50 * X[test] + 1000, 1 - y[test]
    assert scores[0] == scores[1]


def test_predictions_for_a_second_file(cli):
    X, y = generate_rows()
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(label=np.where(y, "=yes", "no"))
    frame.to_csv("train.csv", index=False)
    frame[["c", "a", "b"]][:20].to_csv("new.csv", index=False)
    line = "dataset=file dataset.path=train.csv dataset.predict_path=new.csv out=o"
    assert cli(f"{DEFAULT} {line}")[0] == 0
    table, model = pd.read_parquet("o/predictions.parquet"), load_model()
    assert table[["row", "line"]].to_numpy().tolist() == [[i, i + 2] for i in range(20)]
    assert table.prediction.tolist() == model.predict(X[:20]).tolist()
    np.testing.assert_allclose(table.probability, model.predict_proba(X[:20]).max(axis=1))
    assert set(pd.read_csv("o/predictions.csv").prediction) == {"'=yes", "no"}
    frame[["a", "b", "c"]][20:25].to_csv("new.csv", index=False)
    assert cli(f"{DEFAULT} {line}")[0] == 0
    assert len(pd.read_parquet("o/predictions.parquet")) == 5


def test_renamed_labels_are_not_reused_from_the_cache(run):
    X, y = generate_rows(50)
    for labels in (["a", "b"], ["c", "d"]):
        run(DEFAULT, X=X, y=np.array(labels)[y], out="o")
        assert load_model().classes_.tolist() == labels


def test_wide_sparse_data_keeps_its_feature_numbers(run):
    X, y = generate_rows()
    columns = np.tile([5, 70_000, 900_000], len(y))
    wide = sparse.csr_array((X.ravel(), columns, 3 * np.arange(len(y) + 1)), (len(y), 10**6))
    actual = run(DEFAULT, X=wide, y=y, out="wide")["coefficients"]
    expected = run(DEFAULT, X=X, y=y, out="o")["coefficients"]
    assert load_model("wide").predict(wide).tolist() == load_model().predict(X).tolist()
    assert actual.feature[:3].tolist() == [5, 70_000, 900_000]
    np.testing.assert_allclose(actual.weight, expected.weight)


def test_class_weight_lowers_the_error_on_a_rare_class(run):
    X, _ = generate_rows(1500)
    y = np.where(X[:, 0] + np.random.default_rng(1).normal(size=1500) > 2, "rare", "common")
    errors = [
        run(f"{DEFAULT} check.classifier.class_weight={value}", X=X, y=y)["classifier"]
        for value in ("null", "balanced", "{rare:12}")
    ]
    assert (
        max(errors[1].balanced_error[0], errors[2].balanced_error[0])
        < 0.8 * errors[0].balanced_error[0]
    )
    with pytest.raises(ValueError, match="'other' is not a class"):
        run(f"{DEFAULT} check.classifier.class_weight={{other:2}}", X=X, y=y)


def test_copied_rows_with_random_labels_get_no_false_bound(run):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(200, 20)), (10, 1)), np.tile(rng.integers(0, 2, 200), 10)
    tables = run(f"{DEFAULT} kernel=rbf", X=X, y=y)
    row = tables["classifier"].iloc[0]
    assert set((tables["test_rows"].row % 200).value_counts()) == {10}
    assert (row.duplicate_rows, row.test_size) == (1800, 600)
    assert row.train_size == len(split.split_rows(np.arange(2000) % 200, seed=0).train) < 1400
    assert row.error_bound > 0.5
    assert row.cv_error > 0.35


def test_declared_groups_stay_on_one_side(run):
    X, y = generate_rows(300)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(patient=np.arange(300) % 30, label=y)
    frame.to_csv("rows.csv", index=False)
    tables = run(f"{DEFAULT} dataset=file dataset.path=rows.csv dataset.group=patient")
    assert frame.patient[tables["test_rows"].row].value_counts().tolist() == [10] * 9
    assert tables["classifier"].error_bound[0] >= stats.beta.ppf(0.95, 1, 9) - 1e-12


@pytest.mark.parametrize("copies", [1, 2, 3, 8])
def test_every_group_size_has_the_same_test_probability(copies):
    groups = np.repeat(np.arange(4000), copies)
    rows = split.split_rows(groups, seed=0)
    assert not set(groups[rows.train]) & set(groups[rows.test])
    assert not set(rows.train) & set(rows.unused)
    assert len(rows.representatives) == pytest.approx(1200, abs=60)


@pytest.mark.parametrize("source", ["distinct", "copied", "repeated", "grouped"])
def test_bound_fails_at_most_as_often_as_allowed(source):
    """The model memorizes labels by value, which is the worst case for repeated rows."""
    rng, value_count, trial_count, failures = np.random.default_rng(1), 5000, 400, 0
    frequencies = np.full(value_count, 1 / value_count)
    positive_rates = np.where(np.arange(value_count) % 10 < 1, 1.0, 0.0)
    if source == "repeated":  # one common value has noisy labels
        frequencies = np.r_[0.5, frequencies[1:] * 0.5 / frequencies[1:].sum()]
        positive_rates[0] = 0.45
    for seed in range(trial_count):
        values = rng.choice(value_count, 200, p=frequencies)
        y = rng.random(200) < positive_rates[values]
        if source in ("copied", "grouped"):
            values, y = np.repeat(values, 10), np.repeat(y, 10)
        rows = split.split_rows(values, seed, has_declared_groups=source == "grouped")
        votes = np.bincount(values[rows.train], 2 * y[rows.train] - 1, value_count)
        true_error = frequencies @ np.where(votes > 0, 1 - positive_rates, positive_rates)
        failures += split.compute_error_bound(rows, (votes[values] > 0) != y, 0.95) < true_error
    assert failures <= stats.binom.ppf(0.99, trial_count, 0.05)


@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        ([[1], [2], [3]], [0, 1, 1], "a test needs 10 distinct rows, and there are 3."),
        ([[1], [2]] * 20, [0, 1] * 20, "set check.classifier.independent_rows=true"),
        ([[1], [2]], [1, 1], "all rows have the same label"),
    ],
)
def test_tiny_data_gets_a_statement_and_no_error(run, capsys, X, y, expected):
    row = run(DEFAULT, X=X, y=y, summary=True, report=True)["classifier"].iloc[0]
    assert (row.test_size, np.isnan(row.error), np.isnan(row.error_bound)) == (0, True, True)
    assert expected in capsys.readouterr().out


def test_independent_rows_allows_a_test_on_few_distinct_rows(run):
    line = f"{DEFAULT} check.classifier.independent_rows=true"
    row = run(line, X=[[1], [2]] * 50, y=[0, 1] * 50)["classifier"].iloc[0]
    assert (row.test_size, row.error) == (30, 0)


def test_one_row_class_is_reported_and_is_no_suspect(run, capsys):
    X, y = generate_rows(100)
    y[17] = 2
    tables = run(DEFAULT, X=X, y=y, multiclass=True, summary=True)
    assert "one row cannot be both learned and tested: 2." in capsys.readouterr().out
    assert 17 not in tables["suspects"].row.tolist()


@pytest.mark.parametrize("line", ["", "kernel=rbf"])
@pytest.mark.parametrize("class_count", [2, 4])
def test_flipped_labels_are_the_suspects(run, line, class_count):
    X, y = datasets.make_blobs(400, centers=5 * np.eye(class_count), random_state=0)
    flipped = np.arange(0, 400, 20)
    y[flipped] = (y[flipped] + 1) % class_count
    table = run(f"{DEFAULT} {line}", X=X, y=y, multiclass=class_count > 2)["suspects"]
    assert table.row.isin(flipped).sum() >= max(18, len(table) - 2)
    assert table.shortfall.is_monotonic_decreasing
    likely = table.row[table.likely_mislabelled]
    assert len(likely) >= 15
    assert likely.isin(flipped).all()


def test_one_outlier_is_the_first_of_few_suspects(run):
    X, y = generate_rows(500, noise=0)
    row = np.flatnonzero(y)[3]
    X[row, 0] = -999
    suspects = run(DEFAULT, X=X, y=y)["suspects"]
    assert suspects.row[0] == row
    assert len(suspects) <= 0.02 * len(y)  # the others are near the boundary
    assert not suspects.likely_mislabelled[1:].any()


@pytest.mark.parametrize("cause", ["overlap", "curvature"])
def test_correct_labels_are_not_called_mislabelled(run, cause):
    X, y = generate_rows(1000, noise=2 * (cause == "overlap"))
    if cause == "curvature":  # a small positive cluster deep in the negative half-space
        X[:25], y[:25] = 0.1 * X[:25] + [-3, 3, 0], 1
    table = run(DEFAULT, X=X, y=y)["suspects"]
    assert len(table) > 10
    assert not table.likely_mislabelled.any()


def test_default_command_on_a_file_leads_with_the_classifier(cli):
    X, y = generate_rows(100)
    pd.DataFrame(X, columns=[*"abc"]).assign(sold=y).to_csv("shop.csv", index=False)
    status, out, _ = cli(
        "dataset=file dataset.path=shop.csv trials=3 report=true figures=svg out=o"
    )
    row = pd.read_parquet("o/classifier.parquet").iloc[0]
    in_short = out.partition("In short")[2].partition("\n\n")[0]
    assert status == 0
    assert "100 rows and 3 features, from a, b, c" in in_short
    assert f"gets {round(100 * row.error, 1):g}% of 30 test rows wrong" in in_short
    assert f"at most {np.ceil(1000 * row.error_bound) / 10:g}% of new rows" in in_short
    assert {"confusion", "scores", "importance"} <= {path.stem for path in Path("o").glob("*.svg")}
    assert load_model().classes_.tolist() == [0, 1]


def test_classifier_is_a_default_only_on_user_data(run):
    assert "classifier" in run(X=[[1], [2]], y=[0, 1])
    assert "classifier" not in run("checks=novikoff", X=[[1], [2]], y=[0, 1])
    assert "classifier" not in run("dataset=points trials=3")


def test_score_figure_keeps_outlying_errors_left_of_the_boundary():
    rows = pd.DataFrame({"label": [*"abc"] * 40, "score": [-50, *np.linspace(5, 6, 119)]})
    (ax,) = figures._draw_scores(rows, [*"abc"]).axes
    assert -10 < min(min(line.get_xdata(), default=0) for line in ax.lines) < 0


def test_equal_rows_do_not_merge_declared_groups(cli):
    """Half of the patients have x = 0 and a random label, so no model has an error below 25%."""
    rng = np.random.default_rng(0)
    x = np.r_[np.zeros(200), rng.normal(size=200)]
    y = np.where(x == 0, rng.integers(0, 2, 400), x > 0)
    pd.DataFrame({"x": x, "patient": np.arange(400), "label": y}).to_csv("a.csv", index=False)
    for seed in range(3):
        line = f"dataset=file dataset.path=a.csv dataset.group=patient seed={seed} out=o"
        assert "a row of another group: 199." in cli(f"{DEFAULT} {line}")[1]
        assert pd.read_csv("o/classifier.csv").error_bound[0] > 0.25


def test_in_place_fit_omits_classes_of_test_rows(run, monkeypatch):
    monkeypatch.setattr(training, "_MAX_COPIED_ENTRIES", 0)
    X, y = generate_rows(100)
    y[split.split_rows(np.arange(100), seed=0).test[0]] = 2
    run(DEFAULT, X=X, y=y, multiclass=True, out="o")
    assert load_model().classes_.tolist() == [0, 1]


def test_suspects_use_the_labels_of_y(run):
    X, y = generate_rows(200, noise=0)
    y[row := X[:, 0].argmax()] = 0
    first = run(DEFAULT, X=X, y=np.array(["cat", "dog"])[y])["suspects"].iloc[0]
    assert (first.row, first.label, first.prediction) == (row, "cat", "dog")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_neighbours_are_nearest_in_standardized_columns(convert):
    rng = np.random.default_rng(0)
    base = rng.standard_normal((700, 4))
    X = np.c_[base * [1e-200, 1, 1e3, 1e200], np.full(700, 0.1), np.zeros(700)]
    population, rows = Population((convert(X), X[:, 1] > 0), Settings()), np.arange(700)
    actual = suspects._find_neighbours(population, rows, rows, rng)
    expected = spatial.KDTree(base / base.std(axis=0)).query(base / base.std(axis=0), 11)[1]
    assert np.array_equal(np.sort(actual), np.sort(expected[:, 1:]))
