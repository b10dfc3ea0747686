import gzip

import numpy as np
import pytest


def test_matrix_stays_sparse(load_content):
    text = "# comment\r\n+1 1:2 1000000:3\r\n-1\r\n-1 2:5 # note\r\n"
    rows, y = load_content(gzip.compress(text.encode()), "train.gz")
    assert (rows.format, rows.shape, rows.dtype) == ("csr", (3, 10**6), np.int64)
    assert (rows.data.tolist(), y.tolist()) == ([2, 3, 5], [1, -1, -1])
    with pytest.raises(ValueError, match=r"line 5 .*1:x"):
        load_content(text + "1 1:x\n1 1:1\n")


def test_integers_are_exact_or_rejected(load_content):
    big = 2**53 + 1
    assert load_content(f"1 1:{big}\n0 1:{big - 1}\n").X.data.tolist() == [big, big - 1]
    for text in [f"1 1:0.5\n0 1:{big}\n", f"1 1:1\n0 1:{2**64 + 1}\n"]:
        with pytest.raises(ValueError, match=r"line 2 .* rounded"):
            load_content(text)


@pytest.mark.parametrize("first", [0, 1])
def test_features_use_the_file_indices(load_content, first):
    text = f"1 {first}:5 {first + 1}:6\n0 {first + 2}:7\n"
    loaded = load_content(text, ignore=[first])
    assert loaded.X.toarray().tolist() == [[6, 0], [0, 7]]
    assert list(loaded.columns) == [first + 1, first + 2]
    assert load_content(text, features=[first]).X.toarray().tolist() == [[5], [0]]


def test_unsorted_indices_and_text_labels(load_content):
    loaded = load_content("# mail\nspam qid:4 3:0.5 1:2\n\nham\tqid:4\t2:1\n")
    assert loaded.X.toarray().tolist() == [[2, 0, 0.5], [0, 1, 0]]
    assert (loaded.classes, loaded.lines.tolist()) == (("ham", "spam"), [2, 4])
    for line, why in [("0 2:1 2:3", "twice"), ("0,1 2:1", "multi-label")]:
        with pytest.raises(ValueError, match=f"line 2 .*{why}"):
            load_content(f"1 1:1\n{line}\n1 1:2\n")


def test_row_without_label_is_dropped_and_reported(load_content):
    data = load_content("1 1:0.5\n 2:7 3:1\n0 3:2\n")
    assert (data.X.toarray().tolist(), data.rows.tolist()) == ([[0.5, 0, 0], [0, 0, 2]], [0, 2])
    assert data.decisions == ["Dropped 1 row without a label: line 2."]
