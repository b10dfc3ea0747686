"""The command line and `runner.run`: errors, text, the report and the terminal."""

import contextlib
import html
import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import runner


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("seed=abc", "seed=abc"),
        ("seed=-1", "seed must be"),
        ("trials=0", "trials must be at least 1"),
        ("trails=5", "did you mean trials"),
        ("threshold=nan", "threshold must be finite"),
        ("slack=-1", "slack must be auto"),
        ("slack=much", "slack must be auto"),
        ("kernel=rfb", "did you mean rbf"),
        ("kernel.degree=2", "unknown kernel=linear key 'degree'"),
        ("kernel=polynomial kernel.degree=0", "degree must be at least 1"),
        ("kernel=rbf kernel.gamma=0", "gamma must be positive"),
        ("kernel=rbf kernel.gamma=wide", "kernel.gamma must be a number or scale"),
        ("dataset=iris multiclass=true dataset.positive=1", "takes no dataset.positive"),
        ("dataset=iris multiclass=true kernel=rbf order=adversarial", "combined with kernel"),
        ("dataset=iris multiclass=true checks=hinge", "hinge cannot be combined with multiclass"),
        ("dataset=iris multiclass=true order=lookahead", "lookahead cannot be combined"),
        ("dataset=xor kernel=rbf order=centroid", "centroid cannot be combined with kernel"),
        ("dataset=xor slack=1 order=worst_case", "worst_case cannot be combined with slack"),
        ("dataset=xor slack=1 checks=separation", "separation cannot be combined with slack"),
        (
            "dataset=xor checks=guarantee check.guarantee.confidence=95",
            "confidence must be between 0 and 1",
        ),
        ("dataset=irs", "did you mean iris"),
        ("order=", "unknown order"),
        ("checks=[novikof]", "did you mean novikoff"),
        ("checks=[]", "checks is empty"),
        ("sizes=[0]", "sizes must list"),
        ("sizes=[10,", "sizes"),
        ("dataset=xor sizes=[4]", "leave a row unseen"),
        ("dataset.n=many", "dataset.n must be an integer"),
        ("dataset.n=0", "dataset.n must be at least 1"),
        ("dataset.n=1000000000000000", "out of memory"),
        ("dataset.path=a.csv", "dataset=file"),
        ("+dataset.colour=red", "no such parameter"),
        ("dataset=file", "dataset.path"),
        ("dataset=iris dataset.positive=rose", "setosa, versicolor"),
        ("dataset=points dataset.rows=[[1],[nan]]", "NaN at row 1"),
        ("dataset=points dataset.labels=[1,2,3,1,2]", "two labels"),
        ("order=worst_case", "whole numbers"),
        ("seed=1,2", "add -m to sweep\n"),
        ("order=cyclic,shuffled", "add -m to sweep\n"),
        ("dataset.n=10,20", "add -m to sweep\n"),
        ("sizes=10,20", "or write sizes=[10,20]"),
        ("dataset=points dataset.labels=1,2", "or write dataset.labels=[1,2]"),
        ("order=[cyclic,shuffled]", "write -m order=cyclic,shuffled"),
        ("-m dataset=[xor,iris]", "write -m dataset=xor,iris"),
        ("-m seed=range(0,1000000)", "at most 100,000 jobs"),
        ("-m hydra/launcher=nope", "hydra/launcher"),
        ("-m hydra/sweeper=optuna", "hydra/sweeper"),
        ("-m hydra.sweeper._target_=other.Sweeper", "hydra/sweeper must be basic"),
        ("-m seed=0,1 hydra.sweep.dir=q/${seed}", "the same for all jobs"),
        ("out=a hydra.run.dir=b", "give one"),
        ("hydra.verbose=true", "hydra/job_logging"),
        ("hydra.help.header=x", "hydra.help.header"),
        ("+hydra.callbacks.c._target_=absent.C", "absent.C"),
        ("--shell-completion", "--shell-completion"),
        ("--resolve", "--cfg"),
        ("--config-name absent", "absent"),
        ("+order.covered=1 order=worst_case", "covered"),
        ("order.traits=[fast]", "order.traits may list"),
        ("iris", "key=value"),
        ("--trials 5", "key=value"),
        ("--config-dir nowhere", "not a directory"),
    ],
)
def test_invalid_command_prints_one_line_and_writes_no_files(cli, line, cause):
    status, _, err = cli(line)
    assert status == 2
    assert cause in err
    assert len(err.splitlines()) == 1
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_help_describes_options(cli):
    status, out, _ = cli("--help dataset=cone")
    assert status == 0
    for name in ("gaussian_sep", "file", "lookahead", "hinge", "margin_scaling", "max_mistakes"):
        assert re.search(rf"^  {name} +\w.{{10,}}$", out, re.MULTILINE)
    assert "margin: 0.1" in out


def test_dataset_default_bias_can_be_overridden(cli):
    lines = ["", "dataset=orthonormal", "dataset=orthonormal bias=true"]
    biases = [yaml.safe_load(cli(f"--cfg job {line}")[1])["bias"] for line in lines]
    assert biases == [True, False, True]


def test_run_is_reproducible_and_uses_unique_directories():
    line = ["dataset=points", "report=false"]
    first, second = runner.run(*line), runner.run(*line, threads=1)
    directories = [path.parent for path in Path("outputs").rglob("versions.json")]
    assert len(directories) == 2
    for name, table in first.items():
        pd.testing.assert_frame_equal(table, second[name])
        pd.testing.assert_frame_equal(table, pd.read_parquet(directories[0] / f"{name}.parquet"))
        assert list(pd.read_csv(directories[0] / f"{name}.csv")) == list(table)
        assert table.format_version.tolist() == [1] * len(table)


def test_run_takes_arrays_with_any_two_labels(run):
    X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    row = run("order=cyclic", X=X, y=pd.Series(["no", "no", "no", "yes"]))["novikoff"].iloc[0]
    assert (row.dataset, row.mistakes) == ("arrays", 18)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1], [2]], [1], "2"),
        ([[1], [2]], [1, np.nan], "not a label"),
        (np.ma.masked_equal([[1], [2]], 2), [1, -1], "mask"),
        (np.array([[1j], [2]]), [1, -1], "complex"),
        ([[1], [2]], None, "together"),
    ],
)
def test_run_rejects_invalid_arrays(run, X, y, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        run(X=X, y=y)


@pytest.mark.parametrize("name", ["a,b (1)=é.csv", "${x}.csv", "it's [1].csv", "007"])
def test_any_file_name_works_unquoted(cli, name):
    Path(name).write_text("1,2,a\n3,0,b\n0,5,a\n")
    status, _, err = cli("dataset=file", f"dataset.path={name}", "out=r,é (1)")
    assert (status, err) == (0, "")
    assert pd.read_csv("r,é (1)/novikoff.csv").n[0] == 3


def test_labels_and_file_names_are_escaped(cli):
    names = ["=1+1", "<b>[red]$^$\x1b[2J"]
    for name in names:
        Path(name).write_text("1,2,<i>\n3,0,@SUM(1)\n0,5,<i>\n")
    paths = f"dataset.path={','.join(names)}"
    status, out, _ = cli("-m dataset=file dataset.positive=<i> out=o report=true", paths)
    assert status == 0
    assert "<b>[red]$^$\\x1b[2J" in out
    assert "\x1b" not in out
    page = Path("o/report.html").read_text("utf-8")
    assert not re.search("<[bi]>", page)
    assert all(html.escape(text) in page for text in ("<b>[red]", "<i>", "=1+1"))
    assert pd.read_csv("o/novikoff.csv")["dataset.path"].tolist() == [
        "'=1+1",
        "<b>[red]$^$\\x1b[2J",
    ]
    assert pd.read_parquet("o/novikoff.parquet")["dataset.path"].tolist() == names


def test_figures_are_embedded_and_exported(run):
    line = "dataset=points checks=[novikoff,out_of_sample,hinge] ladder=true trials=20"
    run(line, out="o", report=True, figures=["pdf"])
    page = Path("o/report.html").read_text("utf-8")
    figures = {path.stem for path in Path("o").glob("*.pdf")}
    assert figures == {"plane", "mistakes", "proof", "error", "one_pass"}
    assert [source[:18] for source in re.findall('src="(.*?)"', page)] == ["data:image/svg+xml"] * 5
    assert "http" not in re.sub('src=".*?"', "", page)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "line",
    [
        "dataset.rows=[[0,0],[0,0]]",
        "dataset.rows=[[1e200,1],[1,1e200]]",
        "threshold=1e300 max_mistakes=9",
    ],
)
def test_report_renders_extreme_values(run, line):
    common = "dataset=points checks=[novikoff,out_of_sample,hinge] trials=3 figures=svg"
    run(f"{common} {line}", out="o", report=True)
    figures = sorted(Path("o").glob("*.svg"))
    assert Path("o/report.html").read_text("utf-8").count("<figure>") == len(figures) > 0
    assert not [path.name for path in figures if re.search(r'[ "]-?nan\b', path.read_text("utf-8"))]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_requires_a_terminal(spawn, write):
    code = """
        import os, time

        def load(seed):
            while not os.path.exists("seen"):
                time.sleep(0.02)
            return [[1]], [1]
    """
    write({"p/dataset/slow.yaml": "_target_: slow.load", "p/slow.py": code})
    line = "-cd p dataset=slow report=false"
    reader, writer = os.openpty()
    on_terminal, piped = spawn(line, stderr=writer), spawn(line)
    os.close(writer)
    output = b""
    while b"Loading the data" not in output:  # raises if the process ends without one
        output += os.read(reader, 4096)
    Path("seen").touch()
    with contextlib.suppress(OSError):  # a full terminal would block the process
        while os.read(reader, 4096):
            pass
    assert piped.communicate()[1] == ""
    assert on_terminal.wait() == piped.returncode == 0
    os.close(reader)


@pytest.mark.parametrize(
    "claim", ["Fast, and exact", "007", "it's [so] = (b)", "a\\", '"A", I say']
)
def test_claim_is_printed_verbatim(cli, claim):
    status, out, _ = cli("dataset=xor", f"claim={claim}")
    assert (status, out.splitlines()[1].strip()) == (0, claim)


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [("", True), ("seed=3 threads=1", True), ("dataset=xor", False), ("threshold=9", False)],
)
def test_preset_claim_is_dropped_by_relevant_overrides(cli, line, is_kept):
    assert ("cannot be improved" in cli(f"experiment=novikoff_tight {line}")[1]) == is_kept


def test_control_characters_in_column_names_are_escaped_in_csv(run):
    X = pd.DataFrame({"a\x1b[2J": [1, -1], "größe\xa0": [0, 1]})
    tables = run("checks=novikoff", X=X, y=[1, 0], out="o")
    assert pd.read_csv("o/weights.csv").name[:2].tolist() == ["a\\x1b[2J", "größe\xa0"]
    assert tables["weights"].name[:2].tolist() == list(X)
