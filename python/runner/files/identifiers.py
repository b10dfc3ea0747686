"""Detection of identifier columns, which separate the classes of any file sorted by label."""

import re
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from .numbers import find_first_row
from .questions import Answer, Question
from .table import Column, Table, Vector

# These patterns match the result of `split_name`.
_INDEX_NAME = re.compile(r"|unnamed \d+( \d+)?|(index )?level \d+")
_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|idx|index|row( ?(id|names?|num|number))?"
)
_ENTITY_NAME = re.compile(
    "sample|subject|patient|participant|case|record|obs|observation|instance|user|customer"
)
_AMBIGUOUS_NAME = re.compile(
    rf"(.* )?(no|nr|num|number|code|key|index|serial|identifier)"
    rf"|.*[a-z]{{4}}id|{_ENTITY_NAME.pattern}"
)
_WORD, _CAMEL_CASE_BOUNDARY = re.compile(r"[^\W_]+"), re.compile("(?<=[a-z])(?=[A-Z])")
_FRACTION = r"^\W?\d*([.,]|[\d.]+e-)\d+$"
_MIN_COUNTER_LENGTH = 6


class _Role(Enum):
    FEATURE = auto()
    IDENTIFIER = auto()
    AMBIGUOUS = auto()
    GROUP = auto()  # named as an identifier, but with repeated values


def split_name(name: str) -> str:
    """Return the words of a column name in lower case.

    >>> split_name("PassengerId"), split_name("user_id")
    ('passenger id', 'user id')
    """
    return " ".join(_WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", name).lower())) or name


def find_identifiers(
    table: Table, columns: dict[int, Column], label: int | None, codes: Vector, dates: list[int]
) -> list[int]:
    """Return the identifiers among the parsed `columns`. `codes` are the rows' classes.

    `dates` are columns already left out, which an answer of `index=false` must not bring back.
    """
    options = table.options
    if options.features is not None or options.index is False:
        return []
    declared = {*table.index_columns, *([int(label == 0)] if options.index else [])}
    categorical = {*table.find_columns("one_hot")}
    identifiers: list[int] = []
    ambiguous: dict[int, _Role] = {}
    for position, (index, cells) in enumerate(columns.items()):
        is_leading = position == len(identifiers) and index <= position + 1
        is_outer = position < 3 or position == len(columns) - 1
        role = _Role.FEATURE
        if index not in categorical:
            role = _infer_role(table, index, cells, codes, is_leading, is_outer)
        if (role is _Role.IDENTIFIER or index in declared) and (len(columns) > 1 or table.names):
            identifiers.append(index)
        elif role is not _Role.FEATURE and len(columns) > 1:
            ambiguous[index] = role
    if len(identifiers) == len(columns):
        raise Question(
            f"there is no feature except the identifier in {table.format_columns(*identifiers)}",
            {"keep it": {"index": False}},
        )
    if ambiguous:
        raise _create_question(table, ambiguous, identifiers + dates)
    return identifiers


def _create_question(table: Table, roles: dict[int, _Role], excluded: list[int]) -> Question:
    keep = {"index": False} | (table.extend_key("ignore", *excluded) if excluded else {})
    answers = {"leave out": table.extend_key("ignore", *roles), "keep": keep}
    if table.options.group is None and _Role.GROUP in roles.values():
        group = next(index for index in roles if roles[index] is _Role.GROUP)
        others = [index for index in roles if index != group]
        keys: Answer = {"group": table.get_key(group)}
        keys |= table.extend_key("ignore", *others) if others else {}
        answers = {"leave out, and never split rows with one value": keys} | answers
    problem = "could be a row number or identifier, which can make any labels separable"
    return Question(f"{table.format_columns(*roles)} {problem}", answers)


def _infer_role(
    table: Table, index: int, cells: Column, codes: Vector, is_leading: bool, is_outer: bool
) -> _Role:
    """`is_leading`: only identifiers precede it. `is_outer`: among the first three, or last."""
    name = table.names[index] if table.names else "unknown"
    name = "row" if name in ("#", "...1") else split_name(name)
    is_index = is_leading and _INDEX_NAME.fullmatch(name)
    is_named = _IDENTIFIER_NAME.fullmatch(name)
    is_ambiguous = _AMBIGUOUS_NAME.fullmatch(name)
    if not (is_named or is_index or is_ambiguous or is_outer) or pa.types.is_nested(cells.type):
        return _Role.FEATURE
    if not len(cells := cells.drop_null()):
        return _Role.FEATURE
    is_text = cells.type == pa.string() and find_first_row(cells, _FRACTION, matches=True) is None
    values = np.asarray(cells)
    if not (is_text or (_is_integer_valued(values[:100]) and _is_integer_valued(values))):
        return _Role.AMBIGUOUS if is_index else _Role.FEATURE
    count, distinct = len(cells), len(cells.unique())
    if is_index or (is_named and distinct == count):
        return _Role.IDENTIFIER
    if is_named:
        return _Role.GROUP
    if is_text:
        is_entity = _ENTITY_NAME.fullmatch(name) and table.options.one_hot is not True
        return _Role.GROUP if is_entity and 10 < distinct < count else _Role.FEATURE
    if count == len(codes) and _is_restarting_counter(values, codes):
        return _Role.AMBIGUOUS
    if distinct <= (0.5 if is_ambiguous else 0.9) * count:
        return _Role.FEATURE
    if count >= 4 and np.array_equal(values, np.arange(count)):
        return _Role.IDENTIFIER if is_leading and not table.names else _Role.AMBIGUOUS
    is_consecutive = distinct == count == values.max().item() - values.min().item() + 1
    # Large values, increasing values and a missing name are each evidence of a serial number.
    evidence = np.count_nonzero(values.min() >= [1000, 10**5])
    evidence += bool((np.diff(values) > 0).all()) + (not table.names)
    is_serial = count >= _MIN_COUNTER_LENGTH and (is_consecutive or (is_leading and evidence >= 2))
    return _Role.AMBIGUOUS if is_ambiguous or is_serial else _Role.FEATURE


def _is_integer_valued(values: Vector) -> bool:
    kind = values.dtype.kind
    return kind in "iu" or (kind == "f" and not (values > np.floor(values)).any())


def _is_restarting_counter(values: Vector, codes: Vector) -> bool:
    """Whether `values` count up from 0 or 1 in blocks, other than as a cycle such as the hour."""
    if values[0] not in (0, 1):
        return False
    starts = np.flatnonzero(values == values[0])
    if len(starts) < 2 or len(values) < _MIN_COUNTER_LENGTH * len(starts):
        return False
    lengths = np.diff(starts, append=len(values))
    block_starts = np.repeat(starts, lengths)
    if not np.array_equal(values - values[0], np.arange(len(values)) - block_starts):
        return False
    is_cycle = (lengths[:-1] == lengths[0]).all() and lengths[-1] <= lengths[0]
    return not is_cycle or np.array_equal(codes, codes[block_starts])
