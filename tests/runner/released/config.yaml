checks:
- novikoff
- out_of_sample
sizes:
- 2
trials: 3
seed: 0
bias: false
threshold: 0.0
max_passes: null
max_mistakes: null
ladder: false
exact: false
threads: null
out: released
report: false
figures:
- svg
- png
summary: false
claim: null
dataset:
  name: orthonormal
  _target_: runner.datasets.orthonormal
  bias: false
  d: 3
  copies: 1
  growth: 1
  padding: 0
order:
  name: cyclic
  _target_: runner.orders.built_in
  rule: cyclic
  covered: true
check:
  novikoff:
    _target_: runner.checks.novikoff.check
  out_of_sample:
    _target_: runner.checks.out_of_sample.check
---
checks:
- novikoff
- out_of_sample
sizes:
- 2
trials: 3
seed: 0
bias: false
threshold: 0.0
max_passes: null
max_mistakes: null
ladder: false
exact: false
threads: null
out: released
report: false
figures:
- svg
- png
summary: false
claim: null
dataset:
  name: orthonormal
  _target_: runner.datasets.orthonormal
  bias: false
  d: 4
  copies: 1
  growth: 1
  padding: 0
order:
  name: cyclic
  _target_: runner.orders.built_in
  rule: cyclic
  covered: true
check:
  novikoff:
    _target_: runner.checks.novikoff.check
  out_of_sample:
    _target_: runner.checks.out_of_sample.check
