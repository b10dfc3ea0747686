"""The summary sections and the figure of the check `soft`."""

from runner.checks.budget import NO_MARGIN
from runner.checks.classifier.suspects import summarize_suspects
from runner.checks.out_of_sample.summary import build_sections
from runner.report import NamedFigure, Result, Section

_TITLE = "Out-of-sample bound with the best slack"


def summary(results: list[Result]) -> list[Section]:
    if not (checked := [result for result in results if "_soft" in result.tables]):
        reason = "Not needed: the bound without slack already says something."
        if all(result.config["multiclass"] and result.has_kernel for result in results):
            reason = NO_MARGIN
        return [Section(_TITLE, [reason]), *summarize_suspects(results)]
    is_normalized = any(result.tables["_soft"].normalized[0] for result in checked)
    sections = build_sections(_TITLE, results, "soft", is_normalized)
    if results[1:]:
        return sections
    rows = "the normalized rows" if is_normalized else "the rows as given"
    sections[0].before.append(f"These figures are about {rows}.")
    if (order := results[0].tables["_soft"].order[0]) != results[0].config["order"].get("rule"):
        sections[0].after.append(f"These runs were {order}.")
    return [*sections, *summarize_suspects(results)]


def figures(results: list[Result]) -> list[NamedFigure]:
    from runner.checks.out_of_sample.figures import figures  # matplotlib is slow to import

    for result in (result for result in results if "_soft" in result.tables):
        result.labels["order"] = result.tables["_soft"].order[0]
    return figures(results, "soft", "soft_error")
