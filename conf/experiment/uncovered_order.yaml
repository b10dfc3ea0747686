# @package _global_
# The out-of-sample bound broken by an order that the theorem does not cover.
defaults:
  - override /dataset: points
  - override /order: centroid
claim: >-
  An order that looks at the whole sample can break the out-of-sample bound. Trained on any three
  of these four rows, centroid gets the fourth wrong, though the bound is 13/16.
dataset:
  rows: [[2, 3, 0], [2, -3, 0], [2, 0, 3], [2, 0, -3]]
exact: true
ladder: true
