"""Validation of scalar arguments."""

import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

#: Called about ten times a second with the work done and its total, if that is known.
type Progress = Callable[[int, int | None], object]
_FLOAT64_OVERFLOW = 2**1024 - 2**970  # the smallest number that rounds to infinity in float64


def check_integer(value: Any, name: str, minimum: int = 0, maximum: int = 2**63 - 1) -> int:
    """Return `value` as an int in [minimum, maximum]. Accepts 1e6, but not a bool."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if not minimum <= number <= maximum:
        limit = f"at least {minimum}" if number < minimum else f"at most {maximum}"
        raise ValueError(f"{name} must be {limit}, not {number}")
    return number


def check_real(value: Any, name: str, minimum: float = -math.inf) -> float:
    """Return `value` as a finite float, raising if the conversion would round."""
    if type(value) not in (int, float):
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a real number, not {value!r}")
    if not (abs(value) < _FLOAT64_OVERFLOW and value >= minimum):
        lower_limit = f" and at least {minimum:g}" if minimum > -math.inf else ""
        raise ValueError(f"{name} must be finite{lower_limit}, not {value!r}")
    if float(value) != value:
        raise ValueError(f"{name} is {value!r}, which float64 cannot represent exactly")
    return float(value)


def check_positive(value: Any, name: str) -> float:
    if (number := check_real(value, name)) <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return number


def check_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    return value


def check_bool(value: Any, name: str) -> bool:
    if value is not True and value is not False and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_threads(threads: Any) -> int | None:
    return None if threads is None else check_integer(threads, "threads", 1)


def check_progress(progress: Any) -> Progress | None:
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (done, total), not {progress!r}")
    return progress  # type: ignore[no-any-return]
