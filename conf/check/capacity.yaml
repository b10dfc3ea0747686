# The fraction of random labellings that are separable, against Cover's theorem.
_target_: runner.checks.capacity.check
_validate_: runner.checks.capacity.validate
_summary_: runner.checks.capacity.summary
_figures_: runner.checks.capacity.figures
ratios: [1, 1.3, 1.6, 1.8, 2, 2.2, 2.4, 2.7, 3, 3.5, 4] # n/d, unless sizes is set
