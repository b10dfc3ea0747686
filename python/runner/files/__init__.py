"""`dataset=file`: reads a user's file as X and y.

`formats` parses the file into a `Table`, and `dataset` encodes that. A choice with one sensible
answer is made and reported. Any other raises a `Question`; `questions` collects them all.
"""

import logging
from pathlib import Path
from typing import Any, Literal

import numpy as np

from runner.text import format_count

from .dataset import Loaded, build_dataset
from .formats import CORRUPT_FILE_ERRORS, read_table
from .options import DATASET_KEYS, Options
from .questions import QuestionsError, collect_questions

__all__ = ["Loaded", "QuestionsError", "load"]

_logger = logging.getLogger("runner.files")


def load(
    seed: int, path: str | Path, multiclass: bool | Literal["auto"] = "auto", **keys: Any
) -> Loaded:
    r"""Read a file as the runner's `dataset=file` does.

    What was read and what was left out is logged to "runner.files".

    Parameters
    ----------
    seed : int
        Unused. Every data set function takes it.
    path : str or Path
        The file, or a directory of Parquet files.
    multiclass : bool or "auto", default="auto"
        Whether each label is a class. "auto" is True for over two labels, unless the key
        `positive` or `negative` is set.
    **keys
        The `dataset.*` keys of the manual's page "Reading your own data".

    Returns
    -------
    tuple of (X, y)
        X is an ndarray or a CSR matrix of shape (n_samples, n_features). y holds -1 and +1, or
        with `multiclass` class indices. That page lists the tuple's other attributes.

    Raises
    ------
    ValueError
        If the file or a key is invalid. An ambiguous file raises the subclass `QuestionsError`.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from runner.files import load
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "ages.csv")
    ...     _ = path.write_text("age,churned\n23,no\n41,yes\n")
    ...     X, y = load(0, path)
    >>> X.tolist(), y.tolist()
    ([[23], [41]], [-1, 1])
    """
    if unknown := sorted({*keys} - {*DATASET_KEYS}):
        known = ", ".join(DATASET_KEYS)
        raise ValueError(f"dataset.{unknown[0]} is not an option; there are {known}")
    options = Options(Path(str(path)).expanduser().absolute(), multiclass, **keys)
    try:
        data, label_summary = collect_questions(_read_dataset, options)
    except QuestionsError:
        raise
    except OSError as error:
        raise type(error)(f"{error.filename or path}: {error.strerror or error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    X, y = data
    shape = f"{format_count(X.shape[0], 'row')} of {format_count(X.shape[1], 'feature')}"
    positive_count = np.count_nonzero(y > 0)
    counts = f"{positive_count:,} positive, {len(y) - positive_count:,} negative"
    counts = f"{len(data.classes):,} classes" if data.multiclass else counts
    for message in (*data.decisions, label_summary, f"Read {shape} ({X.dtype.name}): {counts}."):
        _logger.info("%s", message)
    return data


def _read_dataset(options: Options) -> tuple[Loaded, str]:
    try:
        return build_dataset(read_table(options), options)
    except CORRUPT_FILE_ERRORS as error:
        raise ValueError(f"it is damaged, locked or misnamed: {error}") from None
