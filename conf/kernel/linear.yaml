# No kernel: the boundary is a plane.
_target_: runner.kernels.linear
