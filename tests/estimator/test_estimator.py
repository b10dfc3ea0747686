"""`Perceptron` as a scikit-learn estimator: parameters, input, state and pickles."""

import copy
import pickle
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.datasets import load_digits, load_iris, load_svmlight_file
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from fastptron import KernelPerceptron, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DIGITS, DIGIT = load_digits(return_X_y=True)
IRIS, SPECIES = load_iris(return_X_y=True)
TEXTBOOK = {"threshold": 0, "multi_class": "ovr", "normalize": False}
WEIGHT_MODES = ["auto", "averaged", "voted", "pocket", "last"]
# scikit-learn's own Perceptron is expected to fail these two checks.
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "a larger update is not a repeated row"
    for form in ("dense", "sparse")
}


def have_equal_weights(a, b):
    return np.array_equal(a.coef_, b.coef_) and np.array_equal(a.intercept_, b.intercept_)


@parametrize_with_checks(
    [Perceptron(), Perceptron(weights="pocket"), Perceptron(weights="voted", normalize=True)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_feature_names():
    check_dataframe_column_names_consistency("Perceptron", Perceptron())
    model = Perceptron().fit(pd.DataFrame(IRIS, columns=list("abcd")), SPECIES)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert not hasattr(model.fit(IRIS, SPECIES), "feature_names_in_")


def test_pipeline_search_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), Perceptron(max_iter=7, shuffle=False))
    peer = make_pipeline(
        StandardScaler(), linear_model.Perceptron(max_iter=7, shuffle=False, tol=None)
    )
    search = GridSearchCV(pipeline, {"perceptron__weights": WEIGHT_MODES}, n_jobs=2).fit(
        IRIS, SPECIES
    )
    expected = cross_val_score(peer, IRIS, SPECIES)
    assert search.cv_results_["mean_test_score"][-1] == pytest.approx(expected.mean())
    assert (
        cross_val_score(pipeline, IRIS, SPECIES).mean() == search.cv_results_["mean_test_score"][0]
    )


@pytest.mark.parametrize("y", [DIGIT, DIGIT % 2])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0.3, 1: 2.0}])
def test_the_last_weights_are_scikit_learns(y, fit_intercept, class_weight):
    options = {"max_iter": 8, "shuffle": False, "fit_intercept": fit_intercept}
    sample_weight = class_weight and np.random.default_rng(0).random(len(y))
    model = Perceptron(weights="last", class_weight=class_weight, **options)
    peer = linear_model.Perceptron(tol=None, class_weight=class_weight, **options)
    (
        model.fit(DIGITS, y, sample_weight=sample_weight),
        peer.fit(DIGITS, y, sample_weight=sample_weight),
    )
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-9)
    np.testing.assert_allclose(
        model.decision_function(DIGITS), peer.decision_function(DIGITS), atol=1e-6
    )


def test_known_answers_where_scikit_learn_stops_early_or_fails():
    model = Perceptron(shuffle=False, **TEXTBOOK).fit([[3], [4]], ["no", "yes"])
    assert (model.coef_, model.intercept_, model.mistakes_, model.n_iter_) == (2, -7, 53, 31)
    assert model.predict([[3], [3.5]]).tolist() == ["no", "yes"]
    model.fit(sparse.csr_array([[1], [2]]), [0, 1])
    assert (model.coef_, model.intercept_, model.converged_) == (2, -3, True)
    model.set_params(max_iter=10**5).fit(DIGITS, DIGIT == 1)
    assert (model.mistakes_, model.n_iter_, model.intercept_) == (866_602, 59_808, -38_968)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_labels_from_pandas(dtype):
    names = pd.Series(np.array(["c", "a", "b"])[SPECIES], dtype=dtype)
    model = Perceptron().fit(IRIS, names)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.score(IRIS, names) == Perceptron().fit(IRIS, SPECIES).score(IRIS, SPECIES)


def test_known_counts_on_the_mushroom_data(data_dir):
    model = Perceptron(shuffle=False, **TEXTBOOK)
    model.fit(*load_svmlight_file(data_dir / "agaricus.txt.train"))
    assert (model.mistakes_, model.n_iter_, model.intercept_) == (139, 15, 1)


@pytest.mark.filterwarnings("error")
def test_convergence_warning_names_only_classes_left_unseparated():
    assert Perceptron(**TEXTBOOK).fit(IRIS, SPECIES == 0).converged_
    with pytest.warns(ConvergenceWarning, match=r"classes \[1 2\] from the rest in 9 passes"):
        model = Perceptron(max_iter=9, **TEXTBOOK).fit(IRIS, SPECIES)
    assert model.class_converged_.tolist() == [True, False, False]
    assert model.class_n_iter_[0] < model.n_iter_ == 9
    assert model.class_mistakes_.sum() == model.mistakes_


def test_zero_threshold_stops_on_a_mistake_plateau_unless_max_iter_is_set():
    plain = partial(Perceptron, threshold=0)
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((10_000, 5)), rng.integers(2, size=10_000)
    assert plain().fit(X, y).n_iter_ == 6
    assert plain(max_iter=20).fit(X, y).n_iter_ == 20
    assert have_equal_weights(plain().fit(X, y), plain(max_iter=6).fit(X, y))
    assert plain().fit([[0], [1], [2]], [1, 0, 1]).n_iter_ == 1000


@pytest.mark.parametrize("weights", WEIGHT_MODES)
def test_the_result_is_independent_of_n_jobs(weights):
    one, many = (Perceptron(max_iter=30, weights=weights, n_jobs=n) for n in (1, 3))
    assert have_equal_weights(one.fit(DIGITS, DIGIT), many.fit(DIGITS, DIGIT))
    assert np.array_equal(one.decision_function(DIGITS), many.decision_function(DIGITS))


def test_a_warm_start_continues_the_run():
    warm = Perceptron(max_iter=4, warm_start=True).fit(DIGITS, DIGIT == 8)
    assert warm.coef_.any()
    expected = Perceptron(max_iter=8).fit(DIGITS, DIGIT == 8)
    assert have_equal_weights(warm.fit(DIGITS, DIGIT == 8), expected)
    assert (warm.n_iter_, warm.mistakes_) == (4, expected.mistakes_)
    with pytest.raises(ValueError, match="classes"):
        warm.fit(DIGITS, DIGIT)


def test_weights_that_the_user_edits_or_sets_are_used():
    model = Perceptron(weights="last").fit([[1], [-1]], [1, 0])
    model.coef_ *= -1
    assert model.predict([[5]]) == 0
    model.intercept_ = [100]
    assert model.decision_function([[5]]) == 90
    assert model.partial_fit([[1]], [0]).decision_function([[5]]) == 84
    made = Perceptron()
    made.coef_, made.intercept_, made.classes_ = [[1, -1]], [0], np.array(["a", "b"])
    assert made.predict([[1, 2], [2, 1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("weights", WEIGHT_MODES)
@pytest.mark.parametrize("duplicate", [copy.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_resumes_a_stream_on_its_own(weights, duplicate):
    model = Perceptron(weights=weights).partial_fit(DIGITS[:900], DIGIT[:900], classes=range(10))
    other = duplicate(model)
    for estimator in (model, other):
        estimator.partial_fit(DIGITS[900:], DIGIT[900:])
    assert have_equal_weights(model, other)
    assert model.mistakes_ == other.mistakes_


def test_a_pickle_of_another_format_is_refused():
    state = Perceptron().fit(IRIS, SPECIES).__getstate__()
    with pytest.raises(ValueError, match=r"format 4.*upgrade"):
        Perceptron().__setstate__({**state, "_format": 4})


@pytest.mark.parametrize(
    ("X", "y", "sample_weight", "error"),
    [
        ([[1.0], [np.nan]], [0, 1], None, "NaN at row 1"),
        ([[1.0], [2.0]], [0, 7], None, r"y\[1\] is 7"),
        ([[1.0], [2.0]], ["a", "b"], None, r"y\[0\] is 'a'"),
        ([[1.0], [2.0]], [0], None, "2 rows and y has 1"),
        ([[1.0], [2.0]], [0, 1], [1, -1], "sample_weight"),
        ([[1.0, 2.0]], [0], None, "2 features"),
        ([[1e300], [1e300]], [0, 1], [1, 1e10], "overflow"),
        (np.ma.array([[1.0], [2.0]], mask=[[0], [1]]), [0, 1], None, "masked"),
    ],
)
def test_an_invalid_chunk_leaves_the_model_unchanged(X, y, sample_weight, error):
    model = Perceptron(normalize=False).partial_fit([[1.0], [-2.0]], [1, 0], classes=[0, 1])
    before = pickle.dumps(model)
    with pytest.raises((ValueError, OverflowError), match=error):
        model.partial_fit(X, y, sample_weight=sample_weight)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "option",
    [
        {"max_iter": 0},
        {"weights": "best"},
        {"shuffle": "no"},
        {"n_jobs": 0},
        {"class_weight": "x"},
        {"threshold": -1},
        {"multi_class": "ovo"},
        {"eta0": 0},
        {"tol": "small"},
        {"normalize": "yes"},
        {"normalize": 1},
    ],
)
def test_an_invalid_parameter_is_named_in_the_error(option):
    model = Perceptron(**option)
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        model.fit(IRIS, SPECIES)
    with pytest.raises(NotFittedError):
        model.predict(IRIS)


def test_one_thread_predicts_while_another_streams():
    model = Perceptron(shuffle=False, normalize=False).partial_fit(
        DIGITS[:1], DIGIT[:1], classes=range(10)
    )

    def run_stream():
        for row in range(1, len(DIGITS)):
            model.partial_fit(DIGITS[[row]], DIGIT[[row]])

    thread = threading.Thread(target=run_stream)
    thread.start()
    while thread.is_alive():
        model.predict(DIGITS)
    assert have_equal_weights(
        model, Perceptron(max_iter=1, shuffle=False, normalize=False).fit(DIGITS, DIGIT)
    )


@pytest.mark.parametrize("estimator", [Perceptron, KernelPerceptron])
def test_metadata_routing_passes_sample_weight(estimator):
    sample_weight = np.where(SPECIES == 1, 0.01, 1.0)
    expected = estimator().fit(IRIS, SPECIES, sample_weight).decision_function(IRIS)
    with config_context(enable_metadata_routing=True):
        model = estimator().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        pipeline = make_pipeline(model).fit(IRIS, SPECIES, sample_weight=sample_weight)
        assert np.array_equal(pipeline.decision_function(IRIS), expected)
        options = {"cv": [(np.arange(150),) * 2], "params": {"sample_weight": sample_weight}}
        [fitted] = cross_validate(model, IRIS, SPECIES, return_estimator=True, **options)[
            "estimator"
        ]
        assert np.array_equal(fitted.decision_function(IRIS), expected)


def test_metadata_routing_covers_partial_fit():
    with config_context(enable_metadata_routing=True):
        model = Perceptron().set_partial_fit_request(sample_weight=True, classes=True)
        requests = model.get_metadata_routing().partial_fit.requests
    assert requests == {"classes": True, "sample_weight": True}


@pytest.mark.parametrize("estimator", [Perceptron, KernelPerceptron])
@pytest.mark.parametrize(
    ("module", "constructor"),
    [
        ("pandas", "DataFrame"),
        ("polars", "DataFrame"),
        ("pyarrow", "table"),
        ("pyarrow", "record_batch"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_swapped_columns_are_refused_for_every_table_type(estimator, module, constructor):
    create_table = getattr(pytest.importorskip(module), constructor)
    columns = dict(zip("abcd", IRIS.T, strict=True))
    model = estimator().fit(create_table(columns), SPECIES)
    expected = estimator().fit(IRIS, SPECIES).predict(IRIS)
    assert np.array_equal(model.predict(create_table(columns)), expected)
    for names in "bacd", "abc":
        with pytest.raises(ValueError, match=r"same order|feature"):
            model.predict(create_table({name: columns[name] for name in names}))


def test_partial_fit_shuffles_a_chunk_that_is_sorted_by_class():
    order = np.argsort(DIGIT, kind="stable")
    model = Perceptron().partial_fit(DIGITS[order], DIGIT[order], classes=range(10))
    assert model.score(DIGITS, DIGIT) > 0.9
