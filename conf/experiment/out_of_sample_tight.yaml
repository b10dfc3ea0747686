# @package _global_
# The out-of-sample bound nearly met.
defaults:
  - override /dataset: orthonormal
  - override /order: cyclic
claim: >-
  Of 100 rows, 19 are unlike any other and are wrong whenever unseen. The error stays at 0.19 while
  the bound, 20/(K + 1), comes down to meet it.
dataset:
  d: 20
  padding: 80
checks: [out_of_sample]
sizes: [25, 35, 50, 70, 95]
trials: 10000
