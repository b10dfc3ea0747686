import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from runner.files import QuestionsError, load
from sample_table import FRAME, has_expected_data


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_numeric_cell_ignores_decimal_mark(tmp_path):
    rows = [["u", "v", "y"], ["0,5", 1.125, 0], [2.375, "NA", 1], [1.001, 3.625, 1]]
    for decimal in [None, "comma"]:
        loaded = load(
            0, write_workbook(tmp_path / "a.xlsx", data=rows), dropna=True, decimal=decimal
        )
        assert (loaded.X.tolist(), loaded.lines.tolist()) == (
            [[0.5, 1.125], [1.001, 3.625]],
            [2, 4],
        )


def test_infinite_cell_raises_question(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["x", "y"], ["inf", 0], [2.5, 0], [1.5, 1]])
    with pytest.raises(ValueError, match=r"line 2 .*dropna"):
        load(0, path)


def test_hidden_sheet_is_read_only_by_name(tmp_path):
    path = write_workbook(
        tmp_path / "a.xlsx", shown=[[1, "a"], [2, "b"]], hidden=[[8, "a"], [9, "b"]] * 5
    )
    assert load(0, path).X.tolist() == [[1], [2]]
    assert len(load(0, path, sheet="hidden").y) == 10


@pytest.mark.filterwarnings("error")
def test_skip_and_footer_apply_without_warning(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[[9, 9], [1, "a"], [2, "b"], ["Source"]])
    assert load(0, path, skip=1, footer=1).X.tolist() == [[1], [2]]


def test_sheet_selection(tmp_path):
    path = tmp_path / "a.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "A title"
        FRAME.assign(u=[1, None, 2, 3])[:3].to_excel(book, sheet_name="Gaps", index=False)
    assert has_expected_data(load(0, path))
    assert load(0, path, features="v")[0].dtype == np.int64
    assert load(0, path, sheet="Gaps").columns == ["u", "v", "u is missing"]
    with pytest.raises(ValueError, match="'Notes', 'Data', 'Gaps'"):
        load(0, path, sheet="Other")


def test_label_column_of_errors_is_rejected_with_cell_reference(tmp_path):
    rows = [[None, k + 0.5, k % 2, "#REF!"] for k in range(5)]
    path = write_workbook(tmp_path / "a.xlsx", data=[[], *rows])
    for dropna in (False, True):
        with pytest.raises(ValueError, match=r"no row has a label: cell D2 .*'#REF!'"):
            load(0, path, dropna=dropna)


def test_error_cell_raises_question_unless_dropna(tmp_path):
    rows = [["u", "y"], [0.5, "a"], ["#DIV/0!", "a"], [1.5, "#VALUE!"], ["#N/A", "b"], [2.5, "b"]]
    path = write_workbook(tmp_path / "a.xlsx", data=rows)
    with pytest.raises(QuestionsError, match=r"(?s)cell B4 .*cell A3 ") as error:
        load(0, path)
    assert load(0, path, **error.value.overrides).lines.tolist() == [2, 3, 5, 6]
    assert load(0, path, dropna=True).lines.tolist() == [2, 6]


def test_distant_cell_is_rejected_before_allocation(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([0.5, "a"])
    book.active.append([1.5, "b"])
    book.active["ZZ900000"].number_format = "0.0"  # A style alone is not a value.
    book.save(tmp_path / "a.xlsx")
    assert load(0, tmp_path / "a.xlsx").X.tolist() == [[0.5], [1.5]]
    book.active["AB400000"] = " "
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="cell AB400000 extends the sheet"):
        load(0, tmp_path / "a.xlsx")


ODS_CONTENT = """<t:table xmlns:t="urn:oasis:names:tc:opendocument:xmlns:table:1.0" t:name="S">
<t:table-row><t:table-cell value-type="float"/></t:table-row>
<t:table-row t:number-rows-repeated="399998"><t:table-cell/></t:table-row>
<t:table-row><t:table-cell t:number-columns-repeated="27"/><t:table-cell value-type="float"/>
</t:table-row></t:table>"""
XLSB_RECORDS = b"".join(
    struct.pack("<BBI", record_type, 4, index)
    for record_type, index in [(0, 0), (5, 0), (1, 9000), (0, 399_999), (5, 27)]
)


@pytest.mark.parametrize(
    ("name", "member", "content"),
    [("a.ods", "content.xml", ODS_CONTENT), ("a.xlsb", "xl/worksheets/sheet1.bin", XLSB_RECORDS)],
    ids=["ods", "xlsb"],
)
def test_distant_cell_in_other_formats(tmp_path, name, member, content):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr(member, content)
    with pytest.raises(ValueError, match="cell AB400000 extends the sheet"):
        load(0, tmp_path / name)
