"""The squared margin in Fractions, as an oracle that shares nothing with the Rust solver."""

import itertools
from fractions import Fraction

import numpy as np
import scipy.sparse


def dot(a, b):
    return sum(p * q for p, q in zip(a, b, strict=True))


def to_signed_rows(X, y, bias):
    """The rows y·(x, 1) as lists of Fractions. Labels are -1 and +1."""
    X = X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)
    return [
        [label * Fraction(value) for value in row + [1] * bias]
        for row, label in zip(X.tolist(), np.asarray(y).tolist(), strict=True)
    ]


def combine_rows(coefficients, rows):
    return [dot(coefficients, column) for column in zip(*rows, strict=True)]


def solve_linear_system(system):
    """The solution of positive definite equations, each with its right-hand side last."""
    for k in range(len(system)):
        system[k] = pivot = [value / system[k][k] for value in system[k]]
        for i, equation in enumerate(system):
            if i != k:
                system[i] = [p - equation[k] * q for p, q in zip(equation, pivot, strict=True)]
    return [equation[-1] for equation in system]


def minimize_on_affine_hull(rows):
    """The coefficients, with sum 1, of the minimum-norm point in the affine hull of `rows`."""
    edges = [[p - q for p, q in zip(row, rows[0], strict=True)] for row in rows[1:]]
    system = [[dot(a, b) for b in edges] + [-dot(a, rows[0])] for a in edges]
    coefficients = solve_linear_system(system)
    return [Fraction(1) - sum(coefficients), *coefficients]


def find_min_norm_point(rows):
    """The point p of the hull with z·p >= p·p for every row, and the rows that make it."""
    support, coefficients = [min(rows, key=lambda z: dot(z, z))], [Fraction(1)]
    while True:
        point = combine_rows(coefficients, support)
        worst = min(rows, key=lambda z: dot(z, point))
        if dot(worst, point) >= dot(point, point):
            assert min(coefficients) >= 0
            assert sum(coefficients) == 1
            return point, [
                z for z, coefficient in zip(support, coefficients, strict=True) if coefficient
            ]
        support, coefficients = [*support, worst], [*coefficients, Fraction(0)]
        while min(target := minimize_on_affine_hull(support)) < 0:
            step = min(a / (a - b) for a, b in zip(coefficients, target, strict=True) if b < 0)
            coefficients = [a + step * (b - a) for a, b in zip(coefficients, target, strict=True)]
            del support[coefficients.index(0)], coefficients[coefficients.index(0)]
        coefficients = target


def compute_squared_hull_distance(rows):
    point, _ = find_min_norm_point(rows)
    return dot(point, point)


def project_out(vectors, others):
    """The component of each of `vectors` that is orthogonal to the span of the `others`."""
    both = [*vectors, *others]
    for k in range(len(vectors), len(both)):
        if any(axis := both[k]):
            both = [combine_rows([1, -dot(z, axis) / dot(axis, axis)], [z, axis]) for z in both]
    return both[: len(vectors)]


def find_perfectly_predicted(rows):
    """The indices of the perfectly predicted rows, by repeated facial reduction."""
    while indices := [k for k, z in enumerate(rows) if any(z)]:
        point, support = find_min_norm_point([rows[k] for k in indices])
        if any(point):
            break
        rows = project_out(rows, support)
    return indices


def find_null_space_columns(rows, dim):
    """For each column, whether a direction that is zero on all the rows uses it."""
    axes = [[Fraction(j == k) for j in range(dim)] for k in range(dim)]
    return [any(residual) for residual in project_out(axes, rows)]


def compute_squared_margin(X, y, bias=True):
    return compute_squared_hull_distance(to_signed_rows(X, y, bias))


def compute_squared_svm_margin(X, y):
    """Half the distance between the classes' hulls, from all the differences between them."""
    rows = list(zip(to_signed_rows(X, y, bias=False), y, strict=True))
    halves = [Fraction(1, 2)] * 2
    return compute_squared_hull_distance(
        [
            combine_rows(halves, [a, b])
            for a, first_label in rows
            if first_label > 0
            for b, second_label in rows
            if second_label < 0
        ]
    )


def compute_squared_soft_margin(X, y, slack, bias=True):
    """1/f at the w that solves the normal equations of its own active rows."""
    rows, slack = to_signed_rows(X, y, bias), Fraction(slack)
    for size in range(len(rows), 0, -1):
        for active in itertools.combinations(rows, size):
            columns = list(zip(*active, strict=True))
            system = [[*(dot(a, b) for b in columns), sum(a)] for a in columns]
            for k, equation in enumerate(system):
                equation[k] += slack
            w = solve_linear_system(system)
            shortfalls = [1 - dot(z, w) for z in rows]
            if tuple(z for z, value in zip(rows, shortfalls, strict=True) if value > 0) == active:
                return 1 / (dot(w, w) + sum(max(0, value) ** 2 for value in shortfalls) / slack)
    raise AssertionError("some set of rows is active")


def to_lifted_rows(X, y, bias=True):
    """Each (row, rival) of the joint rule, and its vector."""
    classes, lifted = sorted(set(y)), {}
    for row, z in enumerate(to_signed_rows(X, np.ones(len(y), int), bias)):
        for rival in set(classes) - {y[row]}:
            signs = [int(value == y[row]) - int(value == rival) for value in classes]
            lifted[row, rival] = [sign * value for sign in signs for value in z]
    return lifted
