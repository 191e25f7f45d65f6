"""Simulated tables with a known effect, for which a model's assumptions fail or hold.

Each design takes a generator and a number of rows. Tests use them too.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import credibly as cr

ESTIMATORS = {
    "linear": (cr.LinearRegressor, cr.LinearClassifier),
    "network": (cr.NetworkRegressor, cr.NetworkClassifier),
    "auto": (cr.AutoRegressor, cr.AutoClassifier),
}


class Simulated(NamedTuple):
    table: pd.DataFrame  # with the target y, and the column t whose effect is asked for
    truth: float = 0.5
    formula: str = "y ~ ."
    options: Any = None  # of the formula's model. Linear estimators take them too.
    weights: str | None = None

    def fit(self, model="formula", **more):
        """By the formula, or by one of `ESTIMATORS` on all the columns."""
        options = (self.options or {}) if model in ("formula", "linear") else {}
        options, table = {"random_state": 0, **options, **more}, self.table
        if model == "formula":
            return cr.fit(self.formula, table, sample_weight=self.weights, **options)
        estimator = ESTIMATORS[model][table["y"].dtype.kind == "b"](**options)
        return estimator.fit(table.drop(columns="y"), table["y"], self.weights)

    def effect(self, model, **question):
        return cr.effects(model, self.table, "t", **question).iloc[0]

    def covers(self, effect):
        return bool(effect["lower"] < self.truth < effect["upper"])


def generators(count):
    return map(np.random.default_rng, range(count))


def _table(rng, rows, t=None, error=None, **more):
    t = rng.normal(size=rows) if t is None else t
    u, error = rng.normal(size=rows), rng.normal(size=rows) if error is None else error
    return pd.DataFrame({"t": t, "u": u, **more, "y": 0.5 * t + u + error})


def _arms(rng, rows):
    return rng.permutation(rows) % 2


def _quickly(family=None, **options):
    """Thousands of sampled fits would take hours. Tests check the sampled ones."""
    return {"method": "laplace", **options} | ({"family": family} if family else {})


def shrinkage(rng, rows):
    """A randomised effect of 3 standard errors, among 20 idle columns."""
    table = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x").assign(t=_arms(rng, rows))
    truth = 6 / rows**0.5
    return Simulated(table.assign(y=truth * table["t"] + rng.normal(size=rows)), truth)


def shrinkage_of_chances(rng, rows):
    """The same for two classes, among 8 idle columns."""
    table = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x").assign(t=_arms(rng, rows))
    truth = 2.5 / rows**0.5
    y = rng.random(rows) < 0.3 + truth * table["t"]
    return Simulated(table.assign(y=y), truth, options=_quickly())


def confounding(rng, rows):
    """No effect. A third of the columns are weak confounders: of 60, or a quarter of the rows."""
    X = rng.normal(size=(rows, min(60, rows // 4)))
    shared = X[:, : X.shape[1] // 3].sum(axis=1) / (X.shape[1] // 3) ** 0.5
    t, y = 1 * (shared + rng.normal(size=rows) > 0), 0.7 * shared + rng.normal(size=rows)
    return Simulated(pd.DataFrame(X).add_prefix("x").assign(t=t, y=y), 0.0)


def curved_confounding(rng, rows):
    """The treatment and the target both curve with z. The formula has a smooth."""
    z = rng.normal(size=rows)
    t = 1 * (z**2 + rng.normal(size=rows) > 1)
    table = _table(rng, rows, t, 0.5 * z**2 + rng.normal(size=rows), z=z)
    return Simulated(table, formula="y ~ t + u + s(z)", options=_quickly())


def straight_model(rng, rows):
    """The same, and the model takes z as straight."""
    return curved_confounding(rng, rows)._replace(formula="y ~ t + u + z")


def curved_chances(rng, rows):
    """Of two classes, which go with the logarithm of a skewed confounder. The model lacks that."""
    z = rng.normal(size=rows)
    t = 1 * (z + rng.normal(size=rows) > 0)
    table = pd.DataFrame({"t": t, "z": np.exp(z), "y": t + z + rng.logistic(size=rows) > 0.5})
    return Simulated(table, np.mean(expit(z + 0.5) - expit(z - 0.5)), options=_quickly())


def gaps(rng, rows):
    """A strong confounder is missing in 30% of the rows, by chance."""
    z = rng.normal(size=rows)
    table = _table(rng, rows, 1 * (z + rng.normal(size=rows) > 0), 2 * z + rng.normal(size=rows))
    return Simulated(table.assign(z=np.where(rng.random(rows) < 0.3, np.nan, z)))


def gaps_by_target(rng, rows):
    """The same, but mostly where the target is high."""
    z = rng.normal(size=rows)
    table = _table(rng, rows, 1 * (z + rng.normal(size=rows) > 0), 2 * z + rng.normal(size=rows))
    return Simulated(table.assign(z=np.where(rng.random(rows) < expit(table["y"] - 2), np.nan, z)))


def noisy_arm(rng, rows):
    """A treated fifth has 4 times the noise."""
    t = 1 * (rng.permutation(rows) % 5 == 0)
    return Simulated(_table(rng, rows, t, rng.normal(size=rows) * 4.0**t))


def growing_noise(rng, rows):
    """The noise variance grows with t²."""
    t = rng.normal(size=rows)
    return Simulated(_table(rng, rows, t, rng.normal(size=rows) * np.sqrt(0.2 + t**2)))


def long_tail(rng, rows):
    """Spending is 0 for a fifth, and one in ten is a big spender. Those alone spend half more."""
    t, is_big = _arms(rng, rows), rng.random(rows) < 0.1
    amounts = np.where(is_big, rng.lognormal(2, 0.7, rows) * 1.5**t, rng.lognormal(0, 0.7, rows))
    table = pd.DataFrame({"t": t, "y": (rng.random(rows) > 0.2) * amounts})
    truth = 0.8 * 0.1 * 0.5 * np.exp(2 + 0.7**2 / 2)
    return Simulated(table, truth, "y ~ t; zero ~ t", _quickly("gamma", zeros="hurdle"))


def overdispersion(rng, rows):
    """Poisson regression of counts with 4 times its variance."""
    t, u = _arms(rng, rows), rng.normal(size=rows)
    y = rng.poisson(3 * np.exp(0.3 * t + 0.3 * u) * rng.exponential(size=rows))
    truth = 3 * np.expm1(0.3) * np.exp(0.3 * u).mean()
    return Simulated(pd.DataFrame({"t": t, "u": u, "y": y}), truth, options=_quickly("poisson"))


def wrong_family(rng, rows):
    """A lognormal model of gamma amounts, whose mean is the same in both arms, and shape is not."""
    t, u = _arms(rng, rows), rng.normal(size=rows)
    shape = np.where(t, 1.0, 4.0)
    y = np.exp(0.3 * u) * rng.gamma(shape, 1 / shape)
    return Simulated(pd.DataFrame({"t": t, "u": u, "y": y}), 0.0, options=_quickly("lognormal"))


def clusters(rng, rows):
    """Whole clinics are treated, and errors within one are correlated at 0.3. The formula leaves
    the clinics out, and the other models take their codes as a number."""
    count = max(rows // 20, 10)
    g = rng.permutation(rows) % count
    error = 0.3**0.5 * rng.normal(size=count)[g] + 0.7**0.5 * rng.normal(size=rows)
    return Simulated(_table(rng, rows, _arms(rng, count)[g], error, clinic=g), formula="y ~ t + u")


def repeated_units(rng, rows):
    """Each customer has five rows, a level and a leaning to be treated. A confounder curves."""
    count = rows // 5
    g, z = rng.permutation(rows) % count, rng.normal(size=rows)
    t = 1 * (z**2 + rng.normal(size=count)[g] + rng.normal(size=rows) > 1)
    error = 0.5 * z**2 + rng.normal(size=count)[g] + rng.normal(size=rows)
    table = _table(rng, rows, t, error, z=z, customer=g)
    return Simulated(table, formula="y ~ t + u + s(z) + (1 | customer)", options=_quickly())


def varying_effect(rng, rows):
    """The effect differs between clinics, and the model gives them only intercepts."""
    count = max(rows // 40, 10)
    g, t = rng.permutation(rows) % count, rng.normal(size=rows)
    error = rng.normal(size=count)[g] + 0.5 * rng.normal(size=count)[g] * t + rng.normal(size=rows)
    table = _table(rng, rows, t, error, clinic=g)
    return Simulated(table, options=_quickly(group_by="clinic"))


def panel(rng, rows):
    """A law with no effect, in states whose errors are random walks over 5 to 50 years."""
    years = {50: 5, 400: 10}.get(rows, max(rows // 100, 5))
    states = rows // years
    state, year = np.divmod(np.arange(states * years), years)
    start = np.where(
        _arms(rng, states), rng.integers(years // 3, years - years // 3, states), years
    )
    y = rng.normal(size=(states, years)).cumsum(axis=1).ravel()
    names = {"state": [f"s{own}" for own in state], "year": [f"y{own:02}" for own in year]}
    return Simulated(pd.DataFrame({**names, "t": 1 * (year >= start[state]), "y": y}), 0.0)


def time(rng, rows):
    """The errors and the column both have the autocorrelation 0.7."""
    t, error = (lfilter([1], [1, -0.7], rng.normal(size=rows + 20))[20:] for _ in range(2))
    day = pd.date_range("2001-01-01", periods=rows)
    return Simulated(_table(rng, rows, t, error, day=day), formula="y ~ t + u")


def survey(rng, rows):
    """Two classes. A fifth of the people, whose effect is larger, are half of the sample."""
    t, is_rare = _arms(rng, rows), rng.random(rows) < 0.5
    y = rng.random(rows) < 0.3 + t * np.where(is_rare, 0.4, 0.1)
    weights = np.where(is_rare, 400, 1600) * rng.uniform(0.7, 1.3, rows)
    table = pd.DataFrame({"t": t, "weight": weights.round(), "y": y})
    return Simulated(table, 0.2 * 0.4 + 0.8 * 0.1, options=_quickly(), weights="weight")


def rare_events(rng, rows):
    """On average 1 event in one arm, and 4 in the other."""
    t = _arms(rng, rows)
    y = rng.random(rows) < (2 + 6 * t) / rows
    y[np.argmax(t)] |= not y.any()
    return Simulated(pd.DataFrame({"t": t, "y": y}), 6 / rows, options=_quickly())


FAULTY = [shrinkage, shrinkage_of_chances, confounding, curved_confounding, gaps, gaps_by_target]
FAULTY += [straight_model, curved_chances]
FAULTY += [noisy_arm, growing_noise, long_tail, overdispersion, wrong_family, clusters]
FAULTY += [repeated_units, varying_effect, panel, time, survey, rare_events]


def numbers(rng, rows):
    """4 correlated numbers, all of which matter."""
    X = rng.normal(size=(rows, 4)) + 0.6 * rng.normal(size=(rows, 1))
    y = X @ [0.5, 1, -1, 0.7] + rng.normal(size=rows)
    return Simulated(pd.DataFrame(X, columns=["t", "a", "b", "c"]).assign(y=y))


def mixed(rng, rows):
    """A category, a skewed number, an age and a date."""
    g, age = rng.integers(0, 4, rows), rng.integers(20, 70, rows)
    more = {"g": np.array(list("abcd"))[g], "age": age, "income": rng.lognormal(0, 0.7, rows)}
    table = _table(rng, rows, _arms(rng, rows), **more)
    table["y"] += np.array([0, 1, -1, 0.5])[g] + age / 15 + table["income"]
    return Simulated(table.assign(day=pd.date_range("2001-01-01", periods=rows)))


def classes(rng, rows):
    """Logistic regression."""
    t, u = _arms(rng, rows), rng.normal(size=rows)
    table = pd.DataFrame({"t": t, "u": u, "y": t + u + rng.logistic(size=rows) > 0})
    return Simulated(table, np.mean(expit(1 + u) - expit(u)), options=_quickly())


def counts(rng, rows):
    """Negative binomial regression."""
    t, u = _arms(rng, rows), rng.normal(size=rows)
    y = rng.poisson(np.exp(0.5 + 0.5 * t + 0.5 * u) * rng.gamma(2, 0.5, rows))
    truth = np.expm1(0.5) * np.exp(0.5 + 0.5 * u).mean()
    table = pd.DataFrame({"t": t, "u": u, "y": y})
    return Simulated(table, truth, options=_quickly("negative_binomial"))


def multilevel(rng, rows):
    """The trial of whole clinics, with an intercept for each."""
    return Simulated(clusters(rng, rows).table, options=_quickly(group_by="clinic"))


CLEAN = [numbers, mixed, classes, counts, multilevel]


def linear_models(design):
    """That without a formula, whose prior shrinks; and the formula's, where it is another model."""
    if design in (curved_confounding, repeated_units, *CLEAN):
        return ["formula"]
    return (
        ["linear", "formula"]
        if design in (straight_model, gaps, long_tail, clusters, time)
        else ["linear"]
    )


def mistyped(rng, rows):
    """One cell is 10 times too large."""
    table = _table(rng, rows, rng.normal(10, 2, rows))
    table.loc[rng.integers(rows), "t"] *= 10
    return Simulated(table)
