# The order with the most mistakes, found exactly; tiny integer sets.
_target_: runner.orders.worst_case
covered: false
