"""`KernelPerceptron`."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import cases
import fastptron
from estimator.test_estimator import EXPECTED_FAILURES
from fastptron import RBF, KernelPerceptron, Perceptron, reference

DIGITS, DIGIT = (array[:600] for array in load_digits(return_X_y=True))


@parametrize_with_checks(
    [KernelPerceptron(), KernelPerceptron("poly", weights="voted")],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("y", [DIGIT, DIGIT % 2], ids=["ten classes", "two"])
def test_the_last_weights_are_a_run_of_train_with_the_gamma_of_svc(y):
    model = KernelPerceptron(weights="last", threshold=0.5, max_iter=4, normalize=False).fit(
        DIGITS, y
    )
    assert model.kernel_.gamma == pytest.approx(1 / (64 * DIGITS.var()), rel=1e-12)
    options = {"order": "reshuffled", "threshold": 0.5, "max_passes": 4, "multiclass": y.max() > 1}
    run = fastptron.train(DIGITS, y, kernel=model.kernel_, **options)
    assert (model.mistakes_, model.support_.tolist()) == (run.mistakes, run.compression.tolist())
    values = rbf_kernel(DIGITS, model.support_vectors_, model.kernel_.gamma)
    expected = np.squeeze(values @ model.dual_coef_.T + model.intercept_)
    for result in run, model:
        np.testing.assert_allclose(result.decision_function(DIGITS), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("weights", ["averaged", "voted", "last"])
@pytest.mark.parametrize("y", [DIGIT, DIGIT % 2], ids=["ten classes", "two"])
def test_the_linear_kernel_gives_the_linear_estimator(weights, y):
    options = {
        "weights": weights,
        "threshold": 99,
        "normalize": False,
        "max_iter": 3,
        "class_weight": {0: 2, 1: 0.5},
    }
    sample_weight = np.arange(600) % 3
    dual = pickle.loads(
        pickle.dumps(KernelPerceptron("linear", **options).fit(DIGITS, y, sample_weight))
    )
    primal = Perceptron(multi_class="joint", **options).fit(DIGITS, y, sample_weight)
    expected = primal.decision_function(DIGITS)
    np.testing.assert_allclose(dual.decision_function(DIGITS), expected, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_votes_go_by_exact_signs_on_ties_and_far_rows(bias, classes):
    rng = np.random.default_rng(classes)
    X, y = rng.integers(-2, 3, (14, 2)) * [1, 30], np.arange(14) % classes
    options = {"threshold": 0, "max_iter": 2, "shuffle": False, "fit_intercept": bias}
    model = KernelPerceptron(gamma=1, weights="voted", **options).fit(X, y)
    planes = classes if classes > 2 else 1
    w, votes = reference.KernelWeights(X.tolist(), planes, RBF(1), bias), np.zeros((14, planes))
    z = (
        reference.make_joint_signs(w, y.tolist(), 3)
        if planes > 1
        else lambda i: [(0, 2 * int(y[i]) - 1)]
    )
    for row in [*range(14)] * model.n_iter_:
        if sum(sign * w.dot(k, row) for k, sign in z(row)) <= 0:
            for k, sign in z(row):
                w.add(k, sign, row)
        for query in range(14):
            scores = [w.dot(k, query) for k in range(planes)]
            votes[query, scores.index(max(scores))] += planes > 1 or (scores[0] > 0) - (
                scores[0] < 0
            )
    assert np.array_equal(model.decision_function(X), np.squeeze(votes) / (14 * model.n_iter_))


def test_the_result_is_independent_of_layout_and_n_jobs():
    X, y = make_moons(400, noise=0.3, random_state=0)
    expected = KernelPerceptron(n_jobs=1).fit(X, y)
    for layout in cases.LAYOUTS.values():
        model = KernelPerceptron(n_jobs=2, cache_size=0.1).fit(layout(X), y)
        assert model.kernel_ == expected.kernel_
        assert np.array_equal(model.dual_coef_, expected.dual_coef_)
        assert np.array_equal(model.predict(layout(X)), expected.predict(X))


def test_a_pickle_of_a_later_format_is_refused():
    state = KernelPerceptron().fit(DIGITS, DIGIT).__getstate__()
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        KernelPerceptron().__setstate__({**state, "_format": 3})


@pytest.mark.parametrize(
    "option", [{"kernel": "sigmoid"}, {"gamma": 0}, {"gamma": "wide"}, {"weights": "pocket"}]
)
def test_an_invalid_parameter_is_named_in_the_error(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        KernelPerceptron(**option).fit(DIGITS, DIGIT)


@pytest.mark.parametrize("estimator", [Perceptron, KernelPerceptron])
@pytest.mark.parametrize("X", [[[0], [1], [2], [10], [10.5], [11]], DIGITS[:60]], ids=["6", "60"])
def test_rows_of_weight_zero_change_no_default(estimator, X):
    y = np.arange(len(X)) >= len(X) * 2 // 3
    expected = estimator(shuffle=False).fit(X, y)
    more = np.r_[X, 3 * np.array(X), X], np.r_[y, y, ~y], np.arange(3 * len(X)) < len(X)
    model = estimator(shuffle=False).fit(*more)
    assert (model.threshold_, model.mistakes_) == (expected.threshold_, expected.mistakes_)
    assert np.array_equal(model.decision_function(X), expected.decision_function(X))


@pytest.mark.parametrize("weights", ["averaged", "voted"])
@pytest.mark.parametrize("gamma", [0.05, 3])
def test_an_outlier_changes_no_other_rows_prediction(weights, gamma):
    X, y = cases.generate_separable(np.random.default_rng(0), 400, 20, 0.1)
    corrupted = X.copy()
    corrupted[0, 0] = 99999999
    for rows in X, corrupted:
        model = KernelPerceptron(gamma=gamma, weights=weights).fit(rows[:200], y[:200])
        assert np.array_equal(model.predict(corrupted)[1:], model.predict(X)[1:])


def test_sample_weights_whose_products_underflow_are_still_exact():
    X, options = (
        [[1e-100], [-1e-100]],
        {"fit_intercept": False, "threshold": 0, "weights": "last", "normalize": False},
    )
    model = KernelPerceptron("linear", **options).fit(X, [1, 0], [1e-200] * 2)
    assert (model.mistakes_, model.predict(X).tolist()) == (1, [1, 0])


def test_max_iter_of_minus_one_is_the_default_as_in_svc():
    model, expected = (KernelPerceptron(max_iter=n).fit(DIGITS, DIGIT) for n in (-1, None))
    assert np.array_equal(model.dual_coef_, expected.dual_coef_)
