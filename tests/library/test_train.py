"""`train` against known results and independent implementations."""

import functools
import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_iris, load_svmlight_file
from sklearn.linear_model import Perceptron

import cases
import fastptron
from fastptron import reference
from library.common import DIGIT, DIGITS, XOR, get_run_fields


@pytest.mark.parametrize("train", [fastptron.train, reference.train])
@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize(
    ("X", "y", "weights", "bias", "mistakes", "passes"),
    [
        ([[2, 1], [1, 2], [-1, -2], [-2, -1]], [1, 1, -1, -1], [2, 1], 1, 1, 2),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1], [3, 2], -4, 18, 9),
        ([[1], [-1]], [1, -1], [2], 0, 2, 2),
        ([[1], [2]], [-1, 1], [2], -3, 13, 9),
        ([[3], [4]], [-1, 1], [2], -7, 53, 31),
        ([[10], [20]], [-1, 1], [10], -101, 305, 204),
        ([[1, 2], [3, 0], [0, 5]], [1, -1, 1], [-2, 2], 0, 2, 2),
    ],
)
def test_small_cyclic_runs(train, dtype, X, y, weights, bias, mistakes, passes):
    run = train(np.array(X, dtype, order="F"), y)
    actual = (list(run.weights), run.bias, run.mistakes, run.passes, run.status)
    assert actual == (weights, bias, mistakes, passes, "converged")


@pytest.mark.parametrize(
    ("load", "positive", "expected"),
    [
        (load_iris, 0, (5, 4, 1)),
        (load_digits, 0, (70, 6, -4)),
        (load_digits, 1, (866_602, 59_808, -38_968)),
    ],
)
def test_bundled_data(load, positive, expected):
    X, y = load(return_X_y=True)
    run = fastptron.train(X, y == positive, trace=True)
    assert (run.mistakes, run.passes, run.bias) == expected
    assert (run.predict(X) == (y == positive)).all()
    assert np.array_equal(run.updates, np.bincount(run.trace, minlength=len(X)))


def test_sonar(data_dir):
    cells = np.loadtxt(data_dir / "sonar.csv", delimiter=",", dtype=str)
    run = fastptron.train(cells[:, :-1].astype(float), cells[:, -1] == "M")
    assert (run.mistakes, run.passes, run.bias) == (2_729_231, 275_227, -219)


def test_mushrooms_as_sparse_input(data_dir):
    run = fastptron.train(*load_svmlight_file(data_dir / "agaricus.txt.train"))
    assert (run.mistakes, run.passes, run.bias) == (139, 15, 1)


@pytest.mark.parametrize("digit", range(10))
def test_scikit_learn_gives_the_same_weights(digit):
    X, y = load_digits(return_X_y=True)
    run = fastptron.train(X, y == digit, max_passes=300)
    baseline = Perceptron(shuffle=False, tol=None, max_iter=run.passes).fit(X, y == digit)
    assert [*run.weights, run.bias] == [*baseline.coef_[0], *baseline.intercept_]


def test_unit_vectors_attain_the_mistake_bound():
    assert fastptron.train(np.eye(9), np.ones(9), bias=False).mistakes == 9


@pytest.mark.parametrize("d", [1, 4, 9])
def test_exponentially_many_mistakes(d):
    run = fastptron.train(2 * np.eye(d, dtype=int) - np.tri(d, dtype=int), [1] * d, bias=False)
    assert (run.mistakes, list(run.weights)) == ((4**d - 1) // 3, [2**k for k in range(d)])


@pytest.mark.parametrize("X", [[[1, 1, 1], [1e16, 1, -1e16]], [[1e-200]]])
def test_rounding_and_underflow_add_no_mistake(X):
    run = fastptron.train(X, [1] * len(X), bias=False)
    assert (run.mistakes, run.status) == (1, "converged")


def test_mistakes_can_exceed_the_bound_from_the_svm_margin():
    assert fastptron.train([[3], [6]], [-1, 1]).mistakes == 32


@functools.cache
def run_numpy_loop(n, d, passes, slack):
    """Return integer signed rows and their cyclic trace. With slack, 2% of labels are flipped."""
    X, y = cases.generate_separable(np.random.default_rng(d), n, d, 0.01)
    y[::50] *= -1 if slack else 1
    Z = np.round(np.column_stack([X, np.ones(n)]) * y[:, None] * 2**10).astype(np.int64)
    w, slack_terms, trace = np.zeros(d + 1, np.int64), np.zeros(n, np.int64), []
    for _ in range(passes):
        row = 0
        while row < n:
            violated = np.flatnonzero(Z[row : row + 200] @ w + slack_terms[row : row + 200] <= 0)
            if len(violated):
                trace.append(row + violated[0])
                w += Z[trace[-1]]
                slack_terms[trace[-1]] += slack * 2**20
            row += violated[0] + 1 if len(violated) else 200
    return Z, trace


# The last two are large enough for a dense copy, and for speculation.
LONG_RUNS = (
    (150, 20, 60, 0),
    (3000, 3, 60, 0),
    (1500, 70, 60, 0),
    (9000, 20, 60, 2),
    (30_000, 128, 200, 0),
)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("n", "d", "passes", "slack"), LONG_RUNS)
def test_long_run_equals_a_numpy_loop(n, d, passes, slack):
    Z, trace = run_numpy_loop(n, d, passes, slack)
    for scale, threads in itertools.product([1, 2**-10], [1, 2]):
        options = {"slack": slack * 2**20 * scale**2, "max_passes": passes, "threads": threads}
        run = fastptron.train(Z * scale, np.ones(n), bias=False, trace=True, **options)
        assert run.trace.tolist() == trace


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_overflowing_slack_term_does_not_screen_a_violated_row(convert):
    X, y = convert(np.full((60_000, 1), 1e149)), np.where(np.arange(60_000) > 0, 1, -1)
    run = fastptron.train(X, y, bias=False, slack=1e308, start=([1e165], 0), max_passes=50)
    assert (run.mistakes, run.status) == (50, "limit")


@pytest.mark.parametrize("order", fastptron.ORDERS)
def test_run_is_independent_of_layout_and_threads(order):
    X, y = cases.generate_separable(np.random.default_rng(1), 70_001, 37, 0.1)
    X = X.astype(np.float32)
    options = {"order": order, "trace": True, "max_mistakes": 120 if order == "uniform" else 1500}
    expected = get_run_fields(fastptron.train(X, y, threads=1, **options))
    for convert in (X.astype(float, order="F"), sp.csr_array(X), cases.to_strided(X)):
        assert get_run_fields(fastptron.train(convert, y, threads=3, **options)) == expected


def test_pickled_run_resumes_from_start():
    X, y = cases.generate_separable(np.random.default_rng(5), 300, 4, 0.01)
    first = pickle.loads(pickle.dumps(fastptron.train(X, y, max_passes=2)))
    rest = fastptron.train(X, y, start=(first.weights, first.bias))
    assert get_run_fields(rest)[:2] == get_run_fields(fastptron.train(X, y))[:2]


def get_counts(run):
    return run.mistakes, np.count_nonzero(run.updates), run.passes, run.bias


@pytest.mark.parametrize(
    ("X", "y", "slack", "expected"),
    [
        (*XOR, 1, (4, 4, 2, 0)),
        ([[0], [1], [2]], [1, -1, 1], 1, (4, 3, 3, 0)),
        ([[1], [1]], [1, -1], 1, (2, 2, 2, 0)),
        (DIGITS, DIGIT == 8, 4096, (276, 260, 8, -14)),
        (sp.csr_array(DIGITS), DIGIT == 8, 4096, (276, 260, 8, -14)),
    ],
)
def test_slack_runs(X, y, slack, expected):
    assert get_counts(fastptron.train(X, y, slack=slack)) == expected


def test_slack_runs_on_public_data(data_dir):
    banknotes = np.loadtxt(data_dir / "data_banknote_authentication.txt", delimiter=",")
    sonar = np.loadtxt(data_dir / "sonar.csv", delimiter=",", dtype=str)
    for X, y, slack, expected in [
        (banknotes[:, :-1], banknotes[:, -1], 512, (105, 105, 8, 35)),
        (*load_svmlight_file(data_dir / "heart_scale"), 16, (96, 95, 6, 4)),
        (sonar[:, :-1].astype(float), sonar[:, -1] == "M", 1, (858, 148, 247, -10)),
    ]:
        assert get_counts(fastptron.train(X, y, slack=slack)) == expected


@pytest.mark.parametrize("order", ["cyclic", "reshuffled", "most_violated"])
@pytest.mark.parametrize("shape", [(60, 4), (3000, 3)])
def test_long_runs_with_slack_equal_the_rule_in_integers(order, shape):
    """The runs are long enough for safe screening to skip rows."""
    rng = np.random.default_rng(0)
    X, y = cases.generate_separable(rng, *shape, 0.1)
    X, y[:4] = np.round(X * 9).astype(int), -y[:4]
    run = fastptron.train(X, y, slack=0.25, order=order, max_mistakes=4000, trace=True)
    Z, rows = np.c_[X, np.ones(len(X), int)] * y[:, None], np.arange(len(X))
    w, updates, trace = np.zeros(Z.shape[1]), np.zeros(len(X)), []
    for pass_index in itertools.count():
        previous_length = len(trace)
        if order == "reshuffled":
            rows = np.array(
                sorted(range(len(X)), key=lambda row: reference.mix(0, pass_index, row))
            )
        remaining = [(Z @ w + updates / 4).argmin()] if order == "most_violated" else rows
        while len(violated := np.flatnonzero(Z[remaining] @ w + updates[remaining] / 4 <= 0)):
            row, remaining = remaining[violated[0]], remaining[violated[0] + 1 :]
            w, updates[row] = w + Z[row], updates[row] + 1
            trace.append(row)
        if len(trace) in (previous_length, *range(4000, 8000)):
            break
    assert run.mistakes > 1000
    assert run.trace.tolist() == trace[:4000]


def test_joint_rule_gives_known_weights():
    run = fastptron.train([[-1], [0], [1]], list("abc"), multiclass=True)
    assert (run.mistakes, run.passes) == (13, 8)
    assert np.c_[run.weights, run.bias].tolist() == [[-3, -1], [0, 1], [3, 0]]
    assert pickle.loads(pickle.dumps(run)).predict([[-1], [0], [1]]).tolist() == list("abc")
    run = fastptron.train(DIGITS, DIGIT, multiclass=True)
    assert (run.mistakes, run.passes) == (3867, 115)
    assert run.bias.tolist() == [2, -52, 5, 7, 38, -4, 1, 9, 20, -26]
    assert np.array_equal(run.decision_function(DIGITS), DIGITS @ run.weights.T + run.bias)
