"""The cache key of a job: a hash of its config, its data and its code.

Python caches a module even after its file is edited. A plugin is therefore hashed immediately
before it is imported, and removed from `sys.modules` when the command ends.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import platform
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fastptron
from runner.settings import OUTPUT_KEYS

FORMAT_VERSION = 1  # of the tables and the other files in `out`
_CODE_SUFFIXES = (".py", ".so", ".pyd")
_hashes: dict[Path, str] = {}  # by package directory, or directory of top-level modules
# By directory: the files whose modules are unloaded after the command.
_temporary_modules: dict[Path, list[Path]] = {}


def compute_job_key(config: dict[str, Any], data: list[str], code: Iterable[str]) -> str:
    inputs = {name: value for name, value in config.items() if name not in OUTPUT_KEYS}
    parts = [inputs, data, [_PACKAGE_HASH, *code], FORMAT_VERSION, fastptron.__version__]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:32]


def get_versions() -> dict[str, str]:
    libraries = ("numpy", "pandas", "pyarrow", "scipy", "scikit-learn", "hydra-core")
    own_versions = {"fastptron": fastptron.__version__, "python": platform.python_version()}
    return own_versions | {name: importlib.metadata.version(name) for name in libraries}


def get_provenance() -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "versions": get_versions()}


@contextmanager
def extend_import_path(
    directories: Sequence[Path], command_id: str, unload_on_exit: bool = False
) -> Iterator[None]:
    """Add `directories` to `sys.path`, after unloading the plugins of any other command."""
    _unload_plugins(command_id)
    added = [str(directory) for directory in directories if str(directory) not in sys.path]
    sys.path += added
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = [path for path in sys.path if path not in added]
        _unload_plugins("" if unload_on_exit else command_id)


@functools.lru_cache(1)  # runs once per command, not once per job of a worker
def _unload_plugins(command_id: str) -> None:
    while _temporary_modules:
        directory, files = _temporary_modules.popitem()
        del _hashes[directory]
        for name in _find_loaded_modules(files):
            del sys.modules[name]


def hash_code(target: str) -> str:
    """Return a hash of the code behind `target` (`module.function`). Call before importing it.

    The hash covers its package or, for a top-level module, the modules in its directory. Code
    that was already imported may differ from its files, so it gets a unique random value.
    """
    name = target.replace(":", ".").partition(".")[0]
    if name in ("runner", "fastptron"):
        return ""
    spec = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    if not spec or not (spec.submodule_search_locations or spec.has_location):
        return uuid.uuid4().hex
    packages = [Path(path) for path in spec.submodule_search_locations or ()]
    directory = packages[0] if packages else Path(str(spec.origin)).parent
    if directory not in _hashes:
        files = _list_code_files(packages, "**/*") or _list_code_files([directory], "*")
        loaded = _find_loaded_modules(files)
        is_pure_python = all(file.suffix == ".py" for file in files)
        _hashes[directory] = uuid.uuid4().hex if loaded else _hash_files(files)
        # An extension module cannot be reloaded, so its hash stays cached.
        if is_pure_python or loaded:
            _temporary_modules[directory] = [
                f for f in files if is_pure_python and str(f) not in loaded.values()
            ]
    return _hashes[directory]


def _list_code_files(directories: Iterable[Path], pattern: str) -> list[Path]:
    files = (file for directory in directories for file in directory.glob(pattern))
    return sorted(file for file in files if file.suffix in _CODE_SUFFIXES)


def _find_loaded_modules(files: list[Path]) -> dict[str, Any]:
    paths, main = set(map(str, files)), sys.modules["__main__"]
    loaded = {n: getattr(m, "__dict__", {}).get("__file__") for n, m in sys.modules.copy().items()}
    return {n: file for n, file in loaded.items() if file in paths and sys.modules[n] is not main}


def _hash_files(files: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


_PACKAGE_HASH = _hash_files(
    _list_code_files([Path(__file__).parent, Path(fastptron.__file__).parent], "**/*")
)
