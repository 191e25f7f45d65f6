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
print(f"The drug truly makes the time 1.8 times as long. {study['relapsed'].mean():.0%} relapsed.")

# Of the others we know that they lasted at least so long. `event` says which rows those are.
censored = cr.fit("months ~ arm", study, family="weibull", event="relapsed", random_state=0)
naive = cr.fit("months ~ arm", study, family="weibull", random_state=0)
for name, model in {"Taking each last visit for a relapse": naive, "Censored": censored}.items():
    ratio = cr.effects(model, study, "arm", ratio=True).iloc[0]
    print(f"{name}: {ratio['mean']:.2f} times ({ratio['lower']:.2f} to {ratio['upper']:.2f}).")

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
months = np.linspace(0.01, 36, 100)
for colour, (name, rows) in zip(("C0", "C1"), study.groupby("arm"), strict=True):
    predicted = censored.predict_dist(pd.DataFrame({"arm": [name] * len(months)}))
    axes.plot(months, 1 - predicted.cdf(months), colour, label=name)
    rows = rows.sort_values("months")
    kaplan_meier = np.cumprod(1 - rows["relapsed"] / np.arange(len(rows), 0, -1))
    axes.step(rows["months"], kaplan_meier, colour, where="post", alpha=0.4)
axes.set(xlabel="months", ylabel="share without a relapse", ylim=(0, 1))
axes.legend(title="Weibull, and Kaplan–Meier in steps", frameon=False)
plt.show()
