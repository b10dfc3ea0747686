"""The check `voting`."""

import numpy as np
import pytest


def test_averaging_and_voting_beat_the_last_weights(run):
    table = run("experiment=voting trials=15 check.voting.passes=[0.1,3,30]")["voting"]
    early, soon, late = (row for _, row in table.iterrows())
    assert max(soon.averaged, soon.voted, late.pocket) < late["last"] < early["last"]
    assert late.voted == pytest.approx(late.averaged, abs=0.003)


def test_voting_takes_a_sample_of_one_class(run):
    X, y = np.ones((3, 1)), [1, 1, 1]
    table = run("checks=voting trials=2 check.voting.passes=[0.5,2]", X=X, y=y)["voting"]
    assert not table[["last", "pocket", "averaged", "voted"]].any(axis=None)
