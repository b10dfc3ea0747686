# d small integer rows that force (4^d - 1)/3 mistakes.
_target_: runner.datasets.exponential
bias: false
d: 8
