"""Shared plotting helpers: panels, colours, axes and export."""

import io
import itertools
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from runner.report import Result, format_number

INK, GREY = "#1c2330", "#7d8695"
# Wide enough to stay visible under a coinciding line.
LIMIT: dict[str, Any] = {"color": INK, "linewidth": 2.6}
HOLLOW: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "white"}
MAX_PANELS = 9
_MAX_BOUND_RATIO = 1e9
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # $ in user text is literal
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 5,
    "figure.constrained_layout.h_pad": 0.08,
    "pdf.fonttype": 42,  # TrueType; publishers reject the default Type 3
    "svg.hashsalt": "fastptron",
}


def group_by_panel(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Group the jobs by panel title. Jobs that differ only in order and seed share a panel."""
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.format_labels(set(result.varied) - {"order", "seed"}), []).append(
            result
        )
    return groups


def select_first_seed(group: list[Result]) -> list[Result]:
    return [result for result in group if result.labels["seed"] == group[0].labels["seed"]]


def panels(titles: Sequence[str], height: float = 3.9) -> tuple[Figure, list[Axes]]:
    """Create a figure with one panel per title, up to MAX_PANELS."""
    count = min(len(titles), MAX_PANELS)
    columns = _get_column_count(count)
    rows = math.ceil(count / columns)
    size = (7.2, height) if count == 1 else (9.3, 0.5 + rows * (3.3 if columns == 2 else 2.6))
    figure = Figure(figsize=size, layout="constrained")
    if len(titles) > count:
        figure.suptitle(f"The first {count} of {len(titles):,} settings")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax, title in zip(axes, titles, strict=False):
        ax.set_title(textwrap.fill(title, min(80, 100 // columns), max_lines=3))
    return figure, axes


def label(figure: Figure, x: str, y: str) -> None:
    """Label the axes of the outer panels, and add one legend for all panels."""
    entries, columns = dict[str, Any](), _get_column_count(len(figure.axes))
    for index, ax in enumerate(figure.axes):
        ax.set_xlabel(x if x and index + columns >= len(figure.axes) else ax.get_xlabel())
        ax.set_ylabel("" if index % columns else y)
        handles, names = ax.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    column_count = figure.get_figwidth() * 14 // (max(map(len, entries), default=0) + 6)
    if entries:
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=max(1, int(column_count))
        )


def log_axis(ax: Axes, which: Literal["x", "y"], values: Iterable[float] = ()) -> None:
    """Set a log scale after plotting, with ticks at `values` if their labels do not overlap."""
    (ax.set_xscale if which == "x" else ax.set_yscale)("log")
    axis = ax.xaxis if which == "x" else ax.yaxis
    ax.autoscale_view()
    low, high = axis.get_view_interval()
    if high < 1.1 * low:  # widen, or rounding differences would fill the axis
        low, high = (ax.set_xlim if which == "x" else ax.set_ylim)(low / 2, high * 2)
    decades = math.log10(high / low)
    subs = (1,) if decades > 2 else (1, 2, 5) if decades > 0.6 else (1, 1.5, 2, 3, 4, 5, 7)
    axis.set_major_locator(LogLocator(subs=subs, numticks=8 if decades > 2 else 20))
    ticks = sorted(set(values))
    if ticks and all(math.log10(b / a) > decades / 9 for a, b in itertools.pairwise(ticks)):
        axis.set_ticks(ticks)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))


def plot_against_bound(results: list[Result], table: str, axis_label: str) -> Figure:
    """Plot a segment from the mistake count to the bound, for each setting and order."""
    lines: dict[str, list[Result]] = {}
    for panel, group in list(group_by_panel(results).items())[:MAX_PANELS]:
        for result in group:
            lines.setdefault(", ".join(filter(None, (panel, result.order))), []).append(result)
    figure, (ax,) = panels([""], height=1.35 + 0.32 * len(lines))
    tables = [pd.concat([result.tables[table] for result in group]) for group in lines.values()]
    # A bound far above every mistake count is drawn as an arrow, so that the axis stays readable.
    all_rows = pd.concat(tables)
    max_mistakes = max(1.0, float(all_rows.mistakes.max()))
    in_range = all_rows.bound[all_rows.bound <= _MAX_BOUND_RATIO * max_mistakes]
    limit = max([100 * max_mistakes, *in_range])
    for index, (group, rows) in enumerate(zip(lines.values(), tables, strict=True)):
        mistakes, level = rows.mistakes.to_numpy(float), np.full(len(rows), index)
        bounds, color = rows.bound.to_numpy(float).clip(max=limit), group[0].color
        ax.plot([mistakes.min(), bounds.max()], [index] * 2, color=color, alpha=0.3, linewidth=3)
        is_clipped = (rows.bound > limit).to_numpy()
        for mask, marker, name in (
            (~is_clipped, "|", "bound"),
            (is_clipped, "4", "bound, off scale"),
        ):
            if mask.any():
                ax.plot(bounds[mask], level[mask], marker, color=INK, ms=13, mew=2, label=name)
        ax.plot(mistakes, level, "o", color=color, markersize=7)
        if (stopped := (rows.verdict == "unfinished").to_numpy()).any():
            ax.plot(
                mistakes[stopped], level[stopped], "o", color=color, label="unfinished", **HOLLOW
            )
        annotations = (int(mistakes.min()), "right", -8), (rows.bound.max(), "left", 7)
        for value, side, shift in annotations:
            offset: dict[str, Any] = {"xytext": (shift, 0), "textcoords": "offset points"}
            position = min(value, limit), index
            ax.annotate(format_number(value), position, ha=side, va="center", size=9, **offset)
    ax.plot([], [], "o", color=group[0].color if len(lines) == 1 else GREY, label="mistakes made")
    ax.margins(x=0.2)
    log_axis(ax, "x")
    names = [name if len(name) <= 44 else f"…{name[-43:]}" for name in lines]
    ax.set_yticks(range(len(lines)), names)
    ax.set_ylim(len(lines) - 0.4, -0.6)
    ax.grid(axis="y", visible=False)
    label(figure, axis_label, "")
    return figure


def _get_column_count(count: int) -> int:
    return 2 if count == 4 else min(count, 3)


def export_figure(figure: Figure, formats: Iterable[str]) -> dict[str, bytes]:
    metadata: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
    figure.set_layout_engine(None)  # reuse the layout for every format
    files = {}
    for file_format in formats:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150, metadata=metadata.get(file_format))
        files[file_format] = buffer.getvalue()
    return files
