import pandas as pd
import pytest

ROWS = [[0.5, 7], [2.5, 3], [1.5, 3], [0.25, 9], [3.5, 7], [0.75, 1], [1.25, 9], [2.25, 2]]


SERIALS = [50731, 50744, 50790, 50802, 61115, 61120, 61178, 61190]


def format_csv_with_column(name, values, position=0):
    """ROWS, sorted by label, with one more column."""
    rows = [["u", "v", "kind"], *([*row, "ab"[i // 4]] for i, row in enumerate(ROWS))]
    for row, cell in zip(rows, [name, *values], strict=True):
        row.insert(position, cell)
    return "".join(",".join(map(str, row)) + "\n" for row in rows[name is None :])


FRAME = pd.DataFrame({"u": [0.5, 1.5] * 4, "v": [3, 3, 4, 4] * 2, "y": [0] * 4 + [1] * 4})


FEATURES = FRAME[["u", "v"]].to_numpy().tolist()


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("name", ["User ID", "PassengerId", "sample_id", "ID", "RowNumber", "#"])
def test_named_identifier_is_excluded_and_reported(load_content, caplog, name, position):
    with caplog.at_level("INFO", "runner.files"):
        loaded = load_content(format_csv_with_column(name, SERIALS, position))
    assert (loaded.X.tolist(), loaded.columns) == (ROWS, ["u", "v"])
    assert f"Left out column {name!r}" in caplog.text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Sample code number", [*SERIALS[:7], SERIALS[0]]),
        ("Serial No.", SERIALS),
        ("patient_id", [4, 4, 5, 5, 8, 8, 9, 9]),
        ("NO", [31, 12, 58, 44, 90, 27, 66, 73]),
        ("trial", range(101, 109)),
        ("", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]),
        (None, SERIALS[::-1]),
    ],
)
def test_ambiguous_identifier_raises_question(load_content, get_answers, name, values):
    content = format_csv_with_column(name, values)
    *_, ignore_keys, keep_keys = get_answers(content)
    assert load_content(content, **ignore_keys).X.tolist() == ROWS
    assert load_content(content, **keep_keys).X[:, 0].tolist() == list(values)


@pytest.mark.parametrize("name", ["NO", "index", "id", "acid", "income"])
def test_measurement_is_kept_whatever_its_name(load_content, name):
    values = SERIALS[::-1] if name in ("acid", "income") else [3, 0.5, 8, 1, 4.5, 9, 2, 7]
    assert load_content(format_csv_with_column(name, values)).X[:, 0].tolist() == values


def test_measurement_with_invalid_cell_is_not_an_identifier(load_content):
    with pytest.raises(ValueError, match="line 4 has 'lost'"):
        load_content(format_csv_with_column("index", [3.5, 0.5, "lost", 1.5, 4.5, 9.5, 2.5, 7.5]))


def test_keeping_ambiguous_column_still_excludes_saved_index(load_content):
    lines = format_csv_with_column("code", SERIALS).splitlines()
    content = "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(lines))
    with pytest.raises(ValueError, match=r'dataset.index=false "dataset.ignore=\[0\]"'):
        load_content(content)


def test_identifier_as_only_feature_raises_question(load_content):
    with pytest.raises(ValueError, match=r"dataset\.index=false"):
        load_content("id,y\n4,a\n9,b\n")


def test_index_that_is_also_ignored_removes_one_column(load_content):
    assert (
        load_content(format_csv_with_column("n", SERIALS), index=True, ignore="n").X.tolist()
        == ROWS
    )


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(),
        FRAME.to_csv(header=False),
        FRAME.to_csv(sep="\t"),
        FRAME.rename(columns={"u": "two words"}).to_csv(sep="\t"),
        FRAME.to_csv(sep=" "),
        FRAME.to_csv(index_label=False),
        FRAME.to_csv(index_label="id"),
        FRAME.to_string(),
        "Four words of title\n" + FRAME.to_string(),
        FRAME.reset_index().to_csv(),
        FRAME.reset_index(names="Unnamed: 0").to_csv(),
        FRAME.set_axis([0, 1, 2], axis=1).to_csv(),
        FRAME.set_axis([0, 1, 2, 3, 0, 1, 2, 3]).to_csv(),
        FRAME.set_axis(list("abcdefgh")).to_csv(),
    ],
)
def test_saved_index_is_not_a_feature(load_content, content):
    assert load_content(content)[0].tolist() == FEATURES


@pytest.mark.parametrize(
    "content",
    [FRAME.to_csv(index_label="sample"), FRAME.set_axis(range(3, 19, 2)).to_csv(header=False)],
)
def test_probable_index_raises_question(load_content, content):
    with pytest.raises(ValueError, match="row number"):
        load_content(content)
    assert load_content(content, index=True)[0].tolist() == FEATURES
    assert load_content(content, index=False)[0].shape == (8, 3)


def format_counter_csv(lengths, get_label):
    counter = [k for length in lengths for k in range(1, length + 1)]
    return "".join(f"{k},{i % 5}.5,{get_label(i, k)}\n" for i, k in enumerate(counter))


@pytest.mark.parametrize(
    "content",
    [
        format_counter_csv([9, 14, 7], lambda row, count: int(count <= 3)),
        format_counter_csv([10, 10], lambda row, count: row // 10),
    ],
    ids=["unequal blocks", "one block per class"],
)
def test_restarting_counter_raises_question(get_answers, content):
    assert get_answers(content) == [{"ignore": [0]}, {"index": False}]


def test_cycle_such_as_the_month_is_a_feature(load_content):
    content = format_counter_csv([12, 12, 5], lambda row, count: row % 2)
    assert load_content(content).columns == [0, 1]


@pytest.mark.parametrize(("name", "prefix"), [("patient_id", ""), ("Subject", "S")])
def test_repeated_identifier_is_offered_as_group(get_answers, name, prefix):
    rows = "".join(f"{prefix}{i // 3},{i}.5,{i // 18}\n" for i in range(36))
    assert get_answers(f"{name},x,y\n{rows}")[0] == {"group": name}
