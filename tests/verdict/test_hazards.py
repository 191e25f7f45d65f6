"""Hazards that cross do not bias an effect, though the model takes them as proportional."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr

OPTIONS = {"event": "died", "method": "laplace", "random_state": 0}
TRUTH = np.exp(-(0.375**2.1)) - np.exp(-(0.375**0.7))  # of the chance to last until 1.5


def trial(rng, dose):
    time = 4 * rng.weibull(0.7 * 3**dose)
    columns = {"dose": dose, "age": rng.normal(size=len(dose)), "died": time < 8}
    return pd.DataFrame(columns).assign(time=time.clip(max=8))


def effect(model, table, **question):
    question |= {"between": (0, 1), "until": 1.5, "measure": "survival"}
    effects = cr.effects(model, table, "dose", **question)
    return (effects["mean"][0] - TRUTH) / effects["sd"][0], effects.attrs


@pytest.mark.parametrize(
    ("terms", "values"),
    [("dose + age", 2), ("factor(dose) + age", 2), ("dose * age", 2), ("dose + age", 9), (None, 2)],
)
def test_the_effect_is_right_and_saved(terms, values, rng, tmp_path):
    table = trial(rng, rng.integers(0, values, 800) / (values - 1))
    if terms:
        model = cr.fit(f"time ~ {terms}", table, **OPTIONS)
    else:
        model = cr.LinearRegressor(**OPTIONS).fit(table, table.pop("time"))
    assert "Effects allow for that" in model.diagnostics_.cautions[0]
    model.save(tmp_path / "m")
    z, said = effect(cr.load(tmp_path / "m"), table)
    assert abs(z) < 3.5
    assert not said["cautions"]
    assert effect(model, table, corrected=False)[0] < -4


def test_an_update_keeps_it_right(rng):
    table = trial(rng, np.arange(1200) % 2)
    model = cr.fit("time ~ dose + age", table[:600], **OPTIONS)
    assert abs(effect(model.partial_fit(table[600:]), table)[0]) < 3.5


def test_what_the_second_fit_finds_is_said_too(rng):
    table = trial(rng, np.arange(1200) % 2).assign(died=True)
    table["time"] *= np.exp(0.3 * table["age"] ** 2)
    cautions = cr.fit("time ~ dose + age", table, **OPTIONS).diagnostics_.cautions
    assert ["'dose'" in cautions[0], "curves with 'age'" in cautions[-1]] == [True, True]
