"""How often the default 90% interval of `summary()` covers, where a default could bias it.

python benchmarks/defaults.py [--tables 400] [--only NAME …]
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy.special import expit

import credibly as cr

TIMED = 20  # tables


class Simulated(NamedTuple):
    table: pd.DataFrame  # without gaps
    formula: str
    row: str  # of the summary
    truth: float
    lost: dict[str, np.ndarray] | None = None  # a mask for each column with gaps
    options: dict[str, Any] | None = None
    chunks: int = 1

    def fit(self, seed: int, gaps: bool = True, **more: Any) -> Any:
        lost = self.lost if self.lost and gaps else {}
        table = self.table.assign(**{name: self.table[name].mask(lost[name]) for name in lost})
        first, *later = np.array_split(np.arange(len(table)), self.chunks)
        options = (self.options or {}) | more
        model = cr.fit(self.formula, table.iloc[first], random_state=seed, **options)
        try:
            for rows in later:
                model.partial_fit(table.iloc[rows])
        except cr.DataError:  # do as the refusal says
            print(f"Table {seed}: the update was refused.", file=sys.stderr)
            return cr.fit(self.formula, table, random_state=seed, **options)
        return model


Design = Callable[[np.random.Generator], Simulated]
DESIGNS: dict[str, Design] = {}


def design(function: Design) -> Design:
    DESIGNS[function.__name__] = function
    return function


def frame(**columns):
    return pd.DataFrame(columns)


@design
def rare_indicator(rng):
    """An indicator of 5 rows in 1,000, with no effect on a 10% chance"""
    return Simulated(frame(x=np.arange(1000) < 5, y=rng.random(1000) < 0.1), "y ~ x", "x", 0)


@design
def long_tail(rng):
    """A logistic slope on a lognormal column, with a log sd of 2"""
    x = rng.lognormal(0, 2, 400)
    return Simulated(frame(x=x, y=rng.random(400) < expit(x - 1.5)), "y ~ x", "x", 1)


@design
def close_columns(rng):
    """Two columns with a correlation of 0.999"""
    a = rng.normal(170, 10, 90)
    b = a + rng.normal(0, 0.5, 90)
    return Simulated(frame(a=a, b=b, y=2 * (b - a) + rng.normal(size=90)), "y ~ a + b", "b", 2)


@design
def close_columns_logit(rng):
    """The same under a logit"""
    a = rng.normal(170, 10, 300)
    b = a + rng.normal(0, 0.5, 300)
    return Simulated(frame(a=a, b=b, y=rng.random(300) < expit(2 * (b - a))), "y ~ a + b", "b", 2)


@design
def zeros(rng):
    """A treatment that moves the chance of a zero"""
    t = np.arange(300) % 2
    table = frame(t=t, y=rng.gamma(2, 50, 300) * (rng.random(300) > 0.2 + 0.4 * t))
    return Simulated(table, "y ~ t", "zero~t", np.log(6), options={"zeros": "hurdle"})


@design
def updates(rng):
    """A rare class, learnt in four chunks"""
    x = rng.normal(size=2000)
    table = frame(x=x, y=rng.random(2000) < expit(x - 2))
    return Simulated(table, "y ~ x", "intercept", -2, chunks=4)


@design
def missing_group(rng):
    """A treatment by cluster; a fifth of the rows lack their cluster"""
    g = np.arange(400) // 10
    table = frame(g=g, t=g % 2, y=g % 2 + 2 * rng.normal(size=40)[g] + rng.normal(0, 0.5, 400))
    return Simulated(table, "y ~ t + (1 | g)", "t", 1, {"g": rng.random(400) < 0.2})


@design
def curve(rng):
    """A confounder that acts by its square; 30% missing"""
    z = rng.normal(size=500)
    table = frame(z=z, t=z**2 + rng.normal(size=500) > 1, y=z**2 + rng.normal(0, 0.5, 500))
    return Simulated(table, "y ~ t + z + I(z^2)", "t", 0, {"z": rng.random(500) < 0.3})


@design
def interaction(rng):
    """An interaction of two columns; 20% of each missing"""
    x, z = rng.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]], 400).T
    table = frame(x=x, z=z, y=x + z + x * z + rng.normal(size=400))
    return Simulated(table, "y ~ x * z", "x:z", 1, {n: rng.random(400) < 0.2 for n in "xz"})


@design
def skewed(rng):
    """A linear slope on a lognormal column; 30% missing"""
    x = rng.lognormal(size=400)
    table = frame(x=x, y=x + rng.normal(size=400))
    return Simulated(table, "y ~ x", "x", 1, {"x": rng.random(400) < 0.3})


@design
def skewed_logit(rng):
    """A logistic slope on a lognormal column; 30% missing"""
    x = rng.lognormal(size=600)
    table = frame(x=x, y=rng.random(600) < expit(x - 1.5))
    return Simulated(table, "y ~ x", "x", 1, {"x": rng.random(600) < 0.3})


@design
def by_target(rng):
    """A confounder that is missing more often where the target is high"""
    z = rng.normal(size=300)
    t, y = 1.5 * z + rng.logistic(size=300) > 0, 2 * z + rng.normal(size=300)
    lost = 0.7 * y + rng.logistic(size=300) > 1.3
    return Simulated(frame(z=z, t=t, y=y), "y ~ t + z", "z", 2, {"z": lost})


@design
def category(rng):
    """A confounder with four levels; 30% missing"""
    z = rng.integers(0, 4, 400)
    t = z - 1.5 + rng.logistic(size=400) > 0
    table = frame(z=np.array(list("abcd"))[z], t=t, y=z + z * (z == 2) + rng.normal(size=400))
    return Simulated(table, "y ~ t + z", "t", 0, {"z": rng.random(400) < 0.3})


@design
def close_with_gaps(rng):
    """Two columns with a correlation of 0.999; 30% of one missing"""
    return close_columns(rng)._replace(lost={"b": rng.random(90) < 0.3})


@design
def exposure(rng):
    """Counts whose exposure goes with the column; 30% missing"""
    x = rng.normal(size=400)
    e = np.exp(0.7 * x + rng.normal(size=400))
    table, options = frame(x=x, e=e, y=rng.poisson(e * np.exp(0.5 * x))), {"exposure": "e"}
    lost = {"x": rng.random(400) < 0.3}
    return Simulated(table, "y ~ x", "x", 0.5, lost, options | {"family": "poisson"})


@design
def censoring(rng):
    """Weibull times, of which 60% are censored; 40% missing"""
    x = rng.normal(size=400)
    life, end = rng.weibull(1.5, 400) * np.exp(x), rng.random(400)
    table, options = frame(x=x, y=np.minimum(life, end), e=life < end), {"event": "e"}
    lost = {"x": rng.random(400) < 0.4}
    return Simulated(table, "y ~ x", "x", 1, lost, options | {"family": "weibull"})


@design
def first_row_only(rng):
    """Arm and age only in the first of each person's four rows"""
    g, visit = np.divmod(np.arange(240), 4)
    age = rng.normal(50, 10, 60)
    y = (2 * (np.arange(60) % 2) + 0.2 * age + rng.normal(size=60))[g] + rng.normal(size=240)
    table, lost = frame(g=g, t=g % 2, age=age[g], y=y), dict.fromkeys(["t", "age"], visit > 0)
    return Simulated(table, "y ~ t + age + (1 | g)", "t", 2, lost)


@design
def person_level(rng):
    """A confounder that belongs to people; a third of them lack it"""
    g, z = np.arange(90).repeat(5), rng.normal(size=90)
    x, y = 0.6 * z + 0.8 * rng.normal(size=90), 2 * z + rng.normal(size=90)
    table = frame(g=g, z=z[g], x=x[g], y=y[g] + rng.normal(size=450))
    return Simulated(table, "y ~ x + z + (1 | g)", "x", 0, {"z": g % 3 == 0})


def _seldom(rng, share):
    z = rng.normal(size=500)
    x = 0.6 * z + 0.8 * rng.normal(size=500)
    table = frame(x=x, z=z, y=z + rng.normal(size=500))
    return Simulated(table, "y ~ x + z", "x", 0, {"z": rng.random(500) > share})


@design
def seldom_seen(rng):
    """A confounder that 25% of the rows have"""
    return _seldom(rng, 0.25)


@design
def hardly_seen(rng):
    """A confounder that 4% of the rows have"""
    return _seldom(rng, 0.04)


def measured(simulate: Design, tables: int) -> list[str]:
    covered, errors, widths, seconds, problems = [], [], [], [], []
    for seed in range(tables):
        case, start = simulate(np.random.default_rng(seed)), time.process_time()
        model, middle = case.fit(seed), time.process_time()
        if case.lost and 0 < seed <= TIMED:  # the first pays for imports
            case.fit(seed, gaps=False)
            seconds.append((middle - start, time.process_time() - middle))
        row = model.summary().loc[case.row]
        covered.append(row["lower"] < case.truth < row["upper"])
        errors.append((row["mean"] - case.truth, row["sd"]))
        problems.append(not model.diagnostics_.ok)
        if case.lost:
            rows = row, case.fit(seed, missing="drop").summary().loc[case.row]
            widths.append([own["upper"] - own["lower"] for own in rows])
    ratios = [
        f"{np.divide(*np.sum(own, axis=0)):.{n}f}" if own else ""
        for own, n in ((widths, 2), (seconds, 1))
    ]
    bias = np.divide(*np.mean(errors, axis=0))
    return [f"{np.mean(covered):.1%}", f"{bias:+.2f}", *ratios, f"{np.mean(problems):.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header(["Design", "Tables", "Covered", "Bias, in sds", "Width", "Time", "Problems"])
    for name in arguments.only:
        print_row(
            [DESIGNS[name].__doc__, arguments.tables, *measured(DESIGNS[name], arguments.tables)]
        )
