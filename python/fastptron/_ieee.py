"""Default IEEE 754 rounding and subnormal handling for the duration of a call.

A library built with -ffast-math makes the CPU treat subnormal numbers as zero, in NumPy's
conversions and Python's comparisons as much as in the core.
"""

from collections.abc import Callable
from functools import wraps

from fastptron._core import standard_arithmetic


def use_ieee_arithmetic[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public function. The wrapper adds one frame to a warning's `stacklevel`."""

    @wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> T:
        return standard_arithmetic(function, args, kwargs)

    return call_function
