"""A posterior over lines, tightening as points arrive."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

rng = np.random.default_rng(1)
x = rng.uniform(-1, 1, (30, 1))
y = -0.3 + 0.5 * x[:, 0] + rng.normal(0, 0.2, 30)
ends = np.array([[-1.0], [1.0]])

model = cr.LinearRegressor(prior=cr.Normal(0, 0.7), intercept_prior=cr.Normal(0, 0.7), noise=0.2)
figure, axes = plt.subplots(1, 4, figsize=(11, 3), sharey=True, layout="constrained")
for ax, (start, seen) in zip(axes[1:], [(0, 1), (1, 3), (3, 30)], strict=True):
    model.partial_fit(x[start:seen], y[start:seen])  # only the new points are needed
    print(f"After {seen:2} points, the slope is {model.coef_[0]:.2f} ± {model.coef_std_[0]:.2f}.")
    ax.plot(ends, model.sample(ends, 25, noise=False, random_state=0).T, "C0", alpha=0.3)
    ax.plot(x[:seen], y[:seen], "ko", markersize=4)
    ax.set(title=f"after {seen}", xlabel="x")

axes[0].plot(
    ends, model.sample(ends, 25, noise=False, prior=True, random_state=0).T, "C0", alpha=0.3
)
axes[0].set(title="the prior", xlabel="x", ylabel="y", ylim=(-1.5, 1.5))
plt.show()
