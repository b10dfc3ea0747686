"""`normalize=` in both estimators: the units of X do not matter."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import cases
import fastptron
from estimator.problems import compute_error, generate_table, get_planes, to_raw_units
from fastptron import KernelPerceptron, Perceptron

both_estimators = pytest.mark.parametrize("estimator", [Perceptron, KernelPerceptron])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@both_estimators
@pytest.mark.parametrize("seed", range(12))
def test_scaling_columns_by_powers_of_two_changes_no_prediction(estimator, seed):
    rng = np.random.default_rng(seed)
    row_count, class_count = rng.choice([12, 150, 1500]), rng.choice([2, 5])
    X, y, _ = generate_table(seed, 2 * row_count, rng.integers(3, 12), class_count)
    X[:, 0], X[:, 1] = X[:, 0] > 2, np.rint(X[:, 1]) + 2000
    y[:2] = 0, 1
    factors, layout = 2.0 ** rng.integers(-200, 200, X.shape[1]), cases.draw_layout(rng)
    options = {"fit_intercept": seed % 4 > 0}
    expected = estimator(**options).fit(X[:row_count], y[:row_count])
    model = estimator(**options).fit(layout(X[:row_count] * factors), y[:row_count])
    assert np.array_equal(model.predict(X * factors), expected.predict(X))
    np.testing.assert_allclose(
        model.predict_proba(X * factors), expected.predict_proba(X), atol=1e-6
    )


def add_outlier(X):
    X = X.copy()
    X[7, 2] = -999
    return X


@both_estimators
@pytest.mark.parametrize(
    "distort",
    [
        lambda X: X * 0.001,
        to_raw_units,
        lambda X: np.c_[X, np.full(len(X), 1000)],
        lambda X: np.c_[X[:, 1:], 1.7e9 + 1e6 * X[:, 0]],
        add_outlier,
    ],
    ids=["small", "raw units", "constant", "timestamp", "outlier"],
)
def test_scales_offsets_and_outliers_barely_change_the_error(estimator, distort):
    X, y, _ = generate_table(0, 3000)
    clean, distorted = (
        compute_error(estimator().fit(rows[:600], y[:600]), rows[600:], y[600:])
        for rows in (X, distort(X))
    )
    assert distorted == pytest.approx(clean, abs=0.005)
    assert clean < 0.12


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_raw_tables_get_the_error_of_standardized_logistic_regression(load):
    X, y = load(return_X_y=True)
    folds = RepeatedStratifiedKFold(n_repeats=4, random_state=0)
    error, baseline = (
        1 - cross_val_score(model, X, y, cv=folds).mean()
        for model in (Perceptron(), make_pipeline(StandardScaler(), LogisticRegression()))
    )
    assert error < 1.5 * baseline


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("bias", [True, False])
def test_a_normalized_fit_is_a_run_of_train_on_the_transformed_rows(class_count, bias):
    X, y, _ = generate_table(1, 200, class_count=class_count)
    X = to_raw_units(X)
    options = {"threshold": 0.5, "max_iter": 4, "multi_class": "joint", "fit_intercept": bias}
    model = Perceptron(weights="last", normalize=True, **options).fit(X, y)
    Z = model.normalization_.transform(X)
    options = {"order": "reshuffled", "threshold": 0.5, "max_passes": 4}
    run = fastptron.train(Z, y, bias=False, multiclass=class_count > 2, **options)
    assert model.mistakes_ == run.mistakes
    assert np.array_equal(
        model.coef_, np.atleast_2d(run.weights)[:, :8] / model.normalization_.scale
    )
    assert np.array_equal(model.predict(X), run.predict(Z))
    assert bias or not model.intercept_.any()


@pytest.mark.parametrize("rule", ["joint", "ovr"])
@pytest.mark.parametrize("padding", [0, 100_000])
def test_coef_and_intercept_are_in_the_units_of_x(rule, padding):
    X, y, _ = generate_table(2, 300, class_count=3)
    X = sparse.csr_array(np.c_[to_raw_units(X), np.full(300, 5.0)])
    X.resize(300, 9 + padding)
    model = Perceptron(multi_class=rule).fit(X, y)
    scores = model.decision_function(X)
    np.testing.assert_allclose(scores, X @ model.coef_.T + model.intercept_, atol=1e-8)
    assert not model.coef_[:, 8:].any()
    assert compute_error(model, X, y) < 0.2


@pytest.mark.parametrize(("class_count", "rule"), [(2, "auto"), (4, "ovr")])
def test_the_default_average_weights_each_vector_by_its_time(class_count, rule):
    X, y, _ = generate_table(1, 300, class_count=class_count)
    model = Perceptron(shuffle=False, max_iter=1, threshold=1, multi_class=rule).fit(X, y)
    weights, total = np.zeros(9), np.zeros(9)
    for time, (z, label) in enumerate(zip(model.normalization_.transform(X), y, strict=True)):
        z *= 1 if label == class_count - 1 else -1
        weights += z * (z @ weights <= 1)
        total += (2 * time + 1) * weights
    np.testing.assert_allclose(model.coef_[-1] * model.normalization_.scale, total[:8] / 300**2)


def test_classes_that_rare_indicators_determine_are_learned():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((3000, 30)) < 0.02, rng.standard_normal((3000, 6))]
    y = np.select([X[:, :3].any(axis=1), X[:, 3:9].any(axis=1)], [1, 2])
    assert compute_error(Perceptron().fit(X[:800], y[:800]), X[800:], y[800:]) < 0.01


def test_normalized_voters_are_those_of_the_transformed_rows():
    X, y, _ = generate_table(3, 120)
    X, options = to_raw_units(X), {"weights": "voted", "max_iter": 3}
    model = pickle.loads(pickle.dumps(Perceptron(normalize=True, **options).fit(X, y)))
    Z = model.normalization_.transform(X)
    expected = Perceptron(fit_intercept=False, **options).fit(Z, y).decision_function(Z)
    assert np.array_equal(model.decision_function(X), expected)


def test_initial_and_edited_weights_are_in_the_units_of_x():
    X, y, _ = generate_table(4, 400)
    X = to_raw_units(X)
    model = Perceptron().fit(X, y)
    options = {"coef_init": model.coef_, "intercept_init": model.intercept_}
    restarted = Perceptron(eta0=1e-30, max_iter=1).fit(X, y, **options)
    np.testing.assert_allclose(get_planes(restarted), get_planes(model), rtol=1e-9)
    expected = -get_planes(model)
    model.coef_, model.intercept_ = -model.coef_, -model.intercept_
    model.set_params(eta0=1e-30).partial_fit(X[:5], y[:5])
    np.testing.assert_allclose(get_planes(model), expected, rtol=1e-9)


def test_auto_depends_on_weights_and_gamma():
    X, y, _ = generate_table(5, 50)
    assert Perceptron().fit(X, y).normalization_.unit_rows
    assert not KernelPerceptron().fit(X, y).normalization_.unit_rows
    for model in (
        Perceptron(weights="last"),
        KernelPerceptron(gamma=1),
        KernelPerceptron(gamma="auto"),
    ):
        assert model.fit(X, y).normalization_ is None


@both_estimators
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_auto_leaves_long_unit_vectors_as_they_are(estimator, layout):
    X, y, _ = generate_table(6, 200, 120)
    X = layout(normalize(X * (X > 0.5)).astype(np.float32))
    model, expected = (estimator(normalize=value).fit(X, y) for value in ("auto", False))
    assert np.array_equal(model.decision_function(X), expected.decision_function(X))
    assert estimator(normalize=True).fit(X, y).normalization_ is not None


@both_estimators
@pytest.mark.parametrize("divisor", [1, np.float32(255)])
def test_auto_leaves_images_as_they_are(estimator, divisor):
    X, y, _ = generate_table(6, 200, 144)
    X = (X * 120).clip(0, 255).astype(np.uint8) / divisor
    assert estimator().fit(X, y).normalization_ is None
    assert estimator().fit(np.c_[X, np.arange(1900, 2100)], y).normalization_ is not None


def test_a_one_hot_column_beside_small_ones_is_not_taken_for_an_embedding():
    X, y, _ = generate_table(7, 600, 4)
    X = np.c_[X * 1e-4, np.eye(100)[np.arange(600) % 100]]
    assert compute_error(Perceptron().fit(X[:400], y[:400]), X[400:], y[400:]) < 0.2


def test_the_kernel_scores_follow_from_the_fitted_attributes():
    X, y = load_wine(return_X_y=True)
    model = KernelPerceptron().fit(X, y)
    assert np.array_equal(model.support_vectors_, X[model.support_])
    points = map(model.normalization_.transform, (X, model.support_vectors_))
    expected = rbf_kernel(*points, model.kernel_.gamma) @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-9)


@both_estimators
def test_nan_in_a_query_is_reported_with_its_row(estimator):
    X, y, _ = generate_table(8, 50)
    model = estimator().fit(X, y)
    X[31, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 31, column 4"):
        model.predict(X)
