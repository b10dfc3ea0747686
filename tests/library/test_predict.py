"""Predictions against exact scores, on inputs that defeat each floating-point filter."""

from fractions import Fraction

import numpy as np
import pytest

from fastptron import KernelPerceptron, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def create_model(weights, biases):
    class_count, d = weights.shape
    model = Perceptron(weights="last", max_iter=1).fit(np.eye(class_count, d), range(class_count))
    model.coef_, model.intercept_ = weights, biases
    return model


@pytest.mark.parametrize("scale", [1, 1e-42, 1e-25, 1e25, 1e60])
@pytest.mark.parametrize("gap", [0, 1e-15, 1e-8, 1e-3])
def test_near_ties_among_many_classes_are_exact(scale, gap, instruction_set):
    rng = np.random.default_rng(0)
    X, weights = scale * rng.standard_normal((300, 17)), rng.standard_normal((40, 17))
    # Classes 38 and 39 are within `gap` of classes 0 and 1.
    weights[38:] = weights[:2] + gap * rng.standard_normal((2, 17))
    expected = (X @ weights[:38].T).argmax(axis=1)
    for row in np.flatnonzero(expected < 2):
        terms = zip(X[row], weights[expected[row] + 38], weights[expected[row]], strict=True)
        difference = sum(Fraction(x) * (Fraction(a) - Fraction(b)) for x, a, b in terms)
        expected[row] += 38 * (difference > 0)
    model = create_model(weights, np.zeros(40))
    assert np.array_equal(model.predict(X), expected)
    scores = model.decision_function(X)
    assert np.array_equal(scores[range(300), expected], scores.max(axis=1))


def test_offset_that_cancels_in_float32_changes_no_prediction():
    rng = np.random.default_rng(1)
    X, weights = rng.integers(-9, 10, (5000, 20)), rng.integers(-9, 10, (30, 20))
    model = create_model(weights.astype(float), -1e9 * weights.sum(axis=1))
    assert np.array_equal(model.predict(X + 1e9), (X @ weights.T).argmax(axis=1))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_value_is_rejected_with_many_classes(value):
    X = np.ones((300, 20), np.float32)
    X[280, 3] = value
    with pytest.raises(ValueError, match="row 280"):
        create_model(np.eye(30, 20), np.arange(30.0)).predict(X)


@pytest.mark.parametrize("class_count", [2, 4])
def test_votes_on_a_distant_row_follow_the_nearest_support_vectors(class_count):
    """At x = 1e9 each kernel value dominates all smaller ones, so scores compare as tuples."""
    rng = np.random.default_rng(class_count)
    X, y = rng.integers(12, size=(60, 1)), rng.integers(class_count, size=60)
    options = {"weights": "voted", "fit_intercept": False, "max_iter": 3}
    model = KernelPerceptron(gamma=1, **options).fit(X, y)
    support, history, _ = model._voters.parts
    end = 60 * model.n_iter_
    coefficients, votes = np.zeros((class_count, 12)), np.zeros(class_count)
    for row, output, step, weight in zip(
        *history[:3], np.diff(np.r_[history.times.astype(int), end]), strict=True
    ):
        coefficients[output, 11 - support[row, 0]] += step
        scores = coefficients.tolist()
        if class_count == 2:
            votes[0] += weight * (int(scores[0] > scores[1]) - int(scores[0] < scores[1]))
        else:
            votes[scores.index(max(scores))] += weight
    expected = votes[0] if class_count == 2 else votes
    assert np.array_equal(model.decision_function([[1e9]])[0], expected / end)
