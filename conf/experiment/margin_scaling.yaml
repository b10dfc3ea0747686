# @package _global_
# Mistakes grow as 1/M².
defaults:
  - override /dataset: cone
claim: >-
  Halving the margin M at a fixed radius multiplies the bound by four, and the mistakes with it.
checks: [novikoff]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.margin: 0.2,0.1,0.05,0.025,0.0125
      order: shuffled,adversarial
