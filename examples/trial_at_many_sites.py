"""A drug that helps more at some sites than at others: what varying slopes add to a trial."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import credibly as cr

rng = np.random.default_rng(0)
site = np.repeat(np.arange(20), np.geomspace(4, 120, 20).astype(int))
treated = np.arange(len(site)) % 2
level, gain = rng.normal(50, 4, 20), rng.permutation(np.linspace(-2, 8, 20))
score = level[site] + gain[site] * treated + rng.normal(0, 5, len(site))
trial = pd.DataFrame({"site": site, "treated": treated, "score": score})

# One slope for all takes each patient as fresh evidence about the drug, and so is too sure.
common = cr.fit("score ~ treated + (1 | site)", trial, random_state=0)
varying = cr.fit("score ~ treated + (treated | site)", trial, random_state=0)
print("At the average site, the drug truly gains 3 points.")
for name, model in {"One slope": common, "Varying slopes": varying}.items():
    low, high = model.summary().loc["treated", ["lower", "upper"]]  # warns of the first
    print(f"{name}: {low:.1f} to {high:.1f}.")

# Each site borrows from the others, a small one the most.
pooled = cr.effects(varying, trial, "treated", by="site")
means = trial.pivot_table("score", "site", "treated")
alone = means[1] - means[0]
misses = [np.sqrt(np.mean((own.to_numpy() - gain) ** 2)) for own in (alone, pooled["mean"])]
print("A site's own gain is missed by {:.1f} alone, and by {:.1f} pooled.".format(*misses))

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
place = np.arange(20)
axes.vlines(place, pooled["lower"], pooled["upper"], alpha=0.4, linewidth=4)
axes.plot(place, pooled["mean"], "o", label="pooled, with its 90% interval")
axes.plot(place, alone, "x", label="the site alone")
axes.plot(place, gain, "k_", markersize=14, label="the truth")
axes.set_xticks(place, np.bincount(site))
axes.set(xlabel="patients at the site", ylabel="gain from the drug")
figure.legend(loc="outside upper center", ncols=3, frameon=False)
plt.show()
