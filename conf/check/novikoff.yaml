# Mistakes on the whole population against D²/M².
_target_: runner.checks.novikoff.check
_summary_: runner.checks.novikoff.summary.summary
_figures_: runner.checks.novikoff.figures.figures
