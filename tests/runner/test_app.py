"""Hydra's flags and settings do what its documentation says."""

import json
import re
from pathlib import Path

import hydra
import pandas as pd
import pytest
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

import fastptron
import runner

PROBE = "-cd p dataset=xor checks=probe"


@pytest.fixture
def probe_check(write):
    code = """
        import os
        import pandas as pd
        from hydra.experimental.callback import Callback

        def probe(population, order, settings, value):
            seen = {"cwd": os.getcwd(), "variable": os.environ.get("PROBED"), "value": value}
            return {"probe": pd.DataFrame([seen])}

        class Log(Callback):
            def __getattribute__(self, event):
                def note(config, **more):
                    with open("events", "a") as log:
                        print(event, os.path.exists("o/probe.csv"), file=log)

                return note if event.startswith("on_") else super().__getattribute__(event)
    """
    write({"p/check/probe.yaml": "_target_: probing.probe\nvalue: 0", "p/probing.py": code})


def test_run_directory_interpolates_job_values(probe_check, cli):
    value = "check.probe.value=${hydra:runtime.output_dir}+${hydra:job.name}"
    assert cli(f"{PROBE} hydra.run.dir=q/${{seed}} seed=7 {value}")[0] == 0
    assert pd.read_csv("q/7/probe.csv").value[0] == f"{Path('q/7').absolute()}+fastptron"


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_job_environment_and_working_directory(probe_check, run, launcher):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher", reason="needs the cluster extra")
    line = f"-m {PROBE} seed=4,5 hydra/launcher={launcher} +hydra.job.env_set.PROBED=yes"
    line += " hydra.job.chdir=true hydra.sweep.subdir=${hydra.job.num}-${seed}"
    table = run(f"{line} hydra.output_subdir=.hydra", out="o")["probe"]
    assert table.cwd.tolist() == [str(Path("o", name).absolute()) for name in ("0-4", "1-5")]
    assert table.variable.tolist() == ["yes", "yes"]
    assert yaml.safe_load(Path("o/1-5/.hydra/config.yaml").read_text())["seed"] == 5


@pytest.mark.parametrize(("flag", "kind"), [("", "run"), ("-m", "multirun")])
def test_end_callback_runs_after_tables_are_written(probe_check, cli, flag, kind):
    assert cli(f"{flag} {PROBE} +hydra.callbacks.log._target_=probing.Log out=o")[0] == 0
    events = [f"on_{kind}_start False", "on_job_start False", "on_job_end False"]
    assert Path("events").read_text().splitlines() == [*events, f"on_{kind}_end True"]


@pytest.mark.parametrize(
    "line",
    [
        "dataset=integer_sep order=uniform seed=3 sizes=5 trials=9 threshold=1e-30",
        "-m dataset=integer_sep dataset.n=30,40 seed=0,1 checks=novikoff",
        "-m experiment=novikoff_tight,uncovered_order",
        "dataset=file dataset.path=${1e3}.csv",
    ],
)
def test_saved_config_reproduces_tables(cli, line):
    Path("${1e3}.csv").write_text("1,2,a\n3,0,b\n0,5,a\n")
    assert cli(f"{line} out=first")[0] == cli("--config-path first --config-name config")[0] == 0
    (replayed,) = [path.parent for path in Path().glob("*/*/*/versions.json")]
    for name in json.loads(Path("first/versions.json").read_text())["files"]:
        if name.endswith(".csv"):
            assert (replayed / name).read_bytes() == Path("first", name).read_bytes()


def test_replay_accepts_overrides_and_custom_config_accepts_defaults(write, run):
    run("dataset=orthonormal checks=novikoff", out="first")
    assert run("-cp first dataset.d=3")["novikoff"].mistakes[0] == 3
    write({"mine/study.yaml": "defaults: [config, _self_, {override /dataset: xor}]\nseed: 5"})
    row = run("-cp mine -cn study")["novikoff"].iloc[0]
    assert (row.dataset, row.seed) == ("xor", 5)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--version", f"fastptron {fastptron.__version__}"),
        ("--cfg hydra --package hydra.job", "name: fastptron"),
        ("--cfg all --resolve dataset=cone", "\nbias: false"),
        ("-m --cfg job order=glob(*shuffled)", "name: reshuffled"),
    ],
)
def test_informational_flags_write_no_files(cli, line, expected):
    status, out, _ = cli(line)
    assert (status, expected in out, list(Path().iterdir())) == (0, True, [])


def test_outer_hydra_state_is_restored(write, run, tmp_path):
    write({"outer/config.yaml": "name: ${hydra:job.name}"})
    with hydra.initialize_config_dir(str(tmp_path / "outer"), "outer", version_base="1.2"):
        config = hydra.compose("config", return_hydra_config=True)
        HydraConfig.instance().set_config(config)
        stored = set(ConfigStore.instance().repo)
        try:
            assert run("-m dataset=xor seed=0,1")["jobs"].status.tolist() == ["done", "done"]
            assert (str(hydra.version.getbase()), config.name) == ("1.2", "outer")
            assert list(hydra.compose("config")) == ["name"]
            assert set(ConfigStore.instance().repo) == stored
        finally:
            HydraConfig.instance().cfg = None


def test_only_app_imports_hydra_and_no_module_uses_private_library_names():
    sources = {path: path.read_text("utf-8") for path in Path(runner.__file__).parent.rglob("*.py")}
    importers = [
        path.name
        for path, text in sources.items()
        if re.search(r"^ *(from|import) (hydra|omegaconf)", text, re.M)
    ]
    assert importers == ["app.py"]
    assert not re.search(r"fastptron\._[a-z]", "".join(sources.values()))
