"""A law that some states passed: what a panel can tell, once each state counts as one witness."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import credibly as cr

rng = np.random.default_rng(0)
state, year = np.divmod(np.arange(40 * 12), 12)
panel = pd.DataFrame({"state": state, "year": 2010 + year, "passed": state < 20})
panel["after"] = panel["year"] >= 2016
# The states that passed it were higher all along, all rise, and each wanders. The law adds 2.
wandering = rng.normal(0, 0.5, (40, 12)).cumsum(axis=1).ravel()
law = panel["passed"] & panel["after"]
panel["rate"] = 20 + 3 * panel["passed"] + 0.4 * year + 2 * law + wandering

model = cr.fit("rate ~ passed * after", panel, cluster="state")
for name, corrected in {"As if rows were independent": False, "By state": True}.items():
    found = cr.effects(model, panel, "after", by="passed", differences=True, corrected=corrected)
    print("{}: {mean:.1f} ({lower:.1f} to {upper:.1f}).".format(name, **found.iloc[0]))

cr.plot.means(model, panel, "passed", by="after")
plt.show()
