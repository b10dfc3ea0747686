defaults:
  - runner_base
  - dataset: gaussian_sep
  - order: shuffled
  - kernel: linear
  - experiment: null
