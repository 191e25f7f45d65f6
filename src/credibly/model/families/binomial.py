"""Successes out of each row's trials, each with the probability logistic(eta)."""

from types import ModuleType

import numpy as np
from scipy.special import betainc, expit, logit

from credibly.model.families.base import Numeric, Params, offered, special
from credibly.model.families.support import COUNTS
from credibly.model.parameters import LOGIT, Array
from credibly.tables.encoded import TRIALS


@offered("binomial")
class Binomial(Numeric):
    takes = "a count of successes"
    support, link, has_trials = COUNTS, LOGIT, True
    other_links = ("probit", "cloglog", "log", "identity")
    meaning = "the log-odds of {} in one trial"

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        n, eta, log_gamma = p[TRIALS], p["eta"], special(xp).gammaln
        ways = log_gamma(n + 1) - log_gamma(y + 1) - log_gamma(n - y + 1)
        misses = xp.where(eta > 0, (n - y) * eta, -y * eta)
        return ways - misses - n * xp.log1p(xp.exp(xp.where(eta > 0, -eta, eta)))

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        return {"eta": y - self.mean(p)}

    def information(self, y: Array, p: Params) -> Array:
        return self.variance(p)

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        """`exposure` is the mean number of trials."""
        return logit((mean + 0.5 / rows) / (exposure + 1 / rows))

    def cdf(self, y: Array, p: Params) -> Array:
        return _at_most(np.floor(y), p[TRIALS], p["eta"])

    def sf(self, y: Array, p: Params) -> Array:
        return _at_most(p[TRIALS] - np.floor(y) - 1, p[TRIALS], -p["eta"])

    def mean(self, p: Params) -> Array:
        return p[TRIALS] * expit(p["eta"])

    def variance(self, p: Params) -> Array:
        return self.mean(p) * expit(-p["eta"])

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        trials = np.asarray(p[TRIALS], dtype=np.int64)
        return np.asarray(rng.binomial(trials, expit(p["eta"])), dtype=float)


def _at_most(k: Array, n: Array, eta: Array) -> Array:
    below = betainc(np.maximum(n - k, 1), np.maximum(k, 0) + 1, expit(-eta))
    return np.where(k < 0, 0.0, np.where(k >= n, 1.0, below))
