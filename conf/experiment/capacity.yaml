# @package _global_
# Cover's curve: a plane can fit random labels on about 2d points.
claim: >-
  Random labels on n points in d dimensions are nearly always separable while n is well below 2d,
  and nearly never well above it. The greater d, the sharper the change.
dataset:
  n: 2000
  gap: 0
bias: false
checks: [capacity]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.d: 5,20,50
