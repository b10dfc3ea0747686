import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from runner.files import load


def test_summary_row_raises_question(load_content, get_answers):
    content = "id,x,y\n7,0.5,0\n9,2.5,1\nTotal,3,1\n"
    assert [len(load_content(content, **item).y) for item in get_answers(content)] == [2, 3]


def test_summary_row_with_colon_raises_question(load_content):
    with pytest.raises(ValueError, match="summary"):
        load_content("x,y\n1,a\n2,b\n3,Total:\n", positive="a")


def test_log_lists_each_decision(load_content, caplog):
    with caplog.at_level("INFO", "runner.files"):
        load_content(
            "Survey\n,x,y\n0,1.5,<b>\n1,,<b>\n2,3,=1+1\n3,4,c\n",
            positive="<b>",
            negative="=1+1",
            dropna=True,
        )
    assert caplog.messages == [
        "Skipped line 1, above the data: 'Survey'.",
        "Left out column 0: identifiers; dataset.index=false keeps them.",
        "Left out 1 row of other classes.",
        "Dropped 1 row with missing cells.",
        "The label is column 'y'. Positive: '<b>'. Negative: '=1+1'.",
        "Read 2 rows of 1 feature (float64): 1 positive, 1 negative.",
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "npy", "npz", "mat", "svm"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"positive": 1, "negative": 0}, [1, 2, 4, 5]),
        ({"positive": 1, "dropna": True}, [0, 1, 3, 4, 5]),
    ],
)
def test_rows_are_numbered_as_in_the_file(tmp_path, suffix, options, expected):
    values = np.array([[0.5, 2], [1.5, 0], [np.nan, 1], [3.5, 2], [4.5, 1], [5.5, 0]])
    frame, path = pd.DataFrame(values, columns=["x", "y"]), tmp_path / f"a.{suffix}"
    {
        "csv": lambda: frame.to_csv(path, index=False),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "parquet": lambda: frame.to_parquet(path),
        "npy": lambda: np.save(path, values),
        "npz": lambda: np.savez(path, X=values[:, :1], y=values[:, 1]),
        "mat": lambda: savemat(path, {"X": values}),
        "svm": lambda: path.write_text("".join(f"{y} 1:{x}\n" for x, y in values)),
    }[suffix]()
    assert load(0, path, **options).rows.tolist() == expected


def test_row_without_label_is_dropped(load_content):
    data = load_content("x,y\n0.5,a\n1.5,\n2.5,b\n3.5,NA\n")
    assert (data.X.tolist(), data.rows.tolist()) == ([[0.5], [2.5]], [0, 2])
    assert data.decisions == ["Dropped 2 rows without a label: first line 3."]


def test_group_column_gives_codes_and_is_not_a_feature(load_content):
    content = "ward,x,y\nA,0.5,0\nB,1.5,1\n A,2.5,1\n,3.5,0\n,4.5,0\nC,5.5,\n"
    data = load_content(content, group="ward")
    assert (data.columns, data.groups.tolist()) == (["x"], [0, 1, 0, 2, 3])
    assert load_content(content).groups is None
    with pytest.raises(ValueError, match=r"dataset\.group cannot be column 'y'"):
        load_content(content, group="y", label="y")


def test_group_may_be_an_array(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.eye(3), kind=[0, 1, 0], site=[7, 9, 7])
    data = load(0, tmp_path / "a.npz", group="site")
    assert (data.label, data.groups.tolist()) == ("kind", [0, 1, 0])


def test_keys_of_a_config_saved_by_the_previous_release(load_content):
    """Such a config has `multiclass: false`, and reached text and gaps only through these keys."""
    content = "day,outcome,x,z\n2024-01-01,0,0.5,a\n2024-01-02,1,,b\n2024-01-02,1,2.5,b\n"
    data = load_content(content, multiclass=False, one_hot=True, dropna=True)
    assert data.columns == ["day=2024-01-01", "day=2024-01-02", "outcome", "x"]
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 0, 0, 0.5], [0, 1, 1, 2.5]], [-1, 1])
