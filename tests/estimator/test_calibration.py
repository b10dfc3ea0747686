"""`predict_proba`, and the ranking of rare classes."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import cases
from estimator.problems import generate_table, get_planes, to_raw_units
from fastptron import KernelPerceptron, Perceptron
from fastptron._calibration import compute_auc

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("class_count", [2, 5])
@pytest.mark.parametrize(("estimator", "limit"), [(Perceptron, 1.06), (KernelPerceptron, 1.25)])
def test_the_log_loss_is_near_that_of_the_true_probabilities(estimator, limit, class_count):
    X, y, truth = generate_table(0, 5000, 5, class_count, signal=3)
    X = to_raw_units(X)
    model = estimator().fit(X[:2000], y[:2000])
    loss = log_loss(y[2000:], model.predict_proba(X[2000:]))
    assert loss < limit * log_loss(y[2000:], truth[2000:])


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        Perceptron(),
        Perceptron(weights="last"),
        Perceptron(weights="voted"),
        KernelPerceptron(gamma=1),
    ],
    ids=str,
)
def test_the_most_probable_class_is_the_predicted_one_even_on_ties(model, class_count):
    rng = np.random.default_rng(class_count)
    X, y = rng.integers(-1, 2, (40, 3)), np.arange(40) % class_count
    model.set_params(fit_intercept=False, max_iter=3).fit(X, y)
    queries = np.r_[X, X * 1e-200, X * 1e6, np.zeros((1, 3))]
    probabilities = model.predict_proba(queries)
    assert np.array_equal(probabilities.argmax(axis=1), model.predict(queries))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-12)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(queries)), probabilities)


def test_separable_rows_are_not_predicted_with_certainty():
    probabilities = Perceptron().fit([[0], [1], [5], [6]], list("aabb")).predict_proba([[0], [6]])
    assert np.all((np.diag(probabilities) > 0.6) & (np.diag(probabilities) < 0.95))


def test_sample_weights_enter_the_probabilities():
    X, y, _ = generate_table(1, 4000, 3, signal=2)
    model = Perceptron().fit(X, y, np.where(y == 1, 2.0, 1.0))
    expected = LogisticRegression().fit(X, y, np.where(y == 1, 2.0, 1.0)).predict_proba(X)
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.04


def test_a_pickle_keeps_the_probabilities_and_no_training_row():
    X, y, _ = generate_table(2, 3000)
    model = Perceptron().fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < 3000
    assert np.array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))


def test_the_calibration_does_not_read_x_after_the_fit():
    X, y, _ = generate_table(3, 100)
    expected = Perceptron().fit(X, y).predict_proba(X)
    model = Perceptron().fit(overwritten := X.copy(), y)
    overwritten[:] = 0
    assert np.array_equal(model.predict_proba(X), expected)


def test_a_model_without_a_calibration_says_so():
    model = Perceptron()
    model.coef_, model.intercept_, model.classes_ = [[1.0]], [0.0], np.array([0, 1])
    with pytest.raises(ValueError, match="no calibration"):
        model.predict_proba([[1]])


def generate_rare_class(row_count, class_count):
    """About 2% of the rows are in the last class, which overlaps the others. Columns are skewed."""
    rng = np.random.default_rng(class_count)
    X = np.c_[rng.exponential(size=(row_count, 4)), rng.random((row_count, 4)) < 0.2]
    y = (X[:, 3] + rng.standard_normal(row_count) > 1) * (class_count - 2)
    logits = X @ [0.4, -0.5, 0.2, 0, 0.8, -0.5, 0, 0] - 4.3
    return X, np.where(logits + rng.logistic(size=row_count) > 0, class_count - 1, y)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("row_count", [8000, 40_000])
def test_a_rare_overlapping_class_is_ranked_as_by_logistic_regression(row_count, class_count):
    X, y = generate_rare_class(row_count + 30_000, class_count)
    train, test = slice(row_count), slice(row_count, None)
    model, baseline = (
        model.fit(X[train], y[train]) for model in (Perceptron(), LogisticRegression())
    )
    actual, expected = model.predict_proba(X[test]), baseline.predict_proba(X[test])
    is_rare = y[test] == class_count - 1
    assert roc_auc_score(is_rare, actual[:, -1]) > roc_auc_score(is_rare, expected[:, -1]) - 0.02
    assert log_loss(y[test], actual) < 1.05 * log_loss(y[test], expected)
    assert model.score(X[test], y[test]) > baseline.score(X[test], y[test]) - 0.005
    for name in "fortran", "csr":
        other = Perceptron().fit(cases.LAYOUTS[name](X[train]), y[train])
        assert np.array_equal(get_planes(other), get_planes(model))


@pytest.mark.parametrize("estimator", [Perceptron, KernelPerceptron])
def test_memorized_random_labels_give_uncertain_probabilities(estimator):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1120, 200)), rng.integers(2, size=1120)
    model = estimator().fit(X[:120], y[:120])
    assert model.score(X[:120], y[:120]) > 0.95
    assert log_loss(y[120:], model.predict_proba(X[120:])) < 1.1 * np.log(2)


def test_parameters_set_after_the_fit_do_not_change_the_probabilities():
    X, y, _ = generate_table(4, 200, 5, 3)
    model = Perceptron().fit(X, y).set_params(max_iter=1, normalize=False)
    assert np.array_equal(model.predict_proba(X), Perceptron().fit(X, y).predict_proba(X))


def test_the_auc_of_rare_classes_is_their_mean_by_row():
    rng = np.random.default_rng(1)
    scores, y = rng.standard_normal((300, 4)), rng.choice(4, 300, p=[0.5, 0.3, 0.15, 0.05])
    aucs = [
        roc_auc_score(y == k, scores[:, k] - np.delete(scores, k, 1).max(axis=1)) for k in (2, 3)
    ]
    expected = np.average(aucs, weights=np.bincount(y)[2:])
    assert compute_auc(scores, y, np.arange(4) >= 2) == pytest.approx(expected)
