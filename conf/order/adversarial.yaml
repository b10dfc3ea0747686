# The wrong row that keeps the weights farthest from (D²/M)·u.
_target_: runner.orders.adversarial
covered: true
traits: [needs_separator]
