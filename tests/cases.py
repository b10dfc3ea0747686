"""Seeded edge-case inputs, and conversions to every supported memory layout."""

import os

import numpy as np
import pandas as pd
import scipy.sparse as sp

import fastptron

DTYPES = [
    np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
]


def get_case_count(default_count):
    """Return the number of random cases: FASTPTRON_CASES if set, otherwise `default_count`."""
    return int(os.environ.get("FASTPTRON_CASES", default_count))


def get_case_seeds(default_count):
    first = int(os.environ.get("FASTPTRON_FIRST_CASE", 0))
    return range(first, first + get_case_count(default_count))


def draw_integers(rng, shape, dtype):
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    info = np.iinfo(dtype)
    small = rng.integers(max(info.min, -3), 4, shape)
    match rng.integers(4):
        case 0:
            return rng.integers(info.min, info.max, shape, dtype, endpoint=True)
        case 1 if dtype.itemsize == 8:  # adjacent integers that round to the same float64
            signs = rng.integers(max(info.min, -1), 2, shape)
            return (signs * 2 ** int(rng.integers(24, 60)) + small).astype(dtype)
    return small.astype(dtype)


def draw_floats(rng, shape, dtype):
    max_exponent = 300 if dtype.itemsize == 8 else 37
    small = rng.integers(-3, 4, shape)
    normal = rng.standard_normal(shape)
    with np.errstate(all="ignore"):
        values = [
            lambda: normal,
            lambda: small,  # exact ties
            lambda: small / 10,  # ties in decimal that rounding breaks
            lambda: small * rng.choice([1, 1e16], shape),  # cancellation
            lambda: normal * 10.0 ** rng.integers(-max_exponent, max_exponent),
            lambda: (
                small * 10.0 ** rng.integers(-max_exponent // 2, max_exponent // 2, (shape[0], 1))
            ),
            lambda: small * 10.0 ** rng.integers(-max_exponent, max_exponent, shape),
            lambda: small * np.finfo(dtype).smallest_subnormal,
            lambda: small * (float(np.finfo(dtype).max) / 3.5),
        ][rng.integers(9)]()
    return values.astype(dtype)


def generate_problem(rng, dtype, rows=12, features=12):
    """Return rows that include duplicates and zeros, labelled by a hyperplane or at random."""
    n, d = int(rng.integers(1, rows + 1)), int(rng.integers(1, features + 1))
    X = (draw_floats if dtype.kind == "f" else draw_integers)(rng, (n, d), dtype)
    X[rng.integers(n)] = X[rng.integers(n)]
    if rng.random() < 0.3:
        X[rng.random(X.shape) < 0.5] = 0
    with np.errstate(all="ignore"):
        scores = X @ rng.standard_normal(d) if rng.random() < 0.7 else rng.standard_normal(n)
    return X, np.where(scores > 0, 1, -1)


def draw_class_labels(rng, n):
    """Return `n` labels from 0 to k - 1, for k >= 2, in which every class occurs."""
    return rng.permutation(np.arange(n) % rng.integers(2, min(n, rng.choice([4, 19])) + 1))


def draw_order(rng, n):
    choice = rng.integers(9)
    if choice < 6:
        return fastptron.ORDERS[choice]
    if choice == 6:
        return rng.permutation(n)
    gain = float(rng.choice([0, 1, -1, 0.1, -3, 1e300, 1e-300]))
    return fastptron.Greedy(gain, draw_floats(rng, (n, 1), np.dtype("f8"))[:, 0])


def to_strided(X):
    padded = np.ones((2 * X.shape[0], 3 * X.shape[1]), X.dtype)
    padded[::2, ::3] = X
    return padded[::2, ::3]


def to_unaligned(X):
    records = np.zeros(X.shape, [("pad", "u1"), ("value", X.dtype)])
    records["value"] = X
    return records["value"]


def to_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def to_csr(X, index=np.int32, arrange=lambda columns: columns, with_duplicates=False):
    """Convert to CSR with index dtype `index`. `with_duplicates` repeats each entry as a zero."""
    columns = [arrange(np.flatnonzero(x)) for x in X]
    values = [x[indices] for x, indices in zip(X, columns, strict=True)]
    if with_duplicates:
        columns = [np.tile(indices, 2) for indices in columns]
        values = [np.concatenate([np.zeros_like(row_values), row_values]) for row_values in values]
    matrix = sp.csr_array(X.shape, dtype=X.dtype)
    matrix.data = np.concatenate(values)
    matrix.indices = np.concatenate(columns).astype(index)
    matrix.indptr = np.cumsum([0, *map(len, columns)]).astype(index)
    return matrix


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": to_strided,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": to_read_only,
    "unaligned": to_unaligned,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "lists": lambda X: X.tolist(),
    "frame": pd.DataFrame,
    "csr": to_csr,
    "csr64 unsorted": lambda X: to_csr(X, np.int64, lambda columns: columns[::-1]),
    "csr duplicates": lambda X: to_csr(X, with_duplicates=True),
    "csc": sp.csc_matrix,
    "coo": sp.coo_array,
}


def draw_layout(rng):
    return list(LAYOUTS.values())[rng.integers(len(LAYOUTS))]


def generate_separable(rng, n, d, gap):
    X, normal = rng.standard_normal((n, d)), rng.standard_normal(d)
    y = np.where(X @ normal > 0, 1, -1)
    return X + np.outer(y * gap / np.linalg.norm(normal), normal), y
