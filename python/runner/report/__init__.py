"""The types and helpers with which a check describes its results in the summary and report."""

import colorsys
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from runner.text import escape_controls

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NamedFigure = tuple[str, str, "Figure"]  # file stem, caption, figure
# The colour-blind-safe palette of Okabe and Ito, extended by two colours.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b52ab", "#8c6d31"]
MAX_ROWS = 60


@dataclass(frozen=True)
class Result:
    """The output of one check in one completed job."""

    tables: dict[str, pd.DataFrame]  # by name, of this check only
    labels: dict[str, Any]
    varied: dict[str, Any]  # the labels whose values differ among the jobs
    config: dict[str, Any]
    color: str  # of the job's order
    status: str = ""  # of the hard margin; empty if it was not solved

    @property
    def order(self) -> str:
        return escape_controls(self.labels["order"])

    @property
    def has_kernel(self) -> bool:
        return bool(self.config["kernel"]["name"] != "linear")

    def format_labels(self, keys: Collection[str]) -> str:
        """Return a short description of the varied labels that are in `keys`."""
        selected = {k: v for k, v in self.varied.items() if k in keys and v is not None}
        words = (v if k in ("dataset", "order") else f"{k}={v}" for k, v in selected.items())
        return escape_controls(", ".join(word.removeprefix("dataset.") for word in words))


@dataclass
class Section:
    """A heading, sentences and a table, all escaped on output, and `html`, which is not escaped."""

    title: str
    before: list[str] = field(default_factory=list)
    table: pd.DataFrame | None = None
    after: list[str] = field(default_factory=list)
    verdict: str = ""
    html: str = ""
    # Called only if the report is written.
    figures: Callable[[], Iterable[NamedFigure]] = list
    # Sentences for the section "In short".
    in_short: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether the section has only a title, and possibly figures."""
        has_text = self.before or self.after or self.verdict or self.html
        return self.table is None and not has_text

    @property
    def is_one_line(self) -> bool:
        """Whether the section is one sentence with no verdict, and so needs no heading."""
        has_more = self.table is not None or self.after or self.verdict or self.html
        return len(self.before) == 1 and not has_more


def over_seeds(
    title: str, results: list[Result], name: str, columns: Sequence[str], by: Sequence[str] = ()
) -> Section:
    """Aggregate the table `name` over seeds: means, standard errors and verdict frequencies."""
    tables = (result.tables[name].assign(**result.varied) for result in results)
    if not (parts := [table for table in tables if len(table)]):
        return Section(title, ["No rows."])
    rows, keys = pd.concat(parts), [*(k for k in results[0].varied if k != "seed"), *by]
    rows = rows[list(dict.fromkeys([*keys, *columns, *rows.columns.intersection(["verdict"])]))]
    section = Section(title)
    if "verdict" in rows:
        counts = rows["verdict"].value_counts().items()
        section.before.append(", ".join(f"{n:,} {word!s}" for word, n in counts) + ".")
    if "seed" in results[0].varied:
        groups = rows.groupby(keys or np.zeros(len(rows)), sort=False, dropna=False)
        aggregated = [
            {key: _aggregate_column(group[key]) for key in group} | {"runs": len(group)}
            for _, group in groups
        ]
        rows = pd.DataFrame(aggregated, columns=[*keys, "runs", *rows.columns.drop(keys)])
        section.after.append("Numbers that vary with the seed are means ± their standard errors.")
    section.table = rows
    return section


def _aggregate_column(values: pd.Series[Any]) -> str:
    if values.name == "verdict" or (values.nunique() > 1 and values.dtype.kind not in "iuf"):
        fractions = values.value_counts(normalize=True).items()
        return ", ".join(f"{100 * part:.3g}% {format_number(value)}" for value, part in fractions)
    if len(cells := set(map(format_number, values.dropna()))) < 2:
        return "".join(cells)
    with np.errstate(all="ignore"):
        mean, standard_error = values.mean(), float(format(values.sem(), ".2g"))
    return f"{format_number(mean)} ± {format_number(standard_error)}"


def assign_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct hex colour for each name."""
    distinct = list(dict.fromkeys(names))
    hues = (colorsys.hsv_to_rgb(i / len(distinct), 0.8, 0.7) for i in range(len(distinct)))
    generated = ["#" + bytes(int(255 * part) for part in rgb).hex() for rgb in hues]
    colors = generated if len(generated) > len(PALETTE) else PALETTE
    return dict(zip(distinct, colors, strict=False))


def format_number(value: Any) -> str:
    """Format a table cell; floats get about four significant digits.

    >>> [format_number(v) for v in (2729231, 165.23, 0.00012346, 1.4e16, 12345.6, None)]
    ['2,729,231', '165.2', '0.0001235', '1.4e+16', '12,346', '']
    """
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float | np.floating):
        magnitude = abs(float(value))
        if 1e-6 <= magnitude < 1e-4:  # fixed notation, since an exponent is easy to overlook
            return f"{value:.7f}"
        return f"{value:,.0f}" if 1000 <= magnitude < 1e9 else f"{value:.4g}"
    return escape_controls(str(value))
