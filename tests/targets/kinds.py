"""Each kind of target: its arguments, and a simulation that owes nothing to the package."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

KINDS = {
    "lognormal": {"family": "lognormal"},
    "skewed": {"family": "skew_normal"},
    "gamma": {"family": "gamma"},
    "weibull": {"family": "weibull"},
    "beta": {"family": "beta"},
    "binomial": {"family": "binomial", "trials": "n"},
    "cloglog": {"family": "binomial", "trials": "n", "link": "cloglog"},
    "ordinal": {"ordered": [0, 1, 2, 3]},
    "inflated": {"family": "negative_binomial", "zeros": "inflated"},
    "count hurdle": {"family": "poisson", "zeros": "hurdle"},
    "amount hurdle": {"family": "gamma", "zeros": "hurdle"},
    "tobit": {"family": "gaussian", "censored": "c"},
    "survival": {"family": "weibull", "event": "c"},
    "top-coded": {"family": "poisson", "censored": "c"},
    "meta-analysis": {"family": "gaussian", "se": "se"},
}


def skew_normal(mean, sd, skewness):
    alphas = np.tan(np.linspace(-1.56, 1.56, 20_001))
    alpha = np.interp(skewness, stats.skewnorm.stats(alphas, moments="s"), alphas)
    scale = sd / stats.skewnorm.std(alpha)
    return stats.skewnorm(alpha, mean - scale * stats.skewnorm.mean(alpha), scale)


def simulated(
    kind, eta, rng, sigma=0.6, shape=4.0, zero=-0.5, thresholds=(-1.0, 0.3, 1.5), skew=0.6
):
    """The columns y, and any that the kind's arguments name."""
    options, rows, mean = KINDS[kind], len(eta), np.exp(eta)
    n, se = 1 + np.arange(rows) % 12, 0.3 + np.arange(rows) % 3 / 2
    if kind == "ordinal":
        return pd.DataFrame({"y": np.searchsorted(thresholds, eta + rng.logistic(size=rows))})
    distribution = {
        "gaussian": lambda: stats.norm(eta, se if "se" in options else sigma),
        "skew_normal": lambda: skew_normal(eta, sigma, skew),
        "lognormal": lambda: stats.lognorm(sigma, scale=mean),
        "gamma": lambda: stats.gamma(shape, scale=mean / shape),
        "weibull": lambda: stats.weibull_min(shape, scale=mean),
        "beta": lambda: stats.beta(shape * expit(eta), shape * expit(-eta)),
        "binomial": lambda: stats.binom(n, -np.expm1(-mean) if "link" in options else expit(eta)),
        "poisson": lambda: stats.poisson(mean),
        "negative_binomial": lambda: stats.nbinom(shape, shape / (shape + mean)),
    }[options["family"]]()
    above = distribution.sf(0) if kind == "count hurdle" else 1
    y = distribution.isf(above * rng.random(rows))
    y = y * (rng.logistic(size=rows) > zero) if "zeros" in options else y
    more = {"n": n} if "trials" in options else {"se": se} if "se" in options else {}
    if kind == "tobit":
        y, more = y.clip(-0.3, 1.5), {"c": np.select([y <= -0.3, y >= 1.5], ["left", "right"], "0")}
    elif kind == "survival":
        ends = rng.exponential(3, rows)
        y, more = np.minimum(y, ends), {"c": y < ends}
    elif kind == "top-coded":
        y, more = y.clip(max=3), {"c": 1 * (y >= 3)}
    return pd.DataFrame({"y": y, **more})


def table_of(kind, rows, seed=0, groups=0.0):
    """With the slope 0.5 on x."""
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=rows), rng.integers(0, 10, rows)
    eta = 0.3 + 0.5 * x + groups * np.sin(np.arange(10))[g]
    return simulated(kind, eta, rng).assign(x=x, **({"g": g} if groups else {}))
