"""The small table that the tests of the file reader write in each format."""

import numpy as np
import pandas as pd

X = np.array([[0.1, 7], [1.234, 8], [-3.5, 7], [4, 9]])
Y = [-1, 1, 1, -1]
NAMES = np.array(["cat", "dog house", "dog house", "cat"])
FRAME = pd.DataFrame({"u": X[:, 0], "v": X[:, 1].astype(int), "kind": NAMES}, index=[3, 5, 6, 9])


def has_expected_data(loaded, rows=X):
    return loaded[0].tolist() == rows.tolist() and loaded[1].tolist() == Y
