# The default estimator's test error, its bound, suspect rows and predictions.
_target_: runner.checks.classifier.check
_summary_: runner.checks.classifier.summary.summarize_results
_figures_: runner.checks.classifier.figures.draw_figures
confidence: 0.95
class_weight: null # balanced, or {label: weight}
independent_rows: false # true: equal rows are separate observations, not copies
