# Error on unseen rows against (D²/M²)/(K + 1).
_target_: runner.checks.out_of_sample.check
_validate_: runner.checks.out_of_sample.sampling.sample_sizes
_summary_: runner.checks.out_of_sample.summary.summary
_figures_: runner.checks.out_of_sample.figures.figures
