# The wrong row with the highest y·score.
_target_: runner.orders.built_in
rule: least_violated
covered: true
