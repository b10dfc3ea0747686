"""Results have a brief repr with the status first, and an HTML table for notebooks."""

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

import fastptron


def test_repr_summarizes_large_arrays():
    run = fastptron.train(np.eye(2, 500), [0, 1])
    assert repr(run) == (
        "Run(status='converged', weights=<float64 array of shape (500,)>, bias=0.0, mistakes=2, "
        "passes=2)"
    )


def test_repr_of_trials_shows_means():
    X, y = [[1, 0], [1, 0], [0, 1], [0, 1]], [1, 1, 1, 1]
    assert repr(fastptron.holdout(X, y, samples=[[0, 1], [0, 2]], bias=False)) == (
        "Holdout(converged=<2 of 2>, errors=<mean 1>, mistakes=<mean 1.5>, updated=<mean 1.5>, "
        "misclassified=<mean 1>)"
    )


def test_html_lists_the_public_fields_and_escapes_user_text():
    frame = pd.DataFrame({"<script>": [-1, 1]})
    for function in fastptron.train, fastptron.margin, fastptron.svm_margin, fastptron.separation:
        table = BeautifulSoup(function(frame, ["<i>", "<u>"])._repr_html_(), "html.parser")
        fields = {row.th.text: row.td.text for row in table.find_all("tr")}
        assert next(iter(fields)) in ("status", "kind")
        assert fields["columns"] == "('<script>',)"
        assert not table.find(["script", "i", "u"])
