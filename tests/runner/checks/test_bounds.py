"""The check `bounds`."""

import math

import pytest

from runner.checks.bounds import compute_vc_bound


def test_preset_has_the_claimed_nonvacuous_bounds(run):
    table = run("experiment=bounds sizes=[100,1000] trials=20")["bounds"]
    assert (table.error < table[["margin_bound", "guarantee", "vc_bound"]].min(axis=1)).all()
    assert (table.guarantee < 1).all()
    table = table[table.sample_size == 1000]
    assert (table.margin_bound < 1).tolist() == (table["dataset.gap"] == 1).tolist()
    assert (table.vc_bound < 1).tolist() == (table["dataset.d"] == 2).tolist()


def test_the_three_bounds_on_unit_vectors(run):
    # Every sample holds all ten unit vectors, and updates one copy of each.
    line = "checks=bounds dataset=orthonormal dataset.d=10 dataset.copies=11 sizes=100 trials=5"
    row = run(line)["bounds"].iloc[0]
    assert (row.error, row.updated, row.vc_dimension) == (0, 10, 10)
    assert row.guarantee == pytest.approx(0.20513233)
    assert row.margin_bound == pytest.approx(10 / 101)
    # Blumer and others: the chance of an error above ε is at most 2·(2eK/h)^h·2^(-εK/2).
    assert 2 * (20 * math.e) ** 10 * 2 ** (-row.vc_bound * 50) == pytest.approx(0.05)
    assert compute_vc_bound(10, math.inf, 0.95) > 1


def test_unconverged_trials_have_no_bound(run):
    line = "checks=bounds dataset=orthonormal dataset.d=10 sizes=5 trials=3 max_mistakes=2"
    table = run(line)["bounds"]
    assert (table.guarantee[0], table.unfinished_trials[0]) == (1, 3)
    assert table[["margin_bound", "vc_bound"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("kernel", "dimension"),
    [
        ("polynomial kernel.degree=2", 6),
        ("polynomial kernel.degree=2 kernel.coef0=0", 4),
        ("rbf", math.inf),
    ],
)
def test_a_kernel_has_its_own_vc_dimension(run, kernel, dimension):
    row = run(f"checks=bounds dataset=xor trials=2 kernel={kernel}")["bounds"].iloc[0]
    assert row.vc_dimension == dimension
