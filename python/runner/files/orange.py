"""Orange's tab-separated format, whose header has a row of names, of types and of flags."""

import re
from dataclasses import replace
from pathlib import Path

from .delimited import read_delimited
from .numbers import get_numeric_fraction
from .options import Options
from .table import Table, clean_text

_DISCRETE = r"d|discrete|[^\t\n ]+(?: [^\t\n ]+)+"  # A list of values also declares the type.
_TYPE = rf"(?:[cst]|continuous|string|text|time|{_DISCRETE})?"
_FLAG = r"(?:[cimw]|class|ignore|meta|weight|[^\t\n =]+=[^\t\n ]*)"
_HEADER = re.compile(
    rf"(?P<names>.*\t.*)\n(?P<types>{_TYPE}(?:\t{_TYPE})+)\n"
    rf"(?P<flags>(?:{_FLAG}?[\t ])*+{_FLAG}?)\n"
)
_EXCLUDING_FLAGS = {"i", "ignore", "m", "meta", "w", "weight"}


def is_orange(text: str, path: Path) -> bool:
    """Rows of single letters may be data, so they need the extension .tab."""
    if not (match := _HEADER.match(text)):
        return False
    words = {*re.split(r"[\t ]", f"{match['types']}\t{match['flags']}")}
    keywords = {"class", "continuous", "discrete"}
    return bool(words & keywords or (words & {"c", "d"} and ".tab" in path.suffixes))


def read_orange(text: str, options: Options) -> Table:
    names, types, flags, body = text.split("\n", 3)
    table = read_delimited(f"{names}\n\n\n{body}", replace(options, separator="tab", header=True))
    type_by_index, flags_by_index = (dict(enumerate(row.split("\t"))) for row in (types, flags))
    nominal, excluded, labels = set(), {}, []
    for index, grid_index in enumerate(table.grid_indices):
        column_flags = {*flags_by_index.get(grid_index, "").split()}
        if column_flags & _EXCLUDING_FLAGS:
            excluded[index] = "flagged in the header as not a feature"
        if column_flags & {"c", "class"}:
            labels.append(index)
        if re.fullmatch(_DISCRETE, type_by_index.get(grid_index, "")):
            levels = clean_text(table.columns[index], options.missing_markers).unique().drop_null()
            if len(levels) > 2 or get_numeric_fraction(levels.to_pylist()) < 1:
                nominal.add(index)
    excluded |= dict.fromkeys(labels, "flagged in the header as a class")
    if len(labels) > 1 and options.label is None:
        raise ValueError(f"{table.format_columns(*labels)} are all classes. Set dataset.label")
    label = labels[0] if labels else None
    return replace(table, nominal_columns=nominal, excluded_columns=excluded, label_column=label)
