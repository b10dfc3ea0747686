"""The adversarial orders."""

import pytest

import fastptron
from runner import datasets, orders
from runner.orders.lookahead import lookahead
from runner.population import Population
from runner.settings import Settings


def count_mistakes(population, order, **options):
    X, y = population.X, population.y
    run = fastptron.train(X, y, bias=population.bias, order=order, **options)
    assert run.status == "converged"
    return run.mistakes


@pytest.mark.parametrize("unit_norm", [False, True])
@pytest.mark.parametrize("d", [2, 5, 20])
@pytest.mark.parametrize("seed", [0, 1])
def test_lookahead_beats_a_hundred_random_orders(d, unit_norm, seed):
    population = Population(datasets.gaussian_sep(seed, 300, d, 0.2, unit_norm), Settings())
    best = max(count_mistakes(population, "shuffled", seed=s) for s in range(100))
    assert best < count_mistakes(population, lookahead(population, 64, 16)) <= population.bound


@pytest.mark.parametrize("seed", range(20))
def test_lookahead_never_exceeds_the_worst_case(seed):
    population = Population(datasets.integer_sep(seed, 6, 2, 3, 0.5), Settings(bias=bool(seed % 2)))
    worst = count_mistakes(population, orders.worst_case(population))
    assert worst == fastptron.worst_case(population.X, population.y, bias=population.bias).mistakes
    assert 0.8 * worst <= count_mistakes(population, lookahead(population, 256, 8)) <= worst


@pytest.mark.parametrize(
    ("rows", "worst"),
    [("[[1,2],[2,-1],[-1,3],[3,1],[2,-2]]", 11), ("[[1,4],[1,-4],[1,1],[1,-1]]", 9)],
)
def test_known_worst_cases(run, rows, worst):
    tables = run(f"dataset=points dataset.rows={rows} order=worst_case trials=10")
    assert tables["novikoff"].mistakes[0] == worst
    assert tables["trials"].mistakes.max() <= worst
    assert not tables["out_of_sample"].covered.any()
