# Mistakes in one pass against Freund and Schapire's bound; needs no separator.
_target_: runner.checks.hinge.check
_validate_: runner.checks.hinge.validate
_summary_: runner.checks.hinge.summary
_figures_: runner.checks.hinge.figures
