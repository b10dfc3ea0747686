from fractions import Fraction

import numpy as np
import pytest

from runner.files import QuestionsError


def test_numeric_missing_marker(load_content):
    loaded = load_content(
        "u,v,y\n1,0.5,a\n-99,1.5,a\n2,-99.0,b\n3,2.5,b\n", missing=-99, dropna=True
    )
    assert loaded.X.tolist() == [[1, 0.5], [3, 2.5]]


def test_integer_among_floats_is_never_rounded(load_content):
    with pytest.raises(ValueError, match=r"line 3 .* rounded"):
        load_content(f"x,y\n0.5,a\n{2**53 + 1},b\n")
    assert load_content(f"x,y\n0.5,a\n{2**70},b\n").X.tolist() == [[0.5], [2**70]]


@pytest.mark.parametrize(("mark", "written"), [(-1e30, "-1e30"), ("1E+20", "1e20"), (9, "9.0")])
def test_missing_marker_matches_by_value_in_features_and_labels(load_content, mark, written):
    content = f"x,y\n0.5,0\n{written},0\n1.5,{written}\n2.5,1\n"
    loaded = load_content(content, missing=mark, dropna=True, positive=1)
    assert (loaded.X.tolist(), loaded.y.tolist()) == ([[0.5], [2.5]], [-1, 1])


@pytest.mark.parametrize("cell", ["0x1F", "0xFFFFFFFFFFFFFFFF"])
def test_hexadecimal_cell_is_not_a_number(load_content, cell):
    with pytest.raises(ValueError, match=f"line 3 has .{cell}"):
        load_content(f"a,b,y\n1,2,0\n5,{cell},1\n7,1,0\n3,3,1\n")


def test_decimals_parse_to_nearest_float(load_content):
    rng = np.random.default_rng(0)
    values = (rng.standard_normal(500) * 10.0 ** rng.integers(-300, 300, 500)).tolist()
    texts = [f"{v:.{digits}e}" for v in values for digits in (15, 16, 30)]
    texts += ["4.9e-324", "2.2250738585072011e-308", "9007199254740993.0000001"]
    expected = [float(Fraction(text)) for text in texts]
    content = "".join(f"{text};{text};{i % 2}\n" for i, text in enumerate(texts))
    assert load_content(content)[0].T.tolist() == [expected] * 2
    assert load_content(content.replace(".", ","))[0].T.tolist() == [expected] * 2


@pytest.mark.parametrize("marker", ["", "NA"])
def test_integer_column_with_missing_cells_stays_integer(load_content, marker):
    X, _ = load_content(f"a,b,y\n{2**62 + 1},True,1\n{marker},False,1\n-7,False,0\n", dropna=True)
    assert X.dtype == np.int64
    assert X.tolist() == [[2**62 + 1, 1], [-7, 0]]


def test_late_fraction_makes_column_float(load_content):
    X, _ = load_content("7,a\n7,b\n" * 200 + "0.5,a\n")
    assert X[-2:, 0].tolist() == [7, 0.5]


@pytest.mark.parametrize("template", ["{}%", "${}", "{} \u20ac", "{} kg", "{}mm"])
def test_common_unit_is_stripped(load_content, template):
    rows = [f"{template.format(value)},{i % 2}\n" for i, value in enumerate([5, 7.25, 5])]
    data = load_content("x,y\n" + "".join(rows))
    assert (data.columns, data.X.ravel().tolist()) == (["x"], [5, 7.25, 5])


def test_mixed_physical_units_raise_question(get_answers):
    rows = "".join(f"{i}.5 {'lb' if i == 7 else 'kg'},{i % 3},{i % 2}\n" for i in range(30))
    assert get_answers("mass,u,y\n" + rows) == [{"ignore": ["mass"]}]


def test_full_width_digits(load_content):
    assert load_content("x,y\n\uff11\uff0e\uff15,a\n2.5,b\n").X.tolist() == [[1.5], [2.5]]


def test_mixed_units_raise_question(load_content):
    with pytest.raises(QuestionsError, match="line 3 has '7%' in column 'x', which has another"):
        load_content("x,u,y\n0.5,1,a\n7%,1,b\n0.25,2,b\n")
