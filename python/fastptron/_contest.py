"""The perceptron classification problem of competitive programming."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastptron import _core
from fastptron._train import train

MAX_UPDATES = 1_000_000
_QUERY_BATCH_SIZE = 1 << 16


class ContestInput(NamedTuple):
    X: NDArray[np.int64]
    y: NDArray[np.int64]
    queries: NDArray[np.int64]


def parse_input(text: bytes) -> ContestInput | None:
    """Parse whitespace-separated integers. Return None if `text` is blank."""
    text = text.removeprefix(codecs.BOM_UTF8)
    values, error_offset = _core.read_integers(text)
    if error_offset is not None:
        excerpt = text[error_offset : error_offset + 40]
        token = (excerpt.split(maxsplit=1) or [excerpt[:1]])[0].decode(errors="replace")
        reason = (
            "does not fit in 64 bits" if re.fullmatch("[-+]?[0-9]+", token) else "is not an integer"
        )
        line = text.count(b"\n", 0, error_offset) + 1
        raise ValueError(f"line {line}: {token!r} {reason}")
    if not len(values):
        return None
    if len(values) < 3 or values[:3].min() < 0:
        raise ValueError("the input must start with n d q, none of them negative")
    n, d, q = map(int, values[:3])
    query_offset = 3 + n * (d + 1)
    if len(values) != query_offset + q * d:
        raise ValueError(
            f"n={n} d={d} q={q} requires {query_offset - 3 + q * d} more integers, "
            f"but {len(values) - 3} follow"
        )
    d = d if n or q else 0
    rows = values[3:query_offset].reshape(n, d + 1)
    if (has_invalid_label := np.abs(rows[:, 0]) != 1).any():
        row = has_invalid_label.argmax()
        raise ValueError(f"training row {row + 1} has the label {rows[row, 0]}, not 1 or -1")
    if d == 0:
        if q > 2**31:
            raise ValueError(f"q={q} exceeds the limit of {2**31} queries")
        # A feature that is always 0 leaves only the bias to learn.
        zero = np.zeros(1, np.int64)
        return ContestInput(
            np.broadcast_to(zero, (n, 1)), rows[:, 0], np.broadcast_to(zero, (q, 1))
        )
    return ContestInput(rows[:, 1:], rows[:, 0], values[query_offset:].reshape(q, d))


def generate_output(problem: ContestInput) -> Iterator[bytes]:
    """Train, then yield the output lines for one batch of queries at a time."""
    X, y, queries = problem
    run = train(X, y, max_mistakes=MAX_UPDATES + 1) if len(y) else None
    if run is not None and run.mistakes > MAX_UPDATES:
        yield b"FAILED\n"
        return
    for start in range(0, len(queries), _QUERY_BATCH_SIZE):
        batch = queries[start : start + _QUERY_BATCH_SIZE]
        positive = np.ones(len(batch), bool) if run is None else run.predict(batch) > 0
        yield np.where(positive, b"1\n", b"-1\n").tobytes().replace(b"\0", b"")
