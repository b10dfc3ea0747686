# (gamma·x·x' + coef0)^degree.
_target_: runner.kernels.polynomial
degree: 3
gamma: auto # a number, or auto: 1, but as in rbf where the columns are normalized
coef0: 1.0
