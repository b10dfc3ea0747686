# A wrong row chosen uniformly.
_target_: runner.orders.built_in
rule: uniform
covered: true
traits: [random]
