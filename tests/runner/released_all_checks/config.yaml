checks:
- novikoff
- steps
- out_of_sample
- bounds
- capacity
- homework
sizes:
- 6
trials: 4
seed: 0
bias: true
threshold: 0.0
slack: 0
multiclass: false
max_passes: null
max_mistakes: 60
ladder: false
exact: false
threads: null
out: res
report: false
figures:
- svg
- png
summary: false
claim: null
labels: {}
dataset:
  name: square
  _target_: runner.checks.homework.square
  'n': 20
  d: 2
order:
  name: uniform
  _target_: runner.orders.built_in
  rule: uniform
  covered: true
  traits:
  - random
kernel:
  name: linear
  _target_: runner.kernels.linear
check:
  novikoff:
    _target_: runner.checks.novikoff.check
    _summary_: runner.checks.novikoff.summary.summary
    _figures_: runner.checks.novikoff.figures.figures
  steps:
    _target_: runner.checks.steps.check
    _summary_: runner.checks.steps.summary.summary
  out_of_sample:
    _target_: runner.checks.out_of_sample.check
    _validate_: runner.checks.out_of_sample.sampling.sample_sizes
    _summary_: runner.checks.out_of_sample.summary.summary
    _figures_: runner.checks.out_of_sample.figures.figures
  bounds:
    _target_: runner.checks.bounds.check
    _validate_: runner.checks.bounds.validate
    _summary_: runner.checks.bounds.summary
    _figures_: runner.checks.bounds.figures
    confidence: 0.95
  capacity:
    _target_: runner.checks.capacity.check
    _validate_: runner.checks.capacity.validate
    _summary_: runner.checks.capacity.summary
    _figures_: runner.checks.capacity.figures
    ratios:
    - 1
    - 1.3
    - 1.6
    - 1.8
    - 2
    - 2.2
    - 2.4
    - 2.7
    - 3
    - 3.5
    - 4
  homework:
    _target_: runner.checks.homework.check
    _validate_: runner.checks.homework.validate
    _summary_: runner.checks.homework.summary
    _figures_: runner.checks.homework.figures
---
checks:
- novikoff
- soft
- guarantee
- hinge
- separation
- voting
sizes:
- 6
trials: 4
seed: 0
bias: true
threshold: 0.0
slack: 0
multiclass: false
max_passes: null
max_mistakes: null
ladder: false
exact: false
threads: null
out: res
report: false
figures:
- svg
- png
summary: false
claim: null
labels: {}
dataset:
  name: file
  _target_: runner.files.load
  path: rows.csv
  label: null
  positive: null
  negative: null
  spelling: null
  features: null
  ignore: null
  dropna: false
  one_hot: false
  index: null
  header: null
  skip: 0
  footer: null
  comments: null
  quotes: null
  separator: null
  decimal: null
  missing: null
  encoding: null
  sheet: null
order:
  name: shuffled
  _target_: runner.orders.built_in
  rule: shuffled
  covered: true
  traits:
  - passes
  - fixed
  - random
kernel:
  name: linear
  _target_: runner.kernels.linear
check:
  novikoff:
    _target_: runner.checks.novikoff.check
    _summary_: runner.checks.novikoff.summary.summary
    _figures_: runner.checks.novikoff.figures.figures
  soft:
    _target_: runner.checks.soft.check
    _validate_: runner.checks.soft.sizes
    _summary_: runner.checks.soft.summary.summary
    _figures_: runner.checks.soft.summary.figures
  guarantee:
    _target_: runner.checks.guarantee.check
    _summary_: runner.checks.guarantee.summary
    confidence: 0.95
  hinge:
    _target_: runner.checks.hinge.check
    _validate_: runner.checks.hinge.validate
    _summary_: runner.checks.hinge.summary
    _figures_: runner.checks.hinge.figures
  separation:
    _target_: runner.checks.separation.check
    _validate_: runner.checks.separation.validate
    _summary_: runner.checks.separation.summary
  voting:
    _target_: runner.checks.voting.check
    _validate_: runner.checks.voting.validate
    _summary_: runner.checks.voting.summary
    _figures_: runner.checks.voting.figures
    passes:
    - 0.1
    - 0.3
    - 1
    - 3
    - 10
    - 30
---
checks:
- novikoff
sizes:
- 6
trials: 4
seed: 0
bias: true
threshold: 0.0
slack: 0
multiclass: false
max_passes: null
max_mistakes: 60
ladder: false
exact: false
threads: null
out: res
report: false
figures:
- svg
- png
summary: false
claim: null
labels: {}
dataset:
  name: moons
  _target_: runner.datasets.moons
  'n': 20
  noise: 0.05
order:
  name: adversarial
  _target_: runner.orders.adversarial
  covered: true
  traits:
  - needs_separator
kernel:
  name: rbf
  _target_: runner.kernels.rbf
  gamma: scale
check:
  novikoff:
    _target_: runner.checks.novikoff.check
    _summary_: runner.checks.novikoff.summary.summary
    _figures_: runner.checks.novikoff.figures.figures
---
checks:
- kernel_degree
sizes:
- 2
trials: 4
seed: 0
bias: true
threshold: 0.0
slack: 0
multiclass: false
max_passes: null
max_mistakes: 60
ladder: false
exact: false
threads: null
out: res
report: false
figures:
- svg
- png
summary: false
claim: null
labels: {}
dataset:
  name: xor
  _target_: runner.datasets.points
  rows:
  - - 0
    - 0
  - - 0
    - 1
  - - 1
    - 0
  - - 1
    - 1
  labels:
  - -1
  - 1
  - 1
  - -1
order:
  name: lookahead
  _target_: runner.orders.lookahead.lookahead
  covered: false
  traits:
  - needs_separator
  width: 256
  sample_width: 8
kernel:
  name: polynomial
  _target_: runner.kernels.polynomial
  degree: 3
  gamma: 1.0
  coef0: 1.0
check:
  kernel_degree:
    _target_: runner.checks.kernel_degree.check
    _validate_: runner.checks.kernel_degree.validate
    _summary_: runner.checks.kernel_degree.summary
    _figures_: runner.checks.kernel_degree.figures
