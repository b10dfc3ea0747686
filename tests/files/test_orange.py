import pytest

BODY = "yes\t1\t0.5\tred\t4\nno\t2\t1.5\tblue\t5\nno\t3\t2.5\tred\t7\n"


@pytest.mark.parametrize(
    "header",
    [
        "d\td\tc\td\tc\nclass\t\t\t\tignore\n",
        "no yes\tdiscrete\tcontinuous\tblue red\tcontinuous\nc\t\tunit=kg\t\tmeta\n",
    ],
)
def test_types_and_flags_are_applied(load_content, header):
    data = load_content("ripe\tfarm\tmass\tcolour\tbatch\n" + header + BODY, "fruit.tab")
    assert data.columns == ["farm=1", "farm=2", "farm=3", "mass", "colour=blue", "colour=red"]
    assert data.X[0].tolist() == [1, 0, 0, 0.5, 0, 1]
    assert (data.label, data.y.tolist(), data.lines.tolist()) == ("ripe", [1, -1, -1], [4, 5, 6])


def test_rows_that_resemble_types_are_data(load_content):
    data = load_content("u\tv\tlabel\nd\tc\td\nc\ti\tc\nd\tc\td\nc\tc\tc\nd\ti\td\n", "letters.tsv")
    assert data.lines.tolist() == [2, 3, 4, 5, 6]
