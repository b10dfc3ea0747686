"""Command-line parsing, the --help text, and quoting of override values."""

import argparse
import os
import re
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

from runner import app
from runner.errors import RunError
from runner.plugins import GROUPS, Catalog
from runner.settings import Schema
from runner.shell import unescape_override
from runner.text import quote_literal, quote_value

_PATH_KEYS = ("out", "dataset.path", "dataset.predict_path")
LIST_KEYS = ("checks", "sizes", "figures")  # a single item needs no brackets
# Accept the notation 1e6.
_COUNT_KEYS = ("trials", "max_passes", "max_mistakes", "dataset.n")
_INFO_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_EXAMPLES = """\
examples:
  python -m runner dataset=gaussian_sep order=adversarial
  python -m runner dataset=file dataset.path=sonar.csv order=cyclic
  python -m runner -m dataset=iris,digits order=cyclic,adversarial seed=0,1,2

exit status: 0 the checks ran, 1 a theorem that applies was violated, 2 an error or a failed job"""


class _Parser(argparse.ArgumentParser):
    """Hydra's flags. Hydra's parser fails on Python 3.14 and accepts only one --config-dir."""

    def __init__(self) -> None:
        description = "Check the perceptron's bounds on a data set."
        super().__init__("python -m runner", None, description, add_help=False, allow_abbrev=False)
        add = self.add_argument
        add("overrides", nargs="*", metavar="key=value", help="see the lists below")
        add("-m", "--multirun", action="store_true", help="sweep over values given as key=a,b,c")
        add("-cd", "--config-dir", type=Path, action="append", default=[], help="plugin directory")
        add("-cp", "--config-path", type=Path, help="directory of a config or a run to replay")
        add("-cn", "--config-name", default="config", help="that config's name")
        add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config; do not run")
        add("-p", "--package", help="with --cfg: print only this part")
        add("--resolve", action="store_true", help="with --cfg: resolve interpolations")
        info_help = "print what Hydra found"
        add("-i", "--info", nargs="?", const="all", choices=_INFO_TOPICS, help=info_help)
        add("--escaped", action="append", default=[], help="a key=value with escapes such as \\x24")
        add("--version", action="store_true", help="print the versions in use")
        add("-h", "--help", action="store_true", help="print this, and a chosen option's own keys")

    def error(self, message: str) -> NoReturn:
        raise RunError(f"{message}; settings are written key=value, and --help lists them")


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    request = _Parser().parse_intermixed_args(arguments)
    request.overrides += map(unescape_override, request.escaped)
    if (request.package or request.resolve) and not request.cfg:
        raise RunError("--package and --resolve go with --cfg")
    return request


def format_help(catalog: Catalog, overrides: list[str]) -> str:
    """Return the --help text: one line for each flag, option and key."""
    parts = [_Parser().format_help().rstrip()]
    for group in GROUPS:
        title = "checks=[NAME,...]" if group == "check" else f"{group}=NAME"
        files = catalog.files[group]
        lines = {name: _read_description(files[name][0]) for name in sorted(files)}
        parts.append(_format_entries(title, lines))
    keys = {key.name: key.metadata["help"] for key in fields(Schema) if key.metadata}
    parts += [_format_entries("key=value", keys), _EXAMPLES]
    for group, _, name in (override.partition("=") for override in overrides):
        if name in catalog.files.get(group, ()):
            text = catalog.files[group][name][0].read_text("utf-8")
            parts.append(f"{group}={name}, whose keys are set as {group}.KEY=value:\n{text}")
    return "\n\n".join(parts)


def _read_description(file: Path) -> str:
    lines = [line for line in file.read_text("utf-8").splitlines() if "@package" not in line]
    return lines[0].lstrip("# ") if lines and lines[0].startswith("#") else f"From {file}."


def _format_entries(title: str, lines: dict[str, str]) -> str:
    return "\n".join([f"{title}:", *(f"  {name:<21} {line}" for name, line in lines.items())])


def quote_override(override: str, is_sweep: bool) -> str:
    """Quote the value of `override` if it is free text or invalid in Hydra's grammar.

    >>> print(quote_override("dataset.positive=<b>", False), quote_override("seed=0,1", True))
    dataset.positive='<b>' seed=0,1
    >>> print(quote_override("checks=hinge", False), quote_override("trials=1e6", False))
    checks=[hinge] trials=1000000
    """
    key, equals, value = override.partition("=")
    if not equals and not override.startswith("~"):
        raise RunError(f"{override!r} is not of the form key=value; --help lists the keys")
    name = key.lstrip("+")
    if name in GROUPS and (choice := re.fullmatch(r"'?([\w-]+(,[\w-]+)*)'?", value)):
        return f"{name if name == 'experiment' else key}={choice[1]}"  # +experiment=NAME works too
    if name == "claim" and not re.fullmatch(r"""null|'[^']*'|"[^"]*"|'.*\\'.*'""", value):
        return f"{key}={quote_value(value)}"
    if name in LIST_KEYS and re.fullmatch(r"\w+", value) and value != "null":
        return f"{key}=[{value}]"
    if name in _COUNT_KEYS and re.fullmatch(r"\d+e\d\d?", value):
        return f"{key}={int(Decimal(value))}"
    if name in _PATH_KEYS and value == "":
        raise RunError(f"{name} is empty")
    # The label may be a file, and Hydra would read the start of \\server\share as an escape.
    is_path = name in _PATH_KEYS or (name == "dataset.label" and "\\" in value)
    if is_path and os.path.exists(os.path.expanduser(value)):
        return f"{key}={quote_literal(os.path.expanduser(value))}"
    # A path that does not exist yet may be quoted, null, an interpolation or a sweep.
    is_plain_path = name in _PATH_KEYS and not re.match(r"""['"]|null$|.*\$\{""", value)
    if not is_plain_path and _is_valid_override(override):
        return override
    if not is_plain_path and value.startswith("[") and value.endswith("]"):
        items = [_quote_if_invalid(item.strip()) for item in value[1:-1].split(",")]
        return f"{key}=[{','.join(items)}]"
    items = value.split(",") if is_sweep and name != "out" else [value]
    if is_plain_path:
        return f"{key}={','.join(quote_value(os.path.expanduser(item)) for item in items)}"
    return f"{key}={','.join(map(_quote_if_invalid, items))}"


def format_override_value(value: Any) -> str:
    """Format the value of a keyword argument in Hydra's override grammar."""
    if isinstance(value, str | os.PathLike):
        return quote_literal(os.fspath(value))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(format_override_value, value))}]"
    return "null" if value is None else str(value)


def _quote_if_invalid(text: str) -> str:
    return text if _is_valid_override(f"key={text}") else quote_literal(text)


def _is_valid_override(override: str) -> bool:
    try:
        app.parse_overrides([override])
    except RunError:
        return False
    return True
