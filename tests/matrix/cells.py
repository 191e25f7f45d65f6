"""One simulated study, with a known effect, for each way in which features can meet."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import credibly as cr

ROWS, SITES, FOLLOW_UP, HORIZON = 300, 20, 3.0, 2.0
GRADES = ["low", "mid", "high"]
# In posterior sds. Chance passes the first in one run of all the cells in a hundred. The second is
# four Monte Carlo errors of a difference, at 400 effective draws; imputations add their own.
TRUTH, SAME, SAME_IMPUTED = 4.0, 0.3, 0.6


class Target(NamedTuple):
    draw: Callable  # of eta and a generator
    arguments: dict
    has_units: bool = False  # whether it may be rescaled


def ordered_grade(eta, rng):
    return np.digitize(2 * eta + rng.logistic(size=eta.shape), [-0.5, 1.5])


def unordered_grade(eta, rng):
    return (eta[..., None] * [0, -1, 1.5] + rng.gumbel(size=(*eta.shape, 3))).argmax(axis=-1)


def lifetime(eta, rng):
    return rng.weibull(1.5, eta.shape) * np.exp(eta)


def gamma(eta, rng):
    return rng.gamma(3, np.exp(eta) / 3)


def share(eta, rng):
    return rng.beta(10 * special.expit(eta), 10 * special.expit(-eta)).clip(1e-6, 1 - 1e-6)


TARGETS = {
    "gaussian": Target(lambda eta, rng: rng.normal(eta), {}, True),
    "student_t": Target(
        lambda eta, rng: eta + rng.standard_t(4, eta.shape), {"family": "student_t"}, True
    ),
    "skew_normal": Target(
        lambda eta, rng: eta + stats.skewnorm.rvs(3, size=eta.shape, random_state=rng),
        {"family": "skew_normal"},
        True,
    ),
    "lognormal": Target(lambda eta, rng: rng.lognormal(eta, 0.5), {"family": "lognormal"}, True),
    "hurdle": Target(
        lambda eta, rng: gamma(eta, rng) * (rng.logistic(size=eta.shape) < eta + 0.5),
        {"family": "gamma", "zeros": "hurdle"},
        True,
    ),
    "beta": Target(share, {"family": "beta"}),
    "exposure": Target(
        lambda eta, rng: rng.poisson(gamma(eta, rng) * np.resize([1, 2, 3], eta.shape)),
        {"exposure": "size"},
    ),
    "inflated": Target(
        lambda eta, rng: rng.poisson(3 * np.exp(eta)) * (rng.random(eta.shape) > 0.25),
        {"family": "poisson", "zeros": "inflated"},
    ),
    "trials": Target(
        lambda eta, rng: rng.binomial(np.resize([1, 2, 3], eta.shape), special.expit(2 * eta - 1)),
        {"trials": "size"},
    ),
    "probit": Target(lambda eta, rng: (rng.normal(eta) > 0.4) * 1, {"link": "probit"}),
    "categorical": Target(unordered_grade, {}),
    "ordinal": Target(ordered_grade, {"ordered": GRADES}),
    "cox": Target(lifetime, {"event": "died"}, True),
    "weibull": Target(lifetime, {"family": "weibull", "event": "died", "entry": "entered"}, True),
    "censored": Target(lambda eta, rng: rng.normal(eta), {"censored": "side"}, True),
    "known_errors": Target(
        lambda eta, rng: rng.normal(eta, np.resize([1, 2, 3], eta.shape) / 2), {"se": "se"}, True
    ),
}
TERMS = {
    "interaction": "y ~ arm * sex + x",
    "intercepts": "y ~ arm + sex + x + (1 | site)",
    "smooth": "y ~ arm + sex + s(x)",
    "noise": "y ~ arm + sex + x; noise ~ arm",
    "none": None,
    "slopes": "y ~ arm + sex + x + (arm | site)",
    "ar1": "y ~ arm + sex + x + ar1(wave | site)",
    "trend": "y ~ arm + sex + x + trend(visit)",
}
DESIGNS = {
    "plain": {},
    "counts": {"sample_weight": "w"},
    "survey": {"sample_weight": "w", "weighting": "survey"},
    "clusters": {"cluster": "site"},
    "survey_clusters": {"sample_weight": "w", "weighting": "survey", "cluster": "site"},
}
GAPS = ["whole", "numbers", "levels", "targets"]
ROUTES = ["command_line", "other_units", "other_order"]


@dataclass(frozen=True)
class Cell:
    target: str
    terms: str
    design: str
    gaps: str
    route: str  # a second way to the same answer

    def __str__(self):
        return "-".join(vars(self).values())

    @property
    def arguments(self):
        return TARGETS[self.target].arguments | DESIGNS[self.design]

    @property
    def question(self):
        return {"until": HORIZON} if "event" in self.arguments else {}

    def study(self):
        """The table, and the true average effect of the arm: for classes, on the highest."""
        rng = np.random.default_rng(list(str(self).encode()))
        site, visit = np.divmod(np.arange(ROWS), ROWS // SITES)
        x, sex = rng.normal(size=ROWS), rng.choice(["f", "m"], ROWS)
        is_treated = rng.logistic(x) > 0  # so x is a confounder
        untreated = 0.4 * x - 0.2 * (sex == "m") + rng.normal(0, 0.3, SITES)[site]
        draw = TARGETS[self.target].draw
        table = pd.DataFrame({"arm": np.where(is_treated, "new", "control"), "x": x, "sex": sex})
        table = table.assign(site=[f"site {k}" for k in site], visit=visit, wave=visit // 3)
        table["y"] = draw(untreated + 0.8 * is_treated, rng)
        if "sample_weight" in self.arguments:
            is_counted = self.design == "counts"  # mostly single, since copies are no new draws
            table["w"] = 1 + (visit == 0) if is_counted else rng.uniform(100, 400, ROWS)
        table = self._with_gaps(self._as_seen(table, rng), rng)
        many = np.tile(untreated, (2000, 1))
        before, after = (self._measured(draw(many + gain, rng)) for gain in (0, 0.8))
        return table, (after - before).mean()

    def fit(self, table):
        if TERMS[self.terms]:
            return cr.fit(TERMS[self.terms], table, random_state=0, **self.arguments)
        weights, seen = self.arguments.get("sample_weight"), table.dropna(subset="y")
        return self.estimator("linear").fit(seen.drop(columns="y"), seen["y"], weights)

    def estimator(self, kind):
        arguments = self.arguments | ({"prior": cr.Horseshoe()} if kind == "sparse" else {})
        arguments.pop("sample_weight", None)
        is_classes = self.target in ("probit", "categorical", "ordinal")
        if "exposure" in arguments or "trials" in arguments:
            arguments["family"] = "binomial" if "trials" in arguments else "negative_binomial"
        name = "Linear" if kind == "sparse" else kind.title()
        name += "Classifier" if is_classes else "Regressor"
        return getattr(cr, name)(random_state=0, **arguments)

    def flags(self):
        model = {"formula": TERMS[self.terms]} if TERMS[self.terms] else {"target": "y"}
        named = {"model": "linear"} | model | self.arguments
        for name, value in named.items():
            yield "--weight" if name == "sample_weight" else f"--{name}"
            yield ",".join(value) if isinstance(value, list) else value

    def _measured(self, y):
        if self.target in ("categorical", "ordinal"):
            return (y == 2) * 1.0
        return y.clip(max=HORIZON) if self.question else y

    def _as_seen(self, table, rng):
        y, arguments = table["y"], self.arguments
        if self.target in ("categorical", "ordinal"):
            table["y"] = np.array(GRADES)[y]
        if "exposure" in arguments or "trials" in arguments:
            table["size"] = np.resize([1, 2, 3], ROWS)
        if "se" in arguments:
            table["se"] = np.resize([1, 2, 3], ROWS) / 2
        if "censored" in arguments:
            table = table.assign(y=y.clip(lower=-0.5), side=np.where(y < -0.5, "left", "none"))
        if "event" in arguments:
            table = table.assign(y=y.clip(upper=FOLLOW_UP), died=(y < FOLLOW_UP) * 1)
        if "entry" in arguments:
            table["entered"] = rng.uniform(0, 0.5, ROWS) * (rng.random(ROWS) < 0.3)
            table = table[table["y"] > table["entered"]].reset_index(drop=True)
        return table

    def _with_gaps(self, table, rng):
        for name in {"whole": [], "numbers": ["x"], "levels": ["sex"], "targets": ["y"]}[self.gaps]:
            table[name] = table[name].mask(rng.random(len(table)) < 0.15)
        return table


def of_the_top_class(table):
    return table[table["class"].isin(["high", 1])] if "class" in table else table


def effect_of_the_arm(model, table, **question):
    effects = cr.effects(model, table, "arm", **question)
    assert effects.attrs["corrected"]
    return of_the_top_class(effects).iloc[0]


def covering():
    """Every target with every kind of term, and every pair of values of any two other axes."""
    designs = list(DESIGNS)
    for (i, target), (j, terms) in itertools.product(enumerate(TARGETS), enumerate(TERMS)):
        design, gaps = designs[(i + j) % len(designs)], GAPS[(i + j) % len(GAPS)]
        if terms in ("slopes", "ar1", "trend"):  # imputed, these take minutes in other families
            quick = {"gaussian": "numbers", "known_errors": "levels"}
            gaps = quick.get(target, ("whole", "targets")[(i + j) % 2])
        yield Cell(target, terms, design, gaps, ROUTES[(i + 2 * j) % len(ROUTES)])
