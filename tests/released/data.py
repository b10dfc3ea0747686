"""The training data of the stored pickles. Commit 9f058fc wrote those in this directory."""

import numpy as np

X = (np.arange(160).reshape(40, 4) ** 3 % 23 - 11) / 4
Y = np.arange(40) ** 2 % 7 % 3


def record_training_states(model, classes):
    """Return the model's state as loaded, after `partial_fit`, a warm start and a refit."""
    y, states = Y % classes, []
    for step in (
        lambda: None,
        lambda: model.partial_fit(X[30:], y[30:]),
        lambda: model.set_params(warm_start=True, max_iter=3).fit(X, y),
        lambda: model.set_params(warm_start=False, max_iter=None).fit(X, y),
    ):
        step()
        predicted = "".join(map(str, model.predict(X)))
        weights = np.c_[model.coef_, model.intercept_].tolist()
        states.append([weights, predicted, model.mistakes_, model.n_iter_])
    return states
