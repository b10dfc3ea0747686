# Unit rows that all lie on the margin, so D = 1 and M is what you set.
_target_: runner.datasets.cone
bias: false
n: 2000
d: 10
margin: 0.1
