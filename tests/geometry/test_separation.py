"""Complete and quasi-complete separation: known answers, an exact oracle and a linear program."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from sklearn import datasets

import cases
import fastptron
from geometry.exact_margin import find_null_space_columns, find_perfectly_predicted, to_signed_rows
from geometry.inputs import draw_edge_case, generate_documents, run_seeded_cases


def assert_direction_signs(result, X, y):
    """The direction has the signs that it claims, up to its rounding."""
    scores = np.where(np.asarray(y) > 0, 1, -1) * fastptron.scores(X, result.weights, result.bias)
    rounding = 1e-14 * (abs(X) @ abs(result.weights) + abs(result.bias))
    assert (scores[result.rows] > 0).all()
    assert (np.delete(abs(scores) - rounding, result.rows) <= 0).all()


def test_a_tie_on_the_boundary():
    X, y = np.array([[-1], [0], [0], [1]]), [-1, -1, 1, 1]
    result = fastptron.separation(X, y)
    assert (result.kind, result.rows.tolist()) == ("quasi-complete", [0, 3])
    assert (result.infinite.tolist(), result.infinite_bias) == ([True], False)
    assert (result.weights[0] > 0, result.bias) == (True, 0)
    moved = fastptron.separation(X + 7, y)
    assert (moved.infinite_bias, moved.bias) == (True, -7 * moved.weights[0])


def test_endometrial(data_dir):
    table = pd.read_csv(data_dir / "endometrial.csv")
    result = fastptron.separation(table[["NV", "PI", "EH"]], table.HG)
    assert (result.kind, len(result.rows)) == ("quasi-complete", 13)
    assert result.rows.tolist() == np.flatnonzero(table.NV).tolist()
    assert (result.columns, result.infinite.tolist()) == (("NV", "PI", "EH"), [True, False, False])
    assert not any([result.infinite_bias, *result.dependent, result.dependent_bias])
    twice = fastptron.separation(table[["NV", "PI", "EH", "PI"]].to_numpy(), table.HG)
    assert twice.infinite.tolist() == [True, False, False, False]
    assert twice.dependent.tolist() == [False, True, False, True]


def test_digits():
    X, digit = datasets.load_digits(return_X_y=True)
    eight, zero = fastptron.separation(X, digit == 8), fastptron.separation(X, digit == 0)
    assert (eight.kind, len(eight.rows), zero.kind) == ("quasi-complete", 108, "complete")
    assert_direction_signs(eight, X, digit == 8)
    assert_direction_signs(zero, X, digit == 0)
    assert eight.dependent.tolist() == zero.dependent.tolist() == (~X.any(axis=0)).tolist()
    assert (zero.infinite.tolist(), zero.infinite_bias) == (X.any(axis=0).tolist(), True)


def test_public_data_that_overlaps(data_dir):
    banknotes = np.loadtxt(data_dir / "data_banknote_authentication.txt", delimiter=",")
    wine = np.loadtxt(data_dir / "winequality-red.csv", delimiter=";", skiprows=1)
    for X, y in [
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]),
        (banknotes[:, :-1], banknotes[:, -1]),
        datasets.load_svmlight_file(data_dir / "heart_scale"),
        (wine[:, :-1], wine[:, -1] >= 6),
    ]:
        result = fastptron.separation(X, y)
        assert (result.kind, len(result.rows)) == ("overlap", 0)
        assert not any([*result.infinite, result.infinite_bias, *result.weights])


@pytest.mark.parametrize("category", range(4))
def test_a_full_set_of_dummies_is_dependent_and_one_of_them_infinite(category):
    rng = np.random.default_rng(category)
    dummies = np.eye(4)[rng.integers(4, size=400)]
    y = (rng.random(400) < 0.5) | (dummies[:, category] > 0)
    result = fastptron.separation(np.c_[rng.standard_normal(400), dummies], y)
    assert result.rows.tolist() == np.flatnonzero(dummies[:, category]).tolist()
    assert (np.flatnonzero(result.infinite).tolist(), result.infinite_bias) == (
        [1 + category],
        False,
    )
    assert (result.dependent.tolist(), result.dependent_bias) == ([False, *[True] * 4], True)


def check_against_the_oracle(X, y, bias, layout):
    result, rows = fastptron.separation(layout(X), y, bias=bias), to_signed_rows(X, y, bias)
    predicted, dim = find_perfectly_predicted(rows), len(rows[0])
    assert result.rows.tolist() == predicted
    dependent = np.array(find_null_space_columns(rows, dim))
    assert [*result.dependent, *[result.dependent_bias] * bias] == dependent.tolist()
    free = np.array(
        find_null_space_columns([z for k, z in enumerate(rows) if k not in predicted], dim)
    )
    infinite = np.array([*result.infinite, *[result.infinite_bias] * bias])
    assert (free & ~dependent <= infinite).all()
    assert (infinite <= free).all()
    assert infinite.any() == bool(predicted)


def test_edge_case_values_against_the_oracle():
    def check_case(rng):
        X, y = draw_edge_case(rng, 7, 4)
        repeated = rng.integers(len(y), size=rng.integers(3))
        X, y = np.r_[X, X[repeated]], np.r_[y, -np.asarray(y)[repeated]]
        check_against_the_oracle(X, y, bool(rng.integers(2)), cases.draw_layout(rng))

    run_seeded_cases(400, check_case)


def test_ties_and_degenerate_columns_against_the_oracle():
    def check_case(rng):
        n, d = rng.integers(4, 50), rng.integers(1, 4)
        X = rng.integers(-2, 3, (n, d)).astype(float)
        y = np.where(X @ rng.integers(-1, 2, d) + rng.uniform(-0.9, 0.9, n) > 0, 1, -1)
        extra = [X[:, 0] * 3, X.sum(axis=1) / 10, rng.standard_normal(n), rng.random(n) < 0.1]
        X = np.column_stack([X, *(column for column in extra if rng.random() < 0.3)])
        X = X * rng.choice([1, 1, 0.1, 1e9], X.shape[1]) + rng.choice([0, 0, 0.3, 1e6], X.shape[1])
        check_against_the_oracle(X, y, bool(rng.integers(4)), cases.draw_layout(rng))

    run_seeded_cases(80, check_case)


def solve_linear_program(X, y):
    Z = sp.diags_array(y * 1.0) @ sp.hstack([sp.csr_array(X), np.ones((len(y), 1))])
    n, d = Z.shape
    costs, bounds = np.r_[np.zeros(d), -np.ones(n)], [(None, None)] * d + [(0, 1)] * n
    best = linprog(costs, sp.hstack([-Z, sp.eye_array(n)]), np.zeros(n), bounds=bounds)
    return np.flatnonzero(best.x[d:] > 0.5)


def test_categories_against_a_linear_program():
    def check_case(rng):
        n, sizes = rng.choice([60, 300, 1500]), rng.choice([2, 5, 20, 90], rng.integers(1, 4))
        dummies = [np.eye(size)[(size * rng.random(n) ** 2).astype(int)] for size in sizes]
        X = np.column_stack([*dummies, rng.integers(-9, 9, (n, rng.integers(4)))])
        scores = X @ rng.standard_normal(X.shape[1]) + rng.choice([0.3, 3]) * rng.logistic(size=n)
        y = np.where(scores > np.median(scores), 1, -1)
        result = fastptron.separation(cases.draw_layout(rng)(X), y)
        assert result.rows.tolist() == solve_linear_program(X, y).tolist()
        assert_direction_signs(result, X, y)

    run_seeded_cases(40, check_case)


TRANSFORMS = {
    "plain": lambda X, rng: X,
    "Fortran float32": lambda X, rng: np.asfortranarray(X, np.float32),
    "standardized": lambda X, rng: (X - X.mean(axis=0)) / X.std(axis=0),
    "scales and offsets": lambda X, rng: (X + 1e6) * 10.0 ** rng.integers(-90, 90, X.shape[1]),
    "rounded sums": lambda X, rng: np.c_[X, X[:, :40] @ rng.standard_normal((40, 3))],
}


@pytest.mark.parametrize("change", TRANSFORMS)
def test_a_rare_category_among_many_rows(change):
    rng = np.random.default_rng(0)
    X, y = cases.generate_separable(rng, 12_000, 40, 0.05)
    category = rng.choice(4, len(y), p=[0.5, 0.3, 0.199, 0.001])
    y = np.where(category == 3, 1, np.where(rng.random(len(y)) < 0.1, -y, y))
    result = fastptron.separation(TRANSFORMS[change](np.c_[X, np.eye(4)[category]], rng), y)
    assert result.rows.tolist() == np.flatnonzero(category == 3).tolist()
    assert result.infinite[43]
    assert not result.infinite[:40].any()
    assert np.flatnonzero(result.dependent).tolist() == [40, 41, 42, 43]


def test_one_tie_among_separable_rows():
    rng = np.random.default_rng(0)
    X, y = cases.generate_separable(rng, 20_000, 12, 0.01)
    X, y = np.r_[X, np.zeros((2, 12))] + 0.5, np.r_[y, 1, -1]
    result = fastptron.separation(X, y)
    assert result.rows.tolist() == list(range(20_000))
    assert_direction_signs(result, X, y)


def test_wide_text():
    X, y = generate_documents(600, 50_000)
    result = fastptron.separation(X, y)
    assert (result.kind, result.dependent) == ("complete", None)
    assert result.infinite.tolist() == (X.sum(axis=0) > 0).tolist()
    X, y = sp.vstack([X, X[:3]], format="csr"), np.r_[y, -y[:3]]
    result = fastptron.separation(X, y)
    assert result.rows.tolist() == list(range(3, 600))
    assert_direction_signs(result, X, y)


def test_an_exception_from_progress_stops_the_call():
    def raise_interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fastptron.separation(*generate_documents(30_000, 4000), progress=raise_interrupt)
