"""Four prices, and revenue that is mostly 0 with a long tail: which arm is best, and how surely?"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import credibly as cr

rng = np.random.default_rng(0)
arm = np.arange(20_000) % 4
# Dearer arms sell less often. A visitor is truly worth 2.0, 2.3, 2.8 and 2.0.
chance, basket = np.array([0.2, 0.18, 0.175, 0.1]), np.array([10, 12.8, 16, 20])
revenue = (rng.random(len(arm)) < chance[arm]) * basket[arm] * rng.lognormal(-0.5, 1, len(arm))
test = pd.DataFrame({"arm": np.array(list("ABCD"))[arm], "revenue": revenue})

model = cr.fit("revenue ~ arm", test, zeros="hurdle", random_state=0)
means = cr.means(model, test, "arm")
print(means[["value", "mean", "lower", "upper", "p_best", "expected_loss"]].round(2))
best = means.loc[means["p_best"].idxmax()]
print(f"{best['value']} is best with probability {best['p_best']:.2f}.")

# A change may have to gain a tenth to be worth making.
lifts = cr.effects(model, test, "arm", ratio=True, margin=1.1)
print(lifts[["contrast", "median", "lower", "upper", "p_positive"]].round(2))

cr.plot.means(means)
plt.show()
