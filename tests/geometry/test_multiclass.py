"""The hard margin, the soft margin and separation with many classes."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import datasets

import cases
import fastptron
from geometry.exact_margin import compute_squared_hull_distance, dot, to_lifted_rows
from geometry.inputs import draw_edge_case, run_seeded_cases
from geometry.proofs import relative_gap, to_exact_square


def assert_vectors_prove(result, X, y):
    """For classes numbered from 0."""
    sums = np.zeros((len(y), len(result.classes)))
    np.add.at(sums, (result.support, y[result.support]), result.coefficients)
    np.add.at(sums, (result.support, result.rivals), -result.coefficients)
    norm = np.linalg.norm(np.r_[X.T @ sums, [sums.sum(axis=0)]])
    assert (result.rivals != y[result.support]).all()
    assert norm <= result.upper * (1 + 1e-9) + 1e-10 * result.radius
    if result.status == "separable":
        scores = X @ result.weights.T + result.bias
        gaps = scores[np.arange(len(y)), y, None] - scores
        assert np.partition(gaps, 1)[:, 1].min() >= result.lower * (1 - 1e-9)
        assert relative_gap(result) < 1e-9


def test_three_points():
    result = fastptron.margin([[-1], [0], [1]], ["a", "b", "c"], multiclass=True)
    assert to_exact_square(result.lower) <= Fraction(3, 26) <= to_exact_square(result.upper)
    assert (result.radius, result.mistake_bound) == pytest.approx((2, 104 / 3))
    assert (result.weights.shape, result.bias.shape) == ((3, 1), (3,))
    assert (result.support.tolist(), result.rivals.tolist()) == ([0, 1, 1, 2], list("bacb"))


def test_digits_are_jointly_separable():
    X, y = datasets.load_digits(return_X_y=True)
    assert fastptron.is_separable(X, y, multiclass=True)
    result = fastptron.margin(X, y, multiclass=True)
    assert result.lower == pytest.approx(0.7366853283, rel=1e-9)
    assert_vectors_prove(result, X, y)


def draw_small_case(rng):
    X, _ = draw_edge_case(rng, 6, 2)
    X = X if len(X) > 1 else np.r_[X, X]
    return X, [0, 1, *rng.integers(3, size=len(X) - 2).tolist()], bool(rng.integers(2))


def test_edge_case_values_against_the_oracle():
    def check_case(rng):
        X, y, bias = draw_small_case(rng)
        rows, stored = list(to_lifted_rows(X, y, bias).values()), cases.draw_layout(rng)(X)
        squared = compute_squared_hull_distance(rows)
        result = fastptron.margin(stored, y, bias=bias, multiclass=True)
        assert result.status == ("separable" if squared else "inseparable")
        assert to_exact_square(result.lower) <= squared <= to_exact_square(result.upper)
        assert max(dot(z, z) for z in rows) <= to_exact_square(result.radius)
        assert fastptron.is_separable(stored, y, bias=bias, multiclass=True) is (squared > 0)

    run_seeded_cases(250, check_case)


def test_with_slack_the_rivals_of_a_row_share_one_coordinate():
    def check_case(rng):
        n = int(rng.integers(3, 7))
        X, y = rng.integers(-3, 4, (n, 2)), [0, 1, 2, *rng.integers(3, size=n - 3).tolist()]
        rows = [
            [*z, *(3 * Fraction(row == index) for index in range(n))]
            for (row, _), z in to_lifted_rows(X, y).items()
        ]
        result = fastptron.margin(X, y, slack=9, multiclass=True)
        assert (
            to_exact_square(result.lower)
            <= compute_squared_hull_distance(rows)
            <= to_exact_square(result.upper)
        )
        assert relative_gap(result) < 1e-9
        assert result.radius**2 == pytest.approx(max(dot(z, z) for z in rows))

    run_seeded_cases(15, check_case)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize(("n", "d", "count"), [(5000, 4, 3), (1500, 30, 6), (60, 900, 5)])
def test_planted_and_noisy_classes(layout, n, d, count):
    rng = np.random.default_rng(n)
    X = rng.standard_normal((n, d))
    y = (X @ rng.standard_normal((d, count))).argmax(axis=1)
    noisy = np.where(rng.random(n) < 0.1, rng.integers(count, size=n), y)
    for labels, separable in (y, True), (noisy, n < d):
        result = fastptron.margin(layout(X), labels, multiclass=True)
        assert result.status == ("separable" if separable else "inseparable")
        assert fastptron.is_separable(layout(X), labels, multiclass=True) is separable
        assert_vectors_prove(result, X, labels)


def test_classes_that_are_separable_in_pairs_but_not_jointly():
    """Three rotated segments, padded with zero columns so that the presolve on pairs runs."""
    rotations = np.exp(2j * np.pi * np.arange(3) / 3)
    points = np.outer(rotations, [1 - 1.2j, 1 + 9j]).ravel()
    X, y = np.c_[points.real, points.imag, np.zeros((6, 50))], np.repeat([0, 1, 2], 2)
    assert all(fastptron.is_separable(X[y != index], y[y != index]) for index in range(3))
    result = fastptron.margin(X, y, multiclass=True)
    assert result.status == "inseparable"
    assert_vectors_prove(result, X, y)


def build_lifted_rows(X, y):
    """The explicit vectors, in order of row and rival, and the row of each."""
    blocks = np.eye(y.max() + 1)
    rows, rivals = np.nonzero(blocks[y] == 0)
    signs, Z = blocks[y[rows]] - blocks[rivals], np.c_[X, np.ones(len(X))]
    return (signs[:, :, None] * Z[rows, None, :]).reshape(len(rows), -1), rows


def generate_clusters(rng, n, d, class_count, spread):
    y = rng.permutation(np.arange(n) % class_count)
    return spread * rng.standard_normal((class_count, d))[y] + rng.standard_normal((n, d)), y


def assert_soft_vectors_prove(result, X, y):
    """Recompute both bounds and the shortfalls from the vectors, in float64."""
    assert result.status == "separable"
    assert 0 <= relative_gap(result) <= 1e-6
    W, b = result.weights / result.lower, result.bias / result.lower
    scores = X @ W.T + b
    leads = scores[np.arange(len(y)), y, None] - scores
    leads[np.arange(len(y)), y] = np.inf
    residuals = np.maximum(0, 1 - leads.min(axis=1))
    objective = (W * W).sum() + b @ b + residuals @ residuals / result.slack
    assert objective**-0.5 >= result.lower * (1 - 1e-9)
    assert result.shortfalls == pytest.approx(residuals, abs=1e-3)
    sums = np.zeros_like(scores)
    np.add.at(sums, (result.support, result.rivals), -result.coefficients)
    totals = sums[np.arange(len(y)), y] = -sums.sum(axis=1)
    point = np.r_[(X.T @ sums).ravel(), sums.sum(axis=0), result.slack**0.5 * totals]
    assert np.linalg.norm(point) <= result.upper * (1 + 1e-9)


FOUR_ROWS = np.array([[-1], [0], [1], [-1]]), np.array([0, 1, 2, 2])
IRIS, WINE = datasets.load_iris(return_X_y=True), datasets.load_wine(return_X_y=True)


@pytest.mark.parametrize(
    ("data", "expected"), [(FOUR_ROWS, 0.51017053286), (IRIS, 0.21698686272), (WINE, 0.30736288394)]
)
def test_known_soft_margins(data, expected):
    result = fastptron.margin(*data, multiclass=True, slack=1)
    assert (result.lower, result.upper) == pytest.approx((expected, expected), rel=1e-9)
    assert_soft_vectors_prove(result, *data)
    # At a residual of exactly 1 two classes tie, and rounding decides the prediction.
    is_tie = abs(result.shortfalls - 1) < 1e-9
    assert (((result.predict(data[0]) != data[1]) == (result.shortfalls > 1)) | is_tie).all()


def test_soft_margin_equals_the_two_class_margin_of_the_explicit_vectors():
    def check_case(rng):
        n, d, class_count = rng.integers(8, 40), rng.integers(1, 6), rng.integers(2, 8)
        X, y = generate_clusters(rng, n, d, class_count, rng.choice([0, 1, 5]))
        X = X.round() if rng.integers(2) else X * 10.0 ** rng.integers(-2, 3, d)
        slack, (Z, rows) = 10.0 ** rng.integers(-5, 5), build_lifted_rows(X, y)
        Z = np.c_[Z, slack**0.5 * np.eye(n)[rows]]
        expected = fastptron.margin(Z, np.ones(len(Z)), bias=False)
        result = fastptron.margin(cases.draw_layout(rng)(X), y, multiclass=True, slack=slack)
        assert result.lower == pytest.approx(expected.lower, rel=1e-6)
        assert result.radius == pytest.approx(expected.radius)
        assert_soft_vectors_prove(result, X, y)

    run_seeded_cases(60, check_case)


@pytest.mark.parametrize("slack", [5e-324, 1e-300, 1e-30, 1e-12, 1e20, 1e300])
def test_extreme_slacks_against_the_oracle(slack):
    root = 2.0 ** round(np.log2(slack) / 2)
    X, y = FOUR_ROWS
    rows = [
        [*z, *(Fraction(root) * (row == index) for index in range(4))]
        for (row, _), z in to_lifted_rows(X, y.tolist()).items()
    ]
    result = fastptron.margin(X, y, multiclass=True, slack=root * root)
    expected = compute_squared_hull_distance(rows)
    assert to_exact_square(result.lower) <= expected <= to_exact_square(result.upper)
    assert result.status == "separable"
    assert relative_gap(result) < 1e-6


@pytest.mark.parametrize("slack", [1e-2, 30])
@pytest.mark.parametrize(
    ("layout", "shape"),
    [
        (np.asarray, (4000, 8, 5, 1)),
        (np.asfortranarray, (1500, 20, 40, 0.7)),
        (sp.csr_array, (120, 300, 4, 0.1)),
    ],
)
def test_large_soft_margins_converge_on_any_number_of_threads(layout, shape, slack):
    X, y = generate_clusters(np.random.default_rng(0), *shape)
    one, three = (
        fastptron.margin(layout(X), y, multiclass=True, slack=slack, threads=threads)
        for threads in (1, 3)
    )
    assert pickle.dumps(one) == pickle.dumps(three)
    assert_soft_vectors_prove(one, X, y)


def test_margin_rejects_multiclass_with_a_kernel():
    with pytest.raises(ValueError, match="kernel or multiclass"):
        fastptron.margin(*FOUR_ROWS, multiclass=True, kernel=fastptron.RBF(1))


@pytest.mark.parametrize("spread", [1, 2])
def test_hundreds_of_separable_classes(spread):
    X, y = generate_clusters(np.random.default_rng(0), 4000, 40, 200, spread)
    assert fastptron.is_separable(X, y, multiclass=True)


def test_hundreds_of_classes_that_are_separable_only_in_pairs():
    X, y = generate_clusters(np.random.default_rng(0), 4000, 20, 400, 0)
    result = fastptron.margin(X, y, multiclass=True)
    assert result.status == "inseparable"
    assert_vectors_prove(result, X, y)
    with pytest.warns(fastptron.StoppedWarning, match="inseparable"):
        assert fastptron.train(X, y, multiclass=True).status == "inseparable"


def test_hundreds_of_classes_of_which_only_a_central_cluster_overlaps():
    X, y = generate_clusters(np.random.default_rng(0), 5000, 10, 500, 1)
    result = fastptron.margin(X, y, multiclass=True)
    assert result.status == "inseparable"
    assert len(set(y[result.support])) <= 48
    assert_vectors_prove(result, X, y)


@pytest.mark.parametrize(
    ("data", "kind", "row_count"),
    [(IRIS, "quasi-complete", 50), (WINE, "complete", 178), (FOUR_ROWS, "quasi-complete", 0)],
)
def test_known_separations(data, kind, row_count):
    result = fastptron.separation(*data, multiclass=True)
    assert (result.kind, result.rows.tolist()) == (kind, list(range(row_count)))
    assert result.infinite.shape == result.weights.shape == (3, data[0].shape[1])
    assert not any([*result.dependent, result.dependent_bias])


def test_only_the_separated_class_has_infinite_coefficients():
    X, y = IRIS
    result = fastptron.separation(np.c_[X, X[:, 0]], y, multiclass=True)
    assert result.infinite.any(axis=1).tolist() == [True, False, False]
    assert result.infinite_bias.tolist() == [True, False, False]
    assert result.dependent.tolist() == [True, False, False, False, True]
    overlap = fastptron.separation(X, np.arange(150) % 3, multiclass=True)
    assert overlap.kind == "overlap"
    assert not any([*overlap.infinite.flat, *overlap.infinite_bias])


def test_separation_equals_that_of_the_explicit_vectors():
    def check_case(rng):
        n, d, class_count = rng.integers(6, 60), rng.integers(1, 4), rng.integers(2, 6)
        X, y = generate_clusters(rng, n, d, class_count, rng.choice([0, 2, 6]))
        X = X.round() if rng.integers(2) else np.c_[X, rng.random(n) < 0.1]
        Z, rows = build_lifted_rows(X, y)
        expected = fastptron.separation(Z, np.ones(len(Z)), bias=False)
        result = fastptron.separation(cases.draw_layout(rng)(X), y, multiclass=True)
        assert result.kind == expected.kind
        assert set(range(n)) - set(result.rows) == set(np.delete(rows, expected.rows))
        w = np.c_[result.weights, result.bias].ravel()
        assert np.flatnonzero(Z @ w > 1e-13 * (abs(Z) @ abs(w))).tolist() == expected.rows.tolist()
        assert (result.infinite.any() or result.infinite_bias.any()) == (result.kind != "overlap")
        binary = fastptron.separation(X, y == 0)
        assert result.dependent.tolist() == binary.dependent.tolist()

    run_seeded_cases(60, check_case)
