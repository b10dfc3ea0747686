# With two features, a step-through of the updates in the report.
_target_: runner.checks.steps.check
_summary_: runner.checks.steps.summary.summary
