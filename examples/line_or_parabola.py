"""A line or a parabola through two exact points, and what flexibility costs in evidence."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

x, y = np.array([[0.0], [1.0]]), np.array([0.0, 1.0])
grid, half = np.linspace(-0.2, 1.2, 50)[:, None], [[0.5]]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")

# Two points fix a line. They leave a parabola one free coefficient, which the prior must bound.
line = cr.LinearRegressor(prior=cr.Flat(), noise=0).fit(x, y)
parabola = cr.LinearRegressor(
    basis=cr.Polynomial(2),
    prior=cr.Uniform(low={"x0": -1}, high={"x0": 1}),
    intercept_prior=cr.Flat(),
    noise=0,
    random_state=0,
).fit(x, y)
low, high = parabola.predict_interval(half, level=0.9)[0]
print(f"At x = 1/2 the line says {line.predict(half)[0]:.2f}, for certain.")
print(f"The parabola is uniform on (0, 1/2): its 90% interval is {low:.2f} to {high:.2f}.")
left.plot(grid, parabola.sample(grid, 30, noise=False, random_state=0).T, "C1", alpha=0.3)
left.plot(grid, line.predict(grid), "C0", x, y, "ko")
left.set(xlabel="x", ylabel="y")


# The evidence needs proper priors. Each model spreads one unit of probability over all the data
# that it could produce, so a wider prior on the bend leaves less for the data that came.
def log_evidence(bend_scale):
    prior = cr.Normal(scale={"x0": 1, "x0^2": bend_scale})
    model = cr.LinearRegressor(
        basis=cr.Polynomial(2), prior=prior, intercept_prior=cr.Normal(0, 1), noise=0
    )
    return model.fit(x, y).log_evidence_


straight, scales = log_evidence(0), np.geomspace(0.1, 100, 30)
odds = np.exp(straight - log_evidence(10))
print(f"With a bend of sd 10, the odds are {odds:.1f} to 1 for the line.")
right.loglog(scales, [np.exp(straight - log_evidence(scale)) for scale in scales])
right.set(xlabel="prior sd of the parabola's bend", ylabel="odds in favour of the line")
plt.show()
