"""A coin, and an A/B test: a prior, some counts, and a posterior."""

import matplotlib.pyplot as plt
import numpy as np

import credibly as cr

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")

# Yesterday's posterior is today's prior, so tosses can arrive in any batches.
coin, rates = cr.BetaBinomial(alpha=1, beta=1), np.linspace(0, 1, 400)
left.plot(rates, coin.posterior.pdf(rates), label="before any toss")
for heads, tosses in [(2, 3), (5, 7), (58, 90)]:
    coin = coin.update(heads, tosses)
    seen = f"{coin.alpha - 1:.0f} heads in {coin.alpha + coin.beta - 2:.0f}"
    left.plot(rates, coin.posterior.pdf(rates), label=seen)
print(f"The next toss is heads with probability {coin.predictive(1).pmf(1):.2f}.")

# Two versions of a page, each shown to 1,000 visitors.
old, new = cr.BetaBinomial().update(48, 1000), cr.BetaBinomial().update(66, 1000)
print(f"The new page is better with probability {new.probability_greater(old):.2f}.")
rates = np.linspace(0.02, 0.1, 400)
for name, page in {"old page": old, "new page": new}.items():
    right.fill_between(rates, page.posterior.pdf(rates), alpha=0.5, label=name)

left.set(xlabel="chance of heads", ylabel="density")
right.set(xlabel="chance that a visitor buys")
left.legend(), right.legend()
plt.show()
