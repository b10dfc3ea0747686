import pytest

ARFF = """\
% Trees, by "size
@RELATION trees

@ATTRIBUTE 'real height'\tREAL
@attribute rings integer
@attribute soil {1, 2, 3}
@attribute seen date "yyyy"
@attribute kind {'oak tree', élm}
@DATA
% the first
1.5, 2.5, 1, 1999, élm
{1 4, 2 3, 3 2001}
?,7,1,2002,élm
%
"""


def test_dense_and_sparse_rows(load_content):
    loaded = load_content(ARFF, "a.arff", ignore="seen", one_hot=True, dropna=True)
    assert loaded.X.tolist() == [[1.5, 2.5, 1, 0], [0, 4, 0, 1]]
    assert loaded.columns == ["real height", "rings", "soil=1", "soil=3"]
    assert (loaded.classes, loaded.lines.tolist()) == (("oak tree", "élm"), [11, 12])
    for row in ["1,2,1,1999,élm,5", "1,2,1,1999,ash"]:
        with pytest.raises(ValueError, match="line 15"):
            load_content(ARFF + row, "a.arff")


HEADER = "@relation r\n@attribute u numeric\n@attribute v real\n@attribute kind {lo,hi}\n@data\n"


@pytest.mark.parametrize(
    "row",
    [
        "{},{},{},",
        '{} {} "{}"',
        "{}\t{}\t{} % a comment",
        "{}, {}, '{}', {{1}}",
        "{{0 {},1 {},2 {}}}",
    ],
)
def test_row_syntax(load_content, row):
    rows = [(0.5, 7, "lo"), (1.5, 4, "hi"), (2.5, 4, "lo")]
    data = load_content(HEADER + "\n".join(row.format(*values) for values in rows))
    assert (data.X.tolist(), data.y.tolist()) == ([[0.5, 7], [1.5, 4], [2.5, 4]], [1, -1, 1])


def test_comment_after_many_nominal_values(load_content):
    levels = ",".join(f"c{k}" for k in range(200))
    header = HEADER.replace("v real", f"v {{{levels}}} % the colour")
    assert load_content(header + "0.5,c7,lo\n1.5,c9,hi\n").columns == ["u", "v=c7", "v=c9"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "0.5,1,lo\n1.5,2,hi,{0.25}\n", "line 7 has the instance weight '0.25'"),
        (HEADER + "{0 1, 3 2}\n", "line 6 is not sparse ARFF"),
        (HEADER.replace("real", "relational"), "line 3 is not a supported ARFF declaration"),
        (HEADER.replace("@data", ""), "no @data"),
        (HEADER, "no rows"),
    ],
)
def test_unsupported_content_is_named(load_content, content, message):
    with pytest.raises(ValueError, match=message):
        load_content(content)


@pytest.mark.parametrize(("missing", "name"), [(None, "v is missing"), ([], "v=?")])
def test_question_mark_costs_no_row(load_content, missing, name):
    content = HEADER.replace("v real", "v {t,f}") + "?,t,lo\n1.5,?,hi\n2.5,f,lo\n"
    data = load_content(content, missing=missing)
    assert data.X[:, data.columns.index(name)].tolist() == [0, 1, 0]
    assert data.X[:, data.columns.index("u is missing")].tolist() == [1, 0, 0]
