# Two interlocking half circles, which only a kernel separates.
_target_: runner.datasets.moons
n: 1000
noise: 0.05 # the standard deviation added to each coordinate
