"""From probabilities to decisions: refer a patient when that costs less than the risk of waiting.

The data are the Wisconsin breast cancer table (Wolberg, Street and Mangasarian), as scikit-learn
ships it. Three of its columns leave enough doubt for the costs to matter.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import credibly as cr

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X, y = X[["mean radius", "mean texture", "mean smoothness"]], np.where(y, "benign", "malignant")
X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
chances = cr.LinearClassifier(random_state=0).fit(X, y).predict_dist(X_new)

# A row for each truth, and a column for each choice. These costs are made up.
costs = pd.DataFrame({"refer": [1, 1], "wait": [0, 20]}, index=["benign", "malignant"])


def cost_of(referred):
    return np.where(referred, costs["refer"][y_new], costs["wait"][y_new]).mean()


risk = np.exp(chances.logpdf(["malignant"] * len(X_new)))
rules = {
    "Refer everyone": risk >= 0,
    "Refer if malignant is likelier": risk > 0.5,
    "Least expected cost": chances.decide(costs) == "refer",
}
for name, referred in rules.items():
    missed = np.sum(~referred & (y_new == "malignant"))
    print(f"{name}: {cost_of(referred):.2f} a patient. Cancers missed: {missed}.")

# Probabilities that are honest put the best threshold near the ratio of the costs, with no tuning.
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
thresholds = np.geomspace(0.001, 0.9, 100)
axes.semilogx(thresholds, [cost_of(risk > threshold) for threshold in thresholds])
axes.axvline(1 / 20, color="C1", label="least expected cost")
axes.axvline(0.5, color="grey", linestyle=":", label="the likelier class")
axes.set(xlabel="risk above which to refer", ylabel="cost of a new patient", ylim=(0, None))
axes.legend(frameon=False)
plt.show()
