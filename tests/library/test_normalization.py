"""`Normalization`, and `normalize=` in train, margin, holdout, ladder and the reference."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import cases
import fastptron
from fastptron import RBF, Normalization, Polynomial, _core, _normalization, _problem, reference

KERNELS = [None, None, None, RBF(0.5), Polynomial(2)]


@pytest.fixture(params=["copy", "view"])
def storage(request, monkeypatch):
    """Run a test on the copy that small inputs get, and on the view that large ones get."""

    def create_view(normalization, scan, bias, threads):
        normalizer = _normalization.create_normalizer(normalization)
        view, _ = normalizer.apply(scan.matrix, lambda view: view, normalization.unit_rows)
        return _core.ValidatedMatrix(view, bias, threads)

    if request.param == "view":
        monkeypatch.setattr(_problem, "normalize_scan", create_view)


def make_table(seed, row_count=300, gap=0.3):
    """Separable rows with a year, a length in tiny units, a flag and a constant column."""
    rng = np.random.default_rng(seed)
    X, y = cases.generate_separable(rng, row_count, 3, gap)
    extra = np.c_[rng.random(row_count) < 0.2, np.full(row_count, 1000)]
    return np.c_[X * [10, 1e-6, 1] + [2000, 0, 0], extra], y


def to_dense(X):
    return X.toarray() if sp.issparse(X) else X


def test_statistics_are_the_median_and_a_percentile():
    X = np.c_[np.arange(21), np.arange(21) == 3, np.full(21, 7), np.r_[-999, np.arange(1, 21)]]
    normalization = Normalization.fit(X)
    assert normalization.center.tolist() == [10, 0, 7, 10]
    assert normalization.scale.tolist() == [9 / 1.64, 1 / 1.64, np.inf, 9 / 1.64]
    assert not Normalization.fit(X, bias=False).center.any()


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csr_array])
def test_a_column_that_is_constant_in_the_sample_keeps_its_scale(convert):
    X = np.zeros((5000, 4))
    X[:, 1:3], X[4321, 0], X[1234, 1], X[:, 3] = 5, 3, 0, np.arange(5000) % 77
    normalization = Normalization.fit(convert(X))
    assert normalization.scale[:3].tolist() == [3 / 1.64, 5 / 1.64, np.inf]
    expected = [reference.estimate_column(column, True) for column in X.T.tolist()]
    assert list(zip(normalization.center, normalization.scale, strict=True)) == expected


@pytest.mark.parametrize("entry_count", [5, 16, 100, 300])
def test_unsorted_sparse_rows_equal_dense_rows(entry_count, instruction_set):
    rng = np.random.default_rng(entry_count)
    odds = 1 / np.arange(1, 401)
    odds = rng.permutation(odds / odds.sum())
    columns = np.ravel([rng.choice(400, entry_count, False, odds) for _ in range(60)])
    starts = np.arange(61) * entry_count
    X = sp.csr_array((rng.integers(1, 9, len(columns)), columns, starts), (60, 400))
    actual, expected = Normalization.fit(X), Normalization.fit(X.toarray())
    assert np.array_equal((actual.center, actual.scale), (expected.center, expected.scale))
    assert np.array_equal(actual.transform(X).toarray(), expected.transform(X.toarray()))
    X.indices[entry_count - 1] = X.indices[1]
    assert np.array_equal(actual.transform(X).toarray(), expected.transform(X.toarray()))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_sample_in_several_batches_gives_the_same_statistics(convert):
    X = np.random.default_rng(0).integers(1, 50, (1000, 2200), np.int8)
    whole, part = Normalization.fit(convert(X)), Normalization.fit(X[:, -9:])
    assert np.array_equal((whole.center[-9:], whole.scale[-9:]), (part.center, part.scale))


@pytest.mark.parametrize("seed", cases.get_case_seeds(150))
def test_runs_equal_the_reference(seed, storage, instruction_set):
    rng = np.random.default_rng(seed)
    X, y = cases.generate_problem(rng, np.dtype(rng.choice(cases.DTYPES)), features=19)
    kernel = KERNELS[rng.integers(len(KERNELS))]
    if kernel is not None:
        X = rng.integers(-3, 4, X.shape) * 2.0 ** rng.integers(-30, 30, X.shape[1])
    multiclass = len(X) > 2 and rng.random() < 0.3
    options = {
        "bias": rng.random() < 0.7,
        "order": fastptron.ORDERS[rng.integers(6)],
        "slack": [0, "auto", 0.25][rng.integers(3)],
        "threshold": int(rng.integers(2)),
        "multiclass": multiclass,
        "kernel": kernel,
        "normalize": True,
        "max_passes": 4,
        "trace": True,
    }
    y = cases.draw_class_labels(rng, len(X)) if multiclass else y
    expected = reference.train(X, y, **options)
    actual = fastptron.train(cases.draw_layout(rng)(X), y, **options)
    assert (actual.trace.tolist(), actual.status) == (expected.trace, expected.status)
    if kernel is None:
        assert actual.normalized_weights.tolist() == expected.weights


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"slack": "auto"}, {"multiclass": True, "slack": 1}])
def test_calls_equal_those_on_the_transformed_rows(convert, options, storage):
    X, y = make_table(0)
    run = fastptron.train(convert(X), y, normalize=True, trace=True, **options)
    Z = run.normalization.transform(convert(X))
    assert sp.issparse(Z) == (convert is sp.csr_array)
    assert np.array_equal(to_dense(Z), run.normalization.transform(X))
    expected = fastptron.train(Z, y, bias=False, trace=True, **options)
    assert (run.trace.tolist(), run.slack) == (expected.trace.tolist(), expected.slack)
    sampling = {"size": 50, "trials": 3} | options
    for function, field in (fastptron.holdout, "errors"), (fastptron.ladder, "loo_errors"):
        actual = function(convert(X), y, normalize=True, **sampling)
        expected = function(Z, y, bias=False, **sampling)
        assert getattr(actual, field).tolist() == getattr(expected, field).tolist()
        assert actual.mistakes.tolist() == expected.mistakes.tolist()


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"slack": 1}, {"multiclass": True}, {"kernel": RBF(1)}])
def test_the_margin_is_that_of_the_transformed_rows(convert, options, storage):
    X, y = make_table(1, 100)
    margin = fastptron.margin(convert(X), y, normalize=True, **options)
    Z, bias = margin.normalization.transform(X), "kernel" in options
    expected = fastptron.margin(Z, y, bias=bias, **options)
    assert (margin.lower, margin.radius) == pytest.approx((expected.lower, expected.radius))
    assert np.array_equal(margin.predict(X), expected.predict(Z))
    order = fastptron.adversary(convert(X), y, margin)
    runs = [
        fastptron.train(X, y, normalize=True, order=o, **options) for o in (order, "adversarial")
    ]
    assert runs[0].mistakes == runs[1].mistakes <= margin.mistake_bound


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("multiclass", [False, True])
def test_weights_and_scores_are_in_the_original_units(bias, multiclass):
    X, y = make_table(2, 600)
    options = {"bias": bias, "multiclass": multiclass, "normalize": True, "slack": 1}
    run = pickle.loads(pickle.dumps(fastptron.train(X[:300], y[:300], **options)))
    expected = X @ run.weights.T + run.bias
    assert run.decision_function(X) == pytest.approx(expected, abs=1e-9)
    labels = run.classes[expected.argmax(axis=1)] if multiclass else np.sign(expected)
    assert np.array_equal(run.predict(X), labels)
    if bias:
        assert not run.weights[..., -1].any()
        assert np.mean(run.predict(X) != y) < 0.02


def test_start_is_in_the_original_units():
    X, y = make_table(3)
    first = fastptron.train(X, y, normalize=True, threshold=1)
    second = fastptron.train(X, y, normalize=True, start=(first.weights, first.bias))
    assert second.mistakes == 0
    assert second.weights == pytest.approx(first.weights)


@pytest.mark.parametrize("seed", range(10))
def test_powers_of_two_change_no_prediction(seed):
    rng = np.random.default_rng(seed)
    X, y = make_table(seed, 120, gap=-0.2)
    factors = 2.0 ** rng.integers(-200, 200, X.shape[1])
    options = {"normalize": True, "slack": "auto", "kernel": KERNELS[seed % 5]}
    first, second = (fastptron.train(A[:60], y[:60], **options) for A in (X, X * factors))
    assert np.array_equal(first.updates, second.updates)
    assert np.array_equal(first.predict(X), second.predict(X * factors))


@pytest.mark.parametrize("outlier", [-999, 1e30, np.finfo(float).max])
def test_one_outlier_leaves_the_other_rows_correct(outlier):
    X, y = make_table(4)
    X[0, 1] = outlier
    run = fastptron.train(X, y, normalize=True, slack=1, order="shuffled")
    assert np.count_nonzero(run.predict(X) != y) <= 3


def test_error_bound_needs_statistics_from_other_rows():
    X, y = make_table(5, 1000)
    for normalize in True, Normalization.fit(X):
        with pytest.raises(ValueError, match="column statistics of normalize depend on all"):
            fastptron.train(X, y, normalize=normalize).error_bound()
    normalization = Normalization.fit(X[:100])
    run = fastptron.train(X[100:], y[100:], normalize=normalization, slack="auto")
    assert run.error_bound() == fastptron.error_bound(np.count_nonzero(run.updates), 900)
    rows = 100 + run.compression
    replay = fastptron.train(X[rows], y[rows], normalize=normalization, slack="auto")
    assert np.array_equal(replay.weights, run.weights)


def test_a_custom_order_sees_the_normalized_rows():
    def select_last(state):
        assert state.scores == pytest.approx((state.y * (state.X @ state.weights))[state.wrong])
        return state.wrong[-1]

    X, y = make_table(6, 40)
    assert fastptron.train(X, y, normalize=True, order=select_last).status == "converged"


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_invalid_input_is_named(convert):
    X, y = make_table(7, 20)
    run = fastptron.train(X, y, normalize=True)
    with pytest.raises(ValueError, match="X has 2 features, but the weights have 5"):
        run.predict(convert(X[:, :2]))
    with pytest.raises(ValueError, match="needs bias=True"):
        fastptron.train(X, y, normalize=run.normalization, bias=False)
    with pytest.raises(TypeError, match="normalize"):
        fastptron.train(X, y, normalize="auto")
    X[3, 4] = np.inf
    for function in run.predict, run.normalization.transform, Normalization.fit:
        with pytest.raises(ValueError, match="infinity at row 3, column 4"):
            function(convert(X))
