"""The three jobs in one picture: an effect, predictions and a forecast.

Run in the repository's root, it draws docs/three-jobs.png again.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import credibly as cr

rng = np.random.default_rng(0)
plt.rcParams.update({"font.size": 12, "axes.titleweight": "bold", "axes.titlepad": 28})
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")

# Two doses truly gain 1 and 4 points over a placebo.
site, dose = np.arange(300) // 30, np.arange(300) % 3
arms = pd.Categorical.from_codes(dose, ["placebo", "low", "high"])
score = rng.normal(rng.normal(60, 4, 10)[site] + np.array([0, 1, 4])[dose], 5)
trial = pd.DataFrame({"site": site, "dose": arms, "score": score})
effects = cr.effects(cr.fit("score ~ dose + (1 | site)", trial, random_state=0), trial)
print(effects[["contrast", "mean", "lower", "upper"]].round(1))
cr.plot.effects(effects, ax=left)
left.set_yticks(left.get_yticks(), ["low dose", "high dose"])
left.set(title="Estimate an effect", xlabel="gain over placebo, 90% interval")

# Prices level off with the area, and scatter more among large houses.
area = rng.uniform(40, 200, 1200)
houses = pd.DataFrame({"area": area, "price": rng.normal(700 * np.tanh(area / 120), area / 3)})
seen, new = houses[:200], houses[200:]
model = cr.fit("price ~ s(area); noise ~ area", seen, random_state=0)
lower, upper = model.predict_interval(new).T
print(f"The 90% intervals hold {new['price'].between(lower, upper).mean():.0%} of new houses.")
cr.plot.bands(model, seen, "area", seen["price"], ax=middle)
middle.set_title("Predict, with error bars")

# Sales grow, and peak in summer.
month = pd.date_range("2021-01-01", periods=60, freq="MS")
expected = 400 + rng.normal(3, 4, 60).cumsum() - 60 * np.cos(2 * np.pi * (month.month - 1) / 12)
sales = pd.DataFrame({"month": month, "sold": rng.normal(expected, 15).round()})
cr.plot.forecast(cr.forecast(sales, "sold", "month", 18, random_state=0), sales, ax=right)
right.set(title="Forecast", xlabel="")

if Path("docs").is_dir():
    figure.savefig("docs/three-jobs.png", dpi=130)
plt.show()
