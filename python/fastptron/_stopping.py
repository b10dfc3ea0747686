"""The status of a run, and the warning for a run that stops without converging."""

import warnings
from typing import Literal

from fastptron._core import MISTAKE_CAP

type Status = Literal["converged", "inseparable", "undecided", "limit"]

_ADVICE = {
    "inseparable": (
        "the data is inseparable, so the perceptron would never converge; slack='auto' converges "
        "on any data, and fastptron.margin names the rows that conflict"
    ),
    "undecided": (
        "the margin is undecided: if it is positive, it is too small for training to converge; "
        "standardize the features, or set slack='auto'"
    ),
    "limit": (
        f"the default limit of {MISTAKE_CAP:,} mistakes, or fewer with a kernel, was reached; "
        "standardize the features or increase slack to widen the margin, or set max_mistakes="
    ),
}


class StoppedWarning(UserWarning):
    """Training stopped without converging, and not because of `max_passes` or `max_mistakes`.

    Examples
    --------
    >>> import warnings
    >>> from fastptron import StoppedWarning, train
    >>> with warnings.catch_warnings(action="ignore", category=StoppedWarning):
    ...     train([[0], [1], [2]], [1, 0, 1]).status
    'inseparable'
    """


def warn_stopped(summary: str, status: str, stacklevel: int) -> None:
    warnings.warn(f"{summary}: {_ADVICE[status]}", StoppedWarning, stacklevel=stacklevel + 1)
