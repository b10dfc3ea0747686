"""The only module that imports Hydra: config composition, job execution and launchers.

Hydra's sweeper stops at the first failed job, so this module uses it only to expand a sweep
into a list of jobs, and passes that list to the launcher directly.
"""

import functools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as Override
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.core.utils import env_override as env_override
from hydra.core.utils import run_job
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import MISSING, DictConfig, OmegaConf, read_write
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from runner.errors import RunError
from runner.plugins import GROUPS, Catalog, format_unknown_name
from runner.settings import Schema
from runner.text import escape_interpolations, quote_literal

_STATE_LOCK = threading.RLock()  # serializes access to Hydra's global state
_CONFIG_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError)


@contextmanager
def isolate_hydra_state() -> Iterator[None]:
    """Give Hydra fresh global state, and restore the calling application's state on exit."""
    with _STATE_LOCK:
        Plugins.instance()  # registers the launchers
        saved_instances, hydra_groups = Singleton._instances, ConfigStore.instance().repo["hydra"]
        Singleton._instances = {kind: saved_instances[kind] for kind in (Plugins, SourcesRegistry)}
        try:
            ConfigStore.instance().repo["hydra"] = hydra_groups
            version.setbase("1.3")
            yield
        finally:
            Singleton._instances = saved_instances


def read_yaml_documents(file: Path) -> list[Any]:
    """Return the documents of a YAML file, each parsed by OmegaConf."""
    texts = re.split(r"^---$", file.read_text("utf-8"), flags=re.MULTILINE)
    try:
        documents = [OmegaConf.to_container(OmegaConf.create(text)) for text in texts]
    except _CONFIG_ERRORS as error:
        raise RunError(f"invalid YAML in {file}: {' '.join(str(error).split())}") from error
    return [document for document in documents if document] or [{}]


def dump_configs(configs: list[dict[str, Any]]) -> str:
    """Serialize resolved configs as YAML documents, with interpolation syntax escaped."""
    return "---\n".join(OmegaConf.to_yaml(escape_interpolations(config)) for config in configs)


def register_config(
    name: str, node: Any, group: str | None = None, package: str | None = None
) -> None:
    """Register an in-memory config in Hydra's config store."""
    ConfigStore.instance().store(name, node, group, package)


def parse_overrides(lines: list[str], app: App | None = None) -> list[Override]:
    """Parse override strings. A glob sweep requires `app`, which lists the available options."""
    parser = OverridesParser.create(app.hydra.config_loader if app else None)
    try:
        return parser.parse_overrides(lines)
    except HydraException as error:
        override = getattr(error, "override", "")
        raise RunError(f"cannot read {override!r}: {str(error).splitlines()[0]}") from error


def expand_sweep(overrides: list[Override]) -> list[list[str]]:
    return BasicSweeper.split_arguments(overrides, None)[0]


def get_job_number() -> int:
    return HydraConfig.get().job.num


class App:
    """The Hydra instance of one command. In its methods, `lines` are a job's override strings."""

    def __init__(
        self, catalog: Catalog, name: str, checks: dict[str, Any], has_arrays: bool
    ) -> None:
        # Each check's YAML is mounted under `check`, so that check.NAME.KEY=value overrides it.
        files = catalog.files["check"]
        check_options = {check: read_yaml_documents(files[check][0])[0] for check in files}
        register_config("runner_schema", Schema(checks=MISSING, check=check_options | checks))
        path = create_config_search_path(None)
        for directory in catalog.directories:
            path.prepend("runner", f"file://{directory}", anchor="schema")
        self.hydra = Hydra.create_main_hydra2("fastptron", path)
        self.catalog, self.name, self.sweep = catalog, name, False
        self._has_arrays = has_arrays  # whether `runner.run` was given X and y
        self.compose = functools.lru_cache(1)(self._compose_config)
        # Cached between planning and execution.
        self._get_job_config = functools.lru_cache(1024)(self._compose_job_config)
        # The first job's config; its `hydra` node applies to all jobs.
        self.first_config = DictConfig({})
        self.hydra_overrides: list[str] = []  # the `hydra.*` overrides, common to all jobs
        self._job_return: Any = None

    def resolve_config(self, lines: list[str], number: int) -> tuple[dict[str, Any], Path]:
        """Return a job's resolved config, with only the selected checks, and its output path."""
        with self._translate_errors(lines):
            composed, out = self._get_job_config(number, *lines)
            hydra, choices = composed.hydra, composed.hydra.runtime.choices
            for name in composed.get("checks", []):
                if name not in composed.check:
                    raise RunError(format_unknown_name("check", str(name), list(composed.check)))
            job_keys = [key for key in map(str, composed) if key != "hydra"]
            selected = OmegaConf.masked_copy(composed, job_keys)
            selected.check = {name: selected.check[name] for name in selected.get("checks", [])}
            OmegaConf.copy_cache(composed, selected)
            with env_override(hydra.job.env_set):
                config: Any = OmegaConf.to_container(selected, resolve=True, throw_on_missing=True)
        for group, name in [*choices.items(), *(("check", name) for name in config["check"])]:
            if conflict := self.catalog.conflicts.get(f"{group}={name}"):
                raise RunError(conflict)
        for group in ("dataset", "order"):
            config[group] = {"name": choices.get(group, group)} | config.get(group, {})
        defaults = {"name": choices.get("kernel", "linear"), "_target_": "runner.kernels.linear"}
        config["kernel"] = defaults | config.get("kernel", {})
        if not hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise RunError("hydra/sweeper must be basic: a job has no one number to optimise")
        if hydra.verbose and not hydra.job_logging.root:
            raise RunError("hydra.verbose needs a log to write to: add hydra/job_logging=default")
        if not self.first_config:
            self.first_config, self.launcher = composed, hydra.launcher
            self.launcher_kind = hydra.launcher._target_.rpartition(".")[2]
            OmegaConf.set_readonly(hydra.launcher, False)
            override = escape_interpolations(f"hydra.sweep.dir={quote_literal(str(out))}")
            with read_write(hydra):  # the launcher's workers recompose from these overrides
                hydra.overrides.hydra.append(override)
        return config, out

    def is_scalar(self, key: str, lines: list[str]) -> bool:
        """Return whether `key` is required or defaults to a scalar under these overrides."""
        composed = self.compose(*lines)
        try:
            default = OmegaConf.select(composed, key, throw_on_missing=True)
        except MissingMandatoryValue:
            return True
        return isinstance(default, str | int | float)

    @contextmanager
    def invoke_callbacks(self) -> Iterator[None]:
        """Invoke the start and end hooks of `hydra.callbacks` around a run or a sweep."""
        with self._translate_errors([]):
            self._context = HydraContext(self.hydra.config_loader, Callbacks(self.first_config))
        callbacks = self._context.callbacks
        arguments: dict[str, Any] = {"config": self.first_config, "config_name": self.name}
        (callbacks.on_multirun_start if self.sweep else callbacks.on_run_start)(**arguments)
        try:
            yield
        finally:
            if self.sweep:
                callbacks.on_multirun_end(**arguments)
            elif self._job_return:
                callbacks.on_run_end(**arguments, job_return=self._job_return)

    def run_job(self, lines: list[str], number: int, task: Callable[[Any], Any]) -> None:
        """Run a job in this process. Outside a sweep, re-raise the job's exception."""
        mode, subdirectory_key = ("sweep", "hydra.sweep.subdir") if self.sweep else ("run", None)
        composed = self._get_job_config(number, *lines)[0]
        self._job_return = run_job(
            task, composed, f"hydra.{mode}.dir", subdirectory_key, self._context
        )
        if not self.sweep and self._job_return.status.name == "FAILED":
            raise self._job_return._return_value

    def launch_jobs(self, jobs: list[list[str]], start: int, task: Callable[[Any], Any]) -> None:
        """Run `jobs`, numbered from `start`. BasicLauncher is bypassed to avoid recomposition."""
        if self.launcher_kind == "BasicLauncher":
            for number, lines in enumerate(jobs, start):
                self.run_job(lines, number, task)
        else:
            create_launcher = Plugins.instance().instantiate_launcher
            create_launcher(self._context, task, self.first_config).launch(jobs, start)

    def _compose_config(self, *lines: str) -> DictConfig:
        with self._translate_errors(list(lines)):
            return self.hydra.compose_config(self.name, list(lines), RunMode.RUN)

    def _compose_job_config(self, number: int, *lines: str) -> tuple[DictConfig, Path]:
        """Return a job's config, with Hydra's runtime fields set, and its output directory."""
        composed = self.compose(*lines, *self.hydra_overrides)
        self.compose.cache_clear()  # `composed` is mutated below, so it must not be shared
        OmegaConf.copy_cache(self.first_config, composed)  # ${now:...} must be equal in all jobs
        if OmegaConf.is_missing(composed, "checks"):
            is_file = OmegaConf.select(composed, "dataset._target_") == "runner.files.load"
            composed.checks = ["classifier"] * (is_file or self._has_arrays) + Schema().checks
        with read_write(hydra := composed.hydra):
            hydra.mode = RunMode.MULTIRUN if self.sweep else RunMode.RUN
            hydra.job.num, hydra.job.id = number, str(number)
            HydraConfig.instance().set_config(composed)
        with read_write(hydra):
            directory_config = hydra.sweep if self.sweep else hydra.run
            out = Path(composed.get("out") or directory_config.dir).expanduser().absolute()
            directory_config.dir = escape_interpolations(str(out))
            job_directory = out / str(directory_config.get("subdir", ""))
            hydra.runtime.output_dir = escape_interpolations(str(job_directory))
        HydraConfig.instance().set_config(composed)
        return composed, out

    @contextmanager
    def _translate_errors(self, lines: list[str]) -> Iterator[None]:
        """Convert Hydra's exceptions to a one-line RunError that names the option or key."""
        try:
            yield
        except MissingMandatoryValue as error:
            raise RunError(f"{error.full_key} must be given: add {error.full_key}=...") from error
        except yaml.YAMLError as error:
            raise RunError(f"invalid YAML: {' '.join(str(error).split())}") from error
        except _CONFIG_ERRORS as error:
            causes = (error, error.__cause__) if isinstance(error, HydraException) else (error,)
            parts = [getattr(error, "full_key", ""), *(str(e or "").strip() for e in causes)]
            text = ": ".join(part.splitlines()[0] for part in parts if part)
            group, _, name = (getattr(error, "missing_cfg_file", "") or "").rpartition("/")
            if group in GROUPS:
                text = format_unknown_name(group, name, list(self.catalog.files[group]))
            elif group == "hydra/launcher":
                text += "; joblib and submitit come with the `cluster` extra"
            elif missing := re.match(r"Could not override '([^']+)'\.\s+To append", str(error)):
                text = self._format_unknown_key(missing[1], lines)
            raise RunError(text.removeprefix("Error merging override ")) from error

    def _format_unknown_key(self, path: str, lines: list[str]) -> str:
        group, _, key = path.rpartition(".")
        group_lines = (line for line in lines if line.split("=")[0] in (*GROUPS, "hydra/launcher"))
        composed = self.compose(*group_lines)
        node = OmegaConf.select(composed, group)
        keys = [k for k in map(str, node) if k[0] != "_"] if OmegaConf.is_dict(node) else []
        name = composed.hydra.runtime.choices.get(group)
        hint = "; to read a file add dataset=file" if path == "dataset.path" else ""
        option = f"{group}={name}" if name else group
        return format_unknown_name(f"{option} key".strip(), key, keys) + hint
