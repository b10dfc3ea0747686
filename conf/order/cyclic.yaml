# Rows in input order, again and again.
_target_: runner.orders.built_in
rule: cyclic
covered: true
traits: [passes, fixed]
