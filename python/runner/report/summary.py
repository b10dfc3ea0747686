"""Builds the summary of a run or a sweep: the data, then the sections of each check."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from runner.config import Plan
from runner.errors import RunError
from runner.job import Job
from runner.plugins import FunctionLoader
from runner.report import MAX_ROWS, Result, Section, assign_colors, format_number, over_seeds
from runner.text import format_count

VERDICT_STYLES = {  # in order of decreasing severity
    "violated": "bad",
    **dict.fromkeys(("unfinished", "undecided", "inconclusive", "inseparable"), "open"),
    **dict.fromkeys(("holds", "confirmed", "separable", "guaranteed", "overlap"), "good"),
    **dict.fromkeys(("complete", "quasi-complete"), "open"),
    "vacuous": "muted",
}
_SEPARABILITY = {
    "separable": "The data is separable: some {} gets every row right (proved).",
    "inseparable": "The data is not separable: no {} gets every row right (proved).",
    "undecided": "Whether any {} gets every row right could not be decided.",
}


def build_sections(plan: Plan, loader: FunctionLoader) -> list[Section]:
    """Return the sections of the summary. The first is the heading."""
    jobs, first = plan.jobs, plan.jobs[0]
    done, failed = [job for job in jobs if not job.message], [job for job in jobs if job.message]
    varied = [key for key in first.labels if any(j.labels[key] != first.labels[key] for j in jobs)]
    sections = [_build_heading(plan, varied)]
    if not plan.app.sweep:
        sections.append(_build_data_section(first))
    elif notes := [*dict.fromkeys(note for job in jobs for note in _get_job_notes(job, varied))]:
        sections.append(Section("Data", notes[:MAX_ROWS]))

    palette = assign_colors(job.labels["order"] for job in done)
    for check, option in {c: o for job in done for c, o in job.config["check"].items()}.items():
        results = [
            Result(
                tables=job.tables[check],
                labels={**job.labels},
                varied={key: job.labels[key] for key in varied},
                config=job.config,
                color=palette[job.labels["order"]],
                status=job.facts["status"],
            )
            for job in done
            if check in job.tables
        ]
        sections += _build_check_sections(check, option, loader, results)
    if in_short := [sentence for section in sections for sentence in section.in_short]:
        sections.insert(1, Section("In short", in_short))
    if failed:
        rows = [
            {key: job.labels[key] for key in varied} | {"reason": job.message} for job in failed
        ]
        sections.append(Section("Failed jobs", table=pd.DataFrame(rows)))
    return [_format_section(section) for section in sections]


def _build_heading(plan: Plan, varied: list[str]) -> Section:
    """Return the first section, titled by the name of the data file if all jobs read one."""
    jobs, labels = plan.jobs, plan.jobs[0].labels
    title = "  ".join(f"{key}={value}" for key, value in labels.items() if key not in varied)
    sentences = [plan.output.claim] if plan.output.claim else []
    reused, failed = sum(job.reused for job in jobs), sum(bool(job.message) for job in jobs)
    if plan.app.sweep:
        title = f"Sweep of {format_count(len(jobs), 'job')}  {title}"
        sentences.append(f"{len(jobs) - failed:,} done ({reused:,} reused), {failed:,} failed.")
    elif reused:
        sentences.append("This result was already in the output directory, and was reused.")
    path, *other_paths = {str(job.config["dataset"].get("path") or "") for job in plan.valid_jobs}
    if path and not other_paths:
        return Section(Path(path).name, sentences, after=[title])
    return Section(title, sentences)


def _build_data_section(job: Job) -> Section:
    status, in_short = job.facts["status"], [*job.facts["overview"]]
    if status:
        kernel = job.config["kernel"]["name"]
        model = (
            "linear classifier" if kernel == "linear" else f"classifier with the {kernel} kernel"
        )
        in_short.append(_SEPARABILITY[status].format(model))
    return Section("Data", job.facts["sentences"], verdict=status, in_short=in_short)


def get_verdict_style(verdict: str) -> str:
    """Return the CSS class of the most severe verdict named in `verdict`."""
    words = verdict.replace(",", "").split()
    return next((style for word, style in VERDICT_STYLES.items() if word in words), "")


def get_column_styles(table: pd.DataFrame) -> list[str]:
    """Return the CSS class of each column of a table of strings."""
    numeric = ((name, all(re.match(r"-?\d|$", c) for c in cells)) for name, cells in table.items())
    return [
        "verdict" if name == "verdict" else "number" * is_numeric for name, is_numeric in numeric
    ]


def _build_check_sections(
    check: str, option: Any, loader: FunctionLoader, results: list[Result]
) -> Any:
    hook = partial(loader.load_function, f"check.{check}", option)
    sections = [*(hook("_summary_") if "_summary_" in option else _build_default_sections)(results)]
    if not all(isinstance(section, Section) for section in sections):
        raise RunError(f"check.{check}._summary_ must give a list of runner.report.Section")
    if "_figures_" in option and (sections or any(result.tables for result in results)):
        sections = sections or [Section(check)]
        sections[0].figures = lambda: hook("_figures_")(results)
    return sections


def _format_section(section: Section) -> Section:
    if (table := section.table) is not None:
        if len(table) > MAX_ROWS:
            section.after.insert(0, f"{MAX_ROWS} of {len(table):,} rows; the files have them all.")
            if "verdict" in table:  # sort violations first, so that truncation keeps them
                not_violated = ~table["verdict"].astype(str).str.contains("violated").to_numpy(bool)
                table = table.iloc[not_violated.argsort(kind="stable")]
        section.table = (
            table.head(MAX_ROWS).astype(object).map(format_number).rename(columns=format_number)
        )
    return section


def _get_job_notes(job: Job, varied: list[str]) -> list[str]:
    source = ", ".join(str(job.labels[key]) for key in varied if key.startswith("dataset"))
    return [f"{source}: {note}" if source else note for note in job.notes]


def _build_default_sections(results: list[Result]) -> Iterable[Section]:
    """Yield the sections of a check without `_summary_`: its tables, aggregated if possible."""
    for name in dict.fromkeys(
        name for result in results for name in result.tables if name[0] != "_"
    ):
        matching = [result for result in results if name in result.tables]
        table = pd.concat(result.tables[name].assign(**result.varied) for result in matching)
        columns = [column for column in table.columns if column not in matching[0].varied]
        if all(len(result.tables[name]) < 2 for result in matching):
            yield over_seeds(name, matching, name, columns)
        else:
            yield Section(name, table=table[[*matching[0].varied, *columns]])
