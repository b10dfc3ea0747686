"""A random table in any format and dialect gives its X and y, or an error that names a key."""

import gzip
import random
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from runner.files import load

LABELS = [("0", "1"), ("-1", "1"), ("2", "4"), ("no", "yes"), ("bénin", "malin"), ("B", "M")]
NUMBERS = [
    lambda rng: rng.randint(0, 1),
    lambda rng: rng.randint(-9, 30),
    lambda rng: rng.randint(100, 255),
    lambda rng: rng.randint(1000, 99999),
    lambda rng: rng.randint(1000, 9999) / 1000,
    lambda rng: round(rng.gauss(0, 20), 2),
    lambda rng: rng.gauss(0, 1) * 10.0 ** rng.randint(-9, 9),
]
TITLES = ["Results", "Survey of 2019", "Site 4, second visit", 'Trees in the "north field']
COMMENTS = ["# made by hand", "% note, see above", "#", "# 12 rows", '# a 5" pot; "big', "#todo"]


def generate_table(rng):
    n, d = rng.choice([6, 9, 20, 70]), rng.randint(1, 5)
    generators = rng.choices(NUMBERS, k=d) if rng.random() < 0.7 else [rng.choice(NUMBERS)] * d
    y = [-1, -1, 1, 1, *rng.choices([-1, 1], k=n - 4)]
    y.sort() if rng.random() < 0.5 else rng.shuffle(y)
    X, pair = [[generate(rng) for generate in generators] for _ in y], rng.choice(LABELS)
    return X, y, [pair[sign > 0] for sign in y]


def generate_grid(rng, X, labels):
    """Rows of cells under a header or not, perhaps with an identifier or the label first."""
    n, has_header = len(X), rng.random() < 0.6
    names = [rng.choice(["x", "größe_", "Wert"]) + str(j) for j in range(len(X[0]))]
    rows = [
        [*names, rng.choice(["label", "class", "y"])],
        *map(list.__add__, X, ([c] for c in labels), strict=True),
    ]
    if has_header and rng.random() < 0.2:
        rows = [[row[-1], *row[:-1]] for row in rows]
    if rng.random() < 0.3:
        ids = rng.choice([range(n), range(1, n + 1), rng.sample(range(10**5, 10**6), n)])
        name = rng.choice(["id", "UserID", "sample_no", "index"])
        rows = [[key, *row] for key, row in zip([name, *ids], rows, strict=True)]
    return rows[not has_header :]


def write_text(rng, X, labels, directory):
    separator = rng.choice([",", ",", ", ", ";", "\t", "|", " ", "   ", "blanks", "last tab"])
    comma = separator in (";", "\t") and rng.random() < 0.4
    quote, quote_all = rng.choice(["", "", '"', "'"]), rng.random() < 0.3

    def format_line(row):
        cells = [str(c).replace(".", ",") if comma else str(c) for c in row]
        wrap = [quote * (quote_all or isinstance(c, str)) for c in row]
        *cells, last = (q + c + q for q, c in zip(wrap, cells, strict=True))
        if separator == "blanks":
            return "".join(c + rng.choice([" ", "\t", "  ", " \t"]) for c in cells) + last
        return (
            " ".join(cells) + "\t" + last
            if separator == "last tab"
            else separator.join([*cells, last])
        )

    lines = [*map(format_line, generate_grid(rng, X, labels))]
    for extra in [COMMENTS, ["", "  "]]:
        for _ in range(rng.choice([0, 0, 1, 3])):
            lines.insert(rng.randint(0, len(lines)), rng.choice(extra))
    if rng.random() < 0.25:
        lines[:0] = [rng.choice(TITLES), ""][: rng.randint(1, 2)]
    end = rng.choice(["\n", "\r\n", "\r"])
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    data = (end.join(lines) + end * rng.randint(0, 2)).encode(encoding)
    path = directory / rng.choice(["a.csv", "a.txt", "a.data", "a.csv.gz"])
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def write_sheet(rng, X, labels, directory):
    rows = [[rng.choice(TITLES)], []][: rng.randint(0, 2)] + generate_grid(rng, X, labels)
    frame = pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object)
    frame.to_excel(directory / "a.xlsx", header=False, index=False, startcol=rng.randint(0, 1))
    return directory / "a.xlsx"


def write_parquet(rng, X, labels, directory):
    frame = pd.DataFrame(X, index=rng.sample(range(999), len(X))).add_prefix("x")
    frame.assign(label=labels).to_parquet(directory / "a.parquet", index=rng.random() < 0.5)
    return directory / "a.parquet"


def write_libsvm(rng, X, labels, directory):
    pairs = [[f"{j}:{x}" for j, x in enumerate(row, 1) if x or j == len(row)] for row in X]
    lines = [
        " ".join([c, *rng.sample(item, len(item))]) for c, item in zip(labels, pairs, strict=True)
    ]
    (directory / "a.svm").write_text("\n".join(lines), "utf-8")
    return directory / "a.svm"


def write_arff(rng, X, labels, directory):
    lines = ["% made up", "@relation r", *(f"@attribute x{j} numeric" for j in range(len(X[0])))]
    lines += [f"@attribute class {{{','.join(sorted({*labels}))}}}", "@data"]
    comma = rng.choice([",", ", "])
    lines += [comma.join(map(str, [*row, c])) for row, c in zip(X, labels, strict=True)]
    (directory / "a.arff").write_text("\n".join(lines), "utf-8")
    return directory / "a.arff"


def write_arrays(rng, X, labels, directory):
    arrays = {"X": np.array(X), "y": np.array(labels)}
    path = directory / rng.choice(["a.npz", "a.mat"])
    np.savez(path, **arrays) if path.suffix == ".npz" else savemat(path, arrays)
    return path


def check_round_trip(write, seed, directory):
    rng = random.Random(seed)
    X, y, labels = generate_table(rng)
    if write is write_sheet:  # which is written with 16 digits
        X = [[float(f"{x:.15g}") for x in row] for row in X]
    path = write(rng, X, labels, directory)
    try:
        actual, signs = load(0, path)
    except ValueError as error:
        if not re.search(r"dataset\.\w+", str(error)):
            raise
        return False
    actual = actual.toarray() if sparse.issparse(actual) else actual
    assert (actual.tolist(), signs.tolist()) == (X, y), f"seed {seed}"
    return True


@pytest.mark.parametrize(
    ("write", "cases"),
    [
        (write_text, 600),
        (write_sheet, 40),
        *((item, 30) for item in [write_parquet, write_libsvm, write_arff, write_arrays]),
    ],
)
def test_result_is_the_original_data_or_an_error_that_names_a_key(tmp_path, write, cases):
    success_count = sum(check_round_trip(write, seed, tmp_path) for seed in range(cases))
    assert success_count >= 0.7 * cases


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_mixed_table_and_its_shuffled_copy_get_the_expected_encoding(tmp_path, suffix):
    def save_frame(frame, name):
        path = tmp_path / f"{name}.{suffix}"
        if suffix in ("csv", "tsv"):
            frame.to_csv(path, index=False, sep="," if suffix == "csv" else "\t")
        else:
            (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
        return path

    for seed in range(10):
        rng, n = np.random.default_rng(seed), 40
        frame = pd.DataFrame(
            {
                "user_id": [f"U{k}" for k in range(n)],
                "day": [f"2024-03-{k % 28 + 1:02}" for k in range(n)],
                "remark": [f"called, ticket {k} closed" for k in range(n)],
                "city": rng.choice(["Oslo", "San Juan", None], n),
                "kids": rng.permutation(["0", "1", "2", "3+"] * (n // 4)),
                "mass": np.where(rng.random(n) < 0.3, np.nan, rng.integers(1, 999, n) / 8),
            }
        )
        frame = frame[rng.permutation(frame.columns)].assign(kind=rng.choice(["no", "yes"], n))
        second = frame[rng.permutation(frame.columns[:-1])][::-1]
        data = load(0, save_frame(frame, "first"), predict_path=save_frame(second, "second"))
        expected = pd.get_dummies(frame[["city", "kids"]], prefix_sep="=").assign(
            mass=frame.mass.fillna(frame.mass.quantile(0.5, "lower")),
            **{f"{name} is missing": frame[name].isna() for name in ("city", "mass")},
        )
        assert sorted(data.columns) == sorted(expected), f"seed {seed}"
        assert data.X.tolist() == expected[data.columns].to_numpy(float).tolist()
        assert data.prediction.X.tolist() == data.X[::-1].tolist()
