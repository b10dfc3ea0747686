"""The output directory: published files, and completed jobs cached by key for resuming."""

import hashlib
import itertools
import json
import os
import shutil
import tempfile
import uuid
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout

from runner import identity
from runner.errors import RunError

Tables = dict[str, pd.DataFrame]
MANIFEST = "versions.json"
_HASHES_FILE = "written.json"  # in `.runner`: the hashes of each published file


@dataclass(frozen=True)
class Store:
    out: Path
    inputs: tuple[str, ...] = ()  # paths of the files that the jobs read

    @property
    def directory(self) -> Path:
        return self.out / ".runner"

    @contextmanager
    def create_scratch_directory(self) -> Iterator[Path]:
        """Yield a temporary directory on the file system of `out`, for atomic renames."""
        directory = self.directory / f"scratch-{uuid.uuid4().hex}"
        lock = FileLock(directory.with_suffix(".lock"))  # held while the directory is in use
        try:
            with self.translate_write_errors():
                self.directory.mkdir(parents=True, exist_ok=True)
                lock.acquire()
                directory.mkdir()
            yield directory
        finally:
            _remove_scratch(directory, lock)

    def remove_stale_scratch(self) -> None:
        """Remove the scratch directories of killed processes, whose locks are no longer held."""
        for directory in {path.with_suffix("") for path in self.directory.glob("scratch-*")}:
            lock = FileLock(directory.with_suffix(".lock"))
            with suppress(Timeout, OSError):
                lock.acquire(blocking=False)
                _remove_scratch(directory, lock)

    @contextmanager
    def translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"cannot write to out={self.out}: {error.strerror or error}") from error

    def check_writable(self) -> None:
        with (
            self.create_scratch_directory(),
            self.translate_write_errors(),
            tempfile.TemporaryFile(dir=self.out) as probe,
        ):
            probe.write(bytes(1 << 16))

    def save_job(self, key: str, facts: dict[str, Any], tables: dict[str, Tables]) -> None:
        """Store a completed job atomically."""
        record = {"facts": facts, "tables": {check: list(tables[check]) for check in tables}}
        with self.create_scratch_directory() as scratch, self.translate_write_errors():
            for name, table in ChainMap(*tables.values()).items():
                (scratch / f"{name}.parquet").write_bytes(table.to_parquet(index=False))
            (scratch / "job.json").write_text(json.dumps(record))
            try:
                scratch.rename(self.directory / key)
            except OSError:  # a concurrent run of the same job stored its result first
                if not (self.directory / key).exists():
                    raise

    def contains_job(self, key: str) -> bool:
        """Return whether a readable result is stored under `key`. A corrupt one is removed."""
        try:
            return (self.directory / key).exists() and bool(self.load_job(key))
        except OSError, ValueError:
            shutil.rmtree(self.directory / key, ignore_errors=True)
            return False

    def load_job(self, key: str) -> tuple[dict[str, Any], dict[str, Tables]]:
        def read_table(name: str) -> pd.DataFrame:
            with (self.directory / key / f"{name}.parquet").open("rb") as file:
                return pd.read_parquet(file)

        record = json.loads((self.directory / key / "job.json").read_text())
        tables = {
            check: {n: read_table(n) for n in names} for check, names in record["tables"].items()
        }
        return record["facts"], tables

    def get_output_name(self, name: str) -> str:
        """Return `name`, with ".result" inserted if an input file in `out` has that name."""
        while (self.out / name).is_file() and any(map((self.out / name).samefile, self.inputs)):
            name = f"{Path(name).stem}.result{Path(name).suffix}"
        return name

    def publish_files(self, keys: set[str], files: Iterable[tuple[str, bytes]]) -> list[str]:
        """Write `files` for the jobs `keys`, all or none; return notes on moved files."""
        hashes, notes = dict[str, str](), []
        with self.create_scratch_directory() as scratch:

            def write_file(requested_name: str, content: bytes) -> None:
                if (name := self.get_output_name(requested_name)) != requested_name:
                    path = self.out / requested_name
                    notes.append(f"{path} is an input; the result is in {name}")
                with self.translate_write_errors():
                    (scratch / name).write_bytes(content)
                hashes[name] = hashlib.sha256(content).hexdigest()

            for name, content in files:
                write_file(name, content)
            manifest = identity.get_provenance() | {"jobs": sorted(keys), "files": list(hashes)}
            write_file(MANIFEST, f"{json.dumps(manifest, indent=2)}\n".encode())
            with self.translate_write_errors(), FileLock(self.directory / "lock"):
                notes += self._archive_conflicting_files(keys, set(hashes))
                # A kill between the renames leaves old and new files, so record both hashes.
                for name in hashes:
                    if (self.out / name).exists():
                        hashes[name] += f" {_hash_file(self.out / name)}"
                (scratch / _HASHES_FILE).write_text(json.dumps(hashes))
                (scratch / _HASHES_FILE).replace(self.directory / _HASHES_FILE)
                # Manifest first, so that every file is listed after a kill.
                for name in reversed(hashes):
                    (scratch / name).replace(self.out / name)
        return notes

    def _archive_conflicting_files(self, keys: set[str], names: set[str]) -> list[str]:
        """Delete or overwrite only unmodified outputs of jobs in `keys`; archive other files."""
        is_superseded = read_manifest_entries(self.out, "jobs") <= keys
        recorded_hashes = _read_json(self.directory / _HASHES_FILE) if is_superseded else {}
        candidates = (self.out / f"earlier{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        archive = next(directory for directory in candidates if not os.path.lexists(directory))
        # The manifest moves last: without it, a resume cannot tell which jobs wrote the files.
        for name in sorted(read_manifest_entries(self.out) | names, key=MANIFEST.__eq__):
            if self.get_output_name(name) != name or not os.path.lexists(file := self.out / name):
                continue
            is_regular = name in recorded_hashes and file.is_file() and not file.is_symlink()
            if not is_regular or _hash_file(file) not in str(recorded_hashes[name]).split():
                archive.mkdir(exist_ok=True)
                file.rename(archive / name)
            elif name not in names:
                file.unlink()
        return [f"Other results or edited files were moved to {archive}"] * archive.exists()


def read_manifest_entries(out: Path, key: str = "files") -> set[str]:
    """Return the manifest's list under `key`: the names of "files", or the keys of "jobs"."""
    manifest = _read_json(out / MANIFEST)
    is_valid = "format_version" in manifest and isinstance(manifest.get(key), list)
    return {name for name in manifest[key] if Path(str(name)).name == name} if is_valid else set()


def _remove_scratch(directory: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        os.unlink(lock.lock_file)


def _hash_file(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _read_json(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_bytes()))
    return {}
