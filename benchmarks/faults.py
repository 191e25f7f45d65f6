"""Simulated tables with a fault of three strengths, and without any. Tests use them too."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import credibly as cr


class Simulated(NamedTuple):
    table: pd.DataFrame  # with the target y, and the column t whose effect is asked for
    truth: float = 0.5
    formula: str | None = None  # without one, the defaults for prediction are used
    options: Any = None
    weights: Any = None

    def fit(self):
        options, table = {"random_state": 0} | (self.options or {}), self.table
        if self.formula:
            return cr.fit(self.formula, table, sample_weight=self.weights, **options)
        kind = cr.LinearRegressor if table["y"].dtype.kind != "b" else cr.LinearClassifier
        return kind(**options).fit(table.drop(columns="y"), table["y"], self.weights)

    def judged(self):
        """Whether the 90% interval covers, and the first caution that names the effect's column."""
        model = self.fit()
        row = model.summary().loc["t"]
        named = [text for text in model.diagnostics_.cautions if "'t'" in text]
        return row["lower"] < self.truth < row["upper"], named[0] if named else None

    def following(self, caution):
        """As a user would be, who did what the sentence says."""
        table, options = self.table, self.options or {}
        if found := re.search(r'it the formula "(.*?)"', caution):
            return self._replace(formula=found[1])
        if found := re.search(r'Add "(.*?)" to the formula', caution):
            return self._replace(formula=self.formula + " + " * (found[1][0] != ";") + found[1])
        if found := re.search(r'(missing|family)="(\w+)"', caution):
            return self._replace(options=options | {found[1]: found[2]})
        if found := re.search(r"Divide the weights by ([\d,.e+]*\d)", caution):
            return self._replace(weights=self.weights / float(found[1].replace(",", "")))
        if "previous row's" in caution:
            names = re.findall("'(.*?)'", caution.partition("row's")[2])
            lagged = {f"{name}_before": table[name].shift() for name in names}
            formula = self.formula + "".join(f" + {name}" for name in lagged)
            return self._replace(table=table.assign(**lagged)[1:], formula=formula)
        return self._replace(table=table.drop(map(int, re.findall(r"row (\d+) has", caution))))


def generators(count):
    return map(np.random.default_rng, range(count))


def _table(rng, rows, t=None, error=None, **more):
    t = rng.normal(size=rows) if t is None else t
    u, error = rng.normal(size=rows), rng.normal(size=rows) if error is None else error
    return pd.DataFrame({"t": t, "u": u, **more, "y": 0.5 * t + u + error})


def prior(rng, rows, strength):
    """One effect, of 2, 4 or 8 standard errors, among 20 idle columns."""
    table = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x").assign(t=np.arange(rows) % 2)
    truth = (2, 4, 8)[strength] * 2 / rows**0.5
    return Simulated(table.assign(y=truth * table["t"] + rng.normal(size=rows)), truth=truth)


def gaps(rng, rows, strength):
    """A confounder, correlated at 0.7, with 3%, 10% or 30% missing."""
    z = rng.normal(size=rows)
    table = _table(
        rng, rows, 0.7 * z + 0.714 * rng.normal(size=rows), 2 * z + rng.normal(size=rows)
    )
    return Simulated(
        table.assign(z=np.where(rng.random(rows) < (0.03, 0.1, 0.3)[strength], np.nan, z))
    )


def noise_by_group(rng, rows, strength):
    """A treated fifth has 1.5, 2.5 or 5 times the noise."""
    t = 1 * (np.arange(rows) % 5 == 0)
    return Simulated(_table(rng, rows, t, rng.normal(size=rows) * (1.5, 2.5, 5)[strength] ** t))


def noise_by_size(rng, rows, strength):
    """The noise grows as a skewed column to the power 1/4, 1/2 or 1."""
    t = rng.lognormal(0, 0.7, rows)
    return Simulated(_table(rng, rows, t, rng.normal(size=rows) * t ** (0.25, 0.5, 1)[strength]))


def mistyped(rng, rows, strength):
    """One cell is 2, 10 or 100 times too large."""
    table = _table(rng, rows, rng.normal(10, 2, rows))
    table.loc[rng.integers(rows), "t"] *= (2, 10, 100)[strength]
    return Simulated(table)


def clusters(rng, rows, strength):
    """Whole clinics are treated, and errors within one are correlated at 0.05, 0.2 or 0.5."""
    count, share = max(rows // 20, 10), (0.05, 0.2, 0.5)[strength]
    g = rng.permutation(rows) % count
    error = share**0.5 * rng.normal(size=count)[g] + (1 - share) ** 0.5 * rng.normal(size=rows)
    return Simulated(_table(rng, rows, g % 2, error, clinic=g), formula="y ~ t + u")


def time(rng, rows, strength):
    """Errors have the autocorrelation 0.2, 0.5 or 0.8, and the column 0.8."""
    t, error = (
        lfilter([1], [1, -r], rng.normal(size=rows)) for r in (0.8, (0.2, 0.5, 0.8)[strength])
    )
    day = pd.date_range("2001-01-01", periods=rows)
    return Simulated(_table(rng, rows, t, error, day=day), formula="y ~ t + u")


def overdispersion(rng, rows, strength):
    """Poisson regression of counts with 1.3, 2 or 5 times its variance, at the average row."""
    table, shape = _table(rng, rows), 3 / (0.3, 1, 4)[strength]
    table["y"] = rng.poisson(3 * np.exp(0.5 * table["t"]) * rng.gamma(shape, 1 / shape, rows))
    return Simulated(table, formula="y ~ t + u", options={"family": "poisson", "method": "laplace"})


def survey_weights(rng, rows, strength):
    """Unequal weights that average 1, 5 or 1,000."""
    weights = rng.gamma(3, 1 / 3, rows) * (1, 5, 1000)[strength]
    return Simulated(_table(rng, rows), formula="y ~ t + u", weights=weights)


def curve(rng, rows, strength):
    """A confounder's square has the effect 0.1, 0.3 or 1, and a correlation of 0.58 with t."""
    z = rng.normal(size=rows)
    t, error = (
        z**2 / 2 + rng.normal(size=rows),
        (0.1, 0.3, 1)[strength] * z**2 + rng.normal(size=rows),
    )
    return Simulated(_table(rng, rows, t, error, z=z), formula="y ~ t + u + z")


FAULTS = [prior, gaps, noise_by_group, noise_by_size, mistyped, clusters, time, overdispersion]
FAULTS += [survey_weights, curve]


def numbers(rng, rows):
    """5 correlated numbers."""
    X = rng.normal(size=(rows, 5)) + 0.6 * rng.normal(size=(rows, 1))
    return Simulated(
        pd.DataFrame(X).add_prefix("x").assign(y=X @ rng.normal(size=5) + rng.normal(size=rows))
    )


def few_signals(rng, rows):
    """3 of 15 columns matter."""
    X = rng.normal(size=(rows, 15))
    y = X[:, :3] @ [2, -1, 1] + rng.normal(size=rows)
    return Simulated(pd.DataFrame(X).add_prefix("x").assign(y=y))


def mixed(rng, rows):
    """A category, a skewed number, an age, a date, and gaps in an independent column."""
    g, age, income = (
        rng.integers(0, 4, rows),
        rng.integers(20, 70, rows),
        rng.lognormal(0, 0.7, rows),
    )
    table = _table(
        rng, rows, rng.integers(0, 2, rows), g=np.array(list("abcd"))[g], age=age, income=income
    )
    table["y"] += np.array([0, 1, -1, 0.5])[g] + age / 15 + income
    table["u"] = table["u"].mask(rng.random(rows) < 0.05)
    return Simulated(table.assign(day=pd.date_range("2001-01-01", periods=rows)))


def classes(rng, rows):
    """Logistic regression on 4 numbers."""
    X = rng.normal(size=(rows, 4))
    y = X @ [1, -0.7, 0.5, 0] + rng.logistic(size=rows) > 0
    return Simulated(pd.DataFrame(X).add_prefix("x").assign(y=y))


def counts(rng, rows):
    """Negative binomial counts, by a formula."""
    table = _table(rng, rows)
    table["y"] = rng.poisson(np.exp(0.5 + 0.5 * table["t"]) * rng.gamma(2, 0.5, rows))
    options = {"family": "negative_binomial", "method": "laplace"}
    return Simulated(table, formula="y ~ t + u", options=options)


def multilevel(rng, rows):
    """A cluster trial, with its groups in the formula, and two unused columns."""
    table = clusters(rng, rows, 1).table.assign(id=range(rows), ward=rng.integers(0, 9, rows))
    return Simulated(table, formula="y ~ t + u + (1 | clinic)", options={"method": "laplace"})


CLEAN = [numbers, few_signals, mixed, classes, counts, multilevel]
