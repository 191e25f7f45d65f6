"""R², and each grouping's share of the variance."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.fixture
def pupils(rng):
    table = pd.DataFrame({"g": np.arange(900) % 60, "x": rng.normal(size=900)})
    return table.assign(eta=0.7 * table.x + rng.normal(size=60)[table.g])


@pytest.mark.parametrize("family", ["gaussian", "lognormal", "bernoulli", "poisson", "cox"])
def test_they_follow_from_the_summary(pupils, rng, family):
    eta, normal = pupils.eta, rng.normal(size=900)
    y, noise = {
        "gaussian": (eta + normal, None),
        "lognormal": (np.exp(eta + normal), None),
        "bernoulli": (eta > rng.logistic(size=900), np.pi**2 / 3),
        "poisson": (rng.poisson(np.exp(2 + eta)), np.log1p(np.exp(-2 - eta)).mean()),
        "cox": (rng.exponential(np.exp(-eta)), np.pi**2 / 6),
    }[family]
    given = {"event": "seen"} if family == "cox" else {"family": family}
    table = pupils.assign(y=y, seen=np.arange(900) % 50 > 0)
    summary = cr.fit("y ~ x + (1 | g)", table, random_state=0, **given).summary()
    squares, shares = summary["mean"] ** 2, summary.attrs["shares"]
    parts = [squares["x"] * pupils.x.var(), squares["group_scale[g]"]]
    parts = np.array([*parts, noise or squares["noise_scale"]])
    found = [shares[name][0] for name in ("marginal R²", "between g", "noise")]
    assert found == pytest.approx(parts / parts.sum(), abs=0.015)
    assert shares["conditional R²"][0] == pytest.approx(1 - found[2], abs=1e-3)


def test_slopes_count_and_the_shares_are_saved(reference_data, tmp_path):
    table = pd.read_csv(reference_data / "formulas/sleepstudy.csv")
    cr.fit("Reaction ~ Days + (Days | Subject)", table, random_state=0).save(tmp_path / "m")
    summary, days = cr.load(tmp_path / "m").summary(), table.Days
    # From lme4's estimates, which give 0.28 and 0.80.
    fixed = 10.467**2 * days.var()
    groups = np.mean(24.74**2 + 2 * 0.066 * 24.74 * 5.922 * days + (5.922 * days) ** 2)
    expected = np.array([fixed, fixed + groups]) / (fixed + groups + 25.592**2)
    found = [summary.attrs["shares"][f"{kind} R²"][0] for kind in ("marginal", "conditional")]
    assert found == pytest.approx(expected, abs=0.02)
    assert "between Subject: 5" in repr(summary)
