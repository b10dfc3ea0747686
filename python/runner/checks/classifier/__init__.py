"""The default estimator on a random 70% of the rows: its test error, bound and predictions."""

import operator
import pickle
from typing import Any

import numpy as np
import pandas as pd

from runner import progress
from runner.checks.classifier import split, suspects
from runner.checks.classifier.coefficients import tabulate_coefficients
from runner.checks.classifier.training import Model, Trainer
from runner.duplicates import list_groups
from runner.errors import RunError
from runner.population import FloatArray, IndexArray, Population
from runner.settings import Settings, validate_confidence

_MAX_DENSE_CONFUSION_CLASSES = 50  # above it, `confusion` omits zero counts
_METRICS = ("error", "error_bound", "confidence", "cv_error", "baseline_error", "balanced_error")


def check(
    population: Population,
    order: Any,
    settings: Settings,
    confidence: float = 0.95,
    class_weight: Any = None,
    independent_rows: bool = False,
) -> dict[str, Any]:
    """Return the tables that docs/runner.md lists, and the fitted estimator as model.pickle."""
    validate_confidence("classifier", confidence)
    has_declared_groups = population.declared_groups is not None
    if independent_rows and has_declared_groups:
        raise RunError("check.classifier.independent_rows cannot be combined with dataset.group")
    trainer, all_rows = Trainer(population, class_weight), np.arange(population.n)
    groups = all_rows if independent_rows else split.find_groups(population)
    rows = split.split_rows(groups, settings.seed, has_declared_groups)
    group_count = len(list_groups(groups))
    metrics: dict[str, Any] = {"train_size": population.n, "test_size": 0}
    metrics |= dict.fromkeys((*_METRICS, "auc"), np.nan)
    metrics |= {"confidence": confidence, "duplicate_rows": population.duplicate_count}
    details = {"group_count": group_count, "has_declared_groups": has_declared_groups}
    if has_declared_groups:
        details["cross_group_copies"] = (groups[population.equal_rows] != groups).sum()
    outputs: dict[str, Any] = {"suspects": suspects.create_empty_table()}
    if trainer.can_fit(all_rows):
        is_testable = group_count >= split.MIN_GROUPS and trainer.can_fit(rows.train)
        train = rows.train if is_testable else all_rows
        with progress.bar("Fitting the classifier"):
            model = trainer.fit(train)
        if is_testable:
            outputs |= _test_model(trainer, model, rows, metrics, details)
        if group_count >= split.MIN_GROUPS:
            probabilities = trainer.cross_validate(groups)
            metrics["cv_error"] = (probabilities.argmax(axis=1) != trainer.y).mean()
            if class_weight is not None:  # weights bias the probabilities against large classes
                probabilities = Trainer(population).cross_validate(groups)
            outputs["suspects"] = suspects.tabulate_suspects(trainer, groups, probabilities)
        outputs["coefficients"] = tabulate_coefficients(trainer, model, train)
        if getattr(model.data, "prediction", None) is not None:
            outputs["predictions"] = _predict_file(trainer, model)
        outputs["model.pickle"] = _serialize_model(population, model)
    classes = pd.DataFrame({"label": trainer.labels.astype(str)})
    classes["size"] = np.bincount(trainer.y, minlength=len(classes))
    private = {"_classifier": pd.DataFrame([details]), "_classes": classes}
    return {"classifier": pd.DataFrame([metrics]), **outputs, **private}


def _test_model(
    trainer: Trainer,
    model: Model,
    rows: split.Split,
    metrics: dict[str, Any],
    details: dict[str, Any],
) -> dict[str, pd.DataFrame]:
    """Add the test results to `metrics` and `details`; return `confusion` and `test_rows`."""
    population, names, y = trainer.population, trainer.labels.astype(str), trainer.y[rows.test]
    evaluated = list_groups(np.r_[rows.test, rows.unused])
    probabilities = trainer.predict_probabilities(model, model.X, evaluated)
    is_error = np.zeros(population.n, bool)
    is_error[evaluated] = probabilities.argmax(axis=1) != trainer.y[evaluated]
    probabilities = probabilities[evaluated.searchsorted(rows.test)]
    predictions = probabilities.argmax(axis=1)
    majority = np.bincount(trainer.y[rows.train]).argmax()
    scores = _compute_log_odds(probabilities, y)
    metrics |= {
        "train_size": len(rows.train),
        "test_size": len(y),
        "error": (predictions != y).mean(),
        "error_bound": split.compute_error_bound(rows, is_error, metrics["confidence"]),
        "baseline_error": (y != majority).mean(),
        "balanced_error": pd.Series(predictions != y).groupby(y).mean().mean(),
        "auc": _compute_auc(probabilities if len(names) > 2 else np.c_[-scores, scores], y),
    }
    details["majority_label"] = names[majority]
    details["independent_bound"] = split.compute_clopper_pearson(
        is_error[rows.unused], metrics["confidence"]
    )
    counts = pd.DataFrame({"label": y, "prediction": predictions}).value_counts().sort_index()
    if len(names) <= _MAX_DENSE_CONFUSION_CLASSES:
        pairs = pd.MultiIndex.from_product([range(len(names))] * 2, names=counts.index.names)
        counts = counts.reindex(pairs, fill_value=0)
    confusion = counts.reset_index()
    return {
        "confusion": confusion.assign(
            label=names[confusion.label], prediction=names[confusion.prediction]
        ),
        "test_rows": population.listed(rows.test).assign(
            label=names[y], prediction=names[predictions], score=scores
        ),
    }


def _compute_log_odds(probabilities: FloatArray, y: IndexArray) -> FloatArray:
    """Return the log-odds of the positive class, or of class `y` against the likeliest other."""
    logs = np.log(probabilities.clip(np.finfo(float).tiny))
    if logs.shape[1] == 2:
        return logs[:, 1] - logs[:, 0]
    label_logs, logs[np.arange(len(y)), y] = logs[np.arange(len(y)), y], -np.inf
    return np.asarray(label_logs - logs.max(axis=1))


def _compute_auc(scores: FloatArray, y: IndexArray) -> float:
    """Return the mean one-vs-rest area under the ROC curve, over the classes that are in `y`."""
    if len(classes := np.unique(y)) < 2:
        return np.nan
    areas = []
    for index in classes:  # the Mann-Whitney statistic, from the mean rank of the class
        ranks = pd.Series(scores[:, index]).rank()[y == index]
        areas.append((ranks.mean() - (len(ranks) + 1) / 2) / (len(y) - len(ranks)))
    return float(np.mean(areas))


def _serialize_model(population: Population, model: Model) -> bytes:
    """Pickle the estimator so that it accepts rows in the form in which the user gave them."""
    estimator = model.estimator.set_params(n_jobs=None)
    if population.prepared.columns is not None:  # X was a table
        estimator.feature_names_in_ = np.array(population.prepared.columns, object)
    if population.d < population.width:  # empty sparse columns were dropped
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer

        select_columns = operator.itemgetter((slice(None), population.features))
        selector = FunctionTransformer(select_columns, validate=True, accept_sparse=True)
        estimator = make_pipeline(selector, estimator)
    return pickle.dumps(estimator)


def _predict_file(trainer: Trainer, model: Model) -> pd.DataFrame:
    file = model.data.prediction
    X = trainer.select_features(file.X)
    probabilities = trainer.predict_probabilities(model, X, np.arange(X.shape[0]))
    table = pd.DataFrame({"row": file.rows, "line": file.lines})
    return table.astype({"row": "int64", "line": "Int64"}).assign(
        prediction=trainer.labels.astype(str)[probabilities.argmax(axis=1)],
        probability=probabilities.max(axis=1),
    )
