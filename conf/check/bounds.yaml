# The error beside its bounds from the margin, the run and the VC dimension.
_target_: runner.checks.bounds.check
_validate_: runner.checks.bounds.validate
_summary_: runner.checks.bounds.summary
_figures_: runner.checks.bounds.figures
confidence: 0.95
