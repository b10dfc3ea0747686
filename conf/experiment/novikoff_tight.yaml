# @package _global_
# Novikoff's bound met with equality.
defaults:
  - override /dataset: orthonormal
  - override /order: cyclic
claim: >-
  Novikoff's bound cannot be improved. Each of d unit vectors costs one mistake, and D²/M² is d.
checks: [novikoff]
