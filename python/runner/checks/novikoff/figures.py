"""Figures of the mistakes and their bound, the terms of the proof, and two-feature data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runner.report import NamedFigure, Result, assign_colors, canvas
from runner.report.canvas import GREY, HOLLOW, INK, LIMIT
from runner.text import escape_controls

_CURVE_STYLE: dict[str, Any] = {"marker": "o", "markevery": [-1], "ms": 4, "lw": 1.2}
_MARKERS = "so^vDP*X<>"
_COLORS = ("#7b52ab", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#d55e00")
_MAX_PLOTTED_BOUND = 1e16
_MAX_EXTRAPOLATION = 1000  # the proof figure ends at this multiple of the traced mistakes
_MAX_LEGEND_CLASSES = 12  # classes in the legend
_GRID_COLUMNS = ("x1", "x2", "winner", "lead")
_PLANE_CAPTION = """The rows (a sample of them, if there are many). The circled rows determine the
margin or, if there is no separator, prove that; with slack, rows may lie inside the margin. A bias
is the weight of a constant feature 1, so the theorem's widest separator need not look widest."""
_MISTAKES_CAPTION = "Mistakes on the whole population against Novikoff's bound, one mark per seed."
_TREND_CAPTION = "How the mistakes and their bound move with what the sweep varied."
_PROOF_CAPTION = """Novikoff's proof. Each mistake moves w at least M along the best separator u,
yet adds at most D² to |w|² (and twice any threshold). As u·w (dashed) ≤ |w|, the run must end
before floor and ceiling meet. A very long run is drawn only in part."""


def figures(results: list[Result]) -> Iterator[NamedFigure]:
    if two_feature := [result for result in results if "_points" in result.tables]:
        yield "plane", _PLANE_CAPTION, _draw_plane(two_feature)
    if with_proof := [result for result in results if "proof" in result.tables]:
        figure = canvas.plot_against_bound(with_proof, "novikoff", "mistakes")
        yield "mistakes", _MISTAKES_CAPTION, figure
        if trend := _draw_trend(with_proof):
            yield "trend", _TREND_CAPTION, trend
        yield "proof", _PROOF_CAPTION, _draw_proof(with_proof)


def _draw_trend(results: list[Result]) -> Figure | None:
    """Plot mistakes against each swept numeric key, and against the bound if it varies."""
    rows = pd.concat(
        result.tables["novikoff"][["mistakes", "bound"]].astype(float).assign(**result.varied)
        for result in results
    ).infer_objects()
    rows["bound"] = rows.bound.where(rows.bound < _MAX_PLOTTED_BOUND)
    varied = [key for key in results[0].varied if key != "seed"]
    keys = [key for key in rows[varied].select_dtypes("number") if rows[key].nunique() > 1]
    if not keys:
        return None
    bound_keys = ["bound"] if rows.bound.max() > 2 * rows.bound.min() else []
    figure, axes = canvas.panels([""] * len(keys + bound_keys))
    lines = []
    for ax, key in zip(axes, keys + bound_keys, strict=False):
        ax.plot(rows.bound.groupby(rows[key].to_numpy()).max(), label="bound", **LIMIT)
        # Each line joins the jobs that agree in all other keys.
        others = [other for other in varied if other not in (keys if key == "bound" else [key])]
        names = np.array([result.format_labels(others) or result.order for result in results])
        lines += [(ax, key, str(name), rows[names == name]) for name in dict.fromkeys(names)]
    palette = assign_colors(name for _, _, name, _ in lines)
    for ax, key, name, line in lines:
        ax.plot(line[key], line.mistakes, "o", color=palette[name], label=name)
        ax.plot(line.groupby(key).mistakes.mean(), color=palette[name], linewidth=1)
    formula = "(D² + 2t)/M²" if any(result.config["threshold"] for result in results) else "D²/M²"
    for ax, key in zip(axes, keys + bound_keys, strict=False):
        if rows[key].min() > 0:
            canvas.log_axis(ax, "x", () if key == "bound" else rows[key])
        canvas.log_axis(ax, "y")
        ax.set_xlabel(f"the bound, {formula}" if key == "bound" else str(key))
    canvas.label(figure, "", "mistakes")
    return figure


def _draw_proof(results: list[Result]) -> Figure:
    groups = canvas.group_by_panel(results)
    figure, axes = canvas.panels(list(groups), height=4.4)
    single_order = len({result.order for result in results}) == 1
    for ax, group in zip(axes, groups.values(), strict=False):
        start = group[0].tables["proof"].iloc[0]
        bound = max(float(group[0].tables["novikoff"].bound.iloc[0]), 1.0)
        traced = max(result.tables["proof"].mistakes.max() for result in group)
        mistake_range = np.array([1, min(bound, _MAX_EXTRAPOLATION * traced)])
        floor, ceiling = mistake_range * start.floor, np.sqrt(mistake_range) * start.ceiling
        ax.fill_between(mistake_range, floor, ceiling, color=GREY, alpha=0.12, linewidth=0)
        ax.plot(mistake_range, ceiling, label="ceiling on |w|, growing as √m", **LIMIT)
        ax.plot(mistake_range, floor, "--", label="floor under u·w, growing as m", **LIMIT)
        if mistake_range[1] == bound:
            ax.plot(bound, floor[1], "o", color=INK, label="they meet at the bound", **HOLLOW)
        for result in canvas.select_first_seed(group):
            curves, style = result.tables["proof"], dict[str, Any](_CURVE_STYLE, color=result.color)
            name = "|w|" if single_order else result.order
            ax.plot(curves.mistakes, curves.norm, label=name, **style)
            ax.plot(curves.mistakes, curves.alignment, "--", label="u·w" * single_order, **style)
        canvas.log_axis(ax, "x")
        canvas.log_axis(ax, "y")
    canvas.label(figure, "mistakes so far, m", "length")
    return figure


def _draw_plane(results: list[Result]) -> Figure:
    groups = canvas.group_by_panel(results)
    figure, axes = canvas.panels(list(groups), height=5.4)
    for ax, group in zip(axes, groups.values(), strict=False):
        _draw_points(ax, group[0].tables["_points"])
        config, margin = group[0].config, float(group[0].tables["novikoff"].margin.iloc[0])
        suffix = " of (x, 1)" * (config["bias"] and not group[0].has_kernel)
        for result in canvas.select_first_seed(group):
            for kind, region in result.tables["_regions"].groupby("kind", sort=False):
                side = math.isqrt(len(region))
                grid = [region[key].to_numpy().reshape(side, side) for key in _GRID_COLUMNS]
                x, y, winner, lead = grid
                if kind == "learned":
                    _draw_boundary(ax, grid, result.color, "-", f"learned, {result.order}")
                elif kind == "widest" and result is group[0]:
                    _draw_boundary(ax, grid, INK, "--", f"widest separator{suffix}")
                    heights = lead if config["multiclass"] else np.where(winner, lead, -lead)
                    ax.contourf(x, y, heights, [-margin, margin], colors=GREY, alpha=0.25)
                    ax.fill([], [], color=GREY, alpha=0.25, linewidth=0, label="margin")
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        if 1 / 3 < np.ptp(x) / np.ptp(y) < 3:
            ax.set_aspect("equal")
    canvas.label(figure, "first feature", "second feature")
    return figure


def _draw_boundary(ax: Axes, grid: list[Any], color: str, style: str, name: str) -> None:
    """Draw the boundary of each class's decision region. The last class needs none of its own."""
    x, y, winner, lead = grid
    if len(winners := np.unique(winner)) > 1:
        ax.plot([], [], color=color, linestyle=style, label=name)
    for class_index in winners[:-1]:
        heights = np.select([winner == class_index, winner > class_index], [lead, -lead], np.nan)
        ax.contour(x, y, heights, [0], colors=color, linestyles=style, linewidths=1.5)


def _draw_points(ax: Axes, points: pd.DataFrame) -> None:
    size = 3 if len(points) > 300 else 5 if len(points) > 30 else 7
    for position, class_index in enumerate(class_indices := np.unique(points.class_index)):
        rows = points[points.class_index == class_index]
        is_listed = len(class_indices) <= _MAX_LEGEND_CLASSES
        name = escape_controls(rows["name"].iloc[0])[:40] if is_listed else ""
        marker, color = _MARKERS[position % len(_MARKERS)], _COLORS[position % len(_COLORS)]
        ax.plot(rows.x1, rows.x2, marker, color=color, ms=size, mew=0, alpha=0.8, label=name)
    if len(rows := points[points.support]):
        ax.plot(rows.x1, rows.x2, "o", color=INK, mfc="none", ms=size + 7, label="support vectors")
