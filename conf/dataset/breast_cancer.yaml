# Wisconsin breast cancer (Wolberg, Street, Mangasarian): a tiny margin.
_target_: runner.datasets.breast_cancer
standardize: false
