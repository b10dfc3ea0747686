# exp(-gamma·|x - x'|²).
_target_: runner.kernels.rbf
gamma: scale # a number, or scale: the power of two nearest 1/(features · variance of X)
