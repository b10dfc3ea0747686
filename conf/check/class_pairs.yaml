# With many classes: which pairs are separable, by what margin, and each pair's test error.
_target_: runner.checks.class_pairs.check
_summary_: runner.checks.class_pairs.summarize_results
_figures_: runner.checks.class_pairs.draw_figures
