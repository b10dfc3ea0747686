"""The default threshold and number of passes."""

import numpy as np
import pytest
from scipy import sparse

from estimator.problems import generate_table
from fastptron import Perceptron, reference


def replay_default_fit(rows, y, pass_count):
    """Return the number of updates, the last threshold and the number of rows in each pass."""
    present, _ = reference.make_presenter("reshuffled", 0, 0)
    weights, last_updates = np.zeros((y.max() + 1, rows.shape[1])), np.zeros(len(y))
    threshold, updates, sizes = 0.5, [], []
    for number in range(1, pass_count + 1):
        is_full = number <= 4 or number % 8 == 0 or not updates[-1]
        indices = np.flatnonzero(is_full | (last_updates >= max(2, number - 12))).tolist()
        for row in present(indices, None, number - 1):
            scores = weights @ rows[row]
            rival = np.where(np.arange(len(scores)) == y[row], -np.inf, scores).argmax()
            if scores[y[row]] - scores[rival] <= threshold:
                weights[[y[row], rival]] += np.outer([1, -1], rows[row])
                last_updates[row] = number
        updates.append(np.count_nonzero(last_updates == number))
        sizes.append(len(indices))
        if 2 * updates[-1] ** 2 <= len(y) and number < 48:
            threshold = min(8, 2 * threshold)
    return sum(updates), threshold, sizes


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_separated_classes_raise_the_threshold_and_shrink_the_passes(layout):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = 3 * np.eye(3, 8)[y] + rng.standard_normal((300, 8)) / 2
    model = Perceptron().fit(layout(X), y)
    rows = model.normalization_.transform(X)
    mistakes, threshold, sizes = replay_default_fit(rows, y, model.n_iter_)
    assert (model.mistakes_, model.threshold_) == (mistakes, threshold)
    assert threshold >= 4
    assert np.mean(sizes) < 0.6 * len(y)


@pytest.mark.parametrize("class_count", [2, 4])
def test_noisy_labels_end_the_fit_at_the_first_plateau(class_count):
    X, y, _ = generate_table(0, 1000, 12, class_count, signal=0.3)
    model = Perceptron().fit(X, y)
    assert (model.n_iter_, model.threshold_) == (8, 0.5)


def test_correlated_columns_get_more_passes():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((1000, 6))
    y = X[:, :3].argmax(axis=1)
    X += 5 * rng.standard_normal((1000, 1))
    assert Perceptron().fit(X, y).n_iter_ > 24
