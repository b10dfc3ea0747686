"""The summary sections of the out-of-sample bound and its ladder."""

import math
from typing import Any

import pandas as pd

from runner.checks.budget import NO_MARGIN, explain_cap
from runner.checks.out_of_sample import RUNGS
from runner.report import MAX_ROWS, Result, Section, format_number, over_seeds
from runner.text import format_count, format_percent

_TITLE = "Out-of-sample bound"
_MEANINGS = {  # in order of precedence for the section's verdict
    "violated": "the error's whole interval is above the bound, or a step of the ladder failed",
    "unfinished": "some trials were stopped with rows still wrong",
    "confirmed": "the error's whole interval is within the bound",
    "inconclusive": "the interval contains the bound; more trials would narrow it",
    "vacuous": "the bound is 1 or more, so it says nothing",
}


def summary(results: list[Result]) -> list[Section]:
    return build_sections(_TITLE, results, "out_of_sample", results[0].config["normalize"] is True)


def build_sections(
    title: str, results: list[Result], name: str, is_normalized: bool
) -> list[Section]:
    """The sections for the table `name`, which has the columns of `out_of_sample`."""
    tables = [table for result in results if len(table := result.tables[name])]
    if not tables:
        first = results[0]
        reason = "Not checked: the theorem needs a separator or slack, and two rows."
        lacks_margin = first.has_kernel and not first.status and not first.config["slack"]
        return [Section(title, [NO_MARGIN if lacks_margin else reason])]
    table, has_threshold = pd.concat(tables), any(result.config["threshold"] for result in results)
    measured = ["error", *["misclassified"] * has_threshold]
    if results[1:]:
        section = _summarize_sweep(title, results, name, measured)
    else:
        section = _summarize_job(title, results[0], table, measured)
        caveat = " Rows repeat or share a group, so this is about this data set, not new rows."
        caveat *= bool(results[0].tables[f"_{name}_duplicates"].rows[0])
        sentences = _describe_largest_size(table.iloc[-1], name, is_normalized)
        section.in_short = [sentence + caveat for sentence in sentences]
    assert section.table is not None
    names = {"sample_size": "K", "error_se": "s.e.", "error_low": "low", "error_high": "high"}
    names["error"] = "updates" if has_threshold else "error"
    section.table = section.table.rename(columns=names)
    add_sentence, violated = section.after.append, table.verdict == "violated"
    if not table.confidence.eq(1).all():
        level = f"{table.confidence.min():.0%}"
        add_sentence(
            f"The intervals of one job in this table hold together with {level} confidence."
        )
    if has_threshold:
        add_sentence(
            "With a threshold the bound is on updates: unseen rows with y·score ≤ t. Those that "
            "are misclassified, with y·score ≤ 0, are among them."
        )
    if (ties := table.tied.sum() / (table.error[table.tied.notna()].sum() or 1)) > 0.05:
        add_sentence(
            f"About {ties:.0%} of these errors are ties: a score of exactly 0 counts as wrong."
        )
    checked = (result.tables for result in results if len(result.tables[name]))
    if any(tables[f"_{name}_duplicates"].rows[0] for tables in checked):
        add_sentence(
            "Some rows are duplicates or share a group, and a sample may hold an unseen row's "
            "copy. These figures are about the other rows of this data set, not about new rows."
        )
    if not table.covered.all():
        add_sentence(
            "The theorem does not cover an order that is not declared deletion stable, "
            "so a violation under one contradicts nothing."
        )
    if (violated & table.covered).any():
        add_sentence(
            "This order is declared covered, so either that declaration or the code is wrong."
        )
    has_ladder = "loo_error" in table and not results[1:]
    return [section, _summarize_ladder(table)] if has_ladder else [section]


def _describe_largest_size(row: pd.Series[Any], name: str, is_normalized: bool) -> list[str]:
    """One sentence on the last row of the table `name`, if its trials converged."""
    if row.unfinished_trials or (row.bound >= 1 and name == "out_of_sample"):
        return []
    slack = format_number(row.slack)
    model = f"perceptron with slack λ = {slack}" if row.slack else "plain perceptron"
    noun = "random normalized row" if is_normalized else "random row"
    bound = "; the out-of-sample bound says nothing"
    if row.bound < 1:
        bound = f"; the out-of-sample bound is {format_percent(row.bound, math.ceil)}"
    return [
        f"Trained on {format_count(row.sample_size, noun)}, the {model} gets "
        f"{format_percent(row.misclassified)} of the others wrong on average{bound}."
    ]


def _summarize_sweep(title: str, results: list[Result], name: str, measured: list[str]) -> Section:
    columns = [*measured, "bound", "error_high"]
    section = over_seeds(title, results, name, columns, by=["sample_size"])
    if (rows := section.table) is not None and len(rows) > MAX_ROWS // 2:
        sizes = pd.to_numeric(rows.sample_size.astype(str).str.replace(",", ""))
        section.table = rows[~(sizes.diff(-1) < 0) | rows.verdict.str.contains("violated")]
        section.before.append("The table has each setting's largest K, and any violation.")
    return section


def _summarize_job(title: str, result: Result, table: pd.DataFrame, measured: list[str]) -> Section:
    verdicts = [verdict for verdict in _MEANINGS if verdict in set(table.verdict)]
    section = Section(title, verdict=verdicts[0])
    terms = ("update rate", "(D² + 2t)") if result.config["threshold"] else ("error", "D²")
    section.before.append(
        f"Trained on K random rows until none is wrong, the perceptron's expected {terms[0]} on "
        f"the other rows is at most ({terms[1]}/M²)/(K + 1)."
    )
    if soft := bool(table.slack.any()):
        section.before.append(
            "Here D² includes the slack λ, and M is that of all N rows with slack λ·N/(K + 1)."
        )
    interval = [] if result.config["exact"] else ["error_se", "error_low", "error_high"]
    if not interval:
        section.before.append("Every sample was enumerated, so each error is its own interval.")
    columns = ["sample_size", "trials", "error", *interval, *measured[1:], "bound", "verdict"]
    columns[-2:-2] = ["slack"] * soft
    table = table.assign(error_low=table.error_low.where(table.error_low > 1e-6, 0))
    section.table = table[columns]
    section.after += [f"{verdict.capitalize()}: {_MEANINGS[verdict]}." for verdict in verdicts]
    if unfinished_count := int(table.unfinished_trials.sum()):
        section.after.append(
            f"{format_count(unfinished_count, 'trial')} stopped. {explain_cap(result.config)}"
        )
    return section


def _summarize_ladder(table: pd.DataFrame) -> Section:
    steps = (
        "The steps of the proof. On K + 1 rows: leave-one-out errors ≤ rows updated ≤ mistakes ≤ "
        "the sample's own bound ≤ the population's, each over K + 1. The first is the error."
    )
    names = ["K", "leave-one-out", "updated", "mistakes", "sample's bound", "bound"]
    rungs = table[["sample_size", *RUNGS, "bound"]].set_axis(names, axis="columns")
    outcome = "Every inequality held in every trial."
    if table.slack.any():
        outcome = (
            "The steps held in every trial, but for the last, which with slack is on the mean."
        )
    if unstable := int(table.unstable_trials.sum()):
        outcome = (
            f"In {format_count(unstable, 'trial')} deleting rows that were never updated changed "
            "the run: this order is not deletion stable, so the first step need not hold."
        )
    elif broken := int(table.broken_trials.sum()):
        outcome = f"In {format_count(broken, 'trial')} an inequality failed."
    return Section("The ladder", [steps], rungs, [outcome])
