"""The figures of the check `classifier`: confusion matrix, scores by class and importances."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from runner.checks.classifier.summary import sum_importances
from runner.report import PALETTE, NamedFigure, Result, canvas
from runner.text import escape_controls

_MAX_CLASSES = 30  # the largest are drawn
_MAX_ANNOTATED_CLASSES = 15
_MAX_FEATURES = 15
_MAX_NAME_LENGTH = 28


def draw_figures(results: list[Result]) -> Iterator[NamedFigure]:
    """Yield the figures of a single run. A sweep has its table instead."""
    if results[1:]:
        return
    tables = results[0].tables
    if "confusion" in tables:
        classes = tables["_classes"]
        labels = classes.nlargest(_MAX_CLASSES, "size").sort_index().label.tolist()
        note = f" Only the {_MAX_CLASSES} largest classes." * (len(classes) > _MAX_CLASSES)
        caption = "Confusion matrix of the test rows. Colour shows the fraction of each true class."
        yield "confusion", caption + note, _draw_confusion(tables["confusion"], labels)
        caption = "Scores of the test rows by true class. The line at 0 is the decision boundary."
        yield "scores", caption + note, _draw_scores(tables["test_rows"], labels)
    if "coefficients" in tables and len(importances := sum_importances(tables["coefficients"])):
        caption = (
            "Feature importance: the mean change in the score when a feature is replaced by its "
            "median, as a fraction of the total. It does not depend on units."
        )
        yield "importance", caption, _draw_importances(importances)


def _draw_confusion(confusion: pd.DataFrame, labels: list[str]) -> Figure:
    matrix = confusion.pivot(index="label", columns="prediction", values="count")
    counts = matrix.reindex(index=labels, columns=labels).fillna(0).to_numpy(int)
    fractions = counts / matrix.sum(axis=1).reindex(labels).fillna(1).clip(1).to_numpy()[:, None]
    side = min(2.4 + 0.4 * len(labels), 7.0)
    figure = Figure(figsize=(side + 1.2, side), layout="constrained")
    ax = figure.add_subplot()
    image = ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(labels) > _MAX_ANNOTATED_CLASSES:
        figure.colorbar(image, format=PercentFormatter(1), shrink=0.6)
    else:
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if fractions[row, column] > 0.55 else canvas.INK
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=color, size=9)
    names = list(map(_shorten_name, labels))
    is_crowded = len(labels) * max(map(len, names)) > 8 * side - 6
    ax.set_xticks(range(len(labels)), names)
    for tick_label in ax.get_xticklabels() if is_crowded else ():
        tick_label.set(rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(labels)), names)
    ax.set(xlabel="predicted class", ylabel="true class")
    ax.grid(visible=False)
    return figure


def _draw_scores(test_rows: pd.DataFrame, labels: list[str]) -> Figure:
    # Outliers are drawn at the limits, so that they do not compress the other scores.
    low, high = np.quantile(test_rows.score, [0.05, 0.95])
    low, high = min(low, 0), max(high, 0)  # clipping must not move a score across the boundary
    padding = (high - low) / 2 or 1
    clipped = test_rows.score.clip(low - padding, high + padding)
    scores = [clipped[test_rows.label == label].to_numpy() for label in labels]
    names = list(map(_shorten_name, labels))
    if len(labels) == 2:
        figure = Figure(figsize=(7.2, 3.4), layout="constrained")
        width = (high - low or 1) / min(32, 5 + len(clipped) // 8)
        bins = width * np.arange(clipped.min() // width, clipped.max() // width + 2)  # 0 is an edge
        axes = list(figure.subplots(2, sharex=True))
        for ax, name, values, color in zip(axes, names, scores, PALETTE, strict=False):
            ax.hist(values, bins.tolist(), color=color, edgecolor="white", linewidth=0.5)
            ax.set(title=f"true class: {name}", ylabel="rows")
            ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes[1].set_xlabel(f"score (log-odds of {names[1]})")
    else:
        figure, axes = canvas.panels([""], height=1.2 + 0.26 * len(labels))
        axes[0].boxplot(
            scores,
            orientation="horizontal",
            tick_labels=names,
            whis=(0, 100),
            widths=0.6,
            patch_artist=True,
            boxprops={"facecolor": PALETTE[5]},
            medianprops={"color": canvas.INK},
        )
        axes[0].invert_yaxis()
        axes[0].set_xlabel("score (log-odds of the true class against the likeliest other)")
    for ax in axes:
        ax.axvline(0, color=canvas.INK, linewidth=1.2)
    return figure


def _draw_importances(importances: pd.Series[float]) -> Figure:
    largest = importances.head(_MAX_FEATURES)
    title = f"The {len(largest)} most important features"
    figure, (ax,) = canvas.panels(
        [title if len(largest) < len(importances) else ""], height=1.1 + 0.25 * len(largest)
    )
    ax.barh(range(len(largest)), largest.to_numpy(), color=PALETTE[0])
    ax.set_yticks(range(len(largest)), map(_shorten_name, largest.index))
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
    ax.set_xlabel("importance")
    ax.grid(axis="y", visible=False)
    return figure


def _shorten_name(name: str) -> str:
    name = escape_controls(name)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"
