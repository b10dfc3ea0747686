# Fisher's irises, setosa against the rest; multiclass=true takes all three.
_target_: runner.datasets.iris
positive: null # setosa
negative: null
