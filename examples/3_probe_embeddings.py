"""
Probe embeddings for a concept
==============================

A linear probe asks whether a hyperplane can read a concept from a representation.
`~fastptron.is_separable` answers with a proof, so a "no" is never an optimizer that stopped early.
Here the embeddings are the hidden layer of a small network that was trained to name digits, and
the concept is whether a digit is even. Any array with one embedding in each row works the same way.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import fastptron

images, digits = load_digits(return_X_y=True)
train_pixels, pixels, train_digits, digits = train_test_split(
    images / 16, digits, test_size=0.5, random_state=0
)
network = MLPClassifier([128], learning_rate_init=0.01, tol=0.003, random_state=0)
network.fit(train_pixels, train_digits)
embeddings = np.maximum(pixels @ network.coefs_[0] + network.intercepts_[0], 0)

# %%
# With fewer rows than about twice the dimension, even random labels are separable (Cover's
# theorem). Shuffled labels are therefore the control. The error on unseen rows shows whether the
# probe generalizes; slack makes training converge on inseparable labels too.

is_even = digits % 2 == 0
concepts = {"even": is_even, "shuffled": np.random.default_rng(0).permutation(is_even)}
results = {}
for representation, X in {"pixels": pixels, "embeddings": embeddings}.items():
    for concept, y in concepts.items():
        separable = fastptron.is_separable(X, y)
        trials = fastptron.holdout(X, y, size=600, trials=20, slack=4)
        error = trials.misclassified.mean() / (len(X) - 600)
        results[representation, concept] = separable, error
        print(f"{representation:<11} {concept:<9} separable: {separable!s:<6} error: {error:.1%}")

# %%
# For a separable concept, the margin M measures how clearly it is represented. Dividing by the
# radius D makes it comparable between representations of different scale.

margin = fastptron.margin(embeddings, is_even)
print(f"M/D = {margin.lower / margin.radius:.4f}, with {len(margin.support)} support vectors")

scores = margin.decision_function(embeddings)
plt.figure(figsize=(6, 3), layout="constrained")
plt.hist([scores[~is_even], scores[is_even]], bins=60, stacked=True, label=["odd", "even"])
plt.xlabel("score under the maximum-margin probe")
plt.legend()
plt.show()
