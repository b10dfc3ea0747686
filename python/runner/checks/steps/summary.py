"""The interactive step-through. Values are computed here exactly; steps.js only draws them."""

import math
from decimal import Context, Decimal
from fractions import Fraction
from importlib import resources
from typing import Any

import pandas as pd

from runner.report import Result, Section, format_number

_MAX_RUNS = 6
_PADDING = Fraction(1, 10)
_CHAIN = ("floor", "alignment", "norm", "ceiling")
Span = tuple[Fraction, Fraction]  # the start and length of an axis


def summary(results: list[Result]) -> list[Section]:
    two_feature = [result for result in results if "_steps" in result.tables]
    if not two_feature or not results[0].config["report"]:
        return []
    two_feature.sort(key=lambda result: result.labels["seed"] != results[0].labels["seed"])
    sentence = "In the report, step through the run: each wrong row, and how it moves the boundary."
    section = Section("Update by update", [sentence])
    if len(two_feature) > _MAX_RUNS:
        section.before.append(f"It shows {_MAX_RUNS} of the {len(two_feature):,} runs.")
    section.html = _render_page([_serialize_run(result) for result in two_feature[:_MAX_RUNS]])
    return [section]


def _render_page(runs: list[dict[str, Any]]) -> str:
    import jinja2  # imported only when a report is written

    files = resources.files("runner.checks.steps")
    template = jinja2.Environment(autoescape=True).from_string(
        (files / "steps.html").read_text("utf-8")
    )
    return template.render(runs=runs, script=(files / "steps.js").read_text("utf-8"))


def _serialize_run(result: Result) -> dict[str, Any]:
    (metadata,), rows = result.tables["_steps_run"].itertuples(), result.tables["_steps_rows"]
    steps, config = result.tables["_steps"], result.config
    view = _compute_view(rows, config["bias"])
    radius_formula = "(D² + 2t)" if config["threshold"] else "D²"
    return {
        "name": result.format_labels(result.varied),
        "classes": [format_number(metadata.negative), format_number(metadata.positive)],
        "axes": [
            {"name": format_number(name), "ends": _format_axis_limits(span)}
            for name, span in zip((metadata.x1, metadata.x2), view, strict=True)
        ],
        "terms": ["m·M", "u·w", "|w|", f"√(m·{radius_formula})"],
        "rows": [[*_to_view_point(row, view), row.y] for row in rows.itertuples()],
        "steps": [_serialize_step(step, metadata, config, view) for step in steps.itertuples()],
        "last": int(steps.m.iloc[-1]),
        "end": "Now no row is wrong." if metadata.converged else "Rows are still wrong.",
        "notes": " ".join(_build_notes(metadata, result, radius_formula)),
    }


def _build_notes(metadata: Any, result: Result, radius_formula: str) -> list[str]:
    steps, drawn = result.tables["_steps"], len(result.tables["_steps_rows"])
    last, radius = steps.m.iloc[-1], f"D = {format_number(metadata.radius)}"
    if metadata.margin:
        bound_text = f"meet at m = {format_number(metadata.bound)}, so the run must end by then"
        if metadata.bound == math.inf:
            bound_text = "are so far apart that rounding may keep them from meeting"
        notes = [
            f"After m updates, w has gone at least m·M along the best unit separator u, yet |w|² "
            f"is at most m·{radius_formula}. With M = {format_number(metadata.margin)} and "
            f"{radius}, the two sides {bound_text}."
        ]
    else:
        notes = [f"The ceiling holds on any data, here with {radius}. With no margin, no floor."]
    if result.config["bias"]:
        notes.append("In the inequality, w includes b.")
    if metadata.slack:
        notes.append(
            f"With slack λ = {format_number(metadata.slack)}, each row has a coordinate of its "
            "own, which counts in M, D, u and |w| and is not drawn. So a row on the wrong side of "
            "the boundary may need no more updates."
        )
    if not metadata.own_order:
        notes.append("There is no separator, so the rows were taken in input order.")
    if not metadata.converged:
        notes.append(f"The run was followed for its first {last:,} updates.")
    if len(steps) < last:
        notes.append(f"{len(steps):,} are shown: the first, the last, and some evenly between.")
    if drawn < metadata.n:
        notes.append(f"{drawn:,} of the {metadata.n:,} rows are drawn.")
    return notes


def _serialize_step(
    step: Any, metadata: Any, config: dict[str, Any], view: list[Span]
) -> dict[str, Any]:
    old = [Fraction(value) for value in (step.old_w1, step.old_w2, step.old_b)]
    new = [Fraction(value) for value in (step.w1, step.w2, step.b)]
    x, threshold = (Fraction(step.x1), Fraction(step.x2)), Fraction(config["threshold"])
    slack_term = Fraction(metadata.slack) * step.earlier
    score = step.y * (old[0] * x[0] + old[1] * x[1] + old[2]) + slack_term
    # The points whose score equals the threshold.
    threshold_plane = [*old[:2], old[2] + step.y * (slack_term - threshold)]
    formula = "y·(w·x + b)" if config["bias"] else "y·w·x"
    formula += f" + λ·{step.earlier:,}" * bool(metadata.slack)
    line = f" (line {step.line:,} of the file)" * bool(step.line)
    update_text = f"w goes from {_format_pair(old)} to {_format_pair(new)}"
    update_text += (
        f", and b from {_format_number(old[2])} to {_format_number(new[2])}" * config["bias"]
    )
    chain = [getattr(step, term) for term in _CHAIN[0 if metadata.margin else 2 :]]
    scale = step.ceiling if 0 < step.ceiling < math.inf else math.inf
    return {
        "m": step.m,
        "at": _to_view_point(step, view),
        "before": _to_view_plane(old, view),
        "after": _to_view_plane(new, view),
        "band": [_to_view_plane(threshold_plane, view)] * bool(threshold or metadata.slack),
        "text": f"Row {step.row:,}{line} has x = {_format_pair(x)} and y = {step.y:+}. Its score, "
        f"{formula} = {_format_number(score)}, is not above {_format_number(threshold)}. "
        f"So {update_text}.",
        "chain": [[format_number(v), round(v / scale, 3) if v < math.inf else 0] for v in chain],
    }


def _compute_view(rows: pd.DataFrame, bias: bool) -> list[Span]:
    """The axis ranges, equal if their ratio is below 3. Without a bias they include 0."""
    columns = [[*rows[name].tolist(), *[0] * (not bias)] for name in ("x1", "x2")]
    limits = [(Fraction(min(values)), Fraction(max(values))) for values in columns]
    lengths = [high - low or abs(high) or Fraction(1) for low, high in limits]
    if max(lengths) < 3 * min(lengths):
        lengths = [max(lengths)] * 2
    padded = [length * (1 + 2 * _PADDING) for length in lengths]
    return [((a + b - length) / 2, length) for (a, b), length in zip(limits, padded, strict=True)]


def _to_view_point(row: Any, view: list[Span]) -> list[float]:
    """The coordinates of `row` in the view, which is the unit square."""
    pairs = zip((row.x1, row.x2), view, strict=True)
    return [round(float((Fraction(x) - start) / length), 4) for x, (start, length) in pairs]


def _to_view_plane(w: list[Fraction], view: list[Span]) -> list[float]:
    """The plane `w` in view coordinates, scaled to the float64 range."""
    (left, width), (bottom, height) = view
    plane = w[0] * width, w[1] * height, w[0] * left + w[1] * bottom + w[2]
    scale = max(map(abs, plane)) or 1
    return [round(float(part / scale), 6) for part in plane]


def _format_axis_limits(span: Span) -> list[str]:
    """The limits of an axis, with enough digits to distinguish them."""
    start, length = span
    digits = 2 + len(str(int(abs(start) / length)))
    return [_format_number(start, digits), _format_number(start + length, digits)]


def _format_pair(values: Any) -> str:
    return f"({_format_number(values[0])}, {_format_number(values[1])})"


def _format_number(value: Fraction, digits: int = 4) -> str:
    """Format an integer in full and other values to `digits` digits, even outside float64.

    >>> [_format_number(Fraction(value)) for value in (-123456, 0.1, 1234567.5, 10**400)]
    ['-123456', '0.1', '1.235e+6', '1e+400']
    """
    if value.denominator == 1 and abs(value) < 10**15:
        return str(value)
    rounded = Context(digits).divide(Decimal(value.numerator), Decimal(value.denominator))
    rounded = rounded.normalize()
    return format(rounded, "f" if -5 < rounded.adjusted() < max(digits, 6) else "e")
