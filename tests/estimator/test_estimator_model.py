"""`Perceptron`'s trained state: the joint rule, voting, initial weights and refits."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

import cases
import fastptron
from estimator.problems import get_planes
from fastptron import Perceptron, reference

DIGITS, DIGIT = load_digits(return_X_y=True)
SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]
ignore_convergence = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (SQUARE, [0, 0, 0, 1]),
        (SQUARE, [0, 1, 1, 1]),
        (SQUARE, [0, 1, 2, 3]),
        ([[5], [6]], [5, 6]),
        ([[5], [6]] * 50, [5, 6] * 50),
        ([[50], [51]], [0, 1]),
        ([[1], [2], [3]], list("abc")),
        ([[1e-3, 0], [0, 1e-3]], [0, 1]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_tiny_separable_sets_are_separated(X, y, seed):
    assert Perceptron(random_state=seed).fit(X, y).predict(X).tolist() == y


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("load", [load_iris, load_breast_cancer, load_digits])
@pytest.mark.parametrize("options", [{}, {"max_iter": 3}, {"tol": 1e-3}], ids=str)
def test_an_ordinary_fit_does_not_warn_and_is_the_same_on_every_layout(load, options):
    X, y = load(return_X_y=True)
    expected = Perceptron(**options).fit(X, y)
    assert expected.threshold_ > 0
    for name in "fortran", "csr", "csr64 unsorted", "frame":
        model = Perceptron(**options).fit(cases.LAYOUTS[name](X), y)
        assert np.array_equal(get_planes(model), get_planes(expected))


@ignore_convergence
@pytest.mark.parametrize("order", ["cyclic", "reshuffled"])
@pytest.mark.parametrize("y", [DIGIT, DIGIT % 2], ids=["joint", "two classes"])
def test_a_fit_is_a_run_of_train(order, y):
    options = {"multi_class": "joint", "threshold": 900, "max_iter": 7, "weights": "last"}
    model = Perceptron(shuffle=order != "cyclic", **options).fit(DIGITS, y)
    settings = {"order": order, "threshold": 900, "max_passes": 7, "multiclass": y.max() > 1}
    run = fastptron.train(DIGITS, y, **settings)
    assert get_planes(model).tolist() == np.c_[np.atleast_2d(run.weights), run.bias].tolist()
    assert model.mistakes_ == run.mistakes


def compute_weight_history(X, y, sample_weight, start, passes):
    """The weights after each row of a cyclic run, exactly: one plane, or the joint rule."""
    w = np.array([[Fraction(value) for value in row] for row in start.tolist()])
    rows, history = [np.array([*map(Fraction, x), 1]) for x in X.tolist()], []
    for _ in range(passes):
        before = w
        for x, own, step in zip(rows, y, sample_weight.tolist(), strict=True):
            signs, scores = np.zeros(len(w), int), list(w @ x)
            signs[own % len(w)] = 1 if len(w) > 1 or own else -1
            if len(w) > 1:
                signs[max((k for k in range(len(w)) if k != own), key=scores.__getitem__)] = -1
            if signs @ scores <= 0:
                w = w + np.outer(signs, x) * Fraction(step)
            history.append(w)
        if w is before:
            break
    return history, np.array(rows)


@ignore_convergence
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_the_average_the_pocket_and_the_votes_are_those_of_the_weight_history(classes, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (30, 3)) / [1, 8][seed % 2]
    y, sample_weight = rng.permutation(30) % classes, rng.choice([1, 1, 0.5, 3], 30)
    start = rng.integers(-2, 3, (classes if classes > 2 else 1, 4)) * (seed > 2)
    history, rows = compute_weight_history(X, y, sample_weight, start, 3)

    def fit(weights):
        model = Perceptron(weights=weights, multi_class="joint", shuffle=False, max_iter=3)
        given = {"coef_init": start[:, :-1], "intercept_init": start[:, -1]} if seed > 2 else {}
        return model.fit(cases.draw_layout(rng)(X), y, sample_weight, **given)

    np.testing.assert_allclose(
        get_planes(fit("averaged")), np.mean(history, 0).astype(float), atol=1e-12
    )
    assert any(np.array_equal(get_planes(fit("pocket")), w) for w in history)
    scores = np.array([rows @ w.T for w in history])
    votes = np.sign(scores[..., 0]) if classes == 2 else np.eye(classes)[scores.argmax(axis=2)]
    voted, fractions = pickle.loads(pickle.dumps(fit("voted"))), votes.astype(float).mean(axis=0)
    np.testing.assert_allclose(voted.decision_function(X), fractions, atol=1e-12)
    assert np.array_equal(
        voted.predict(X), fractions >= 0 if classes == 2 else fractions.argmax(axis=1)
    )


@ignore_convergence
@pytest.mark.parametrize("rule", ["joint", "ovr"])
def test_voters_accumulate_over_chunks_of_any_type(rule):
    options = {"weights": "voted", "multi_class": rule}
    expected = Perceptron(max_iter=1, shuffle=False, **options).fit(DIGITS[:400], DIGIT[:400])
    stream = Perceptron(**options)
    forms = [np.asarray, sparse.csr_array, lambda X: X.astype(np.uint8)]
    for number, part in enumerate(np.split(np.arange(400), [1, 2, 90, 91, 300])):
        stream.partial_fit(forms[number % 3](DIGITS[part]), DIGIT[part], classes=range(10))
        assert stream.coef_.shape == (10, 64)
    assert np.array_equal(stream.decision_function(DIGITS), expected.decision_function(DIGITS))
    if rule == "ovr":
        binary = Perceptron(max_iter=1, shuffle=False, **options).fit(
            DIGITS[:400], DIGIT[:400] == 3
        )
        assert np.array_equal(
            binary.decision_function(DIGITS), expected.decision_function(DIGITS)[:, 3]
        )


@pytest.mark.parametrize("weights", ["auto", "pocket"])
@ignore_convergence
def test_a_joint_model_of_very_many_columns_resumes_from_its_pickle(weights):
    X = sparse.csr_array(DIGITS[:300])
    wide = sparse.csr_array((X.data, X.indices * 999, X.indptr), shape=(300, 64_000))
    compact, model = (
        Perceptron(weights=weights, multi_class="joint", normalize=False).fit(rows[:99], DIGIT[:99])
        for rows in (X, wide)
    )
    model = pickle.loads(pickle.dumps(model)).partial_fit(wide, DIGIT[:300])
    assert np.array_equal(model.coef_[:, :63_000:999], compact.partial_fit(X, DIGIT[:300]).coef_)


@pytest.mark.parametrize("y", [DIGIT, DIGIT % 2], ids=["ten classes", "two"])
@pytest.mark.parametrize(
    "options",
    [{"tol": 1e-3}, {"tol": 5, "n_iter_no_change": 2}, {"tol": 1, "eta0": 0.25}],
    ids=str,
)
def test_tol_eta0_and_coef_init_mean_what_they_do_in_scikit_learn(y, options):
    start = np.random.default_rng(0).integers(-9, 9, (10 if y.max() > 1 else 1, 65)).astype(float)
    model, peer = (
        estimator(shuffle=False, **options, **extra).fit(
            DIGITS, y, coef_init=start[:, :-1].copy(), intercept_init=start[:, -1].copy()
        )
        for estimator, extra in [(Perceptron, {"weights": "last"}), (linear_model.Perceptron, {})]
    )
    assert np.array_equal(get_planes(model), get_planes(peer))
    assert model.n_iter_ <= peer.n_iter_


def test_the_default_fit_only_scales_with_eta0():
    one, eighth = (Perceptron(eta0=eta0).fit(DIGITS, DIGIT) for eta0 in (1, 0.125))
    assert np.array_equal(get_planes(one), 8 * get_planes(eighth))


@ignore_convergence
def test_one_against_the_rest_predicts_the_same_on_every_layout():
    rng = np.random.default_rng(0)
    X, y = rng.integers(-9, 10, (3000, 9)) / 10, rng.integers(3, size=3000)
    model = Perceptron(weights="last", fit_intercept=False, max_iter=2).fit(X, y)
    exact = [
        [
            sum(map(lambda a, b: reference.to_exact(a) * reference.to_exact(b), x, w, strict=True))
            for w in model.coef_.tolist()
        ]
        for x in X.tolist()
    ]
    for name in "c", "fortran", "csr":
        assert model.predict(cases.LAYOUTS[name](X)).tolist() == [
            row.index(max(row)) for row in exact
        ]


@pytest.mark.parametrize(
    ("name", "advice"),
    [("penalty", "threshold="), ("early_stopping", "tol="), ("verbose", "n_iter_")],
)
def test_an_unsupported_parameter_names_its_alternative(name, advice):
    with pytest.raises(TypeError, match=f"{name}.*{advice}"):
        Perceptron(**{name: 1})
