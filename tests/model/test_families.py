"""Every family and wrapper, against SciPy and quadrature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, logsumexp

from credibly.model.families import FAMILIES, Family
from credibly.model.families.base import NOISE
from credibly.model.families.censored import Censored
from credibly.model.families.ordinal import Ordinal
from credibly.model.families.zeros import ZERO, ZEROS
from credibly.model.predictors import predictable
from credibly.posterior.mixtures import DrawMixture

ETA, SIGMA, SHAPE, TRIALS, LOGIT = 0.4, 0.7, 5.5, 9.0, -0.6
SKEWNESS = -0.3


def skew_normal(mean, sd, skewness):
    alpha = optimize.brentq(lambda a: stats.skewnorm.stats(a, moments="s") - skewness, -99, 99)
    scale = sd / stats.skewnorm.std(alpha)
    return stats.skewnorm(alpha, mean - scale * stats.skewnorm.mean(alpha), scale)


SCIPY = {
    "gaussian": lambda eta: stats.norm(eta, SIGMA),
    "student_t": lambda eta: stats.t(SHAPE, eta, SIGMA),
    "skew_normal": lambda eta: skew_normal(eta, SIGMA, SKEWNESS),
    "lognormal": lambda eta: stats.lognorm(SIGMA, scale=np.exp(eta)),
    "gamma": lambda eta: stats.gamma(SHAPE, scale=np.exp(eta) / SHAPE),
    "weibull": lambda eta: stats.weibull_min(SHAPE, scale=np.exp(eta)),
    "beta": lambda eta: stats.beta(SHAPE * expit(eta), SHAPE * expit(-eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta: stats.nbinom(SHAPE, SHAPE / (SHAPE + np.exp(eta))),
    "binomial": lambda eta: stats.binom(int(TRIALS), expit(eta)),
}
WRAPPED = [
    (name, zeros)
    for name, family in FAMILIES.items()
    if name != "cox"  # which SciPy lacks: see tests/survival
    for zeros in (None, *["hurdle"] * (family.support.low == 0), *["inflated"] * family.counts)
]


@dataclass
class Case:
    """A family, and the same distribution put together from SciPy's."""

    family: Any
    base: Any
    share: float  # of the base's probabilities above 0
    p: dict

    @classmethod
    def of(cls, name, zeros, eta=ETA):
        family, base, share = FAMILIES[name], SCIPY[name](eta), 1.0
        p = {"eta": np.array([eta])} | {shape.name: SHAPE for shape in family.shapes}
        p |= {"skew": SKEWNESS} if "skew" in p else {}
        p |= {NOISE: SIGMA} if family.has_noise else {"trials": TRIALS} if family.has_trials else {}
        if zeros:
            family, p = ZEROS[zeros](family), p | {ZERO: LOGIT}
            share = expit(-LOGIT) / (base.sf(0) if zeros == "hurdle" else 1)
        return cls(family, base, share, p)

    @property
    def values(self):
        values = self.base.ppf([0.001, 0.1, 0.5, 0.9, 0.999])
        return np.append(values, 0.0) if ZERO in self.p else values

    def sf(self, y):
        return np.where(y < 0, self.base.sf(y), self.share * self.base.sf(y))

    def log_prob(self, y):
        own = (self.base.logpmf if self.family.counts else self.base.logpdf)(y) + np.log(self.share)
        return np.where(y == 0, np.log1p(-self.sf(0)), own) if ZERO in self.p else own

    def expect(self, function):
        if self.family.counts:
            y = np.arange(1 + self.p.get("trials", 100.0))
            return function(y) @ np.exp(self.log_prob(y))
        y = self.base.ppf(stats.norm.cdf(z := np.linspace(-7, 7, 1401)))
        above = self.share * function(y) @ stats.norm.pdf(z) * (z[1] - z[0])
        return above + ((1 - self.share) * function(np.zeros(1))[..., 0] if ZERO in self.p else 0)

    def at(self, y):
        return self.p | {"eta": self.p["eta"] + 0 * y}


@pytest.fixture(params=WRAPPED, ids=str)
def case(request):
    return Case.of(*request.param)


def test_the_distribution(case, rng):
    family, p, y = case.family, case.p, case.values
    np.testing.assert_allclose(family.log_prob(y, p), case.log_prob(y), rtol=1e-10)
    anywhere = np.append(y, [-3.0, -0.5, 0.0, 0.3, 2.5, 40.0])
    np.testing.assert_allclose(family.sf(anywhere, p), case.sf(anywhere), 1e-9, 1e-300)
    np.testing.assert_allclose(family.cdf(anywhere, p), 1 - case.sf(anywhere), atol=1e-12)
    mean = case.expect(lambda y: y)
    variance = case.expect(lambda y: (y - mean) ** 2)
    assert family.mean(p) == pytest.approx(mean, rel=1e-6)
    assert family.variance(p) == pytest.approx(variance, rel=1e-5)

    draws = family.sample(rng, case.at(np.zeros(40_000)))
    assert family.support.contains(draws).all()
    below = 1 - case.sf(y)
    error = np.sqrt(below * (1 - below) / len(draws))
    assert (np.abs((draws[:, None] <= y).mean(axis=0) - below) <= 4.5 * error).all()


def test_quantiles_invert_the_cdf_and_stay_in_the_support(case):
    q = np.array([1e-9, 0.05, 0.5, 0.95, 1 - 1e-6])
    found = DrawMixture(case.family, case.p | {"eta": np.full((5, 3), ETA)}).quantile(q)
    assert case.family.support.contains(found).all()
    assert (1 - case.sf(found) >= q * (1 - 1e-6)).all()
    before = found - 1 if case.family.counts else found - 1e-6 * np.abs(found) - 1e-300
    assert (1 - case.sf(before) <= q).all()


def test_the_density_is_the_same_in_jax(case):
    import jax.numpy as jnp

    p = {name: jnp.asarray(value) for name, value in case.p.items()}
    found = case.family.log_prob(jnp.asarray(case.values), p, jnp)
    np.testing.assert_allclose(found, case.log_prob(case.values), atol=2e-4)


def test_the_gradient(case):
    y, p = case.values, case.at(case.values)
    written, numeric = case.family.gradient(y, p), Family.gradient(case.family, y, p)
    assert written.keys() == numeric.keys() == p.keys() - {"trials"}
    for name in written:
        np.testing.assert_allclose(written[name], numeric[name], 1e-6, 1e-7)


def test_the_information_averages_to_fishers(case):
    family, names = case.family, [own.parameter for own in predictable(case.family).values()]
    fisher = case.expect(lambda y: family.gradient(y, case.at(y))["eta"] ** 2)
    found = case.expect(lambda y: family.information(y, case.at(y)))
    assert found == pytest.approx(fisher, rel=1e-4 if ZERO not in case.p else 0.03)
    joint = family.joint_information(case.values, case.at(case.values), names)
    assert np.linalg.eigvalsh(joint.T).min() > -1e-12
    if ZERO in names:
        fisher = case.expect(lambda y: family.gradient(y, case.at(y))[ZERO] ** 2)
        found = case.expect(lambda y: family.joint_information(y, case.at(y), names)[-1, -1])
        assert found == pytest.approx(fisher, rel=1e-4)


def test_censored_rows(case):
    y, side = np.tile(case.values, 3), np.repeat([0, 1, -1], len(case.values))
    family, p = Censored(case.family), case.at(y) | {"censored": side}
    at_least = np.where(y == 0, 1.0, case.sf(y - family.counts))
    with np.errstate(divide="ignore"):
        tails = np.log(np.where(side > 0, at_least, 1 - case.sf(y)))
    np.testing.assert_allclose(
        family.log_prob(y, p), np.where(side, tails, case.log_prob(y)), 1e-9, 1e-12
    )
    for name, numeric in Family.gradient(family, y, p).items():
        np.testing.assert_allclose(family.gradient(y, p)[name], numeric, 1e-5, 1e-7)
    by_draw = {name: own[:, None] if np.ndim(own) else own for name, own in p.items()}
    assert np.array_equal(family.log_prob(y[:, None], by_draw)[:, 0], family.log_prob(y, p))


@pytest.mark.parametrize(
    ("name", "side", "y", "eta"),
    [
        ("gaussian", 1, 60.0, 0.0),
        ("gaussian", -1, -900.0, 0.0),
        ("student_t", 1, 1e70, 0.0),
        ("lognormal", 1, 1e30, 0.0),
        ("lognormal", -1, 1e-30, 0.0),
        ("gamma", 1, 900.0, 0.0),
        ("gamma", -1, 1e-80, 0.0),
        ("weibull", 1, 4.0, 0.0),
        ("weibull", -1, 1e-80, 0.0),
        ("beta", -1, 1e-150, 0.0),
        ("poisson", 1, 400.0, 0.0),
        ("poisson", -1, 3.0, 8.0),
        ("poisson", -1, 0.0, 8.0),
        ("negative_binomial", 1, 900.0, 0.0),
        ("binomial", 1, 8.0, -200.0),
        ("binomial", -1, 1.0, 200.0),
    ],
)
def test_a_row_censored_where_its_probability_underflows(name, side, y, eta):
    case = Case.of(name, None, eta)
    base, support = case.family, case.family.support
    if base.counts:
        k = y + side * np.arange(300)
        expected = logsumexp(base.log_prob(k[k >= 0], case.p))
    else:  # by quadrature over the log of the distance from y, on the scale of the link
        z, steps = support.link.of(y), np.linspace(-30, 5.5, 20_001)
        beyond = support.inside(
            support.link.inverse(
                z + side * max(abs(z) * (name == "student_t"), 1) * np.exp(steps), np
            )
        )
        with np.errstate(all="ignore"):
            logs = base.log_prob(beyond, case.p) + support.log_slope(beyond) + steps
        area = integrate.trapezoid(np.exp(logs - logs.max()), steps)
        expected = logs.max() + np.log(area * (abs(z) if name == "student_t" else 1))
    family, y = Censored(base), np.array([y])
    p = case.p | {"censored": np.array([side])}
    assert expected < -650
    assert family.log_prob(y, p)[0] == pytest.approx(
        expected, abs=0.2 if name == "student_t" else 0.005
    )
    gradient = family.gradient(y, p)
    assert np.isfinite([*gradient.values(), family.information(y, p)]).all()
    assert gradient["eta"] * side >= 0


@pytest.mark.parametrize("classes", [2, 3, 4, 7])
def test_ordinal(classes, rng):
    family = Ordinal(tuple("abcdefg"[:classes]))
    gaps = {shape.name: rng.uniform(0.3, 2, (1, 1, 1)) for shape in family.shapes}
    y = np.arange(3 * classes) % classes
    p = gaps | {"eta": 2 * rng.normal(size=(1, 1, len(y)))}
    thresholds = [-np.inf, *np.ravel(list(family.reported(gaps, 0.0).values())), np.inf]
    chances = np.diff(stats.logistic.cdf(thresholds, p["eta"][0].T), axis=1)
    np.testing.assert_allclose(np.exp(family.log_prob(y, p))[0, 0], chances[range(len(y)), y])
    by_draw = {name: gap.ravel() for name, gap in gaps.items()} | {"eta": p["eta"].T}
    np.testing.assert_allclose(np.exp(family.log_probabilities(by_draw))[..., 0], chances)
    for name, numeric in Family.gradient(family, y, p).items():
        np.testing.assert_allclose(family.gradient(y, p)[name], numeric, atol=1e-7)
    np.testing.assert_allclose(family.information(y, p), Family.information(family, y, p), 1e-4)
    assert np.isfinite(family.log_prob(y, p | {"eta": 1e3 * p["eta"]})).all()


@pytest.mark.parametrize(
    "family",
    [*FAMILIES.values(), ZEROS["hurdle"](FAMILIES["gamma"]), Ordinal(tuple("abc"))],
    ids=repr,
)
def test_the_priors_of_shapes_are_normalised(family):
    grid = np.linspace(-60, 60, 120_001)
    masses = [integrate.trapezoid(np.exp(s.log_prior(grid, np)), grid) for s in family.shapes]
    assert masses == pytest.approx([1] * len(masses))
