# The rows and columns that leave logistic regression without a finite estimate.
_target_: runner.checks.separation.check
_validate_: runner.checks.separation.validate
_summary_: runner.checks.separation.summary
