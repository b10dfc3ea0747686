# @package _global_
# Margin, mistakes and error against the degree of a polynomial kernel.
defaults:
  - override /dataset: digits
  - override /order: cyclic
  - override /kernel: polynomial
claim: >-
  No plane separates the digit 8 from the rest, but degree 2 does. Against the radius the margin is
  widest near degree 3, yet the mistakes go on falling, and higher degrees barely move the error.
dataset:
  positive: 8
checks: [kernel_degree]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      kernel.degree: 1,2,3,4,6,8,12
