"""Merges the tables of all jobs and serializes them."""

from collections.abc import Iterator, Sequence

import pandas as pd

from runner.identity import FORMAT_VERSION
from runner.job import Job
from runner.text import escape_csv_cell


def merge_tables(jobs: Sequence[Job], is_sweep: bool) -> dict[str, pd.DataFrame]:
    """Return one table per name, with the job's labels first and `format_version` last."""
    parts_by_name: dict[str, list[pd.DataFrame]] = {}
    for job in jobs:
        labels = job.labels
        tables = {name: table for name, table in job.all_tables.items() if name[0] != "_"}
        if is_sweep:
            status = "failed" if job.message else "done"
            tables["jobs"] = pd.DataFrame({"status": [status], "message": [job.message]})
        for name, table in tables.items():
            # A table's own column, such as `trials`, takes precedence over a label of that name.
            table = table.assign(**{key: labels[key] for key in labels if key not in table})
            parts_by_name.setdefault(name, []).append(table[[*labels, *table.columns.drop(labels)]])
    return {name: _concatenate_tables(parts) for name, parts in parts_by_name.items()}


def serialize_tables(tables: dict[str, pd.DataFrame]) -> Iterator[tuple[str, bytes]]:
    """Yield each table as Parquet, with text unchanged, and as CSV, with text escaped."""
    for name, table in tables.items():
        yield f"{name}.parquet", table.to_parquet(index=False)
        escaped = table.rename(columns=escape_csv_cell)
        for column in escaped.select_dtypes(exclude=["number", "bool"]):
            cells = escaped[column]
            if cells.dtype != object:  # escape each distinct value once
                cells = cells.astype("category")
            escaped[column] = cells.map(escape_csv_cell)
        yield f"{name}.csv", escaped.to_csv(index=False).encode()


def collect_pickles(jobs: Sequence[Job], is_sweep: bool) -> Iterator[tuple[str, bytes]]:
    """Yield the checks' pickles. In a sweep, each name gets its job's row in the table `jobs`."""
    for number, job in enumerate(jobs):
        for name, table in job.all_tables.items():
            if name.endswith(".pickle"):
                stem = name[1:].removesuffix(".pickle") + f"-{number}" * is_sweep
                yield f"{stem}.pickle", table.content[0]


def _concatenate_tables(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    table = table.infer_objects()
    for column in table.columns[table.dtypes == "object"]:
        # Parquet requires one type per column, so mixed types are converted to str.
        if table[column].dropna().map(type).nunique() > 1:
            table[column] = table[column].map(str, na_action="ignore")
    return table.assign(format_version=FORMAT_VERSION)
