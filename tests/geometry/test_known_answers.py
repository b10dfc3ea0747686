"""Margins and verdicts that are known in closed form or for public data."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import fastptron
from geometry.proofs import (
    assert_bounds_contain,
    assert_inseparable,
    assert_separates,
    assert_vectors_prove,
    relative_gap,
    to_exact_square,
)

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("X", "y", "squared_radius", "squared_margin"),
    [
        ([[2, 1], [1, 2], [-1, -2], [-2, -1]], [1, 1, -1, -1], 6, Fraction(9, 2)),
        (SQUARE, [-1, -1, -1, 1], 3, Fraction(1, 17)),
        ([[1], [-1]], [1, -1], 2, 1),
        ([[1], [2]], [-1, 1], 5, Fraction(1, 13)),
        ([[3], [4]], [-1, 1], 17, Fraction(1, 53)),
        ([[3], [6]], [-1, 1], 37, Fraction(9, 85)),
        ([[10], [20]], [-1, 1], 401, Fraction(25, 226)),
        ([[1, 2], [3, 0], [0, 5]], [1, -1, 1], 26, Fraction(11, 6)),
    ],
)
def test_small_sets_with_a_bias(X, y, squared_radius, squared_margin):
    result = fastptron.margin(X, y)
    assert_bounds_contain(result, squared_margin)
    assert_vectors_prove(result, X, y)
    assert relative_gap(result) < 1e-12
    assert 1 <= to_exact_square(result.radius) / squared_radius < 1 + 1e-13
    assert 1 <= Fraction(result.mistake_bound) * squared_margin / squared_radius < 1 + 1e-12


def create_staircase(d):
    return np.eye(d, dtype=int) - np.tri(d, k=-1, dtype=int)


@pytest.mark.parametrize(
    ("Z", "bound"),
    [
        *[(np.eye(d), d) for d in (1, 7, 200)],
        *[(create_staircase(d), d * (4**d - 1) // 3) for d in (2, 8, 16, 26, 40)],
        ([[1, 2], [2, -1], [-1, 3], [3, 1], [2, -2]], Fraction(85, 4)),
        ([[1, 4], [1, -4], [1, 1], [1, -1]], 17),
        ([[1e-200]], 1),
    ],
)
def test_mistake_bounds_without_a_bias(Z, bound):
    result = fastptron.margin(Z, np.ones(len(Z)), bias=False)
    assert result.bias == 0
    assert 1 <= Fraction(result.mistake_bound) / bound < 1 + (1e-9 if bound < 1e12 else 1e-2)


@pytest.mark.parametrize(
    ("X", "y", "support"),
    [
        (SQUARE, [-1, 1, 1, -1], [0, 1, 2, 3]),
        ([[0], [1], [2]], [1, -1, 1], [0, 1, 2]),
        ([[0.1, 0.7], [5, 0], [0.1, 0.7], [0, 9]], [1, 1, -1, -1], [0, 2]),
    ],
)
def test_the_rows_that_conflict_are_named(X, y, support):
    assert not fastptron.is_separable(X, y)
    for result in fastptron.margin(X, y), fastptron.svm_margin(X, y):
        assert_inseparable(result, np.array(X), y)
        assert result.support.tolist() == support
    assert fastptron.margin(X, y).mistake_bound == math.inf


def test_a_zero_row_conflicts_with_itself_without_a_bias():
    result = fastptron.margin([[1, 0], [0, 0]], [1, 1], bias=False)
    assert (result.status, result.support.tolist()) == ("inseparable", [1])


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1e-9), (100000, 100001), (1e12, 1e12 + 1), (2**62, 2**62 + 1)]
)
def test_two_points_that_fool_other_solvers(low, high):
    X, y = [[low], [high]], [-1, 1]
    assert fastptron.is_separable(X, y)
    result = fastptron.svm_margin(X, y)
    assert_bounds_contain(result, ((Fraction(high) - Fraction(low)) / 2) ** 2)
    assert relative_gap(result) < 1e-9
    assert fastptron.margin(X, y).status == "separable"


@pytest.mark.parametrize(("n", "d", "count"), [(4, 3, 14), (7, 3, 44), (8, 4, 128)])
def test_covers_counts(n, d, count):
    X = np.vander(np.arange(n), d, increasing=True)
    labelings = np.array(list(itertools.product([-1, 1], repeat=n)))
    answers = [fastptron.is_separable(X, y, bias=False) for y in labelings]
    assert answers == [np.count_nonzero(np.diff(y)) < d for y in labelings]
    assert sum(answers) == count


@pytest.mark.parametrize(
    ("name", "separable"),
    [
        ("iris", {0: 0.74911733208}),
        ("wine", {0: None, 1: None, 2: None}),
        ("breast_cancer", {0: 4.13707e-5, 1: 4.13707e-5}),
        ("digits", {0: 2.74839751466, 1: 0.03499475095, **dict.fromkeys(range(2, 8))}),
    ],
)
def test_bundled_sets_each_class_against_the_rest(name, separable):
    X, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    for label in set(labels):
        result = check_all_functions(X, labels == label, label in separable)
        if expected := separable.get(label):
            assert result.lower == pytest.approx(expected, rel=1e-5 if expected < 1e-4 else 1e-9)


def check_all_functions(X, y, separable):
    assert fastptron.is_separable(X, y) is separable
    result = fastptron.margin(X, y)
    for each_result in result, fastptron.svm_margin(X, y):
        (assert_separates if separable else assert_inseparable)(each_result, X, y)
    return result


def test_public_files_with_known_margins(data_dir):
    sonar = pd.read_csv(data_dir / "sonar.csv", header=None)
    result = check_all_functions(sonar.iloc[:, :-1].to_numpy(), sonar[60] == "M", True)
    assert result.lower == pytest.approx(0.001079313387, rel=1e-9)
    X, y = datasets.load_svmlight_file(data_dir / "agaricus.txt.train")
    assert check_all_functions(X, y, True).lower == pytest.approx(0.27475483781, rel=1e-9)


def test_public_files_each_class_against_the_rest(data_dir):
    check_all_functions(*datasets.load_svmlight_file(data_dir / "heart_scale"), False)
    banknotes = np.loadtxt(data_dir / "data_banknote_authentication.txt", delimiter=",")
    check_all_functions(banknotes[:, :-1], banknotes[:, -1], False)

    wine = np.loadtxt(data_dir / "winequality-red.csv", delimiter=";", skiprows=1)
    X, quality = wine[:, :-1], wine[:, -1]
    for y in quality >= 6, *(quality == grade for grade in range(3, 9)):
        check_all_functions(X, y, False)

    seeds = np.loadtxt(data_dir / "seeds_dataset.txt")
    X, kind = seeds[:, :-1], seeds[:, -1]
    for label in 1, 2, 3:
        check_all_functions(X, kind == label, label == 2)
    check_all_functions(X[kind != 2], kind[kind != 2] == 1, False)

    penguins = pd.read_csv(data_dir / "penguins.csv").set_index("species").iloc[:, 1:5].dropna()
    X, species = penguins.to_numpy(), penguins.index.to_numpy()
    for name in set(species):
        check_all_functions(X, species == name, name == "Gentoo")
        pair = species != name
        check_all_functions(X[pair], species[pair] == species[pair][0], True)
