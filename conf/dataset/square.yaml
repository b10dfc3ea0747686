# Uniform in a square, labelled by the line through two random points.
_target_: runner.checks.homework.square
n: 2000
d: 2
