import numpy as np
import pandas as pd
import pytest

from runner.files import QuestionsError, load

FIRST = "id,plan,age,fee,y\n1,basic,20,5%,no\n2,plus,,6%,yes\n3,,40,7%,no\n4,plus,30,9%,yes\n"


@pytest.fixture
def load_pair(load_content, write_file):
    def load_pair(second, first=FIRST, **options):
        return load_content(first, predict_path=write_file(second, "new.csv"), **options)

    return load_pair


@pytest.mark.parametrize(
    "second",
    [
        "plan,age,fee\nplus,50,1%\n,,2%\n",
        "y,FEE,extra,age,plan\n,1%,a,50,plus\n,2%,b,NA,NA\n",
        "fee;plan;age\n1,0;plus;50\n2,0;;\n",
    ],
)
def test_second_file_gets_the_first_encoding(load_pair, second):
    data = load_pair(second)
    names = ["plan=basic", "plan=plus", "plan is missing", "age", "fee", "age is missing"]
    assert data.columns == names
    assert data.prediction.X.tolist() == [[0, 1, 0, 50, 1, 0], [0, 0, 1, 30, 2, 1]]
    assert (data.prediction.rows.tolist(), data.prediction.lines.tolist()) == ([0, 1], [2, 3])
    assert data.refill(np.array([0])).prediction.X[1, 3] == 20


def test_unseen_category_is_reported(load_pair):
    data = load_pair("plan,age,fee\ngold,50,\n")
    assert data.prediction.X.tolist() == [[0, 0, 0, 50, 6, 0]]
    assert "Unseen categories in column 'plan'" in data.decisions[-2]
    assert data.decisions[-2].endswith("in 1 row: 'gold'.")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("plan,fee\nplus,1%\n", "lacks or repeats column 'age'"),
        ("plan,age,age,fee\nplus,1,2,1%\n", "lacks or repeats column 'age'"),
        ("plan,age,fee\nplus,1,$1\n", r"line 2 has '\$1'.* unit"),
        ("plan,age,fee\nplus,1,1%\nplus,old,1%\nplus,2,1%\n", "line 3 has 'old'"),
        ("", "empty"),
    ],
)
def test_incompatible_second_file_is_rejected(load_pair, second, message):
    with pytest.raises(ValueError, match=f"predict_path 'new.csv'.*{message}"):
        load_pair(second)


def test_no_row_of_the_second_file_is_dropped(load_pair):
    second = "plan,age,fee\nplus,old,1%\nplus,,2%\nbasic,3,3%\n"
    with pytest.raises(QuestionsError) as error:
        load_pair(second)
    assert len(load_pair(second, dropna=True, **error.value.overrides).prediction.X) == 3


@pytest.mark.parametrize("second", ["7.5,8\n", "a,7.5,8\n", ",7.5,8\n"])
def test_headerless_file_may_omit_the_label(load_pair, second):
    data = load_pair(second, first="a,0.5,1\nb,1.5,1\n", label=0)
    assert data.prediction.X.tolist() == [[7.5, 8]]


def test_empty_column_of_headerless_file_does_not_shift_the_others(load_pair):
    data = load_pair(",8,a\n,9,b\n", first="0.5,1,a\n1.5,1,b\n")
    assert data.prediction.X.tolist() == [[0.5, 8], [0.5, 9]]


def test_first_row_is_not_skipped_as_units(load_pair):
    first = "kids,y\n" + "0,a\n1,b\n2+,a\n" * 3
    assert load_pair("kids\n2+\n0\n1\n1\n", first=first).prediction.lines.tolist() == [2, 3, 4, 5]
    first = "mass,size,y\nkg,cm,\n0.5,1,a\n1.5,1,b\n"
    assert load_pair("mass,size\nkg,cm\n2,3\n4,5\n", first=first).prediction.lines.tolist() == [
        3,
        4,
    ]


def test_single_column(load_pair):
    assert load_pair("x\n3\n4\n", first="x,y\n0.5,a\n1.5,b\n").prediction.X.tolist() == [[3], [4]]


def test_decimal_mark_of_first_file_resolves_the_second(load_pair):
    data = load_pair("u;v\n1.250;2\n", first="u;v;y\n0,5;1;a\n1,5;1;b\n")
    assert data.prediction.X.tolist() == [[1250, 2]]


def test_second_file_in_another_format(tmp_path, load_content):
    pd.DataFrame({"x": [2.5], "doors": [4.0]}).to_parquet(tmp_path / "new.parquet")
    first = "doors,x,y\n2.0,0.5,a\n4.0,1.5,b\n"
    data = load_content(first, one_hot="doors", predict_path=tmp_path / "new.parquet")
    assert data.prediction.X.tolist() == [[0, 1, 2.5]]


def test_libsvm_features_are_matched_by_index(load_pair):
    data = load_pair("2:5\n0:1 3:6 9:1\n", first="1 1:1\n0 3:1\n")
    assert data.prediction.X.toarray().tolist() == [[0, 5, 0], [0, 0, 6]]
    assert "Left out 2 features that the first file does not have" in data.decisions[-1]


def test_matrix_columns_are_selected_as_in_the_first(tmp_path):
    np.save(tmp_path / "a.npy", [[0, 0.5, 1, 2], [1, 1.5, 1, 4]])
    keys = {"label": 0, "ignore": 2, "predict_path": tmp_path / "new.npy"}
    np.save(tmp_path / "new.npy", [[np.nan, 8, 9]])
    assert load(0, tmp_path / "a.npy", **keys).prediction.X.tolist() == [[0.5, 9]]
    np.save(tmp_path / "new.npy", [[8, 9]])
    with pytest.raises(ValueError, match="has 2 columns, and must have 4, or one fewer"):
        load(0, tmp_path / "a.npy", **keys)
