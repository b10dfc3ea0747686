# The wrong row best aligned with the sample's centroid.
_target_: runner.orders.centroid
covered: false
