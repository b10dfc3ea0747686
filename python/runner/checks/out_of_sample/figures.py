"""The figure of the error and its bound against the sample size."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runner.report import PALETTE, NamedFigure, Result, canvas
from runner.report.canvas import GREY, HOLLOW, LIMIT

_MAX_PLOTTED_BOUND = 1000
_PLOTTED_COLUMNS = ("error", "error_high", "bound", "misclassified")
_RUNG_STYLES = {
    "sample_bound": ("sample's own bound", "s", 9),
    "mistakes_bound": ("mistakes", "D", 5.5),
    "updated_bound": ("rows updated", "^", 3.5),
    "loo_error": ("leave-one-out errors", "x", 9),
}


def figures(
    results: list[Result], table: str = "out_of_sample", name: str = "error"
) -> list[NamedFigure]:
    results = [result for result in results if len(result.tables[table])]
    caption = (
        "The fraction of unseen rows that would be updated, with its confidence interval, and the "
        "bound. A bound above the line at 1 is vacuous, and one above 1,000 is off the scale."
    )
    return [(name, caption, _draw_error_curves(results, table))] if results else []


def _draw_error_curves(results: list[Result], name: str) -> Figure:
    groups = canvas.group_by_panel(results)
    figure, axes = canvas.panels(list(groups), height=4.4)
    has_threshold = any(result.config["threshold"] for result in results)
    quantity, numerator = ("updates", "(D² + 2t)") if has_threshold else ("error", "D²")
    bound_style = {"ms": 24, "mew": 2, "label": f"bound, ({numerator}/M²)/(K + 1)", **LIMIT}
    for ax, group in zip(axes, groups.values(), strict=False):
        tables = [result.tables[name] for result in group]
        tables = [t.assign(bound=t.bound.clip(upper=10 * _MAX_PLOTTED_BOUND)) for t in tables]
        values = pd.concat([table[c] for table in tables for c in _PLOTTED_COLUMNS])
        floor = values[values > 0].min() / 2.5  # the position of zero on the log axis
        ax.axhline(1, color=GREY, linewidth=0.8)
        for result, table in zip(group, tables, strict=True):
            ax.plot(table.sample_size, table.bound, "-" if len(table) > 1 else "_", **bound_style)
            if "loo_error" in table:
                _draw_ladder(ax, table, result.color if len(group) > 1 else None)
            _draw_errors(ax, table, floor, result, quantity if len(results) == 1 else result.order)
        canvas.log_axis(ax, "x", pd.concat(table.sample_size for table in tables))
        ax.set_yscale("log")
        ax.set_ylim(floor / 1.3, max(1, values[values <= _MAX_PLOTTED_BOUND].max()) * 1.6)
        canvas.log_axis(ax, "y")
    canvas.label(figure, "sample size K", f"{quantity} on unseen rows")
    return figure


def _draw_errors(ax: Axes, table: pd.DataFrame, floor: float, result: Result, name: str) -> None:
    sizes, mean = table.sample_size, table.error.clip(lower=floor)
    low, high = table.error_low.clip(lower=floor / 2), table.error_high.clip(lower=floor)
    ax.vlines(sizes, low, high, color=result.color, alpha=0.3, linewidth=4)
    ax.plot(sizes, mean.where(table.error > 0), "o-", color=result.color, label=name)
    if result.config["threshold"]:
        misclassified = table.misclassified.where(table.misclassified > 0)
        ax.plot(sizes, misclassified, "x:", color=result.color, label="misclassified")
    for rows, marker, meaning in (
        (table.error == 0, "v", "no error seen"),
        (table.unfinished_trials > 0, "o", "unfinished"),
    ):
        if rows.any():
            ax.plot(sizes[rows], mean[rows], marker, color=result.color, label=meaning, **HOLLOW)
    if (rows := table.verdict == "violated").any():
        ax.plot(sizes[rows], mean[rows], "o", color="#c4170c", mfc="none", ms=13, label="violated")


def _draw_ladder(ax: Axes, table: pd.DataFrame, color: str | None) -> None:
    for index, (column, (name, marker, size)) in enumerate(_RUNG_STYLES.items(), 1):
        rung = table[column].where(table[column] > 0)
        # Rungs are often equal, so their markers are hollow and differ in size.
        style: Any = {"color": color or PALETTE[index], "lw": 0.9, "ms": size, "mfc": "none"}
        ax.plot(table.sample_size, rung, f"{marker}--", label=f"{name}/(K + 1)", **style)
