# Where the hard-margin bound is vacuous or missing: the soft-margin bound with the best slack.
_target_: runner.checks.soft.check
_validate_: runner.checks.soft.sizes
_summary_: runner.checks.soft.summary.summary
_figures_: runner.checks.soft.summary.figures
