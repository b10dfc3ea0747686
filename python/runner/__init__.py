"""Checks the perceptron's bounds on a data set, and writes tables and a report."""

import dataclasses
import os
import warnings
from typing import TYPE_CHECKING, Any

from runner.errors import RunError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["RunError", "run"]


def run(
    *arguments: str, X: Any = None, y: Any = None, **settings: Any
) -> dict[str, "pd.DataFrame"]:  # noqa: UP037
    """Run the same job as `python -m runner` with these arguments; return the tables by name.

    Parameters
    ----------
    *arguments : str
        Flags and `key=value` overrides, as on the command line.
    X : array-like or sparse matrix of shape (n_samples, n_features), optional
        Rows to use instead of a data set. Requires `y`.
    y : array-like of shape (n_samples,), optional
        Labels.
    **settings
        Top-level keys. `order` and each of `checks` may be a plugin function, or a dict with the
        keys of its YAML file. `kernel` may be a `fastptron.Polynomial` or `fastptron.RBF`.

    Returns
    -------
    dict of str to pandas.DataFrame
        The tables that were written to `out`.

    Raises
    ------
    RunError
        If the arguments are invalid. A single run also re-raises the exception of its job; a sweep
        warns of failed jobs and lists them in the table `jobs`.

    Examples
    --------
    >>> import tempfile
    >>> from runner import run
    >>> with tempfile.TemporaryDirectory() as out:
    ...     tables = run("order=cyclic", X=[[3], [6]], y=[0, 1], out=out, summary=False)
    >>> tables["novikoff"][["mistakes", "verdict"]]
       mistakes verdict
    0        32   holds
    """
    from runner import command, plugins, session

    if (X is None) != (y is None):
        raise RunError("X and y must be given together")
    loader, inline_options = plugins.FunctionLoader(), dict[str, Any]()
    if X is not None:
        inline_options["dataset"] = loader.register_option(
            {"name": "arrays", "_target_": lambda seed: (X, y)}
        )
    if not isinstance(settings.get("order", ""), str):
        inline_options["order"] = loader.register_option(settings.pop("order"))
    if dataclasses.is_dataclass(kernel := settings.get("kernel")):
        settings["kernel"] = type(kernel).__name__.lower()
        settings |= {f"kernel.{key}": value for key, value in vars(kernel).items()}
    elif kernel is None:
        settings.pop("kernel", None)
    if "checks" in settings:
        checks = settings["checks"]
        settings["checks"] = checks = [*checks] if isinstance(checks, list | tuple) else [checks]
        for index, check in enumerate(checks):
            if not isinstance(check, str):
                option = loader.register_option(check)
                checks[index] = option["name"] + (f"_{index}" if option["name"] in checks else "")
                inline_options.setdefault("check", {})[checks[index]] = option
    keywords = [f"{key}={command.format_override_value(value)}" for key, value in settings.items()]
    request = command.parse_arguments([*map(os.fspath, arguments), *keywords])
    jobs, tables = session.execute_request(request, loader, inline_options)
    if error_messages := [job.message for job in jobs if job.message]:
        warnings.warn(
            f"{len(error_messages)} of {len(jobs)} jobs failed: {error_messages[0]}", stacklevel=2
        )
    return tables
