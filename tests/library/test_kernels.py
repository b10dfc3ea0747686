"""Kernel runs against known results, the reference implementation and explicit features."""

import math
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import cases
import fastptron
from fastptron import RBF, Polynomial, reference

SQUARE, XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [-1, 1, 1, -1]
DIGITS, DIGIT = load_digits(return_X_y=True)


@pytest.mark.parametrize(
    ("X", "options", "updates", "passes"),
    [
        (SQUARE, {"kernel": Polynomial(2)}, [8, 6, 6, 5], 9),
        (2 * SQUARE - 1, {"kernel": Polynomial(2), "bias": False}, [1, 1, 1, 1], 2),
        (SQUARE, {"kernel": RBF(1), "bias": False}, [1, 1, 1, 1], 2),
    ],
)
def test_xor(X, options, updates, passes):
    run = pickle.loads(pickle.dumps(fastptron.train(X, XOR, **options)))
    assert (run.updates.tolist(), run.passes, run.predict(X).tolist()) == (updates, passes, XOR)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, np.asfortranarray])
@pytest.mark.parametrize("cache_size", [0, 1, 1024])
def test_digits(convert, cache_size):
    run = fastptron.train(convert(DIGITS), DIGIT == 8, kernel=Polynomial(2), cache_size=cache_size)
    assert (run.mistakes, len(run.compression), run.passes) == (878, 232, 59)


@pytest.mark.parametrize("kernel", [RBF(0.05), Polynomial(3, 0.1)])
@pytest.mark.parametrize("last_value", [1, 0.123456, 300])
@pytest.mark.parametrize("feature_count", [63, 64])
def test_8_bit_images_match_float64_products(kernel, last_value, feature_count):
    """The rows are multiples of 1/255, unless the last value is off that grid or beyond int16."""
    X, y = np.round(DIGITS[:300, :feature_count] * 15.9) / 255, np.where(DIGIT[:300] < 5, 1, -1)
    X[-1, -1] = last_value
    gram = (rbf_kernel if isinstance(kernel, RBF) else polynomial_kernel)(X, **vars(kernel))
    coefficients = np.zeros(len(X))
    for row in [*range(len(X))] * 6:
        coefficients[row] += y[row] * (y[row] * (gram[row] @ coefficients) <= 20)
    run = fastptron.train(X, y, kernel=kernel, bias=False, threshold=20, max_passes=6)
    assert np.array_equal(run.updates, abs(coefficients))
    assert len(run.compression) >= 128
    assert np.allclose(run.decision_function(X), gram @ coefficients, rtol=1e-12, atol=1e-10)


def test_banknote(data_dir):
    """In float64 the tiny score of row 765 is lost in the bias, giving 42 mistakes on 28 rows."""
    banknotes = np.loadtxt(data_dir / "data_banknote_authentication.txt", delimiter=",")
    X, y, kernel = banknotes[:, :-1], banknotes[:, -1], RBF(1 / 8)
    run = fastptron.train(X, y, kernel=kernel, trace=True)
    assert (run.mistakes, len(run.compression), run.passes) == (44, 30, 15)
    expected = reference.train(X, y, kernel=kernel, max_passes=2).trace
    assert run.trace[: len(expected)].tolist() == expected


def generate_edge_case(rng):
    """Draw a problem with ties, large offsets, or kernel values that underflow."""
    n, d = int(rng.integers(2, 13)), int(rng.choice([1, 2, 3, 14, 40]))
    X = rng.integers(-2, 3, (n, d)) * (rng.random((n, d)) < rng.choice([1, 1, 0.04]))
    X = [
        lambda: X,
        lambda: X / 10,
        lambda: X * 40.0,
        lambda: X + 10 ** int(rng.integers(3, 18)),
        lambda: X * 10.0 ** rng.integers(-170, 20),
        lambda: rng.standard_normal((n, d)).astype(rng.choice(["f4", "f8"])),
    ][rng.integers(6)]()
    gamma = float(rng.choice([1, 1, 0.1, 3, 1e-9]))
    kernel = Polynomial(int(rng.integers(1, 5)), gamma, float(rng.choice([0, 1, 0.3])))
    options = {
        "kernel": kernel if rng.random() < 0.5 else RBF(gamma),
        "multiclass": rng.random() < 0.4,
        "bias": bool(rng.integers(2)),
        "order": cases.draw_order(rng, n),
        "seed": int(rng.integers(99)),
        "threshold": float(rng.choice([0, 0, 1, 0.1])),
        "slack": [0, 0, "auto", 1, 0.1][rng.integers(5)],
        "max_mistakes": int(rng.integers(20)),
    }
    return (
        X,
        cases.draw_class_labels(rng, n) if options["multiclass"] else np.arange(n) % 2,
        options,
    )


def compute_exact_scores(X, y, options, trace):
    """Replay `trace` in the reference, and return each row's score for each weight vector."""
    class_count = y.max() + 1
    vector_count = class_count if options["multiclass"] else 1
    w = reference.KernelWeights(X.tolist(), vector_count, options["kernel"], options["bias"])
    z = (
        reference.make_joint_signs(w, y.tolist(), class_count)
        if vector_count > 1
        else lambda i: [(0, 2 * int(y[i]) - 1)]
    )
    for row in trace:
        for k, sign in z(row):
            w.add(k, sign, row)
    return [[w.dot(k, row) for k in range(vector_count)] for row in range(len(X))]


def test_runs_and_predictions_equal_the_reference(instruction_set):
    for seed in cases.get_case_seeds(120):
        rng = np.random.default_rng([seed, len(instruction_set)])
        X, y, options = generate_edge_case(rng)
        expected, rows = reference.train(X, y, **options), cases.draw_layout(rng)(X)
        run = fastptron.train(rows, y, trace=True, cache_size=rng.choice([0, 1]), **options)
        actual = (run.weights, np.asarray(run.bias).tolist(), run.mistakes, run.passes, run.status)
        assert (*actual, run.trace.tolist()) == expected, seed
        scores, queries = (
            compute_exact_scores(X, y, options, expected.trace),
            cases.draw_layout(rng)(X),
        )
        signs = np.sign(run.decision_function(queries)).reshape(len(X), -1).tolist()
        assert signs == [[(s > 0) - (s < 0) for s in row] for row in scores], seed
        predictions = [s.index(max(s)) if options["multiclass"] else s[0] >= 0 for s in scores]
        assert run.predict(queries).tolist() == predictions, seed


def test_holdout_equals_the_reference():
    for seed in cases.get_case_seeds(60):
        rng = np.random.default_rng(seed)
        X, y, options = generate_edge_case(rng)
        size, expected = int(rng.integers(1, len(X))), []
        for trial in range(3):
            sample, order_seed = reference.draw(len(X), size, options["seed"], trial)
            run = reference.train(X, y, sample=sample, **options | {"seed": order_seed})
            row_margins = [
                s[k] + -max(s[:k] + s[k + 1 :]) if len(s) > 1 else s[0] * (2 * k - 1)
                for s, k in zip(
                    compute_exact_scores(X, y, options, run.trace), y.tolist(), strict=True
                )
            ]
            test_margins = [value for row, value in enumerate(row_margins) if row not in sample]
            counts = [
                sum(value <= threshold for value in test_margins)
                for threshold in (options["threshold"], 0)
            ]
            expected.append((*counts, run.mistakes))
        actual = fastptron.holdout(cases.draw_layout(rng)(X), y, size=size, trials=3, **options)
        assert [
            *zip(actual.errors, actual.misclassified, actual.mistakes, strict=True)
        ] == expected, seed


@pytest.mark.parametrize("order", fastptron.ORDERS[:-1])
@pytest.mark.parametrize("options", [{}, {"slack": 64}, {"multiclass": True}], ids=str)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_polynomial_run_is_the_linear_run_on_explicit_features(order, options, is_sparse):
    """These runs are long enough to leave updates pending, and to fill the cache."""
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (700, 14)) * (rng.random((700, 14)) < 0.7)
    y = (X[:, 0] * X[:, 1] + X[:, 2] > 0) + (X[:, 3] > 1) * ("multiclass" in options)
    augmented = np.c_[X, np.ones(len(X), int)] / 2
    features = (augmented[:, :, None] * augmented[:, None, :]).reshape(len(X), -1)
    options = {**options, "order": order, "max_mistakes": 1500, "trace": True}
    rows = sp.hstack([sp.csr_array(X), sp.csr_array((700, 999), dtype=int)]) if is_sparse else X
    run = fastptron.train(rows, y, kernel=Polynomial(2, 0.25, 0.25), cache_size=1, **options)
    linear = fastptron.train(features, y, **options)
    assert np.array_equal(run.trace, linear.trace)
    assert np.array_equal(run.decision_function(rows), linear.decision_function(features))


@pytest.mark.parametrize(
    ("kernel", "compute_gram"),
    [
        (RBF(0.001), lambda A, B: rbf_kernel(A, B, 0.001)),
        (Polynomial(3, 0.01, 2), lambda A, B: polynomial_kernel(A, B, 3, 0.01, 2)),
    ],
)
def test_scores_follow_scikit_learns_formulas_on_any_threads(kernel, compute_gram):
    serial, parallel = (
        fastptron.train(DIGITS, DIGIT, kernel=kernel, multiclass=True, threads=n) for n in (1, 2)
    )
    assert np.array_equal(serial.updates, parallel.updates)
    expected = (
        compute_gram(DIGITS, serial.expansion.X) @ serial.expansion.coefficients + serial.bias
    )
    np.testing.assert_allclose(parallel.decision_function(DIGITS), expected, rtol=1e-7, atol=1e-7)
    assert np.array_equal(serial.predict(DIGITS), DIGIT)


def test_distant_row_gets_the_sign_of_its_nearest_support_vector():
    run = fastptron.train([[0], [100]], ["low", "high"], kernel=RBF(1), bias=False)
    near = math.nextafter(50, 0), 50, math.nextafter(50, 99)
    scores = run.decision_function(np.c_[[-1e6, *near, 1e6]])
    assert np.sign(scores).tolist() == [1, 1, 0, -1, -1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Polynomial(0), ValueError, "degree must be at least 1"),
        (lambda: Polynomial(2.5), TypeError, "degree must be an integer"),
        (lambda: Polynomial(10**6), ValueError, "degree must be at most 64"),
        (lambda: Polynomial(2, coef0=-1), ValueError, "coef0"),
        (lambda: RBF(0), ValueError, "gamma must be positive"),
        (lambda: RBF(math.nan), ValueError, "gamma"),
        (lambda: fastptron.train(SQUARE, XOR, kernel="rbf"), TypeError, "Polynomial"),
        (lambda: fastptron.train(SQUARE * 1e99, XOR, kernel=Polynomial(9)), OverflowError, "row 1"),
        (lambda: fastptron.train(SQUARE, XOR, kernel=RBF(1), cache_size=-1), ValueError, "cache"),
        (lambda: fastptron.train(SQUARE, XOR, kernel=RBF(1), start=([0], 0)), ValueError, "start"),
        (lambda: fastptron.train(SQUARE, XOR, kernel=RBF(1)).predict([[1]]), ValueError, "1 feat"),
    ],
)
def test_invalid_kernel_argument_is_rejected(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("function", [fastptron.margin, fastptron.is_separable])
def test_kernel_margin_rejects_a_cache_size_below_its_minimum(function):
    assert function(SQUARE, XOR, kernel=RBF(1), cache_size=32)
    with pytest.raises(ValueError, match="cache_size must be finite and at least 32, not 1"):
        function(SQUARE, XOR, kernel=RBF(1), cache_size=1)
