"""Delimited text. The dialect is detected from a sample of rows, and Arrow parses the file."""

import re
from dataclasses import replace
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .layout import SAMPLE_ROWS, build_table
from .messages import quote_value
from .numbers import get_numeric_fraction, is_number
from .options import Options
from .questions import Question, ask_boolean
from .table import Table, Vector

_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_QUOTED_CELL = r'(?<![\w."])"(?P<word>[-\w.]{0,30})[^"]*"(?:"[^"]*")*'
_COMMENT_PREFIX = r" *(?:#(?!N/A|[A-Z/0]+[!?])|%|//)"  # #N/A and #REF! are spreadsheet errors
_SPACED_COMMENT_PREFIX = rf"{_COMMENT_PREFIX}[#%/]*(?: |$)"
_NEVER_MATCHES = "(?!)"


def read_delimited(text: str, options: Options) -> Table:
    name = str(options.separator or _detect_separator(_sample_rows(text, options)))
    if len((separator := _SEPARATORS.get(name, name)).encode()) != 1 or separator in '"\r\n\\':
        raise ValueError(f"dataset.separator must be a character or {', '.join(_SEPARATORS)}")
    rows = _sample_rows(text := _remove_alignment(text, separator), options)
    width = mode(row.count(separator) + 1 for row in rows[len(rows) // 3 :])
    if options.comments is not False and any(prefix in text for prefix in "#%/"):
        text = _remove_comments(text, separator, width, options)
    decimal = options.decimal or ("point" if separator == "," and '"' not in text else None)
    options = replace(options, separator=separator, decimal=decimal)
    return _parse_rows(text, separator, width, options)


def _sample_rows(text: str, options: Options) -> list[str]:
    """Return the first rows, with each quoted cell truncated to its first word."""
    quote = _NEVER_MATCHES if options.quotes is False else _QUOTED_CELL
    comment = {None: _SPACED_COMMENT_PREFIX, True: _COMMENT_PREFIX, False: _NEVER_MATCHES}
    matches = re.finditer(rf'(?m)^(?!{comment[options.comments]})(?:{quote}|[^\n"]+|")+', text)
    non_blank = (match[0] for match in matches if match[0].strip(' \t",;|'))
    if not (rows := [*islice(non_blank, SAMPLE_ROWS)]):
        raise ValueError("it holds no rows. If they look like comments, add dataset.comments=false")
    return [re.sub(quote, lambda cell: cell["word"], row) if '"' in row else row for row in rows]


def _detect_separator(rows: list[str]) -> str:
    """Of the separators that most rows contain, return the one that yields the most numbers."""
    body = [row[:2000].strip(" ") for row in rows[len(rows) // 3 :]]  # The rest may be titles.
    cells = {
        name: [cell.strip() for row in body for cell in row.split(separator)]
        for name, separator in _SEPARATORS.items()
        if 2 * sum(separator in row for row in body) > len(body)
    }
    words = cells.pop("space", [])
    best = max(cells, key=lambda name: get_numeric_fraction(cells[name][:1000]), default="comma")
    # Spaces also occur as padding and in text. They separate only if nothing else does, or if the
    # commas are decimal marks, as in "1,5 2,5".
    comma_words = [word for word in words if "," in word]
    if words and best == "comma" and (not cells or get_numeric_fraction(comma_words) > 0.8):
        return "space"
    spaced = [c for c in cells.get(best, []) if " " in c and get_numeric_fraction(c.split()) > 0.5]
    # Spaces and tabs both separate if that gives all rows one width, and tabs alone do not.
    tabbed = [row for row in rows if "\t" in row]
    tab_widths = {len(re.findall(r"[^\t ][^\t]*", row)) for row in tabbed[len(tabbed) // 3 :]}
    has_one_width = len({len(row.split()) for row in tabbed}) == 1
    is_mixed = best == "tab" and (spaced or len(tab_widths) > 1) and has_one_width
    # "12 500" is probably one number, and "250 110 120" in every row is probably three.
    are_triples = all(re.match(r"([1-9]\d\d\b ?){3}", cell) for cell in spaced)
    if get_numeric_fraction(spaced) == 1 and not (is_mixed if are_triples else best != "tab"):
        raise Question(
            f"{quote_value(spaced[0])} may be one number or several",
            {"one number": {"separator": best}, "several": {"separator": "space"}},
        )
    return "space" if is_mixed else best


def _remove_alignment(text: str, separator: str) -> str:
    """Collapse runs of whitespace, unless all rows have equally many tabs and so empty cells."""
    lines = text.split("\n") if separator == "\t" else []
    tabs = [line.count("\t") for line in lines if "\t" in line and line.strip()[:1] not in "#%"]
    if separator != " " and len({*(tabs[1:] if len(tabs) > 2 else tabs)}) <= 1:
        return text.replace(f'{separator} "', f'{separator}"') if '"' in text else text
    text = re.sub(r"[ \t]{2,}", separator, text.replace("\t", separator)).strip(separator)
    return text.replace(f"\n{separator}", "\n").replace(f"{separator}\n", "\n")


def _remove_comments(text: str, separator: str, width: int, options: Options) -> str:
    """Blank the comment lines. A header in a comment, as `numpy.savetxt` writes it, is kept."""
    data = re.search(rf"(?m)^(?!{_COMMENT_PREFIX})(?:(?P<number>.*\b\d)|.*\d)", text)
    header_end = len(text[: data.start()].rstrip()) if data and data["number"] else 0
    comments = []

    def replace_match(match: re.Match[str]) -> str:
        comment, line = match[1], match[0].removeprefix("# ")
        if not comment:
            return line
        cells = re.sub(_QUOTED_CELL, r"\g<word>", line).split(separator)
        has_row_width, has_number = len(cells) == width, get_numeric_fraction(cells) > 0
        if has_row_width and not has_number and match.start() < header_end <= match.end():
            return line
        is_prose_or_disabled = separator == " " or not has_number or get_numeric_fraction(cells[:1])
        is_comment = is_prose_or_disabled and re.match(_SPACED_COMMENT_PREFIX, comment)
        if has_row_width and not options.comments and not is_comment:
            is_likely = not has_number or bool(is_number(cells[0].lstrip(" #%/")))
            problem = f"{quote_value(comment)} may be a comment or a row"
            raise ask_boolean(problem, "comments", "comment", "row", is_likely)
        comments.append(comment)
        return ""

    quote = _NEVER_MATCHES if options.quotes is False else _QUOTED_CELL
    text = re.sub(rf"(?m)^({_COMMENT_PREFIX}.*)|{quote}", replace_match, text)
    if comments:
        others = f" and {len(comments) - 1:,} more" * (len(comments) > 1)
        options.report_decision(f"Skipped the comment {quote_value(comments[0])}{others}.")
    return text


def _parse_rows(text: str, separator: str, width: int, options: Options) -> Table:
    has_quotes, chunks = options.quotes is not False and '"' in text, []
    ragged: dict[int, csv.InvalidRow] = {}  # rows of another width, by row number from 1

    def record_ragged_row(row: csv.InvalidRow) -> str:
        ragged[row_count + row.number] = row
        return "skip"

    def parse_chunk(chunk: str, width: int) -> pa.Table:
        types = dict.fromkeys(map(str, range(width)), pa.string())
        read = csv.ReadOptions(column_names=[*types], block_size=1 << 30, use_threads=False)
        parse = csv.ParseOptions(delimiter=separator, quote_char=has_quotes and '"')
        parse.newlines_in_values, parse.invalid_row_handler = has_quotes, record_ragged_row
        parse.ignore_empty_lines = False  # Row numbers must equal line numbers.
        convert = csv.ConvertOptions(column_types=types, check_utf8=False)
        return csv.read_csv(pa.py_buffer(chunk.encode()), read, parse, convert)

    # Arrow allocates `width` cells for an empty line. A line with one space is skipped as ragged.
    text = re.sub("\n(?=\n)", "\n ", text) if width > 100 else text
    # Chunks end at a newline. They should fit the CPU cache, but have a fixed cost per column.
    chunk_length, row_count = len(text) if has_quotes else max(1 << 20, width << 13), 0
    for match in re.finditer(f"(?s:.{{1,{chunk_length}}}).*\n?", text):
        chunks.append(parse_chunk(match[0], width))
        row_count = sum(map(len, chunks)) + len(ragged)
    columns, lines = pa.concat_tables(chunks).columns, np.arange(1, row_count + 1)
    is_regular = np.isin(lines, [*ragged], invert=True)
    if has_quotes and len(lines) <= text.count("\n", 0, -1):
        rows = np.empty(len(lines), object)
        rows[is_regular] = pc.binary_join_element_wise(*columns, "")
        rows[~is_regular] = [row.text for row in ragged.values()]
        lines = _compute_start_lines(rows, separator, width, options)
    non_blank = (item for item in ragged.items() if item[1].text.strip(f' \t"{separator}'))
    ragged_cells = {
        lines.item(number - 1): [c[0].as_py() for c in parse_chunk(row.text, row.actual_columns)]
        for number, row in islice(non_blank, SAMPLE_ROWS)
    }
    return build_table(columns, lines[is_regular] if ragged else lines, ragged_cells, options)


def _compute_start_lines(rows: Vector, separator: str, width: int, options: Options) -> Vector:
    """Return the line on which each row starts, given that quoted cells may contain newlines."""
    starts = np.cumsum([1, *(text.count("\n") + 1 for text in rows)])
    for row in np.flatnonzero(np.diff(starts) > 1):
        # An unmatched quote joins the following rows into one cell, with their separators.
        if options.quotes is None and {separator, '"'} & {*rows[row]}:
            is_likely = rows[row].count(separator) < width - 1
            last_line = starts[row + 1] - 1
            problem = f"line {starts[row]} opens a quote that continues to line {last_line}"
            raise ask_boolean(problem, "quotes", "one multi-line cell", "a stray quote", is_likely)
    return starts[:-1]
