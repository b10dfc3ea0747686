# One ring inside another, which only a kernel separates.
_target_: runner.datasets.circles
n: 1000
noise: 0.05 # the standard deviation added to each coordinate
factor: 0.5 # the inner ring's radius; the outer one's is 1
