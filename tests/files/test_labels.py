import numpy as np
import pytest

from runner.files import QuestionsError, load
from sample_table import FRAME, X, Y, has_expected_data


@pytest.mark.parametrize("name", ["label", "Class", "TARGET", "y"])
def test_column_with_label_name_is_selected_or_raises_question(load_content, get_answers, name):
    loaded = load_content(f"{name},a,b\n0,1,0.5\n0,2,1.5\n1,3,2.5\n")
    assert (loaded.columns, loaded.y.tolist()) == (["a", "b"], [-1, -1, 1])
    content = f"{name},a,b\n0,1,1\n0,2,0\n1,3,0\n"
    assert get_answers(content) == [{"label": name}, {"label": "b"}]


def test_y_beside_label_column_is_a_feature(load_content):
    assert load_content("x,y,class\n0,0,0\n0,1,1\n1,0,1\n").columns == ["x", "y"]
    assert load_content("x,y,colour\n0,0.5,red\n0,1.5,blue\n1,2.5,red\n").columns == ["x", "y"]


@pytest.mark.parametrize("multiclass", [False, True])
def test_continuous_last_column_raises_question(load_content, get_answers, multiclass):
    content = "sick,u,v\nno,1,0.5\nno,2,1.5\nyes,3,2.5\n"
    assert get_answers(content, multiclass=multiclass) == [{"label": "sick"}]


@pytest.mark.parametrize("lines", ["0 1 0 1 1", "2 1 0 1 0", "no yes no yes yes"])
def test_extra_label_is_not_dropped_as_heading(tmp_path, lines):
    np.save(tmp_path / "X.npy", np.eye(4))
    (tmp_path / "y.txt").write_text(lines.replace(" ", "\n"))
    with pytest.raises(ValueError, match=r"4 rows but .* 5 labels"):
        load(0, tmp_path / "X.npy", label="y.txt")
    y = load(0, tmp_path / "X.npy", label="y.txt", header=True)[1]
    assert y[:3].tolist() == [1, -1, 1]


def test_labels_from_separate_text_file(tmp_path):
    np.savetxt(tmp_path / "x.txt", X)
    np.savetxt(tmp_path / "y.txt", Y)
    np.savetxt(tmp_path / "short.txt", Y[1:])
    assert has_expected_data(load(0, tmp_path / "x.txt", label="y.txt"))
    with pytest.raises(ValueError, match=r"4 rows .* 3 labels"):
        load(0, tmp_path / "x.txt", label="short.txt")


def test_label_file_with_reordered_keys_is_rejected(tmp_path):
    FRAME[["u", "v"]].to_csv(tmp_path / "x.csv", index_label="id")
    FRAME.kind.to_csv(tmp_path / "y.csv", index_label="id")
    FRAME.kind.sort_values().to_csv(tmp_path / "sorted.csv", index_label="id")
    assert has_expected_data(load(0, tmp_path / "x.csv", label="y.csv"))
    with pytest.raises(ValueError, match="keys of column 'id' in another order"):
        load(0, tmp_path / "x.csv", label="sorted.csv")


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("kind,mass,year", lambda i: f"{'abc'[i % 3]},{i}.5,{2007 + i % 4}", ["kind", "year"]),
        ("age,Survived,port", lambda i: f"{i}.5,{i % 2},{'CQS'[i % 3]}", ["Survived", "port"]),
        (
            "party,v1,v2",
            lambda i: f"{'DR'[i % 2]},{'yn'[i // 30]},{'yn'[i % 3 > 0]}",
            ["party", "v2"],
        ),
        ("diagnosis,u,notes", lambda i: f"{'BM'[i % 2]},{i}.5,", ["diagnosis"]),
        ("u,v,age", lambda i: f"{i}.5,0.5,{20 + i % 25}", ["age"]),
        ("u,sick,note", lambda i: f"{i}.5,{i % 2},seen on day {i}", ["sick"]),
    ],
)
def test_second_candidate_raises_question(get_answers, header, row, expected):
    content = "\n".join([header, *map(row, range(60))])
    assert get_answers(content) == [{"label": name} for name in expected]


def test_explicit_multiclass_confirms_the_last_column(load_content):
    content = "outcome,u,smoker\n" + "".join(f"{i % 2},{i}.5,{i // 5}\n" for i in range(10))
    assert load_content(content, multiclass=False).label == "smoker"


def test_last_column_of_integer_matrix_is_not_assumed_to_be_classes(tmp_path):
    np.save(tmp_path / "pixels.npy", np.arange(90).reshape(30, 3) % 7)
    with pytest.raises(QuestionsError, match="may not be the last column"):
        load(0, tmp_path / "pixels.npy")
    assert len(load(0, tmp_path / "pixels.npy", label=-1).classes) == 7
