"""Conversion of label cells to class indices."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches

import numpy as np
import pyarrow as pa

from runner.text import format_list

from .messages import normalize_name, quote_value, quote_values
from .options import Options, to_list
from .questions import Question
from .table import Column, Table, Vector, clean_text

type Label = Decimal | str

EXCLUDED, UNLABELLED = -1, -2  # codes of rows that are in no class
_MAX_SPELL_CHECKED_CLASSES = 100


@dataclass(frozen=True)
class Classes:
    codes: Vector  # per row: a class index, EXCLUDED or UNLABELLED
    names: tuple[str, ...]  # in canonical form, such as "1" for "+1.0"
    spellings: tuple[str, ...]  # as the file most often writes them
    multiclass: bool
    summary: str


def parse_label(value: object) -> Label:
    """Return a canonical form, in which 1, +1, 1.0 and 1,0 are equal, as are TRUE and true."""
    text = normalize_name(str(value).strip())
    digits = re.sub(r",(?!\d{3}$)", ".", text).replace("\u2212", "-")
    if not re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,9})?", digits):
        return text.title() if text.lower() in ("true", "false") else text
    number = Decimal(digits)
    return integer if (integer := number.to_integral_value()) == number else number


def fold_spelling(label: Label) -> Label:
    """Remove case, width, quotes, whitespace, a comment and final punctuation."""
    noise = r"^#|\s#.*|[.;]$|[\s'\"\u200b\ufeff]|\\x1a|(?<=\w)(?<!\de)[-_](?=\w)"
    return parse_label(re.sub(noise, "", unicodedata.normalize("NFKC", str(label)).casefold()))


def merge_spellings[T: Label](
    values: set[T], named: set[T], source: str, options: Options
) -> dict[T, T]:
    """Map each value to the spelling that represents it under `dataset.spelling`.

    If that key is unset, values such as Yes and yes raise a Question, unless both are in `named`
    or neither is in the class of a `named` value.
    """
    first: dict[Label, T] = {}
    merged = {v: first.setdefault(fold_spelling(v), v) for v in sorted(values, key=str)}
    relevant = {first.get(fold_spelling(value)) for value in named} or values
    for value, other in merged.items() if options.spelling is None else []:
        if value != other and other in relevant and not {value, other} <= named:
            raise Question(
                f"{quote_values([other, value])} in {source} differ only in case or punctuation",
                {"one value": {"spelling": "loose"}, "two values": {"spelling": "exact"}},
            )
    return merged if options.spelling == "loose" else {value: value for value in values}


def factorize_labels(cells: Column, options: Options) -> tuple[list[str | None], Vector]:
    """Return the distinct texts, with None for a missing label, and each row's index into them."""
    encoded = cells.dictionary_encode("encode")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    markers = options.missing_markers + ["nan", "inf", "-inf"] * pa.types.is_floating(cells.type)
    missing = {*map(parse_label, markers)}
    texts = clean_text(encoded.dictionary, [""]).to_pylist()
    texts = [None if parse_label(text or "") in missing else text for text in texts]
    return texts, np.asarray(encoded.indices)


def assign_classes(texts: list[str | None], indices: Vector, source: str, table: Table) -> Classes:
    """Group the result of `factorize_labels`. `source` names the labels' column, array or file."""
    options = table.options
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(indices).tolist(), strict=True):
        if text is not None:
            counts[text] += count
    parsed = {text: parse_label(text) for text in counts}
    named = {*map(parse_label, to_list(options.negative) + to_list(options.positive))}
    merged = merge_spellings({*parsed.values()}, named, source, options)
    labels = sorted({*merged.values()}, key=lambda label: (isinstance(label, str), label))
    contents = f"{source} holds {quote_values(labels)}"
    if len(labels) > 2:
        _check_rare_labels(counts, source, table)
    multiclass = options.multiclass is True or (len(labels) > 2 and not named)
    if multiclass and options.multiclass is False:
        first = str(labels[0])
        raise Question(
            f"{source} holds {len(labels):,} classes, not two: {quote_values(labels)}",
            {"all classes": {"multiclass": True}, "one against the rest": {"positive": first}},
        )
    members = (
        [[label] for label in labels] if multiclass else _split_labels(labels, merged, options)
    )
    codes = {label: code for code, group in enumerate(members) for label in group}
    if absent := {*codes} - {*labels}:
        raise ValueError(
            f"{contents}; no row has the label {quote_values(absent)}. "
            "If that is not the label column, set dataset.label"
        )
    if len({*codes.values()}) < 2 and (multiclass or named or labels not in ([1], [-1])):
        raise ValueError(f"{contents}, so every row is in one class. Check dataset.label")

    # The most frequent spelling is assigned last. A sheet's numeric cell has none of its own.
    spelling = {merged[parsed[text]]: text for text, _ in reversed(counts.most_common())}
    if table.sheet_offset is not None:
        spelling |= {label: str(label) for label in labels if "e-" in spelling[label]}
    row_codes = [UNLABELLED if t is None else codes.get(merged[parsed[t]], EXCLUDED) for t in texts]
    sides = f"Positive: {quote_values(members[1])}. Negative: {quote_values(members[0])}"
    return Classes(
        np.take(row_codes, indices),
        tuple(format_list(group, 12) or "none" for group in members),
        tuple(normalize_name(format_list([*map(spelling.get, g)], 12)) or "none" for g in members),
        multiclass,
        f"The label is {source}. {f'Classes: {quote_values(labels)}' if multiclass else sides}.",
    )


def _check_rare_labels(counts: Counter[str], source: str, table: Table) -> None:
    """Ask about a label that may be a typo of a frequent one, or a placeholder such as "-"."""
    options = table.options
    if (options.spelling, options.negative) != (None, None):
        return
    suspects = []
    if not options.names_classes and options.multiclass == "auto":
        symbols = [text for text in counts if not re.search(r"\w", text)]
        suspects = symbols if len(symbols) == 1 and re.fullmatch(r"-+|\.", symbols[0]) else []
    for text, count in counts.items() if len(counts) <= _MAX_SPELL_CHECKED_CLASSES else []:
        frequent = [other for other in counts if counts[other] > 2 * count]
        frequent = [other for other in frequent if parse_label(other) != parse_label(text)]
        if count <= 2 and not re.search(r"\d", text) and get_close_matches(text, frequent, 1, 0.8):
            suspects.append(text)
    if suspects:
        raise Question(
            f"the label {quote_value(suspects[0])} in {source} may be a typo or a placeholder",
            {"drop its rows": table.extend_missing(suspects), "a class": {"spelling": "exact"}},
        )


def _split_labels(
    labels: list[Label], merged: dict[Label, Label], options: Options
) -> list[list[Label]]:
    """Return the labels of the negative class and those of the positive class."""
    known: dict[Label, Label] = {str(label).casefold(): label for label in labels}
    known |= merged
    negative, positive = (
        [known.get(v, known.get(str(v).casefold(), v)) for v in map(parse_label, to_list(values))]
        for values in (options.negative, options.positive)
    )
    if both := {*positive} & {*negative}:
        raise ValueError(f"{quote_values(both)} is in both dataset.positive and dataset.negative")
    if not positive and not negative:
        return [[], labels] if labels == [1] else [labels[:1], labels[1:]]
    rest = [label for label in labels if label not in positive + negative]
    return [negative or rest, positive or rest]
