"""The `dataset.*` keys of `dataset=file`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

type Values = Value | Sequence[Value] | None
Value = str | int | float | bool

DEFAULT_MISSING = "NA N/A n/a na NaN nan NAN NULL null #N/A <NA> ?".split()  # noqa: SIM905
SPREADSHEET_ERRORS = [
    *(f"#{name}!" for name in ("DIV/0", "NULL", "NUM", "REF", "VALUE", "SPILL", "CALC")),
    *("#NAME?", "#ERROR!"),
]
_CHOICES: dict[str, tuple[Value, ...]] = {
    **dict.fromkeys(["dropna", "index", "header", "comments", "quotes"], (True, False)),
    "decimal": ("point", "comma"),
    "spelling": ("exact", "loose"),
    "multiclass": (True, False, "auto"),
}


@dataclass(frozen=True)
class Options:
    """The keys of docs/files.md, where None means "detect", and the log of one file."""

    path: Path
    multiclass: bool | Literal["auto"] = "auto"
    predict_path: str | Path | None = None
    label: Value | None = None
    group: Value | None = None
    positive: Values = None
    negative: Values = None
    spelling: str | None = None
    features: Values = None
    ignore: Values = None
    dropna: bool = False
    one_hot: Values = None
    index: bool | None = None
    header: bool | None = None
    skip: int = 0
    footer: int | None = None
    comments: bool | None = None
    quotes: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Values = None
    encoding: str | None = None
    sheet: str | int | None = None
    #: How many rows of text between the header and the data, such as units, may be skipped.
    max_subheader_rows: int | None = field(default=None, compare=False)
    #: One sentence for each decision of the reader. `dataclasses.replace` shares the list.
    decisions: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if (value := getattr(self, key)) not in (None, *choices):
                expected = " or ".join(map(str, choices)).lower()
                raise ValueError(f"{qualify_key(key)} must be {expected}, not {value!r}")
        for key, value in [("skip", self.skip), ("footer", self.footer or 0)]:
            if type(value) is not int or value < 0:
                raise ValueError(f"dataset.{key} must be a number of lines, not {value!r}")
        for key, value in [("label", self.label), ("group", self.group)]:
            if not isinstance(value, Value | None) or isinstance(value, bool):
                raise ValueError(f"dataset.{key} must name one column, not {value!r}")
        if self.multiclass is True and self.names_classes:
            raise ValueError("multiclass=true takes no dataset.positive or dataset.negative")

    @property
    def names_classes(self) -> bool:
        """Whether `positive` or `negative` is set."""
        return (self.positive, self.negative) != (None, None)

    @property
    def missing_markers(self) -> list[str]:
        """The cell texts that mean "missing"."""
        markers = DEFAULT_MISSING if self.missing is None else to_list(self.missing)
        return ["", *map(str, markers), *(SPREADSHEET_ERRORS if self.dropna else [])]

    def get_non_default_keys(self) -> dict[str, Any]:
        keys = (key for key in fields(self) if key.compare)
        values = ((key, getattr(self, key.name)) for key in keys)
        return {key.name: value for key, value in values if value != key.default}

    def report_decision(self, sentence: str) -> None:
        self.decisions.append(sentence)


DATASET_KEYS = [key.name for key in fields(Options) if key.compare and key.name != "multiclass"]


def qualify_key(key: str) -> str:
    """Return the key's name on the command line. Only `multiclass` is a top-level key."""
    return f"dataset.{key}" if key in DATASET_KEYS else key


def to_list(values: Values) -> list[Value]:
    return [] if values is None else [values] if isinstance(values, Value) else list(values)
