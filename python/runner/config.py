"""Expands a command into jobs, each with a resolved config and the labels of its table rows."""

import dataclasses
import itertools
import math
import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner import app, progress, results, settings
from runner.command import LIST_KEYS, quote_override
from runner.errors import RunError
from runner.job import Job
from runner.plugins import GROUPS, Catalog

MAX_JOBS = 100_000
_BASE_LABELS = ("dataset", "order", "seed")
# Overriding any other key drops the `claim` of a preset or a saved config.
_CLAIM_PRESERVING_KEYS = {*settings.OUTPUT_KEYS, "experiment", "saved", "seed", "trials", "ladder"}


class Plan:
    """The jobs of a command. `inline_options` wrap the arrays and functions of `runner.run`."""

    def __init__(
        self, request: Namespace, catalog: Catalog, inline_options: dict[str, Any]
    ) -> None:
        lines = [quote_override(text, request.multirun) for text in request.overrides]
        self.inline_options, self.inputs = inline_options, set[str]()
        name, saved = self._load_primary_config(catalog.directories[0], request.config_name)
        if "order" in inline_options:
            order = {"covered": False, "traits": []} | inline_options["order"]
            app.register_config("given", order, "order")
            lines.append("order=given")
        has_arrays = "dataset" in inline_options
        self.app = app.App(catalog, name, inline_options.get("check", {}), has_arrays)
        self.app.sweep = request.multirun or "," in "".join(saved)
        overrides = app.parse_overrides(saved + lines, self.app)
        self._validate_overrides(overrides)
        self.app.hydra_overrides = [
            str(override.input_line) for override in overrides if override.is_hydra_override()
        ]
        job_overrides = [override for override in overrides if not override.is_hydra_override()]
        keys = {*inline_options, *(item.key_or_group.split(".")[0] for item in job_overrides)}
        self.keeps_claim = "claim" in keys or keys <= _CLAIM_PRESERVING_KEYS

        self.jobs, self.valid_jobs, self.out = list[Job](), list[Job](), Path()
        self._add_jobs(self._list_job_overrides(job_overrides))
        if not self.valid_jobs:
            raise RunError(self.jobs[0].message if self.jobs else "the sweep is empty")
        first = self.valid_jobs[0].config
        self.output = settings.Output(**{key: first[key] for key in settings.OUTPUT_KEYS})
        if any(job.config["claim"] != first["claim"] for job in self.valid_jobs):
            self.output.claim = None
        directory = f"hydra.{'sweep' if self.app.sweep else 'run'}.dir"
        hydra_keys = (line.partition("=")[0] for line in self.app.hydra_overrides)
        if self.output.out and directory in hydra_keys:
            raise RunError(f"out and {directory} both name the output directory; give one")

    def _load_primary_config(self, directory: Path, name: str) -> tuple[str, list[str]]:
        """Return the config's name and overrides. A saved config has one job per YAML document."""
        file = directory / f"{name.removesuffix('.yaml')}.yaml"
        if not file.is_file():
            return name, []
        is_result = file.name in results.read_manifest_entries(directory)
        self.inputs |= set() if is_result else {str(file)}
        documents = app.read_yaml_documents(file)
        if "defaults" in documents[0]:
            return name, []
        for number, document in enumerate(documents):
            labels = {"labels": {"job": number}} if documents[1:] else {}
            node = labels | document | ({"out": None} if is_result else {})
            app.register_config(f"job{number}", node, "saved", "_global_")
        app.register_config("runner_saved", {"defaults": ["runner_base", {"saved": "job0"}]})
        return "runner_saved", [f"saved={','.join(f'job{n}' for n in range(len(documents)))}"]

    def _validate_overrides(self, overrides: list[app.Override]) -> None:
        for override in overrides:
            key = override.key_or_group
            if "dataset" in self.inline_options and key.split(".")[0] == "dataset":
                raise RunError(f"{override.input_line} cannot be combined with X and y")
            if key in GROUPS and re.search(r"=\[.*,", line := str(override.input_line)):
                choices = re.sub(r"[][ ]", "", line)
                raise RunError(f"{key} takes one option, not a list: to sweep, write -m {choices}")
            if override.is_sweep_override() and (override.is_hydra_override() or key == "out"):
                raise RunError(f"{key} is the same for all jobs; it cannot be swept")
            if key.replace("/", ".").startswith(("hydra.help", "hydra.hydra_help")):
                raise RunError(f"{key} is not used: the runner writes its own --help")

    def _list_job_overrides(self, job_overrides: list[app.Override]) -> list[list[str]]:
        """Return each job's overrides. The command's values replace those of a preset's sweep."""
        job_lines = []
        swept = [override for override in job_overrides if override.is_sweep_override()]
        experiments = [item for item in job_overrides if item.key_or_group == "experiment"]
        for experiment in _expand_sweep(experiments):
            # Avoids composing a single job twice.
            lines = experiment if swept else _expand_sweep(job_overrides)[0]
            hydra = self.app.compose(*lines, *self.app.hydra_overrides).hydra
            self.app.sweep |= bool(hydra.mode and hydra.mode.name == "MULTIRUN")
            params = (self.app.sweep and hydra.sweeper.get("params")) or {}
            preset = app.parse_overrides([f"{key}={params[key]}" for key in params], self.app)
            job_lines += _expand_sweep(preset + job_overrides + app.parse_overrides(experiment))
        if swept and not self.app.sweep:
            key, _, values = str(swept[0].input_line).partition("=")
            other_lines = _expand_sweep([item for item in job_overrides if item is not swept[0]])[0]
            is_list = key in LIST_KEYS or ("." in key and not self.app.is_scalar(key, other_lines))
            list_hint = f", or write {key}=[{values}]" if is_list else ""
            raise RunError(f"{key} has several values: add -m to sweep{list_hint}")
        return job_lines

    def _add_jobs(self, job_lines: list[list[str]]) -> None:
        override_values = [_parse_override_values(lines) for lines in job_lines]
        keys = dict.fromkeys(key for values in override_values for key in values if key != "saved")
        varied = [
            key for key in keys if len({repr(values.get(key)) for values in override_values}) > 1
        ]
        with progress.bar("Composing jobs") as advance:
            for lines, values in zip(job_lines, override_values, strict=True):
                job = Job(lines, {key: values.get(key) for key in (*_BASE_LABELS, *varied)})
                self.jobs.append(job)
                try:
                    job.config, out = self._resolve_config(lines)
                except RunError as error:
                    job.message = str(error)
                    continue
                if self.valid_jobs and out != self.out:
                    raise RunError("out, or hydra.sweep.dir, must be the same for all jobs")
                self.out = out
                self.valid_jobs.append(job)
                _assign_labels(job)
                advance(len(self.jobs), len(job_lines))
        for key in dict.fromkeys(key for job in self.valid_jobs for key in job.labels):
            # A job that failed to compose inherits the labels common to all valid jobs.
            label_values = [job.labels.get(key) for job in self.valid_jobs]
            is_common = key not in varied and len(set(map(repr, label_values))) == 1
            for job in self.jobs:
                if job.labels.get(key) is None:
                    job.labels[key] = label_values[0] if is_common else None
        for job in self.jobs:
            options = [job.config.get(group) for group in GROUPS]
            self.inputs |= set(_iterate_strings([job.labels, *options]))

    def _resolve_config(self, lines: list[str]) -> tuple[dict[str, Any], Path]:
        config, out = self.app.resolve_config(lines, len(self.valid_jobs))
        config = dataclasses.asdict(settings.Schema()) | config
        config["dataset"] = self.inline_options.get("dataset", config["dataset"])
        config["claim"] = config["claim"] if self.keeps_claim else None
        settings.validate_config(config)
        return config, out


def _expand_sweep(overrides: list[app.Override]) -> list[list[str]]:
    """Return the Cartesian product of the swept values, as lists of override strings."""
    last_by_key = {override.key_or_group: override for override in overrides}
    swept = [override for override in last_by_key.values() if override.is_sweep_override()]
    if continuous := [override for override in swept if not override.is_discrete_sweep()]:
        raise RunError(f"{continuous[0].input_line}: a sweep needs a list of values or a range")
    counts = (len([*itertools.islice(item.sweep_iterator(), MAX_JOBS + 1)]) for item in swept)
    if math.prod(counts) > MAX_JOBS:
        raise RunError(f"a sweep may have at most {MAX_JOBS:,} jobs")
    return app.expand_sweep(overrides)


def _parse_override_values(lines: list[str]) -> dict[str, Any]:
    """Return each override's value by key. A list or a dict stays text."""
    values = {}
    for override in app.parse_overrides(lines):
        value = override.value()
        is_nested = isinstance(value, list | dict)
        values[override.key_or_group] = override.get_value_element_as_str() if is_nested else value
    return values


def _assign_labels(job: Job) -> None:
    """Set `job.labels` from the resolved config, falling back to the override values."""
    job.labels = job.labels | job.config["labels"] | job.labels
    for key in job.labels:
        value: Any = job.config
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if key in ("dataset", "order", "kernel"):
            job.labels[key] = str(value["name"])
        elif isinstance(value, str | int | float):
            job.labels[key] = value
    job.config["labels"] = {
        key: value for key, value in job.labels.items() if key not in _BASE_LABELS
    }


def _iterate_strings(node: Any) -> Iterator[str]:
    """Yield every string in nested dicts and lists; each is a potential input path."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _iterate_strings(item)
