"""The output directory: only unmodified outputs are replaced, and inputs are never moved."""

import json
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest

from runner import identity
from runner.results import Store

RELEASED = Path(__file__).parent / "released"  # written by version 0.1.0
ROWS = "1,2,a\n3,0,b\n0,5,a\n"


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["trials.csv", "config.yaml", "versions.json"])
def test_input_file_in_out_is_preserved(cli, name):
    Path(name).write_text(ROWS)
    for _ in range(2):
        status, _, err = cli(f"dataset=file dataset.path={name} out=.")
        assert (status, Path(name).read_text()) == (0, ROWS)
        assert Path(name.replace(".", ".result.")).exists()
        assert "is an input" in err


def test_conflicting_user_files_are_archived(write, cli):
    for directory in ("earlier", "earlier-2"):
        write({"o/trials.csv": f"mine, in {directory}", "o/notes.txt": "also mine"})
        assert directory in cli("dataset=xor out=o")[2]
        assert read_files(f"o/{directory}") == {"trials.csv": f"mine, in {directory}".encode()}
    assert Path("o/notes.txt").read_text() == "also mine"


@pytest.mark.parametrize("name", ["novikoff.csv", "report.html", "versions.json"])
def test_edited_result_is_archived(cli, name):
    cli("dataset=xor out=o report=true figures=svg")
    edited = Path("o", name).read_bytes() + b"\n"
    Path("o", name).write_bytes(edited)
    assert cli("dataset=xor out=o")[0] == 0
    assert read_files("o/earlier") == {name: edited}


def test_concurrent_publishes_keep_both_results(tmp_path, monkeypatch):
    """The barrier inside `publish_files` must time out, because the lock admits one thread."""
    archive_files, barrier = Store._archive_conflicting_files, threading.Barrier(2)

    def archive_then_wait(*arguments):
        notes = archive_files(*arguments)
        with pytest.raises(threading.BrokenBarrierError):
            barrier.wait(0.3)
        return notes

    monkeypatch.setattr(Store, "_archive_conflicting_files", archive_then_wait)
    jobs = [({key}, [("table.csv", key.encode())]) for key in "ab"]
    threads = [threading.Thread(target=Store(tmp_path).publish_files, args=job) for job in jobs]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert sorted(path.read_text() for path in tmp_path.rglob("table.csv")) == ["a", "b"]


def test_first_release_directory_replays_unmodified(run):
    shutil.copytree(RELEASED, "old")
    before, stored = read_files("old"), {p: read_files(p) for p in Path("old/.runner").iterdir()}
    assert set(before) == {"versions.json", *json.loads(before["versions.json"])["files"]}
    tables = run("--config-path old --config-name config")
    assert read_files("old") == before
    for file in RELEASED.glob("*.parquet"):
        old = pd.read_parquet(file)
        assert set(old.format_version) == {1}
        assert pd.read_csv(file.with_suffix(".csv")).shape == old.shape
        shared = old.columns.drop("dataset.d")
        pd.testing.assert_frame_equal(tables[file.stem][shared], old[shared], check_dtype=False)

    run("-m dataset=orthonormal dataset.d=3,4 order=cyclic sizes=[2] trials=3", out="old")
    assert read_files("old/earlier") == before
    assert {path: read_files(path) for path in stored} == stored


@pytest.mark.parametrize("suffix", ["py", "so", "pyd"])
def test_code_hash_covers_extension_modules(write, tmp_path, monkeypatch, suffix):
    names = []
    for content in "ab":
        write({"p/pack/__init__.py": "", f"p/pack/core.{suffix}": content})
        monkeypatch.setattr(identity, "_hashes", {})
        with identity.extend_import_path([tmp_path / "p"], content, unload_on_exit=True):
            names.append(identity.hash_code("pack.f"))
            assert identity.hash_code("pack.g") == names[-1]
    assert names[0] != names[1]


@pytest.mark.parametrize("last_file", ["written.json", "novikoff.csv"])
def test_resume_after_a_kill_between_renames(write, spawn, cli, last_file):
    code = f"""
        import os, pathlib

        def replace_then_exit(source, target):
            os.replace(source, target)
            if source.name == "{last_file}":
                os._exit(9)

        def load(seed):
            if os.path.exists("kill"):
                pathlib.Path.replace = replace_then_exit
            return [[1], [2]], [0, 1]
    """
    write({"p/dataset/fatal.yaml": "_target_: fatal.load", "p/fatal.py": code})
    line = "-m -cd p dataset=fatal checks=[novikoff,hinge] report=false out=o"
    assert cli(f"{line} seed=0")[0] == 0
    Path("kill").touch()
    assert spawn(f"{line} seed=0,1").wait() == 9
    Path("kill").unlink()
    assert cli(f"{line} seed=0,1,2")[::2] == (0, "")
    assert pd.read_csv("o/novikoff.csv").seed.tolist() == [0, 1, 2]
    assert [*Path("o").glob("earlier*"), *Path("o/.runner").glob("scratch*")] == []


def test_scratch_directory_in_use_is_not_removed(tmp_path):
    with Store(tmp_path).create_scratch_directory() as directory:
        Store(tmp_path).remove_stale_scratch()
        assert directory.is_dir()
