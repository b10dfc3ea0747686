# The wrong row with the lowest y·score.
_target_: runner.orders.built_in
rule: most_violated
covered: true
