"""A study that ends before most patients relapse: why those who did not must still count."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import credibly as cr

rng = np.random.default_rng(0)
arm = np.tile(["control", "drug"], 200)
relapse = 12 * np.where(arm == "drug", 1.8, 1) * rng.weibull(1.5, 400)
followed = rng.uniform(6, 18, 400)
study = pd.DataFrame(
    {"arm": arm, "months": np.minimum(relapse, followed), "relapsed": relapse < followed}
)
print(
    f"The drug truly gives a hazard ratio of {1.8**-1.5:.2f}. {study['relapsed'].mean():.0%} "
    "relapsed."
)

# Of the others we know that they lasted at least so long. `event` says which rows those are.
censored = cr.fit("months ~ arm", study, event="relapsed", random_state=0)
naive = cr.fit("months ~ arm", study, family="cox", random_state=0)
for name, model in {"Taking each last visit for a relapse": naive, "Censored": censored}.items():
    ratio = model.summary(exp=True).loc["arm[drug]"]
    print(f"{name}: {ratio['median']:.2f} ({ratio['lower']:.2f} to {ratio['upper']:.2f}).")

# Nobody was followed for long, so the gain is told within the first year.
gain = cr.effects(censored, study, "arm", until=12).iloc[0]
print(f"Months gained by then: {gain['mean']:.1f} ({gain['lower']:.1f} to {gain['upper']:.1f}).")

cr.plot.survival(censored, study, "arm")
plt.show()
