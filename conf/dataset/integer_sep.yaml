# Integer rows labelled by a random integer plane.
_target_: runner.datasets.integer_sep
n: 2000
d: 5
limit: 10 # entries lie in [-limit, limit]
gap: 2.0
