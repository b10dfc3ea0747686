"""The check `homework`, against published values."""

import pytest


def test_homework_gives_the_textbooks_answers(run):
    table = run("experiment=homework sizes=[10,100]")["homework"].set_index("sample_size")
    assert table.updates.tolist() == pytest.approx([10, 120], rel=0.15)
    assert table.error.tolist() == pytest.approx([0.11, 0.014], rel=0.07)
    assert not table.unfinished_trials.any()


def test_homework_without_a_bias_has_targets_through_the_origin(run):
    table = run("experiment=homework sizes=30 trials=50 bias=false")["homework"]
    assert table.unfinished_trials[0] == 0
