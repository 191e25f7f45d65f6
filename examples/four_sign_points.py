"""Why no line separates the four points (±1, ±1) by their signs, and two ReLU units do."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

X = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
agree = np.array([1, 1, 0, 0])

# Both classes have their mean at the origin, so any line scores them the same on average.
linear = cr.LinearClassifier(method="laplace", random_state=0).fit(X, agree)

# relu(s) + relu(−s) = |s|, and |x₀ + x₁| is 2 where the signs agree and 0 where they don't.
coefs, intercepts = [[[1, -1], [1, -1]], [[5], [5]]], [[0, 0], [-5]]
by_hand = cr.NetworkClassifier.from_weights(coefs, intercepts, activation="relu")
print("The hidden units move the points to\n", by_hand.hidden_features(X))

# Training finds such weights too, from some of its starts. Without an activation it can't:
# W₂(W₁x + b₁) + b₂ = (W₂W₁)x + b, which is a line again.
settings = {"hidden": 2, "method": "map", "prior": cr.Normal.from_penalty(0.001), "random_state": 0}
models = {
    "linear": linear,
    "two ReLU units": cr.NetworkClassifier(activation="relu", **settings).fit(X, agree),
    "no activation": cr.NetworkClassifier(activation="identity", **settings).fit(X, agree),
}
figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    print(f"{name}: P(signs agree) =", model.predict_proba(X)[:, 1].round(2))
    cr.plot.decision_surface(model, X, y=agree, ax=ax).set_title(name, loc="right")
plt.show()
