"""Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .messages import quote_value
from .numbers import is_number
from .options import Options
from .table import Table

_MAX_SPARSE_CELLS = 50_000_000
# A quoted string, a comment, a brace, a bare word, or the empty cell before a comma.
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}]+|(?<![^,])(?=\s*+,)"""
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

is_arff = re.compile(r"(?i)\s*+(%.*\n\s*+)*+@relation").match


@dataclass(frozen=True)
class _Attribute:
    name: str
    levels: list[str]  # empty unless the attribute is nominal

    @property
    def is_categorical(self) -> bool:
        """A nominal attribute such as {0,1} is read as one numeric feature instead."""
        return len(self.levels) > 2 or not all(map(is_number, self.levels))


def read_arff(text: str, options: Options) -> Table:
    records = _tokenize_lines(text)
    attributes = _parse_header(records)
    defaults = [attribute.levels[0] if attribute.levels else "0" for attribute in attributes]
    lines, rows = [], []
    for line, tokens in records:
        lines.append(line)
        rows.append(_parse_row(line, tokens, defaults))
        if len(rows) * len(attributes) > max(len(text), _MAX_SPARSE_CELLS):
            raise ValueError("it is sparse ARFF of over 50 million cells. Save it as LIBSVM")
    if not rows:
        raise ValueError("it holds no rows")
    columns = []
    for attribute, cells in zip(attributes, zip(*rows, strict=True), strict=True):
        values = {cell: _unquote_token(cell) for cell in dict.fromkeys(cells)}
        allowed = {*attribute.levels, "?", ""}
        for cell, value in values.items():
            if attribute.levels and value not in allowed:
                raise ValueError(
                    f"line {lines[cells.index(cell)]} has {quote_value(value)}, which the "
                    f"attribute {quote_value(attribute.name)} does not list"
                )
        # `missing=[]` makes ? a category. In a numeric attribute it is always missing.
        if options.missing_markers != [""] or not attribute.is_categorical:
            values["?"] = ""
        columns.append(pa.chunked_array([[values[cell] for cell in cells]]))
    names = [attribute.name for attribute in attributes]
    nominal = {j for j, attribute in enumerate(attributes) if attribute.is_categorical}
    numbers = range(len(names))
    return Table(options, numbers, columns, names, np.array(lines), nominal_columns=nominal)


def _tokenize_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the tokens of each line that has more than a comment."""
    for line, content in enumerate(text.split("\n"), 1):
        tokens = _TOKEN.findall(content)
        if tokens and tokens[-1].startswith("%"):
            tokens.pop()
        if tokens:
            yield line, tokens


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _parse_header(records: Iterator[tuple[int, list[str]]]) -> list[_Attribute]:
    """Consume `records` up to and including @data."""
    attributes: list[_Attribute] = []
    for line, (keyword, *tokens) in records:
        match keyword.lower(), [*map(_unquote_token, tokens)]:
            case "@relation", _:
                pass
            case "@attribute", [name, "{", *levels, "}"]:
                attributes.append(_Attribute(name, [*filter(None, levels)]))
            case "@attribute", [name, type_name, *_] if re.fullmatch(
                "(?i)numeric|real|integer|string|date", type_name
            ):
                attributes.append(_Attribute(name, []))
            case "@data", [] if attributes:
                return attributes
            case _:
                declaration = quote_value(" ".join([keyword, *tokens]))
                raise ValueError(f"line {line} is not a supported ARFF declaration: {declaration}")
    raise ValueError("it has an ARFF header but no @data line")


def _parse_row(line: int, tokens: list[str], defaults: list[str]) -> list[str]:
    """Return one token per attribute. `defaults` are the values that a sparse row omits."""
    match tokens:
        case [_, *_, "{", weight, "}"]:
            if not re.fullmatch(r"1(\.0*)?", weight):
                raise ValueError(
                    f"line {line} has the instance weight {quote_value(weight)}. Instance "
                    "weights are not supported: remove them, or repeat the rows"
                )
            return _parse_row(line, tokens[:-3], defaults)
        case ["{", *pairs, "}"]:
            row, indices = defaults.copy(), pairs[::2]
            in_range = all(index.isdecimal() and int(index) < len(row) for index in indices)
            if len(pairs) % 2 or not in_range or len({*indices}) < len(indices):
                raise ValueError(f"line {line} is not sparse ARFF's '{{index value, ...}}'")
            for index, value in zip(indices, pairs[1::2], strict=True):
                row[int(index)] = value
            return row
    if len(tokens) != len(defaults):
        raise ValueError(f"line {line} has {len(tokens)} values for {len(defaults)} attributes")
    return tokens
