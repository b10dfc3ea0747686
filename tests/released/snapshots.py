"""Creates and describes the pickles that a release stores for later releases to load.

To add a release, run `python -m released.snapshots DIRECTORY` in tests/ with that release
installed. The stored files are never regenerated.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import fastptron
from fastptron import RBF, KernelPerceptron, Perceptron, Polynomial
from released.data import X, Y

FRAME = pd.DataFrame(X, columns=list("abcd"))
QUERIES = X[::3] * 0.75 + 0.125
SEPARABLE = np.where(X[:, 0] + X[:, 1] > 0.5, "yes", "no")
THREE_SEPARABLE = np.array(["p", "q", "r"])[X[:, :3].argmax(axis=1)]

#: The documented attributes of the results and the estimators.
ATTRIBUTES = """
    weights bias mistakes passes status trace classes columns slack updates compression
    lower upper support coefficients representable radius mistake_bound rivals shortfalls
    kind rows infinite infinite_bias dependent dependent_bias converged errors updated
    misclassified loo_errors bound_lower bound_upper gain priority shape degree gamma coef0
    coef_ intercept_ classes_ n_features_in_ feature_names_in_ threshold_ converged_ mistakes_
    n_iter_ class_mistakes_ support_ support_vectors_ dual_coef_
"""


def create_estimators():
    estimators = {
        "perceptron_unfitted": Perceptron(weights="pocket", max_iter=7),
        "perceptron_named": Perceptron().fit(FRAME, SEPARABLE),
        "perceptron_ovr": Perceptron(multi_class="ovr").fit(X, Y),
        "perceptron_voted_ovr": Perceptron(weights="voted", max_iter=4).fit(X, Y),
        "perceptron_voted_sparse": Perceptron(weights="voted", max_iter=4).fit(csr_array(X), Y % 2),
        "perceptron_streamed": Perceptron().partial_fit(X, Y, classes=[0, 1, 2]),
        "kernel_named": KernelPerceptron().fit(FRAME, SEPARABLE),
        "kernel_sparse": KernelPerceptron(gamma=0.25).fit(csr_array(X), Y),
    }
    for weights in "auto", "averaged", "voted", "pocket", "last":
        joint = Perceptron(weights=weights, multi_class="joint", max_iter=4)
        estimators[f"perceptron_joint_{weights}"] = joint.fit(X, Y)
    for kernel in "rbf", "poly", "linear":
        for weights, class_count in ("averaged", 2), ("voted", 3), ("last", 3):
            estimator = KernelPerceptron(kernel, weights=weights)
            estimators[f"kernel_{kernel}_{weights}"] = estimator.fit(X, Y % class_count)
    return estimators


def create_results():
    train, margin = fastptron.train, fastptron.margin
    return {
        "run_named": train(FRAME, SEPARABLE, order="shuffled", trace=True),
        "run_integer": train((4 * X).astype(int), SEPARABLE),
        "run_capped": train(X, Y % 2, max_passes=3),
        "run_permuted": train(X, SEPARABLE, order=np.arange(40)[::-1]),
        "run_slack": train(X, Y % 2, slack="auto"),
        "run_multiclass": train(X, THREE_SEPARABLE, multiclass=True),
        "run_multiclass_slack": train(X, Y, multiclass=True, slack=4),
        "run_rbf": train(X, SEPARABLE, kernel=RBF(0.25), order="shuffled"),
        "run_polynomial_sparse": train(csr_array(X), SEPARABLE, kernel=Polynomial(2)),
        "run_all_options": train(X, Y, multiclass=True, slack="auto", kernel=RBF(0.25)),
        "margin_named": margin(FRAME, SEPARABLE),
        "margin_inseparable": margin(X, Y % 2),
        "margin_slack": margin(X, Y % 2, slack=1),
        "margin_multiclass": margin(X, THREE_SEPARABLE, multiclass=True),
        "margin_rbf": margin(X, SEPARABLE, kernel=RBF(0.25)),
        "margin_polynomial_slack": margin(X, Y % 2, kernel=Polynomial(2), slack=2),
        "svm_margin": fastptron.svm_margin(X, SEPARABLE),
        "separation_complete": fastptron.separation(FRAME, SEPARABLE),
        "separation_quasi": fastptron.separation([[-1, 1], [0, 1], [0, 1], [1, 1]], [0, 0, 1, 1]),
        "holdout": fastptron.holdout(X, SEPARABLE, size=12, trials=5),
        "ladder": fastptron.ladder(X, SEPARABLE, size=12, trials=5),
        "worst_case": fastptron.worst_case([[1, 4], [1, -4], [1, 1]], [1, 1, 1], bias=False),
        "adversary": fastptron.adversary(X, SEPARABLE, margin(X, SEPARABLE)),
        "prepared": fastptron.prepare(FRAME),
        "prepared_sparse": fastptron.prepare(csr_array(X)),
        "polynomial": Polynomial(3, 0.5, 2),
    }


def describe(stored):
    """Return each attribute of `stored` and the result of each method, as JSON values."""
    values = {name: getattr(stored, name) for name in ATTRIBUTES.split() if hasattr(stored, name)}
    queries = QUERIES
    if hasattr(stored, "feature_names_in_"):
        queries = pd.DataFrame(QUERIES, columns=FRAME.columns)
    calls = {"predict": [queries], "decision_function": [queries], "bound": [2], "error_bound": []}
    for name, arguments in calls.items():
        if hasattr(stored, name):
            try:
                values[name] = getattr(stored, name)(*arguments)
            except ValueError:
                values[name] = "ValueError"
    if (expansion := getattr(stored, "expansion", None)) is not None:
        values |= {"expansion.X": expansion.X, "expansion.coefficients": expansion.coefficients}
    if isinstance(stored, fastptron.Prepared):
        values["train"] = fastptron.train(stored, SEPARABLE).weights
    if isinstance(stored, fastptron.Greedy):
        values["train"] = fastptron.train(X, SEPARABLE, order=stored).weights
    return {
        name: np.asarray(value.toarray() if hasattr(value, "toarray") else value).tolist()
        for name, value in values.items()
    }


def continue_training(perceptron):
    """Describe `perceptron` after a `partial_fit` on one row, which no shuffle can affect."""
    row = FRAME[:1] if hasattr(perceptron, "feature_names_in_") else X[:1]
    wrong_label = next(c for c in perceptron.classes_ if c != perceptron.predict(row)[0])
    return describe(perceptron.partial_fit(row, [wrong_label]))


def write_snapshots(directory):
    warnings.simplefilter("ignore")
    expected = {}
    for name, stored in (create_estimators() | create_results()).items():
        (directory / f"{name}.pkl").write_bytes(pickle.dumps(stored))
        expected[name] = {"type": type(stored).__name__, "loaded": describe(stored)}
        if isinstance(stored, Perceptron) and hasattr(stored, "classes_"):
            expected[name]["continued"] = continue_training(stored)
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (directory / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_snapshots(Path(sys.argv[1]))
