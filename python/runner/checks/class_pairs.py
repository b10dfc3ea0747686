"""The linear separability, margin and test error of each pair of classes."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import fastptron
from runner import cover, progress
from runner.duplicates import list_groups
from runner.population import IndexArray, Population
from runner.report import NamedFigure, Result, Section
from runner.settings import Settings
from runner.text import escape_controls, format_count, format_list, format_percent

_TITLE = "Pairs of classes"
_MAX_CLASSES = 50
_MAX_PAIR_ENTRIES = 1 << 25  # each pair's rows are copied
_TEST_FRACTION = 0.3
_MAX_LISTED_PAIRS = 6
_MAX_ANNOTATED_CLASSES = 12
_DTYPES: dict[str, Any] = {"label": "string", "other_label": "string", "separable": "boolean"}
_DTYPES |= dict.fromkeys(("margin", "chance", "error"), float)
_CAPTION = """The test error of a Perceptron() trained on each pair of classes alone. A dot marks a
pair that is proved to be separable by a plane."""


def check(population: Population, order: Any, settings: Settings) -> dict[str, pd.DataFrame]:
    if not settings.multiclass or settings.kernel:
        return {}
    names, sizes, records = population.classes, np.bincount(population.y), []
    largest_pair_entries = np.sort(sizes)[-2:].sum() * population.entries_per_row
    if len(names) <= _MAX_CLASSES and largest_pair_entries <= _MAX_PAIR_ENTRIES:
        # One draw per group keeps duplicates on one side of the split.
        draws = np.random.default_rng(settings.seed).random(population.n)
        is_test = draws[population.groups] < _TEST_FRACTION
        pairs = list(itertools.combinations(range(len(names)), 2))
        for first, second in progress.track(_TITLE, pairs):
            rows = np.flatnonzero((population.y == first) | (population.y == second))
            measurements = _measure_pair(population, rows, is_test[rows])
            records.append((names[first], names[second], *measurements))
    return {"class_pairs": pd.DataFrame(records, columns=list(_DTYPES)).astype(_DTYPES)}


def _measure_pair(
    population: Population, rows: IndexArray, is_test: Any
) -> tuple[bool | None, float, float, float]:
    """The columns `separable`, `margin`, `chance` and `error` for the two classes in `rows`."""
    X, y, settings = population.X[rows], population.y[rows], population.settings
    options = dataclasses.replace(settings, multiclass=False, slack=0).geometry()
    margin = fastptron.margin(X, y, **options)
    separable = {"separable": True, "inseparable": False}.get(margin.status)
    dimension = cover.count_nonzero_columns(X) + population.bias
    chance = cover.compute_cover_probability(len(list_groups(population.groups[rows])), dimension)
    return separable, margin.lower, chance, _measure_test_error(X, y, is_test, settings)


def _measure_test_error(X: Any, y: Any, is_test: Any, settings: Settings) -> float:
    """The default estimator's error, or NaN without test rows or two classes to train on."""
    from sklearn.exceptions import ConvergenceWarning

    if not is_test.any() or len(np.unique(y[~is_test])) < 2:
        return math.nan
    model = fastptron.Perceptron(
        fit_intercept=settings.bias, random_state=settings.seed % 2**32, n_jobs=settings.threads
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X[~is_test], y[~is_test])
    return float(np.mean(model.predict(X[is_test]) != y[is_test]))


def summarize_results(results: list[Result]) -> list[Section]:
    results = [result for result in results if "class_pairs" in result.tables]
    if not results:
        return []
    tables = [result.tables["class_pairs"] for result in results]
    if results[1:]:
        counts = [
            result.varied | {"pairs": len(table), "separable": table.separable.sum()}
            for result, table in zip(results, tables, strict=True)
        ]
        return [Section(_TITLE, table=pd.DataFrame(counts))]
    if (table := tables[0]).empty:
        reason = f"there are over {_MAX_CLASSES} classes, or a pair has over 33 million entries"
        return [Section(_TITLE, [f"Not checked: {reason}."])]
    table = table.assign(pair=table.label + " against " + table.other_label)
    section = Section(_TITLE, [_describe_separability(table)])
    separable = table[table.separable.fillna(False)]
    if by_chance := int((separable.chance >= cover.NOTABLE_PROBABILITY).sum()):
        warning = (
            f"For {by_chance:,} of the {format_count(len(separable), 'separable pair')}, random "
            "labels on so few rows could be separable too (Cover), so that shows little."
        )
        section.before.append(warning)
        section.in_short.append(warning)
    if len(hardest := table[table.error > 0].nlargest(_MAX_LISTED_PAIRS, "error")):
        section.before.append("The pairs with the highest test error of a Perceptron() on each:")
        errors = hardest.error.map(format_percent)
        section.table = hardest[["pair", "separable", "margin"]].assign(error=errors)
    return [section]


def _describe_separability(table: pd.DataFrame) -> str:
    """List the pairs of each verdict. The most common verdict gets only a count, if it is long."""
    verdicts = table.separable.astype(object).map({True: "Separable", False: "Inseparable"})
    pairs = table.pair.groupby(verdicts.fillna("Undecided"), sort=False).agg(list).to_dict()
    most_common = max(pairs, key=lambda verdict: len(pairs[verdict]))
    if (count := len(pairs[most_common])) > _MAX_LISTED_PAIRS or count == len(table):
        del pairs[most_common]
        pairs[most_common] = [f"{'the other' if pairs else 'all'} {count:,}"]
    return " ".join(
        f"{verdict} pairs: {format_list(names, 12)}." for verdict, names in pairs.items()
    )


def draw_figures(results: list[Result]) -> Iterator[NamedFigure]:
    from runner.report import canvas  # matplotlib is slow to import

    results = [result for result in results if len(result.tables.get("class_pairs", ()))]
    if groups := canvas.group_by_panel(results):
        figure, axes = canvas.panels(list(groups), height=6)
        for ax, group in zip(axes, groups.values(), strict=False):
            _draw_heat_map(ax, group[0].tables["class_pairs"])
        yield "class_pairs", _CAPTION, figure


def _draw_heat_map(ax: Any, table: pd.DataFrame) -> None:
    """The lower triangle of the matrix of test errors."""
    columns, column_names = pd.factorize(table.label)
    rows, row_names = pd.factorize(table.other_label)
    errors = np.full((len(row_names), len(column_names)), math.nan)
    errors[rows, columns] = 100 * table.error
    max_error = max(5, 100 * table.error.fillna(0).max())
    image = ax.imshow(errors, cmap="Oranges", vmin=0, vmax=1.4 * max_error)
    ax.figure.colorbar(image, ax=ax, label="test error, %", shrink=0.8).ax.set_ylim(0, max_error)
    is_annotated = len(row_names) < _MAX_ANNOTATED_CLASSES
    for row, column in np.argwhere(np.isfinite(errors) & is_annotated):
        ax.text(column, row, f"{errors[row, column]:.1f}", ha="center", va="center", size=9)
    separable = table.separable.fillna(False).to_numpy(bool)
    dot_rows = rows[separable] + 0.3 * is_annotated
    ax.plot(columns[separable], dot_rows, "o", color="black", markersize=3 if is_annotated else 2)
    for axis, names in ((ax.xaxis, column_names), (ax.yaxis, row_names)):
        axis.set_ticks(range(len(names)), [escape_controls(name)[:20] for name in names])
    ax.tick_params(labelsize=9 if is_annotated else 7)
    ax.tick_params("x", labelrotation=90 * (max(map(len, column_names)) > 2))
    ax.grid(visible=False)
