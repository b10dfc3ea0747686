# The base config of every run, including replays.
defaults:
  - runner_schema # python/runner/settings.py: every key, its type and its default
  - _self_
  - override /hydra/help: null
  - override /hydra/hydra_help: null
  - override /hydra/hydra_logging: none
  - override /hydra/job_logging: none

bias: ${oc.select:dataset.bias,true}

hydra:
  output_subdir: null
  job:
    name: fastptron
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d/%H-%M-%S.%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d/%H-%M-%S.%f}
    subdir: .
