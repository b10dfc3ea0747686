"""The config schema: each top-level key with its type, default and help text."""

# ruff: noqa: RUF009 (`_define_key` returns a dataclass field)

import copy
import math
from dataclasses import dataclass, field, fields
from typing import Any

from runner.errors import RunError

FIGURE_FORMATS = ("svg", "png", "pdf")
MAX_TRIALS = 10_000_000
LIFTS = {"slack": "0", "multiclass": "false", "kernel": "linear"}  # key: value that disables it
TRAITS = ("passes", "fixed", "random", "needs_separator")
_DEFAULT_CHECKS = ("novikoff", "steps", "out_of_sample", "soft", "guarantee", "class_pairs")


def _define_key(default: Any, help_text: str) -> Any:
    return field(default_factory=lambda: copy.copy(default), metadata={"help": help_text})


@dataclass
class _ComputationKeys:
    """The keys that affect the result tables."""

    checks: list[str] = _define_key([*_DEFAULT_CHECKS], "Which checks run.")
    sizes: list[int] | None = _define_key(None, "Sample sizes K; by default a log-spaced grid.")
    trials: int | None = _define_key(
        None, "Samples per size; by default about 500, or fewer if they are expensive."
    )
    seed: int = _define_key(0, "Seeds the data set, the order and the samples.")
    bias: bool = _define_key(True, "Learn an intercept. A data set may have its own default.")
    threshold: float = _define_key(0.0, "Update when y·score is at most this.")
    slack: Any = _define_key(
        0, "λ, or auto: each update adds it to that row's score, so any data converges."
    )
    multiclass: Any = _define_key(
        "auto", "Take all the classes, under one joint rule; auto: if a file has over two."
    )
    normalize: Any = _define_key(
        "auto", "Scale columns and rows: true, false, or auto for soft, guarantee and classifier."
    )
    max_passes: int | None = _define_key(None, "Stop each run after this many passes.")
    max_mistakes: int | None = _define_key(None, "Stop each run after this many mistakes.")
    ladder: bool = _define_key(False, "Also check each inequality between the error and its bound.")
    exact: bool = _define_key(False, "Enumerate every sample instead of drawing some.")


@dataclass
class Output:
    """The keys that change no result, so a run may be resumed under other values."""

    threads: int | None = _define_key(
        None, "Threads per job; by default the cores divided among the jobs."
    )
    out: str | None = _define_key(None, "The output directory; by default a new dated one.")
    report: bool = _define_key(True, "Write report.html and its figures.")
    figures: list[str] = _define_key(["svg", "png"], "File formats of the figures: svg, png, pdf.")
    summary: bool = _define_key(True, "Print the summary.")
    claim: str | None = _define_key(None, "A sentence to head the summary and the report.")
    labels: dict[str, Any] = _define_key({}, "More columns for every row, as in +labels.batch=a.")


OUTPUT_KEYS = [key.name for key in fields(Output)]


@dataclass
class Schema(Output, _ComputationKeys):
    """The schema against which Hydra validates a command."""

    dataset: dict[str, Any] = field(default_factory=dict)
    order: dict[str, Any] = field(default_factory=dict)
    kernel: dict[str, Any] = field(default_factory=dict)
    check: dict[str, Any] = field(default_factory=dict)


@dataclass
class Settings(_ComputationKeys):
    """The settings passed to a check. `covered` and `traits` come from the order's YAML."""

    multiclass: bool = False  # `auto` is resolved when the data is loaded
    threads: int | None = None
    covered: bool = False
    traits: frozenset[str] = frozenset()
    kernel: Any = None  # a `fastptron.Polynomial`, a `fastptron.RBF` or None
    #: The union-bound fraction of δ assigned to these settings, if they were chosen from the data.
    delta_fraction: float = 1.0
    #: Whether the runner chose the kernel's gamma, which is then not in the units of X.
    automatic_gamma: bool = False
    #: The `fastptron.Normalization` applied to the rows, or None.
    normalization: Any = None

    def prefers_normalization(self) -> bool:
        """Whether the checks that normalize by default should do so."""
        if self.normalize == "auto":
            return not self.kernel or self.automatic_gamma
        return bool(self.normalize)

    def geometry(self) -> dict[str, Any]:
        """The keyword arguments of `fastptron.margin`, which define the vectors z."""
        options = {"bias": self.bias, "threads": self.threads} | self.get_active_lifts()
        return options | ({"normalize": self.normalization} if self.normalization else {})

    def get_active_lifts(self) -> dict[str, Any]:
        """The values of `slack`, `multiclass` and `kernel`, omitting those that are disabled."""
        return {key: value for key in LIFTS if (value := getattr(self, key))}

    def refuse(self, subject: str, *lifts: str) -> None:
        """Raise `RunError` naming `subject` if any of the keys in `lifts` is enabled."""
        if active := [key for key in lifts if key in self.get_active_lifts()]:
            overrides = " ".join(f"{key}={LIFTS[key]}" for key in active)
            raise RunError(
                f"{subject} cannot be combined with {' and '.join(active)}; set {overrides}"
            )

    def training(self) -> dict[str, Any]:
        """The keyword arguments that `fastptron.train` and `fastptron.holdout` share."""
        keys = ("seed", "threshold", "max_passes", "max_mistakes")
        return self.geometry() | {key: getattr(self, key) for key in keys}


def validate_confidence(check: str, confidence: float) -> None:
    if not 0 < confidence < 1:
        raise RunError(f"check.{check}.confidence must be between 0 and 1, not {confidence}")


def validate_config(config: dict[str, Any]) -> None:
    """Raise `RunError` for a value that has the correct type but is out of range."""
    for key in ("trials", "max_passes", "max_mistakes", "threads"):
        if config[key] is not None and config[key] < 1:
            raise RunError(f"{key} must be at least 1, not {config[key]}")
    if (config["trials"] or 0) > MAX_TRIALS:
        raise RunError(f"trials must be at most {MAX_TRIALS:,}")
    if not 0 <= config["seed"] < 2**63:
        raise RunError(f"seed must be between 0 and 2^63 - 1, not {config['seed']}")
    if not 0 <= config["threshold"] < math.inf:
        raise RunError(f"threshold must be finite and at least 0, not {config['threshold']}")
    slack = config["slack"]
    if slack != "auto" and not (type(slack) in (int, float) and 0 <= slack < math.inf):
        raise RunError(f"slack must be auto, or a finite number from 0 up, not {slack!r}")
    if not isinstance(config["multiclass"], bool) and config["multiclass"] != "auto":
        raise RunError(f"multiclass must be auto, true or false, not {config['multiclass']!r}")
    if config["normalize"] != "auto" and not isinstance(config["normalize"], bool):
        raise RunError(f"normalize must be auto, true or false, not {config['normalize']!r}")
    sizes = config["sizes"]
    if sizes is not None and not (sizes and all(isinstance(k, int) and k > 0 for k in sizes)):
        raise RunError(f"sizes must list positive integers, as in [10,100], not {sizes}")
    if not config["checks"]:
        raise RunError("checks is empty; try checks=novikoff")
    if not all(file_format in FIGURE_FORMATS for file_format in config["figures"]):
        raise RunError(f"figures may list {', '.join(FIGURE_FORMATS)}, not {config['figures']}")
    covered, traits = config["order"].get("covered", False), config["order"].get("traits", [])
    if not isinstance(covered, bool):
        raise RunError(f"order.covered must be true or false, not {covered!r}")
    if not isinstance(traits, list) or not all(trait in TRAITS for trait in traits):
        raise RunError(f"order.traits may list {', '.join(TRAITS)}, not {traits!r}")
