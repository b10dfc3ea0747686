import itertools
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import runner
from runner.__main__ import main


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    """Run each test in an empty directory, and unload its plugin modules afterwards."""
    monkeypatch.chdir(tmp_path)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def run(tmp_path):
    """Call `runner.run` on a string of arguments, with no summary or report by default."""
    directories = (tmp_path / f"out{number}" for number in itertools.count())

    def call(line="", *more, **keywords):
        defaults = {"report": False, "summary": False, "out": next(directories)}
        return runner.run(*line.split(), *more, **(defaults | keywords))

    return call


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process; return the exit status, stdout and stderr."""

    def call(line="", *more):
        monkeypatch.setattr(sys, "argv", ["runner", "report=false", *line.split(), *more])
        status = main()
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def spawn():
    """Run the command line in a subprocess, which is killed when the test ends."""
    processes = []

    def call(line, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        source_directory = str(Path(runner.__file__).parents[1])
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), source_directory]))
        command = [sys.executable, "-m", "runner", *line.split()]
        environment = os.environ | {"PYTHONPATH": path, "TERM": "xterm"}
        if os.name == "posix":  # SIGINT may be inherited as ignored from a background job
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        processes.append(subprocess.Popen(command, env=environment, **(pipes | options)))
        return processes[-1]

    yield call
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def write(tmp_path):
    """Write files, given as {relative path: text}."""

    def call(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    return call
