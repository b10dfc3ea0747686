"""
From a table to predictions
===========================

The runner reads an ordinary CSV file, with text columns, missing cells and mixed units. It fits a
classifier, bounds its error on new rows, and predicts the rows of a second file. From a shell,
this command does that and runs the other default checks too::

    python -m runner dataset=file dataset.path=customers.csv dataset.predict_path=new.csv
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import runner

rng = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "plan": rng.choice(["basic", "family", "premium"], 1005),
        "monthly_cents": rng.normal(4000, 900, 1005).round(),
        "years": rng.uniform(0, 10, 1005).round(1),
    }
)
risk = (table["monthly_cents"] - 4000) / 300 - (table["years"] - 5) + 2 * (table["plan"] == "basic")
table["churned"] = np.where(risk + rng.logistic(size=1005) > 1, "yes", "no")
table.loc[::40, "years"] = np.nan
print(table.head())

# %%
# The label is the last column. The file to predict does not need one.

with tempfile.TemporaryDirectory() as name:
    directory = Path(name)
    table[:1000].to_csv(directory / "customers.csv", index=False)
    table[1000:].drop(columns="churned").to_csv(directory / "new.csv", index=False)
    results = runner.run(
        "dataset=file",
        checks=["classifier"],
        out=directory / "results",
        summary=False,
        **{
            "dataset.path": directory / "customers.csv",
            "dataset.predict_path": directory / "new.csv",
        },
    )

# %%
# ``error`` is measured on the test rows, and ``error_bound`` holds for new rows with the stated
# confidence. ``baseline_error`` is the error of always predicting the majority class.

print(results["classifier"][["error", "error_bound", "confidence", "baseline_error"]].round(3))

# %%
# A ``weight`` is in the units of the file. ``importance`` does not depend on the units.

print(results["coefficients"][["name", "weight", "importance"]])
importances = results["coefficients"].dropna(subset="importance").set_index("name")["importance"]
plt.figure(figsize=(6, 2.8), layout="constrained")
importances.sort_values().plot.barh(xlabel="importance", ylabel="")
plt.show()

# %%
# The predictions are spelled as the labels were.

print(results["predictions"][["line", "prediction", "probability"]].round(3))
