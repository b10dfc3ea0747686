# One random permutation, cycled.
_target_: runner.orders.built_in
rule: shuffled
covered: true
traits: [passes, fixed, random]
