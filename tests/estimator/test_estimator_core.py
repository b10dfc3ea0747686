"""The core's weighted, averaged, pocket and one-vs-rest runs, against the reference."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

import cases
import fastptron
from fastptron import Perceptron, reference

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def get_weights(model):
    return np.c_[model.coef_, model.intercept_].tolist()


def run_weighted_reference(X, signs, sample_weight, order, seed, passes):
    """Run the rule in exact arithmetic, with each update multiplied by its sample weight."""
    present, _ = reference.make_presenter(order, seed, 0)
    z = {
        i: [s * a for a in [*map(float, x), 1.0]]
        for i, (x, s) in enumerate(zip(X, signs, strict=True))
    }
    exact = {i: [s * a for a in [*x, 1]] for i, (x, s) in enumerate(zip(X, signs, strict=True))}
    w, history, mistakes = [0.0] * len(z[0]), [], 0
    for pass_index in range(passes):
        before = mistakes
        for row in present([i for i in z if sample_weight[i]], None, pass_index):
            products = zip(
                map(reference.Fraction, w), map(reference.Fraction, exact[row]), strict=True
            )
            if sum(a * b for a, b in products) <= 0:
                w = [a + sample_weight[row] * b for a, b in zip(w, z[row], strict=True)]
                reference.check_range(w)
                mistakes += 1
            history.append(w)
        if mistakes == before:
            break
    return w, mistakes, pass_index + 1, history


@pytest.mark.parametrize("seed", range(4))
def test_sample_weights_match_the_reference_on_every_type_and_layout(seed):
    rng = np.random.default_rng(seed)
    for _ in range(cases.get_case_count(100)):
        X, y = cases.generate_problem(rng, rng.choice(cases.DTYPES))
        if len(set(y)) < 2:
            continue
        sample_weight = rng.choice([0, 1, 1, 0.1, 3, 1e-200, 1e100], len(y))
        sample_weight[0] = sample_weight[0] or 1
        order = rng.choice(["cyclic", "reshuffled"])
        model = Perceptron(max_iter=6, shuffle=order != "cyclic", random_state=seed, weights="last")
        rows = cases.draw_layout(rng)(X)
        try:
            w, mistakes, passes, _ = run_weighted_reference(
                X.tolist(), y.tolist(), sample_weight.tolist(), str(order), seed, 6
            )
        except OverflowError:
            with pytest.raises(OverflowError):
                model.fit(rows, y, sample_weight)
            continue
        model.fit(rows, y, sample_weight)
        assert (get_weights(model), model.mistakes_, model.n_iter_) == ([w], mistakes, passes)


def generate_noisy(seed, n=60, d=5, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.6)
    y = (X @ rng.standard_normal((d, classes)) + rng.standard_normal((n, classes))).argmax(axis=1)
    return X, y, rng.choice([0, 0.5, 1, 2.3], n)


@pytest.mark.parametrize("seed", range(10))
def test_the_average_is_the_mean_over_every_presented_row(seed):
    X, y, sample_weight = generate_noisy(seed)
    *_, history = run_weighted_reference(
        X.tolist(), (2 * y - 1).tolist(), sample_weight.tolist(), "cyclic", 0, 5
    )
    model = Perceptron(max_iter=5, shuffle=False, weights="averaged").fit(X, y, sample_weight)
    np.testing.assert_allclose(get_weights(model), [np.mean(history, axis=0)], atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_the_pocket_holds_weights_of_the_run_no_worse_than_the_last(seed):
    X, y, _ = generate_noisy(seed, n=100)
    last, *_, history = run_weighted_reference(
        X.tolist(), (2 * y - 1).tolist(), [1] * 100, "reshuffled", 0, 20
    )
    [stored] = get_weights(Perceptron(max_iter=20, weights="pocket").fit(X, y))

    def count_errors(w):
        return np.sum((2 * y - 1) * (X @ w[:-1] + w[-1]) <= 0)

    assert stored in history
    assert count_errors(stored) <= min(
        count_errors(last), np.quantile([*map(count_errors, history)], 0.25)
    )


def test_in_a_stream_the_pocket_holds_the_longest_streak():
    model = Perceptron(weights="pocket", fit_intercept=False)
    model.partial_fit([[1], [1], [1], [3], [1]], [1, 1, 1, 0, 0], classes=[0, 1])
    assert model.coef_ == 1
    assert model.partial_fit([[1], [1]], [0, 0]).coef_ == -2


@pytest.mark.parametrize("weights", ["auto", "averaged", "pocket", "last"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
def test_chunks_equal_one_pass_over_all_rows(weights, form, classes):
    X, y, sample_weight = generate_noisy(1, n=400, d=12, classes=classes)
    options = {"weights": weights, "normalize": False, "class_weight": {0: 2.0, 1: 0.25}}
    expected = Perceptron(max_iter=1, shuffle=False, **options).fit(X, y, sample_weight)
    stream = Perceptron(shuffle=False, **options)
    for part in np.split(np.arange(400), [1, 2, 3, 4, 9, 150, 151, 398, 399]):
        stream.partial_fit(form(X[part]), y[part], range(classes), sample_weight[part])
        assert stream.coef_.shape == expected.coef_.shape
    assert (get_weights(stream), stream.mistakes_) == (get_weights(expected), expected.mistakes_)


def test_each_class_is_a_run_of_train_and_auto_keeps_its_separator():
    X, y = load_digits(return_X_y=True)
    auto, mean = (
        Perceptron(max_iter=60, weights=mode, threshold=0, normalize=False, multi_class="ovr").fit(
            X, y
        )
        for mode in ("auto", "averaged")
    )
    assert 0 < auto.class_converged_.sum() < 10
    for k in range(10):
        run = fastptron.train(X, y == k, order="reshuffled", max_passes=60)
        assert (auto.class_mistakes_[k], auto.class_n_iter_[k]) == (run.mistakes, run.passes)
        expected = run.weights if run.status == "converged" else mean.coef_[k]
        assert np.array_equal(auto.coef_[k], expected)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda X: X.astype(np.float32)])
@pytest.mark.parametrize("options", [{"shuffle": False, "max_iter": 3}, {"max_iter": 3}, {}])
@pytest.mark.parametrize("threshold", [0, 30])
def test_fused_one_vs_rest_equals_separate_runs_on_wide_sparse_rows(form, options, threshold):
    options = {**options, "multi_class": "ovr", "threshold": threshold, "normalize": False}

    def pad_columns(X):
        X = sparse.csr_array(X)
        X.resize(len(y), 400_000)
        return X

    X, y, sample_weight = generate_noisy(2, n=6000, d=100, classes=7)
    X = form(X)
    dense, separate = (Perceptron(class_weight="balanced", n_jobs=n, **options) for n in (2, 1))
    dense.fit(X, y, sample_weight + 1), separate.fit(pad_columns(X), y, sample_weight + 1)
    for _ in range(2):
        assert np.array_equal(dense.coef_, separate.coef_[:, :100])
        assert np.array_equal(dense.intercept_, separate.intercept_)
        assert np.array_equal(dense.class_n_iter_, separate.class_n_iter_)
        assert np.array_equal(dense.class_mistakes_, separate.class_mistakes_)
        dense.set_params(class_weight=None).partial_fit(X, y)
        separate.set_params(class_weight=None).partial_fit(pad_columns(X), y)


def test_a_million_sparse_features():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 10**6), density=2e-5, format="csr", random_state=rng)
    y = rng.integers(3, size=2000)
    assert np.array_equal(Perceptron().fit(X, y).predict(X), y)
