"""Executes one job: loads the data, creates the order and runs each check, or reuses a result."""

import functools
import logging.handlers
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner import app, identity, progress
from runner.description import describe_population
from runner.errors import RunError
from runner.plugins import BUILT_IN, FunctionLoader, get_parameters
from runner.population import Population
from runner.results import Store, Tables
from runner.settings import Settings
from runner.text import format_count, format_list

_LISTED_NAMES = 8


@dataclass
class Job:
    overrides: list[str]
    labels: dict[str, Any]  # dataset, order, seed and the swept keys
    config: dict[str, Any] = field(default_factory=dict)  # empty if composition failed
    message: str = "the sweep stopped before this job finished"  # the error; empty on success
    key: str = ""  # hash of the config, the data and the code
    reused: bool = False
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # the population's status and description
    tables: dict[str, Tables] = field(default_factory=dict)  # by check name

    @property
    def all_tables(self) -> Tables:
        """The tables of all checks, whose names are distinct."""
        return {name: table for tables in self.tables.values() for name, table in tables.items()}

    @property
    def has_violation(self) -> bool:
        """Whether any check reported a violation of a theorem whose conditions hold."""
        tables = (table for table in self.all_tables.values() if "verdict" in table)
        return any(((t["verdict"] == "violated") & t.get("covered", True)).any() for t in tables)

    def compute_results(self, store: Store, loader: FunctionLoader, threads: int | None) -> None:
        """Compute and store the results. After an exception, completed checks stay in `tables`."""
        config = self.config
        keys = vars(Settings()).keys() & config.keys() - {"kernel"}
        settings = Settings(**{key: config[key] for key in keys})
        settings.threads = settings.threads or threads
        settings.covered = config["order"].get("covered", False)
        make_order = loader.bind_function("order", config["order"])
        checks = {
            name: loader.bind_function(f"check.{name}", c) for name, c in config["check"].items()
        }
        data = self._load_data(loader.bind_function("dataset", config["dataset"]))
        if config["multiclass"] == "auto":
            config["multiclass"] = settings.multiclass = getattr(data, "multiclass", False)
        population = Population(data, settings)
        settings.kernel = loader.bind_function("kernel", config["kernel"])(population)
        if settings.normalize is True:
            population = population.with_normalization()
            settings = population.settings
        options = config["order"], config["kernel"], *config["check"].values()
        code = [identity.hash_code(option["_target_"]) for option in options]
        digests = [population.compute_digest(), _hash_extras(data), *self.notes]
        self.key = identity.compute_job_key(config, digests, code)
        self.reused = store.contains_job(self.key)
        if not self.reused:
            order = _create_order(make_order, population)
            settings.traits = _get_order_traits(order, config["order"])
            for name, option in config["check"].items():
                if "_validate_" in option:  # fail before any check has run
                    validate = loader.load_function(f"check.{name}", option, "_validate_")
                    validate(population, order, settings)
            for name, check in checks.items():
                self.tables[name] = self._validate_outputs(name, check(population, order, settings))
            status, sentences = describe_population(population, self.notes)
            overview = _describe_columns(population)
            facts = {"status": status, "sentences": sentences, "overview": overview}
            store.save_job(self.key, facts, self.tables)
        # Round trip, so that fresh and reused results are identical.
        self.facts, self.tables = store.load_job(self.key)
        self.message = ""

    def _load_data(self, load: functools.partial[Any]) -> Any:
        """Call the data set. Only one whose default is `multiclass="auto"` receives that value."""
        multiclass, parameter = self.config["multiclass"], get_parameters(load).get("multiclass")
        if parameter and (multiclass is True or parameter.default == "auto"):
            load = functools.partial(load, multiclass=multiclass)
        try:
            with _capture_notes(self.notes), progress.bar("Loading the data"):
                return load(self.config["seed"])
        except ValueError as error:
            if hasattr(error, "other_arguments"):  # a file's questions, with a command to paste
                is_known = re.compile(r"[+~]*(dataset|multiclass)[.=]").match
                error.other_arguments = [line for line in self.overrides if not is_known(line)]
            raise

    def _validate_outputs(self, check: str, outputs: Any) -> Tables:
        """Return a check's tables. A pickle becomes a private table, so it is cached with them."""
        if not isinstance(outputs, dict):
            raise RunError(f"the check {check} must return {{table name: DataFrame}}")
        used_names = {"jobs", *map(str.lower, self.all_tables)}
        tables = {}
        for name, table in outputs.items():
            if isinstance(table, bytes) and re.fullmatch(r"\w[\w-]*\.pickle", str(name)):
                name, table = f"_{name}", pd.DataFrame({"content": [table]})
            elif not isinstance(table, pd.DataFrame):
                raise RunError(f"the check {check} must return {{table name: DataFrame}}")
            elif not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
                raise RunError(f"the check {check}: table name {name!r} is not a plain word")
            if name.lower() in used_names:
                raise RunError(f"name clash: the check {check} returns a second table {name!r}")
            used_names.add(name.lower())
            # A named index holds data and becomes a column; an unnamed index is dropped.
            tables[name] = table.reset_index(drop=not any(table.index.names)).rename(columns=str)
        return tables


def _hash_extras(data: Any) -> str:
    """Hash the inputs that a `Population` does not hold: label values and the rows to predict."""
    import joblib

    labels = pd.unique(np.ravel(data[1])).tolist()
    prediction = getattr(data, "prediction", None)
    rows = prediction and (prediction.X, prediction.rows, prediction.lines)
    names = [getattr(data, key, None) for key in ("label", "class_labels")]
    return str(joblib.hash((labels, names, rows), "sha1", coerce_mmap=True))


def _describe_columns(population: Population) -> list[str]:
    """Return sentences on the label and features that were used, and on the reader's decisions."""
    data = population.data
    class_count = len(population.classes) if population.settings.multiclass else 2
    classes = population.classes or ()
    sources = getattr(data, "sources", population.columns or ())
    names = [*dict.fromkeys(name for name in sources if isinstance(name, str))]
    label = "The label"
    if name := getattr(data, "label", ""):
        label += f", column {name}," if name.isdecimal() else f", {name},"
    if not classes and not names:
        return []
    class_list = f" ({format_list(classes, _LISTED_NAMES)})" if classes else ""
    columns = f", from {format_list(names, _LISTED_NAMES)}" if names else ""
    return [
        f"{label} has {class_count:,} classes{class_list}. There are "
        f"{format_count(population.n, 'row')} and "
        f"{format_count(population.width, 'feature')}{columns}.",
        *getattr(data, "decisions", ()),
    ]


def _create_order(factory: functools.partial[Any], population: Population) -> Any:
    """Return `factory(population)`, or `factory` itself if its argument must be a `State`."""
    try:
        return factory(population)
    except AttributeError as error:
        if error.obj is population and error.name in fastptron.State.__dataclass_fields__:
            return factory
        raise


def _get_order_traits(order: Any, option: dict[str, Any]) -> frozenset[str]:
    """Return the declared traits, or the known traits of a built-in order or a permutation."""
    if isinstance(order, str) and order in fastptron.ORDERS:
        option = app.read_yaml_documents(BUILT_IN / f"order/{order}.yaml")[0]
    elif not callable(order) and not isinstance(order, fastptron.Greedy):
        return frozenset(["passes", "fixed", *option.get("traits", [])])
    return frozenset(option.get("traits", []))


@contextmanager
def _capture_notes(notes: list[str]) -> Iterator[None]:
    """Append to `notes` the messages logged under the logger "runner" inside the block."""
    logger, handler = logging.getLogger("runner"), logging.handlers.BufferingHandler(10**9)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        notes += [record.getMessage() for record in handler.buffer]
