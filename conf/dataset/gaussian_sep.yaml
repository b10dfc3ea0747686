# Gaussian rows pushed a gap away from a random plane.
_target_: runner.datasets.gaussian_sep
n: 20000
d: 10
gap: 0.5
unit_norm: false # scale each row to length 1
