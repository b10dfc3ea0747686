"""Sparse data and embeddings whose verdict needs presolve or a particular fallback stage."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

import fastptron
from geometry.inputs import generate_documents
from geometry.proofs import assert_inseparable


@pytest.mark.parametrize(("offset", "step"), [(1990, 1), (1.7e9, 1e5), (1e12, 1), (1e-30, 1e-33)])
def test_text_with_a_column_of_another_scale(offset, step):
    counts, y = generate_documents(10_000, 30_000)
    column = offset + step * np.random.default_rng(0).integers(35, size=(len(y), 1))
    X = sp.hstack([TfidfTransformer().fit_transform(counts), column], format="csr")
    assert fastptron.is_separable(X, y)


def test_the_margin_of_text_with_a_column_of_years():
    counts, y = generate_documents(5500, 30_000)
    words = TfidfTransformer().fit_transform(counts)
    years = np.random.default_rng(0).integers(1990, 2025, (len(y), 1))
    result = fastptron.margin(sp.hstack([words, years], format="csr"), y)
    assert fastptron.margin(words, y).lower <= result.upper <= result.lower * (1 + 1e-4)


def test_one_document_under_both_labels():
    X, y = generate_documents(30_000, 5000)
    result = fastptron.margin(sp.vstack([X, X[[77]]], format="csr"), np.r_[y, -y[77]])
    assert (result.status, result.support.tolist()) == ("inseparable", [77, 30_000])


@pytest.mark.parametrize("flipped", [0, 0.1])
def test_many_more_documents_than_words(flipped):
    X, y = generate_documents(12_000, 1200, flipped)
    assert fastptron.is_separable(X, y) is (flipped == 0)
    if flipped:
        assert_inseparable(fastptron.margin(X, y), X, y)


def test_a_conflict_among_the_frequent_words_of_too_many():
    assert not fastptron.is_separable(*generate_documents(30_000, 5000))


def test_a_conflict_within_one_of_many_categories():
    rng, n = np.random.default_rng(0), 20_000
    categories = sp.csr_array((np.ones(n), (np.arange(n), rng.integers(3000, size=n))))
    X, y = sp.hstack([categories, rng.standard_normal((n, 1))], format="csr"), rng.random(n) < 0.5
    result = fastptron.margin(X, y)
    assert_inseparable(result, X, y)
    assert len(result.support) <= 4


def test_classes_whose_means_differ_only_by_rounding():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((300, 384)) / 20, rng.random(300) < 0.5
    between = X[y].mean(axis=0) - X[~y].mean(axis=0)
    X -= np.outer(X @ between, between) / (between @ between)
    assert 0 < fastptron.margin(X, y).upper < 1e-15
