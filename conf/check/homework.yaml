# Mean updates and error over random targets, which replace the labels.
_target_: runner.checks.homework.check
_validate_: runner.checks.homework.validate
_summary_: runner.checks.homework.summary
_figures_: runner.checks.homework.figures
