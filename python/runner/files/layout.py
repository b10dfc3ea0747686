"""Detection of titles, the header and the first data row in a grid of text cells."""

import re
from itertools import compress

import numpy as np
import pyarrow.compute as pc

from runner.text import format_count

from .messages import quote_value, quote_values
from .numbers import get_numeric_fraction, is_number
from .options import Options
from .questions import Question, ask_boolean
from .table import LABEL_NAMES, PADDING, Column, Table, Vector

SAMPLE_ROWS = 50
_STRIPPED = PADDING + "'\""
type RowsByLine = dict[int, list[str]]


def build_table(
    columns: list[Column], lines: Vector, ragged: RowsByLine, options: Options
) -> Table:
    """`columns` hold the rows of the most common width, on `lines`. `ragged` holds the others."""
    if _find_blank_cells(columns[0]).any():
        non_blank = ~np.all([*map(_find_blank_cells, columns)], axis=0)
        columns, lines = [column.filter(non_blank) for column in columns], lines[non_blank]
    # Of a wide table, sample the first 200 columns and the last.
    top = [column[:SAMPLE_ROWS].to_pylist() for column in [*columns[:-1][:200], columns[-1]]]
    rows = sorted([*zip(lines, zip(*top, strict=True), strict=False), *ragged.items()])
    sample = {line: [cell.strip(_STRIPPED) for cell in row] for line, row in rows[:SAMPLE_ROWS]}
    header_line, data_line = _locate_header(sample, ragged, len(columns), options)
    if line := next((line for line in ragged if line >= data_line), None):
        problem = (
            f"line {line} has {format_count(len(ragged[line]), 'cell')} "
            f"({quote_values(ragged[line], 4)}) but most have {len(columns)}"
        )
        if line > lines[-1] and len(ragged) < SAMPLE_ROWS:
            footer = (options.footer or 0) + max(ragged) - line + 1
            raise Question(problem, {"skip it and the lines below": {"footer": footer}})
        raise ValueError(
            f"{problem}. Correct it, set dataset.separator, skip lines with dataset.skip or "
            "dataset.footer, or, for a stray quote, add dataset.quotes=false"
        )
    header_row, data_row = np.searchsorted(lines, [header_line, data_line])
    header = header_line and (ragged.get(header_line) or [c[header_row].as_py() for c in columns])
    columns = [column[data_row:] for column in columns]
    indices, names = _align_names(columns, [n.strip(_STRIPPED) for n in header or []], options)
    return Table(
        options,
        range(len(indices)),
        [columns[index] for index in indices],
        names,
        lines[data_row:],
        grid_indices=indices,
        grid_width=len(columns),
        subheader_rows=sum(0 < header_line < line < data_line for line in sample),
    )


def _find_blank_cells(column: Column) -> Vector:
    return np.asarray(pc.or_(pc.ascii_is_space(column), pc.equal(pc.binary_length(column), 0)))


def _locate_header(
    sample: RowsByLine, ragged: RowsByLine, width: int, options: Options
) -> tuple[int, int]:
    """Return the line of the header, or 0 if there is none, and the first line of the data."""
    lines, missing = [*sample], {*options.missing_markers}
    regular = [sample[line] for line in lines if line not in ragged]
    columns = [*zip(*regular, strict=True)]
    lower_halves = [[c for c in cells[len(cells) // 2 :] if c not in missing] for cells in columns]
    numeric = [j for j, cells in enumerate(lower_halves) if get_numeric_fraction(cells) > 0.5]
    cell_counts = {line: len(row) - row.count("") for line, row in sample.items()}
    start, min_cell_count = 0, min([3, *(cell_counts[line] for line in lines[len(lines) // 2 :])])
    for position, (line, row) in enumerate(sample.items()):
        # A row that shares a label or a category with another row is data.
        right_aligned = zip(range(len(columns))[::-1], row[::-1], strict=False)
        words = [(j, cell) for j, cell in right_aligned if j not in numeric and cell]
        words = [(j, word) for j, word in words if word.casefold() not in LABEL_NAMES]
        if any(columns[j].count(word) > regular.count(row) for j, word in words):
            break
        is_irregular = line in ragged or cell_counts[line] == 1 < min_cell_count
        cells = row if is_irregular else [row[j] for j in numeric]
        cells = [cell for cell in cells if cell not in missing]
        has_numbers = 2 * len([*filter(is_number, row)]) >= len(numeric)
        if cells and not any(is_number(cell.lstrip("<>=\u2264\u2265 ")) for cell in cells):
            start = position + 1
        # A title such as "Year,2024" has a number too, but few cells. It does not end the search.
        elif not is_irregular and cell_counts[line] >= min_cell_count and has_numbers:
            break

    def rank_header(line: int) -> tuple[int, ...]:
        is_regular, row = line not in ragged, sample[line]
        has_label_name = is_regular and any(cell.casefold() in LABEL_NAMES for cell in row)
        omits_row_names = line == lines[start - 1] and cell_counts[line] == len(row) == width - 1
        name_count = cell_counts[line] + (not row[0])
        return has_label_name, omits_row_names, is_regular, name_count, line + 1 in sample

    min_name_count = max(min(2, width), len(columns) // 2)
    candidates = [line for line in lines[:start] if cell_counts[line] >= min_name_count]
    header = max(candidates, key=rank_header, default=0)
    if options.header is False:
        header, start = 0, lines.index(header) if header else start
    elif not header and start < len(lines):
        rest = {line: sample[line] for line in lines[start:] if line not in ragged}
        if options.header or (lines[start] in rest and _is_header(rest, numeric, missing)):
            header, start = lines[start], start + 1
    if header and options.max_subheader_rows is not None:
        start = min(start, lines.index(header) + 1 + options.max_subheader_rows)
    if start == len(lines):
        is_multiline = any("\n" in cell for row in sample.values() for cell in row)
        remedy = ". For a stray quote, add dataset.quotes=false" * is_multiline
        raise ValueError(f"it holds no rows of numbers{remedy}")
    for line in sorted({*lines[:start]} - {header}):
        text = quote_value(" ".join(sample[line]))
        options.report_decision(f"Skipped line {line}, above the data: {text}.")
    return header, lines[start]


def _is_header(rows: RowsByLine, numeric: list[int], missing: set[str]) -> bool:
    """Decide about a first row that is not simply text above the `numeric` columns."""
    first, *rest = rows.values()
    below = [[row[j] for row in rest] for j in range(len(first))]
    numbered, lacks_label = {j for j in numeric if is_number(first[j])}, first[-1] not in below[-1]
    words = [j for j, cell in enumerate(first) if j not in numbered and cell not in missing]
    unique = [j for j in words if first[j] not in below[j]]
    has_wrong_type = any(j in numeric or not numeric or is_number(first[j]) for j in unique)
    # A word is probably a name if it occurs once in a column whose other values all repeat.
    has_name = any(len(rest) > 9 and min(map(below[j].count, below[j])) > 2 for j in unique)
    has_name |= any(first[j].casefold() in LABEL_NAMES - {"y"} for j in unique)
    # The row is a header if it counts 0, 1, 2, ..., as pandas writes, and differs from the data.
    numbers = [cell for cell in first[:200] if re.match(r"\W*\d", cell) or is_number(cell)]
    counts_up = unique == words and numbers == [*map(str, range(len(numbers)))]
    differs = has_name or any(all("." in cell for cell in below[j]) for j in numbered)
    if counts_up and (
        not first[0] or (has_wrong_type and lacks_label) or (differs and len(numbers) > 1)
    ):
        return True
    # It is data if it resembles the data, unless it is an arithmetic sequence such as years.
    steps = np.diff([int(cell) for cell in numbers if cell.isdecimal()])
    is_sequence = (len(steps) > 1 or numbers == ["0", "1"]) and 0 < steps.min() == steps.max()
    if not (has_wrong_type or has_name or (is_sequence and lacks_label)):
        return False
    problem = f"line {min(rows)} ({quote_values(first, 6)}) may be a header"
    raise ask_boolean(problem, "header", "names", "data", lacks_label and unique == words)


def _align_names(
    columns: list[Column], names: list[str], options: Options
) -> tuple[list[int], list[str]]:
    """Return the indices of the columns that have a name or a value, and their names if any."""
    is_used = (cells[0].as_py().strip() or not _find_blank_cells(cells).all() for cells in columns)
    used = [*compress(range(len(columns)), is_used)]
    # R and `DataFrame.to_string` omit the column of row names from the header.
    is_one_short = bool(names) and len(names) == used[-1]
    if is_one_short and (options.index or _are_row_names(columns[0], options)):
        names = ["", *names]
    if names and (len(names) <= used[-1] or any(names[len(columns) :])):
        remedy = ", or add dataset.index=true if the first column holds row names" * is_one_short
        raise ValueError(
            f"the header has {len(names)} names but the rows have {used[-1] + 1} cells. "
            f"Correct the header, set dataset.separator{remedy}"
        )
    used = sorted({*used, *(index for index, name in enumerate(names) if name)})
    return used, [names[index] for index in used if names]


def _are_row_names(column: Column, options: Options) -> bool:
    """Whether the cells are distinct, and are all words or all integers."""
    cells = [cell.strip(_STRIPPED) for cell in column.to_pylist()]
    if len({*cells}) < len(cells):
        return False
    if not all(map(str.isdecimal, cells)):
        return not any(map(is_number, cells))
    # The extra cell may instead come from a decimal comma, or the "header" be a title in words.
    numbers = [*map(int, cells)]
    is_counter = max(numbers) <= len(cells) or numbers == sorted(numbers)
    return len(cells) >= 4 and (is_counter or options.separator not in (",", " "))
