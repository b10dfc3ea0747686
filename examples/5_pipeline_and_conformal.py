"""
A pipeline, a grid search and conformal prediction
==================================================

`~fastptron.Perceptron` is a scikit-learn classifier, so it works in pipelines and model selection.
Its probabilities can also be turned into prediction sets that contain the true class at a rate
that you choose.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from fastptron import Perceptron

X, y = load_digits(return_X_y=True)
X_train, X_other, y_train, y_other = train_test_split(X, y, test_size=0.6, random_state=0)
X_calibration, X_test, y_calibration, y_test = train_test_split(
    X_other, y_other, test_size=0.5, random_state=0
)

# %%
# The estimator normalizes its input, so the pipeline needs no scaler.

search = GridSearchCV(
    make_pipeline(PCA(), Perceptron()),
    {"pca__n_components": [10, 20, 40], "perceptron__multi_class": ["joint", "ovr"]},
).fit(X_train, y_train)
accuracy = search.score(X_test, y_test)
print(search.best_params_)
print(f"test accuracy: {accuracy:.1%}")

# %%
# Split conformal prediction ranks the probabilities of the true classes on rows that the search
# has not seen, and keeps every class whose probability reaches the resulting cutoff. If rows are
# exchangeable, a set contains the true class with probability at least 1 - ``alpha``, averaged over
# calibration sets. The coverage of one test set varies around that.

alpha, n = 0.02, len(y_calibration)
true_probabilities = search.predict_proba(X_calibration)[np.arange(n), y_calibration]
cutoff = np.sort(true_probabilities)[int(alpha * (n + 1)) - 1]
prediction_sets = search.predict_proba(X_test) >= cutoff

coverage = prediction_sets[np.arange(len(y_test)), y_test].mean()
mean_size = prediction_sets.sum(axis=1).mean()
print(f"coverage: {coverage:.1%}, with {mean_size:.2f} classes in the average set")

plt.figure(figsize=(6, 3), layout="constrained")
set_sizes, counts = np.unique_counts(prediction_sets.sum(axis=1))
plt.bar(set_sizes.astype(str), counts)
plt.xlabel("classes in the prediction set")
plt.ylabel("test rows")
plt.show()
