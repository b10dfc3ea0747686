"""The summary of the check `classifier`."""

import math
from typing import Any

import pandas as pd

from runner.checks.classifier.split import MIN_GROUPS
from runner.checks.classifier.suspects import summarize_suspects
from runner.report import Result, Section, format_number, over_seeds
from runner.text import format_count, format_list, format_percent

_TITLE = "Classifier"
_LISTED_NAMES = 5
_INDEPENDENT_ROWS = "check.classifier.independent_rows=true"


def summarize_results(results: list[Result]) -> list[Section]:
    if results[1:]:
        columns = ["error", "error_bound", "cv_error", "baseline_error", "auc"]
        return [over_seeds(_TITLE, results, "classifier", columns)]
    result = results[0]
    tables = result.tables
    metrics, details = tables["classifier"].iloc[0], tables["_classifier"].iloc[0]
    if "coefficients" not in tables:
        sentence = "No classifier was fitted, because all rows have the same label."
        return [Section(_TITLE, [sentence], in_short=[sentence])]
    name = f"The classifier ({'Kernel' * result.has_kernel}Perceptron, in model.pickle)"
    section = Section(_TITLE)
    if metrics.test_size:
        section.in_short = _describe_errors(name, metrics, details)
        section.before = _describe_test(result, metrics, details)
        section.table = _tabulate_class_errors(tables["confusion"], tables["_classes"])
    else:
        section.in_short = [_explain_missing_test(name, metrics, details)]
        section.before = [*section.in_short]
    section.after = _describe_small_classes(tables["_classes"], section.table)
    if len(importances := sum_importances(tables["coefficients"])):
        largest = importances.head(_LISTED_NAMES).items()
        features = [f"{feature} ({value:.0%})" for feature, value in largest]
        section.before.append(f"Most important features: {', '.join(features)}.")
    if "predictions" in tables:
        counts = tables["predictions"].prediction.value_counts()
        parts = [f"{count:,} as {label!s}" for label, count in counts.items()]
        section.in_short.append(
            f"predictions.csv has that classifier's predictions for "
            f"{format_count(counts.sum(), 'row')}: {format_list(parts, _LISTED_NAMES)}."
        )
    return [section, *summarize_suspects(results)]


def sum_importances(coefficients: pd.DataFrame) -> pd.Series[float]:
    """Return the positive importances by feature name, summed over classes, in decreasing order."""
    rows = coefficients[coefficients.importance > 0]
    names = rows["name"].fillna("feature " + rows.feature.astype("string"))
    names = names.mask(names.str.isdecimal(), "column " + names)
    return rows.importance.groupby(names.to_numpy()).sum().sort_values(ascending=False)


def _describe_errors(name: str, metrics: Any, details: Any) -> list[str]:
    error, baseline = format_percent(metrics.error), format_percent(metrics.baseline_error)
    comparison = "" if metrics.error < metrics.baseline_error else " So it is no better than that."
    new_rows = "rows from new groups" if details.has_declared_groups else "new rows"
    return [
        f"{name} gets {error} of {int(metrics.test_size):,} test rows wrong. Always predicting "
        f"the majority class, {details.majority_label}, gets {baseline} wrong.{comparison}",
        f"With {100 * metrics.confidence:g}% confidence, that classifier gets at most "
        f"{format_percent(metrics.error_bound, math.ceil)} of {new_rows} wrong.",
    ]


def _describe_test(result: Result, metrics: Any, details: Any) -> list[str]:
    row_count = result.tables["_classes"]["size"].sum()
    auc = "" if math.isnan(metrics.auc) else f", AUC {metrics.auc:.3f}"
    sentences = [
        f"Trained on {int(metrics.train_size):,} random rows and tested on another "
        f"{int(metrics.test_size):,}: error {format_percent(metrics.error)}, balanced error "
        f"{format_percent(metrics.balanced_error)}{auc}. Cross-validation on all rows gives an "
        f"error of {format_percent(metrics.cv_error)}.",
        f"The Clopper-Pearson bound is {format_percent(metrics.error_bound, math.ceil)}. It "
        "assumes that new rows come from the same source, and that no setting was chosen by "
        "looking at these test results.",
    ]
    if details.group_count < row_count:
        kind = "independent groups" if details.has_declared_groups else "distinct feature vectors"
        sentences.append(
            f"The {row_count:,} rows have {details.group_count:,} {kind}. Each is kept on one "
            "side of every split, and the bound allows for that."
        )
        if details.group_count < 0.8 * row_count and not details.has_declared_groups:
            sentences.append(
                "If equal rows are separate observations and not copies, the bound is "
                f"{format_percent(details.independent_bound, math.ceil)}; {_INDEPENDENT_ROWS} "
                "treats them so."
            )
    if count := details.get("cross_group_copies"):
        sentences.append(
            f"Rows that repeat a row of another group: {count:,}. They count as independent; if "
            "they are copies, the error and the bound are too low."
        )
    is_weighted = result.config["check"].get("classifier", {}).get("class_weight")
    sizes = result.tables["_classes"]["size"]
    is_imbalanced = sizes.max() > 4 * sizes.min()
    if is_imbalanced and metrics.balanced_error > 2 * metrics.error and not is_weighted:
        sentences.append(
            "Small classes have higher errors. check.classifier.class_weight=balanced gives all "
            "classes equal weight, usually at the cost of a higher overall error."
        )
    return sentences


def _explain_missing_test(name: str, metrics: Any, details: Any) -> str:
    count, advice = details.group_count, ""
    if count >= MIN_GROUPS:
        reason = "the random split left a single class to train on"
    elif details.has_declared_groups:
        reason = f"a test needs {MIN_GROUPS} groups, and there are {count}"
    else:
        reason = f"a test needs {MIN_GROUPS} distinct rows, and there are {count}"
        if metrics.train_size >= MIN_GROUPS:
            advice = f" If equal rows are separate observations, set {_INDEPENDENT_ROWS}."
    return f"{name} was fitted on all rows. Its error cannot be measured: {reason}.{advice}"


def _tabulate_class_errors(confusion: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    def count_rows(pairs: pd.DataFrame) -> Any:
        return pairs.groupby("label")["count"].sum().reindex(classes.label, fill_value=0).to_numpy()

    sizes = count_rows(confusion)
    errors = count_rows(confusion[confusion.label != confusion.prediction])
    rates = [
        format_percent(k / size) if size else "" for k, size in zip(errors, sizes, strict=True)
    ]
    columns = {"class": classes.label, "rows": classes["size"], "test rows": sizes}
    return pd.DataFrame(columns | {"wrong": errors, "error": rates})


def _describe_small_classes(classes: pd.DataFrame, errors: pd.DataFrame | None) -> list[str]:
    is_single, sentences = classes["size"] == 1, []
    problems = [(is_single, "A class with one row cannot be both learned and tested")]
    if errors is not None:
        test_sizes = errors["test rows"]
        problems += [
            (test_sizes == 0, "The error of a class with no test row was not measured"),
            (test_sizes == classes["size"], "A class with no training row is never predicted"),
        ]
    for is_affected, problem in problems:
        if len(labels := classes.label[is_affected].map(format_number).tolist()):
            sentences.append(f"{problem}: {format_list(labels, _LISTED_NAMES)}.")
    return sentences
