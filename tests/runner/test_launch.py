"""Sweeps, launchers, resuming, and the state of `out` after failures."""

import signal
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import fastptron

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
TRACED_JOB = "-cd p dataset=points checks=[novikoff,trace] out=o report=false"


@pytest.fixture
def tracing_check(write):
    """A check that logs its calls, and hangs or exits if a marker file exists for its seed."""
    code = """
        import os, signal, time
        from pathlib import Path
        import pandas as pd

        def trace(population, order, settings):
            with open("calls", "a") as log:
                log.write(f"{settings.seed} {settings.threads}\\n")
            if Path(f"die{settings.seed}").exists():
                os._exit(9)
            if Path(f"late{settings.seed}").exists():  # submitit's timeout signal
                os.kill(os.getpid(), signal.SIGUSR2)
            while Path(f"hang{settings.seed}").exists():
                Path("hanging").touch()
                time.sleep(0.02)
            return {"trace": pd.DataFrame({"n": [population.n]})}
    """
    write({"p/check/trace.yaml": "_target_: tracer.trace", "p/tracer.py": code})


def read_call_log(column=0):
    return [line.split()[column] for line in Path("calls").read_text().splitlines()]


def spawn_until_blocked(spawn, line, seed):
    Path(f"hang{seed}").touch()
    process = spawn(line)
    while not Path("hanging").exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process


def test_sweep_tables_equal_merged_single_runs(run):
    tables = run("-m dataset=integer_sep dataset.n=50,80 order=cyclic,uniform trials=5")
    assert list(tables["trials"])[:4] == ["dataset", "order", "seed", "dataset.n"]
    assert tables["jobs"].status.tolist() == ["done"] * 4
    for name, table in run("dataset=integer_sep dataset.n=80 order=uniform trials=5").items():
        rows = tables[name].query("order == 'uniform' and `dataset.n` == 80")
        pd.testing.assert_frame_equal(rows[list(table)].reset_index(drop=True), table)


def test_failed_jobs_do_not_affect_other_jobs(cli):
    status, out, _ = cli("-m dataset=points,nope,xor,orthonormal sizes=[4] trials=5 out=o")
    assert status == 2
    jobs = pd.read_parquet("o/jobs.parquet")
    assert jobs.status.tolist() == ["done", "failed", "failed", "done"]
    assert "unknown dataset" in jobs.message[1]
    assert "leave a row unseen" in jobs.message[2]
    assert "leave a row unseen" in out
    assert pd.read_csv("o/out_of_sample.csv").dataset.tolist() == ["points", "orthonormal"]


def test_run_warns_of_failed_jobs(run):
    with pytest.warns(UserWarning, match="1 of 2 jobs failed"):
        jobs = run("-m dataset=xor seed=1,abc")["jobs"]
    assert jobs[["dataset", "seed"]].to_numpy().tolist() == [["xor", "1"], ["xor", "abc"]]


@posix
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_interrupted_sweep_resumes(tracing_check, spawn, cli, signal_name):
    process = spawn_until_blocked(spawn, f"-m {TRACED_JOB} seed=0,1,2,3", seed=2)
    process.send_signal(getattr(signal, signal_name))
    _, err = process.communicate()
    if signal_name == "SIGINT":
        assert (process.returncode, "Traceback" in err) == (130, False)
        assert pd.read_csv("o/novikoff.csv").seed.tolist() == [0, 1]
    Path("hang2").unlink()
    assert cli(f"-m {TRACED_JOB} seed=0,1,2,3")[0] == 0
    assert read_call_log() == ["0", "1", "2", "2", "3"]
    cli(f"-m {TRACED_JOB} seed=0,1,2,3 out=complete")
    for table in Path("complete").glob("*.csv"):
        assert table.read_bytes() == Path("o", table.name).read_bytes()


@posix
def test_sigint_keeps_completed_checks(tracing_check, spawn):
    process = spawn_until_blocked(spawn, TRACED_JOB, seed=0)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert pd.read_csv("o/novikoff.csv").verdict[0] == "holds"


def test_extended_sweep_reuses_cached_jobs(tracing_check, cli):
    cli(f"-m {TRACED_JOB} seed=0,1")
    status, out, err = cli(f"-m {TRACED_JOB} seed=0,1,2 threads=1")
    assert (status, err, read_call_log()) == (0, "", ["0", "1", "2"])
    assert "2 reused" in out
    assert not Path("o/earlier").exists()


@pytest.mark.parametrize("change", ["config", "data", "version", "plugin"])
def test_other_results_are_neither_reused_nor_overwritten(
    tracing_check, run, monkeypatch, capsys, change
):
    line, X = "-cd p checks=[novikoff,trace]", [[1, 2], [3, 0]]
    run(line, X=X, y=[1, -1], out="o")
    before = Path("o/novikoff.csv").read_bytes()
    if change == "config":
        line += " threshold=1"
    elif change == "data":
        X[1][1] = 1
    elif change == "version":
        monkeypatch.setattr(fastptron, "__version__", "99.0")
    else:
        Path("p/tracer.py").write_text(Path("p/tracer.py").read_text() + "# edited\n")
    run(line, X=X, y=[1, -1], out="o")
    assert len(read_call_log()) == 2
    assert Path("o/earlier/novikoff.csv").read_bytes() == before
    assert "earlier" in capsys.readouterr().err


def test_corrupt_cached_result_is_recomputed(tracing_check, cli):
    cli(TRACED_JOB)
    next(Path("o/.runner").rglob("novikoff.parquet")).write_bytes(b"")
    assert (cli(TRACED_JOB)[0], len(read_call_log())) == (0, 2)


def test_unwritable_out_fails_before_any_job(tracing_check, cli):
    Path("o").write_text("a file")
    status, _, err = cli(TRACED_JOB)
    assert (status, "cannot write to out=" in err) == (2, True)
    assert not Path("calls").exists()


@posix
def test_write_failure_keeps_existing_tables(cli):
    import resource

    cli("dataset=points trials=5 out=o")
    before = {path: path.read_bytes() for path in Path("o").glob("*.*") if path.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        status, _, err = cli("dataset=points trials=10000 sizes=[2] out=o")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "cannot write to out=" in err) == (2, True)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launcher_matches_serial_run_despite_worker_crash(
    tracing_check, cli, monkeypatch, launcher
):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher", reason="needs the cluster extra")
    import joblib

    line = f"-m {TRACED_JOB} checks=[novikoff,out_of_sample,trace] trials=20"
    Path("die1").touch()
    monkeypatch.setattr("submitit.Job._results_timeout_s", 0.5)  # its wait for a dead job's result
    assert cli(f"{line} seed=0,2,1 hydra/launcher={launcher}")[0] == 2
    assert pd.read_csv("o/jobs.csv").status.tolist() == ["done", "done", "failed"]
    assert set(read_call_log(1)) == {str(max(1, joblib.cpu_count() // 3))}
    cli(f"{line} seed=0,2 out=serial")
    for name in ("novikoff", "out_of_sample", "trials", "proof", "weights", "trace"):
        assert Path(f"o/{name}.csv").read_bytes() == Path(f"serial/{name}.csv").read_bytes()


@posix
def test_timeout_error_names_timeout_min(tracing_check, cli):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher", reason="needs the cluster extra")
    Path("late0").touch()
    status, out, _ = cli(
        f"-m {TRACED_JOB} hydra/launcher=submitit_local hydra.launcher.timeout_min=5"
    )
    assert (status, "raise hydra.launcher.timeout_min from 5" in out) == (2, True)


def test_swept_presets_label_their_rows(run):
    tables = run("-m experiment=novikoff_tight,uncovered_order")
    assert tables["novikoff"][["experiment", "dataset", "order"]].to_numpy().tolist() == [
        ["novikoff_tight", "orthonormal", "cyclic"],
        ["uncovered_order", "points", "centroid"],
    ]


def test_summary_aggregates_over_seeds(cli):
    line = "-m dataset=integer_sep seed=0,1,2,3 order=cyclic,uniform checks=novikoff out=o"
    mistakes = None
    for max_mistakes in ("null", None):
        out = cli(line, f"max_mistakes={max_mistakes or int(mistakes.median())}")[1]
        table = pd.read_parquet("o/novikoff.parquet").query("order == 'cyclic'")
        mistakes, (row,) = table.mistakes, [s for s in out.splitlines() if "cyclic" in s]
        assert f"{mistakes.mean():.4g} ± {mistakes.std() / 2:.2g}" in row
        for verdict, fraction in table.verdict.value_counts(normalize=True).items():
            assert f"{fraction:.0%} {verdict}" in row
    assert table.verdict.nunique() == 2


@pytest.mark.parametrize(("launcher", "out"), [("local", "top5%train"), ("slurm", "top5%x")])
def test_submitit_placeholder_in_out_is_refused_before_any_write(cli, launcher, out):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher", reason="needs the cluster extra")
    status, _, err = cli(f"-m dataset=xor hydra/launcher=submitit_{launcher} out={out}")
    assert (status, "contains %" in err, list(Path().iterdir())) == (2, True, [])


def test_submitit_placeholder_in_out_works_with_another_log_directory(cli):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher", reason="needs the cluster extra")
    launcher = "hydra/launcher=submitit_local hydra.launcher.submitit_folder=logs/%j"
    assert cli(f"-m dataset=xor checks=novikoff {launcher} out=top5%train")[0] == 0
    assert pd.read_csv("top5%train/jobs.csv").status.tolist() == ["done"]
