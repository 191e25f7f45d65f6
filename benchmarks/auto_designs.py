"""Simulated tables on which a mixture of models has gone wrong. Tests use them too.

Each design takes a generator and a number of rows, and gives inputs and a target.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def spectra(rng, rows, channels=100):
    """Absorbances of a mixture, with scatter and a drifting baseline. The target is one share."""
    wavelength = np.linspace(0, 1, channels)
    centres, widths = rng.uniform(0, 1, (2, 6, 3, 1))
    bands = np.exp(-0.5 * ((wavelength - centres) / (0.06 + 0.2 * widths)) ** 2).sum(axis=1)
    shares = rng.dirichlet([2, 8, 3, 0.3, 0.3, 0.3], rows)
    path = np.exp(0.12 * rng.normal(size=(rows, 1)) + 0.5 * shares[:, :1])
    baseline = rng.normal(size=(rows, 3)) * [0.4, 0.08, 0.02] @ wavelength ** np.c_[0:3]
    X = 2.5 + 0.4 * path * (shares @ bands) + baseline + 1e-4 * rng.normal(size=(rows, channels))
    return pd.DataFrame(X).add_prefix("nm"), 100 * shares[:, 0] + 0.4 * rng.normal(size=rows)


def houses(rng, rows):
    """Prices that are products of many parts. The last three houses are huge, and sold cheaply."""
    quality = rng.normal(6, 1.4, rows).round().clip(1, 10)
    area = np.exp(7.2 + 0.13 * (quality - 6) + 0.25 * rng.normal(size=rows)).round()
    cellar = (area * rng.uniform(0.4, 1, rows)).round() * (rng.random(rows) > 0.05)
    district, age = rng.integers(0, 20, rows), rng.integers(0, 110, rows)
    lot, garage = rng.lognormal(9.1, 0.45, rows).round(), rng.binomial(3, quality / 11)
    log_price = 11 + 0.08 * quality + 2.6e-4 * area + 1.3e-4 * cellar + 0.05 * garage
    log_price += rng.normal(0, 0.1, 20)[district] - 0.003 * age + 0.08 * np.log(lot / 9000)
    price = np.exp(log_price + 0.09 * rng.standard_t(5, rows))
    area[-3:], cellar[-3:] = area.max() * np.r_[1.1, 1.2, 1.5], cellar.max() * np.r_[1, 1.1, 2]
    quality[-3:], age[-3:], lot[-3:], price[-3:] = 10, 0, 50_000, np.median(price)
    X = {"quality": quality, "area": area, "cellar": cellar, "age": age, "lot": lot}
    return pd.DataFrame(X | {"garage": garage, "district": [f"d{k}" for k in district]}), price


def churn(rng, rows):
    """Whether a subscriber leaves, by 4 numbers and 14 categories."""
    X = pd.DataFrame({f"option{k}": rng.choice(["no", "yes", "none"], rows) for k in range(13)})
    months, fee = rng.integers(0, 73, rows), rng.uniform(18, 120, rows).round(2)
    contract, calls = rng.choice(["month", "year", "two years"], rows), rng.poisson(1.5, rows)
    X = X.assign(contract=contract, months=months, fee=fee, paid=months * fee, calls=calls)
    logit = -2.5 + 2.2 * np.exp(-months / 8) + (contract == "month") * (fee - 20) / 40
    logit += 1.5 * (calls > 3) + (X.iloc[:, :4] == "yes") @ np.array([0.5, -0.4, 0.3, -0.3])
    return X, np.asarray(logit + rng.logistic(size=rows) > 0)


def customers(rng, rows, visits=8):
    """Each customer has several rows, and a level of their own. They come one after another."""
    who = np.arange(rows) // visits
    age, income = rng.integers(20, 70, rows)[who], rng.lognormal(10, 0.5, rows)[who]
    X = pd.DataFrame({"account": rng.permutation(90 * rows)[who], "age": age, "income": income})
    X["calls"] = rng.poisson(3, rows)
    y = 3 * rng.normal(size=rows)[who] + 0.1 * age + 0.3 * X["calls"] + rng.normal(size=rows)
    return X, y.to_numpy()


def sales(rng, rows, a_day=3):
    """Dated rows, whose level wanders."""
    day = np.arange(rows) // a_day
    level = lfilter([1], [1, -0.998], 0.2 * rng.normal(size=rows))[day]
    X = pd.DataFrame({"day": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")})
    X = X.assign(price=rng.uniform(1, 3, rows), offer=rng.random(rows) < 0.2)
    y = level - 2 * X["price"] + 3 * X["offer"] / X["price"] + 0.5 * rng.normal(size=rows)
    return X, y.to_numpy()


def reviews(rng, rows, vocabulary=3000):
    """Texts of 10 to 40 words, with Zipf's frequencies. A fifth of the words move the rating."""
    words = np.array(["".join(own) for own in rng.choice(list("abcdefghij"), (vocabulary, 7))])
    chances, tone = 1 / np.arange(10, vocabulary + 10), rng.normal(size=vocabulary)
    tone *= rng.random(vocabulary) < 0.2
    each = [
        rng.choice(vocabulary, k, p=chances / chances.sum()) for k in rng.integers(10, 40, rows)
    ]
    X = pd.DataFrame({"review": [" ".join(words[own]).capitalize() + "." for own in each]})
    X["price"] = rng.uniform(5, 50, rows)
    y = np.array([tone[own].sum() for own in each]) / 2 + X["price"] / 30 + rng.normal(size=rows)
    return X, y.to_numpy()
