"""Weight decay is a Gaussian prior: one network at its mode, by Laplace, and sampled."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

rng = np.random.default_rng(0)
x = np.concatenate([rng.uniform(-3, -1, 20), rng.uniform(1, 3, 20)])[:, None]
y = np.sin(1.5 * x[:, 0]) + rng.normal(0, 0.15, 40)

# The penalty 0.25·‖w‖² is, up to a constant, minus the log of the prior w ~ N(0, 2).
settings = {
    "hidden": 16,
    "activation": "tanh",
    "prior": cr.Normal.from_penalty(0.25),
    "standardize": False,
    "family": "gaussian",
    "noise": 0.15,
    "random_state": 0,
}
warnings.filterwarnings("ignore", 'Under method="map"')  # that is what the first plot shows
titles = {
    "map": "the mode: weight decay",
    "laplace": "Laplace: a Gaussian around it",
    "mcmc": "sampled",
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
for ax, (method, title) in zip(axes, titles.items(), strict=True):
    model = cr.NetworkRegressor(method=method, **settings).fit(x, y)
    doubt = model.predict_dist([[0.0]]).model_std()[0]
    print(f"{method}: in the gap, the model's own doubt is ± {doubt:.2f}.")
    cr.plot.bands(model, x, y=y, ax=ax).set_title(title, pad=22)
plt.show()
