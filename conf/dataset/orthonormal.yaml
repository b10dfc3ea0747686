# The d unit vectors, on which Novikoff's bound is met.
_target_: runner.datasets.orthonormal
bias: false
d: 20
copies: 1 # of each vector
growth: 1 # each has this many times the copies of the one before
padding: 0 # further copies of the first
