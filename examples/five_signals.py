"""The horseshoe finds 5 signals among 300 columns, from 100 rows."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

rng = np.random.default_rng(0)
X, truth = rng.normal(size=(100, 300)), np.zeros(300)
truth[[50, 100, 150, 200, 250]] = [3, -2.5, 2, -1.5, 1]
y = X @ truth + rng.normal(size=100)

# One scale for all weights shrinks the signals with the noise. The horseshoe's prior has a spike
# at zero and heavy tails, so it shrinks most weights hard and leaves a few alone.
priors = {"one scale for all": cr.Hierarchical(), "horseshoe": cr.Horseshoe()}
figure, axes = plt.subplots(2, figsize=(9, 5), sharex=True, sharey=True, layout="constrained")
for ax, (name, prior) in zip(axes, priors.items(), strict=True):
    model = cr.LinearRegressor(prior=prior, random_state=0).fit(X, y)
    print(f"{name}: the shortlist is {model.shortlist().index.tolist()}")
    table = model.summary().loc[model.coef_names_]
    ax.vlines(np.arange(300), table["lower"], table["upper"], label="90% interval")
    ax.plot(np.flatnonzero(truth), truth[truth != 0], "C1x", label="true signal")
    ax.set(title=name, ylabel="coefficient")
axes[1].set_xlabel("column")
axes[0].legend()
plt.show()
