"""Discovers options (one YAML file each) and loads the functions that they name."""

import difflib
import functools
import importlib.metadata
import importlib.util
import inspect
import pkgutil
import re
import sys
import uuid
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from runner import identity
from runner.errors import RunError, format_error

GROUPS = ("dataset", "order", "kernel", "check", "experiment")
ENTRY_POINTS = "fastptron.plugins"
# The runner consumes these keys, and passes one to a function only if it has that parameter.
_HOOK_KEYS = ("_target_", "_validate_", "_summary_", "_figures_")
_RESERVED_KEYS = ("name", "bias", "covered", "traits", *_HOOK_KEYS)
_ACCEPTED_TYPES: dict[Any, tuple[tuple[type, ...], str]] = {
    int: ((int,), "an integer"),
    float: ((int, float), "a number"),
    bool: ((bool,), "true or false"),
}
_PACKAGE = Path(__file__).resolve().parent
_IS_CHECKOUT = (
    _PACKAGE.parent.name == "python" and (_PACKAGE.parents[1] / "conf/config.yaml").exists()
)
BUILT_IN = (_PACKAGE.parents[1] if _IS_CHECKOUT else _PACKAGE) / "conf"


class Catalog:
    """All options: built in, installed, or in a `local` directory. `primary` takes precedence."""

    def __init__(self, primary: Path, local: Sequence[Path]) -> None:
        self.conflicts: dict[str, str] = {}  # error messages, by option
        installed = self._find_installed_directories()
        self.directories = list(dict.fromkeys([primary, BUILT_IN, *installed, *local]))
        self.files: dict[str, dict[str, list[Path]]] = {group: {} for group in GROUPS}
        for group, options in self.files.items():
            for file in (file for d in self.directories for file in d.glob(f"{group}/*.yaml")):
                files = options.setdefault(file.stem, [])
                if not files or primary == BUILT_IN or files[0].parents[1] != primary:
                    files.append(file)
            for name, files in options.items():
                if files[1:]:
                    paths = " and ".join(map(str, files))
                    message = f"name clash: the {group} {name!r} is defined by {paths}; rename one"
                    self.conflicts[f"{group}={name}"] = message

    def _find_installed_directories(self) -> Iterator[Path]:
        for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
            try:
                # Hash first, as find_spec imports the parent package.
                identity.hash_code(entry.module)
                spec = importlib.util.find_spec(entry.module)
            except ImportError:
                spec = None
            if spec is None or not spec.submodule_search_locations:
                self.conflicts[entry.name] = f"plugin {entry.name!r}: no package {entry.module}"
            else:
                yield from (Path(path).resolve() for path in spec.submodule_search_locations)


def format_unknown_name(kind: str, name: str, known: Sequence[str]) -> str:
    matches = difflib.get_close_matches(name, known, n=1)
    hint = f" (did you mean {matches[0]}?)" if matches else ""
    return f"unknown {kind} {name!r}{hint}; there are: {', '.join(sorted(known)) or 'none'}"


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters without evaluating annotations, which may name unimported types."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


@dataclass(frozen=True)
class FunctionLoader:
    """Resolves the functions that options name. It is pickled for a launcher's workers."""

    directories: list[Path] = field(default_factory=list)
    # Passed to `runner.run`.
    inline_functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    command_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def register_option(self, source: Any) -> dict[str, Any]:
        """Return `source` as an option dict, with each function replaced by a registered name."""
        option = dict(source) if isinstance(source, dict) else {"_target_": source}
        name = re.sub(r"\W", "", getattr(option.get("_target_"), "__name__", "function"))
        for key, value in option.items():
            if key in _HOOK_KEYS and callable(value):
                option[key] = f"<function {len(self.inline_functions)} given to runner.run>"
                self.inline_functions[option[key]] = value
        return {"name": name} | option

    def load_function(self, location: str, option: dict[str, Any], key: str) -> Callable[..., Any]:
        target = option.get(key)
        if not isinstance(target, str):
            raise RunError(f"{location} needs a key such as `{key}: module.function`")
        # Bytecode is validated by mtime in seconds, so a cached copy could hide an edit.
        saved_flag = sys.dont_write_bytecode
        sys.dont_write_bytecode = bool(identity.hash_code(target)) or saved_flag
        try:
            function = self.inline_functions.get(target) or pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError, SyntaxError) as error:
            reason = format_error(error)
            raise RunError(f"cannot load {location}.{key}={target}: {reason}") from error
        finally:
            sys.dont_write_bytecode = saved_flag
        if not callable(function):
            raise RunError(f"{location}.{key}={target} is not a function")
        return cast(Callable[..., Any], function)

    def bind_function(self, location: str, option: dict[str, Any]) -> functools.partial[Any]:
        """Return the option's `_target_` function with its other keys bound as keywords."""
        function = self.load_function(location, option, "_target_")
        parameters = get_parameters(function)
        accepts_kwargs = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        keywords = {k: v for k, v in option.items() if k in parameters or k not in _RESERVED_KEYS}
        for key, value in keywords.items():
            if key not in parameters and not accepts_kwargs:
                raise RunError(f"{location}.{key}: {option['_target_']} has no such parameter")
            if key in parameters and parameters[key].annotation in (int, float, bool):
                types, type_name = _ACCEPTED_TYPES[parameters[key].annotation]
                if type(value) not in types and value is not parameters[key].default:
                    raise RunError(f"{location}.{key} must be {type_name}, not {value!r}")
        return functools.partial(function, **keywords)
