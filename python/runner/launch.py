"""Runs the jobs of a sweep. Each returns its result in a file, so a crash affects only one job."""

import glob
import itertools
import os
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import app, identity, progress
from runner.config import Plan
from runner.errors import RunError, format_error
from runner.plugins import FunctionLoader
from runner.results import Store

_TIMEOUT_EXIT_STATUS = 144  # of a job that timed out in submitit's local mode


@dataclass(frozen=True)
class _Task:
    """A worker's entry point: reads its job from `exchange_directory` and writes it back."""

    store: Store
    loader: FunctionLoader
    exchange_directory: Path
    threads: int | None
    timeout_minutes: int | None
    cwd: str

    def __call__(self, config: Any) -> None:
        os.chdir(self.cwd)  # joblib reuses workers, whose working directory may be stale
        job_file = self.exchange_directory / str(app.get_job_number())
        job = pickle.loads(job_file.read_bytes())
        try:
            with identity.extend_import_path(self.loader.directories, self.loader.command_id):
                job.compute_results(self.store, self.loader, self.threads)
        except (Exception, SystemExit) as error:
            job.tables, job.message = {}, format_error(error)
            is_timeout = error.args == (_TIMEOUT_EXIT_STATUS,) or "timed-out" in job.message
            if is_timeout and (minutes := self.timeout_minutes):
                job.message = f"timed out: raise hydra.launcher.timeout_min from {minutes}"
        with self.store.translate_write_errors():
            job_file.with_suffix(".partial").write_bytes(pickle.dumps(job))
            job_file.with_suffix(".partial").replace(job_file.with_suffix(".finished"))
        if job.message:
            raise RunError(job.message)  # Hydra passes it to its callbacks

    def list_finished_jobs(self) -> dict[int, Path]:
        return {int(file.stem): file for file in self.exchange_directory.glob("*.finished")}


def validate_log_directory(plan: Plan) -> None:
    """Raise if submitit or Slurm would expand part of `out` as a placeholder, such as %t."""
    log_directory = str(plan.app.launcher.get("submitit_folder", ""))
    placeholder = "%" if plan.app.launcher_kind == "SlurmLauncher" else "%[jtAa]"
    if log_directory.startswith(str(plan.out)) and re.search(placeholder, str(plan.out)):
        raise RunError(
            f"out={plan.out} contains %, which submitit expands in the path of its logs: choose "
            "another out, or set hydra.launcher.submitit_folder=DIRECTORY/%j"
        )


def run_sweep(plan: Plan, store: Store, loader: FunctionLoader) -> None:
    """Run the valid jobs of `plan` and update each in place with its result or error."""
    jobs, (batch_size, threads) = plan.valid_jobs, _allocate_cores(plan)
    is_unset = threads and "OMP_NUM_THREADS" not in os.environ
    environment = {"OMP_NUM_THREADS": str(threads)} if is_unset else {}
    with store.create_scratch_directory() as exchange_directory, app.env_override(environment):
        cwd = "." if plan.app.first_config.hydra.job.chdir else os.getcwd()
        timeout_minutes = plan.app.launcher.get("timeout_min")
        task = _Task(store, loader, exchange_directory, threads, timeout_minutes, cwd)
        with store.translate_write_errors():
            for number, job in enumerate(jobs):
                (exchange_directory / str(number)).write_bytes(pickle.dumps(job))
        try:
            with progress.bar("Jobs", lambda: (len(task.list_finished_jobs()), len(jobs))):
                for start in range(0, len(jobs), batch_size):
                    _launch_with_retry(plan, task, range(len(jobs))[start : start + batch_size])
        finally:
            for number, job_file in task.list_finished_jobs().items():
                vars(jobs[number]).update(vars(pickle.loads(job_file.read_bytes())))


def _allocate_cores(plan: Plan) -> tuple[int, int | None]:
    """Return the batch size and the threads per job that divide the cores among concurrent jobs."""
    launcher, kind, job_count = plan.app.launcher, plan.app.launcher_kind, len(plan.valid_jobs)
    batch_size = min(job_count, plan.app.first_config.hydra.sweeper.max_batch_size or job_count)
    if kind not in ("JoblibLauncher", "LocalLauncher"):
        return batch_size, (launcher.cpus_per_task or 1) if kind == "SlurmLauncher" else None
    import joblib

    cores, requested_workers = joblib.cpu_count(), launcher.get("n_jobs", -1)
    workers = max(1, cores // (plan.output.threads or 1))
    workers = workers if requested_workers == -1 else joblib.effective_n_jobs(requested_workers)
    if kind == "JoblibLauncher":
        launcher.n_jobs = workers
    else:  # submitit's local mode runs a whole batch concurrently
        batch_size = min(batch_size, workers)
    return batch_size, max(1, cores // min(workers, batch_size))


def _launch_with_retry(plan: Plan, task: _Task, numbers: range) -> None:
    """Launch the jobs `numbers`. If a worker crashes, bisect the unfinished jobs and retry."""
    log_directory = plan.app.launcher.get("submitit_folder")
    is_slurm = plan.app.launcher_kind == "SlurmLauncher"
    submission_pattern = f"{glob.escape(str(log_directory)).replace('%j', '*')}/*_submitted.pkl"
    earlier_submissions, reason = glob.glob(submission_pattern), "the worker wrote no result"
    try:
        plan.app.launch_jobs([plan.valid_jobs[n].overrides for n in numbers], numbers[0], task)
    except Exception as error:
        reason = format_error(error).partition("\n")[0][:200].rstrip(":. ")
        reason += f"; the logs are in {log_directory.removesuffix('%j')}" if log_directory else ""
        submissions = set(glob.glob(submission_pattern)) - set(earlier_submissions)
        for file in map(Path, submissions if is_slurm else ()):
            import submitit

            submitit.SlurmJob(file.parent, file.name.removesuffix("_submitted.pkl")).wait()
    finished = task.list_finished_jobs()
    for number in set(numbers) - set(finished):
        plan.valid_jobs[number].message = f"the job did not finish: {reason}"
    halves = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    for half in halves if numbers[1:] and not is_slurm else ():
        for done, (first, *rest) in itertools.groupby(half, finished.__contains__):
            if not done:
                _launch_with_retry(plan, task, range(first, first + 1 + len(rest)))
