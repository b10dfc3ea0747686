# @package _global_
# On inseparable data, averaging or voting beats the last weights.
defaults:
  - override /dataset: digits
claim: >-
  No plane separates the digit 8 from the rest, so the last weights never settle. Their mean or
  their vote does, and is better after three passes than the last weights are after thirty.
dataset:
  positive: 8
checks: [voting]
