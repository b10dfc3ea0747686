# Rows typed into the config; by default five, few enough to enumerate.
_target_: runner.datasets.points
bias: false
rows: [[1, 2], [2, -1], [-1, 3], [3, 1], [2, -2]]
labels: null # all positive
