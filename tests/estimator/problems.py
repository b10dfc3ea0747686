"""Seeded classification problems, in columns of unlike units."""

import numpy as np


def generate_table(seed, row_count, feature_count=8, class_count=2, signal=6.0):
    """Return standard normal X, labels from a softmax model, and each row's true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, feature_count))
    weights = rng.standard_normal((feature_count, class_count))
    logits = X @ (weights * signal / np.linalg.norm(weights - weights.mean(axis=1)[:, None]))
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return X, y, probabilities / probabilities.sum(axis=1, keepdims=True)


def to_raw_units(X):
    """Give each column another scale and offset."""
    columns = np.arange(X.shape[1])
    return (X + 300 * (columns % 3)) * 10.0 ** (columns % 9 - 4)


def compute_error(model, X, y):
    return np.mean(model.predict(X) != y)


def get_planes(model):
    return np.c_[model.coef_, model.intercept_]
