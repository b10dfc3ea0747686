"""`partial_fit` on streams in raw units."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

from estimator.problems import compute_error, generate_table, get_planes, to_raw_units
from fastptron import Perceptron


def fit_stream(model, X, y, chunk_size, layout=np.asarray):
    for start in range(0, len(y), chunk_size):
        chunk = slice(start, start + chunk_size)
        model.partial_fit(layout(X[chunk]), y[chunk], classes=np.arange(y.max() + 1))
    return model


@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
@pytest.mark.parametrize("class_count", [2, 4])
def test_a_stream_in_raw_units_is_about_as_good_as_a_fit(chunk_size, class_count):
    X, y, _ = generate_table(0, 9000, class_count=class_count)
    X, Q, y, expected = *np.split(to_raw_units(X), [4000]), *np.split(y, [4000])
    model, baseline = fit_stream(Perceptron(), X, y, chunk_size), Perceptron().fit(X, y)
    assert compute_error(model, Q, expected) < compute_error(baseline, Q, expected) + 0.012
    losses = [log_loss(expected, fitted.predict_proba(Q)) for fitted in (model, baseline)]
    assert losses[0] < 1.1 * losses[1]


def test_a_growing_timestamp_does_not_mask_the_other_columns():
    X, y, _ = generate_table(1, 30_000)
    X = np.c_[X, 1.7e9 + 60 * np.arange(30_000)]
    model = fit_stream(Perceptron(), X[:28_000], y[:28_000], 50)
    baseline = Perceptron().fit(X[:28_000, :-1], y[:28_000])
    expected = compute_error(baseline, X[28_000:, :-1], y[28_000:])
    assert compute_error(model, X[28_000:], y[28_000:]) < expected + 0.015


@pytest.mark.parametrize("constant", [0, 2020])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_column_that_starts_to_vary_after_a_fit_is_learned(layout, constant):
    X, y, _ = generate_table(2, 3300, 2, signal=0.1)
    X = np.c_[X, np.where((np.arange(3300) >= 300) & (y == 1), 1e-6 * (not constant), constant)]
    model = Perceptron().fit(X[:300], y[:300])
    assert model.coef_[0, -1] == 0
    assert compute_error(fit_stream(model, X[300:], y[300:], 100, layout), X[300:], y[300:]) == 0


@pytest.mark.parametrize("chunk_size", [1, 90])
def test_a_stream_is_independent_of_layout_and_of_powers_of_two(chunk_size):
    X, y, _ = generate_table(3, 700, class_count=3)
    X, factors = X * (X > [-9, -9, -1, 0, 1, 2, 2.5, 3]), 2.0 ** np.arange(-40, 40, 10)
    expected = fit_stream(Perceptron(), X, y, chunk_size)
    model = fit_stream(Perceptron(), X * factors, y, chunk_size, sparse.csr_array)
    assert np.array_equal(get_planes(model) * np.r_[factors, 1], get_planes(expected))


@pytest.mark.parametrize("split", [12, 300, 600])
def test_a_pickle_resumes_the_stream_exactly(split):
    X, y, _ = generate_table(4, 1500)
    expected = fit_stream(Perceptron(), X, y, 3)
    model = pickle.loads(pickle.dumps(fit_stream(Perceptron(), X[:split], y[:split], 3)))
    model = fit_stream(model, X[split:], y[split:], 3)
    assert np.array_equal(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_stream_of_a_million_sparse_features_equals_its_compact_form(class_count):
    X, y, _ = generate_table(8, 3000, class_count=class_count)
    compact = sparse.csr_array(X * (X > 0.3))
    wide = compact.copy()
    wide.resize(3000, 2**20)
    model, expected = (
        fit_stream(Perceptron(threshold=1), rows, y, 100, sparse.csr_array)
        for rows in (wide, compact)
    )
    np.testing.assert_allclose(model.coef_[:, :8], expected.coef_, rtol=1e-6)


def test_the_stored_sample_is_bounded():
    X, y, _ = generate_table(5, 50_000)
    assert len(pickle.dumps(fit_stream(Perceptron(), X, y, 100))) < 512 * 8 * 10 + 5000


def test_one_more_row_keeps_the_calibration_of_a_fit():
    X, y, _ = generate_table(6, 2000)
    expected = Perceptron().fit(X, y).predict_proba(X)
    model = Perceptron().fit(X, y).partial_fit(X[:1], y[:1])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=0.01)


def test_a_first_chunk_without_weight_is_ignored():
    X, y, _ = generate_table(7, 2000)
    model = Perceptron().partial_fit(X[:5], y[:5], [0, 1], np.zeros(5))
    assert compute_error(fit_stream(model, to_raw_units(X), y, 100), to_raw_units(X), y) < 0.12
