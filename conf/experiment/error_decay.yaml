# @package _global_
# The error on unseen rows falls as 1/K.
defaults:
  - override /dataset: orthonormal
claim: >-
  Each of 16 kinds of row is twice as common as the one before. Ten times the sample gives a tenth
  of the error, so on log axes the error runs parallel to its bound.
dataset:
  d: 16
  growth: 2
checks: [out_of_sample]
sizes: [10, 30, 100, 300, 1000]
trials: 2000
ladder: true
