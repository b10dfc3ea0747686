import pickle
import re

import numpy as np
import pyarrow as pa
import pytest

HEADER = "bill length,mass,größe,species\n"


BODY = """\
39.1,3750,-0.5,Adélie
46.25,4500,1.5,Gentoo b
38.0,3300,2.25,Adélie
50.5,5700,0.1,Gentoo b
"""


CLEAN = HEADER + BODY


ROWS = [[39.1, 3750, -0.5], [46.25, 4500, 1.5], [38, 3300, 2.25], [50.5, 5700, 0.1]]


SIGNS = [-1, 1, -1, 1]


GERMAN = CLEAN.replace(",", ";").replace(".", ",")


ONE_WORD = CLEAN.replace(" ", "_")


DIALECTS = {
    "clean": CLEAN,
    "no header": BODY,
    "no final newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas, no header": GERMAN.partition("\n")[2],
    "decimal commas and thousands": re.sub(r";(\d)(\d{3});", r";\1.\2;", GERMAN),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "quoted thousands": re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "some tabs doubled": CLEAN.replace(",", "\t").replace("0\t1", "0\t\t1"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": ONE_WORD.replace(",", " "),
    "aligned": "".join(
        "".join(f"{cell:>13}" for cell in line.split(",")) + "\n" for line in ONE_WORD.split()
    ),
    "space after comma": CLEAN.replace(",", ", "),
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "quoted after a space": re.sub(r"([^,\n]+)", r' "\1"', CLEAN),
    "byte-order mark": "\ufeff" + BODY,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of separators": CLEAN.replace("\n", "\n,,,\n,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "title": "Penguins\n\n" + CLEAN,
    "title with a comma and a number": "Penguins, 2009\nExported by hand\n" + CLEAN,
    "comment, no header": "# mass, length and size\n" + BODY,
    "wordy title over spaces": "The penguins of 2009, as measured\n" + ONE_WORD.replace(",", " "),
    "numpy's header": "# a b c y\n" + BODY.replace(" ", "_").replace(",", " "),
    "padded title": "Penguins,,,\n" + CLEAN,
    "title, no header": "Penguins,,,\n" + BODY,
    "comments everywhere": "% a, b\n" * 60 + CLEAN.replace("e\n4", 'e\n# so, "x\n4') + "# end\n",
    "a row commented out": CLEAN + "# 1.5,2,3,Adélie\n",
    "comment of a row's width": ONE_WORD.replace(",", " ") + "# this is the end\n",
    "single quotes": re.sub(r"([^,\n]+)", r"'\1'", CLEAN),
    "spaces, then a tab": re.sub(r" (\S+)$", r"\t\1", ONE_WORD.replace(",", " "), flags=re.M),
    "a tab, then spaces": re.sub(r"(?m)^(\S+) ", r"\1\t", ONE_WORD.replace(",", " ")),
    "spaces and decimal commas": ONE_WORD.replace(",", " ").replace(".", ","),
    "spaced thousands": re.sub(r";(\d)(\d{3})", r";\1 \2", GERMAN),
    "excel's hint": "sep=;\n" + GERMAN,
    "units": HEADER + "mm,g,cm,\n" + BODY,
    "numbered columns": "0,1,2,species\n" + BODY,
    "numbered columns and label": "0,1,2,3\n" + BODY,
    "plus and minus signs": CLEAN.replace("-", "\u2212").replace(",3750", ",+3750"),
}


@pytest.mark.parametrize("variant", DIALECTS)
def test_every_dialect_gives_the_same_data(load_content, variant):
    X, y = load_content(DIALECTS[variant])
    assert (X.tolist(), y.tolist()) == (ROWS, SIGNS)


@pytest.mark.parametrize("separator", ",\t")
def test_empty_cell_does_not_shift_its_row(load_content, separator):
    data = load_content(CLEAN.replace("4500", "").replace(",", separator))
    assert data.X[1].tolist() == [46.25, 3750, 1.5, 1]


def test_spaced_thousands_between_tabs_raise_question(load_content, get_answers):
    content = re.sub(r"\t(\d)(\d{3})", r"\t\1 \2", ONE_WORD.replace(",", "\t"))
    one_number, _ = get_answers(content)
    X, y = load_content(content, **one_number)
    assert (X.tolist(), y.tolist()) == (ROWS, SIGNS)


def test_spaces_beside_tabs_separate_columns(load_content, get_answers):
    assert load_content("200 130 140\t1\n110 250 100\t0\n").X.tolist() == [
        [200, 130, 140],
        [110, 250, 100],
    ]
    for content in ["rgb\ty\n200 130 140\t1\n110 250 100\t0\n", "200 130 140;1\n110 250 100;0\n"]:
        assert get_answers(content)[1] == {"separator": "space"}
    content = "12 500\t1\n7 250\t0\n"
    one, two = get_answers(content)
    assert load_content(content, **one).X.tolist() == [[12500], [7250]]
    assert load_content(content, **two).X.tolist() == [[12, 500], [7, 250]]
    content = "size\ty\n12 500\t1\n950\t0\n"
    assert load_content(content, **get_answers(content)[0]).X.tolist() == [[12500], [950]]
    with pytest.raises(ValueError, match="line 3 has 3 cells"):
        load_content(
            "200 130 140\t1\n110 250 100\t0\n120 150\t0\n210 230 240\t1\n", separator="space"
        )


@pytest.mark.parametrize("separator", ",\t;")
def test_unmatched_quote_does_not_merge_rows(load_content, separator):
    content = 'x,note,y\n1,ok,a\n2,"so,b\n3,ok,a\n4,said",b\n5,ok,a\n'.replace(",", separator)
    with pytest.raises(ValueError, match=r"line 3 .* line 5.*dataset.quotes=false"):
        load_content(content, ignore="note")
    assert load_content(content, ignore="note", quotes=False).X.ravel().tolist() == [1, 2, 3, 4, 5]
    assert load_content(content, ignore="note", quotes=True).lines.tolist() == [2, 3, 6]


@pytest.mark.parametrize("top", ['"The big one', '"x;y', '# x; "y'])
def test_unmatched_quote_above_data_does_not_merge_rows(load_content, top):
    content = top + '\n0.5;"a"\n' + '1.5;"b"\n2.5;"a"\n' * 2
    with pytest.raises(ValueError, match=r"line 1 .*dataset.quotes=false"):
        load_content(content)
    assert load_content(content, quotes=False).X[:2].tolist() == [[0.5], [1.5]]


def test_quote_inside_title_is_literal(load_content):
    loaded = load_content('The "big one\n0.5;"a"\n' + '1.5;"b"\n2.5;"a"\n' * 2)
    assert (loaded.X[:2].tolist(), loaded.lines.tolist()) == ([[0.5], [1.5]], [2, 3, 4, 5, 6])


def test_multiline_cell_with_separator_raises_question(load_content, get_answers):
    content = 'x,z,note,y\n1,2,"well,\nthen",a\n3,4,ok,b\n5,6,ok,a\n'
    multiline, _ = get_answers(content, ignore="note")
    loaded = load_content(content, ignore="note", **multiline)
    assert (loaded.X.tolist(), loaded.lines.tolist()) == ([[1, 2], [3, 4], [5, 6]], [2, 4, 5])


def test_multiline_header(load_content):
    assert load_content('"mass\n(g)",y\n0.5,a\n1.5,b\n').lines.tolist() == [3, 4]


def test_possibly_commented_row_raises_question(load_content, get_answers):
    content = "id,x,y\n7,0.5,a\n#8,1.5,a\n9,2.5,b\n"
    assert [load_content(content, **item).lines.tolist() for item in get_answers(content)] == [
        [2, 4],
        [2, 3, 4],
    ]
    colours = "#f00,0.5,a\n#0f0,1.5,b\n#00f,2.5,b\n"
    rows, _ = get_answers(colours, ignore=0)
    assert load_content(colours, ignore=0, **rows).lines.tolist() == [1, 2, 3]


@pytest.mark.parametrize("row", ["# of votes,1.5,a", "#tag,?,a", "#DIV/0!,#REF!,a", "-,-,a"])
@pytest.mark.parametrize("position", [0, 2])
def test_irregular_row_is_not_dropped_silently(load_content, row, position):
    rows = ["3,0.5,a", "1,2.5,b", "3,1.5,a", "2,0.5,b"]
    rows.insert(position, row)
    with pytest.raises(ValueError, match=r"dataset\.(comments|header|missing)="):
        load_content("\n".join(rows))


def test_times_of_day_are_not_parsed_as_libsvm(load_content):
    assert load_content("7 10:30 1.5 a\n7 11:45 2.5 b\n", ignore=1).X.tolist() == [
        [7, 1.5],
        [7, 2.5],
    ]


def test_line_numbers_count_skipped_lines(load_content):
    content = (
        'A survey\n\nx,note,y\n# first\n1,ok,a\n,,\n2,"two\n\n# lines",b\n  \n,ok,a\n'
        "4,ok,c\n5,ok,b\nSource: us\n"
    )
    options = {"ignore": "note", "dropna": True, "positive": "b", "negative": "a", "footer": 1}
    loaded = pickle.loads(pickle.dumps(load_content(content, **options)))
    assert (loaded.X.ravel().tolist(), loaded.lines.tolist()) == ([1, 2, 5], [5, 7, 13])
    assert (loaded.columns, loaded.classes) == (["x"], ("a", "b"))


def test_wide_file(load_content):
    X = np.random.default_rng(0).integers(0, 99, (4, 5000)) / 4
    rows = [[*(f"x{j}" for j in range(5000)), "y"], *([*x, i % 2] for i, x in enumerate(X))]
    loaded = load_content("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert (loaded.X.tolist(), loaded.columns) == (X.tolist(), rows[0][:-1])


def test_empty_lines_allocate_no_cells(load_content):
    rows = [",".join(["0.5"] * 2000 + [label]) for label in "ab"]
    pool = pa.default_memory_pool()
    peak = pool.max_memory()
    assert load_content(("\n" * 50_000).join(rows)).lines.tolist() == [1, 50_001]
    assert pool.max_memory() < peak + 10**8


@pytest.mark.parametrize("end", ["", "\n", "\n" * 2**21], ids=["bare", "newline", "blank lines"])
def test_line_numbers_across_chunks(load_content, end):
    rows = [f"{i}.5,{i % 2}" for i in range(250_000)]
    loaded = load_content("\n".join([*rows[:150_000], "", *rows[150_000:]]) + end)
    assert np.array_equal(loaded.X.ravel(), np.arange(250_000) + 0.5)
    assert loaded.lines[[149_999, 150_000, -1]].tolist() == [150_000, 150_002, 250_001]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("position", [1, 70])
def test_row_longer_than_a_chunk(load_content, quote, position):
    rows = [f"{i}.5,ok,{i % 2}\n" for i in range(80)]
    rows[position] = rows[position].replace("ok", quote + "word" * 750_000 + quote)
    loaded = load_content("x,note,y\n" + "".join(rows), ignore="note")
    assert loaded.X.ravel().tolist() == [i + 0.5 for i in range(80)]


def test_unmatched_quote_in_title_keeps_header(load_content):
    table = '"y","x"\n0,1\n1,0\n1,1\n'
    assert load_content('The "big one\n' + table, label="y").y.tolist() == [-1, 1, 1]
    with pytest.raises(ValueError, match=r"line 1 .*dataset.quotes=false"):
        load_content('"The big one\n' + table)
    assert load_content('"The big one\n' + table, quotes=False, label="y").y.tolist() == [-1, 1, 1]


@pytest.mark.parametrize(
    ("content", "message", "keys"),
    [
        (CLEAN.replace("4500", "-"), "line 3 has '-'", {"missing": ["-"], "dropna": True}),
        (CLEAN.replace("1.5", "1e999"), "line 3 has '1e999'", {"ignore": "größe"}),
        (CLEAN.replace("4500", str(2**53 + 1)), "line 3 .* rounded", {"ignore": "mass"}),
        (CLEAN.replace("4500", str(2**70 + 1)), "'mass'.* 64 bits", {"ignore": "mass"}),
        (
            "x,y\n1,Yes\n2,yes\n",
            "case.*dataset.spelling=loose",
            {"positive": "Yes", "negative": "yes"},
        ),
        ("x;y\n1,234;a\n12,500;b\n", "line 2 .*dataset.decimal", {"decimal": "comma"}),
        ("x;y\n950;a\n1.250;b\n", "line 3 .*dataset.decimal", {"decimal": "point"}),
        ("2019,n,y\n" + "4,5,a\n6,7,b\n", "line 1 .*dataset.header", {"header": True}),
        ("400.5,401.5,y\n" + "4,5,a\n6,7,b\n" * 9, "line 1 .*dataset.header", {"header": True}),
        ("3,2,a\n" + "1,2,3,4,a\n5,6,7,8,b\n" * 2, "line 1 has 3 cells.*skip", {"skip": 1}),
        (CLEAN.encode("utf-16-le"), "dataset.encoding", {"encoding": "utf-16-le"}),
        (
            "y,x\na,1\nb,2\nTotal,3\n",
            "dataset.label",
            {"label": 0, "missing": "Total", "dropna": True},
        ),
    ],
)
def test_error_names_location_and_key_resolves_it(load_content, content, message, keys):
    with pytest.raises(ValueError, match=message):
        load_content(content)
    assert set(load_content(content, **keys)[1]) == {-1, 1}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (HEADER, {}, "no rows"),
        ("mass,size\n5669,9,a\n3769,4,b\n", {}, "2 names .* 3 cells"),
        ("a,b,c\n" + BODY, {}, "3 names .* 4 cells"),
        (CLEAN + "1,2\n", {}, "line 6 has 2 cells"),
        (CLEAN + HEADER + BODY, {"positive": "Adélie"}, "line 6 repeats the header"),
        (CLEAN.replace(",Gentoo", ',"Gentoo', 1), {}, "line 3 opens a quote"),
        (CLEAN.replace("4500", "45x"), {"one_hot": True}, "line 3 has '45x'"),
        ("x,y\n>9,a\n1,b\n2,a\n3,b\n4,a\n5,a\n", {}, "line 2"),
        ("y,x\na,1\nb,2\nTotal,3\n", {"label": 0, "positive": "a"}, "summary"),
        (CLEAN + "1,2,3,adélie\n", {"positive": "Adélie"}, "only in case"),
        (CLEAN + "1,2,3,Chin\n", {"multiclass": False}, "3 classes.*dataset.positive"),
        (CLEAN, {"positive": "Emperor"}, "no row has the label 'Emperor'"),
        (CLEAN, {"positive": "Adélie", "negative": "Adélie"}, "in both"),
        (CLEAN, {"label": "kind"}, "no column 'kind'.*'species'"),
        (CLEAN, {"features": ["mass", "species"]}, "is the label"),
        (CLEAN, {"dropna": "maybe"}, "true or false"),
        (CLEAN, {"encoding": "klingon"}, "not text in klingon.*dataset.encoding"),
        (CLEAN, {"label": True}, "must name one column"),
        (CLEAN, {"lable": 0}, "dataset.lable is not an option"),
        ("1\n0\n1\n", {}, "no feature columns"),
        ("x,y\n1,a\n,b\n", {"dropna": True}, "every row of a class"),
        (b"\x89PNG\0\0\0\rIHDR", {}, "not text"),
    ],
)
def test_invalid_input_raises_specific_error(load_content, content, options, message):
    with pytest.raises(ValueError, match=message):
        load_content(content, **options)
