"""Shapes and conditioning that reach each path of the solver. Converged bounds need no oracle."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_classification

import cases
import fastptron
from fastptron import _core
from geometry.proofs import assert_inseparable, assert_separates


def generate_planted(n, d, gap=0.05):
    return cases.generate_separable(np.random.default_rng(n + d), n, d, gap)


def generate_transformed(transform, n=3000, d=50):
    X, y = generate_planted(n, d)
    return transform(X, np.random.default_rng(0)), y


def append_one_hot(X, rng):
    return np.hstack([X, *(np.eye(4)[rng.integers(4, size=len(X))] for _ in range(3))])


def standardize(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def generate_sparse(n, d):
    rng = np.random.default_rng(n)
    coordinates = np.repeat(np.arange(n), 12), (d * rng.random(12 * n) ** 3).astype(int)
    X = sp.csr_array((rng.random(12 * n), coordinates), shape=(n, d))
    return X, np.where(X @ rng.standard_normal(d) > 0, 1, -1)


def generate_badly_scaled_sparse():
    X, y = generate_sparse(4000, 280)
    return X @ sp.diags_array(10.0 ** np.random.default_rng(0).integers(-2, 3, 280)), y


def generate_binary_cube():
    X = np.random.default_rng(0).integers(0, 2, (20_000, 30), dtype=np.int8)
    return X, np.where(X[:, :5].sum(axis=1) > 2, 1, -1)


TALL = {
    "few features": lambda: generate_planted(60_000, 5, 0.001),
    "many features": lambda: generate_planted(4000, 150),
    "ties": generate_binary_cube,
    "sorted by label": lambda: tuple(
        array[np.argsort(generate_planted(9000, 9)[1])] for array in generate_planted(9000, 9)
    ),
    "float32, Fortran": lambda: generate_transformed(lambda X, _: np.asfortranarray(X, np.float32)),
    "badly scaled columns": lambda: generate_transformed(
        lambda X, rng: X * 10.0 ** rng.integers(-3, 4, 50)
    ),
    "offset": lambda: generate_transformed(lambda X, _: X + 100),
    "huge": lambda: generate_transformed(lambda X, _: X * 1e150),
    "tiny": lambda: generate_transformed(lambda X, _: X * 1e-150),
    "constant and repeated": lambda: generate_transformed(
        lambda X, _: np.c_[X, X[:, :3], 0 * X[:, :2] + 0.3]
    ),
    "one-hot": lambda: generate_transformed(append_one_hot),
    "one-hot, standardized": lambda: generate_transformed(
        lambda X, rng: standardize(append_one_hot(X, rng))
    ),
    "low rank": lambda: generate_transformed(
        lambda X, rng: X @ rng.standard_normal((15, 60)), d=15
    ),
    "low rank, float32": lambda: generate_transformed(
        lambda X, rng: (X @ rng.standard_normal((15, 60))).astype(np.float32), d=15
    ),
    "sparse": lambda: generate_sparse(4000, 300),
    "sparse, badly scaled columns": generate_badly_scaled_sparse,
}
WIDE = {
    "square": lambda: generate_planted(300, 300),
    "wide": lambda: generate_planted(60, 3000),
    "wide, in place": lambda: generate_planted(60, 80_000),
    "wide, Fortran, offset": lambda: generate_transformed(
        lambda X, _: np.asfortranarray(X + 3), 60, 80_000
    ),
    "a million features": lambda: generate_sparse(100, 1_000_000),
    "too many support rows to factor": lambda: generate_sparse(7000, 100_000),
}


@pytest.mark.parametrize("name", [*TALL, *WIDE])
def test_separable(name):
    X, y = (TALL | WIDE)[name]()
    assert fastptron.is_separable(X, y)
    assert_separates(fastptron.margin(X, y), X, y)
    assert_separates(fastptron.svm_margin(X, y), X, y)


@pytest.mark.parametrize("name", TALL)
def test_noisy_labels(name):
    X, y = TALL[name]()
    y = np.where(np.random.default_rng(1).random(len(y)) < 0.1, -y, y)
    assert not fastptron.is_separable(X, y)
    assert_inseparable(fastptron.margin(X, y), X, y)
    assert_inseparable(fastptron.svm_margin(X, y), X, y)


@pytest.mark.parametrize("name", WIDE)
def test_one_row_under_both_labels(name):
    X, y = WIDE[name]()
    rows = np.r_[: len(y), 7]
    result = fastptron.margin(X[rows], np.r_[y, -y[7]])
    assert (result.status, result.support.tolist()) == ("inseparable", [7, len(y)])


def test_redundant_columns_that_rounding_made_independent():
    X, y = make_classification(3000, 60, n_redundant=4, n_repeated=2, flip_y=0.1, random_state=0)
    assert_inseparable(fastptron.margin(X, y), X, y)


def test_separator_in_the_last_bit():
    X, y = generate_transformed(lambda X, _: X, 500, 12)
    y = np.random.default_rng(0).permutation(y)
    assert not fastptron.is_separable(np.c_[X, X[:, 0]], y)
    assert fastptron.is_separable(np.c_[X, np.nextafter(X[:, 0], y * np.inf)], y)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_no_scale_or_offset_of_a_column_changes_the_verdict(noise):
    rng = np.random.default_rng(0)
    X, y = generate_planted(5000, 80)
    y = np.where(rng.random(len(y)) < noise, -y, y)
    X = (X + 10.0 ** rng.integers(0, 10, 80)) * 10.0 ** rng.integers(-140, 140, 80)
    assert fastptron.is_separable(X, y) is (noise == 0)


def test_one_huge_column_of_a_sparse_matrix():
    X, y = generate_sparse(7000, 100_000)
    column = 1e12 * np.random.default_rng(0).random((len(y), 1))
    assert fastptron.is_separable(sp.hstack([X, column], format="csr"), y)


def test_row_norms_from_tiny_to_huge():
    X, y = generate_transformed(lambda X, rng: X * 10.0 ** rng.integers(-150, 151, (len(X), 1)))
    result = fastptron.margin(X, y, bias=False)
    assert 0 < result.lower <= result.upper <= result.lower * (1 + 1e-9)
    assert (y * (X @ result.weights)).min() >= result.lower * (1 - 1e-9)


def to_field_lists(result):
    return [np.asarray(value).tolist() for value in dataclasses.astuple(result)]


@pytest.mark.parametrize(
    "data",
    [
        lambda: generate_planted(200_000, 20),
        lambda: generate_planted(30_000, 70),
        generate_binary_cube,
    ],
)
def test_result_is_independent_of_threads(data):
    X, y = data()
    X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    for call in fastptron.margin, fastptron.svm_margin:
        assert to_field_lists(call(X, y, threads=1)) == to_field_lists(call(X, y, threads=5))


@pytest.mark.parametrize("layout", ["fortran", "strided", "csr", "csr64 unsorted"])
def test_layouts_agree_to_the_last_bit(layout):
    X, y = generate_planted(2000, 12)
    assert to_field_lists(fastptron.margin(cases.LAYOUTS[layout](X), y)) == to_field_lists(
        fastptron.margin(X, y)
    )


@pytest.mark.parametrize("name", _core.instruction_sets())
def test_each_instruction_set(name):
    X, y = generate_planted(2000, 61)
    _core.use_instruction_set(name)
    try:
        assert_separates(fastptron.margin(X, y), X, y)
        assert_inseparable(fastptron.margin(X, np.sort(y)), X, np.sort(y))
    finally:
        _core.use_instruction_set(_core.instruction_sets()[0])


def test_undecided_past_the_support_limit():
    rng = np.random.default_rng(0)
    n, d = 20_000, 5000
    coordinates = np.repeat(np.arange(n), 12), rng.integers(d, size=12 * n)
    X = sp.csr_array((rng.standard_normal(12 * n), coordinates), shape=(n, d))
    y = rng.choice([-1, 1], n)
    result = fastptron.margin(X, y)
    assert (result.status, result.lower, result.mistake_bound) == ("undecided", 0, np.inf)
    assert 0 < result.upper < 1e-4
    with pytest.raises(fastptron.UndecidedError, match="4,200"):
        fastptron.is_separable(X, y)


@pytest.mark.parametrize("call", [fastptron.margin, fastptron.svm_margin, fastptron.is_separable])
def test_an_exception_from_progress_stops_the_call(call):
    def raise_interrupt(done, total):
        raise KeyboardInterrupt

    X, y = generate_sparse(30_000, 3000)
    with pytest.raises(KeyboardInterrupt):
        call(X, np.sort(y), progress=raise_interrupt)
