# 8 x 8 handwritten digits (Alpaydin and Kaynak), 0 against the rest, or all ten.
_target_: runner.datasets.digits
positive: null # 0
negative: null
