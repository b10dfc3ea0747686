"""Seeded inputs that several test files share."""

import numpy as np
import scipy.sparse as sp

import cases


def run_seeded_cases(default_count, check_case):
    for seed in cases.get_case_seeds(default_count):
        try:
            check_case(np.random.default_rng(seed))
        except AssertionError as error:
            error.args = (f"case {seed}", *error.args)
            raise


def draw_edge_case(rng, rows, features):
    dtype = cases.DTYPES[min(rng.integers(2 * len(cases.DTYPES)), len(cases.DTYPES) - 1)]
    return cases.generate_problem(rng, dtype, rows, features)


def generate_documents(n, d, flipped=0.1):
    """Counts of 40 Zipf-distributed words. A fraction `flipped` of the labels is inverted."""
    rng = np.random.default_rng(n + d)
    frequencies = 1 / np.arange(1, d + 1)
    words = rng.choice(d, 40 * n, p=frequencies / frequencies.sum())
    X = sp.csr_array((np.ones(40 * n), (np.repeat(np.arange(n), 40), words)), shape=(n, d))
    scores = X @ rng.standard_normal(d)
    return X, np.where((scores > np.median(scores)) ^ (rng.random(n) < flipped), 1, -1)
