# A fresh permutation each pass.
_target_: runner.orders.built_in
rule: reshuffled
covered: true
traits: [passes, random]
