"""Public data sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from benchmarks.harness import find_public_file, load_fashion_mnist
from runner.files import load

#: A name, the rows and their labels.
Dataset = tuple[str, Any, Any]
FILES: dict[str, dict[str, Any]] = {
    "sonar.csv": {},
    "heart_scale": {},
    "data_banknote_authentication.txt": {},
    "winequality-red.csv": {"positive": [6, 7, 8]},
    "seeds_dataset.txt": {"multiclass": True},
    "penguins.csv": {
        "label": "species",
        "features": [2, 3, 4, 5],
        "dropna": True,
        "multiclass": True,
    },
}
FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = ["computers", "politics", "science", "songs-poems", "men-women", "work", "art", "law"]


def load_tables() -> Iterator[Dataset]:
    """Tables of measurements in their original units."""
    for name in "iris", "wine", "breast_cancer", "digits":
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    for name, options in FILES.items():
        if path := find_public_file(name):
            X, y = load(0, path, **options)
            yield path.stem, np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X), y


def load_shared_unit_data() -> Iterator[Dataset]:
    """Images, categories and text (Debian's fortunes, by topic), whose columns share a unit."""
    if images := load_fashion_mnist():
        yield "Fashion-MNIST, 6,000", images[0][:6000] / 255, images[1][:6000]
    if path := find_public_file("agaricus.txt.train"):
        X, y = datasets.load_svmlight_file(path)
        yield "mushrooms", sparse.csr_matrix(X.toarray()), y
    if FORTUNES.exists():
        topics = [(FORTUNES / text).read_text("utf-8").split("\n%\n") for text in TOPICS]
        texts, y = (
            [text for topic in topics for text in topic],
            np.repeat(range(8), [*map(len, topics)]),
        )
        yield "fortunes, tf-idf", TfidfVectorizer().fit_transform(texts), y
        yield "fortunes, counts", CountVectorizer(dtype=float).fit_transform(texts), y == 0
