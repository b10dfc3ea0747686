"""Suggested arguments reach the runner unchanged, through each shell that is installed."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from runner import app, command
from runner.files.messages import format_overrides
from runner.shell import format_arguments

TEXTS = [
    *("plain", "two words", "größe", "NULL", "a,b", "[a]", "#DIV/0!", "!!", "<5", "a&b|c", "^"),
    *("it's", 'a "b"', "\u201cb\u201d", "\u2018b\u2019", "$HOME", "${seed}", "$(exit)", "`exit`"),
    *("%PATH%", "50%", "a;b", "*", "~", "a\tb", "a\u00a0b", "a\u200bb", "a\nb", r"\x24", "a\\"),
    *(r"C:\my data\new (1).csv", r"\\server\share\a.csv"),
]
PRINT_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"
SHELLS = {
    "bash": ["-c"],
    "zsh": ["-c"],
    "pwsh": ["-NoProfile", "-Command"],
    "powershell": ["-NoProfile", "-Command"],
    "cmd": [],
}


def format_texts(monkeypatch, platform):
    with monkeypatch.context() as context:
        context.setattr(sys, "platform", platform)
        return " ".join(format_overrides({f"key{i}": text}) for i, text in enumerate(TEXTS))


def parse_values(arguments):
    """Return the values of the keys as a job would see them, in the order of `TEXTS`."""
    overrides = command.parse_arguments(arguments).overrides
    parsed = app.parse_overrides([command.quote_override(line, False) for line in overrides])
    config = app.OmegaConf.create({override.key_or_group: override.value() for override in parsed})
    return [config[f"key{i}"] for i in range(len(parsed))]


@pytest.mark.parametrize("shell", SHELLS)
def test_text_survives_the_shell(shell, monkeypatch, tmp_path):
    is_posix_shell = shell in ("bash", "zsh")
    if not shutil.which(shell) or (is_posix_shell and sys.platform == "win32"):
        pytest.skip(f"needs {shell}")
    (tmp_path / "arguments.py").write_text(PRINT_ARGUMENTS)
    for platform in ("win32", "linux")[: 1 + is_posix_shell]:
        line = f'"{sys.executable}" arguments.py {format_texts(monkeypatch, platform)}'
        call = (
            line if shell == "cmd" else [shell, *SHELLS[shell], "& " * (not is_posix_shell) + line]
        )
        output = subprocess.check_output(call, shell=shell == "cmd", cwd=tmp_path)
        assert parse_values(json.loads(output)) == TEXTS


def test_windows_arguments_have_no_character_that_cmd_interprets(monkeypatch):
    line = format_texts(monkeypatch, "win32")
    assert line.isprintable()
    assert re.findall(r'[%!^&|<>]|\\"', line) == []
    words = re.findall(r'"([^"]*)"(?: |$)|([\w=-]+)(?: |$)', line)
    assert parse_values([quoted or bare for quoted, bare in words]) == TEXTS


def test_windows_path_stays_readable(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    override = r"dataset.path='C:\my data\new (1).csv'"
    assert format_arguments([override]) == f'"{override}"'


def test_label_file_keeps_its_backslashes(monkeypatch):
    path = r"\\server\share\labels.npy"
    monkeypatch.setattr(command.os.path, "exists", path.__eq__)
    (override,) = app.parse_overrides([command.quote_override(f"dataset.label={path}", False)])
    assert override.value() == path
