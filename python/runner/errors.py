"""The runner's exception type, and formatting of exceptions as short messages."""

import traceback
from pathlib import Path


class RunError(ValueError):
    """An invalid command, config or output directory.

    Examples
    --------
    >>> import runner
    >>> try:
    ...     runner.run(trials=0)
    ... except runner.RunError as error:
    ...     print(error)
    trials must be at least 1, not 0
    """


def format_error(error: BaseException) -> str:
    """Return the message of `error`; for an unexpected type, add the type and source location."""
    text = str(error).strip()
    if isinstance(error, MemoryError):
        return f"out of memory: {text}" if text else "out of memory"
    if text and isinstance(error, ValueError | OSError | OverflowError):
        return text
    frames = traceback.extract_tb(error.__traceback__)
    location = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {text}{location}"
