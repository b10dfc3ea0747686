"""`holdout` and `ladder` satisfy the inequalities of the leave-one-out bound."""

from itertools import combinations

import numpy as np
import pytest

import cases
import fastptron
from library.common import DIGIT, DIGITS, FIVE_ROWS


@pytest.mark.parametrize(
    ("order", "sums"), [("cyclic", (7, 15, 23)), ("most_violated", (7, 14, 25))]
)
def test_ladder_over_all_samples_of_five_rows(order, sums):
    options = {"bias": False, "order": order}
    result = fastptron.ladder(
        FIVE_ROWS, [1] * 5, samples=list(combinations(range(5), 4)), **options
    )
    assert (result.loo_errors.sum(), result.updated.sum(), result.mistakes.sum()) == sums
    assert result.bound_lower.mean() <= 565 / 36 <= result.bound_upper.mean()
    assert result.bound_upper.mean() == pytest.approx(565 / 36, rel=1e-8)
    holdout = fastptron.holdout(
        FIVE_ROWS, [1] * 5, samples=list(combinations(range(5), 3)), **options
    )
    assert holdout.errors.sum() == 7


@pytest.mark.parametrize("order", fastptron.ORDERS)
def test_ladder_inequalities_hold_on_any_thread_count(order):
    X, y = cases.generate_separable(np.random.default_rng(2), 400, 4, 0.2)
    options = {"size": 25, "trials": 150, "order": order, "threshold": 0.5}
    for call in (fastptron.holdout, fastptron.ladder):
        serial, parallel = (vars(call(X, y, threads=threads, **options)) for threads in (1, 3))
        np.testing.assert_equal(serial, parallel)
    assert serial["converged"].all()
    assert serial["loo_errors"].any()
    terms = [serial[name] for name in ("loo_errors", "updated", "mistakes", "bound_upper")]
    assert (np.diff(terms, axis=0) >= 0).all()


@pytest.mark.parametrize("options", [{}, {"order": "adversarial"}], ids=str)
@pytest.mark.parametrize("lift_options", [{"slack": 4096}, {"multiclass": True}], ids=str)
def test_mistake_bound_holds_with_slack_and_multiclass(options, lift_options):
    X, y = DIGITS[:300], DIGIT[:300] % (3 if "multiclass" in lift_options else 2)
    run = fastptron.train(X, y, threshold=500, **lift_options, **options)
    assert run.status == "converged"
    assert run.mistakes <= fastptron.margin(X, y, **lift_options).bound(500)
    result = fastptron.ladder(X, y, size=20, trials=20, **lift_options, **options)
    assert (result.loo_errors <= result.updated).all()
    assert (result.mistakes <= result.bound_upper).all()
    np.testing.assert_allclose(result.bound_lower, result.bound_upper, rtol=1e-5)
