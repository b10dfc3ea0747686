"""The Rust core equals the reference implementation, bit for bit."""

from fractions import Fraction

import numpy as np
import pytest

import cases
import fastptron
from fastptron import reference

pytestmark = pytest.mark.usefixtures("instruction_set")


def get_outcome(train, X, y, **options):
    try:
        run = train(X, y, trace=True, **options)
    except OverflowError:
        return "overflow"
    weights = [reference.to_list(run.weights), np.asarray(run.bias).tolist()]
    return repr(weights), list(run.trace), run.mistakes, run.passes, run.status


def draw_options(rng, n):
    limits = [{"max_passes": int(rng.integers(1, 4))}, {"max_mistakes": int(rng.integers(0, 16))}]
    return {
        "bias": bool(rng.integers(2)),
        "order": cases.draw_order(rng, n),
        "seed": int(rng.integers(2**64, dtype=np.uint64)),
        "threshold": float(rng.choice([0, 0, 0, 1, 0.1, 1e-320, 2.0**70])),
        "slack": [0, 0, "auto", 1, 0.1, 1e-320, 2.0**70][rng.integers(7)],
        **limits[rng.integers(2)],
    }


def compute_exact_scores(X, weights, bias):
    def compute_dot(x):
        return sum(Fraction(a) * Fraction(b) for a, b in zip(x, weights, strict=True))

    return [compute_dot(x) + Fraction(bias) for x in X.tolist()]


def compute_row_margins(X, y, run):
    """Return each row's y·score, or its true class's score minus the best other score."""
    if not isinstance(run.bias, list):
        return [
            s * label
            for s, label in zip(compute_exact_scores(X, *run[:2]), y.tolist(), strict=True)
        ]
    rows = zip(
        *(compute_exact_scores(X, *vector) for vector in zip(*run[:2], strict=True)), strict=True
    )
    return [s[k] - max(s[:k] + s[k + 1 :]) for s, k in zip(rows, y, strict=True)]


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_every_dtype_and_layout_in_every_order(dtype, layout):
    rng = np.random.default_rng([dtype.num, list(cases.LAYOUTS).index(layout)])
    for order in fastptron.ORDERS[:-1]:
        X, y = cases.generate_problem(rng, dtype, rows=10, features=11)
        settings = {"order": order, "max_mistakes": 6}
        expected = get_outcome(reference.train, X, y, **settings)
        assert get_outcome(fastptron.train, cases.LAYOUTS[layout](X), y, **settings) == expected


def test_generated_cases(instruction_set):
    for seed in cases.get_case_seeds(600):
        rng = np.random.default_rng([seed, len(instruction_set)])
        dtype = cases.DTYPES[rng.choice([rng.integers(11), 4, 10, 10])]
        X, y = cases.generate_problem(rng, dtype, rng.choice([12, 12, 30]), rng.choice([3, 6, 20]))
        settings = draw_options(rng, len(X))
        if len(X) > 1 and rng.random() < 0.4:
            y, settings["multiclass"] = cases.draw_class_labels(rng, len(X)), True
        expected = get_outcome(reference.train, X, y, **settings)
        assert get_outcome(fastptron.train, cases.draw_layout(rng)(X), y, **settings) == expected, (
            seed
        )


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_width_reads_its_own_columns_once(dtype):
    rng = np.random.default_rng(0)
    for d in range(1, 70):
        X = np.full((21, d + 8), np.nan, dtype)[:, 4:-4]
        X[:] = rng.integers(-9, 10, X.shape)
        y, weights = rng.choice([-1, 1], 21), rng.integers(-9, 10, d)
        assert np.array_equal(fastptron.scores(X, weights), X @ weights), d
        expected = get_outcome(reference.train, X, y, max_passes=2)
        assert get_outcome(fastptron.train, X, y, max_passes=2) == expected, d


def test_scores_have_exact_signs_and_six_digits():
    for seed in cases.get_case_seeds(400):
        rng = np.random.default_rng(seed)
        X, _ = cases.generate_problem(rng, cases.DTYPES[rng.choice([rng.integers(11), 4, 10])], 20)
        draw, dtype = [(cases.draw_floats, "f8"), (cases.draw_integers, "i8")][rng.integers(2)]
        *weights, bias = draw(rng, (1, X.shape[1] + 1), np.dtype(dtype))[0].tolist()
        actual = fastptron.scores(cases.draw_layout(rng)(X), weights, bias).tolist()
        for score, exact in zip(actual, compute_exact_scores(X, weights, bias), strict=True):
            assert (score > 0, score < 0) == (exact > 0, exact < 0), seed
            if 1e-300 < abs(exact) < 1e308:
                assert abs(Fraction(score) / exact - 1) <= 1e-6, seed


def test_prediction_is_the_first_argmax_of_the_exact_scores():
    for seed in cases.get_case_seeds(300):
        rng = np.random.default_rng(seed)
        X, _ = cases.generate_problem(
            rng, cases.DTYPES[rng.choice([rng.integers(11), 10, 10])], 50, 8
        )
        vectors = cases.draw_floats(rng, (int(rng.integers(3, 19)), X.shape[1] + 1), np.dtype("f8"))
        vectors[rng.integers(len(vectors))] = vectors[rng.integers(len(vectors))]
        model = fastptron.Perceptron()
        model.coef_, model.intercept_ = vectors[:, :-1], vectors[:, -1]
        model.classes_ = np.arange(len(vectors))
        exact = [
            *zip(*(compute_exact_scores(X, w[:-1], w[-1]) for w in vectors.tolist()), strict=True)
        ]
        rows = cases.draw_layout(rng)(X)
        predictions, actual = model.predict(rows), model.decision_function(rows)
        assert predictions.tolist() == [row.index(max(row)) for row in exact], seed
        assert np.sign(actual).tolist() == [[(s > 0) - (s < 0) for s in row] for row in exact], seed
        assert np.array_equal(actual[np.arange(len(X)), predictions], actual.max(axis=1)), seed


def test_holdout_and_its_samples():
    for seed in cases.get_case_seeds(100):
        rng = np.random.default_rng(seed)
        X, y = cases.generate_problem(rng, cases.DTYPES[rng.choice([0, 4, 9, 10, 10])], 16, 5)
        n, settings = len(X), draw_options(rng, len(X))
        if n < 2:
            continue
        if rng.random() < 0.4:
            y, settings["multiclass"] = cases.draw_class_labels(rng, n), True
        size, trials = int(rng.integers(1, n)), int(rng.choice([1, 4, 4, 35]))
        expected = []
        try:
            for trial in range(trials):
                sample, order_seed = reference.draw(n, size, settings["seed"], trial)
                run = reference.train(X, y, sample=sample, **settings | {"seed": order_seed})
                row_margins = compute_row_margins(
                    np.delete(X, sample, 0), np.delete(y, sample), run
                )
                errors = [
                    sum(value <= threshold for value in row_margins)
                    for threshold in (settings["threshold"], 0)
                ]
                converged = run.status == "converged"
                expected.append((*errors, run.mistakes, len(set(run.trace)), converged))
        except OverflowError:
            with pytest.raises(OverflowError):
                fastptron.holdout(X, y, size=size, trials=trials, **settings)
            continue
        result = fastptron.holdout(
            cases.draw_layout(rng)(X), y, size=size, trials=trials, **settings
        )
        actual = zip(
            result.errors,
            result.misclassified,
            result.mistakes,
            result.updated,
            result.converged,
            strict=True,
        )
        assert list(actual) == expected, seed
