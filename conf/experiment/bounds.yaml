# @package _global_
# Which error bound is below 1, and when: the margin's, the run's or the VC dimension's.
claim: >-
  The margin's bound suits a wide gap, and the VC bound few features. With neither, both say nothing
  up to a thousand rows. The guarantee from the run is below 1 in every case.
dataset:
  n: 20000
checks: [bounds]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.d: 2,100
      dataset.gap: 1,0.02
