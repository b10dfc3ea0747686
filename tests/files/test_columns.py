import pytest


def test_repeated_header_among_categories_is_rejected(load_content):
    rows = "colour,size,label\nred,big,yes\nblue,small,no\nred,small,yes\nblue,big,no\n"
    with pytest.raises(ValueError, match="line 6 repeats the header"):
        load_content(rows * 2, one_hot=True, header=True, positive="yes")


def format_csv(**columns):
    """Return 24 rows that cycle through each column's values, with a number and a label."""
    columns |= {"x": [0.5, 1.5, 2.5], "y": ["no", "yes"]}
    rows = ([str(values[i % len(values)]) for values in columns.values()] for i in range(24))
    return "\n".join(",".join(row) for row in [list(columns), *rows])


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["red", "blue", ""], ["c=blue", "c=red", "c is missing"]),
        ([0, 1, "2+"], ["c=0", "c=1", "c=2+"]),
        ([2, 4, "more"], ["c=2", "c=4", "c=more"]),
        (["10-19", "20-29"], ["c=10-19", "c=20-29"]),
        (["true", "false", "maybe"], ["c=false", "c=maybe", "c=true"]),
    ],
)
def test_text_with_few_values_is_categorical(load_content, values, levels):
    data = load_content(format_csv(c=values))
    assert (data.columns, len(data.y)) == ([*levels, "x"], 24)
    assert data.sources == ["c"] * len(levels) + ["x"]
    assert data.X[:, :-1].sum(axis=1).tolist() == [1] * 24


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"call {i} was closed" for i in range(24)], "free text or identifiers"),
        ([f"K-{i}" for i in range(20)], "free text or identifiers"),
        (["2024-03-01", "2024-03-02T10:00"], "dates or times"),
        (["1/3/2024", "12/31/2024"], "dates or times"),
        (["5 Jan 2024", "6 Feb 2024"], "dates or times"),
        (["", "NA"], "no values"),
    ],
)
def test_unusable_column_is_excluded_and_reported(load_content, values, reason):
    data = load_content(format_csv(c=values))
    assert (data.columns, len(data.y)) == (["x"], 24)
    assert data.decisions[0].startswith(f"Left out column 'c': {reason}")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("signup_date", range(45352, 45376)),
        ("OrderDate", [45352.25, 45353, ""]),
        ("created at", [36526, 45352]),
        ("Date of birth", [19840229, 20011231]),
    ],
)
def test_dates_stored_as_numbers_are_excluded_like_other_dates(load_content, name, values):
    content = format_csv(**{name: values})
    data = load_content(content)
    assert data.columns == ["x"]
    assert data.decisions[0].startswith(f"Left out column '{name}': dates stored as numbers")
    assert load_content(content, index=False).columns[0] == name
    assert load_content(content, features=[name]).columns[0] == name


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("salary", [45352, 52000]),
        ("sales_to_date", [45352, 52000]),
        ("updates", [45352, 52000]),
        ("date", [1990, 2024]),
        ("timestamp", [1_700_000_000, 1_700_000_500]),
    ],
)
def test_other_numbers_are_not_taken_for_dates(load_content, name, values):
    assert load_content(format_csv(**{name: values})).columns == [name, "x"]


def test_keeping_a_possible_identifier_does_not_keep_dates(get_answers):
    content = format_csv(code=range(500, 524), date=[45352, 45360])
    assert get_answers(content)[1] == {"index": False, "ignore": ["date"]}


@pytest.mark.parametrize(
    ("values", "marker"),
    [([1.5, 2.5, "2..5"], "2..5"), ([0, 1] * 11 + ["l", 1], "l"), ([1, 2, "-"], "-")],
)
def test_text_among_numbers_raises_question(get_answers, values, marker):
    assert get_answers(format_csv(c=values))[:2] == [{"missing": [marker]}, {"ignore": ["c"]}]


def test_long_text_is_not_advised_as_missing_marker(get_answers):
    values = [*range(100, 123), "the scale was broken on that day so nobody weighed it"]
    assert get_answers(format_csv(c=[f"{value}.5" for value in values])) == [{"ignore": ["c"]}]


def test_keys_override_the_decisions(load_content, get_answers):
    content = format_csv(day=["2024-03-01", "2024-03-02"], c=["a", "b"])
    assert load_content(content, one_hot="day").columns[0] == "day=2024-03-01"
    assert load_content(content, one_hot=True).X.shape == (24, 5)
    assert load_content(content, ignore="c").columns == ["x"]
    assert get_answers(content, one_hot=False)[0] == {"ignore": ["c"]}


def test_unsplit_cells_are_not_categories(get_answers):
    content = "class u\tv\n" + "sick 0\t1\nwell 1\t0\nwell 0\t1\n" * 3
    assert get_answers(content)[0] == {"separator": "space"}
