"""The command `python -m fastptron`."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest

import cases
from fastptron import _contest

EXAMPLE = b"4 2 2\n1 2 1\n1 1 2\n-1 -1 -2\n-1 -2 -1\n3 1\n-1 -3\n"


def run_command(text, *arguments):
    command = [sys.executable, "-m", "fastptron", *arguments]
    process = subprocess.run(command, input=text, capture_output=True)
    return process.returncode, process.stdout, process.stderr.decode()


def solve_text(text):
    problem = _contest.parse_input(text)
    return b"" if problem is None else b"".join(_contest.generate_output(problem))


def solve_with_integers(text, max_updates):
    """An independent solution in Python integers. Return None for malformed input."""
    tokens = re.findall(rb"[^ \t\r\n\f]+", text)
    if not all(re.fullmatch(rb"[-+]?[0-9]+", token) for token in tokens):
        return None
    values = [int(token) for token in tokens]
    if not values:
        return b""
    if len(values) < 3 or min(values[:3]) < 0 or not all(-(2**63) <= v < 2**63 for v in values):
        return None
    n, d, q, *rest = values
    if len(rest) != n * (d + 1) + q * d or q > 2**31:
        return None
    if not rest:
        return b"1\n" * q
    rows = [rest[i * (d + 1) :][: d + 1] for i in range(n)]
    if any(row[0] not in (1, -1) for row in rows):
        return None
    w, updates, previous_updates = [0] * (d + 1), 0, None

    def compute_score(x):
        return sum(a * b for a, b in zip(w, [*x, 1], strict=True))

    while updates != previous_updates:
        previous_updates = updates
        for y, *x in rows:
            if y * compute_score(x) <= 0:
                w = [a + y * b for a, b in zip(w, [*x, 1], strict=True)]
                if not all(-(2**63) <= a < 2**63 for a in w):
                    return None
                if (updates := updates + 1) > max_updates:
                    return b"FAILED\n"
    queries = (rest[n * (d + 1) + i * d :][:d] for i in range(q))
    return b"".join(b"1\n" if compute_score(x) >= 0 else b"-1\n" for x in queries)


@pytest.mark.parametrize(
    ("text", "output"),
    [
        (EXAMPLE, b"1\n-1\n"),
        (b"", b""),
        (b"4 2 1  -1 0 0  1 0 1  1 1 0  -1 1 1  0 0", b"FAILED\n"),
    ],
)
def test_command_prints_predictions(text, output):
    assert run_command(text) == (0, output, "")


def test_malformed_input_and_arguments_exit_with_2():
    assert run_command(b"1 1 1\n1 2.5\n3") == (
        2,
        b"",
        "fastptron: line 2: '2.5' is not an integer\n",
    )
    assert run_command(b"2 1 0 1 %d -1 %d" % (2**63 - 1, -(2**63)))[:2] == (0, b"")
    assert run_command(b"1 1 0 -1 %d" % -(2**63))[::2] == (
        2,
        "fastptron: a weight does not fit in 64 bits\n",
    )
    assert run_command(b"", "input.txt")[0] == 2
    assert b"n d q" in run_command(b"", "--help")[1]


@pytest.mark.parametrize(
    ("text", "output"),
    [
        (b"\xef\xbb\xbf" + EXAMPLE.replace(b"\n", b"\r\n"), b"1\n-1\n"),
        (b" \n", b""),
        (b"2 1 1  1 1  -1 -1  0", b"1\n"),
        (b"0 2 1  5 -5", b"1\n"),
        (b"1 0 2  -1", b"-1\n-1\n"),
        # Floats would round both scores to zero.
        (b"1 2 2  1 1 1  %d %d  %d %d" % (2**62, -(2**62) - 1, 2**62, -(2**62) - 2), b"1\n-1\n"),
    ],
)
def test_edge_cases(text, output):
    assert solve_text(text) == output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"2 1", "n d q"),
        (b"-1 1 0", "negative"),
        (EXAMPLE + b"7", "requires 16 more integers, but 17 follow"),
        (b"1000000000000 1000000000000 1 5", "but 1 follow"),
        (b"2 1 0  1 1  0 2", "row 2 has the label 0"),
        (b"1 1 0\n\n1 9223372036854775808", "line 3.*64 bits"),
    ],
)
def test_malformed_input_names_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        solve_text(text)


@pytest.mark.parametrize(("max_updates", "output"), [(18, b"1\n"), (17, b"FAILED\n")])
def test_update_limit_is_inclusive(monkeypatch, max_updates, output):
    monkeypatch.setattr(_contest, "MAX_UPDATES", max_updates)
    assert solve_text(b"4 2 1  -1 0 0  -1 0 1  -1 1 0  1 1 1  1 1") == output


def test_many_queries():
    queries = np.random.default_rng(0).integers(-9, 9, 150_000).tolist()
    text = f"2 1 {len(queries)}  1 1  -1 -1  " + " ".join(map(str, queries))
    assert solve_text(text.encode()).split() == [b"1" if x >= 0 else b"-1" for x in queries]


def generate_corrupt_input(rng):
    n, d, q = (rng.randrange(5) for _ in range(3))
    offset = rng.choice([0, 0, 2**31, 2**53, 2**62, 2**63 - 3])

    def draw_row():
        return [rng.choice([-offset, offset]) + rng.randint(-3, 3) for _ in range(d)]

    rows = [
        [n, d, q],
        *([rng.choice([1, -1]), *draw_row()] for _ in range(n)),
        *(draw_row() for _ in range(q)),
    ]
    text = bytearray("\n".join(" ".join(map(str, row)) for row in rows).encode())
    for _ in range(rng.choice([0, 0, 1, 1, 2, 4])):
        index = rng.randrange(len(text) + 1)
        replacement = rng.choice(
            [b"", *(bytes([c]) for c in b"-+ \t\r\n\v\f\x0001.e_,"), rng.randbytes(1)]
        )
        text[index : index + rng.randrange(3)] = replacement
    return bytes(text)


def test_corrupt_input_matches_the_independent_solution(monkeypatch):
    monkeypatch.setattr(_contest, "MAX_UPDATES", 40)
    rng, outcomes = random.Random(0), set()
    for _ in range(cases.get_case_count(3000)):
        text = generate_corrupt_input(rng)
        try:
            actual = solve_text(text)
        except ValueError, OverflowError:
            actual = None
        assert actual == solve_with_integers(text, 40), text
        outcomes.add(actual)
    assert outcomes >= {None, b"FAILED\n", b"", b"1\n-1\n"}
