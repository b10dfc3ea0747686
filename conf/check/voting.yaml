# The error of the last, pocket, averaged and voted weights as training goes on.
_target_: runner.checks.voting.check
_validate_: runner.checks.voting.validate
_summary_: runner.checks.voting.summary
_figures_: runner.checks.voting.figures
passes: [0.1, 0.3, 1, 3, 10, 30]
