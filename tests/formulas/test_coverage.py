"""Whether the default 90% interval covers a known truth, over many simulated tables."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr


def idle_columns(rng):
    table = pd.DataFrame(rng.normal(size=(100, 25))).add_prefix("x").assign(t=np.arange(100) % 2)
    return table.assign(y=0.6 * table["t"] + rng.normal(size=100)), "y ~ .", "t", 0.6


def rare_level(rng):
    g = np.array([*(f"l{k % 20}" for k in range(297)), *["rare"] * 3])
    return (
        pd.DataFrame({"g": g, "y": 5 * (g == "rare") + rng.normal(size=300)}),
        "y ~ g",
        "g[rare]",
        5,
    )


def treated_by_cluster(rng):
    g = np.arange(16).repeat(12)
    y = 0.5 * (g % 2) + 0.7 * rng.normal(size=16)[g] + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "t": g % 2, "y": y}), "y ~ t + (1 | g)", "t", 0.5


def confounder(rng, by_target=False, coded=False):
    z = rng.integers(0, 2, 300) if coded else rng.normal(size=300)
    t = 1.0 * (1.5 * (z - z.mean()) / z.std() + rng.logistic(size=300) > 0)
    y = 2 * z + rng.normal(size=300)
    score = by_target * 1.5 * y / y.std() + rng.logistic(size=300)
    z = pd.Series(np.where(z, "yes", "no") if coded else z).mask(score > np.quantile(score, 0.8))
    return pd.DataFrame({"z": z, "t": t, "y": y}), "y ~ t + z", "t", 0


def confounder_lost_by_target(rng):
    return confounder(rng, by_target=True)


def category_lost_by_target(rng):
    return confounder(rng, by_target=True, coded=True)


def varying_treatment(rng):
    g, t = np.arange(15).repeat(10), np.arange(150) % 2
    own = rng.multivariate_normal([0, 0.5], [[1, 0.25], [0.25, 0.25]], 15)[g]
    y = own[:, 0] + own[:, 1] * t + rng.normal(size=150)
    return pd.DataFrame({"g": g, "t": t, "y": y}), "y ~ t + (t | g)", "t", 0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.parametrize(
    "design",
    [
        idle_columns,
        rare_level,
        treated_by_cluster,
        confounder,
        confounder_lost_by_target,
        category_lost_by_target,
        varying_treatment,
    ],
)
def test_the_default_interval_covers(design):
    """With 400 tables the standard error is 1.5%, so each bound is over three of them away."""
    covered = []
    for seed in range(400):
        table, formula, name, truth = design(np.random.default_rng(seed))
        row = cr.fit(formula, table, random_state=seed).summary().loc[name]
        covered.append(row["lower"] < truth < row["upper"])
    print(f"{design.__name__}: {np.mean(covered):.1%}")
    assert 0.85 <= np.mean(covered) <= 0.95
