# @package _global_
# The first homework of Learning From Data: mean updates and error.
defaults:
  - override /dataset: square
  - override /order: uniform
claim: >-
  With a random line as the target, ten times the points take about ten times the updates, and
  leave about an eighth of the error.
checks: [homework]
sizes: [10, 20, 50, 100]
trials: 2000
