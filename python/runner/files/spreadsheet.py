"""Excel and OpenDocument spreadsheets."""

import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from .layout import build_table
from .limits import get_size_limit
from .messages import quote_value, quote_values
from .options import SPREADSHEET_ERRORS, Options
from .table import Table, format_cell_reference

type Cell = tuple[int, int]  # row and column, from 0

_CELL_BYTES = 32  # what calamine allocates for each cell of a sheet's bounding box
_XLSX_CELL = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Z]+)(\d+)[^>]*+(?<!/)>(?!</)""")
_XLSB_RECORD_HEADER = re.compile(rb"(?s)([\x80-\xff].|.)([\x80-\xff]{0,3}.)")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_spreadsheet(options: Options) -> Table:
    _check_sheet_extents(options.path)
    with options.path.open("rb") as file:
        sheet = _select_sheet(CalamineWorkbook.from_filelike(file), options)
    top, left = sheet.start or (0, 0)
    _check_extent(sheet.name, [(top, left), sheet.end or (0, 0)], options.path)
    grid: Sequence[Sequence[object]] = sheet.to_python(preserve_errors=True)
    numbered = enumerate(grid, top + 1)
    rows = [(line, row) for line, row in numbered if any(str(cell).strip() for cell in row)]
    rows = rows[: -(options.footer or 0) or None]
    if not (used := {line: row for line, row in rows if line > options.skip}):
        raise ValueError("it holds no rows")
    columns = zip(*(map(_format_cell, row) for row in used.values()), strict=True)
    table = build_table([pa.chunked_array([c]) for c in columns], np.array([*used]), {}, options)
    return replace(table, sheet_offset=left)


def _format_cell(cell: object) -> str:
    """Convert a cell to text. 1.125 becomes 1125e-3, which is the same under any decimal mark."""
    if isinstance(cell, CellError):
        return cell.value if cell.value in ("#N/A", *SPREADSHEET_ERRORS) else "#ERROR!"
    if not isinstance(cell, float) or not math.isfinite(cell):
        return str(cell)
    if cell.is_integer() and abs(cell) <= 2**53:
        return str(int(cell))
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _select_sheet(book: CalamineWorkbook, options: Options) -> CalamineSheet:
    names, read_sheet = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    names_by_key = {str(key): name for j, name in enumerate(names) for key in (j, name)}
    if options.sheet is None:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheet = max(map(read_sheet, visible or names), key=lambda s: s.height * s.width)
    elif (key := str(options.sheet)) in names_by_key:
        sheet = read_sheet(key if key in names else names_by_key[key])
    else:
        raise ValueError(f"it has the sheets {quote_values(names)}. Name one in dataset.sheet")
    if len(names) > 1:
        options.report_decision(
            f"Using sheet {quote_value(sheet.name)} of {len(names)}; dataset.sheet picks another."
        )
    return sheet


def _check_sheet_extents(path: Path) -> None:
    """Scan a zipped workbook's cell addresses before calamine allocates their bounding box.

    An .xls sheet is not scanned, as its format has at most 65,536 x 256 cells.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if match := re.search(r"(?i)worksheets/([^/]+)\.(xml|bin)$", name):
                scan = _scan_xlsx_cells if match[2].lower() == "xml" else _scan_xlsb_cells
                _check_extent(match[1], scan(archive.read(name)), path)
            elif name == "content.xml":
                for sheet in ElementTree.fromstring(archive.read(name)).iter(f"{_ODS_TABLE}table"):
                    _check_extent(sheet.get(f"{_ODS_TABLE}name", ""), _scan_ods_cells(sheet), path)


def _check_extent(sheet_name: str, cells: Iterable[Cell], path: Path) -> None:
    """Raise at the first cell that grows the bounding box of `cells` past the size limit."""
    limit = get_size_limit(path.stat().st_size)
    top, left, bottom, right = math.inf, math.inf, -1, -1
    for row, column in cells:
        if top <= row <= bottom and left <= column <= right:
            continue
        top, bottom = min(top, row), max(bottom, row)
        left, right = min(left, column), max(right, column)
        if (cell_count := (bottom - top + 1) * (right - left + 1)) * _CELL_BYTES >= limit:
            raise ValueError(
                f"cell {format_cell_reference(row, column)} extends the sheet "
                f"{quote_value(sheet_name)} to {cell_count:,} cells, which unpack to over "
                f"{limit >> 20:,} MiB. Delete that cell if it is not data, or save the sheet as CSV"
            )


@cache
def _parse_column_letters(letters: bytes) -> int:
    return sum((code - ord("A") + 1) * 26**k for k, code in enumerate(reversed(letters))) - 1


def _scan_xlsx_cells(xml: bytes) -> Iterator[Cell]:
    for match in _XLSX_CELL.finditer(xml):
        yield int(match[2]) - 1, _parse_column_letters(match[1])


def _scan_xlsb_cells(data: bytes) -> Iterator[Cell]:
    """A record has a varint type and length. Type 0 starts a row, and types 2 to 11 are values."""
    offset = row = 0
    while header := _XLSB_RECORD_HEADER.match(data, offset):
        record_type, start = header[1][0], header.end()
        index = int.from_bytes(data[start : start + 4], "little")
        if record_type == 0:
            row = index
        elif 2 <= record_type <= 11:
            yield row, index
        offset = start + sum((byte & 0x7F) << 7 * k for k, byte in enumerate(header[2]))


def _scan_ods_cells(sheet: ElementTree.Element) -> Iterator[Cell]:
    """Yield the first and the last cell of each block of repeated non-empty cells."""
    row = 0
    for row_element in sheet.iter(f"{_ODS_TABLE}table-row"):
        height, column = int(row_element.get(f"{_ODS_TABLE}number-rows-repeated", 1)), 0
        for cell in row_element:
            width = int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            if any(key.endswith("value-type") for key in cell.attrib):
                yield from [(row, column), (row + height - 1, column + width - 1)]
            column += width
        row += height
