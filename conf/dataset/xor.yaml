# The four corners that no line separates.
_target_: runner.datasets.points
rows: [[0, 0], [0, 1], [1, 0], [1, 1]]
labels: [-1, 1, 1, -1]
