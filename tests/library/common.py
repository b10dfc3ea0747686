"""Data sets and helpers that several test modules share."""

from sklearn.datasets import load_digits

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, 1, 1, -1]
DIGITS, DIGIT = load_digits(return_X_y=True)
FIVE_ROWS = [[1, 2], [2, -1], [-1, 3], [3, 1], [2, -2]]


def get_run_fields(run):
    trace = None if run.trace is None else run.trace.tolist()
    return run.weights.tolist(), run.bias, run.mistakes, run.passes, run.status, trace
