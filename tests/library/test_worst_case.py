"""`worst_case` finds an order with the most mistakes."""

import pytest

import fastptron
from library.common import FIVE_ROWS


@pytest.mark.parametrize(
    ("Z", "expected"), [(FIVE_ROWS, 11), ([[1, 4], [1, -4], [1, 1], [1, -1]], 9)]
)
def test_trace_replays_to_the_maximum_mistakes(Z, expected):
    y = [1] * len(Z)
    worst = fastptron.worst_case(Z, y, bias=False)
    replay = fastptron.train(Z, y, bias=False, order=lambda state: worst.trace[state.mistakes])
    assert (worst.mistakes, replay.mistakes, replay.status) == (expected, expected, "converged")
