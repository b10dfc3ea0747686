"""Executes a command: plans the jobs, runs them, and publishes the tables and the report."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner import app, command, identity, launch, progress, tables
from runner.config import Plan
from runner.errors import RunError
from runner.job import Job
from runner.plugins import BUILT_IN, Catalog, FunctionLoader
from runner.report import Section, summary, terminal
from runner.results import Store, Tables, read_manifest_entries
from runner.text import escape_controls


def execute_request(
    request: Namespace, loader: FunctionLoader, inline_options: Any
) -> tuple[list[Job], Tables]:
    """Return the jobs and tables of `request`. Both are empty for flags such as --help."""
    directories = [*map(Path.resolve, (request.config_path or BUILT_IN, *request.config_dir))]
    if missing := [directory for directory in directories if not directory.is_dir()]:
        raise RunError(f"{missing[0]} is not a directory")
    loader.directories.extend([*directories, Path.cwd()])
    with (
        app.isolate_hydra_state(),
        identity.extend_import_path(loader.directories, loader.command_id, unload_on_exit=True),
    ):
        catalog = Catalog(directories[0], directories[1:])
        if request.help:
            print(command.format_help(catalog, request.overrides))
        if request.version:
            print(*map(" ".join, identity.get_versions().items()), sep="\n")
        is_query = request.help or request.version
        with progress.enable_bars():
            plan = None if is_query else Plan(request, catalog, inline_options)
        _print_notes(*(f"warning: {problem}" for problem in catalog.conflicts.values()))
        if plan is None:
            return [], {}
        job = plan.app.name, plan.valid_jobs[0].overrides + plan.app.hydra_overrides
        if request.info:
            plan.app.hydra.show_info(request.info, *job)
        elif request.cfg == "job" and not request.package:
            print(app.dump_configs([job.config for job in plan.valid_jobs]))
        elif request.cfg:
            plan.app.hydra.show_cfg(*job, request.cfg, request.package, request.resolve)
        else:
            return plan.jobs, _run_plan(plan, loader)
        return [], {}


def _run_plan(plan: Plan, loader: FunctionLoader) -> Tables:
    inputs = filter(os.path.isfile, map(os.path.expanduser, plan.inputs))
    store, job = Store(plan.out, tuple(inputs)), plan.jobs[0]
    created = [directory for directory in (store.directory, store.out) if not directory.exists()]
    if plan.app.sweep:
        launch.validate_log_directory(plan)
    store.remove_stale_scratch()
    store.check_writable()
    with plan.app.invoke_callbacks():
        try:
            with progress.enable_bars():
                if plan.app.sweep:
                    launch.run_sweep(plan, store, loader)
                else:
                    plan.app.run_job(
                        job.overrides, 0, lambda _: job.compute_results(store, loader, None)
                    )
                sections = summary.build_sections(plan, loader)
                merged = _publish_results(plan, store, sections if plan.output.report else [])
        except BaseException as error:
            with contextlib.suppress(Exception):  # do not mask the original exception
                if not _get_job_keys(plan) <= read_manifest_entries(store.out, "jobs"):
                    _publish_results(plan, store, [])
                for directory in created:
                    directory.rmdir()  # fails unless the directory is empty
            if _get_job_keys(plan) and isinstance(error, KeyboardInterrupt):
                hint = " Run again with that out to resume." if plan.app.sweep else ""
                raise KeyboardInterrupt(f"What finished is in {store.out}.{hint}") from None
            raise
    if plan.output.summary:
        terminal.print_sections(sections)
        outputs = "Tables and report.html" if plan.output.report else "Tables"
        print(escape_controls(f"{outputs} are in {store.out}"))
    return merged


def _publish_results(plan: Plan, store: Store, sections: list[Section]) -> Tables:
    merged = tables.merge_tables(plan.jobs, plan.app.sweep)
    config = app.dump_configs([job.config for job in plan.valid_jobs])

    def generate_files() -> Iterator[tuple[str, bytes]]:
        yield from tables.serialize_tables(merged)
        yield from tables.collect_pickles(plan.jobs, plan.app.sweep)
        yield "config.yaml", config.encode()
        if sections:
            from runner.report import page  # deferred: matplotlib is slow to import

            yield from page.render_files(
                sections, plan.output.figures, list(merged), config, store.get_output_name
            )

    with progress.bar("Writing"):
        notes = store.publish_files(_get_job_keys(plan), generate_files())
    _print_notes(*notes)
    return merged


def _get_job_keys(plan: Plan) -> set[str]:
    return {job.key for job in plan.jobs if job.tables}


def _print_notes(*lines: str) -> None:
    for line in lines:
        print(escape_controls(line), file=sys.stderr)
