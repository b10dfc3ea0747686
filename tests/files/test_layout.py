import pytest


@pytest.mark.parametrize("position", [0, 1])
def test_first_row_without_numbers_raises_header_question(load_content, position):
    rows = [["-", "-"], ["1.5", "2"], ["2.5", "7"], ["0.5", "3"]]
    for row, label in zip(rows, ["sick", "well", "sick", "well"], strict=True):
        row.insert(position, label)
    with pytest.raises(ValueError, match=r"dataset\.header="):
        load_content("\n".join(map(",".join, rows)), label=position)


def test_first_row_with_label_zero_is_not_a_numbered_header(load_content):
    with pytest.raises(ValueError, match=r"dataset\.header="):
        load_content("-,-,0\n1.5,2,1\n2.5,7,0\n0.5,3,1\n")


@pytest.mark.parametrize("top", ["?,?,+\nnote", "red,+", "<0.1,low,+", "<0.1,<2,new"], ids=str)
def test_irregular_first_row_is_not_skipped_as_title(load_content, top):
    with pytest.raises(ValueError, match=r"line [23] has .*dataset\."):
        load_content(f"u,v,y\n{top}\n" + "1.5,2,+\n2.5,3,-\n" * 2, positive="+")


def test_first_row_with_only_a_label_is_data(load_content):
    assert load_content("u,v,y\n,,+\n" + "1.5,2,+\n2.5,3,-\n" * 2).lines[0] == 2


def test_row_with_trailing_comment_is_not_a_numbered_header(load_content):
    with pytest.raises(ValueError, match=r"dataset\.header="):
        load_content("1,2,0 # first\n3,4,1\n5,6,0\n7,7,1\n")


def test_header_of_years_raises_question(load_content):
    text = "2019,2020,2021\n5,7,1\n9,2,0\n4,4,1\n8,1,0\n"
    with pytest.raises(ValueError, match=r"dataset\.header=true"):
        load_content(text, positive=1)
    assert load_content(text, positive=1, header=True).X.shape == (4, 2)


def test_small_integer_tables_keep_every_row_and_column(load_content):
    assert load_content("0,1,1\n0,0,0\n1,0,1\n1,1,0\n")[0].tolist() == [
        [0, 1],
        [0, 0],
        [1, 0],
        [1, 1],
    ]
    assert load_content("0,1\n1,0\n2,1\n")[0].tolist() == [[0], [1], [2]]
    assert load_content("0,1,a\n1,0,a\n2,2,b\n")[0].tolist() == [[0, 1], [1, 0], [2, 2]]


def test_unsorted_row_names_under_short_header(load_content):
    content = "u\tv\tkind\n31\t0.5\t2\ta\n7\t1.5\t2\tb\n90\t2.5\t3\ta\n12\t3.5\t1\tb\n"
    data = load_content(content)
    assert (data.columns, data.X[0].tolist()) == (["u", "v"], [0.5, 2])
    # Between commas the extra cell could come from a decimal comma.
    with pytest.raises(ValueError, match=r"dataset\.index=true if") as error:
        load_content(content.replace("\t", ","))
    assert "skip" not in str(error.value).partition(": ")[2]
    assert load_content(content.replace("\t", ","), index=True).columns == ["u", "v"]


def test_recurring_word_in_first_row_is_data(load_content):
    assert len(load_content("5more,a\n2,b\n3,b\n4,a\n" * 4).y) == 16


def test_trailing_note_raises_footer_question(get_answers):
    assert get_answers("x,y\n0.5,a\n1.5,b\n2.5,a\n3.5,b\nSource: us\n\nPage 1\n") == [{"footer": 3}]
