"""Margins with a kernel: known answers, an exact oracle, explicit features, and stopping."""

import itertools
import math
import pickle
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_iris, make_circles, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures

import fastptron
from fastptron import RBF, Polynomial, is_separable, margin
from geometry.exact_margin import dot, solve_linear_system

SQUARE, XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [-1, 1, 1, -1]
DIGITS, DIGIT = load_digits(return_X_y=True)


def is_converged(result):
    return (
        result.status == "separable" and 0 < result.lower <= result.upper <= result.lower * 1.000001
    )


def intervals_overlap(result, other):
    return max(result.lower, other.lower) <= min(result.upper, other.upper) * (1 + 1e-12)


def evaluate_kernel(kernel, a, b):
    """Return k(a, b) exactly, or for RBF to 80 digits."""
    a, b, gamma = [*map(Fraction, a)], [*map(Fraction, b)], Fraction(kernel.gamma)
    if isinstance(kernel, Polynomial):
        return (gamma * dot(a, b) + Fraction(kernel.coef0)) ** kernel.degree
    r = gamma * (dot(a, a) + dot(b, b) - 2 * dot(a, b))
    with localcontext() as context:
        context.prec = 80
        return Fraction((-Decimal(r.numerator) / r.denominator).exp()) if r < 200 else Fraction(0)


def compute_squared_margin(X, y, kernel, bias, slack):
    """Enumerate supports until one satisfies the KKT conditions."""
    rows = list(enumerate(zip(X.tolist(), y.tolist(), strict=True)))
    Q = [
        [
            s * t * (evaluate_kernel(kernel, a, b) + bias) + Fraction(slack) * (i == j)
            for j, (b, t) in rows
        ]
        for i, (a, s) in rows
    ]
    for size in range(1, len(Q) + 1):
        for support in itertools.combinations(range(len(Q)), size):
            try:
                a = solve_linear_system([[Q[i][j] for j in support] + [1] for i in support])
            except ZeroDivisionError:
                continue
            if min(a) > 0 and all(dot([row[j] for j in support], a) >= 1 for row in Q):
                return 1 / sum(a)
    return 0


def compute_features(X, degree):
    """Return φ(x) for the kernel (x·x' + 1)^degree."""
    monomials = PolynomialFeatures(degree).fit(X)
    powers = np.c_[monomials.powers_, degree - monomials.powers_.sum(axis=1)]
    counts = [math.factorial(degree) / math.prod(map(math.factorial, row)) for row in powers]
    return monomials.transform(X) * np.sqrt(counts)


@pytest.mark.parametrize(
    ("X", "options", "expected", "square"),
    [
        (SQUARE, {"kernel": Polynomial(2)}, math.sqrt(6 / 67), 10),
        (2 * SQUARE - 1, {"kernel": Polynomial(2), "bias": False}, math.sqrt(2), 9),
        (SQUARE, {"kernel": RBF(1), "bias": False}, (1 - 1 / math.e) / 2, 1),
        (SQUARE, {"kernel": Polynomial(1, coef0=0), "slack": 1}, 1 / 2, 4),
    ],
)
def test_xor(X, options, expected, square):
    result = pickle.loads(pickle.dumps(margin(X, XOR, **options)))
    assert result.lower <= expected <= result.upper <= result.lower * (1 + 1e-9)
    assert result.weights is None
    assert result.radius**2 == pytest.approx(square, rel=1e-14)
    assert result.bound(3) == pytest.approx((square + 6) / expected**2)
    if not result.slack:
        assert (result.decision_function(X) * XOR).min() == pytest.approx(expected)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, np.asfortranarray, np.uint8])
@pytest.mark.parametrize("cache_size", [32, 1024])
def test_digits(convert, cache_size):
    result = margin(convert(DIGITS), DIGIT == 8, kernel=Polynomial(2), cache_size=cache_size)
    assert is_converged(result)
    assert result.lower == pytest.approx(82.78334, abs=1e-5)
    assert np.array_equal(result.predict(DIGITS), DIGIT == 8)


def test_banknote(data_dir):
    table = np.loadtxt(data_dir / "data_banknote_authentication.txt", delimiter=",")
    result = margin(table[:, :4], table[:, 4], kernel=RBF(1 / 8))
    assert is_converged(result)
    assert result.lower == pytest.approx(0.1247388, abs=1e-7)


@pytest.mark.parametrize("seed", range(150))
def test_the_interval_contains_the_exact_margin(seed):
    rng = np.random.default_rng(seed)
    n, d, bias = rng.integers(1, 7), rng.integers(1, 3), bool(rng.integers(2))
    X = rng.integers(-2, 3, (n, d)) if seed % 3 else rng.standard_normal((n, d))
    X = X * [1, 1, 1, 30, 0.02][seed % 5] + [0, 0, 0, 40][rng.integers(4)]
    y, slack = rng.choice([-1, 1], n), rng.choice([0, 0, 0, 1e-9, 0.5])
    polynomial = Polynomial(int(rng.integers(1, 4)), 0.3, int(rng.integers(2)))
    options = {"kernel": polynomial if seed % 2 else RBF(0.3), "bias": bias}
    square = compute_squared_margin(X, y, **options, slack=slack)
    padded = sp.hstack([sp.csr_array(X), sp.csr_array((n, 99), dtype=X.dtype)], format="csr")
    for rows in X, padded:
        result = margin(rows, y, slack=slack, **options)
        assert Fraction(result.lower) ** 2 <= square <= Fraction(result.upper) ** 2
        assert result.status == ("separable" if square else "inseparable")
        assert is_converged(result) or square < 1e-20 * result.radius**2 or not square
        assert result.coefficients.sum() == pytest.approx(1)
        assert slack or is_separable(rows, y, **options) == bool(square)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("noise", [0.05, 0.15, 0.3])
@pytest.mark.parametrize("slack", [0, 0.5])
def test_a_polynomial_has_the_margin_of_its_features(degree, noise, slack):
    X, y = make_moons(900, noise=noise, random_state=degree)
    result = margin(X, y, kernel=Polynomial(degree), slack=slack)
    linear = margin(compute_features(X, degree), y, slack=slack)
    assert result.status == linear.status
    assert intervals_overlap(result, linear)
    assert result.radius == pytest.approx(linear.radius)
    if slack:
        assert result.shortfalls == pytest.approx(linear.shortfalls, abs=1e-4)
        scores = linear.decision_function(compute_features(X, degree))
        assert result.decision_function(X) == pytest.approx(scores, abs=1e-4)
    if result.status == "inseparable":
        assert not is_separable(compute_features(X, degree)[result.support], y[result.support])
    else:
        assert is_converged(result)


@pytest.mark.parametrize("kind", ["plain", "grid", "constant column", "offset", "mixed scales"])
def test_random_labels_are_inseparable(kind):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((600, 5)), rng.integers(2, size=600)
    X = {
        "plain": X,
        "grid": np.unique((3 * X).round(), axis=0),
        "constant column": np.c_[X, np.full(600, 0.3)],
        "offset": X + 1000,
        "mixed scales": X * [1e3, 10, 1, 0.1, 0.01],
    }[kind]
    assert not is_separable(X, y[: len(X)], kernel=Polynomial(2))


@pytest.mark.parametrize(("slack", "cache_size"), [(0, 1024), (0.1, 1024), (2, 32)])
def test_large_support_is_certified_on_any_thread_count(slack, cache_size):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((2500, 14))
    y = np.where(X[:, 0] * X[:, 1] + rng.standard_normal(2500) / 2 > 0, 1, -1)
    options = {"kernel": RBF(0.1), "slack": slack, "cache_size": cache_size}
    result, repeated = (margin(X, y, threads=threads, **options) for threads in (1, 3))
    assert (result.lower, result.upper) == (repeated.lower, repeated.upper)
    assert is_converged(result)
    assert len(result.support) > 1000
    coefficients = np.zeros(len(X))
    coefficients[result.support] = result.coefficients
    scores = y * ((rbf_kernel(X, gamma=0.1) + 1) @ (coefficients * y)) + slack * coefficients
    norm = math.sqrt(coefficients @ scores)
    assert norm <= result.upper
    assert scores.min() / norm >= result.lower


@pytest.mark.parametrize("kernel", [RBF(0.5), Polynomial(2)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_merged_copies_give_the_result_of_unmerged_rows(kernel, convert):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((30, 2))[rng.integers(30, size=200)]
    y = X[:, 0] + rng.standard_normal(200) / 2 > 0
    result = margin(convert(X), y, kernel=kernel, slack=0.3)
    # A column of distinct, negligible values prevents merging.
    unmerged = np.c_[X, np.arange(200) * 1e-30]
    expected = margin(unmerged, y, kernel=kernel, slack=0.3)
    assert is_converged(result)
    assert intervals_overlap(result, expected)
    assert result.radius == pytest.approx(expected.radius)
    assert np.array_equal(result.support, expected.support)
    assert result.shortfalls == pytest.approx(expected.shortfalls, abs=1e-6)
    assert result.decision_function(X) == pytest.approx(expected.decision_function(unmerged))


@pytest.mark.parametrize("normalize", [False, True])
def test_score_intervals_contain_the_exact_scores(normalize):
    """Two distant clusters make the rounded distances inaccurate, whatever the center."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((24, 2)) + 1e5 * (np.arange(24)[:, None] > 17), np.arange(24) % 2
    result = margin(X, y, kernel=RBF(0.5), slack=1, normalize=normalize)
    rows, expansion = result.normalization.transform(X) if normalize else X, result.expansion
    terms = list(zip(expansion.X.tolist(), map(Fraction, expansion.coefficients), strict=True))
    scores, bounds = result._bound_kernel_scores(X, None)
    for x, score, bound in zip(rows.tolist(), scores, bounds, strict=True):
        exact = sum(c * (evaluate_kernel(expansion.kernel, x, other) + 1) for other, c in terms)
        assert 0 < abs(exact - Fraction(score)) <= bound < 0.01


def test_copies_divide_the_slack():
    result = margin(np.tile(SQUARE, (5000, 1)), XOR * 5000, kernel=RBF(1), bias=False, slack=3)
    expected = math.sqrt((1 - 1 / math.e) ** 2 + 3 / 5000) / 2
    assert result.lower <= expected <= result.upper <= result.lower * (1 + 1e-12)
    assert result.coefficients == pytest.approx(np.full(20_000, 1 / 20_000))


@pytest.mark.parametrize("degree", [1, 2])
def test_infeasibility_among_copies_names_the_original_rows(degree):
    X, y = np.repeat([[0], [1], [2], [3]], 3, axis=0), np.repeat([0, 1, 0, 1], 3)
    result = margin(X, y, kernel=Polynomial(degree))
    signed = compute_features(X, degree) * (2 * y - 1)[:, None]
    assert result.status == "inseparable"
    assert result.coefficients @ signed[result.support] == pytest.approx(0, abs=1e-12)


def test_rbf_rows_are_separable_with_any_margin():
    for gap, representable in (1e-3, True), (1e-7, True), (1e-200, False):
        X, y = np.array([[0], [gap], [1]]), [0, 1, 0]
        result = margin(X, y, kernel=RBF(1))
        assert (result.status, result.representable) == ("separable", representable)
        assert is_separable(X, y, kernel=RBF(1))
        assert is_converged(result) == representable
    assert result.mistake_bound == math.inf
    assert result.upper < 1e-10
    with pytest.raises(ValueError, match="representable=False"):
        result.predict(X)


def test_integers_above_float64_precision_stay_distinct():
    X = 2**62 + np.array([[0], [1], [2]])
    shifted, centered = (margin(rows, [0, 1, 0], kernel=RBF(1)) for rows in (X, X - X[0]))
    assert is_converged(shifted)
    assert intervals_overlap(shifted, centered)


@pytest.mark.parametrize("kernel", [RBF(0.001), Polynomial(3)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_row_with_two_labels_is_the_infeasibility_certificate(kernel, convert):
    X, y = convert(np.r_[DIGITS, -0.0 + DIGITS[[5]]]), np.r_[DIGIT, 7]
    result = margin(X, y == 5, kernel=kernel)
    assert (result.status, result.upper, result.support.tolist()) == ("inseparable", 0, [5, 1797])
    assert is_separable(X, y == 3, kernel=kernel)
    assert not is_separable(X, y, kernel=kernel, multiclass=True)


@pytest.mark.parametrize("order", ["cyclic", "most_violated", "adversarial"])
@pytest.mark.parametrize(
    ("kernel", "classes", "status"),
    [
        (Polynomial(2), 2, "inseparable"),
        (Polynomial(3), 3, "inseparable"),
        (RBF(1), 2, "undecided"),
    ],
)
def test_default_run_reports_why_it_cannot_converge(order, kernel, classes, status):
    rng = np.random.default_rng(0)
    X, y = rng.random((120, 2)), rng.integers(classes, size=120)
    with pytest.warns(fastptron.StoppedWarning, match=status):
        run = fastptron.train(X, y, kernel=kernel, multiclass=classes > 2, order=order)
    assert run.status == status
    assert run.mistakes < 10_000


def test_rows_that_nearly_coincide_end_a_default_run():
    with pytest.warns(fastptron.StoppedWarning, match="too small for training"):
        run = fastptron.train([[0], [3e-7], [1]], [1, 0, 1], kernel=RBF(1))
    assert run.mistakes < 10_000


def test_default_run_ends_early_if_the_mistake_bound_is_far_above_its_limit():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 3))
    y = X[:, 0] + rng.standard_normal(1000) / 5 > 0
    assert 1e10 < margin(X, y, kernel=RBF(1 / 3)).mistake_bound < 1e12
    with pytest.warns(fastptron.StoppedWarning, match="too small for training"):
        run = fastptron.train(X, y, kernel=RBF(1 / 3))
    assert run.status == "undecided"
    assert run.mistakes < 1_300_000


@pytest.mark.parametrize("slack", [1e-12, 1e300])
def test_an_extreme_slack_separates_a_row_from_itself(slack):
    result = margin([[1], [1]], [0, 1], kernel=RBF(1), slack=slack)
    assert is_converged(result)
    assert result.lower == pytest.approx(math.sqrt(slack / 2), rel=1e-6)


@pytest.mark.parametrize("slack", [0, 1])
def test_adversary_stays_within_the_mistake_bound(slack):
    X, y = make_circles(200, noise=0.05, factor=0.6, random_state=0)
    options = {"kernel": RBF(2), "slack": slack}
    result = margin(X, y, **options)
    run = fastptron.train(X, y, order="adversarial", **options)
    assert run.status == "converged"
    assert run.mistakes <= result.mistake_bound
    repeated = fastptron.train(X, y, order=fastptron.adversary(X, y, result), **options)
    assert repeated.mistakes == run.mistakes


@pytest.mark.parametrize("slack", [0, 2])
@pytest.mark.parametrize("multiclass", [False, True])
def test_the_ladder_has_the_bounds_of_the_features(multiclass, slack):
    X, y = load_iris(return_X_y=True)
    X, y = (X - X.mean(axis=0))[::2], (y if multiclass else y == 1)[::2]
    options = {"size": 20, "trials": 4, "multiclass": multiclass, "slack": slack}
    result = fastptron.ladder(X, y, kernel=Polynomial(2), **options)
    linear = fastptron.ladder(compute_features(X, 2), y, **options)
    assert result.bound_lower == pytest.approx(linear.bound_lower, rel=1e-5)
    assert result.bound_upper == pytest.approx(linear.bound_upper, rel=1e-5)


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="kernel or multiclass"):
        margin(SQUARE, XOR, kernel=RBF(1), multiclass=True)
    with pytest.raises(ValueError, match="cache_size"):
        margin(SQUARE, XOR, kernel=RBF(1), cache_size=-1)
    with pytest.raises(OverflowError, match="overflows"):
        margin(1e9 * SQUARE, XOR, kernel=Polynomial(60))


@pytest.mark.parametrize("call", [margin, is_separable])
def test_an_exception_from_progress_stops_the_call(call):
    def interrupt(done, total):
        raise KeyboardInterrupt

    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20_000, 50)), rng.integers(2, size=20_000)
    with pytest.raises(KeyboardInterrupt):
        call(X, y, kernel=Polynomial(3), progress=interrupt)
