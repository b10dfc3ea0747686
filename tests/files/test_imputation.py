import numpy as np
import pytest
from scipy import sparse

import fastptron
from runner.files import QuestionsError, load

VALUES = np.array([[10, 1], [np.nan, 0], [30, np.nan], [20, 0], [90, 5]])
FILLED = [[10, 1, 0, 0], [20, 0, 1, 0], [30, 0, 0, 1], [20, 0, 0, 0], [90, 5, 0, 0]]


def to_list(X):
    return sparse.csr_array(X).toarray().tolist()


@pytest.fixture(params=["csv", "dense", "sparse"])
def data(request, tmp_path, load_content):
    table = np.c_[VALUES, [0, 1, 0, 1, 0]]
    if request.param == "csv":
        return load_content("".join(f"{u:g},{v:g},{y:g}\n" for u, v, y in table))
    if request.param == "dense":
        np.savez(tmp_path / "a.npz", table)
    else:
        sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(table))
    return load(0, tmp_path / "a.npz")


def test_missing_number_gets_median_and_indicator(data):
    assert to_list(data.X) == FILLED
    assert (data.columns[2:], data.sources[2:]) == (["0 is missing", "1 is missing"], [0, 1])
    assert {feature: rows.tolist() for feature, rows in data.filled.items()} == {0: [1], 1: [2]}


def test_refill_uses_only_the_given_rows(data):
    refilled = data.refill(np.array([1, 4]))
    assert refilled.fill_values == {0: 90, 1: 0}
    assert to_list(refilled.X)[1:3] == [[90, 0, 1, 0], [30, 0, 0, 1]]
    assert data.refill(np.array([1])).fill_values[0] == 0
    assert to_list(data.X) == FILLED


def test_fill_value_does_not_change_separability(load_content):
    data = load_content("x,y\n1,a\n2,a\n,a\n8,b\n9,b\n")
    assert data.X.dtype == np.int64
    for row in (0, 4):
        assert fastptron.is_separable(*data.refill(np.array([row])))
    assert not fastptron.is_separable(data.refill(np.array([4])).X[:, :1], data.y)


def test_infinity_is_filled_only_on_request(load_content):
    content = "x,y\n0.5,a\n-inf,a\nNA,b\n2.5,b\n"
    with pytest.raises(QuestionsError, match="line 3 has '-inf'") as error:
        load_content(content)
    assert load_content(content, **error.value.overrides).X[:, 1].tolist() == [0, 1, 1, 0]
