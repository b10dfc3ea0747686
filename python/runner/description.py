"""The sentences of the summary's section Data: the shape, the margin and how to interpret it."""

import numpy as np

import fastptron
from runner import cover, margin_probe
from runner.population import Population
from runner.report import format_number
from runner.text import format_count, format_rows

_ROUNDING_NOISE = 1e-14  # relative to the radius: a few dozen float64 roundings
_MAX_LISTED_ROWS = 12


def describe_population(population: Population, notes: list[str]) -> tuple[str, list[str]]:
    """The hard margin's status ("" if unsolved), and the data set's `notes` with more sentences."""
    settings = population.settings
    # A kernel's margin is too expensive to solve only for these sentences.
    margin = population.hard_margin if population.has_margin or not settings.kernel else None
    shape = f"{format_count(population.n, 'row')} of {format_count(population.width, 'feature')}"
    sentences = [*notes]
    if not any(shape in note for note in notes):
        labels = f"{(population.y > 0).sum():,} positive"
        if settings.multiclass:
            labels = f"{len(population.classes):,} classes"
        sentences.append(f"{shape}: {labels}.")
    if settings.kernel:
        sentences.append(
            f"The kernel is {settings.kernel}; lengths and planes are those of its space."
        )
    if settings.normalization:
        scaled = "columns" if settings.kernel else "columns and rows"
        sentences.append(f"With normalize=true, D and M are measured after scaling the {scaled}.")
    if margin:
        bias = "with a bias" if settings.bias else "without a bias"
        sentences.append(f"Radius D = {format_number(margin.radius)}, {bias}.")
        describe = _describe_separable if margin.status == "separable" else _describe_inseparable
        sentences += describe(population, margin)
    if settings.slack:
        slack = format_number(population.slack)
        sentences.append(f"With slack λ = {slack} any rows are separable.")
    if settings.slack and population.has_margin:
        radius, value = format_number(population.margin.radius), _format_margin(population.margin)
        sentences.append(f"Below, D = {radius} and M {value} include that slack.")
    return margin.status if margin else "", sentences


def _format_margin(margin: fastptron.Margin) -> str:
    lower, upper = format_number(margin.lower), format_number(margin.upper)
    return f"= {lower}" if lower == upper else f"between {lower} and {upper}"


def _describe_separable(population: Population, margin: fastptron.Margin) -> list[str]:
    model = "The joint rule" if population.settings.multiclass else "A plane"
    sentences = [
        f"{model} is proved to separate the classes, with margin M {_format_margin(margin)}."
    ]
    if margin.upper < _ROUNDING_NOISE * margin.radius:
        sentences.append(
            f"That is {margin.upper / margin.radius:.0e} of the radius. Unless the values are "
            "exact it is rounding noise, and the classes are as good as inseparable."
        )
    if isinstance(population.settings.kernel, fastptron.RBF):
        sentences.append(
            "With this kernel, random labels would be separable too. The margin says more."
        )
    elif (chance := _compute_chance(population)) >= cover.NOTABLE_PROBABILITY:
        labels = "two classes of average size" if population.settings.multiclass else "rows"
        sentences.append(
            "With so few rows for so many dimensions, random labels would be separable too: for "
            f"{labels} in general position, with chance {chance:.3g} (Cover). The margin says more."
        )
    return sentences


def _compute_chance(population: Population) -> float:
    """Cover's probability for all rows, or with `multiclass` for two classes of average size."""
    row_count, dimension = population.n, population.dimension
    if population.settings.multiclass:
        row_count = 2 * row_count // max(2, len(population.classes))
    if row_count > 3 * dimension + 3:
        return 0.0
    if not population.settings.kernel:
        dimension = cover.count_nonzero_columns(population.X) + population.bias
    return cover.compute_cover_probability(row_count, int(min(dimension, row_count)))


def _describe_inseparable(population: Population, margin: fastptron.Margin) -> list[str]:
    settings = population.settings
    X, first_rows = population.X, population.equal_rows
    for row in np.flatnonzero(population.y != population.y[first_rows]):
        if (X[[row]] != X[[first_rows[row]]]).sum():  # a hash collision
            continue
        rows = format_rows(population.listed(np.array([first_rows[row], row])), _MAX_LISTED_ROWS)
        return [
            f"It is proved that there is no separator, of any shape: {rows} have the same features "
            "and different labels."
        ]
    if margin.status == "undecided":
        upper = format_number(margin.upper)
        if margin_probe.applies_to(population.n, settings):
            return [
                f"This kernel separates any distinct rows, but the margin is at most {upper}. "
                "One so small is slow to solve, and is solved only if you set max_mistakes."
            ]
        return [f"Found no separator, and no proof of none. Any margin is at most {upper}."]
    rows = format_rows(population.listed(np.unique(margin.support)), _MAX_LISTED_ROWS)
    sentences = [f"It is proved that there is no separator. The conflict lies in {rows}."]
    if not settings.bias:
        sentences.append("The plane had to pass through the origin; bias=true lifts that.")
    if not settings.kernel:
        sentences.append("For a curved boundary, try kernel=rbf or kernel=polynomial.")
    return sentences
