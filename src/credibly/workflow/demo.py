"""The demo's simulated tables, whose truth is known."""

import numpy as np
import pandas as pd

GAIN = 3  # of the drug, at the average site


def trial(rng: np.random.Generator) -> pd.DataFrame:
    """20 sites with 30 patients each. The drug helps more at some sites than at others."""
    site, treated = np.arange(600) // 30, np.arange(600) % 2
    baseline, gain = rng.normal(60, 4, 20), rng.normal(GAIN, 2, 20)
    score = rng.normal(baseline[site] + gain[site] * treated, 4)
    return pd.DataFrame({"site": site, "drug": treated, "score": score.round(1)})


def houses(rng: np.random.Generator) -> pd.DataFrame:
    """500 houses, with prices in thousands."""
    area, age = rng.integers(40, 200, 500), rng.integers(0, 80, 500)
    premiums = pd.Series({"Bern": 90, "Oslo": 50, "Rome": 0})
    town = rng.choice(premiums.index, 500)
    price = rng.normal(150 + 3 * area - age + premiums[town], 30)
    return pd.DataFrame({"area": area, "age": age, "town": town, "price": price.round(1)})


def sales(rng: np.random.Generator) -> pd.DataFrame:
    """Seven years of a shop that grows, and sells most in summer."""
    month = pd.date_range("2019-01-01", periods=84, freq="MS")
    level = 400 + rng.normal(3, 4, 84).cumsum()
    season = -80 * np.cos(2 * np.pi * (month.month - 1) / 12)
    return pd.DataFrame({"month": month, "sold": rng.normal(level + season, 15).round()})
