"""The summary section of the check `novikoff`."""

import pandas as pd

from runner.checks.budget import NO_MARGIN, explain_cap
from runner.report import Result, Section, format_number, over_seeds
from runner.text import format_count

_TITLE = "Novikoff's bound"


def summary(results: list[Result]) -> list[Section]:
    if not (results := [result for result in results if result.tables]):
        return [Section(_TITLE, [NO_MARGIN])]
    if results[1:]:
        section = over_seeds(_TITLE, results, "novikoff", ["radius", "margin", "bound", "mistakes"])
    else:
        section = _summarize_job(results[0])
    if configs := [result.config for result in results if "proof" not in result.tables]:
        can_add_hinge = not any(
            config["multiclass"] or "hinge" in config["checks"] for config in configs
        )
        remedies = "slack=auto or checks=hinge" if can_add_hinge else "slack=auto"
        section.after.append(f"For a bound that needs no separator, try {remedies}.")
    return [section]


def _summarize_job(result: Result) -> Section:
    row, threshold = result.tables["novikoff"].iloc[0], result.config["threshold"]
    section = Section(_TITLE, verdict=row.verdict)
    add_sentence = section.before.append
    passes = "" if pd.isna(row.passes) else f" in {row.passes:,} pass{'es' * int(row.passes != 1)}"
    mistakes_text = "" if pd.isna(row.mistakes) else format_count(row.mistakes, "mistake") + passes
    if "proof" not in result.tables:
        add_sentence("Without a margin there is no bound to check.")
        section.in_short.append(
            "Novikoff's bound on the plain perceptron's mistakes does not apply."
        )
        if mistakes_text:
            add_sentence(f"Up to its limit the perceptron made {mistakes_text}.")
        return section
    model = "perceptron with slack" if row.slack else "plain perceptron"
    formula = "(D² + 2t)/M²" if threshold else "D²/M²"
    bound, is_finite = format_number(row.bound), row.bound < float("inf")
    if is_finite:
        add_sentence(f"In any order the perceptron makes at most {formula} = {bound} mistakes.")
    else:
        add_sentence(f"{formula} is too large to bound the mistakes of a run in float64.")
    subject, mistakes = f"On all the rows, the {model}", format_count(row.mistakes, "mistake")
    if row.verdict == "unfinished":
        remedy = explain_cap(result.config)
        add_sentence(f"It was stopped after {mistakes_text}, with rows still wrong. {remedy}")
        section.in_short.append(f"{subject} was stopped after {mistakes}, before it converged.")
        return section
    fraction = f", {100 * row.mistakes / row.bound:.3g}% of the bound" if is_finite else ""
    add_sentence(f"It made {mistakes_text}{fraction}.")
    comparison = f"; Novikoff's bound is {bound}" if is_finite else ""
    section.in_short.append(f"{subject} converged after {mistakes}{comparison}.")
    if threshold:
        add_sentence(
            f"With threshold t = {format_number(threshold)} it reached a margin of "
            f"{format_number(row.margin_reached)}; the theorem guarantees M·t/(D² + 2t) = "
            f"{format_number(row.margin_guaranteed)}."
        )
    return section
