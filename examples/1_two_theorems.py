"""
The two theorems on one figure
==============================

For rows of norm at most D and margin M, Novikoff's theorem bounds the perceptron's mistakes by
D²/M² in any order. The leave-one-out argument of Vapnik and Chervonenkis then bounds the expected
error after training on K rows by D²/M²/(K + 1). This example measures both.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastptron

rng = np.random.default_rng(0)
points = rng.standard_normal((20_000, 5))
points /= np.linalg.norm(points, axis=1, keepdims=True)


def select_rows(gap):
    """Label points on the unit sphere by their first coordinate, and drop those within `gap`."""
    X = points[np.abs(points[:, 0]) >= gap]
    return X, X[:, 0] > 0


# %%
# Count the mistakes of a random order and of an adversary as the margin shrinks.

margins, bounds, mistakes = [], [], {"adversarial": [], "shuffled": []}
for gap in np.geomspace(0.02, 0.4, 7):
    X, y = select_rows(gap)
    margin = fastptron.margin(X, y, bias=False)
    margins.append(margin.lower)
    bounds.append(margin.mistake_bound)
    for order, counts in mistakes.items():
        counts.append(fastptron.train(X, y, bias=False, order=order).mistakes)

# %%
# Train on random samples of K rows, and test on all other rows.

X, y = select_rows(0.2)
sizes = 2 ** np.arange(2, 9)
errors = [
    fastptron.holdout(X, y, size=size, trials=200, bias=False).errors.mean() / (len(X) - size)
    for size in sizes
]
error_bounds = fastptron.margin(X, y, bias=False).mistake_bound / (sizes + 1)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
left.loglog(margins, bounds, "k--", label="bound D²/M²")
for order, counts in mistakes.items():
    left.loglog(margins, counts, "o-", label=f"{order} order")
left.set(title="Mistakes in training", xlabel="margin M", ylabel="mistakes")
left.set_xticks([0.02, 0.05, 0.1, 0.2, 0.4], ["0.02", "0.05", "0.1", "0.2", "0.4"])
left.minorticks_off()
right.loglog(sizes, error_bounds, "k--", label="bound D²/M²/(K + 1)")
right.loglog(sizes, errors, "o-", color="C1", label="shuffled order")
right.set(title="Error on new rows", xlabel="training rows K", ylabel="mean error rate")
left.legend()
right.legend()
plt.show()
