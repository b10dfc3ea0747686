# Margin, mistakes and error under a polynomial kernel, for a sweep over its degree.
_target_: runner.checks.kernel_degree.check
_validate_: runner.checks.kernel_degree.validate
_summary_: runner.checks.kernel_degree.summary
_figures_: runner.checks.kernel_degree.figures
