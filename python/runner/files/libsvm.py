"""LIBSVM text: a label, then index:value for each nonzero feature."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from .messages import quote_value
from .numbers import cast_numbers, find_rounded_integer
from .options import Options
from .table import Table, Vector

_PAIR = r"\d{1,9}:[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf))"
_NO_LABEL = ";"  # A placeholder that is not a valid label.


def is_libsvm(text: str) -> bool:
    """Whether most of the first lines have index:value pairs after their first word."""
    matches = islice(re.finditer(r"(?m)^[ \t]*([^#\s][^#\n]*)", text), 20)
    lines = [words[1:4] for match in matches if len(words := match[1][:500].split()) > 1]
    matching = sum(all(re.match(r"(qid|\d+):[^:,;]+$", word) for word in line) for line in lines)
    return 2 * matching > len(lines)


def read_libsvm(text: str, options: Options) -> Table:
    if options.label is not None:
        raise ValueError("a LIBSVM line starts with its label, so dataset.label does not apply")
    records = pa.array(text.split("\n"), pa.large_string())
    records = pc.ascii_trim_whitespace(pc.replace_substring_regex(records, r"#.*|\bqid:\d+", ""))
    lines = np.flatnonzero(pc.binary_length(records)) + 1
    records = records.take(lines - 1)

    def reject_rows(rows: Vector, problem: str) -> None:
        if len(rows):
            record = quote_value(records[rows[0]].as_py())
            raise ValueError(f"line {lines[rows[0]]} {problem}: {record}")

    is_valid = pc.match_substring_regex(records, rf"^(?:[^\s:,;]+|{_PAIR})(?:\s+{_PAIR})*$")
    if len(invalid := np.flatnonzero(pc.invert(is_valid))):
        if re.match(r"[^\s:,]+,[^\s:]+(\s|$)", records[invalid[0]].as_py()):
            reject_rows(invalid, "has several labels, and multi-label data is not supported")
        reject_rows(invalid, "is not LIBSVM's 'label index:value ...'")
    labelled = pc.replace_substring_regex(records, r"^(\d+:)", rf"{_NO_LABEL} \1")
    words = pc.ascii_split_whitespace(pc.replace_substring(labelled, ":", " "))
    labels = np.asarray(pc.replace_substring(pc.list_element(words, 0), _NO_LABEL, ""))
    pairs = pc.list_slice(words, 1)
    rows, tokens = np.asarray(pc.list_parent_indices(pairs))[::2], pairs.flatten()
    indices, cells = np.asarray(tokens[::2].cast(pa.int64())), pa.chunked_array([tokens[1::2]])
    values = np.asarray(cast_numbers(cells, "point")) if len(cells) else np.zeros(0)
    if values.dtype.kind == "f":
        if (entry := find_rounded_integer(cells, values)) is not None:
            reject_rows(rows[entry:], "has an integer that would be rounded to float64")
        if (abs(values) < 2**53).all() and not (values % 1).any():
            values = values.astype(np.int64)
    numbers = range(indices.min(initial=1), indices.max(initial=1) + 1)
    X = sparse.csr_array((values, (rows, indices - numbers[0])), (len(lines), len(numbers)))
    has_duplicate = np.diff(X.indptr) != np.bincount(rows, minlength=len(lines))
    reject_rows(np.flatnonzero(has_duplicate), "gives a feature twice")
    return Table(options, numbers, lines=lines, matrix=X, libsvm_labels=labels)
