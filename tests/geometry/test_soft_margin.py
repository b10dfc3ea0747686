"""The soft margin: known answers, an exact oracle, and each path of its solver."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import cases
import fastptron
from geometry.exact_margin import compute_squared_soft_margin, dot, to_signed_rows
from geometry.inputs import draw_edge_case, generate_documents, run_seeded_cases
from geometry.proofs import assert_bounds_contain, relative_gap, to_exact_square

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]


def assert_vectors_prove(result, X, y):
    """Recompute both bounds from the vectors, in float64."""
    assert result.status == "separable"
    assert 0 <= relative_gap(result) <= 1e-6
    sign = np.where(np.asarray(y) > 0, 1.0, -1.0)
    w, b = result.weights / result.lower, result.bias / result.lower
    residuals = np.maximum(0, 1 - sign * (X @ w + b))
    assert (w @ w + b * b + residuals @ residuals / result.slack) ** -0.5 >= result.lower * (
        1 - 1e-9
    )
    assert result.shortfalls == pytest.approx(residuals, abs=1e-4)
    signed = result.coefficients * sign[result.support]
    point = np.r_[X[result.support].T @ signed, signed.sum(), result.slack**0.5 * signed]
    assert np.linalg.norm(point) <= result.upper * (1 + 1e-7)


@pytest.mark.parametrize(
    ("X", "y", "squared_radius", "squared"),
    [
        (*XOR, 4, Fraction(1, 4)),
        ([[0], [1], [2]], [1, -1, 1], 6, Fraction(15, 41)),
        ([[1], [1]], [1, -1], 3, Fraction(1, 2)),
    ],
)
def test_small_sets(X, y, squared_radius, squared):
    result = fastptron.margin(X, y, slack=1)
    assert_bounds_contain(result, squared)
    assert_vectors_prove(result, np.array(X), y)
    assert relative_gap(result) < 1e-12
    assert 1 <= to_exact_square(result.radius) / squared_radius < 1 + 1e-13
    assert 1 <= Fraction(result.bound(3)) * squared / (squared_radius + 6) < 1 + 1e-12


def test_public_data(data_dir):
    banknotes = np.loadtxt(data_dir / "data_banknote_authentication.txt", delimiter=",")
    sonar = pd.read_csv(data_dir / "sonar.csv", header=None)
    images, digit = datasets.load_digits(return_X_y=True)
    for X, y, slack, expected in [
        (banknotes[:, :-1], banknotes[:, -1], 512, 1.3437935352),
        (*datasets.load_svmlight_file(data_dir / "heart_scale"), 16, 0.35302058199),
        (images, digit == 8, 4096, 3.6583182735),
        (sonar.iloc[:, :-1].to_numpy(), sonar[60] == "M", 1, 0.093515249009),
    ]:
        result = fastptron.margin(X, y, slack=slack)
        assert_vectors_prove(result, X, y)
        assert result.lower == pytest.approx(expected, rel=1e-10)


def test_edge_case_values_and_slacks_against_the_oracle():
    def check_case(rng):
        (X, y), bias = draw_edge_case(rng, 6, 3), bool(rng.integers(2))
        squared_radius = max(dot(z, z) for z in to_signed_rows(X, y, bias))
        relative_slack = float(min(max(squared_radius, 1e-250), 1e250)) * 10.0 ** rng.integers(
            -30, 6
        )
        slack = relative_slack if rng.integers(4) else 10.0 ** rng.integers(-323, 309)
        result = fastptron.margin(cases.draw_layout(rng)(X), y, bias=bias, slack=slack)
        squared = compute_squared_soft_margin(X, y, slack, bias)
        assert_bounds_contain(result, squared)
        assert squared_radius + Fraction(slack) <= to_exact_square(result.radius)
        assert result.mistake_bound >= (squared_radius + Fraction(slack)) / squared
        if squared * 10**20 > squared_radius < 1e300:
            assert relative_gap(result) <= 1e-6

    run_seeded_cases(600, check_case)


@pytest.mark.parametrize("slack", [5e-324, 1e-300, 1e-40, 1e-16, 1e-8, 1e20, 1e300, 1.7e308])
def test_any_slack_converges(slack):
    for X, y in XOR, (XOR[0], [-1, -1, -1, 1]), ([[0], [1], [2], [0.3]], [1, -1, 1, -1]):
        result = fastptron.margin(X, y, slack=slack)
        assert_bounds_contain(result, compute_squared_soft_margin(X, y, slack))
        assert relative_gap(result) <= 1e-6


def generate_noisy(n, d, transform=lambda X: X, flipped=0.1):
    rng = np.random.default_rng(n + d)
    X, y = cases.generate_separable(rng, n, d, 0.05)
    return transform(X), np.where(rng.random(n) < flipped, -y, y)


SHAPES = {
    "tall": lambda: generate_noisy(120_000, 6),
    "tall, separable": lambda: generate_noisy(30_000, 12, flipped=0),
    "many features": lambda: generate_noisy(3000, 220),
    "Fortran float32": lambda: generate_noisy(
        20_000, 30, lambda X: np.asfortranarray(X, np.float32)
    ),
    "badly scaled columns": lambda: generate_noisy(
        9000, 40, lambda X: (X + 30) * np.logspace(-4, 4, 40)
    ),
    "repeated columns": lambda: generate_noisy(9000, 20, lambda X: np.c_[X, X, np.ones(len(X))]),
    "square": lambda: generate_noisy(250, 250),
    "long rows with an offset": lambda: generate_noisy(1000, 300, lambda X: X / 3 + 0.5, 0.01),
    "wide": lambda: generate_noisy(70, 6000),
    "text": lambda: generate_documents(3000, 500),
    "wide text, unit rows": lambda: (
        normalize(generate_documents(9000, 9000)[0]),
        generate_documents(9000, 9000)[1],
    ),
    "rare columns": lambda: generate_noisy(60_000, 9, lambda X: np.c_[X, X[:, :6] > 3.5]),
    "wide text": lambda: generate_documents(1500, 200_000),
}


@pytest.mark.parametrize("slack", [1e-9, 1e-3, 1, 1e5])
@pytest.mark.parametrize("name", SHAPES)
def test_each_shape(name, slack):
    X, y = SHAPES[name]()
    assert_vectors_prove(fastptron.margin(X, y, slack=slack), X.astype(float), y)


@pytest.mark.parametrize("flipped", [0, 0.1])
@pytest.mark.parametrize("slack", [1e-200, 1e-24, 1e-14])
def test_a_tiny_slack_on_many_rows(slack, flipped):
    X, y = generate_noisy(8000, 15, flipped=flipped)
    result = fastptron.margin(X, y, slack=slack)
    assert 0 <= relative_gap(result) <= 1e-6
    larger_slack = fastptron.margin(X, y, slack=1e-12)
    limit = larger_slack.lower * (slack / 1e-12) ** 0.5 if flipped else fastptron.margin(X, y).lower
    assert result.lower == pytest.approx(limit, rel=1e-6, abs=0)


def test_weights_equal_the_squared_hinge_svm():
    X, y = generate_noisy(500, 8)
    result = fastptron.margin(X, y, slack=2)
    peer = LinearSVC(C=1 / 4, tol=1e-12).fit(X, y)
    assert result.weights / result.lower == pytest.approx(peer.coef_[0], abs=1e-7)
    assert result.bias / result.lower == pytest.approx(peer.intercept_[0], abs=1e-7)
    assert np.array_equal(result.predict(X), peer.predict(X))


def test_flipped_labels_have_the_largest_shortfalls():
    """On digits that are nearly separable from the others, which 8 is not."""
    X, digit = datasets.load_digits(return_X_y=True)
    for label in 0, 2, 5, 7:
        y, flipped = digit == label, np.random.default_rng(label).choice(len(X), 36, replace=False)
        y[flipped] = ~y[flipped]
        worst = np.argsort(-fastptron.margin(X, y, slack="auto").shortfalls)[:36]
        assert len(set(worst) & set(flipped)) >= 32


@pytest.mark.parametrize("data", [lambda: generate_noisy(200_000, 9), SHAPES["many features"]])
def test_result_is_independent_of_threads(data):
    X, y = data()
    one, five = (fastptron.margin(X, y, slack=1, threads=threads) for threads in (1, 5))
    assert pickle.dumps(one) == pickle.dumps(five)


@pytest.mark.parametrize("layout", ["fortran", "strided", "csr", "csr64 unsorted"])
def test_layouts_agree_to_the_last_bit(layout):
    X, y = generate_noisy(2000, 12)
    one, other = (fastptron.margin(data, y, slack=1) for data in (X, cases.LAYOUTS[layout](X)))
    assert pickle.dumps(one) == pickle.dumps(other)


def test_an_exception_from_progress_stops_the_call():
    def raise_interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fastptron.margin(*generate_documents(30_000, 15_000), slack=1e-7, progress=raise_interrupt)


def test_slack_field_and_validation():
    assert fastptron.margin(*XOR, slack="auto").slack == 4
    assert (fastptron.margin(*XOR).slack, fastptron.margin(*XOR).shortfalls) == (0, None)
    for bad in -1, math.nan, math.inf, "some":
        with pytest.raises(ValueError, match="slack"):
            fastptron.margin(*XOR, slack=bad)
