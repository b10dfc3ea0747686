# A bound on the error on new rows, from one run with slack; for any data.
_target_: runner.checks.guarantee.check
_summary_: runner.checks.guarantee.summary
confidence: 0.95
