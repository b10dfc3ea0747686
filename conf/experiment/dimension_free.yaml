# @package _global_
# No dependence on N or d at a fixed D/M.
defaults:
  - override /dataset: cone
  - override /order: adversarial
claim: >-
  With D/M held at 10, a hundred times the rows or the features leaves the bound at 100, and even
  an adversary stays under it.
checks: [novikoff]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.n: 200,2000,20000
      dataset.d: 5,50,500
