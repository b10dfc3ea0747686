"""
Check for separation before a logistic regression
=================================================

If some rows can be predicted perfectly, logistic regression has no finite maximum likelihood
estimate. A solver still returns coefficients, but they reflect its tolerance or its penalty and
not the data. `~fastptron.separation` detects this before the fit, and names the columns involved.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fastptron

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.standard_normal(200),
        "dose": rng.standard_normal(200),
        "rare_gene": np.arange(200) < 6,
    }
)
y = (X["dose"] - X["age"] + rng.logistic(size=200) > 0) | X["rare_gene"]

# %%
# All six carriers of the rare gene have the outcome, so the separation is quasi-complete.

result = fastptron.separation(X, y)
infinite_columns = X.columns[result.infinite].tolist()
print(f"{result.kind}: rows {result.rows.tolist()} are perfectly predicted")
print("no finite coefficient for", infinite_columns)

# %%
# As the penalty weakens, the other coefficients converge and that one keeps growing.

coefficients = pd.DataFrame(
    {a: LogisticRegression(alpha=a, tol=1e-10).fit(X, y).coef_[0] for a in (1e-2, 1e-4, 1e-6)},
    index=X.columns,
)
print(coefficients.rename_axis(columns="alpha").round(2))
coefficients.T.plot(logx=True, marker="o", xlabel="alpha", ylabel="coefficient", figsize=(6, 3.6))
plt.tight_layout()
plt.show()

# %%
# Without the column the classes overlap, and every estimate is finite. To keep the column, use a
# penalty that you can justify, such as Firth's.

reduced = fastptron.separation(X.drop(columns=infinite_columns), y)
print(reduced.kind)
